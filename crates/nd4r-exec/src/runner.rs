//! Runs a program, and keeps what one run can leave for the next.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use nd4r_array::ArrayViewMut;
use nd4r_graph::stand_in;
use smallvec::SmallVec;

use crate::{
    Error, FrameState, Input, Outputs, Profile, Program, Result, device::DeviceArray, program::Compiled,
    run::State,
};

/// Inputs in the program's order. There is room on the stack for the caches of a large decoder.
pub(crate) type Ordered<'a> = SmallVec<[Input<'a>; 256]>;

/// The bound steps and the memory of one [`Program`]. A new input shape only rebinds.
///
/// After an error, a cancellation or a panic in an op, it answers as a new one would.
pub struct Runner {
    program: Program,
    /// Taken for each run, and put back only if that succeeds.
    state: Option<Box<State>>,
}

/// What belongs to one run.
#[derive(Default)]
pub struct RunOptions<'a> {
    /// Lets another thread stop the run.
    pub cancel: Option<&'a Cancel>,
    /// Stops the run after this long. Like `cancel`, it takes effect between steps.
    pub timeout: Option<Duration>,
    /// Called at the end of each cycle of each loop.
    pub on_cycle: Option<&'a mut dyn FnMut(&FrameState)>,
    /// Where to add the time and the bytes of each step and loop.
    pub profile: Option<&'a mut Profile>,
}

/// A flag that stops the runs that it is given to. Clones share it.
#[derive(Clone)]
pub struct Cancel(Arc<Flag<dyn Fn() -> bool + Send + Sync>>);

struct Flag<F: ?Sized> {
    is_set: AtomicBool,
    condition: F,
}

impl Cancel {
    /// A flag that also counts as set while `condition` holds. The thread that called the run asks it between
    /// steps, every few tens of microseconds of work, and holds no lock meanwhile.
    pub fn when(condition: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(Flag { is_set: AtomicBool::new(false), condition }))
    }

    /// Makes those runs return [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.0.is_set.store(true, Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called, or the [condition](Self::when) holds.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_set.load(Relaxed) || (self.0.condition)()
    }
}

impl Default for Cancel {
    fn default() -> Self {
        Self::when(|| false)
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Cancel").field(&self.0.is_set).finish()
    }
}

impl Runner {
    pub(crate) fn new(program: Program) -> Self {
        Self { program, state: None }
    }

