//! The main loop of a run: the actions between stretches of scalar instructions.

use std::{ops::Range, time::Instant};

use nd4r_ops::ensure;

use super::{Run, State, segment::Segment};
use crate::{
    Error, Result,
    code::{Action, Opcode, Site},
    scalar::interpret,
};

/// The work between two looks at the clock and the cancel flag, in bytes moved: some tens of microseconds.
const TANK: isize = 1 << 18;

impl State {
    pub(super) fn execute_on_cpu(&mut self, run: &mut Run<'_, '_>) -> Result<()> {
        self.execute(run, |state, action, site, run| match action {
            Action::Block(tasks) => state.run_block(tasks.clone(), run),
            _ => state.act(action, run).map_err(|error| state.locate(error, site)),
        })
    }

    #[inline(always)]
    pub(super) fn execute(
        &mut self,
        run: &mut Run<'_, '_>,
        mut act: impl FnMut(&mut Self, &Action, &Site, &mut Run<'_, '_>) -> Result<()>,
    ) -> Result<()> {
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
                let (action, site) = &code.actions[stop.a as usize];
                act(self, action, site, run)?;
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
            let end = Segment::current(held, tasks.clone(), store, run)
                .and_then(|segment| segment.run(store, run).map(|()| segment.end));
            tasks.start =
                end.map_err(|(task, error)| self.locate(error, &run.program.code.tasks[task].site))?;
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
            Action::Stack { frame } => self.stack(frame, run, |_| true)?,
            Action::Exit { frame } => self.exit(frame, run)?,
            Action::Block(_) => unreachable!("blocks locate their own errors"),
        }
        Ok(())
    }

    #[cold]
    pub(super) fn locate(&self, error: Error, site: &str) -> Error {
        error.at(site, &self.frames)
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
