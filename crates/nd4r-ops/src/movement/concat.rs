//! Joins tensors along an axis.

use nd4r_indexing::{Dims, Layout, Shape, copy::Plan, element_count, resolve_axis};
use nd4r_kernels::copy;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Binding, Context, Fact, Inferred, Op, PerOutput, Result, Step, cost::Work, ensure, invalid};

/// Joins any number of inputs of one type along an axis. The output's axes nest as the largest input's do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Concat {
    /// The one axis on which the sizes may differ.
    pub axis: isize,
}

impl Op for Concat {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let &first = inputs.first().ok_or_else(|| invalid!("there is nothing to concatenate"))?;
        match inputs.iter().find(|&&dtype| dtype != first) {
            Some(other) => Err(invalid!("cannot concatenate {first} with {other}: the types differ")),
            None => Ok([first].into()),
        }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let first = inputs[0].shape();
        let (axis, mut shape) = (resolve_axis(self.axis, first.len())?, Shape::from_slice(first));
        for next in inputs[1..].iter().map(Fact::shape) {
            ensure!(
                next.len() == first.len(),
                "cannot concatenate {first:?} with {next:?}: the ranks differ"
            );
            if let Some(other) = (0..first.len()).find(|&other| other != axis && first[other] != next[other])
            {
                return Err(invalid!(
                    "cannot concatenate {first:?} with {next:?} along axis {axis}: sizes {} and {} differ on axis {other}",
                    first[other],
                    next[other]
                ));
            }
            shape[axis] = shape[axis].saturating_add(next[axis]);
        }
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let axis = resolve_axis(self.axis, shapes[0].len())?;
        Ok(join(inputs, shapes, (axis, &order_of_largest(inputs)), false, context)?.into())
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

/// [`Concat`] for a value that keeps growing. The axis nests outermost, so that the first input is the start
/// of the output's bytes, and a caller with room behind it need only have the rest written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Append {
    /// The axis that grows.
    pub axis: isize,
}

impl Op for Append {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Concat { axis: self.axis }.types(inputs)
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        Concat { axis: self.axis }.infer(inputs)
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (axis, mut order) = (resolve_axis(self.axis, shapes[0].len())?, order_of_largest(inputs));
        order.sort_by_key(|&other| other != axis);
        let leads = inputs[0].layout.offset() == 0 && inputs[0].layout.is_dense_in(order.iter().copied());
        Ok(join(inputs, shapes, (axis, &order), leads, context)?.into())
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

fn order_of_largest(inputs: &[Fact<'_>]) -> Dims<usize> {
    inputs.iter().rev().max_by_key(|input| input.layout.len()).unwrap_or(&inputs[0]).layout.order()
}

/// If the first input `leads`, it lies as it does in the output, and may be left there.
fn join(
    inputs: &[Fact<'_>],
    shapes: &[Shape],
    (axis, order): (usize, &[usize]),
    leads: bool,
    context: &Context,
) -> Result<Step> {
    let (output, size, mut end) = (Layout::dense(&shapes[0], order)?, inputs[0].dtype.size(), 0);
    let mut plans = SmallVec::<[Plan; 2]>::new();
    for input in inputs {
        let start = end;
        end += input.shape()[axis];
        plans.push(Plan::new(size, input.layout, &output.clone().narrow(axis, start..end)?));
    }
    let copied = &plans[usize::from(leads)..];
    let width = copied.iter().max_by_key(|plan| plan.bytes()).map_or(0, Plan::width);
    let work = Work::runs(copied.iter().map(Plan::bytes).sum(), width);
    let cpu = context.cpu_for_work(&work).clone();
    let step = Step::new(shapes, move |call| {
        for (input, plan) in call.inputs.iter().zip(&plans).skip(call.overwritten.len()) {
            copy::run(&cpu, plan, input.bytes, call.outputs[0]);
        }
        Ok(())
    });
    let step = step?.with_work(work).in_order(0, order)?;
    Ok(if leads { step.may_overwrite(0, 0) } else { step })
}
