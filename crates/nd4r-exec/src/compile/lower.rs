//! Gives each value a slot or a register, and each node its instructions.

use std::{collections::HashMap, sync::Arc};

use nd4r_graph::{Facts, Graph, Kind, Node, Type, ValueId};
use nd4r_ops::{Need, Op};

use super::liveness;
use crate::{
    code::{Action, Code, Home, Instruction, Opcode, Origin, Register, Site, SlotId, SlotInfo, Task},
    scalar::{LONGEST_STRETCH, pair},
};

/// With `scalars`, arithmetic on rank-0 values inside loops is done in registers.
pub(crate) fn lower(graph: &Graph, scalars: bool) -> Code {
    let code = Code { registers: vec![1], ..Code::default() };
    let (facts, site) = (Facts::of(graph), Site::default());
    let mut lowering = Lowering {
        graph,
        facts,
        code,
        scalars,
        site,
        slots: HashMap::new(),
        registers: HashMap::new(),
        converted: Vec::new(),
        block: (0, 0),
        depth: 0,
        landing: 0,
    };
    for port in graph.inputs() {
        let slot = lowering.define_slot(port.value);
        lowering.code.inputs.push(slot);
    }
    lowering.nodes(graph.nodes());
    lowering.code.outputs = graph.outputs().iter().map(|port| lowering.slot(port.value)).collect();
    lowering.end_block();
    liveness::annotate(&mut lowering.code);
    // The second of a pair keeps a handler of its own, so a jump may still lead to it.
    let instructions = &mut lowering.code.instructions;
    for second in 1..instructions.len() {
        if let Some(both) = pair(instructions[second - 1].opcode, instructions[second].opcode) {
            instructions[second - 1].handler = both;
        }
    }
    lowering.code
}

pub(super) struct Lowering<'a> {
    pub(super) graph: &'a Graph,
    pub(super) facts: Facts,
    pub(super) code: Code,
    scalars: bool,
    /// The node being lowered.
    pub(super) site: Site,
    slots: HashMap<ValueId, SlotId>,
    registers: HashMap<ValueId, Register>,
    /// The second homes that values were given, which hold only until their region ends.
    converted: Vec<(ValueId, Home)>,
    /// The first task and the first slot that no emitted block covers. Other instructions go ahead of these
    /// tasks unless they need a result, which keeps blocks long.
    block: (usize, SlotId),
    /// The number of loops around the node being lowered.
    pub(super) depth: usize,
    /// The latest instruction that a jump leads to.
    pub(super) landing: usize,
}

