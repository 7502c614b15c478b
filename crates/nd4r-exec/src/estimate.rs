//! What a run will hold and how long it will take, stated before it runs.

use std::{fmt, sync::Arc};

use nd4r_array::{Array, ArrayView};
use nd4r_graph::{Datum, Port, stand_in};
use nd4r_memory::ByteCount;

use crate::{Cost, Error, Input, Program, Result, ledger::Ledger, run::foresee};

/// The answer of [`Program::estimate`]. Sizes are in bytes. It prints as a short table.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Estimate {
    /// The predicted time of a run on the program's threads, once its runner has met these shapes, and its work.
    /// A loop counts for the cycles in [`frames`](Self::frames).
    pub cost: Cost,
    /// Whether times come from a [profile](crate::calibrate) of this machine, and not from built-in rates.
    pub is_calibrated: bool,
    /// The constants of the program, which all its runners share.
    pub weights: usize,
    /// The inputs, which are the caller's.
    pub inputs: usize,
    /// The most that one runner holds at once for intermediate values and outputs.
    pub activations: usize,
    /// The most temporary space that a step asks for.
    pub scratch: usize,
    /// How much of the activations and scratch space is needed before the first of the caveats, whatever the data.
    pub certain: usize,
    /// Each step on tensors that may run, in the order in which they first do. Views take no step.
    pub steps: Vec<StepEstimate>,
    /// Each loop, by [id](crate::FrameState::id).
    pub frames: Vec<FrameEstimate>,
    /// Where the figures depend on data that is not known. Without any, they hold for all data.
    pub caveats: Vec<Caveat>,
    /// With a [device](crate::Options::device): about the most that the program and one runner hold there. The
    /// steps that run there add nothing to [`cost`](Self::cost).
    pub device_bytes: usize,
    /// What goes to that device and comes back in each run, in order. Constants go once, and are not listed.
    pub transfers: Vec<Transfer>,
    pub(crate) ledger: Arc<Ledger>,
}

/// One step of an [`Estimate`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StepEstimate {
    /// The node, as in `MatMul "head/proj"`.
    pub node: String,
    /// The shape of its first output, in the call whose outputs are largest.
    pub shape: Vec<usize>,
    /// The size of those outputs.
    pub bytes: usize,
    /// The most scratch space that it asks for.
    pub scratch: usize,
    /// How often it runs. Each side of an undecided branch counts half.
    pub calls: f64,
    /// The predicted time and the work of all those calls.
    pub cost: Cost,
    /// The loops around it, outermost first, as positions in [`Estimate::frames`].
    pub frames: Vec<usize>,
    /// Whether it runs on the program's device.
    pub on_device: bool,
}

/// The values that one node needs from the other side, in an [`Estimate`] with a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transfer {
    /// The node or the output that needs them.
    pub node: String,
    /// Whether they go to the device. Otherwise the host waits for it.
    pub to_device: bool,
    /// The position in [`Estimate::steps`] of the next step that runs for the first time.
    pub before_step: usize,
    /// The size of all that is transferred in a run.
    pub bytes: f64,
    /// The number of values that this is.
    pub calls: f64,
}

/// One loop of an [`Estimate`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FrameEstimate {
    /// The loop's name.
    pub name: String,
    /// The cycles that are counted for it, the last time that it is entered.
    pub cycles: u64,
    /// Whether it is known to run that many.
    pub is_exact: bool,
    /// The predicted time and the work of one cycle, on average.
    pub cycle: Cost,
}

/// A node at which an [`Estimate`] had to assume something.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Caveat {
    /// The node, as in `NonZero "hits"`.
    pub node: String,
    /// What is not known there.
    pub unknown: Unknown,
}

/// What a [`Caveat`] is about, and so what was assumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unknown {
    /// The shape of a result. It is not counted, nor is what is computed from it.
    Shape,
    /// The length of a slice. The whole axis is counted.
    Length,
    /// Which side of a branch runs. Both are counted.
    Branch,
    /// When a loop ends. It is counted up to its limit, or for two cycles if it has none. Inside a long loop, it
    /// is taken to run as it does in one cycle of that.
    Cycles,
    /// How far the values of a loop grow. They were still growing in the last cycle that was counted.
    Growth,
}

/// What [`Program::estimate`] is told about an input: made from a shape, or from what an [`Input`] is made from.
#[derive(Clone, Debug)]
pub enum Given<'a> {
    /// The shape of a row-major tensor.
    Shape(Vec<usize>),
    /// The input itself. If it is small, the trip counts, branches and shapes that follow from it are known too.
    Input(Input<'a>),
}

