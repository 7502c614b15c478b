//! What products and convolutions do to their results, and what else they have in common.

use nd4r_indexing::{Layout, Shape, broadcast_shapes, element_count};
use nd4r_kernels::{
    copy,
    gemm::{self, Addend, Clamp},
};
use nd4r_memory::{ALIGNMENT, Buffer};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    Binding, Call, Context, Cpu, Fact, Inferred, Op, Packed, PerOutput, Result, Step, View,
    cost::Work,
    elementwise::{Expr, Func, InPlace, Map},
    ensure, invalid,
};

/// The most addends that a kernel takes, a convolution's own bias included.
const MOST_FUSED: usize = gemm::Epilogue::MOST_ADDENDS;

/// Element-wise work that follows a product or a convolution. The default is none.
///
/// Any broadcast gives the right answer. A bias, a residual laid out as the result is, and a clamp such as
/// ReLU or hard swish cost next to nothing, and other activations run while the result is in the cache.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Epilogue {
    /// How many of the op's last inputs are added to the result, in order, with NumPy's broadcasting.
    pub addends: usize,
    /// What is then applied to each element: an expression of one input and one output.
    pub activation: Option<Expr>,
}

/// The result of a kernel, before the epilogue.
#[derive(Clone, Copy)]
pub(crate) struct Output<'a> {
    pub shape: &'a [usize],
    /// How its axes nest, unless it is row-major.
    pub order: Option<&'a [usize]>,
    /// The axis along which the kernel can add a bias.
    pub row_axis: Option<usize>,
}

impl Epilogue {
    /// The output type of an op with so many inputs before the addends. If input 1 is `packed`, it has the type
    /// in which the others are computed.
    #[inline]
    pub(crate) fn types(&self, inputs: &[DType], own: usize, packed: bool) -> Result<PerOutput<DType>> {
        let expected = own.saturating_add(self.addends);
        ensure!(inputs.len() == expected, "expected {expected} inputs, found {}", inputs.len());
        let dtype = inputs[0];
        for (input, &found) in inputs.iter().enumerate() {
            let expected = if packed && input == 1 { dtype.computed_as() } else { dtype };
            ensure!(found == expected, "input {input} must be {expected} to match input 0, but is {found}");
        }
        let Some(activation) = &self.activation else { return Ok([dtype].into()) };
        let (types, outputs) = (activation.node_types(&[dtype])?, activation.outputs());
        ensure!(outputs.len() == 1, "an activation must have one output, but has {}", outputs.len());
        Ok([types[outputs[0].index()]].into())
    }