impl Lowering<'_> {
    pub(super) fn nodes(&mut self, nodes: &[Node]) {
        for node in nodes {
            self.site = node.describe().into();
            match &node.kind {
                Kind::Op(_)
                    if self.scalars && self.depth > 0 && (self.arithmetic(node) || self.part(node)) => {}
                Kind::Op(op) => self.task(op, node),
                Kind::List(op) => {
                    let inputs = node.inputs.iter().map(|&input| self.ready_slot(input)).collect();
                    let to = self.define_slot(node.outputs[0]);
                    self.act(Action::List { op: *op, inputs, to, dying: false });
                }
                Kind::If(branches) if self.select(branches, node) => {}
                Kind::If(branches) => self.branches(branches, node),
                Kind::Loop(it) => self.frame(it, node),
            }
        }
    }

    fn task(&mut self, op: &Arc<dyn Op>, node: &Node) {
        let inputs: Vec<_> =
            (0..).zip(&node.inputs).map(|(at, &input)| (self.slot(input), op.needs(at))).collect();
        let from_shapes = |&(slot, need): &(SlotId, Need)| {
            need == Need::Shape || self.code.slots[slot].origin != Origin::Data
        };
        let origin =
            if op.is_pure() && inputs.iter().all(from_shapes) { Origin::Shapes } else { Origin::Data };
        let first = self.code.slots.len();
        for &output in &node.outputs {
            let slot = self.define_slot(output);
            self.code.slots[slot].origin = origin;
        }
        let (op, outputs, site) = (op.clone(), first..self.code.slots.len(), self.site.clone());
        self.code.tasks.push(Task {
            op,
            inputs,
            outputs,
            site,
            early: false,
            runs: true,
            survivors: None,
            live_before: None,
        });
    }

    /// Whether the value is known to have rank 0, and fits a register.
    pub(super) fn is_scalar(&self, value: ValueId) -> bool {
        let ty = self.graph.type_of(value);
        self.scalars
            && ty.is_tensor()
            && !ty.dtype.is_complex()
            && self.facts.rank(self.graph, value) == Some(0)
    }

    /// Whether the value depends on more than shapes and constants.
    pub(super) fn is_data(&self, value: ValueId) -> bool {
        self.graph.constant(value).is_none()
            && self.slots.get(&value).is_none_or(|&slot| self.code.slots[slot].origin == Origin::Data)
    }

    /// Where a value is, if it has been defined.
    pub(super) fn home(&self, value: ValueId) -> Option<Home> {
        let register =
            self.registers.get(&value).map(|&it| Home::Register(it, self.graph.type_of(value).dtype));
        register.or_else(|| self.slots.get(&value).copied().map(Home::Slot))
    }

    /// The value's slot, for a task to read.
    pub(super) fn slot(&mut self, value: ValueId) -> SlotId {
        if let Some(&slot) = self.slots.get(&value) {
            return slot;
        }
        let slot = self.define_slot(value);
        if let Some(array) = self.graph.constant(value) {
            self.code.slots[slot].origin = Origin::Constant;
            self.code.constants.push((slot, array.clone()));
        } else {
            self.act(Action::Store { to: slot, from: self.registers[&value] });
            self.converted.push((value, Home::Slot(slot)));
        }
        slot
    }

    /// The value's slot, for the next instruction to read.
    pub(super) fn ready_slot(&mut self, value: ValueId) -> SlotId {
        let slot = self.slot(value);
        let mut pending = self.code.tasks[self.block.0..].iter().rev();
        if slot >= self.block.1 && pending.any(|task| task.outputs.contains(&slot)) {
            self.end_block();
        }
        slot
    }

    /// The register of a value with one element. `what` names the value if it turns out to have more.
    pub(super) fn register(&mut self, value: ValueId, what: &'static str) -> Register {
        if let Some(&register) = self.registers.get(&value) {
            return register;
        }
        let register = match self.graph.constant(value) {
            Some(array) if array.rank() == 0 => self.constant_register(array.bytes()),
            _ => {
                let (from, to) = (self.ready_slot(value), self.new_register());
                self.act(Action::Load { to, from, what });
                if !self.is_scalar(value) {
                    return to;
                }
                self.converted.push((value, Home::Register(to, self.graph.type_of(value).dtype)));
                to
            }
        };
        self.registers.insert(value, register);
        register
    }

    pub(super) fn constant_register(&mut self, bytes: &[u8]) -> Register {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        self.code.registers.push(u64::from_le_bytes(word));
        narrow(self.code.registers.len() - 1)
    }

    pub(super) fn new_register(&mut self) -> Register {
        self.constant_register(&[])
    }

    pub(super) fn new_slot(&mut self, ty: Type) -> SlotId {
        self.code.slots.push(SlotInfo { ty, origin: Origin::Data, last_read: 0 });
        self.code.slots.len() - 1
    }

    pub(super) fn define_slot(&mut self, value: ValueId) -> SlotId {
        let slot = self.new_slot(self.graph.type_of(value));
        self.slots.insert(value, slot);
        slot
    }

    pub(super) fn define(&mut self, value: ValueId, home: Home) {
        match home {
            Home::Slot(slot) => _ = self.slots.insert(value, slot),
            Home::Register(register, _) => _ = self.registers.insert(value, register),
        }
    }

    /// Lowers code that may be skipped or repeated, and so leaves no conversions for what follows.
    pub(super) fn scoped<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        self.end_block();
        let outer = self.converted.len();
        let lowered = lower(self);
        self.end_block();
        for (value, home) in self.converted.drain(outer..) {
            match home {
                Home::Slot(_) => _ = self.slots.remove(&value),
                Home::Register(..) => _ = self.registers.remove(&value),
            }
        }
        lowered
    }

    pub(super) fn end_block(&mut self) {
        let tasks = self.block.0..self.code.tasks.len();
        self.block = (tasks.end, self.code.slots.len());
        if !tasks.is_empty() {
            self.act(Action::Block(tasks));
        }
    }

    pub(super) fn act(&mut self, action: Action) {
        self.code.actions.push((action, self.site.clone()));
        self.emit(Opcode::Act, 0, [narrow(self.code.actions.len() - 1), 0, 0]);
    }

    /// Returns the instruction's position.
    pub(super) fn emit(&mut self, opcode: Opcode, to: u32, [a, b, c]: [u32; 3]) -> usize {
        let position = self.code.instructions.len();
        if opcode.computes() && position % LONGEST_STRETCH == LONGEST_STRETCH - 1 {
            self.emit(Opcode::Jump, narrow(position + 1), [0; 3]);
        }
        self.code.instructions.push(Instruction { opcode, handler: opcode.handler(), to, a, b, c });
        self.code.instructions.len() - 1
    }
}

pub(super) fn narrow(index: usize) -> u32 {
    index.try_into().expect("a graph of 2^32 nodes does not fit in memory")
}
