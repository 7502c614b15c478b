//! Rotary position embeddings.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    Integers,
    movement::{Slice, SplitHeads},
};

use super::heads::{merge, split};
use crate::{
    error::malformed,
    node::Node,
    operators::expansion::{Any, Is, Like, conform, positions, size, within},
};

pub(super) fn standard(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, caches) = (node.input(0)?, [node.input(1)?, node.input(2)?]);
    let heads = split(x, node.size("num_heads", 0)?)?;
    let angles = node.optional(3).map_or_else(|| Ok(caches.map(Value::clone)), |ids| look_up(caches, ids))?;
    let pairs = match node.size("rotary_embedding_dim", 0)? {
        0 => conform(&angles[0], "the cosines", &[Any, Any, Like(&heads.split(2, -1)?[0], 3)])?,
        width => conform(&angles[0], "the cosines", &[Any, Any, Is(half(width)?)])?,
    };
    Ok(vec![merge(&rotate(&heads, [pairs, angles[1].clone()], node.flag("interleaved", false)?)?, x)?])
}

pub(super) fn microsoft(node: &Node<'_>) -> Result<Vec<Value>> {
    if node.flag("is_packed_batching", false)? || node.float("scale", 1.0)? != 1.0 {
        return Err(malformed!("only is_packed_batching=0 and scale=1 are supported"));
    }
    let (x, ids, caches) = (node.input(0)?, node.input(1)?, [node.input(2)?, node.input(3)?]);
    let heads = match node.size("num_heads", 0)? {
        0 => {
            let count = size(x, -1)?.floor_divide(size(caches[0], -1)?.try_mul(2)?)?;
            node.builder().apply(SplitHeads { count: Integers::Input(1) }, &[x, &count])?
        }
        count => split(x, count)?,
    };
    // A single number is the position of the first token.
    let ids = ids.size_of()?.equal(1)?.if_else(positions(&heads, 2)?, 0)?.try_add(ids)?.at_least(2)?;
    let mut angles = look_up(caches, &ids)?;
    if let width @ 1.. = node.size("rotary_embedding_dim", 0)? {
        for angle in &mut angles {
            let pairs = half(width)?;
            *angle = conform(&angle.narrow(-1, 0, pairs as i64)?, "each cache", &[Any, Any, Is(pairs)])?;
        }
    }
    Ok(vec![merge(&rotate(&heads, angles, node.flag("interleaved", false)?)?, x)?])
}

fn half(width: usize) -> Result<usize> {
    width
        .is_multiple_of(2)
        .then_some(width / 2)
        .ok_or_else(|| malformed!("rotary_embedding_dim is odd: {width}"))
}

/// The cosines and sines at these positions.
pub(super) fn look_up([cosines, sines]: [&Value; 2], ids: &Value) -> Result<[Value; 2]> {
    let ids = within(ids, "each position", &size(cosines, 0)?.try_sub(1)?, "the last row of cos_cache")?;
    Ok([cosines.take(&ids, 0)?, sines.take(&ids, 0)?])
}

/// Turns the first pairs of each head, by angles of shape `[batch, length, pairs]`.
pub(super) fn rotate(heads: &Value, [cosines, sines]: [Value; 2], interleaved: bool) -> Result<Value> {
    let sines = conform(&sines, "the sines", &[0, 1, 2].map(|axis| Like(&cosines, axis)))?;
    let pairs = size(&cosines, 2)?;
    let number = |number: i64| heads.lift(Arg::Typed(number.into(), DType::I64));
    let (zero, one, all) = (number(0)?, number(1)?, pairs.try_mul(2)?);
    let part = |start: &Value, end: &Value, step: i64| {
        let (axes, steps) = (Some([3].into()), Some([step].into()));
        let op = Slice { starts: Integers::Input(1), ends: Integers::Input(2), axes, steps };
        heads.builder().apply(op, &[heads, start, end])
    };
    let (real, imaginary) = match interleaved {
        true => (part(&zero, &all, 2)?, part(&one, &all, 2)?),
        false => (part(&zero, &pairs, 1)?, part(&pairs, &all, 1)?),
    };
    let imaginary =
        conform(&imaginary, "the rotated half of the heads", &[Any, Any, Any, Like(&cosines, 2)])?;
    let [cos, sin] =
        [cosines.cast(heads.dtype())?.expand_dims(1)?, sines.cast(heads.dtype())?.expand_dims(1)?];
    let mut pieces = vec![
        real.try_mul(&cos)?.try_sub(imaginary.try_mul(&sin)?)?,
        real.try_mul(&sin)?.try_add(imaginary.try_mul(&cos)?)?,
    ];
    if interleaved {
        pieces = vec![stack(&pieces, -1)?.reshape_like(part(&zero, &all, 1)?)?];
    }
    pieces.push(part(&all, &size(heads, 3)?, 1)?);
    Ok(concat(&pieces, 3)?)
}
