//! Discrete Fourier transforms along one axis.

mod dft;
mod plan;

pub use dft::Dft;
use nd4r_indexing::{Shape, element_count, resolve_axis};
use nd4r_kernels::fourier::{ColumnFft, Side};
use nd4r_types::DType;
use plan::{Plan, Real};
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Chunks, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, cost::Work,
    elements, elements_mut, ensure,
};

/// A Fourier transform of each lane along an axis. Floats of up to 32 bits and `complex64` are transformed
/// in single precision, and all else in double. The axis is the innermost of the output, unless the lanes are
/// short and lie side by side, and are transformed so.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fft {
    /// Which transform.
    pub transform: Transform,
    /// The length of the signal, to which lanes are cut or padded with zeros. By default they are used whole.
    pub len: Option<usize>,
    /// The axis of the lanes.
    pub axis: isize,
    /// Which direction is scaled.
    pub norm: FftNorm,
}

/// A kind of Fourier transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transform {
    /// NumPy's `fft`.
    Forward,
    /// NumPy's `ifft`.
    Inverse,
    /// NumPy's `rfft`: the frequencies from zero up of a real signal.
    RealForward,
    /// NumPy's `irfft`: the real signal with these frequencies from zero up.
    RealInverse,
}

/// Where a pair of transforms divides by the length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum FftNorm {
    /// In the inverse.
    #[default]
    Backward,
    /// In both, by the square root.
    Ortho,
    /// In the forward one.
    Forward,
}

impl Transform {
    /// Whether it goes from frequencies to a signal.
    pub fn is_inverse(self) -> bool {
        matches!(self, Self::Inverse | Self::RealInverse)
    }

    /// The types of the input, as the kernel wants it, and of the output.
    fn types(self, given: DType) -> (DType, DType) {
        let complex = if matches!(given.real().computed_as(), DType::F32) { DType::C64 } else { DType::C128 };
        match self {
            Self::RealForward => (complex.real(), complex),
            Self::RealInverse => (complex, complex.real()),
            Self::Forward | Self::Inverse => {
                (if given.is_complex() { complex } else { complex.real() }, complex)
            }
        }
    }
}

impl Fft {
    fn signal_len(&self, given: usize) -> usize {
        self.len.unwrap_or(if self.transform == Transform::RealInverse {
            2 * given.saturating_sub(1)
        } else {
            given
        })
    }

    fn scale(&self, len: usize) -> f64 {
        match (self.norm, self.transform.is_inverse()) {
            (FftNorm::Ortho, _) => 1.0 / (len as f64).sqrt(),
            (FftNorm::Backward, true) | (FftNorm::Forward, false) => 1.0 / len as f64,
            _ => 1.0,
        }
    }

    /// The kernel for `columns` lanes that lie side by side, if it serves them.
    fn in_columns(&self, given: DType, lanes: [usize; 2], columns: usize) -> Option<ColumnFft> {
        /// Fewer would leave most of each vector idle.
        const FEWEST: usize = 8;
        let ((from, to), len) = (self.transform.types(given), self.signal_len(lanes[0]));
        let sides =
            [(lanes[0], from), (lanes[1], to)].map(|(rows, dtype)| Side { rows, real: !dtype.is_complex() });
        (to.real() == DType::F32 && columns >= FEWEST).then(|| {
            ColumnFft::new(len, columns, sides, self.transform.is_inverse(), self.scale(len) as f32)
        })?
    }

    fn step<T: Real>(
        &self,
        given: DType,
        lanes: [usize; 2],
        shapes: &[Shape],
        context: &Context,
    ) -> Result<Step> {
        /// About this many elements make a task. It must not depend on the threads, since a batch of lanes
        /// may round differently from single ones.
        const TASK: usize = 4096;
        let (len, count) = (self.signal_len(lanes[0]), element_count(&shapes[0])? / lanes[1]);
        if count == 0 {
            return Step::new(shapes, |_| Ok(()));
        }
        let ((from, to), scale, transform) =
            (self.transform.types(given), T::nearest(self.scale(len)), self.transform);
        let plan =
            Plan::<T>::cached(if from.is_complex() { transform } else { Transform::RealForward }, len)?;
        let [given, made] =
            [lanes[0] * from.size(), lanes[1] * to.size()].map(|bytes| bytes / size_of::<T>());
        let batch = (TASK / len).max(1);
        let work = Work::compute(count.saturating_mul(2 * len), 0);
        let work = if count > batch { work } else { work.serial() };
        let cpu = context.cpu_for_work(&work).clone();
        let scratch = cpu.scratch_for(plan.scratch_bytes());
        let step = Step::new(shapes, move |call| {
            let (input, output) = (elements::<T>(call.inputs[0].bytes), elements_mut::<T>(call.outputs[0]));
            let tasks = Chunks::new(output, batch * made);
            cpu.for_each_with(tasks, &mut call.scratch[..scratch], |task, output, scratch| {
                let lanes = (task * batch..).map(|lane| &input[lane * given..][..given]);
                plan.run(transform, lanes, output, scale, elements_mut(scratch));
            });
            Ok(())
        })?;
        Ok(step.with_scratch(scratch).with_work(work))
    }
}

impl Op for Fft {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        match arity(inputs)? {
            [given] if given.is_complex() && self.transform == Transform::RealForward => {
                Err(Error::unsupported_type("rfft", given))
            }
            [given] => Ok([self.transform.types(given).1].into()),
        }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let mut shape = Shape::from_slice(inputs[0].shape());
        let axis = resolve_axis(self.axis, shape.len())?;
        let len = self.signal_len(shape[axis]);
        ensure!(len > 0, "a Fourier transform along axis {axis} of {shape:?} would have no points");
        shape[axis] = if self.transform == Transform::RealForward { len / 2 + 1 } else { len };
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let axis = resolve_axis(self.axis, inputs[0].rank())?;
        let (mut order, (wanted, _)) = (inputs[0].layout.order(), self.transform.types(inputs[0].dtype));
        let lanes = [inputs[0].shape()[axis], shapes[0][axis]];
        let inner = order.iter().rev().take_while(|&&other| other != axis);
        let kernel = self.in_columns(wanted, lanes, inner.map(|&other| shapes[0][other]).product());
        if kernel.is_none() {
            order = order.into_iter().filter(|&other| other != axis).chain([axis]).collect();
        }
        Staging::new(inputs, context).dense_in(0, order.iter().copied()).cast(0, wanted).bind(|_| {
            let step = match kernel {
                Some(kernel) => column_step(kernel, shapes, context),
                None if wanted.real() == DType::F32 => self.step::<f32>(wanted, lanes, shapes, context),
                None => self.step::<f64>(wanted, lanes, shapes, context),
            };
            step?.in_order(0, &order)
        })
    }
}

fn column_step(kernel: ColumnFft, shapes: &[Shape], context: &Context) -> Result<Step> {
    let count = element_count(&shapes[0])?;
    let work = Work::compute(count / 2, count.saturating_mul(2 * DType::C64.size()));
    let cpu = context.cpu_for_work(&work).clone();
    let step = Step::new(shapes, move |call| {
        kernel.run(&cpu, elements(call.inputs[0].bytes), elements_mut(call.outputs[0]));
        Ok(())
    });
    Ok(step?.with_work(work))
}
