//! What every attention operator comes down to.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    contraction::{Attention, Blank},
    movement::{MergeHeads, SplitHeads},
};

use crate::{
    error::malformed,
    node::Node,
    operators::{
        expansion::{Any, Is, Like, conform, extend, greatest, plus, positions, size},
        softmax::softmax,
    },
    proto::AttributeKind,
};

/// Attention over `[batch, heads, length, width]`. Keys and values may have fewer heads than the queries.
pub(super) struct Heads {
    queries: Value,
    keys: Value,
    values: Value,
    scale: Option<f32>,
    /// What is added to the scores.
    bias: Option<Value>,
    /// For each query, the first key that it sees and the key that it stops short of.
    spans: Option<[Value; 2]>,
    /// If positive, the scores are squeezed below it by `tanh`.
    pub(super) softcap: f32,
    /// For each head, the score of one more key, whose value is zero.
    pub(super) sink: Option<Value>,
    /// The type of the softmax.
    pub(super) precision: DType,
}

impl Heads {
    /// A `scale` of `None` is one over the root of the width.
    pub(super) fn new(queries: &Value, keys: &Value, values: &Value, scale: Option<f32>) -> Result<Self> {
        let (queries, dtype) = (conform(queries, "the queries", &[Any; 4])?, queries.dtype());
        if !dtype.is_float() {
            return Err(nd4r_ops::Error::unsupported_type("attention", dtype).into());
        }
        let keys =
            conform(&keys.cast(dtype)?, "the keys", &[Like(&queries, 0), Any, Any, Like(&queries, 3)])?;
        let values = conform(
            &values.cast(dtype)?,
            "the values",
            &[Like(&keys, 0), Like(&keys, 1), Like(&keys, 2), Any],
        )?;
        Ok(Self {
            queries,
            keys,
            values,
            scale,
            bias: None,
            spans: None,
            softcap: 0.0,
            sink: None,
            precision: dtype,
        })
    }

    /// Adds to the scores. Where a boolean mask is false, it adds negative infinity.
    pub(super) fn add(&mut self, mask: &Value) -> Result<()> {
        let mask = match mask.dtype() {
            DType::Bool => mask.if_else(0, self.number(f32::NEG_INFINITY)?)?,
            _ => mask.cast(self.queries.dtype())?,
        };
        self.bias = Some(plus(&mask, self.bias.as_ref())?);
        Ok(())
    }

    /// Adds a mask that may stop short of the last keys, which it then hides.
    pub(super) fn add_short(&mut self, mask: &Value) -> Result<()> {
        let missing = size(&self.keys, 2)?.try_sub(size(mask, -1)?)?.maximum(0)?;
        match mask.dtype() {
            DType::Bool => self.add(&extend(mask, -1, &missing, &mask.lift(Arg::Number(false.into()))?)?),
            _ => self.add(&extend(
                &mask.cast(self.queries.dtype())?,
                -1,
                &missing,
                &self.number(f32::NEG_INFINITY)?,
            )?),
        }
    }

    /// Lets each query see only so many keys before and after itself. The queries follow `offset` keys, which is
    /// one number, or one for each sequence.
    pub(super) fn window(&mut self, offset: &Value, before: Option<i64>, after: Option<i64>) -> Result<()> {
        // No sequence is this long, and sums with it do not overflow.
        const FAR: i64 = 1 << 60;
        if before.or(after).is_none() {
            return Ok(());
        }
        let own = positions(&self.queries, 2)?.expand_dims(-1)?.try_add(offset.reshape([-1, 1, 1, 1])?)?;
        let [before, after] = [before, after].map(|reach| reach.map_or(FAR, |reach| reach.min(FAR)));
        self.restrict([own.try_sub(before)?, own.try_add(after + 1)?])
    }

    /// Hides the keys beyond the length of each sequence.
    pub(super) fn shorten(&mut self, lengths: &Value) -> Result<()> {
        self.restrict([lengths.lift(Arg::Typed(0.into(), DType::I64))?, lengths.reshape([-1, 1, 1, 1])?])
    }

    fn restrict(&mut self, [first, end]: [Value; 2]) -> Result<()> {
        self.spans = Some(match &self.spans {
            Some(known) => [first.maximum(&known[0])?, end.minimum(&known[1])?],
            None => [first, end],
        });
        Ok(())
    }

    /// The result, by one op wherever that computes the same.
    pub(super) fn attend(&self) -> Result<Value> {
        let is_plain = self.softcap <= 0.0 && self.sink.is_none();
        if !is_plain || [self.queries.dtype(), self.precision] != [DType::F32; 2] {
            return self.mix(&self.stages()?[3]);
        }
        let (bias, spans) = (self.bias.is_some(), self.spans.is_some());
        let op = Attention { scale: self.scale, grouped: true, bias, spans, blank: Blank::Masked };
        let inputs = [&self.queries, &self.keys.swapaxes(2, 3)?, &self.values];
        let inputs: Vec<_> =
            inputs.into_iter().chain(&self.bias).chain(self.spans.iter().flatten()).collect();
        self.fitting(&self.queries.builder().apply(op, &inputs)?)
    }

