//! Evenly spaced numbers.

use nd4r_indexing::{Shape, element_count};
use nd4r_types::{DType, Element, Scalar, Stored};
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Chunks, Context, Cpu, Error, Fact, Inferred, Need, Op, PerOutput, Result, Staging, Step, arity,
    ensure, invalid,
};

/// The numbers from a start up to a limit in equal steps: ONNX's `Range` and NumPy's `arange`. The three
/// inputs, in that order, are single real numbers of any type.
///
/// As in NumPy, the first two elements are rounded to the output's type and the rest continue from them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Range {
    /// The type of the output.
    pub dtype: DType,
}

impl Op for Range {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let mut types = arity::<3>(inputs)?.into_iter().chain([self.dtype]);
        match types.find(|dtype| !dtype.is_integer() && !dtype.is_float()) {
            Some(dtype) => Err(Error::unsupported_type("Range", dtype)),
            None => Ok([self.dtype].into()),
        }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let [start, limit, step] = bounds(inputs)?;
        ensure!(step.is_true(), "the step of a range must not be zero");
        let len = match (start, limit, step) {
            (Scalar::Int(start), Scalar::Int(limit), Scalar::Int(step)) => {
                let distance = ((limit - start) * step.signum()).max(0);
                usize::try_from(distance.unsigned_abs().div_ceil(step.unsigned_abs())).ok()
            }
            _ => {
                let distance = limit.real() - start.real();
                let steps = distance / step.real();
                // A step so long that the quotient underflows still leaves the start itself.
                let least = f64::from(distance != 0.0 && steps.is_sign_positive());
                steps.is_finite().then(|| steps.ceil().max(least) as usize)
            }
        };
        let len = len.filter(|&len| element_count(&[len]).is_ok());
        let len = len.ok_or_else(|| invalid!("cannot count the steps of {step} from {start} to {limit}"))?;
        for element in first_two(start, step).into_iter().take(len) {
            let whole = if let Scalar::Float(real) = element { Scalar::Int(real as i128) } else { element };
            whole.check_fits(self.dtype)?;
        }
        Ok(Inferred::one(&[len]))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let [start, _, step] = bounds(inputs)?;
        let [first, second] = first_two(start, step).map(|element| {
            let mut cell = [0; 8];
            element.write(self.dtype, &mut cell, 0);
            Scalar::read(self.dtype, &cell, 0)
        });
        let cpu = context.cpu_for(shapes[0][0] / 4).clone();
        let computed = self.dtype.computed_as();
        Staging::new(inputs, context).narrow(0, computed, self.dtype).bind(|_| {
            Step::new(shapes, move |mut call| {
                macro_rules! ramp {
                    ($type:ty, |$first:ident, $second:ident, $index:ident| $element:expr) => {{
                        let ($first, $second) = (<$type>::from_scalar(first), <$type>::from_scalar(second));
                        fill(&cpu, call.output(0), [$first, $second], |index| {
                            let $index = index as i64 as $type;
                            $element
                        })
                    }};
                    ($type:ty) => {
                        ramp!($type, |a, b, index| a.wrapping_add(index.wrapping_mul(b.wrapping_sub(a))))
                    };
                }
                match (computed, computed.size()) {
                    (DType::F32, _) => ramp!(f32, |a, b, index| a + index * (b - a)),
                    (DType::F64, _) => ramp!(f64, |a, b, index| a + index * (b - a)),
                    (_, 1) => ramp!(u8),
                    (_, 2) => ramp!(u16),
                    (_, 4) => ramp!(u32),
                    _ => ramp!(u64),
                }
                Ok(())
            })
        })
    }

    fn needs(&self, _: usize) -> Need {
        Need::Value
    }
}

fn bounds(inputs: &[Fact<'_>]) -> Result<[Scalar; 3]> {
    Ok([inputs[0].scalar("the start")?, inputs[1].scalar("the limit")?, inputs[2].scalar("the step")?])
}

fn first_two(start: Scalar, step: Scalar) -> [Scalar; 2] {
    match (start, step) {
        (Scalar::Int(first), Scalar::Int(step)) => [start, Scalar::Int(first + step)],
        _ => [start, Scalar::Float(start.real() + step.real())],
    }
}

/// `leading` is stored as it is, since the formula would turn it into NaN if the step overflows.
fn fill<T: Stored>(cpu: &Cpu, output: &mut [T], leading: [T; 2], element: impl Fn(usize) -> T + Sync) {
    const TASK: usize = 16 << 10;
    cpu.for_each(Chunks::new(output, TASK), |task, chunk| {
        chunk.iter_mut().enumerate().for_each(|(index, slot)| *slot = element(task * TASK + index));
    });
    output.iter_mut().zip(leading).for_each(|(slot, element)| *slot = element);
}
