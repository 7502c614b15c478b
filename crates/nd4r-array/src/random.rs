//! Seeded random arrays.

use nd4r_ops::{
    invalid,
    random::{Categorical, Distribution, Random, RandomSubset},
};
use nd4r_types::{DType, Scalar};
use smallvec::{SmallVec, smallvec};

use crate::{
    Array, ArrayView, Result,
    math::{Arg, Math, Operand, Selection, Tensor},
};

/// A source of random arrays, on the counter-based Philox4x32-10 generator.
///
/// Its whole state is a seed and the number of draws so far, so it can be cloned or saved with serde, and
/// gives the same numbers on any number of threads. They are not NumPy's numbers, nor fit for secrets.
/// A distribution's parameters are numbers, or arrays that broadcast to `shape`.
///
/// ```
/// use nd4r_array::{Array, DType, Philox};
///
/// let mut random = Philox::new(7);
/// let noise = random.normal(0.0, Array::from([1.0, 10.0]), &[100, 2], DType::F32)?;
/// let mut saved = random.clone();
/// assert_eq!(random.permutation(10)?, saved.permutation(10)?);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Philox<S = u64> {
    seed: S,
    draws: u64,
}

/// What a [`Philox`] can be seeded with: a number, or a tensor that holds one integer.
pub trait Seed: Operand<Self::Tensor> {
    /// What the generator returns.
    type Tensor: Tensor;
}

impl Seed for u64 {
    type Tensor = Array;
}

impl<M: Math> Seed for M {
    type Tensor = M::Tensor;
}

impl Philox {
    /// A generator at the start of the sequence that `seed` names.
    pub fn new(seed: u64) -> Self {
        Self::seeded_by(seed)
    }

