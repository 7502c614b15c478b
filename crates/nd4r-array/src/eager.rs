//! Takes an op through all of its stages at once.

use nd4r_indexing::Layout;
use nd4r_memory::Buffer;
use nd4r_ops::{Allocate, Binding, Call, Context, Fact, Op, PerOutput, Step, View, ensure, invalid};
use nd4r_types::DType;
use smallvec::{SmallVec, smallvec};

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
    let views: PerInput<View<'_>> = inputs.iter().map(|input| input.as_op_input()).collect();
    match bind(op, &views, context)? {
        (_, Binding::View(layout)) => Ok(smallvec![inputs[0].view().with_layout(layout)?.into_array()?]),
        (types, Binding::Step(step)) => run(&step, &types, &views),
    }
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
    let views = |bytes| -> PerInput<View<'_>> {
        let own = View { dtype: *dtype, layout, bytes };
        inputs.iter().map(|input| input.map_or(own, ArrayView::as_op_input)).collect()
    };
    let (types, binding) = bind(op, &views(&[][..]), context)?;
    let result = match binding {
        Binding::View(seen) => {
            let source = inputs[0].map_or(&**bytes, ArrayView::bytes);
            ArrayView::from_bytes(source, types[0], seen)?.into_array()?
        }
        Binding::Step(step) => {
            let own = (0..inputs.len()).filter(|&input| inputs[input].is_none());
            let overwritten: PerInput<_> = own.map(|input| (0, input)).collect();
            let fits = types[..] == [*dtype] && step.layouts().first().is_some_and(|own| own.matches(layout));
            if fits && overwritten.iter().all(|pair| step.overwrites().any(|offer| offer == *pair)) {
                return call(&step, &views(&[]), &mut [bytes], &overwritten, &mut ());
            }
            let own = View { dtype: *dtype, layout, bytes };
            let views: PerInput<_> =
                inputs.iter().map(|input| input.map_or(own, ArrayView::as_op_input)).collect();
            run(&step, &types, &views)?.swap_remove(0)
        }
    };
    if result.shape() != target.shape() {
        return Err(Error::WrongShape { expected: result.shape().to_vec(), found: target.shape().to_vec() });
    }
    target.assign(&result)
}

#[inline(always)]
fn bind(op: &dyn Op, inputs: &[View<'_>], context: &Context) -> Result<(PerOutput<DType>, Binding)> {
    let types = op.types(&inputs.iter().map(|input| input.dtype).collect::<PerInput<_>>())?;
    // Only the target of `evaluate_into` comes without its bytes.
    let known = |input: &View<'_>| !input.bytes.is_empty() || input.layout.is_empty();
    let facts: PerInput<Fact<'_>> = inputs
        .iter()
        .map(|input| Fact { value: known(input).then_some(input.bytes), ..input.fact() })
        .collect();
    let binding = op.bind(&facts, op.infer(&facts)?.shapes(), context)?;
    Ok((types, binding))
}

#[inline(always)]
fn run(step: &Step, types: &[DType], inputs: &[View<'_>]) -> Result<PerOutput<Array>> {
    if let ([layout], &[dtype]) = (step.layouts(), types) {
        let mut buffer = Buffer::recycled(layout.len() * dtype.size())?;
        call(step, inputs, &mut [&mut buffer], &[], &mut ())?;
        return Ok([Array::from_buffer(buffer, dtype, layout.clone())].into());
    }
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
