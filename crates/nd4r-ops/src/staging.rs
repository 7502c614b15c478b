//! Lets a kernel that wants one layout or type serve all others, through copies in scratch space.

use nd4r_indexing::{Dims, Layout, copy::Plan};
use nd4r_kernels::copy::pack;
use nd4r_memory::ALIGNMENT;
use nd4r_types::DType;
use smallvec::SmallVec;

use crate::{Binding, Call, Context, Fact, Result, Step, View, cost::Work};

/// The forms in which a step wants its inputs and writes its outputs. What is already in the right form
/// costs nothing. The example on [`Op`](crate::Op) shows its use.
pub struct Staging<'a> {
    inputs: &'a [Fact<'a>],
    context: &'a Context,
    copies: Vec<InputCopy>,
    narrowings: Vec<Narrowing>,
}

struct InputCopy {
    input: usize,
    dtype: DType,
    order: Dims<usize>,
}

#[derive(Clone, Copy)]
struct Narrowing {
    output: usize,
    from: DType,
    to: DType,
}

impl<'a> Staging<'a> {
    /// Starts with every input and output as it is.
    #[inline]
    pub fn new(inputs: &'a [Fact<'a>], context: &'a Context) -> Self {
        Self { inputs, context, copies: Vec::new(), narrowings: Vec::new() }
    }

    /// Wants `input` in row-major order.
    #[inline]
    pub fn contiguous(self, input: usize) -> Self {
        let rank = self.inputs[input].rank();
        self.dense_in(input, 0..rank)
    }

    /// Wants `input` dense, with its axes nested in `order`, outermost first.
    #[inline]
    pub fn dense_in(
        mut self,
        input: usize,
        order: impl IntoIterator<Item = usize, IntoIter: DoubleEndedIterator> + Clone,
    ) -> Self {
        if !self.inputs[input].layout.is_dense_in(order.clone())
            || self.copies.iter().any(|c| c.input == input)
        {
            self.copy_of(input).order = order.into_iter().collect();
        }
        self
    }

    /// Wants `input` converted to `dtype`.
    #[inline]
    pub fn cast(mut self, input: usize, dtype: DType) -> Self {
        if self.inputs[input].dtype != dtype {
            self.copy_of(input).dtype = dtype;
        }
        self
    }

    /// Says that the step writes `output` as `from`, where the op promised `to`.
    #[inline]
    pub fn narrow(mut self, output: usize, from: DType, to: DType) -> Self {
        if from != to {
            self.narrowings.push(Narrowing { output, from, to });
        }
        self
    }

    fn copy_of(&mut self, input: usize) -> &mut InputCopy {
        let place = self.copies.iter().position(|copy| copy.input == input).unwrap_or_else(|| {
            let Fact { dtype, layout, .. } = self.inputs[input];
            self.copies.push(InputCopy { input, dtype, order: layout.order() });
            self.copies.len() - 1
        });
        &mut self.copies[place]
    }

    /// Binds the step for the wanted forms, and wraps it in whatever copies they take.
    #[inline]
    pub fn bind(self, bind: impl FnOnce(&[Fact<'_>]) -> Result<Step>) -> Result<Binding> {
        if self.copies.is_empty() && self.narrowings.is_empty() {
            return bind(self.inputs).map(Binding::Step);
        }
        let staged = self.staged_inputs()?;
        let mut facts = self.inputs.to_vec();
        for input in &staged {
            facts[input.input] = Fact { dtype: input.dtype, layout: &input.layout, value: None };
        }
        let inner = bind(&facts)?;
        self.wrap(inner, staged).map(Binding::Step)
    }

    fn staged_inputs(&self) -> Result<Vec<Staged>> {
        let stage = |&InputCopy { input, dtype, ref order }| {
            let given = self.inputs[input].layout;
            Ok(Staged {
                input,
                dtype,
                source: given.permute(order)?,
                layout: Layout::dense(given.shape(), order)?,
            })
        };
        self.copies.iter().map(stage).collect()
    }

    fn wrap(self, inner: Step, staged: Vec<Staged>) -> Result<Step> {
        let wide = |narrowing: &Narrowing| {
            Ok((*narrowing, Layout::contiguous(&[inner.layouts[narrowing.output].len()])?))
        };
        let wide = self.narrowings.iter().map(wide).collect::<Result<Vec<_>>>()?;
        let sizes = staged.iter().map(|input| bytes_of(&input.layout, input.dtype));
        let sizes = sizes.chain(wide.iter().map(|(narrowing, layout)| bytes_of(layout, narrowing.from)));
        let extra = sizes.fold(0usize, |total, size| total.saturating_add(size.next_multiple_of(ALIGNMENT)));
        let (layouts, scratch) = (inner.layouts.clone(), extra.saturating_add(inner.scratch));
        let untouched = |&(output, input): &(u16, u16)| {
            staged.iter().all(|staged| staged.input != input.into())
                && self.narrowings.iter().all(|narrowing| narrowing.output != output.into())
        };
        let overwrites = inner.overwrites.iter().copied().filter(untouched).collect();
        let even_if_empty = inner.even_if_empty;
        let (copies, mut work) = (self.work(&staged, extra), inner.work.clone());
        // The guess for a step that says nothing is too rough to add to.
        work.extend((!work.is_empty()).then_some(copies));
        let cpu = self.context.cpu_for_work(&copies).clone();
        let step = Step::late(move |call| {
            let mut scratch = call.scratch;
            let mut carve = |size: usize| {
                let piece = scratch.split_off_mut(..size.next_multiple_of(ALIGNMENT));
                &mut piece.expect("the step asked for this much scratch")[..size]
            };
            let mut inputs = SmallVec::<[View<'_>; 8]>::from_slice(call.inputs);
            for Staged { input, dtype, source, layout } in &staged {
                let (given, bytes) = (inputs[*input], carve(bytes_of(layout, *dtype)));
                pack(&cpu, given.bytes, given.dtype, source, bytes, *dtype);
                inputs[*input] = View { dtype: *dtype, layout, bytes };
            }
            let mut outputs: SmallVec<[&mut [u8]; 4]> =
                call.outputs.iter_mut().map(|bytes| &mut **bytes).collect();
            let mut promised = SmallVec::<[&mut [u8]; 4]>::new();
            for (Narrowing { output, from, .. }, layout) in &wide {
                promised.push(std::mem::replace(&mut outputs[*output], carve(bytes_of(layout, *from))));
            }
            inner.run(Call {
                inputs: &inputs,
                outputs: &mut outputs,
                overwritten: call.overwritten,
                scratch,
                late: call.late,
            })?;
            for ((Narrowing { output, from, to }, layout), target) in wide.iter().zip(promised) {
                pack(&cpu, outputs[*output], *from, layout, target, *to);
            }
            Ok(())
        });
        Ok(Step { layouts, scratch, overwrites, even_if_empty, work, ..step })
    }

    /// The work of copies that write `bytes` in all, taken to be of the kind that the largest is.
    fn work(&self, staged: &[Staged], bytes: usize) -> Work {
        match staged.iter().max_by_key(|input| input.layout.len()) {
            Some(input) if input.dtype == self.inputs[input.input].dtype => {
                Work::runs(bytes, Plan::packing(input.dtype.size(), &input.source).width())
            }
            _ => Work::compute(bytes / 12, bytes.saturating_mul(2)),
        }
    }
}

/// An input on its way into scratch space.
struct Staged {
    input: usize,
    dtype: DType,
    /// The given layout, with its axes in the order that the copy visits them.
    source: Layout,
    layout: Layout,
}

fn bytes_of(layout: &Layout, dtype: DType) -> usize {
    layout.len() * dtype.size()
}
