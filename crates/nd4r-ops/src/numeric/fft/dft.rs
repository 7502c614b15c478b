//! The Fourier transform whose axis and length a graph may compute.

use nd4r_indexing::{Shape, resolve_axis};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{Fft, FftNorm, Transform};
use crate::{Binding, Context, Fact, Inferred, Integers, Need, Op, PerOutput, Result, ensure, invalid};

/// An [`Fft`] with ONNX's parameters. The last axis is the one that ONNX keeps the real and imaginary parts on,
/// and so it cannot be chosen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dft {
    /// Which transform.
    pub transform: Transform,
    /// The length of the signal, as in [`Fft::len`].
    pub len: Option<Integers>,
    /// The axis of the lanes.
    pub axis: Integers,
}

impl Dft {
    fn parameters(&self) -> [Option<&Integers>; 2] {
        [self.len.as_ref(), Some(&self.axis)]
    }

    fn resolve(&self, inputs: &[Fact<'_>]) -> Result<Fft> {
        let single = |given: &Integers, what| match given.get(inputs, what)?[..] {
            [number] => Ok(number as isize),
            ref other => Err(invalid!("{what} must be one number, found {other:?}")),
        };
        let (axis, rank) = (single(&self.axis, "the axis")?, inputs[0].rank());
        ensure!(resolve_axis(axis, rank)? + 1 < rank, "axis {axis} holds the real and imaginary parts");
        let len = self.len.as_ref().map(|len| single(len, "the length")).transpose()?;
        let len = len.map(|len| len.try_into().map_err(|_| invalid!("the length {len} is negative")));
        Ok(Fft { transform: self.transform, len: len.transpose()?, axis, norm: FftNorm::Backward })
    }
}

impl Op for Dft {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Integers::check(&self.parameters(), 1, inputs)?;
        Fft { transform: self.transform, len: None, axis: 0, norm: FftNorm::Backward }.types(&inputs[..1])
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        self.resolve(inputs)?.infer(inputs)
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        self.resolve(inputs)?.bind(inputs, shapes, context)
    }

    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        Some(inputs[0])
    }

    fn needs(&self, input: usize) -> Need {
        Integers::need(&self.parameters(), input)
    }
}
