//! Takes an op through all of its stages at once.

use nd4r_indexing::Layout;
use nd4r_memory::Buffer;
use nd4r_ops::{Allocate, Binding, Call, Context, Fact, Op, PerOutput, Step, View, ensure, invalid};
use nd4r_types::DType;
use smallvec::SmallVec;

use crate::{Array, ArrayView, ArrayViewMut, Error, Result};

type PerInput<T> = SmallVec<[T; 4]>;

impl ArrayView<'_> {
    /// The view as ops take it.
    #[inline]
    pub fn as_op_input(&self) -> View<'_> {
        View { dtype: self.dtype, layout: &self.layout, bytes: self.bytes() }
    }
}

/// Runs any op on arrays, into new arrays. The math vocabulary is built on this.
///
/// ```
/// use nd4r_array::{Array, evaluate};
/// use nd4r_ops::{Context, select::NonZero};
///
/// let x = Array::from_vec(vec![0, 7, 0, 9], &[4])?;
/// assert_eq!(evaluate(&NonZero, &[&x], Context::shared())?[0].to_vec::<i64>()?, [1, 3]);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub fn evaluate(op: &dyn Op, inputs: &[&ArrayView<'_>], context: &Context) -> Result<PerOutput<Array>> {
    let views = gather(inputs, |input| input.as_op_input());
    with_binding(op, &views, context, |types, binding| match binding {
        Binding::Step(step) if types.len() != 1 => run(step, types, &views),
        _ => Ok([sole_output(binding, types, inputs, &views)?].into()),
    })
}

