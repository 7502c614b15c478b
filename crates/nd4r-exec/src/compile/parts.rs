//! Lowers gathers and slices whose position a loop computes to moving offsets.

use nd4r_array::DType;
use nd4r_graph::{Node, ValueId};
use nd4r_ops::{Integers, movement::Slice, select::Gather};

use super::lower::Lowering;
use crate::code::{Action, Part, Pick};

/// Where a slice starts or ends.
#[derive(Clone, Copy)]
enum Bound {
    Fixed(i64),
    Computed(ValueId),
}

impl Lowering<'_> {
    /// Returns false, and emits nothing, unless the node is such a gather or slice.
    pub(super) fn part(&mut self, node: &Node) -> bool {
        let Some((axis, pick)) = self.row(node).or_else(|| self.interval(node)) else { return false };
        let (from, to) = (self.ready_slot(node.inputs[0]), self.define_slot(node.outputs[0]));
        self.act(Action::Part(Part { to, from, axis, pick, cursor: self.code.parts }));
        self.code.parts += 1;
        true
    }

    fn row(&mut self, node: &Node) -> Option<(isize, Pick)> {
        let (&Gather { axis }, &[_, index]) = (node.op()?, &node.inputs[..]) else { return None };
        (self.graph.type_of(index).dtype == DType::I64 && self.is_scalar(index) && self.is_data(index))
            .then(|| (axis, Pick::Row(self.register(index, "the index"))))
    }

    fn interval(&mut self, node: &Node) -> Option<(isize, Pick)> {
        let Slice { starts, ends, axes, steps } = node.op()?;
        let bound = |integers: &Integers| match *integers {
            Integers::Fixed(ref numbers) if numbers.len() == 1 => Some(Bound::Fixed(numbers[0])),
            Integers::Input(input) => {
                let value = node.inputs[input];
                let single = matches!(self.facts.shape(self.graph, value), Some([] | [1]));
                (single && self.graph.type_of(value).dtype == DType::I64).then_some(Bound::Computed(value))
            }
            _ => None,
        };
        let or = |integers: &Option<_>, default| integers.as_ref().map_or(Some(Bound::Fixed(default)), bound);
        let (Bound::Fixed(axis), Bound::Fixed(1)) = (or(axes, 0)?, or(steps, 1)?) else { return None };
        let bounds = [bound(starts)?, bound(ends)?];
        bounds.iter().find(|bound| matches!(bound, Bound::Computed(value) if self.is_data(*value)))?;
        let registers = bounds.map(|bound| match bound {
            Bound::Fixed(number) => self.constant_register(&number.to_le_bytes()),
            Bound::Computed(value) => self.register(value, "a bound"),
        });
        Some((axis as isize, Pick::Interval(registers)))
    }
}
