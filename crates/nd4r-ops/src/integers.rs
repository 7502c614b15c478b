//! Integer parameters that are either fixed in the op or computed by the graph.

use nd4r_indexing::{Dims, resolve_axes};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{Fact, Need, Result, ensure, invalid};

/// A list of integers, such as a shape or some axes, and where an op finds it.
///
/// ```
/// use nd4r_ops::{Integers, movement::Unsqueeze};
///
/// let as_attribute = Unsqueeze { axes: [0, -1].into() };
/// let as_second_input = Unsqueeze { axes: Integers::Input(1) };
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Integers {
    /// In the op itself.
    Fixed(Dims<i64>),
    /// In the input with this number, which has an integer type and rank 0 or 1.
    Input(usize),
    /// In the shape of the input with this number.
    ShapeOf(usize),
}

impl Integers {
    /// For [`Op::types`](crate::Op::types): checks that the inputs are `leading` tensors, and then just
    /// those that `parameters` name.
    #[inline]
    pub fn check(parameters: &[Option<&Self>], leading: usize, inputs: &[DType]) -> Result<()> {
        let mut expected = leading;
        for parameter in parameters.iter().flatten() {
            let (Self::Input(input) | Self::ShapeOf(input)) = **parameter else { continue };
            ensure!(
                (leading..inputs.len()).contains(&input),
                "input {input} cannot hold a parameter: there are {} inputs, and the first {leading} are data",
                inputs.len()
            );
            let fits = inputs[input].is_integer() || matches!(parameter, Self::ShapeOf(_));
            ensure!(fits, "input {input} must hold integers, but has type {}", inputs[input]);
            expected = expected.max(input + 1);
        }
        ensure!(inputs.len() == expected, "expected {expected} inputs, found {}", inputs.len());
        Ok(())
    }

    /// For [`Op::needs`](crate::Op::needs): what an op with these parameters needs of an input.
    pub fn need(parameters: &[Option<&Self>], input: usize) -> Need {
        if parameters.contains(&Some(&Self::Input(input))) {
            Need::Value
        } else if parameters.contains(&Some(&Self::ShapeOf(input))) {
            Need::Shape
        } else {
            Need::Data
        }
    }

    /// The integers. `what` names them in errors.
    #[inline]
    pub fn get(&self, inputs: &[Fact<'_>], what: &str) -> Result<Dims<i64>> {
        match *self {
            Self::Fixed(ref values) => Ok(Dims::from_slice(values)),
            Self::Input(input) => inputs[input].integers(what),
            Self::ShapeOf(input) => Ok(inputs[input].shape().iter().map(|&size| size as i64).collect()),
        }
    }

    /// The integers, none of which may be negative.
    pub fn sizes(&self, inputs: &[Fact<'_>], what: &str) -> Result<Dims<usize>> {
        let values = self.get(inputs, what)?;
        let size = |&value| {
            usize::try_from(value).map_err(|_| invalid!("{what} must not be negative, found {value}"))
        };
        values.iter().map(size).collect()
    }

    /// The integers as distinct axes of a tensor of `rank`.
    pub fn axes(&self, inputs: &[Fact<'_>], rank: usize) -> Result<Dims<usize>> {
        let axes: Dims<isize> = self.get(inputs, "the axes")?.iter().map(|&axis| axis as isize).collect();
        Ok(resolve_axes(&axes, rank)?)
    }
}

impl From<Dims<i64>> for Integers {
    #[inline]
    fn from(values: Dims<i64>) -> Self {
        Self::Fixed(values)
    }
}

impl From<&[i64]> for Integers {
    #[inline]
    fn from(values: &[i64]) -> Self {
        Self::Fixed(Dims::from_slice(values))
    }
}

impl<const N: usize> From<[i64; N]> for Integers {
    #[inline]
    fn from(values: [i64; N]) -> Self {
        values[..].into()
    }
}
