//! Piecewise linear interpolation.

use nd4r_indexing::Shape;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Chunks, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, cost::Work,
    elements, elements_mut, ensure,
};

/// NumPy's `interp`. The inputs are the real points to evaluate at, a vector of increasing real knots, and
/// the value at each knot. The output is `float64`, or `complex128` for complex values. Beyond the knots the
/// nearest value holds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Interp;

impl Op for Interp {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [points, knots, values] = arity(inputs)?;
        ensure!(
            !points.is_complex() && !knots.is_complex(),
            "cannot interpolate at {points} between knots of {knots}"
        );
        Ok([values.promote(DType::F64)].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (knots, values) = (inputs[1].shape(), inputs[2].shape());
        ensure!(
            matches!(knots, [len] if *len > 0) && knots == values,
            "knots {knots:?} and values {values:?} must be vectors of one length, above zero"
        );
        Ok(Inferred::one(inputs[0].shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (order, dtype) = (inputs[0].layout.order(), inputs[2].dtype.promote(DType::F64));
        let work = Work::compute(4 * inputs[0].layout.len(), 0);
        let cpu = context.cpu_for_work(&work).clone();
        let staging =
            Staging::new(inputs, context).dense_in(0, order.iter().copied()).contiguous(1).contiguous(2);
        staging.cast(0, DType::F64).cast(1, DType::F64).cast(2, dtype).bind(|_| {
            let interpolate = if dtype.is_complex() { interpolate::<2> } else { interpolate::<1> };
            let step = Step::new(shapes, move |call| {
                const TASK: usize = 2048;
                let (points, knots, values) =
                    (call.inputs[0].data(), call.inputs[1].data(), call.inputs[2].bytes);
                cpu.for_each(Chunks::new(call.outputs[0], TASK * dtype.size()), |task, output| {
                    interpolate(&points[task * TASK..], knots, values, output);
                });
                Ok(())
            })?;
            step.with_work(work).in_order(0, &order)
        })
    }
}

/// Each value has `PARTS` real parts.
fn interpolate<const PARTS: usize>(points: &[f64], knots: &[f64], values: &[u8], output: &mut [u8]) {
    let (values, last) = (elements::<[f64; PARTS]>(values), knots.len() - 1);
    // Sorted points mostly fall in the interval of the one before.
    let mut left = 0;
    for (&x, slot) in points.iter().zip(elements_mut::<[f64; PARTS]>(output)) {
        *slot = if x >= knots[last] || last == 0 {
            values[last]
        } else if x < knots[0] {
            values[0]
        } else if x.is_nan() {
            std::array::from_fn(|part| if part == 0 { x } else { 0.0 })
        } else {
            if !(knots[left]..knots[left + 1]).contains(&x) {
                left = knots[1..last].partition_point(|&knot| knot <= x);
            }
            let ends = |part: usize| [values[left][part], values[left + 1][part]];
            std::array::from_fn(|part| between(x, [knots[left], knots[left + 1]], ends(part)))
        };
    }
}

/// If an infinity makes the line from one end NaN, the other end, or a level line, may still give a value.
#[inline]
fn between(x: f64, [x0, x1]: [f64; 2], [y0, y1]: [f64; 2]) -> f64 {
    let slope = (y1 - y0) / (x1 - x0);
    match slope * (x - x0) + y0 {
        _ if x == x0 => y0,
        y if !y.is_nan() => y,
        _ if y0 == y1 => y0,
        _ => slope * (x - x1) + y1,
    }
}
