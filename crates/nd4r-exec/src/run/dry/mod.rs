//! Walks [`Code`](crate::code::Code) as a run would, on a store that has layouts and locations but no bytes.
//!
//! Binding, planning and the moves between slots are those of a real run. Only the sizes of cells are kept in
//! place of the cells. Small values are computed on the side, since they decide shapes, branches and trip counts.

mod blocks;
mod control;
mod lists;
mod transfers;

use nd4r_array::{Array, ArrayView, Layout};
use nd4r_ops::cost::Work;

use self::{lists::Holding, transfers::Remote};
use super::{
    Run, State,
    machine::word,
    store::{Location, Place},
};
use crate::{
    Caveat, Cost, Estimate, FrameEstimate, Given, Input, Result, RunOptions, Unknown,
    code::{Action, Move, Part, Pick, Site, SlotId},
    ledger::Ledger,
    program::Compiled,
};

/// Values with at most this many elements are computed.
const SMALL: usize = 1024;
/// The instructions and tasks that are walked before each loop is cut short.
const FUEL: usize = 100_000;

/// All of an estimate but the weights. The inputs must have been checked.
pub(crate) fn foresee(program: &Compiled, inputs: &[Given<'_>]) -> Result<Estimate> {
    let code = &program.code;
    let frames = code.frames.iter().map(|frame| FrameEstimate {
        name: frame.name.to_string(),
        cycles: 0,
        is_exact: true,
        cycle: Cost::default(),
    });
    let mut dry = Dry {
        state: State::new(program),
        run: Run {
            program,
            inputs: &[],
            options: RunOptions::default(),
            deadline: None,
            fuel: 0,
            observed: false,
            open: Vec::new(),
        },
        shadows: vec![Shadow::default(); code.slots.len()],
        known: vec![true; code.registers.len()],
        cells: vec![0; code.slots.len()],
        held: 0,
        workspace: 0,
        traffic: 0,
        times: 1.0,
        is_sample: false,
        fuel: FUEL,
        entries: vec![None; code.tasks.len()],
        remote: program.resident.as_ref().map(|_| Remote::new(code)),
        ledger: Ledger::new(&program.context, code.frames.len()),
        estimate: Estimate { frames: frames.collect(), ..Estimate::default() },
    };
    code.inputs
        .iter()
        .zip(inputs)
        .enumerate()
        .try_for_each(|(position, (&slot, given))| dry.admit(slot, position, given))?;
    dry.walk(0..code.instructions.len())?;
    dry.give_outputs();
    dry.transfer_outputs();
    dry.settle();
    dry.estimate.activations = dry.estimate.activations.saturating_add(dry.workspace);
    dry.ledger.settle(&mut dry.estimate, program.context.cpu().threads());
    Ok(dry.estimate)
}

struct Dry<'a> {
    state: State,
    run: Run<'a, 'a>,
    shadows: Vec<Shadow>,
    /// Whether each register holds what it would in a run.
    known: Vec<bool>,
    /// The capacity of each cell.
    cells: Vec<usize>,
    /// The bytes in cells and lists.
    held: u128,
    workspace: usize,
    /// A running sum of the sizes that steps have read and written. Cycles that add the same to it are alike.
    traffic: u128,
    /// How often a run passes the present instruction for each time that the walk does.
    times: f64,
    /// Whether the present cycle stands for others, whose conditions may come out otherwise.
    is_sample: bool,
    fuel: usize,
    /// The position of each task among the steps of the estimate.
    entries: Vec<Option<usize>>,
    /// Present if the program has a device.
    remote: Option<Remote>,
    ledger: Ledger,
    estimate: Estimate,
}

/// What is known of a slot beside its layout.
#[derive(Clone, Default)]
struct Shadow {
    /// Not even its shape is known.
    lost: bool,
    value: Option<Array>,
    holding: Holding,
}

