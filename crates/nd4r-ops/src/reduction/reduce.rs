//! Reductions to a value or to its position.

use nd4r_indexing::{Dims, Layout, Shape, copy::Plan, resolve_axes, resolve_axis};
use nd4r_kernels::{copy, reduce::Reducer};
use nd4r_memory::ALIGNMENT;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::ReduceKind;
use crate::{
    Binding, Call, Context, Error, Fact, Inferred, Need, Op, PerOutput, Result, Step, arity,
    cost::{Kernel, Work},
    ensure,
};

/// Combines the elements along some axes into one. The output's axes nest in the input's order.
///
/// Sums are pairwise, the 16-bit floats are carried in `float32`, and integers wrap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reduce {
    /// What is computed.
    pub kind: ReduceKind,
    /// Along which axes.
    pub axes: Axes,
    /// Whether those stay, with size 1.
    pub keep_dims: bool,
    /// The type of the result, if not the input's. Elements are widened to it as they are read.
    pub dtype: Option<DType>,
    /// Whether it is an error to reduce no elements. If not, the result is the identity, which for a maximum
    /// is the lowest value of the type.
    pub refuse_empty: bool,
}

/// The axes of a reduction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Axes {
    /// Every axis.
    All,
    /// These, which may count from the end. With none, each element is reduced alone.
    List(Dims<isize>),
    /// Those that a second input lists.
    Input {
        /// Whether an empty list stands for every axis.
        empty_means_all: bool,
    },
}

impl Axes {
    /// A bit for each axis of the first input that is reduced.
    #[inline]
    pub fn mask(&self, inputs: &[Fact<'_>]) -> Result<u64> {
        let rank = inputs[0].rank();
        let of = |axes: &[isize]| Ok(resolve_axes(axes, rank)?.iter().fold(0, |mask, axis| mask | 1 << axis));
        match self {
            Self::All => Ok(!0),
            Self::List(axes) => of(axes),
            Self::Input { empty_means_all } => match &inputs[1].integers("the axes")?[..] {
                [] if *empty_means_all => Ok(!0),
                axes => of(&axes.iter().map(|&axis| axis as isize).collect::<Dims<_>>()),
            },
        }
    }
}

impl Reduce {
    /// A reduction that keeps the input's type and accepts empty axes.
    #[inline]
    pub fn new(kind: ReduceKind, axes: Axes, keep_dims: bool) -> Self {
        Self { kind, axes, keep_dims, dtype: None, refuse_empty: false }
    }

