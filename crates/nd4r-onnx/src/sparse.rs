//! Sparse tensors, which are made dense as they are read.

use std::path::Path;

use nd4r_array::{Array, DType, Shape, prelude::*};
use nd4r_graph::Result;
use nd4r_ops::select::{Address, Combine, Scatter};

use crate::{error::malformed, proto, tensor::to_array};

/// External data is sought beside the file `origin`.
pub(crate) fn to_dense(sparse: &proto::Sparse, origin: Option<&Path>) -> Result<Array> {
    scatter(sparse, origin).map_err(|error| error.at("sparse tensor", sparse.name()))
}

fn scatter(sparse: &proto::Sparse, origin: Option<&Path>) -> Result<Array> {
    let shape: Result<Shape, _> = sparse.dims.iter().map(|&size| size.try_into()).collect();
    let shape = shape.map_err(|_| malformed!("shape {:?} has a negative size", sparse.dims))?;
    let values =
        to_array(sparse.values.as_ref().ok_or_else(|| malformed!("it has no values"))?, None, origin)?;
    let zeros = Array::scalar(0, values.dtype())?.broadcast_to(&shape)?;
    let indices = match &sparse.indices {
        Some(indices) => to_array(indices, None, origin)?,
        None => Array::zeros(&[0], DType::I64)?,
    };
    // The indices are either positions in row-major order, or rows of coordinates.
    let (target, points) = match (values.shape(), indices.shape()) {
        ([count], [points]) if points == count => (zeros.ravel()?, indices.expand_dims(1)?),
        ([count], [points, rank]) if points == count && *rank == shape.len() => (zeros, indices),
        (values, indices) => {
            return Err(malformed!(
                "values of shape {values:?} and indices of shape {indices:?} do not fit {shape:?}"
            ));
        }
    };
    if points.less(0)?.any(..)?.item()? {
        return Err(malformed!("an index is negative"));
    }
    let op = Scatter { at: Address::Points { batch: 0 }, combine: Combine::Replace, exact: false };
    Ok(Array::apply(op, &[target.contiguous()?.arg(), values.arg(), points.arg()])?.reshape(&shape)?)
}
