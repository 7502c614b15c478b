//! Reads the elements that an array of integers picks.

use nd4r_indexing::{Dims, Error, Picks, Shape, resolve_axis};
use nd4r_kernels::gather;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, elements_mut, ensure,
};

/// NumPy's `take` and ONNX's `Gather`: the axes of the indices, input 1, replace one axis of the data.
/// An index may count from the end, and one out of range is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gather {
    /// The axis that the indices count along.
    pub axis: isize,
}

impl Op for Gather {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [data, indices] = arity(inputs)?;
        ensure!(indices.is_integer(), "indices must be integers, but have type {indices}");
        Ok([data].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let axis = resolve_axis(self.axis, inputs[0].rank())?;
        Ok(Inferred::one(Picks::along(inputs[0].layout, axis, inputs[1].layout)?.shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let axis = resolve_axis(self.axis, inputs[0].rank())?;
        let (order, added) = (inputs[0].layout.order(), inputs[1].rank());
        let place = order.iter().position(|&other| other == axis).unwrap_or(axis);
        let widen = |&other: &usize| match other.cmp(&axis) {
            std::cmp::Ordering::Less => other..other + 1,
            std::cmp::Ordering::Equal => axis..axis + added,
            std::cmp::Ordering::Greater => other + added - 1..other + added,
        };
        Staging::new(inputs, context).cast(1, DType::I64).bind(|inputs| {
            let picks = Picks::along(&inputs[0].layout.permute(&order)?, place, inputs[1].layout)?;
            let (size, entries) = (inputs[0].dtype.size(), picks.table_len());
            let cpu = context.cpu_for(entries + shapes[0].iter().product::<usize>() * size / 16).clone();
            let step = Step::new(shapes, move |call| {
                let table = &mut elements_mut(call.scratch)[..entries];
                let arrays = [call.inputs[1].data()];
                gather::resolve(&cpu, &picks, &arrays, table).map_err(|error| match error {
                    Error::IndexOutOfRange { index, size, .. } => {
                        Error::IndexOutOfRange { index, axis, size }
                    }
                    other => other,
                })?;
                gather::gather(&cpu, size, call.inputs[0].bytes, &picks, table, call.outputs[0]);
                Ok(())
            });
            step?
                .with_scratch(entries * size_of::<isize>())
                .in_order(0, &order.iter().flat_map(widen).collect::<Dims<_>>())
        })
    }
}