impl Given<'_> {
    /// Nothing, for a program whose inputs all have fixed shapes.
    pub const NONE: [(&'static str, Self); 0] = [];
}

impl Program {
    /// The memory that a run will hold and the time that it will take, found by binding and laying out its steps without running them.
    /// An input with a fixed shape may be left out.
    ///
    /// ```
    /// use nd4r_array::{DType, prelude::*};
    /// use nd4r_exec::Program;
    /// use nd4r_graph::{Builder, Dim};
    ///
    /// let builder = Builder::new();
    /// let x = builder.input("x", DType::F32, [Dim::named("rows"), Dim::from(8)])?;
    /// let program = Program::compile(builder.finish([("gram", x.matmul(x.transpose()?)?)])?)?;
    ///
    /// let estimate = program.estimate([("x", [1_000_000, 8])])?;
    /// assert_eq!(estimate.activations, 4_000_000_000_000);
    /// assert_eq!(estimate.cost.flops, 16e12);
    /// assert!(estimate.cost.is_extrapolated && estimate.caveats.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn estimate<'a>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Given<'a>>)>,
    ) -> Result<Estimate> {
        let mut ordered = vec![None; self.inputs().len()];
        for (turn, (name, given)) in inputs.into_iter().enumerate() {
            if ordered[self.position_of(name.as_ref(), turn)?].replace(given.into()).is_some() {
                return Err(Error::Input(format!("input {:?} is given twice", name.as_ref())));
            }
        }
        let complete = |(given, port): (Option<_>, _)| given.map_or_else(|| declared(port), Ok);
        self.estimate_in_order(
            &ordered.into_iter().zip(self.inputs()).map(complete).collect::<Result<Vec<_>>>()?,
        )
    }

    /// The bytes of its constants. Those that are views of each other count once.
    pub fn weight_bytes(&self) -> usize {
        let mut spans: Vec<_> = self
            .graph()
            .constants()
            .map(|array| array.bytes().as_ptr_range())
            .map(|it| (it.start.addr(), it.end.addr()))
            .collect();
        spans.sort_unstable();
        let add = |(total, reached): (usize, usize), (start, end): (usize, usize)| {
            (total + end.saturating_sub(start.max(reached)), reached.max(end))
        };
        spans.into_iter().fold((0, 0), add).0
    }

    pub(crate) fn estimate_in_order(&self, inputs: &[Given<'_>]) -> Result<Estimate> {
        for (given, port) in inputs.iter().zip(self.inputs()) {
            match given {
                Given::Shape(shape) => Input::from(&stand_in(port.ty.dtype, shape)?).check(port)?,
                Given::Input(input) => input.check(port)?,
            }
        }
        Ok(Estimate { weights: self.weight_bytes(), ..foresee(&self.0, inputs)? })
    }
}

fn declared(port: &Port) -> Result<Given<'static>> {
    match port.fixed_shape() {
        _ if port.ty.optional => Ok(Given::Input(Input::Absent)),
        Some(shape) if !port.ty.list => Ok(Given::Shape(shape.to_vec())),
        _ => Err(Error::Input(format!("the shape of input {port} is not fixed, and must be given"))),
    }
}

impl Estimate {
    /// The predicted nanoseconds of a run on another number of threads.
    pub fn nanos_on(&self, threads: usize) -> f64 {
        self.ledger.nanos(threads.max(1))
    }

    /// What one runner holds at most: the activations and the scratch space.
    pub fn runner_bytes(&self) -> usize {
        self.activations.saturating_add(self.scratch)
    }

    /// All four parts together.
    pub fn peak_bytes(&self) -> usize {
        self.runner_bytes().saturating_add(self.weights).saturating_add(self.inputs)
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { weights, inputs, activations, scratch, .. } = *self;
        let parts =
            [("weights", weights), ("inputs", inputs), ("activations", activations), ("scratch", scratch)];
        for (label, bytes) in parts.into_iter().chain([("peak", self.peak_bytes())]) {
            writeln!(formatter, "{label:<12}{:>10}", ByteCount(bytes).to_string())?;
        }
        let rates = if self.is_calibrated { "" } else { ", by built-in rates" };
        writeln!(formatter, "{:<12}{}{rates}", "time", self.cost)?;
        for FrameEstimate { name, cycle, .. } in self.frames.iter().filter(|frame| !frame.is_exact) {
            writeln!(formatter, "loop {name:?}: each cycle takes {cycle}")?;
        }
        self.caveats.iter().try_for_each(|caveat| writeln!(formatter, "{caveat}"))
    }
}

impl fmt::Display for Caveat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match self.unknown {
            Unknown::Shape => "its shape depends on data; it and what follows from it are not counted",
            Unknown::Length => "its length depends on data; the whole axis is counted",
            Unknown::Branch => "its condition depends on data; both sides are counted",
            Unknown::Cycles => "its end depends on data; the number of its cycles is assumed",
            Unknown::Growth => "its values grow with each cycle, and may grow beyond what is counted",
        };
        write!(formatter, "{}: {meaning}", self.node)
    }
}

impl<const N: usize> From<[usize; N]> for Given<'_> {
    fn from(shape: [usize; N]) -> Self {
        Self::Shape(shape.into())
    }
}

impl From<&[usize]> for Given<'_> {
    fn from(shape: &[usize]) -> Self {
        Self::Shape(shape.into())
    }
}

impl<'a> From<&'a Array> for Given<'a> {
    fn from(array: &'a Array) -> Self {
        Self::Input(array.into())
    }
}

impl<'a, 'b: 'a> From<&'a ArrayView<'b>> for Given<'a> {
    fn from(view: &'a ArrayView<'b>) -> Self {
        Self::Input(view.into())
    }
}

impl<'a> From<&'a Datum> for Given<'a> {
    fn from(datum: &'a Datum) -> Self {
        Self::Input(datum.into())
    }
}
