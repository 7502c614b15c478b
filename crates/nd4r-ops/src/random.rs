//! Random numbers, as pure functions of a seed and the number of the draw.
//!
//! Input 0 of each op is the seed, one integer. Ops that share a seed are independent if their `draw` differs.

use std::hash::{BuildHasher, RandomState};

use nd4r_indexing::{Layout, Shape, element_count};
pub use nd4r_kernels::random::Distribution;
use nd4r_kernels::random::{Draw, categorical, sample, subset, subset_scratch};
use nd4r_types::{DType, Element, Scalar};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    Binding, Context, Error, Fact, Inferred, Need, Op, PerOutput, Result, Staging, Step, View, arity,
    cost::Work, elements_mut, ensure, generate::shape_from, invalid,
};

pub(crate) fn register(registry: &mut crate::Registry) {
    registry
        .register::<Random>()
        .register::<RandomSubset>()
        .register::<Categorical>()
        .register::<FreshSeed>();
}

/// Samples a distribution. The inputs are the seed, the shape, and the distribution's parameters, which are
/// real and broadcast to the shape.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Random {
    /// What to sample.
    pub distribution: Distribution,
    /// The type of the output.
    pub dtype: DType,
    /// The number of the draw.
    pub draw: u64,
    /// Whether input 1 is a tensor of the wanted shape, instead of a list of sizes.
    pub like: bool,
}

impl Op for Random {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let (dtype, expected) = (self.dtype, 2 + self.distribution.parameters());
        ensure!(inputs.len() == expected, "expected {expected} inputs, found {}", inputs.len());
        check_types(inputs[0], &inputs[2..])?;
        let defined = match self.distribution {
            Distribution::Bernoulli => !dtype.is_complex(),
            Distribution::Poisson | Distribution::Binomial => dtype.is_integer() || dtype.is_float(),
            Distribution::Integers { low, high } => {
                ensure!(low < high, "there is no integer from {low} up to {high}");
                Scalar::Int(low).check_fits(dtype)?;
                Scalar::Int(high - 1).check_fits(dtype)?;
                dtype.is_integer()
            }
            _ => dtype.is_float(),
        };
        if defined { Ok([dtype].into()) } else { Err(Error::unsupported_type(self.label(), dtype)) }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        check_seed(&inputs[0])?;
        let shape = if self.like { inputs[1].shape().into() } else { shape_from(&inputs[1])? };
        for parameter in &inputs[2..] {
            parameter.layout.broadcast_to(&shape)?;
        }
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let Self { distribution, dtype, draw, .. } = *self;
        let work = Work::compute(3 * element_count(&shapes[0])?, 0);
        let cpu = context.cpu_for_work(&work).clone();
        let staging =
            (2..inputs.len()).fold(Staging::new(inputs, context), |all, input| all.cast(input, DType::F64));
        staging.bind(|inputs| {
            let spread = |input: &Fact<'_>| Ok(input.layout.broadcast_to(&shapes[0])?.coalesced());
            let layouts = inputs[2..].iter().map(spread).collect::<Result<SmallVec<[Layout; 2]>>>()?;
            let step = Step::new(shapes, move |call| {
                let parameters: SmallVec<[_; 4]> =
                    call.inputs[2..].iter().map(|input| input.bytes).zip(&layouts).collect();
                sample(&cpu, named(&call.inputs[0], draw), distribution, &parameters, call.outputs[0], dtype)
                    .map_err(|error| invalid!("{error}"))
            });
            Ok(step?.with_work(work))
        })
    }

    fn needs(&self, input: usize) -> Need {
        match (input, self.like) {
            (1, true) => Need::Shape,
            (1, false) => Need::Value,
            _ => Need::Data,
        }
    }

    fn label(&self) -> String {
        match self.distribution {
            Distribution::Integers { .. } => "RandomIntegers".to_owned(),
            distribution => format!("Random{distribution:?}"),
        }
    }
}

/// Distinct positions in random order, as `int64`. Taking all of them gives a permutation. The only input is
/// the seed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RandomSubset {
    /// The number of positions to choose from.
    pub population: usize,
    /// The number to choose.
    pub count: usize,
    /// The number of the draw.
    pub draw: u64,
}

