//! Lowers element-wise nodes on scalars to instructions on registers.

use nd4r_array::DType;
use nd4r_graph::{Node, Region};
use nd4r_ops::elementwise::{self, Expr, Map};

use super::lower::Lowering;
use crate::code::{Home, Instruction, Opcode, Register};

impl Lowering<'_> {
    /// Returns false, and emits nothing, unless the whole node can be done in registers.
    pub(super) fn arithmetic(&mut self, node: &Node) -> bool {
        let Some((expr, types, opcodes)) = self.scalar_form(node) else { return false };
        let mut registers = Vec::<Register>::new();
        for (part, opcode) in expr.nodes().iter().zip(opcodes) {
            let operand = |place: usize| part.operands().get(place).map_or(0, |id| registers[id.index()]);
            let register = match (*part, opcode) {
                (elementwise::Node::Input(input), _) => self.register(node.inputs[input], "a scalar"),
                (elementwise::Node::Constant(constant), _) => self.constant_register(constant.bytes()),
                (_, opcode) => self.compute(opcode, [0, 1, 2].map(operand)),
            };
            registers.push(register);
        }
        for (&output, id) in node.outputs.iter().zip(expr.outputs()) {
            self.define(output, Home::Register(registers[id.index()], types[id.index()]));
        }
        true
    }

    /// The node's expression, with the type and the opcode of each of its parts. Arithmetic on shapes
    /// is left to binding.
    pub(super) fn scalar_form<'a>(&self, node: &'a Node) -> Option<(&'a Expr, Vec<DType>, Vec<Opcode>)> {
        let Map { expr } = node.op().filter(|_| node.inputs.iter().all(|&input| self.is_scalar(input)))?;
        node.inputs.iter().find(|&&input| self.is_data(input))?;
        let inputs: Vec<_> = node.inputs.iter().map(|&input| self.graph.type_of(input).dtype).collect();
        let types = expr.node_types(&inputs).ok().filter(|types| !types.iter().any(|it| it.is_complex()))?;
        let opcode = |part: &elementwise::Node| match *part {
            elementwise::Node::Input(_) | elementwise::Node::Constant(_) => Some(Opcode::Move),
            elementwise::Node::Cast(from, to) => Opcode::cast(types[from.index()], to),
            elementwise::Node::Apply(func, operands) => Opcode::of(func, types[operands[0].index()]),
        };
        let opcodes = expr.nodes().iter().map(opcode).collect::<Option<_>>()?;
        Some((expr, types.into_vec(), opcodes))
    }

    /// A division takes ten times as long as a shift, and loops mostly divide by powers of two.
    pub(super) fn compute(&mut self, opcode: Opcode, [a, b, c]: [Register; 3]) -> Register {
        // Registers that hold no constant start at zero.
        let power = Some(self.code.registers[b as usize]).filter(|&it| it.is_power_of_two() && it < 1 << 63);
        let (opcode, b) = match (opcode, power) {
            (Opcode::DivI64, Some(power)) => {
                (Opcode::Halve, self.constant_register(&power.ilog2().to_le_bytes()))
            }
            (Opcode::RemI64, Some(power)) => {
                (Opcode::And, self.constant_register(&(power - 1).to_le_bytes()))
            }
            _ => (opcode, b),
        };
        let to = self.new_register();
        self.emit(opcode, to, [a, b, c]);
        to
    }

    /// Computes both sides of a small branch on scalars and selects, which is cheaper than a mispredicted jump.
    /// Scalar arithmetic cannot fail, so running the other side is harmless. Returns false for other branches.
    pub(super) fn select(&mut self, [then, otherwise]: &[Region; 2], node: &Node) -> bool {
        const MOST_NODES: usize = 6;
        let nodes = || then.nodes.iter().chain(&otherwise.nodes);
        let small = self.depth > 0
            && nodes().count() <= MOST_NODES
            && nodes().all(|node| self.scalar_form(node).is_some());
        if !small || !node.outputs.iter().all(|&output| self.is_scalar(output)) {
            return false;
        }
        let condition = self.register(node.inputs[0], "the condition");
        nodes().for_each(|node| _ = self.arithmetic(node));
        for (place, &output) in node.outputs.iter().enumerate() {
            let [a, b] = [then, otherwise].map(|side| self.register(side.results[place], "a scalar"));
            let chosen = self.compute(Opcode::Select, [condition, a, b]);
            self.define(output, Home::Register(chosen, self.graph.type_of(output).dtype));
        }
        true
    }

    /// Removes the moves at the end of a cycle where the value can be computed in its carried register at once.
    /// Only the instructions from `first` on are changed, and nothing may jump into them. The cycle's
    /// own registers start at `own`.
    pub(super) fn coalesce(&mut self, first: usize, own: Register) {
        let instructions = &mut self.code.instructions;
        // Of a rewind's operands, only the first is a register that it reads.
        let computes = |it: &Instruction| it.opcode.computes();
        let touches = |it: &Instruction, register| {
            if computes(it) { [it.to, it.a, it.b, it.c].contains(&register) } else { it.a == register }
        };
        let mut position = instructions.len() - 1;
        let first = first
            + instructions[first..position].iter().rposition(|it| !computes(it)).map_or(0, |last| last + 1);
        while position > first && instructions[position - 1].opcode == Opcode::Move {
            position -= 1;
            let Instruction { to: carried, a: value, .. } = instructions[position];
            // An instruction that an earlier turn redirected writes a carried register, which must keep its name.
            let source = (first..position).find(|&at| instructions[at].to == value && value >= own);
            let Some(source) =
                source.filter(|&at| !instructions[at + 1..position].iter().any(|it| touches(it, carried)))
            else {
                continue;
            };
            instructions.remove(position);
            instructions[source].to = carried;
            for it in &mut instructions[source + 1..] {
                let count = if computes(it) { 3 } else { 1 };
                [&mut it.a, &mut it.b, &mut it.c]
                    .into_iter()
                    .take(count)
                    .filter(|it| **it == value)
                    .for_each(|it| *it = carried);
            }
        }
    }
}
