//! Executes [`Code`].
//!
//! Registers and jumps are interpreted by [`crate::scalar`]. The tasks between them run in segments, each bound
//! and laid out in the workspace as a whole and kept while the layouts that it reads stay the same.

mod bind;
mod finite;
mod frames;
mod lists;
mod machine;
mod parts;
mod plan;
mod segment;
mod store;

use std::time::Instant;

use nd4r_array::Shape;
use nd4r_graph::Port;

use self::{parts::Cursor, segment::Segment, store::Store};
use crate::{
    Datum, FrameProfile, FrameState, Input, Profile, Result, RunOptions, StepProfile, code::Code,
    program::Compiled,
};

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
}

/// What belongs to one run.
struct Run<'a, 'b> {
    program: &'a Compiled,
    inputs: &'a [Input<'a>],
    options: RunOptions<'b>,
    deadline: Option<Instant>,
    /// The work that may still be done before the next look at the clock and the cancel flag.
    fuel: isize,
}

impl State {
    pub(crate) fn new(code: &Code) -> Self {
        let frames = code.frames.iter().enumerate();
        Self {
            store: Store::new(code),
            registers: code.registers.clone(),
            frames: frames.map(|(id, frame)| FrameState::new(id, frame.name.clone(), frame.first)).collect(),
            rows: code.frames.iter().map(|frame| vec![Shape::new(); frame.stacks.len()]).collect(),
            cursors: vec![Cursor::default(); code.parts],
            segments: code.tasks.iter().map(|_| None).collect(),
        }
    }

    /// The inputs must have been checked. After an error the state is not fit for another run.
    pub(crate) fn run(
        &mut self,
        program: &Compiled,
        inputs: &[Input<'_>],
        mut options: RunOptions<'_>,
    ) -> Result<Vec<Datum>> {
        let code = &program.code;
        let deadline = options.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        if let Some(profile) = &mut options.profile {
            begin_profile(profile, code);
        }
        self.admit(code, program.graph.inputs(), inputs)?;
        let mut run = Run { program, inputs, options, deadline, fuel: 0 };
        run.refuel()?;
        self.execute(&mut run)?;
        for frame in &mut self.frames {
            let cycles = std::mem::take(&mut frame.earlier_cycles);
            if let Some(profile) = &mut run.options.profile {
                profile.frames[frame.id()].cycles += cycles;
            }
        }
        self.store.take_outputs(code, inputs, &program.context)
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

fn begin_profile(profile: &mut Profile, code: &Code) {
    if profile.steps.len() != code.tasks.len() || profile.frames.len() != code.frames.len() {
        let steps =
            code.tasks.iter().map(|task| StepProfile { node: task.site.to_string(), ..Default::default() });
        let frames = code.frames.iter().map(|frame| FrameProfile { name: frame.name.to_string(), cycles: 0 });
        *profile = Profile { runs: 0, steps: steps.collect(), frames: frames.collect() };
    }
    profile.runs += 1;
}
