//! Walks branches and loops, whose conditions may not be known.

use std::{collections::BTreeSet, mem, ops::Range, slice};

use super::{Dry, Shadow};
use crate::{
    Result, Unknown,
    code::{Action, Instruction, Opcode, Register, Site, SlotId, TRUE},
    ledger::Chore,
};

/// A limit from here on only stands for "none", as exporters write it.
const ENDLESS: u64 = i32::MAX as u64;
/// The cycles that are counted for a loop of which neither the end nor a limit is known. Carried values have
/// traded cells by then.
const ASSUMED_CYCLES: u64 = 2;

impl Dry<'_> {
    /// Walks instructions among which every branch and loop is whole.
    pub(super) fn walk(&mut self, mut rest: Range<usize>) -> Result<()> {
        let code = &self.run.program.code;
        while let Some(position) = rest.next() {
            let instruction = &code.instructions[position];
            self.fuel = self.fuel.saturating_sub(1);
            let chore = if instruction.opcode == Opcode::Act { Chore::Action } else { Chore::Instruction };
            self.ledger.add_chore(chore, self.times);
            match instruction.opcode {
                Opcode::Jump => rest.start = instruction.to as usize,
                Opcode::JumpUnless => rest.start = self.branch(position)?,
                Opcode::Act => match &code.actions[instruction.a as usize] {
                    (Action::Block(tasks), _) => self.block(tasks.clone())?,
                    (Action::Enter { frame }, site) => rest.start = self.frame(*frame, position, site)?,
                    (action, site) => self.act(action, site)?,
                },
                _ => self.compute_scalar(instruction),
            }
        }
        Ok(())
    }

    fn compute_scalar(&mut self, it: &Instruction) {
        it.opcode.handler()(&mut self.state.registers, slice::from_ref(it));
        self.known[it.to as usize] = [it.a, it.b, it.c].iter().all(|&register| self.known[register as usize]);
    }

    /// Walks the branch whose condition is tested at `test`, and returns its end.
    fn branch(&mut self, test: usize) -> Result<usize> {
        let code = &self.run.program.code;
        let Instruction { to, a: condition, b: branch, .. } = code.instructions[test];
        // The first side ends with a jump over the second.
        let (then, end) = (test + 1..to as usize - 1, code.instructions[to as usize - 1].to as usize);
        let otherwise = to as usize..end;
        if let Some(holds) = self.condition(condition).filter(|_| !self.is_sample) {
            return self.walk(if holds { then } else { otherwise }).map(|()| end);
        }
        self.caveat(&code.branches[branch as usize], Unknown::Branch);
        let (results, before, cells) = (self.passed_to(then.clone()), self.holdings(), self.cells.clone());
        self.times /= 2.0;
        self.walk(then.clone())?;
        let store = &self.state.store;
        let outcome = |&slot: &SlotId| {
            (
                self.size(slot),
                store.slots[slot].layout.clone(),
                store.slots[slot].at.clone(),
                self.shadows[slot].clone(),
            )
        };
        let first: Vec<_> = results.iter().map(outcome).collect();
        before.into_iter().for_each(|(slot, holding)| self.hold(slot, holding));
        let after_first = self.cells.clone();
        self.restore_cells(&cells);
        self.walk(otherwise)?;
        self.restore_cells(&after_first);
        self.times *= 2.0;
        for (&slot, (size, layout, at, Shadow { lost, holding, .. })) in results.iter().zip(first) {
            if !lost && (size > self.size(slot) || self.shadows[slot].lost) {
                self.state.store.slots[slot].set_layout(&layout);
                (self.state.store.slots[slot].at, self.shadows[slot].lost) = (at, false);
                self.hold(slot, holding);
            }
        }
        self.forget(then.start..end);
        Ok(end)
    }

    /// Walks the loop that is entered at `enter`, and returns the position of its exit.
    fn frame(&mut self, id: usize, enter: usize, site: &Site) -> Result<usize> {
        let code = &self.run.program.code;
        let (frame, exit) = (&code.frames[id], code.instructions[enter + 1].to as usize);
        self.state.enter(id, &mut self.run);
        let is_count_known = frame.count.is_none_or(|count| self.known[count as usize]);
        let limit = Some(self.state.frames[id].limit).filter(|_| is_count_known);
        let enters = self.condition(frame.enter);
        let mut it = Walked { id, site, body: frame.first..exit - 1, limit, cycles: 0, is_exact: true };
        if limit != Some(0) && enters != Some(false) {
            if limit.is_none() || enters.is_none() {
                self.doubt(&mut it);
            }
            self.walk(enter + 2..frame.first)?;
            self.cycles(&mut it, code.instructions[exit - 1].a)?;
        }
        if self.is_sample && (frame.enter != TRUE || code.instructions[exit - 1].a != TRUE) {
            self.doubt(&mut it);
        }
        self.state.frames[id].cycles = it.cycles;
        (self.estimate.frames[id].cycles, self.estimate.frames[id].is_exact) = (it.cycles, it.is_exact);
        Ok(exit)
    }

    /// Walks cycles one by one until two in a row are alike, or for as long as the condition `again` is known.
    /// One more then stands for all the rest.
    fn cycles(&mut self, it: &mut Walked<'_>, again: Register) -> Result<()> {
        let is_counted = again == TRUE && it.is_exact;
        let limit = it.limit.filter(|&limit| limit < ENDLESS || is_counted);
        let total = limit.unwrap_or(ASSUMED_CYCLES);
        self.state.frames[it.id].limit = total;
        let (mut traffic, mut earlier) = (self.cycle(it, 1)?, None);
        let has_ended = loop {
            match self.condition(again) {
                Some(false) => break true,
                _ if Some(it.cycles) == limit => break true,
                Some(true) => {}
                None => self.doubt(it),
            }
            let is_followed = it.is_exact && !is_counted;
            if self.fuel == 0 || (!is_followed && (earlier == Some(traffic) || it.cycles >= total)) {
                break false;
            }
            earlier = Some(mem::replace(&mut traffic, self.cycle(it, 1)?));
        };
        if !has_ended {
            if !is_counted {
                self.doubt(it);
            }
            let piles_up = self.finish(it, total)? && limit.is_none();
            if piles_up || earlier.is_none_or(|earlier| traffic > earlier) {
                self.caveat(it.site, Unknown::Growth);
            }
        }
        if !(has_ended && it.is_exact) {
            self.forget(it.body.clone());
        }
        Ok(())
    }

    /// Walks one cycle that stands for the next `count`, as the last of them. Returns its traffic.
    fn cycle(&mut self, it: &mut Walked<'_>, count: u64) -> Result<u128> {
        let counter = self.run.program.code.frames[it.id].counter;
        // The counter keeps to the cycle that the carried values have reached.
        self.state.registers[counter as usize] = it.cycles;
        it.cycles += count;
        self.state.frames[it.id].cycles = it.cycles - 1;
        let (times, traffic) = (self.times, self.traffic);
        self.times *= count as f64;
        let was_sample = self.is_sample;
        self.is_sample |= count > 1;
        self.ledger.enter(it.id, self.times);
        // The jump back is not part of the body.
        self.ledger.add_chore(Chore::Instruction, self.times);
        self.walk(it.body.clone())?;
        self.ledger.leave();
        (self.times, self.is_sample) = (times, was_sample);
        Ok(self.traffic - traffic)
    }

    /// Counts the cycles that are left of `total`. Returns whether the loop piles up rows or lists.
    fn finish(&mut self, it: &mut Walked<'_>, total: u64) -> Result<bool> {
        let carried = self.passed_to(it.body.clone());
        let before: Vec<_> = carried.iter().map(|&slot| self.shadows[slot].holding.clone()).collect();
        let left = total.saturating_sub(it.cycles);
        if left > 0 {
            self.cycle(it, left)?;
            for (&slot, before) in carried.iter().zip(&before) {
                self.hold(slot, self.shadows[slot].holding.extrapolated(before, left));
            }
        }
        Ok(!self.run.program.code.frames[it.id].stacks.is_empty()
            || before.iter().any(|holding| holding.len > 1))
    }

    fn doubt(&mut self, it: &mut Walked<'_>) {
        it.is_exact = false;
        self.caveat(it.site, Unknown::Cycles);
    }

    fn condition(&self, register: Register) -> Option<bool> {
        self.known[register as usize].then(|| self.state.registers[register as usize] != 0)
    }

    /// Forgets the values that these instructions leave behind.
    fn forget(&mut self, instructions: Range<usize>) {
        let code = &self.run.program.code;
        for it in &code.instructions[instructions.clone()] {
            match (it.opcode, code.actions.get(it.a as usize)) {
                (Opcode::Act, Some((Action::Load { to, .. }, _))) => self.known[*to as usize] = false,
                (opcode, _) if opcode.computes() => self.known[it.to as usize] = false,
                _ => {}
            }
        }
        self.passed_to(instructions).into_iter().for_each(|slot| self.shadows[slot].value = None);
    }

    /// The slots that these instructions move values to: results of branches, and carried values.
    fn passed_to(&self, instructions: Range<usize>) -> Vec<SlotId> {
        let code = &self.run.program.code;
        let actions = code.instructions[instructions].iter().filter(|it| it.opcode == Opcode::Act);
        let moves = actions.flat_map(|it| match &code.actions[it.a as usize].0 {
            Action::Pass { moves, .. } => &moves[..],
            _ => &[],
        });
        moves.map(|it| it.to).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// One entry of a loop.
struct Walked<'a> {
    id: usize,
    site: &'a Site,
    body: Range<usize>,
    /// `None` if the loop has a count that is not known.
    limit: Option<u64>,
    /// Those counted so far.
    cycles: u64,
    is_exact: bool,
}
