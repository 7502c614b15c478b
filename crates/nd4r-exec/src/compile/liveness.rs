//! Finds out which tasks must run, and when each slot is last needed.

use std::collections::{BTreeSet, HashMap};

use nd4r_ops::Need;

use crate::code::{Action, Code, Opcode, Origin, SlotId};

pub(super) fn annotate(code: &mut Code) {
    find_last_reads(code);
    if code.actions.len() > 1 {
        let mut live_at = HashMap::new();
        while find_survivors(code, &mut live_at) {}
    }
}

/// Walks backwards, so that every reader of a slot is settled before its writer.
fn find_last_reads(code: &mut Code) {
    let Code { actions, tasks, frames, slots, outputs, .. } = code;
    let (mut read, mut decides_shape) = (vec![false; slots.len()], vec![false; slots.len()]);
    let mut escape = |slot: SlotId| (read[slot], slots[slot].last_read) = (true, usize::MAX);
    outputs.iter().copied().for_each(&mut escape);
    actions.iter().for_each(|(action, _)| action.slots(frames, &mut escape, |_| {}));
    for (action, _) in actions.iter().rev() {
        let Action::Block(block) = action else { continue };
        let first_own = tasks[block.start].outputs.start;
        for number in block.clone().rev() {
            let task = &mut tasks[number];
            let from_shapes = slots[task.outputs.start].origin == Origin::Shapes;
            task.early = from_shapes && task.outputs.clone().any(|output| decides_shape[output]);
            task.runs = !task.early || task.outputs.clone().any(|output| read[output]);
            for &(slot, need) in task.inputs.iter().filter(|input| input.1 != Need::Shape) {
                decides_shape[slot] |= task.early || need == Need::Value;
                if task.runs {
                    read[slot] |= need == Need::Data;
                    let last = if slot >= first_own { number } else { usize::MAX };
                    slots[slot].last_read = slots[slot].last_read.max(last);
                }
            }
        }
    }
}

type Live = BTreeSet<SlotId>;

/// One backward pass over the instructions. `live_at` has the live slots at each jump's target. Returns
/// whether that changed where a loop rewinds to, which calls for another pass.
fn find_survivors(code: &mut Code, live_at: &mut HashMap<usize, Live>) -> bool {
    let Code { instructions, actions, tasks, frames, slots, outputs, .. } = code;
    let jumps = instructions
        .iter()
        .filter(|it| matches!(it.opcode, Opcode::Jump | Opcode::JumpUnless | Opcode::Rewind));
    let targets: BTreeSet<_> = jumps.map(|jump| jump.to as usize).collect();
    let starts: BTreeSet<_> = frames.iter().map(|frame| frame.first).collect();
    let mut live: Live = outputs.iter().copied().collect();
    let (mut changed, mut depth) = (false, 0);
    live_at.insert(instructions.len(), live.clone());
    for (position, instruction) in instructions.iter().enumerate().rev() {
        let there = || live_at.get(&(instruction.to as usize)).cloned().unwrap_or_default();
        match instruction.opcode {
            Opcode::Jump => live = there(),
            Opcode::JumpUnless | Opcode::Rewind => live.extend(there()),
            Opcode::Act => match &mut actions[instruction.a as usize].0 {
                Action::Block(block) => {
                    for task in tasks[block.clone()].iter_mut().rev().filter(|task| task.runs) {
                        task.outputs.clone().for_each(|output| _ = live.remove(&output));
                        task.survivors = (depth > 0).then(|| live.iter().copied().collect());
                        let reads = task.inputs.iter().filter(|input| input.1 != Need::Shape);
                        live.extend(
                            reads.map(|input| input.0).filter(|&slot| slots[slot].origin != Origin::Constant),
                        );
                    }
                    tasks[block.start].live_before =
                        (depth == 0 && block.start > 0).then(|| live.iter().copied().collect());
                }
                action => {
                    let mut reads = Vec::new();
                    action.slots(frames, |slot| reads.push(slot), |slot| _ = live.remove(&slot));
                    mark_dying(action, &mut live);
                    live.extend(reads);
                }
            },
            _ => {}
        }
        depth += usize::from(instruction.opcode == Opcode::Rewind);
        if targets.contains(&position) {
            let differs = live_at.insert(position, live.clone()).as_ref() != Some(&live);
            changed |= differs && starts.contains(&position);
        }
        depth -= usize::from(starts.contains(&position));
    }
    changed
}

fn mark_dying(action: &mut Action, live: &mut Live) {
    match action {
        Action::Pass { moves, .. } => moves.iter_mut().rev().for_each(|it| it.dying = live.insert(it.from)),
        Action::List { inputs, dying, .. } => {
            *dying = inputs.first().is_some_and(|list| !live.contains(list))
        }
        _ => {}
    }
}
