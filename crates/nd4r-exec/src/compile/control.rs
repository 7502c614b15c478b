//! Lowers branches and loops to jumps.

use std::collections::BTreeSet;

use nd4r_array::DType;
use nd4r_graph::{Loop, Node, Region, ValueId};

use super::lower::{Lowering, narrow};
use crate::code::{Action, Frame, Home, Move, Opcode, Outline, Register, TRUE};

impl Lowering<'_> {
    pub(super) fn branches(&mut self, [then, otherwise]: &[Region; 2], node: &Node) {
        let condition = self.register(node.inputs[0], "the condition");
        let homes: Vec<_> = node.outputs.iter().map(|&output| self.new_home(output)).collect();
        let site = self.site.clone();
        let branch = |this: &mut Self, region: &Region| {
            this.scoped(|this| {
                this.nodes(&region.nodes);
                this.site = site.clone();
                this.pass(&region.results, &homes, None);
            });
        };
        self.end_block();
        let skip_then = self.emit(Opcode::JumpUnless, 0, [condition, narrow(self.code.branches.len()), 0]);
        self.code.branches.push(site.clone());
        branch(self, then);
        let skip_otherwise = self.emit(Opcode::Jump, 0, [0; 3]);
        self.land(skip_then);
        branch(self, otherwise);
        self.land(skip_otherwise);
        node.outputs.iter().zip(homes).for_each(|(&output, home)| self.define(output, home));
    }

    pub(super) fn frame(&mut self, it: &Loop, node: &Node) {
        let (id, site) = (self.code.frames.len(), self.site.clone());
        let count = it.count.map(|count| self.register(count, "the count"));
        let enter = it.enter.map_or(TRUE, |enter| self.register(enter, "the condition"));
        self.load_scalars(self.captures(node));
        let (finals, stacked) = node.outputs.split_at(it.carried.len());
        let outline = (!stacked.is_empty()).then(|| self.outline(it, node));
        let stacks = stacked.iter().map(|&output| (self.define_slot(output), 0)).collect();
        let (counter, proceed) = (self.new_register(), self.new_register());
        let (name, counted) = (node.name.clone(), count.is_some() && it.again.is_none());
        let frame =
            Frame { name, first: 0, count, enter, counter, proceed, counted, locals: 0..0, stacks, outline };
        self.code.frames.push(frame);

        let homes: Vec<_> = it.carried.iter().map(|&carried| self.new_home(carried)).collect();
        self.pass(&node.inputs, &homes, None);
        self.act(Action::Enter { frame: id });
        let skip = self.emit(Opcode::JumpUnless, 0, [proceed, 0, 0]);
        self.scoped(|this| {
            this.nodes(&it.prologue.nodes);
            this.site = site.clone();
            this.load_scalars(it.prologue.nodes.iter().flat_map(|node| &node.outputs).copied());
            this.define(it.counter, Home::Register(counter, DType::I64));
            it.carried.iter().zip(&homes).for_each(|(&carried, &home)| this.define(carried, home));
            this.depth += 1;
            this.scoped(|this| this.cycle(id, it, &homes));
            this.depth -= 1;
        });
        self.land(skip);
        self.site = site;
        self.act(Action::Exit { frame: id });
        finals.iter().zip(homes).for_each(|(&output, home)| self.define(output, home));
    }

    fn cycle(&mut self, id: usize, it: &Loop, homes: &[Home]) {
        let (first, first_slot, site) =
            (self.code.instructions.len(), self.code.slots.len(), self.site.clone());
        let own = narrow(self.code.registers.len());
        self.nodes(&it.body.nodes);
        self.site = site;
        let mut again = it.again.map_or(TRUE, |again| self.register(again, "the condition"));
        if homes.iter().any(|home| matches!(home, Home::Register(register, _) if *register == again)) {
            again = self.copy_register(again);
        }
        let (next, rows) = it.body.results.split_at(homes.len());
        for (stack, &row) in rows.iter().enumerate() {
            self.code.frames[id].stacks[stack].1 = self.slot(row);
        }
        if !rows.is_empty() {
            self.end_block();
            self.act(Action::Stack { frame: id });
        }
        self.pass(next, homes, Some(id));
        self.emit(Opcode::Rewind, narrow(first), [again, narrow(id), self.code.frames[id].counter]);
        self.coalesce(first.max(self.landing), own);
        let frame = &mut self.code.frames[id];
        (frame.first, frame.locals) = (first, first_slot..self.code.slots.len());
    }

    /// The tensors from outside a loop that it uses. The loop must not have been lowered yet.
    fn captures(&self, node: &Node) -> BTreeSet<ValueId> {
        let mut used = BTreeSet::new();
        node.for_each_use(&mut |value| _ = used.insert(value));
        used.retain(|&value| self.home(value).is_some() && self.graph.type_of(value).is_tensor());
        used
    }

    /// Loads the scalars among the values that a loop uses, so that no cycle has to.
    fn load_scalars(&mut self, values: impl IntoIterator<Item = ValueId>) {
        for value in values {
            if self.is_scalar(value) {
                self.register(value, "a scalar");
            }
        }
    }

    fn outline(&self, it: &Loop, node: &Node) -> Box<Outline> {
        let given = self.captures(node).into_iter().filter_map(|value| Some((value, self.home(value)?)));
        Box::new(Outline { it: it.clone(), first: node.inputs.clone(), given: given.collect() })
    }

    fn new_home(&mut self, value: ValueId) -> Home {
        let ty = self.graph.type_of(value);
        if self.is_scalar(value) {
            Home::Register(self.new_register(), ty.dtype)
        } else {
            Home::Slot(self.new_slot(ty))
        }
    }

    /// Gives each home its value, all at once: a value may be in another of the homes.
    fn pass(&mut self, values: &[ValueId], homes: &[Home], frame: Option<usize>) {
        let (mut moves, mut copies) = (Vec::new(), Vec::new());
        for (&value, &home) in values.iter().zip(homes) {
            match home {
                Home::Slot(to) => moves.push(Move { to, from: self.slot(value), dying: false }),
                Home::Register(to, _) => copies.push((to, self.register(value, "a scalar"))),
            }
        }
        self.end_block();
        if !moves.is_empty() {
            self.act(Action::Pass { moves, frame });
        }
        for place in 0..copies.len() {
            if copies[..place].iter().any(|&(to, from)| to == copies[place].1 && to != from) {
                copies[place].1 = self.copy_register(copies[place].1);
            }
        }
        for (to, from) in copies.into_iter().filter(|(to, from)| to != from) {
            self.emit(Opcode::Move, to, [from, 0, 0]);
        }
    }

    fn copy_register(&mut self, from: Register) -> Register {
        let to = self.new_register();
        self.emit(Opcode::Move, to, [from, 0, 0]);
        to
    }

    /// Points a jump at the next instruction.
    fn land(&mut self, jump: usize) {
        self.landing = self.code.instructions.len();
        self.code.instructions[jump].to = narrow(self.landing);
    }
}