impl Dry<'_> {
    fn admit(&mut self, slot: SlotId, position: usize, given: &Given<'_>) -> Result<()> {
        let ty = self.run.program.code.slots[slot].ty;
        let layouts = match given {
            Given::Shape(shape) => vec![Layout::contiguous(shape)?],
            Given::Input(Input::Tensor(view)) => vec![view.layout().clone()],
            Given::Input(Input::List(arrays)) => arrays.iter().map(|array| array.layout().clone()).collect(),
            Given::Input(Input::Absent) => Vec::new(),
        };
        let bytes =
            layouts.iter().map(|layout| layout.span().end * ty.dtype.size()).fold(0, usize::saturating_add);
        self.estimate.inputs = self.estimate.inputs.saturating_add(bytes);
        if !ty.is_tensor() {
            let is_present = !matches!(given, Given::Input(Input::Absent));
            self.hold(slot, Holding::of(is_present, layouts.iter().map(Layout::shape), ty.dtype));
            return Ok(());
        }
        let held = &mut self.state.store.slots[slot];
        held.set_layout(&layouts[0]);
        held.at = Location { place: Place::Input(position), range: 0..bytes };
        if let Given::Input(Input::Tensor(view)) = given
            && view.len() <= SMALL
        {
            self.shadows[slot].value = Some(view.view().into_array()?);
        }
        Ok(())
    }

    /// Does an action other than a block or the start of a loop.
    fn act(&mut self, action: &Action, site: &Site) -> Result<()> {
        match *action {
            Action::Load { to, from, .. } => {
                let value =
                    self.value(from).filter(|array| array.len() == 1).map(|array| word(array.bytes()));
                (self.state.registers[to as usize], self.known[to as usize]) =
                    (value.unwrap_or(0), value.is_some());
            }
            Action::Store { to, from } => {
                let (dtype, word) = (self.state.store.slots[to].dtype, [self.state.registers[from as usize]]);
                let word = ArrayView::from_slice(&word, &[])?;
                let value = ArrayView::from_bytes(word.bytes(), dtype, Layout::scalar())?.into_array()?;
                self.claim(to, dtype.size());
                self.shadows[to].value = self.known[from as usize].then_some(value);
            }
            Action::Part(ref part) => self.view_part(action, part, site),
            Action::Pass { ref moves, .. } => {
                self.pass_shadows(moves);
                self.state.act(action, &mut self.run)?;
            }
            Action::List { op, ref inputs, to, dying } => self.apply_list_op(op, inputs, to, dying, site),
            Action::Stack { frame } => self.stack(frame),
            Action::Exit { frame } => {
                let stacks = &self.run.program.code.frames[frame].stacks;
                let ran = self.state.frames[frame].cycles > 0;
                let failed = self.state.act(action, &mut self.run).is_err();
                stacks.iter().for_each(|&(stack, row)| {
                    self.shadows[stack].lost = failed || (ran && self.shadows[row].lost)
                });
            }
            Action::Block(_) | Action::Enter { .. } => unreachable!("the walk does these"),
        }
        self.transfer_for(action, site);
        Ok(())
    }

    /// A position that is not known is taken to be the first, and an interval to be the whole axis.
    fn view_part(&mut self, action: &Action, part: &Part, site: &Site) {
        let mut assume = |register: u32, value: i64| {
            let is_assumed = !self.known[register as usize];
            if is_assumed {
                self.state.registers[register as usize] = value as u64;
            }
            is_assumed
        };
        match part.pick {
            Pick::Row(index) => _ = assume(index, 0),
            Pick::Interval([start, end]) => {
                if assume(start, 0) | assume(end, i64::MAX) {
                    self.caveat(site, Unknown::Length);
                }
            }
        }
        let failed = !self.shadows[part.from].lost && self.state.act(action, &mut self.run).is_err();
        if failed {
            self.caveat(site, Unknown::Shape);
        }
        self.shadows[part.to].lost = failed || self.shadows[part.from].lost;
    }

    fn pass_shadows(&mut self, moves: &[Move]) {
        let lift =
            |it: &Move| Shadow { value: self.value(it.from).cloned(), ..self.shadows[it.from].clone() };
        let lifted: Vec<_> = moves.iter().map(lift).collect();
        moves.iter().filter(|it| it.dying).for_each(|it| self.hold(it.from, Holding::default()));
        for (it, Shadow { lost, value, holding }) in moves.iter().zip(lifted) {
            (self.shadows[it.to].lost, self.shadows[it.to].value) = (lost, value);
            self.hold(it.to, holding);
        }
    }

    /// An output is copied unless its cell can be handed over.
    fn give_outputs(&mut self) {
        let (code, store) = (&self.run.program.code, &self.state.store);
        let is_copied = |position: usize| {
            let (slot, later) = (code.outputs[position], &code.outputs[position + 1..]);
            code.slots[slot].ty.is_tensor()
                && store.cell_to_hand_over(slot, later, |cell| self.cells[cell]).is_none()
        };
        let copied = (0..code.outputs.len()).filter(|&position| is_copied(position));
        let copies = copied.map(|position| self.bytes(code.outputs[position])).fold(0, usize::saturating_add);
        self.change_held(0, copies);
        self.add_copy(copies);
    }

    /// Counts a copy that the runner makes itself.
    fn add_copy(&mut self, bytes: usize) {
        if bytes > 0 {
            let mut work = Work::copy(bytes.saturating_mul(2)).serial();
            work.calls = 0.0;
            self.ledger.add(None, work, self.times);
        }
    }

    fn value(&self, slot: SlotId) -> Option<&Array> {
        let shadow = Some(&self.shadows[slot]).filter(|shadow| !shadow.lost)?;
        shadow.value.as_ref().or(self.state.store.known[slot].as_ref())
    }

    /// The size of a slot's elements.
    fn bytes(&self, slot: SlotId) -> usize {
        let held = &self.state.store.slots[slot];
        if self.shadows[slot].lost { 0 } else { held.layout.len() * held.dtype.size() }
    }

    fn change_held(&mut self, old: usize, new: usize) {
        self.held = self.held + new as u128 - old as u128;
        let held = usize::try_from(self.held).unwrap_or(usize::MAX);
        self.estimate.activations = self.estimate.activations.max(held);
    }

    /// Takes what has been counted so far as certain, unless something has been assumed.
    fn settle(&mut self) {
        if self.estimate.caveats.is_empty() {
            self.estimate.certain = self.estimate.runner_bytes().saturating_add(self.workspace);
        }
    }

    fn caveat(&mut self, site: &Site, unknown: Unknown) {
        self.settle();
        let caveat = Caveat { node: site.to_string(), unknown };
        if !self.estimate.caveats.contains(&caveat) {
            self.estimate.caveats.push(caveat);
        }
    }
}