    /// Like [`uniform`](Self::uniform), without the values that are within `gap` of zero once rounded to
    /// `dtype`. With a gap of `1e-3`, for example, even a `float16` array is safe to divide by.
    ///
    /// ```
    /// use nd4r_array::{DType, Philox, prelude::*};
    ///
    /// let divisors = Philox::new(7).uniform_away_from_zero(-1.0, 1.0, 0.25, &[100], DType::F16)?;
    /// assert!(divisors.abs()?.min(..)?.item::<f32>()? >= 0.25);
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    pub fn uniform_away_from_zero(
        &mut self,
        low: f64,
        high: f64,
        gap: f64,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Array> {
        let mut array = Array::zeros(shape, dtype)?;
        let (len, mut filled, mut target) = (array.len(), 0, array.view_mut()?);
        while filled < len {
            let (draws, before) = (self.uniform(low, high, &[1 << 12], dtype)?, filled);
            for value in draws.scalars().filter(|value| value.real().abs() > gap).take(len - filled) {
                value.write(dtype, target.bytes_mut(), filled);
                filled += 1;
            }
            if filled == before {
                return Err(
                    invalid!("hardly anything from {low} to {high} is more than {gap} from zero").into()
                );
            }
        }
        Ok(array)
    }
}

macro_rules! distributions {
    ($($(#[$doc:meta])* $name:ident($($parameter:ident),*) = $distribution:ident $(as $dtype:ident)?;)*) => {$(
        distributions!(@one $(#[$doc])* $name($($parameter),*) $distribution $($dtype)?);
    )*};
    (@one $(#[$doc:meta])* $name:ident($($parameter:ident),*) $distribution:ident) => {
        $(#[$doc])*
        pub fn $name(&mut self, $($parameter: impl Operand<S::Tensor>,)* shape: &[usize], dtype: DType) -> Result<S::Tensor> {
            self.sample(Distribution::$distribution, &[$($parameter.arg()),*], shape, dtype)
        }
    };
    (@one $(#[$doc:meta])* $name:ident($($parameter:ident),*) $distribution:ident $dtype:ident) => {
        $(#[$doc])*
        pub fn $name(&mut self, $($parameter: impl Operand<S::Tensor>,)* shape: &[usize]) -> Result<S::Tensor> {
            self.sample(Distribution::$distribution, &[$($parameter.arg()),*], shape, DType::$dtype)
        }
    };
}

impl<S: Seed> Philox<S> {
    /// A generator whose seed may be a graph's value, so that a program draws anew for each seed it is given.
    pub fn seeded_by(seed: S) -> Self {
        Self { seed, draws: 0 }
    }

    distributions! {
        /// Uniform from `low` up to `high`, which is never reached.
        uniform(low, high) = Uniform;
        /// Normal, with this mean and standard deviation.
        normal(mean, deviation) = Normal;
        /// Numbers whose logarithm is normal, with this mean and standard deviation.
        lognormal(mean, deviation) = LogNormal;
        /// Normal, without what lies outside `low..=high`. The bounds may be infinite, or far in a tail.
        truncated_normal(mean, deviation, low, high) = TruncatedNormal;
        /// Exponential, with mean `scale`.
        exponential(scale) = Exponential;
        /// Gamma, with shape parameter `k` and mean `k * scale`.
        gamma(k, scale) = Gamma;
        /// Beta, with mean `a / (a + b)`.
        beta(a, b) = Beta;
        /// Booleans, each true with this chance.
        bernoulli(chance) = Bernoulli as Bool;
        /// Poisson counts with this mean, as `int64`.
        poisson(mean) = Poisson as I64;
        /// The successes in this many trials, as `int64`.
        binomial(trials, chance) = Binomial as I64;
    }

    /// Equally likely integers from `low` up to `high`, which is left out.
    pub fn integers(
        &mut self,
        low: impl Into<Scalar>,
        high: impl Into<Scalar>,
        shape: &[usize],
        dtype: DType,
    ) -> Result<S::Tensor> {
        match (low.into(), high.into()) {
            (Scalar::Int(low), Scalar::Int(high)) => {
                self.sample(Distribution::Integers { low, high }, &[], shape, dtype)
            }
            (low, high) => {
                Err(invalid!("the bounds of random integers must be integers, not {low} and {high}").into())
            }
        }
    }

    /// The numbers below `len` in random order, as `int64`.
    pub fn permutation(&mut self, len: usize) -> Result<S::Tensor> {
        self.subset(len, len)
    }

    /// `count` distinct numbers below `population`, in random order, as `int64`.
    pub fn subset(&mut self, population: usize, count: usize) -> Result<S::Tensor> {
        let draw = self.advance();
        S::Tensor::apply(RandomSubset { population, count, draw }, &[self.seed.arg()])
    }

    /// `count` positions along the last axis of `weights`, for each of its rows, drawn with replacement in
    /// proportion to the weights.
    pub fn categorical(&mut self, weights: impl Operand<S::Tensor>, count: usize) -> Result<S::Tensor> {
        let draw = self.advance();
        S::Tensor::apply(Categorical { count, draw }, &[self.seed.arg(), weights.arg()])
    }

    /// The slices of `x` along its first axis in random order: NumPy's `permutation` of an array.
    pub fn shuffle<M: Math<Tensor = S::Tensor>>(&mut self, x: &M) -> Result<S::Tensor> {
        x.take(self.permutation(first_size(x.arg())?)?, 0)
    }

    /// `count` slices of `x` along its first axis, equally likely, with or without replacement. For unequal
    /// chances, take the positions that [`categorical`](Self::categorical) gives.
    pub fn choice<M: Math<Tensor = S::Tensor>>(
        &mut self,
        x: &M,
        count: usize,
        replace: bool,
    ) -> Result<S::Tensor> {
        let population = first_size(x.arg())?;
        let positions = match replace && count > 0 {
            true => self.integers(0, population, &[count], DType::I64)?,
            false => self.subset(population, count)?,
        };
        x.take(positions, 0)
    }

    fn sample(
        &mut self,
        distribution: Distribution,
        parameters: &[Arg<'_, S::Tensor>],
        shape: &[usize],
        dtype: DType,
    ) -> Result<S::Tensor> {
        let op = Random { distribution, dtype, draw: self.advance(), like: false };
        let sizes: SmallVec<[u64; 6]> = shape.iter().map(|&size| size as u64).collect();
        let sizes = ArrayView::from_slice(&sizes, &[shape.len()])?;
        let mut inputs: SmallVec<[_; 6]> = smallvec![self.seed.arg(), Arg::View(&sizes)];
        inputs.extend(parameters.iter().map(|&parameter| match parameter {
            Arg::Number(number) if !number.dtype().is_complex() => Arg::Typed(number, DType::F64),
            other => other,
        }));
        S::Tensor::apply(op, &inputs)
    }

    fn advance(&mut self) -> u64 {
        let draw = self.draws;
        self.draws = draw.wrapping_add(1);
        draw
    }
}

fn first_size<T: Tensor>(x: Arg<'_, T>) -> Result<usize> {
    let shape = x.dims()?;
    Ok(shape[nd4r_indexing::resolve_axis(0, shape.len())?])
}