    #[inline]
    fn result(&self, input: DType) -> DType {
        let logical = matches!(self.kind, ReduceKind::Any | ReduceKind::All);
        self.dtype.unwrap_or(if logical { DType::Bool } else { input })
    }
}

impl Op for Reduce {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let x = match self.axes {
            Axes::Input { .. } => {
                let [x, axes] = arity(inputs)?;
                ensure!(axes.is_integer(), "the axes must be integers, but have type {axes}");
                x
            }
            _ => arity::<1>(inputs)?[0],
        };
        let result = self.result(x);
        match self.kind.computed_in(result) {
            Some(_) => Ok([result].into()),
            None => Err(Error::unsupported_type(self.label(), result)),
        }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (shape, axes) = (inputs[0].shape(), self.axes.mask(inputs)?);
        if self.refuse_empty {
            ensure_elements(self, shape, axes)?;
        }
        Ok(Inferred::Shapes([reduced_shape(shape, axes, self.keep_dims)].into()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (Fact { dtype, layout, .. }, axes) = (inputs[0], self.axes.mask(inputs)?);
        let passes = match self.kind {
            ReduceKind::LogSumExp => 8,
            ReduceKind::Variance { .. } | ReduceKind::Deviation { .. } => 2,
            _ => 1,
        };
        let result = self.result(dtype);
        let bind = |layout: &Layout, shapes: &[Shape]| {
            let work = work(dtype, layout, axes, passes);
            let reducer = Reducer::new(context.cpu_for_work(&work), self.kind, (dtype, layout), axes, result);
            Ok(step(reducer, layout, axes, shapes)?.with_work(work))
        };
        if !layout.strides().contains(&0) {
            return bind(layout, shapes).map(Binding::Step);
        }
        let idempotent =
            self.kind.picks_largest().is_some() || self.kind == ReduceKind::Mean && result.is_float();
        let distinct = without_repeats(layout, if idempotent { !0 } else { !axes })?;
        let inner = bind(&distinct, &[reduced_shape(distinct.shape(), axes, self.keep_dims)])?;
        spread(inner, result, shapes, context)
    }

    fn needs(&self, input: usize) -> Need {
        if input == 0 { Need::Data } else { Need::Value }
    }

    fn label(&self) -> String {
        format!("Reduce{:?}", self.kind).chars().take_while(|letter| letter.is_alphanumeric()).collect()
    }
}

/// The index of the largest or smallest element along an axis, as `int64`. NaN counts as both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArgReduce {
    /// Whether the largest element is sought.
    pub largest: bool,
    /// The axis, or `None` for an index into the row-major order of all elements.
    pub axis: Option<isize>,
    /// Whether the axis stays, with size 1.
    pub keep_dims: bool,
    /// Whether the last of equal elements wins, and not the first.
    pub last: bool,
}

impl ArgReduce {
    #[inline]
    fn mask(&self, rank: usize) -> Result<u64> {
        self.axis.map_or(Ok(!0), |axis| Ok(1 << resolve_axis(axis, rank)?))
    }
}

impl Op for ArgReduce {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [_] = arity(inputs)?;
        Ok([DType::I64].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (shape, axes) = (inputs[0].shape(), self.mask(inputs[0].rank())?);
        ensure_elements(self, shape, axes)?;
        Ok(Inferred::Shapes([reduced_shape(shape, axes, self.keep_dims)].into()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (Fact { dtype, layout, .. }, axes) = (inputs[0], self.mask(inputs[0].rank())?);
        let bind = |layout: &Layout, shapes: &[Shape]| {
            let work = work(dtype, layout, axes, 4);
            let cpu = context.cpu_for_work(&work);
            let reducer = Reducer::search(cpu, self.largest, self.last, (dtype, layout), axes);
            Ok(step(reducer, layout, axes, shapes)?.with_work(work))
        };
        if !layout.strides().contains(&0) {
            return bind(layout, shapes).map(Binding::Step);
        }
        let distinct = without_repeats(layout, if self.axis.is_some() && !self.last { !0 } else { !axes })?;
        let inner = bind(&distinct, &[reduced_shape(distinct.shape(), axes, self.keep_dims)])?;
        spread(inner, DType::I64, shapes, context)
    }

    fn label(&self) -> String {
        if self.largest { "ArgMax" } else { "ArgMin" }.to_owned()
    }
}

#[inline]
fn ensure_elements(op: &impl Op, shape: &[usize], axes: u64) -> Result<()> {
    match (0..shape.len()).find(|&axis| shape[axis] == 0 && axes >> axis & 1 == 1) {
        Some(axis) => Err(crate::invalid!("{} has no result: axis {axis} of {shape:?} is empty", op.label())),
        None => Ok(()),
    }
}

/// What is left of `shape` when the axes whose bits are set are reduced.
#[inline]
pub(crate) fn reduced_shape(shape: &[usize], axes: u64, keep_dims: bool) -> Shape {
    let mut left = Shape::new();
    for (axis, &size) in shape.iter().enumerate() {
        match axes >> axis & 1 {
            0 => left.push(size),
            _ if keep_dims => left.push(1),
            _ => {}
        }
    }
    left
}

#[inline]
fn work(dtype: DType, layout: &Layout, axes: u64, passes: usize) -> Work {
    let size = if dtype.computed_as() == dtype { dtype.size() } else { 8 };
    let long = layout.axes().enumerate().filter(|(_, (size, _))| *size > 1);
    let innermost = long.min_by_key(|(_, (_, stride))| stride.unsigned_abs());
    let (axis, row) = innermost.map_or((0, 1), |(axis, (size, _))| (axis, size));
    let across = if axes >> axis & 1 == 0 { layout.len() } else { 0 };
    let counts = [layout.len().saturating_mul(size * passes), across, layout.len() / row];
    Work::new(Kernel::Reduce, layout.len().saturating_mul(dtype.size())).counts(counts).flops(layout.len())
}

/// Cuts to size 1 each broadcast axis whose bit is set.
fn without_repeats(layout: &Layout, axes: u64) -> Result<Layout> {
    let size = |(axis, (size, stride)): (usize, (usize, isize))| {
        if stride == 0 && axes >> axis & 1 == 1 { size.min(1) } else { size }
    };
    let shape: Shape = layout.axes().enumerate().map(size).collect();
    Ok(Layout::new(&shape, layout.strides(), layout.offset())?)
}

/// Runs `inner` into scratch space, and broadcasts its result to the output.
fn spread(inner: Step, dtype: DType, shapes: &[Shape], context: &Context) -> Result<Binding> {
    let small = &inner.layouts()[0];
    if small.shape() == &shapes[0][..] {
        return Ok(inner.into());
    }
    let (order, bytes) = (small.order(), small.len() * dtype.size());
    let plan = Plan::new(dtype.size(), &small.broadcast_to(&shapes[0])?, &Layout::dense(&shapes[0], &order)?);
    let (copy, work) = (Work::copy(plan.bytes()), inner.work.clone());
    let (cpu, room) = (context.cpu_for_work(&copy).clone(), bytes.next_multiple_of(ALIGNMENT));
    let scratch = room.saturating_add(inner.scratch());
    let step = Step::new(shapes, move |Call { inputs, outputs, scratch, late, .. }| {
        let (small, scratch) = scratch.split_at_mut(room);
        inner.run(Call { inputs, outputs: &mut [&mut small[..bytes]], overwritten: &[], scratch, late })?;
        copy::run(&cpu, &plan, &small[..bytes], outputs[0]);
        Ok(())
    })?;
    Ok(Step { scratch, work, ..step }.with_work(copy).in_order(0, &order)?.into())
}

#[inline(always)]
fn step(reducer: Reducer, input: &Layout, axes: u64, shapes: &[Shape]) -> Result<Step> {
    let scratch = reducer.scratch();
    let step = Step::new(shapes, move |call| {
        reducer.run(call.inputs[0].bytes, call.outputs[0], call.scratch);
        Ok(())
    })?
    .with_scratch(scratch);
    if shapes[0].len() < 2 {
        return Ok(step);
    }
    let mut order = input.order();
    if shapes[0].len() < input.rank() {
        order.retain(|axis| axes >> *axis & 1 == 0);
        order.iter_mut().for_each(|axis| *axis -= (axes & ((1 << *axis) - 1)).count_ones() as usize);
    }
    step.in_order(0, &order)
}
