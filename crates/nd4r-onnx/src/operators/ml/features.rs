//! Operators that prepare features.

use nd4r_array::{Array, DType, Scalar, prelude::*};
use nd4r_graph::{Result, Value};

use super::{floats, integers, refuse_strings, vector};
use crate::{
    error::malformed,
    node::{Node, required},
    operators::{
        expansion::{Any, Is, conform, greatest, size, stretched, within},
        one,
    },
};

pub(super) fn extract(node: &Node<'_>) -> Result<Vec<Value>> {
    let x = node.input(0)?.at_least(2)?;
    one(x.take(
        within(&node.input(1)?.ravel()?, "each index", &size(&x, -1)?.try_sub(1)?, "the last feature")?,
        -1,
    ))
}

pub(super) fn binarize(node: &Node<'_>) -> Result<Vec<Value>> {
    let x = node.input(0)?;
    one(x.greater(node.float("threshold", 0.0)?)?.cast(x.dtype()))
}

pub(super) fn vectorize(node: &Node<'_>) -> Result<Vec<Value>> {
    let (inputs, widths): (_, Vec<usize>) = (node.inputs_from(0)?, node.sizes("inputdimensions")?);
    if inputs.len() != widths.len() {
        return Err(malformed!("it has {} inputs, but inputdimensions is {widths:?}", inputs.len()));
    }
    let columns = inputs.iter().zip(widths).map(|(x, width)| {
        conform(&x.cast(DType::F32)?.at_least(2)?.flatten_at(1)?, "an input", &[Any, Is(width)])
    });
    one(concat(&columns.collect::<Result<Vec<_>>>()?, 1))
}

pub(super) fn impute(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, float, integer) =
        (node.input(0)?, node.float("replaced_value_float", 0.0)?, node.int("replaced_value_int64")?);
    let (missing, fillers) = match floats(node, "imputed_value_floats")? {
        Some(fillers) => (if float.is_nan() { x.isnan()? } else { x.equal(float)? }, fillers),
        None => (x.equal(integer.unwrap_or(0))?, vector(node, integers(node, "imputed_value_int64s")?)?),
    };
    one(missing.if_else(stretched(&fillers.cast(x.dtype())?, x)?, x))
}

pub(super) fn scale(node: &Node<'_>) -> Result<Vec<Value>> {
    let x = node.input(0)?;
    let x = if x.dtype() == DType::F64 { x.clone() } else { x.cast(DType::F32)? };
    let list = |name| stretched(&required(floats(node, name)?, name)?, &x);
    one(x.try_sub(list("offset")?)?.try_mul(list("scale")?)?.cast(DType::F32))
}

pub(super) fn normalize(node: &Node<'_>) -> Result<Vec<Value>> {
    let x = node.input(0)?.cast(DType::F32)?;
    let divisor = match node.choice("norm", &[("MAX", None), ("L1", Some(1.0)), ("L2", Some(2.0))])? {
        Some(order) => x.norm(order, Keep(-1))?,
        None => greatest(&x)?,
    };
    one(x.try_div(divisor.equal(0)?.if_else(1, &divisor)?))
}

pub(super) fn one_hot(node: &Node<'_>) -> Result<Vec<Value>> {
    let categories = vector(node, integers(node, "cats_int64s")?)?;
    let mut hot = node.input(0)?.cast(DType::I64)?.expand_dims(-1)?.equal(categories)?;
    if !node.flag("zeros", true)? {
        hot = node.guard(&hot, &hot.any(-1)?.logical_not()?, "a value is none of the categories")?;
    }
    one(hot.cast(DType::F32))
}

pub(super) fn encode_labels(node: &Node<'_>) -> Result<Vec<Value>> {
    refuse_strings(node)?;
    node.ignore("default_string");
    let (x, keys, values) = (node.input(0)?, table(node, "keys")?, table(node, "values")?);
    if keys.len() != values.len() || keys.is_empty() || keys.dtype() != x.dtype() {
        let (count, dtype) = (keys.len(), keys.dtype());
        return Err(malformed!(
            "cannot map {} by {count} keys of {dtype} to {} values",
            x.dtype(),
            values.len()
        ));
    }
    let (float, integer) = (node.float("default_float", -0.0)?, node.int("default_int64")?.unwrap_or(-1));
    let default = match node.tensor("default_tensor")? {
        Some(tensor) => node.builder().constant(tensor.reshape([0; 0])?.cast(values.dtype())?),
        None => node.scalar(
            if values.dtype().is_float() { Scalar::from(float) } else { integer.into() },
            values.dtype(),
        )?,
    };
    // The sort is stable and puts NaN last, so the search finds the last of equal keys.
    let order = keys.argsort(0)?;
    let [keys, values] =
        [keys.take(&order, 0)?, values.take(&order, 0)?].map(|it| node.builder().constant(it));
    let places = keys.searchsorted(x, Side::Right)?.try_sub(1)?;
    let nearest = keys.take(&places, 0)?;
    let found = nearest.equal(x)?.logical_or(nearest.not_equal(&nearest)?.logical_and(x.not_equal(x)?)?)?;
    one(found.if_else(values.take(&places, 0)?, default))
}

fn table(node: &Node<'_>, name: &str) -> Result<Array> {
    let [integers, floats, tensor] = ["int64s", "floats", "tensor"].map(|kind| format!("{name}_{kind}"));
    Ok(match (node.ints(&integers)?, node.floats(&floats)?, node.tensor(&tensor)?) {
        (Some(list), None, None) => Array::from_slice(list, &[list.len()])?,
        (None, Some(list), None) => Array::from_slice(list, &[list.len()])?,
        (None, None, Some(array)) => array.ravel()?,
        _ => return Err(malformed!("it needs exactly one of {integers}, {floats} and {tensor}")),
    })
}