    /// The output shape for a result of `shape`.
    #[inline]
    pub(crate) fn infer(&self, mut shape: Shape, inputs: &[Fact<'_>]) -> Result<Inferred> {
        element_count(&shape)?;
        for addend in &inputs[inputs.len() - self.addends..] {
            shape = broadcast_shapes(&shape, addend.shape())?;
        }
        Ok(Inferred::Shapes([shape].into()))
    }

    pub(crate) fn label(&self, op: &str) -> String {
        let activation = self.activation.as_ref().map(|activation| format!("+{activation}"));
        format!("{op}{}{}", "+Add".repeat(self.addends.min(MOST_FUSED)), activation.unwrap_or_default())
    }

    /// Binds the op, given how to bind its `kernel` with what that can take of the epilogue: all or nothing.
    #[inline]
    pub(crate) fn bind(
        &self,
        inputs: &[Fact<'_>],
        shapes: &[Shape],
        context: &Context,
        output: Output<'_>,
        kernel: impl FnOnce(Fused) -> Result<Binding>,
    ) -> Result<Binding> {
        if self.addends == 0 && self.activation.is_none() {
            return kernel(Fused::default());
        }
        match self.fused(inputs, output, context.cpu()).filter(|_| shapes[0][..] == *output.shape) {
            Some(fused) => kernel(fused),
            None => self.bind_after(kernel(Fused::default())?, inputs[0].dtype, inputs, shapes, context),
        }
    }

    /// The epilogue as a kernel takes it, if one can.
    pub(crate) fn fused(&self, inputs: &[Fact<'_>], output: Output<'_>, cpu: &Cpu) -> Option<Fused> {
        let (dtype, Output { shape, order, row_axis }) = (inputs[0].dtype, output);
        if dtype != dtype.computed_as() || self.addends >= MOST_FUSED {
            return None;
        }
        let mut fused = Fused::default();
        for (input, addend) in inputs.iter().enumerate().skip(inputs.len() - self.addends) {
            let layout = addend.layout.broadcast_to(shape).ok()?;
            let full =
                order.map_or(layout.is_contiguous(), |order| layout.is_dense_in(order.iter().copied()));
            let is_row = |row_axis| {
                let mut axes = layout.axes().enumerate();
                axes.all(|(axis, (size, stride))| size == 1 || stride == isize::from(axis == row_axis))
            };
            if !full && !row_axis.is_some_and(is_row) {
                return None;
            }
            fused.addends.push((input, full));
        }
        if let Some(activation) = &self.activation {
            let plain = activation.as_clamp().map(|bounds| Clamp { bounds: bounds.into(), gate: None });
            match plain.or_else(|| activation.as_gate()) {
                clamp @ Some(_) if dtype.is_float() => fused.clamp = clamp,
                _ => fused.activation = Some(Box::new(activation.in_place(dtype, cpu).ok()?)),
            }
        }
        Some(fused)
    }

    /// Runs `kernel`, which gives `dtype`, into scratch space, and the epilogue as an element-wise op from there.
    pub(super) fn bind_after(
        &self,
        kernel: Binding,
        dtype: DType,
        inputs: &[Fact<'_>],
        shapes: &[Shape],
        context: &Context,
    ) -> Result<Binding> {
        let (first, kernel) = (inputs.len() - self.addends, step_of(kernel)?);
        let layout = kernel.layouts()[0].clone();
        let mut facts = vec![Fact { dtype, layout: &layout, value: None }];
        facts.extend(&inputs[first..]);
        let map = step_of(Map { expr: self.expr() }.bind(&facts, shapes, context)?)?;
        let (len, layouts) = (layout.len() * dtype.size(), map.layouts.clone());
        let scratch = len.next_multiple_of(ALIGNMENT).saturating_add(kernel.scratch().max(map.scratch()));
        let work = kernel.work.iter().chain(&map.work).copied().collect();
        let step = Step::late(move |call| {
            let (result, scratch) = call.scratch.split_at_mut(len.next_multiple_of(ALIGNMENT));
            let (outputs, overwritten) = (&mut [&mut result[..len]], &[]);
            kernel.run(Call { inputs: call.inputs, outputs, overwritten, scratch, late: &mut () })?;
            let mut inputs = SmallVec::<[View<'_>; 8]>::new();
            inputs.push(View { dtype, layout: &layout, bytes: &result[..len] });
            inputs.extend_from_slice(&call.inputs[first..]);
            map.run(Call { inputs: &inputs, outputs: call.outputs, overwritten, scratch, late: &mut () })
        });
        Ok(Step { layouts, scratch, work, ..step }.into())
    }

    /// The epilogue as a function of the result and the addends.
    fn expr(&self) -> Expr {
        let mut expr = Expr::default();
        let mut value = expr.input(0);
        for input in 1..=self.addends {
            let addend = expr.input(input);
            value = expr.apply(Func::Add, &[value, addend]);
        }
        let value = self.activation.as_ref().map_or(value, |activation| expr.splice(activation, &[value])[0]);
        expr.returning(&[value])
    }
}

pub(super) fn step_of(binding: Binding) -> Result<Step> {
    match binding {
        Binding::Step(step) => Ok(step),
        Binding::View(_) => Err(invalid!("expected a step, found a view")),
    }
}

/// An [`Epilogue`] in the form that kernels take.
#[derive(Default)]
pub(crate) struct Fused {
    /// The input of each addend, and whether that is as large as the output or just a row.
    addends: SmallVec<[(usize, bool); MOST_FUSED]>,
    clamp: Option<Clamp>,
    activation: Option<Box<InPlace>>,
}

impl Fused {
    /// Adds a contiguous row ahead of the other addends.
    pub fn add_bias(&mut self, input: usize) {
        self.addends.insert(0, (input, false));
    }

    /// The `work` of a kernel that writes so many results of `dtype`, with this epilogue's added.
    #[inline]
    pub fn work(&self, work: Work, dtype: DType, results: usize) -> Work {
        let residuals = self.addends.iter().filter(|&&(_, full)| full).count();
        let nanos = self.activation.as_ref().map_or(0, |activation| activation.nanos(results));
        let bytes = work.bytes + results as f32 * (residuals * dtype.size()) as f32;
        Work { bytes, ..work }.nanos(nanos).flops(results.saturating_mul(self.addends.len()))
    }

    /// The scratch bytes that the activation needs on each thread.
    #[inline]
    pub fn scratch(&self) -> usize {
        self.activation.as_ref().map_or(0, |activation| activation.scratch())
    }

    /// Lends the epilogue for these inputs to `kernel`.
    #[inline]
    pub fn with(&self, inputs: &[View<'_>], kernel: impl FnOnce(&gemm::Epilogue<'_>)) {
        let mut addends = [Addend::Row(&[]); MOST_FUSED];
        for (addend, &(input, full)) in addends.iter_mut().zip(&self.addends) {
            *addend = if full { Addend::Full } else { Addend::Row }(inputs[input].bytes);
        }
        let activate =
            self.activation.as_ref().map(|own| |data: &mut [u8], scratch: &mut [u8]| own.run(data, scratch));
        let activation = activate.as_ref().map(|activate| activate as gemm::Activation<'_>);
        let epilogue =
            gemm::Epilogue { addends: &addends[..self.addends.len()], clamp: self.clamp, activation };
        kernel(&epilogue);
    }

    /// The step that calls `kernel` with the first two inputs, the output, this epilogue and the scratch space.
    #[inline]
    pub fn step(
        self,
        shape: &Shape,
        scratch: usize,
        kernel: impl Fn(&[u8], &[u8], &mut [u8], &gemm::Epilogue<'_>, &mut [u8]) + Send + Sync + 'static,
    ) -> Result<Step> {
        self.step_with_inputs(shape, scratch, move |inputs, out, epilogue, scratch| {
            kernel(inputs[0].bytes, inputs[1].bytes, out, epilogue, scratch);
        })
    }

    /// The same for a kernel that takes all of the inputs.
    #[inline]
    pub fn step_with_inputs(
        self,
        shape: &Shape,
        scratch: usize,
        kernel: impl Fn(&[View<'_>], &mut [u8], &gemm::Epilogue<'_>, &mut [u8]) + Send + Sync + 'static,
    ) -> Result<Step> {
        let step = Step::new(std::slice::from_ref(shape), move |call| {
            self.with(call.inputs, |epilogue| kernel(call.inputs, call.outputs[0], epilogue, call.scratch));
            Ok(())
        });
        Ok(step?.with_scratch(scratch))
    }
}

/// Has `pack` fill `bytes` from `weights`, which it gets in the type that they are computed in. The result
/// replaces input 1, unless `pack` returns false.
pub(crate) fn prepare_weights(
    weights: View<'_>,
    bytes: usize,
    context: &Context,
    pack: impl FnOnce(&Cpu, View<'_>, &mut [u8]) -> bool,
) -> Result<Option<Packed>> {
    let (dtype, cpu) = (weights.dtype.computed_as(), context.cpu_for_bytes(bytes));
    let mut buffer = Buffer::zeroed(bytes)?;
    let fits = if dtype == weights.dtype {
        pack(cpu, weights, &mut buffer)
    } else {
        let layout = Layout::contiguous(weights.shape())?;
        let mut wide = Buffer::zeroed(layout.len() * dtype.size())?;
        copy::pack(cpu, weights.bytes, weights.dtype, weights.layout, &mut wide, dtype);
        pack(cpu, View { dtype, layout: &layout, bytes: &wide }, &mut buffer)
    };
    Ok(fits.then_some(Packed { input: 1, dtype, buffer }))
}
