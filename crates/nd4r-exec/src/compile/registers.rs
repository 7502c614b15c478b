//! Lowers element-wise nodes on scalars to instructions on registers.

use nd4r_array::DType;
use nd4r_graph::Node;
use nd4r_ops::elementwise::{self, Expr, Map};

use super::lower::Lowering;
use crate::code::{Home, Opcode, Register};

impl Lowering<'_> {
    /// Returns false, and emits nothing, unless the whole node can be done in registers. Arithmetic on shapes
    /// is left to binding.
    pub(super) fn arithmetic(&mut self, node: &Node) -> bool {
        let Some((expr, types, opcodes)) = self.scalar_form(node) else { return false };
        if !node.inputs.iter().any(|&input| self.is_data(input)) {
            return false;
        }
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

    /// The node's expression, with the type and the opcode of each of its parts.
    pub(super) fn scalar_form<'a>(&self, node: &'a Node) -> Option<(&'a Expr, Vec<DType>, Vec<Opcode>)> {
        let Map { expr } = node.op().filter(|_| node.inputs.iter().all(|&input| self.is_scalar(input)))?;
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
        let to = self.new_register();
        // Registers that hold no constant start at zero.
        let power = Some(self.code.registers[b as usize]).filter(|&it| it.is_power_of_two() && it < 1 << 63);
        match power {
            Some(power) if opcode == Opcode::DivI64 => self.emit(Opcode::Halve, to, [a, power.ilog2(), 0]),
            Some(power) if opcode == Opcode::RemI64 => {
                let mask = self.constant_register(&(power - 1).to_le_bytes());
                self.emit(Opcode::And, to, [a, mask, 0])
            }
            _ => self.emit(opcode, to, [a, b, c]),
        };
        to
    }
}