    /// The scores, the same after the soft cap and then after the masks, and the weights.
    pub(super) fn stages(&self) -> Result<[Value; 4]> {
        let (scores, cap) = (self.scores()?, self.softcap);
        let capped = if cap > 0.0 { scores.try_div(cap)?.tanh()?.try_mul(cap)? } else { scores.clone() };
        let mut bias = self.bias.clone();
        if let Some([first, end]) = &self.spans {
            let keys = positions(&self.keys, 2)?;
            let seen = keys.greater_equal(first)?.logical_and(keys.less(end)?)?;
            bias = Some(seen.if_else(bias.map_or_else(|| self.number(0.0), Ok)?, f32::NEG_INFINITY)?);
        }
        let masked = plus(&capped, bias.as_ref())?;
        let logits = masked.cast(self.precision)?;
        let mut weights = match &self.sink {
            Some(sink) => {
                let sink =
                    sink.cast(self.precision)?.reshape([-1, 1, 1])?.broadcast_with(greatest(&logits)?)?;
                softmax(&concat([&logits, &sink], -1)?, -1)?.narrow(-1, 0, -1)?
            }
            None => softmax(&logits, -1)?,
        };
        if let Some(bias) = bias {
            weights = greatest(&bias.at_least(1)?)?.equal(f32::NEG_INFINITY)?.if_else(0, weights)?;
        }
        Ok([scores, capped, masked, weights.cast(self.queries.dtype())?])
    }

    /// Queries and keys each take the root of the scale, so that their product does not overflow 16 bits.
    pub(super) fn scores(&self) -> Result<Value> {
        let scale = match self.scale {
            Some(scale) => self.queries.lift(Arg::Typed(scale.into(), DType::F64))?,
            None => size(&self.queries, 3)?.cast(DType::F64)?.sqrt()?.reciprocal()?,
        };
        let root = scale.abs()?.sqrt()?.cast(self.queries.dtype())?;
        let signed =
            if self.scale.is_some_and(f32::is_sign_negative) { root.try_neg()? } else { root.clone() };
        Ok(self
            .queries
            .try_mul(signed)?
            .matmul(self.ungrouped(&self.keys.try_mul(root)?)?.swapaxes(2, 3)?)?)
    }

    /// The weighted sums of the values, in the type of the weights.
    pub(super) fn mix(&self, weights: &Value) -> Result<Value> {
        self.fitting(&weights.matmul(self.ungrouped(&self.values)?.cast(weights.dtype())?)?)
    }

    fn ungrouped(&self, shared: &Value) -> Result<Value> {
        let repeated = shared.repeat_by(size(&self.queries, 1)?.floor_divide(size(shared, 1)?)?, 1)?;
        conform(&repeated, "the keys, repeated for their queries,", &[Any, Like(&self.queries, 1), Any, Any])
    }

    /// A mask may not enlarge the result.
    fn fitting(&self, result: &Value) -> Result<Value> {
        let queries = &self.queries;
        conform(result, "the masked result", &[Like(queries, 0), Like(queries, 1), Like(queries, 2), Any])
    }

    fn number(&self, value: f32) -> Result<Value> {
        Ok(self.queries.lift(Arg::Typed(value.into(), self.queries.dtype()))?)
    }
}

/// `[batch, heads, length, width]`, from that or from `[batch, length, heads * width]`. Zero heads are unstated.
pub(super) fn split(x: &Value, count: usize) -> Result<Value> {
    let heads = x.builder().apply(SplitHeads { count: [count as i64].into() }, &[x])?;
    if count == 0 {
        Ok(heads)
    } else {
        conform(&heads, "an input with these heads", &[Any, Is(count), Any, Any])
    }
}

/// Undoes what [`split`] did to `like`.
pub(super) fn merge(heads: &Value, like: &Value) -> Result<Value> {
    heads.builder().apply(MergeHeads, &[heads, like])
}

/// The keys and values after those of the past, and how many keys that has.
pub(super) fn after_past(past: [Option<&Value>; 2], new: [Value; 2]) -> Result<([Value; 2], Value)> {
    match past {
        [Some(keys), Some(values)] => {
            Ok(([concat([keys, &new[0]], 2)?, concat([values, &new[1]], 2)?], size(keys, 2)?))
        }
        [None, None] => Ok((new.clone(), new[0].lift(Arg::Typed(0.into(), DType::I64))?)),
        _ => Err(malformed!("past keys and past values must be given together")),
    }
}

/// The attribute `scale`, if there is one.
pub(super) fn scale(node: &Node<'_>) -> Result<Option<f32>> {
    Ok(node.attribute("scale", AttributeKind::Float)?.map(|it| it.f))
}

/// A number of heads that must be stated.
pub(super) fn count(node: &Node<'_>, name: &str) -> Result<usize> {
    Some(node.size(name, 0)?)
        .filter(|&count| count > 0)
        .ok_or_else(|| malformed!("attribute {name} must be positive"))
}