    /// Runs on named inputs.
    pub fn run<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Input<'a>>)>,
    ) -> Result<Outputs> {
        self.run_with(inputs, RunOptions::default())
    }

    /// Runs on named inputs, with a time limit, a way to cancel, a hook or a profile.
    pub fn run_with<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Input<'a>>)>,
        options: RunOptions<'_>,
    ) -> Result<Outputs> {
        let mut ordered = Ordered::new();
        self.program.put_in_order(inputs, &mut ordered)?;
        self.run_in_order(&ordered, options)
    }

    /// Runs on one input for each of [`Program::inputs`], in that order.
    pub fn run_in_order(&mut self, inputs: &[Input<'_>], options: RunOptions<'_>) -> Result<Outputs> {
        let values = self.run_then(inputs, options, |state, program| state.take_outputs(program, inputs))?;
        Ok(Outputs { names: self.program.0.output_names.clone(), values })
    }

    /// Runs on named inputs, and writes each of [`Program::outputs`] to a view of its type and shape, with any
    /// strides. After an error the views are as they were.
    ///
    /// While the shapes stay the same, such a run on one thread allocates nothing.
    pub fn run_into<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Input<'a>>)>,
        outputs: &mut [ArrayViewMut<'_>],
        options: RunOptions<'_>,
    ) -> Result<()> {
        let (mut ordered, ports) = (Ordered::new(), self.program.outputs());
        self.program.put_in_order(inputs, &mut ordered)?;
        if outputs.len() != ports.len() {
            return Err(Error::Input(format!("expected {} outputs, found {}", ports.len(), outputs.len())));
        }
        if let Some((port, view)) =
            ports.iter().zip(&*outputs).find(|(port, view)| port.ty != view.dtype().into())
        {
            let (name, own, given) = (&port.name, port.ty, view.dtype());
            return Err(Error::Input(format!("output {name:?} is {own}, but its array is {given}")));
        }
        self.run_then(&ordered, options, |state, program| state.copy_outputs(program, &ordered, outputs))
    }

    /// Runs on named arrays that are on the program's device, and leaves the outputs there, in the order of
    /// [`Program::outputs`]. They can be the inputs of another run. All inputs and outputs must be tensors.
    pub fn run_on_device<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, &'a DeviceArray)>,
        options: RunOptions<'_>,
    ) -> Result<Vec<DeviceArray>> {
        let program = &self.program;
        if program.device().is_none() {
            return Err(Error::Input("the program was compiled without a device".to_owned()));
        }
        if let Some(port) = program.inputs().iter().chain(program.outputs()).find(|port| !port.ty.is_tensor())
        {
            return Err(Error::Input(format!("{port} is not a tensor, and so cannot be a device array")));
        }
        let mut given: Vec<_> = inputs.into_iter().collect();
        let outlines = given.iter().map(|(_, array)| stand_in(array.dtype(), array.shape()));
        let (outlines, mut ordered) = (outlines.collect::<Result<Vec<_>, _>>()?, Ordered::new());
        program.put_in_order(given.iter().map(|it| &it.0).zip(&outlines), &mut ordered)?;
        given.sort_by_cached_key(|(name, _)| program.position_of(name.as_ref(), 0).ok());
        ordered.iter().zip(program.inputs()).try_for_each(|(input, port)| input.check(port))?;
        let state = self.state.get_or_insert_with(|| Box::new(State::new(&program.0)));
        state.lend(given.into_iter().map(|(_, array)| array.clone()).collect());
        self.run_then(&ordered, options, |state, program| state.share_outputs(program, &ordered))
    }

    fn run_then<T>(
        &mut self,
        inputs: &[Input<'_>],
        options: RunOptions<'_>,
        finish: impl FnOnce(&mut State, &Compiled) -> Result<T>,
    ) -> Result<T> {
        let (mut state, program) = (self.take_state(inputs)?, &*self.program.0);
        let outputs = program.budget.confine(|| {
            state.run(program, inputs, options)?;
            finish(&mut state, program)
        })?;
        self.keep_state(state);
        Ok(outputs)
    }

    /// Checks the inputs of a run, and gives what it starts from.
    #[inline]
    pub(crate) fn take_state(&mut self, inputs: &[Input<'_>]) -> Result<Box<State>> {
        let (program, ports) = (&*self.program.0, self.program.inputs());
        if inputs.len() != ports.len() {
            return Err(Error::Input(format!("expected {} inputs, found {}", ports.len(), inputs.len())));
        }
        inputs.iter().zip(ports).try_for_each(|(input, port)| input.check(port))?;
        Ok(self.state.take().unwrap_or_else(|| Box::new(State::new(program))))
    }

    #[inline]
    pub(crate) fn keep_state(&mut self, state: Box<State>) {
        self.state = Some(state);
    }

    /// The bytes that it holds for intermediate values and scratch space.
    pub fn workspace_bytes(&self) -> usize {
        self.state.as_ref().map_or(0, |state| state.held_bytes())
    }

    /// Gives back all that it holds. Its next run binds and allocates as a first one does.
    pub fn trim(&mut self) {
        if self.state.take().is_some() {
            nd4r_memory::trim();
        }
    }

    /// The program that it runs.
    pub fn program(&self) -> &Program {
        &self.program
    }
}

impl Program {
    pub(crate) fn put_in_order<'a>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Input<'a>>)>,
        ordered: &mut Ordered<'a>,
    ) -> Result<()> {
        ordered.resize(self.inputs().len(), Input::Absent);
        for (turn, (name, input)) in inputs.into_iter().enumerate() {
            let position = self.position_of(name.as_ref(), turn)?;
            if !matches!(std::mem::replace(&mut ordered[position], input.into()), Input::Absent) {
                return Err(Error::Input(format!("input {:?} is given twice", name.as_ref())));
            }
        }
        Ok(())
    }

    /// Where the input of this name is among [`inputs`](Self::inputs). Position `likely` is tried first.
    pub fn position_of(&self, name: &str, likely: usize) -> Result<usize> {
        let ports = self.inputs();
        if ports.get(likely).is_some_and(|port| port.name == name) {
            return Ok(likely);
        }
        ports.iter().position(|port| port.name == name).ok_or_else(|| {
            let known: Vec<_> = ports.iter().map(|port| &port.name).collect();
            Error::Input(format!("no input is named {name:?}; the inputs are {known:?}"))
        })
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Runner").field("program", &self.program).finish_non_exhaustive()
    }
}

impl fmt::Debug for RunOptions<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("RunOptions");
        fields.field("cancel", &self.cancel).field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
