//! Executes [`Code`].
//!
//! Registers and jumps are interpreted by [`crate::scalar`]. The tasks between them run in segments, each bound
//! and laid out in the workspace as a whole and kept while the layouts that it reads stay the same.

mod bind;
mod dry;
mod finite;
mod frames;
mod lists;
mod machine;
mod mirror;
mod observe;
mod offload;
mod outputs;
mod parts;
mod plan;
mod residency;
mod rooms;
mod segment;
mod store;

use std::time::Instant;

use nd4r_array::Shape;
use nd4r_graph::Port;

pub(crate) use self::{dry::foresee, rooms::Room};
use self::{observe::OpenFrame, offload::Offload, parts::Cursor, segment::Segment, store::Store};
use crate::{Datum, FrameState, Input, Result, RunOptions, code::Code, program::Compiled};

/// What a runner keeps between runs.
pub(crate) struct State {
    store: Store,
    registers: Vec<u64>,
    frames: Vec<FrameState>,
    /// For each frame, the row shape of each stacked output.
    rows: Vec<Vec<Shape>>,
    cursors: Vec<Cursor>,
    /// Indexed by the first task of each.
    segments: Vec<Option<Box<Segment>>>,
    /// Present if the program has a device.
    offload: Option<Box<Offload>>,
}

/// What belongs to one run.
struct Run<'a, 'b> {
    program: &'a Compiled,
    inputs: &'a [Input<'a>],
    options: RunOptions<'b>,
    deadline: Option<Instant>,
    /// The work that may still be done before the next look at the clock and the cancel flag.
    fuel: isize,
    /// Whether steps and loops are profiled, traced or checked.
    observed: bool,
    /// In an observed run, the loops around the present step, outermost first.
    open: Vec<OpenFrame>,
}

impl State {
    pub(crate) fn new(program: &Compiled) -> Self {
        let code = &program.code;
        let frames = code.frames.iter().enumerate();
        Self {
            store: Store::new(code),
            registers: code.registers.clone(),
            frames: frames.map(|(id, frame)| FrameState::new(id, frame.name.clone(), frame.first)).collect(),
            rows: code.frames.iter().map(|frame| vec![Shape::new(); frame.stacks.len()]).collect(),
            cursors: vec![Cursor::default(); code.parts],
            segments: code.tasks.iter().map(|_| None).collect(),
            offload: Offload::new(program),
        }
    }

    /// Leaves the outputs in their slots. The inputs must have been checked. After an error the state is not fit for another run.
    pub(crate) fn run(
        &mut self,
        program: &Compiled,
        inputs: &[Input<'_>],
        mut options: RunOptions<'_>,
    ) -> Result<()> {
        let code = &program.code;
        let deadline = options.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        if let Some(profile) = &mut options.profile {
            profile.begin_run(code);
        }
        self.admit(code, program.graph.inputs(), inputs)?;
        self.store.enter_rooms(code);
        let span = tracing::trace_span!("run").entered();
        let observed = program.check_finite || options.profile.is_some() || !span.is_disabled();
        let mut run = Run { program, inputs, options, deadline, fuel: 0, observed, open: Vec::new() };
        run.refuel()?;
        let outcome = match self.offload.take() {
            None => self.execute_on_cpu(&mut run),
            Some(offload) => self.execute_with(offload, &mut run),
        };
        // Spans must end innermost first.
        while run.open.pop().is_some() {}
        outcome
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.store.held_bytes()
    }

    fn admit(&mut self, code: &Code, ports: &[Port], inputs: &[Input<'_>]) -> Result<()> {
        for (position, (&slot, port)) in code.inputs.iter().zip(ports).enumerate() {
            self.store.data[slot] = match inputs[position] {
                Input::Tensor(view) if port.ty.is_tensor() => {
                    self.store.lend_input(slot, position, view);
                    continue;
                }
                Input::Tensor(view) => Datum::Tensor(view.to_contiguous()?),
                Input::List(arrays) => {
                    Datum::List(arrays.iter().map(|it| it.to_contiguous()).collect::<Result<_, _>>()?)
                }
                Input::Absent => Datum::Absent,
            };
        }
        Ok(())
    }
}