/// The same for an op with one output, which is then built in the place that it is returned in.
pub(crate) fn evaluate_one(op: &dyn Op, inputs: &[&ArrayView<'_>], context: &Context) -> Result<Array> {
    let views = gather(inputs, |input| input.as_op_input());
    with_binding(op, &views, context, |types, binding| sole_output(binding, types, inputs, &views))
}

/// Runs an op with one output into `target`, which must have the output's shape. The result is converted
/// to the target's type. An input of `None` is the target itself, which is then updated in place if the op
/// can do that.
pub fn evaluate_into(
    op: &dyn Op,
    inputs: &[Option<&ArrayView<'_>>],
    target: &mut ArrayViewMut<'_>,
    context: &Context,
) -> Result<()> {
    let ArrayViewMut { dtype, layout, bytes } = target;
    let blank = View { dtype: *dtype, layout, bytes: &[] };
    let views = gather(inputs, |input| input.map_or(blank, ArrayView::as_op_input));
    let elsewhere = with_binding(op, &views, context, |types, binding| {
        let step = match binding {
            Binding::Step(step) => step,
            Binding::View(seen) => {
                let source = inputs[0].map_or(&**bytes, ArrayView::bytes);
                return ArrayView::from_bytes(source, types[0], seen.clone())?.into_array().map(Some);
            }
        };
        let own = (0..inputs.len()).filter(|&input| inputs[input].is_none());
        let overwritten: PerInput<_> = own.map(|input| (0, input)).collect();
        let fits = types == [*dtype] && step.layouts().first().is_some_and(|own| own.matches(layout));
        if fits && overwritten.iter().all(|pair| step.overwrites().any(|offer| offer == *pair)) {
            return call(step, &views, &mut [bytes], &overwritten, &mut ()).map(|()| None);
        }
        let views = gather(inputs, |input| input.map_or(View { bytes, ..blank }, ArrayView::as_op_input));
        Ok(Some(run(step, types, &views)?.swap_remove(0)))
    })?;
    drop(views);
    match elsewhere {
        None => Ok(()),
        Some(result) if result.shape() == target.shape() => target.assign(&result),
        Some(result) => {
            Err(Error::WrongShape { expected: result.shape().to_vec(), found: target.shape().to_vec() })
        }
    }
}

/// Lends `then` the output types and the binding. The answers of the stages are large, so they are read where
/// they were returned: moving them out of their `Result`s shows in the cost of a small call.
#[inline(always)]
fn with_binding<R>(
    op: &dyn Op,
    inputs: &[View<'_>],
    context: &Context,
    then: impl FnOnce(&[DType], &Binding) -> Result<R>,
) -> Result<R> {
    let types = op.checked_types(&gather(inputs, |input| input.dtype));
    let types = types.as_ref().map_err(Clone::clone)?;
    // Only the target of `evaluate_into` comes without its bytes.
    let known = |input: &View<'_>| !input.bytes.is_empty() || input.layout.is_empty();
    let facts = gather(inputs, |input| Fact { value: known(input).then_some(input.bytes), ..input.fact() });
    let inferred = op.infer(&facts);
    let binding = op.bind(&facts, inferred.as_ref().map_err(Clone::clone)?.shapes(), context);
    then(types, binding.as_ref().map_err(Clone::clone)?)
}

/// `collect`, without its out-of-line call and its checks of the size hint.
#[inline(always)]
fn gather<'a, T, U>(items: &'a [T], each: impl Fn(&'a T) -> U) -> PerInput<U> {
    let mut gathered = PerInput::new();
    for item in items {
        gathered.push(each(item));
    }
    gathered
}

#[inline(always)]
fn sole_output(
    binding: &Binding,
    types: &[DType],
    inputs: &[&ArrayView<'_>],
    views: &[View<'_>],
) -> Result<Array> {
    let step = match binding {
        Binding::Step(step) => step,
        Binding::View(layout) => return inputs[0].view().with_layout(layout.clone())?.into_array(),
    };
    let ([layout], &[dtype]) = (step.layouts(), types) else {
        return Ok(run(step, types, views)?.pop().expect("every op has an output"));
    };
    let mut buffer = Buffer::recycled(layout.len() * dtype.size())?;
    call(step, views, &mut [&mut buffer], &[], &mut ())?;
    Ok(Array::from_buffer(buffer, dtype, layout.clone()))
}

fn run(step: &Step, types: &[DType], inputs: &[View<'_>]) -> Result<PerOutput<Array>> {
    let mut outputs = Outputs { types, made: types.iter().map(|_| None).collect() };
    if step.layouts().is_empty() {
        call(step, inputs, &mut [], &[], &mut outputs)?;
    } else {
        ensure!(step.layouts().len() == types.len(), "the op gave unequal numbers of types and shapes");
        for (output, layout) in step.layouts().iter().enumerate() {
            outputs.make(output, layout.clone())?;
        }
        let mut bytes: PerInput<_> = outputs.made.iter_mut().flatten().map(|made| &mut *made.0).collect();
        call(step, inputs, &mut bytes, &[], &mut ())?;
    }
    let finish = |(made, &dtype): (Option<_>, _)| {
        let (buffer, layout) = made.ok_or_else(|| invalid!("the op did not ask for all of its outputs"))?;
        Ok(Array::from_buffer(buffer, dtype, layout))
    };
    outputs.made.into_iter().zip(types).map(finish).collect()
}

#[inline(always)]
fn call(
    step: &Step,
    inputs: &[View<'_>],
    outputs: &mut [&mut [u8]],
    overwritten: &[(usize, usize)],
    late: &mut dyn Allocate,
) -> Result<()> {
    let mut scratch = if step.scratch() == 0 { Buffer::default() } else { Buffer::recycled(step.scratch())? };
    Ok(step.run(Call { inputs, outputs, overwritten, scratch: &mut scratch, late })?)
}

struct Outputs<'a> {
    types: &'a [DType],
    made: Vec<Option<(Buffer, Layout)>>,
}

impl Outputs<'_> {
    fn make(&mut self, output: usize, layout: Layout) -> nd4r_ops::Result<&mut [u8]> {
        let buffer = Buffer::recycled(layout.len() * self.types[output].size())?;
        Ok(&mut self.made[output].insert((buffer, layout)).0)
    }
}

impl Allocate for Outputs<'_> {
    fn allocate(&mut self, output: usize, shape: &[usize]) -> nd4r_ops::Result<&mut [u8]> {
        self.make(output, Layout::contiguous(shape)?)
    }
}
