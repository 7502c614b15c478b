//! Medians and other quantiles.

use nd4r_indexing::{Dims, Shape};
use nd4r_kernels::sort::{Order, Sorter, carrier};
use nd4r_memory::ALIGNMENT;
use nd4r_types::{Complex64, DType, Kind, Scalar};
use serde::{Deserialize, Serialize};

use super::sorting;
use crate::{
    Binding, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, ensure,
    reduction::{Axes, reduced_shape},
};

/// The values below which given fractions of the elements lie. The inputs are the elements and the fractions,
/// whose axes come first in the output.
///
/// The result is NaN where there are no elements, and where one is NaN unless those are skipped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quantile {
    /// The axes, which may not come from an input.
    pub axes: Axes,
    /// Whether those stay, with size 1.
    pub keep_dims: bool,
    /// What to do between two elements.
    pub method: Interpolation,
    /// Whether NaN is left out.
    pub skip_nan: bool,
    /// The type of the result.
    pub dtype: DType,
}

/// What a quantile is that falls between two elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interpolation {
    /// The point that far along the line between them.
    #[default]
    Linear,
    /// The lower one.
    Lower,
    /// The higher one.
    Higher,
    /// The nearer one, or at a tie the one with an even index.
    Nearest,
    /// Their mean.
    Midpoint,
}

impl Interpolation {
    /// Whether the quantile is always one of the elements.
    pub fn picks_an_element(self) -> bool {
        !matches!(self, Self::Linear | Self::Midpoint)
    }

    /// The quantile of sorted elements, of which `last` is the last index.
    fn at(self, fraction: f64, last: usize, element: impl Fn(usize) -> Scalar) -> Scalar {
        let position = fraction * last as f64;
        let (below, above) = (position as usize, position.ceil() as usize);
        let complex = |at| Complex64::new(element(at).real(), element(at).imaginary());
        match self {
            Self::Lower => element(below),
            Self::Higher => element(above),
            Self::Nearest => element(position.round_ties_even() as usize),
            Self::Midpoint if below == above => element(below),
            Self::Midpoint => ((complex(below) + complex(above)) / 2.0).into(),
            Self::Linear => {
                // Going from the nearer end keeps the result between the two.
                let [low, high] = [below, last.min(below + 1)].map(|at| element(at).real());
                let part = position - below as f64;
                if part < 0.5 { low + (high - low) * part } else { high - (high - low) * (1.0 - part) }.into()
            }
        }
    }
}

impl Op for Quantile {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [x, fractions] = arity(inputs)?;
        ensure!(!matches!(self.axes, Axes::Input { .. }), "the axes of a quantile cannot come from an input");
        ensure!(!fractions.is_complex(), "the fractions must be real, but have type {fractions}");
        if x.is_complex() && self.method == Interpolation::Linear {
            return Err(Error::unsupported_type("a linear quantile", x));
        }
        Ok([self.dtype].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (x, mut shape) = (inputs[0], Shape::from_slice(inputs[1].shape()));
        shape.extend(reduced_shape(x.shape(), self.axes.mask(inputs)?, self.keep_dims));
        let needs_nan = x.layout.is_empty() && !shape.contains(&0);
        let (from, dtype) = (x.shape(), self.dtype);
        ensure!(
            !needs_nan || dtype.kind() >= Kind::Float,
            "the empty shape {from:?} has no quantile in {dtype}"
        );
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (x, axes, &Self { method, skip_nan, dtype: result, .. }) =
            (inputs[0], self.axes.mask(inputs)?, self);
        let (kept, reduced): (Dims<_>, Dims<_>) = (0..x.rank()).partition(|axis| axes >> axis & 1 == 0);
        let [rows, len] = [&kept, &reduced].map(|axes| axes.iter().map(|&axis| x.shape()[axis]).product());
        let (dtype, order) = (carrier(x.dtype, len), Order { descending: false, keep: len, indices: false });
        let sorter = Sorter::new(context.cpu_for_work(&sorting(&x)), dtype, [rows, len], order);
        let bytes = x.layout.len() * dtype.size();
        let scratch = bytes.next_multiple_of(ALIGNMENT).saturating_add(sorter.scratch());
        let step = Step::new(shapes, move |call| {
            let (sorted, scratch) = call.scratch.split_at_mut(bytes.next_multiple_of(ALIGNMENT));
            sorter.run(call.inputs[0].bytes, &mut sorted[..bytes], &mut [], scratch);
            let is_nan = |value: Scalar| value.real().is_nan() || value.imaginary().is_nan();
            for (number, fraction) in call.inputs[1].scalars().map(Scalar::real).enumerate() {
                ensure!((0.0..=1.0).contains(&fraction), "a quantile must be from 0 to 1, found {fraction}");
                for row in 0..rows {
                    let element = |at| Scalar::read(dtype, sorted, row * len + at);
                    let value = match (0..len).rev().find(|&at| !skip_nan || !is_nan(element(at))) {
                        Some(last) if is_nan(element(last)) => element(last),
                        Some(last) => method.at(fraction, last, element),
                        None => Scalar::Complex(f64::NAN, f64::NAN),
                    };
                    value.write(result, call.outputs[0], number * rows + row);
                }
            }
            Ok(())
        });
        let staging = Staging::new(inputs, context).dense_in(0, kept.iter().chain(&reduced).copied());
        staging.cast(0, dtype).bind(|_| Ok(step?.with_scratch(scratch).with_work(sorting(&x))))
    }
}
