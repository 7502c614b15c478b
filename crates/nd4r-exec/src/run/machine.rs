//! The main loop of a run: the actions between stretches of scalar instructions.

use std::{ops::Range, time::Instant};

use nd4r_ops::ensure;

use super::{Run, State};
use crate::{
    Error, Result,
    code::{Action, Opcode},
    scalar::interpret,
};

/// The work between two looks at the clock and the cancel flag, in bytes moved: some tens of microseconds.
const TANK: isize = 1 << 18;

impl State {
    pub(super) fn execute(&mut self, run: &mut Run<'_, '_>) -> Result<()> {
        let code = &run.program.code;
        let mut next = 0;
        loop {
            let stop = match code.instructions.get(next) {
                Some(action) if action.opcode == Opcode::Act => {
                    next += 1;
                    Some(action)
                }
                _ => interpret(
                    &code.instructions,
                    &mut self.registers,
                    &mut self.frames,
                    &mut next,
                    &mut run.fuel,
                ),
            };
            let Some(stop) = stop else { return Ok(()) };
            if stop.opcode == Opcode::Act {
                match &code.actions[stop.a as usize] {
                    (Action::Block(tasks), _) => self.run_block(tasks.clone(), run)?,
                    (action, site) => self.act(action, run).map_err(|error| self.locate(error, site))?,
                }
            } else {
                if let Some(hook) = &mut run.options.on_cycle {
                    hook(&self.frames[stop.b as usize]);
                }
                run.refuel()?;
            }
        }
    }

    #[inline]
    fn run_block(&mut self, mut tasks: Range<usize>, run: &mut Run<'_, '_>) -> Result<()> {
        if let Some(live) = &run.program.code.tasks[tasks.start].live_before {
            self.store.free_cells_except(live);
        }
        while !tasks.is_empty() {
            let (held, store) = (&mut self.segments[tasks.start], &mut self.store);
            let current = held.as_ref().is_some_and(|segment| segment.is_current(store, run));
            let segment = held.get_or_insert_default();
            if !current {
                run.refuel()?;
            }
            let bound = if current { Ok(()) } else { segment.bind(tasks.clone(), store, run) };
            tasks.start = segment.end;
            if let Err((task, error)) = bound.and_then(|()| segment.run(store, run)) {
                return Err(self.locate(error, &run.program.code.tasks[task].site));
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn act(&mut self, action: &Action, run: &mut Run<'_, '_>) -> Result<()> {
        let store = &mut self.store;
        match *action {
            Action::Load { to, from, what } => {
                let layout = &store.slots[from].layout;
                ensure!(layout.len() == 1, "{what} must be one number, but has shape {:?}", layout.shape());
                self.registers[to as usize] = word(store.bytes(from, run.inputs));
            }
            Action::Store { to, from } => {
                let size = store.slots[to].dtype.size();
                store.claim(to, size)?.copy_from_slice(&self.registers[from as usize].to_le_bytes()[..size]);
            }
            Action::Part(ref part) => self.view_part(part)?,
            Action::Pass { ref moves, frame } => {
                store.pass(moves, frame.map(|id| &run.program.code.frames[id].locals))
            }
            Action::List { op, ref inputs, to, dying } => {
                store.apply_list_op(op, inputs, to, dying, run)?;
                run.refuel()?;
            }
            Action::Enter { frame } => self.enter(frame, run),
            Action::Stack { frame } => self.stack(frame, run)?,
            Action::Exit { frame } => self.exit(frame, run)?,
            Action::Block(_) => unreachable!("blocks locate their own errors"),
        }
        Ok(())
    }

    #[cold]
    pub(super) fn locate(&self, error: Error, site: &str) -> Error {
        if matches!(error, Error::Cancelled | Error::TimedOut(_)) {
            return error;
        }
        let active = self.frames.iter().rev().filter(|frame| frame.active);
        let frames = active.map(|frame| (frame.name().to_owned(), frame.cycles)).collect();
        Error::In { node: site.to_owned(), frames, cause: Box::new(error) }
    }
}

impl Run<'_, '_> {
    #[inline]
    pub(super) fn spend(&mut self, weight: usize) -> Result<()> {
        self.fuel = self.fuel.saturating_sub_unsigned(weight);
        if self.fuel < 0 { self.refuel() } else { Ok(()) }
    }

    /// With a hook the tank stays empty, so that every cycle stops and a run without one pays nothing.
    pub(super) fn refuel(&mut self) -> Result<()> {
        self.fuel = if self.options.on_cycle.is_some() { 0 } else { TANK };
        match (self.options.cancel, self.deadline, self.options.timeout) {
            (Some(cancel), ..) if cancel.is_cancelled() => Err(Error::Cancelled),
            (_, Some(deadline), Some(timeout)) if Instant::now() >= deadline => Err(Error::TimedOut(timeout)),
            _ => Ok(()),
        }
    }
}

/// One element as a register holds it.
#[inline]
pub(super) fn word(bytes: &[u8]) -> u64 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => u64::from_le_bytes(bytes.try_into().expect("registers hold 1, 2, 4 or 8 bytes")),
    }
}
