//! The op that evaluates an expression at every position of its broadcast inputs.

use nd4r_indexing::{Dims, Layout, Shape, broadcast_shapes, element_count};
use nd4r_kernels::elementwise::{Access, Planner, Slot};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Expr, Func, Node};
use crate::{Binding, Context, Fact, Inferred, Op, PerOutput, Result, Step, cost::Work};

/// Evaluates an [`Expr`] element by element, in one pass over memory.
///
/// The inputs broadcast as in NumPy, and every output has their common shape. The outputs' axes nest as the
/// inputs' do, and in row-major order where those disagree.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Map {
    /// What is computed.
    pub expr: Expr,
}

impl Map {
    /// One function of the inputs, in their order.
    #[inline]
    pub fn func(func: Func) -> Self {
        Self { expr: Expr::func(func) }
    }

    /// Converts one input as NumPy's `astype` does.
    #[inline]
    pub fn cast(dtype: DType) -> Self {
        let mut expr = Expr::default();
        let input = expr.input(0);
        let converted = expr.cast(input, dtype);
        Self { expr: expr.returning(&[converted]) }
    }
}

impl Op for Map {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let types = self.expr.node_types(inputs)?;
        Ok(self.expr.outputs().iter().map(|output| types[output.index()]).collect())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let mut shape = inputs.first().map_or_else(Shape::new, |first| Shape::from_slice(first.shape()));
        for input in inputs.iter().skip(1) {
            if !input.shape().iter().eq(&shape) {
                shape = broadcast_shapes(&shape, input.shape())?;
                element_count(&shape)?;
            }
        }
        let mut shapes = PerOutput::from([shape]);
        for _ in 1..self.expr.outputs().len() {
            shapes.push(shapes[0].clone());
        }
        Ok(Inferred::Shapes(shapes))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (shape, len) = (&shapes[0][..], shapes[0].iter().product());
        let row_major = inputs.iter().all(|input| input.layout.is_contiguous());
        let order = if row_major { None } else { Some(common_order(inputs, shape)?) };
        let (mut planner, mut bytes) = (Planner::default(), 0usize);
        let (mut slots, mut dense) = (SmallVec::<[Slot; 4]>::new(), SmallVec::<[usize; 4]>::new());
        for (input, &Fact { dtype, layout, .. }) in inputs.iter().enumerate() {
            let access = match (&order, layout.len()) {
                (None, own) if own == len => Access::Dense,
                (_, 1) => Access::Single,
                (None, _) => Access::of(&layout.broadcast_to(shape)?),
                (Some(order), _) => Access::of(&layout.broadcast_to(shape)?.permute(order)?),
            };
            if matches!(access, Access::Dense) {
                dense.push(input);
            }
            bytes = layout.len().saturating_mul(dtype.size()).saturating_add(bytes);
            slots.push(planner.input(dtype, access));
        }
        let plan = self.expr.lower(planner, &slots, len)?;
        let mut offers = SmallVec::<[(usize, usize); 4]>::new();
        for (output, dtype) in plan.output_types().enumerate() {
            bytes = len.saturating_mul(dtype.size()).saturating_add(bytes);
            let fitting = dense.iter().filter(|&&input| inputs[input].dtype.size() == dtype.size());
            fitting.for_each(|&input| offers.push((output, input)));
        }
        let functions = self.expr.nodes().iter().filter(|node| matches!(node, Node::Apply(..))).count();
        let work = Work::compute(plan.nanos(len), bytes).flops(len.saturating_mul(functions));
        let cpu = context.cpu_for_work(&work).clone();
        let scratch = plan.scratch(&cpu);
        let mut step = Step::new(shapes, move |call| {
            let inputs = call.inputs.iter().map(|input| input.bytes);
            plan.run(&cpu, len, inputs, call.outputs, call.overwritten, call.scratch);
            Ok(())
        })?;
        if let Some(order) = order {
            step = (0..shapes.len()).try_fold(step, |step, output| step.in_order(output, &order))?;
        }
        let step = offers.into_iter().fold(step, |step, (output, input)| step.may_overwrite(output, input));
        Ok(step.with_scratch(scratch).with_work(work).into())
    }

    fn label(&self) -> String {
        self.expr.to_string()
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

/// NumPy's 'K' order, outermost axis first: an axis moves inside another only if some input steps along both
/// and all that do agree.
fn common_order(inputs: &[Fact<'_>], shape: &[usize]) -> Result<Dims<usize>> {
    let layouts = inputs.iter().map(|input| input.layout.broadcast_to(shape));
    let layouts = layouts.collect::<Result<SmallVec<[Layout; 3]>, _>>()?;
    let is_inside = |axis: usize, other: usize| {
        let steps = layouts.iter().map(|layout| (layout.strides()[axis], layout.strides()[other]));
        let telling =
            steps.filter(|&(own, others)| own != 0 && others != 0 && shape[axis] > 1 && shape[other] > 1);
        telling.map(|(own, others)| own.unsigned_abs() < others.unsigned_abs()).reduce(|a, b| a && b)
    };
    let mut order: Dims<usize> = (0..shape.len()).collect();
    for place in (0..shape.len()).rev() {
        let verdicts = (place + 1..shape.len())
            .filter_map(|inner| Some((inner, is_inside(order[place], order[inner])?)));
        if let Some((inner, _)) = verdicts.take_while(|&(_, inside)| inside).last() {
            order[place..=inner].rotate_left(1);
        }
    }
    Ok(order)
}
