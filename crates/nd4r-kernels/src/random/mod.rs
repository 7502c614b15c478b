//! Counter-based random numbers.
//!
//! Each run of 1024 elements reads its own stretch of one Philox4x32-10 sequence, so the numbers depend on
//! neither the threads nor the instruction set. All functions come from `libm`, so they do not depend on the
//! platform either.

mod choice;
mod continuous;
mod discrete;
mod philox;
mod sampler;
mod ziggurat;

use bytemuck::{cast_slice, cast_slice_mut};
pub use choice::{categorical, subset, subset_scratch};
use nd4r_indexing::{Layout, copy};
use nd4r_types::{DType, converter};
use philox::Stream;
pub use philox::{Draw, philox};
pub use sampler::Distribution;
use sampler::{MOST_PARAMETERS, Sampler};

use crate::{Chunks, Cpu};

/// The elements that share a stream. Changing it changes every number drawn.
const RUN: usize = 1024;

/// Parameters for which a distribution is not defined.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{rule}, but found {found:?}")]
pub struct BadParameters {
    rule: &'static str,
    found: Vec<f64>,
}

/// Fills `output` with samples, converted to `dtype`. Each parameter is aligned `f64` bytes with a layout of
/// as many elements as the output.
///
/// # Panics
/// If the number of parameters is not that of the distribution.
pub fn sample(
    cpu: &Cpu,
    draw: Draw,
    distribution: Distribution,
    parameters: &[(&[u8], &Layout)],
    output: &mut [u8],
    dtype: DType,
) -> Result<(), BadParameters> {
    assert_eq!(parameters.len(), distribution.parameters());
    let from = if matches!(distribution, Distribution::Integers { .. }) { DType::U64 } else { DType::F64 };
    let convert = converter(from, dtype);
    let sampler_for = |value: &dyn Fn(usize) -> f64| {
        let values = std::array::from_fn(|which| if which < parameters.len() { value(which) } else { 0.0 });
        Sampler::new(distribution, values, dtype)
            .map_err(|rule| BadParameters { rule, found: values[..parameters.len()].to_vec() })
    };
    let constant = parameters.iter().all(|(bytes, _)| bytes.len() == size_of::<f64>());
    let shared = constant.then(|| sampler_for(&|which| cast_slice(parameters[which].0)[0])).transpose()?;
    cpu.try_for_each(Chunks::new(output, RUN * dtype.size()), |run, output| {
        let (mut stream, mut block) = (Stream::new(cpu.isa(), draw, run), [0.0; RUN]);
        let block = &mut block[..output.len() / dtype.size()];
        if let Some(sampler) = &shared {
            sampler.fill(&mut stream, block);
        } else {
            let mut values = [[0.0; RUN]; MOST_PARAMETERS];
            for (&(bytes, layout), values) in parameters.iter().zip(&mut values) {
                copy::read(
                    size_of::<f64>(),
                    bytes,
                    layout,
                    run * RUN,
                    cast_slice_mut(&mut values[..block.len()]),
                );
            }
            for (index, slot) in block.chunks_mut(1).enumerate() {
                sampler_for(&|which| values[which][index])?.fill(&mut stream, slot);
            }
        }
        convert(cast_slice(block), output);
        Ok(())
    })
}
