//! The length that some sequences share.

use nd4r_indexing::Shape;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{Binding, Context, Fact, Inferred, Need, Op, PerOutput, Result, ensure};

/// The size of axis 0, which must be the same in every input, as an `int64` of rank 0. It is the number of
/// cycles of a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommonLength;

impl Op for CommonLength {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        ensure!(!inputs.is_empty(), "there is no sequence to scan");
        Ok([DType::I64].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let first = inputs[0].shape();
        for shape in inputs.iter().map(Fact::shape) {
            ensure!(!shape.is_empty(), "cannot scan a tensor of rank 0");
            ensure!(shape[0] == first[0], "cannot scan {first:?} beside {shape:?}: their lengths differ");
        }
        Ok(Inferred::one(&[]))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], _: &Context) -> Result<Binding> {
        super::shape::constant(shapes, [inputs[0].shape()[0] as i64][..].into())
    }

    fn needs(&self, _: usize) -> Need {
        Need::Shape
    }

    fn handles_codes(&self) -> bool {
        true
    }
}