impl Op for RandomSubset {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [seed] = arity(inputs)?;
        check_types(seed, &[])?;
        Ok([DType::I64].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let Self { population, count, .. } = *self;
        check_seed(&inputs[0])?;
        element_count(&[population])?;
        ensure!(count <= population, "cannot choose {count} distinct positions from {population}");
        Ok(Inferred::one(&[count]))
    }

    fn bind(&self, _: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (Self { population, count, draw }, isa) = (*self, context.cpu().isa());
        let scratch = subset_scratch(population, count) * size_of::<i64>();
        let step = Step::new(shapes, move |call| {
            let (output, scratch) =
                (elements_mut(call.outputs[0]), elements_mut(&mut call.scratch[..scratch]));
            subset(isa, named(&call.inputs[0], draw), population, output, scratch);
            Ok(())
        })?;
        Ok(step.with_scratch(scratch).into())
    }
}

/// Positions along the last axis of input 1, drawn with replacement in proportion to its weights. The output
/// is `int64`, and has `count` in place of that axis.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Categorical {
    /// The number of positions for each row of weights.
    pub count: usize,
    /// The number of the draw.
    pub draw: u64,
}

impl Op for Categorical {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [seed, weights] = arity(inputs)?;
        check_types(seed, &[weights])?;
        Ok([DType::I64].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        check_seed(&inputs[0])?;
        let mut shape = Shape::from_slice(inputs[1].shape());
        ensure!(
            shape.pop().is_some_and(|classes| classes > 0),
            "weights of shape {:?} leave nothing to choose",
            inputs[1].shape()
        );
        shape.push(self.count);
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (draw, classes) = (self.draw, inputs[1].shape()[inputs[1].rank() - 1]);
        let cpu = context.cpu_for(10 * element_count(&shapes[0])?).clone();
        let scratch = inputs[1].layout.len() * size_of::<f64>();
        Staging::new(inputs, context).contiguous(1).cast(1, DType::F64).bind(|_| {
            let step = Step::new(shapes, move |call| {
                let (output, totals) =
                    (elements_mut(call.outputs[0]), elements_mut(&mut call.scratch[..scratch]));
                categorical(
                    &cpu,
                    named(&call.inputs[0], draw),
                    call.inputs[1].data(),
                    classes,
                    output,
                    totals,
                )
                .map_err(|error| invalid!("{error}"))
            })?;
            Ok(step.with_scratch(scratch))
        })
    }
}

/// A new `int64` each time that it runs, to seed the other ops with. It has no inputs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FreshSeed;

impl Op for FreshSeed {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        arity::<0>(inputs).map(|_| [DType::I64].into())
    }

    fn infer(&self, _: &[Fact<'_>]) -> Result<Inferred> {
        Ok(Inferred::one(&[]))
    }

    fn bind(&self, _: &[Fact<'_>], shapes: &[Shape], _: &Context) -> Result<Binding> {
        let step = Step::new(shapes, |mut call| {
            // Forked processes inherit the hasher's keys, and so differ only by their ids.
            call.output(0)[0] = RandomState::new().hash_one(std::process::id());
            Ok(())
        });
        step.map(Binding::Step)
    }

    fn is_pure(&self) -> bool {
        false
    }
}

fn check_types(seed: DType, parameters: &[DType]) -> Result<()> {
    ensure!(seed.is_integer(), "the seed must be an integer, but has type {seed}");
    match parameters.iter().find(|dtype| dtype.is_complex()) {
        Some(dtype) => {
            Err(invalid!("the parameters of a distribution must be real, but one has type {dtype}"))
        }
        None => Ok(()),
    }
}

fn check_seed(seed: &Fact<'_>) -> Result<()> {
    ensure!(seed.layout.len() == 1, "the seed must be one number, but has shape {:?}", seed.shape());
    Ok(())
}

fn named(seed: &View<'_>, number: u64) -> Draw {
    Draw { seed: u64::from_scalar(Scalar::read(seed.dtype, seed.bytes, 0)), number }
}
