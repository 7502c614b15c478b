//! Softmax as ONNX defines it for 16-bit floats.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{movement::Slice, reduction::Softmax};

use super::expansion::{extend, greatest};

/// The most terms that are added in `bfloat16`. A longer sum would stop growing at 256 times its terms.
const RUN: i64 = 8;

/// The standard defines the operator by a graph, each node of which rounds to the input's type. In 16 bits
/// that shows, and the standard's expected values depend on it.
pub(super) fn softmax(x: &Value, axis: isize) -> Result<Value> {
    if x.dtype() == x.dtype().computed_as() {
        return x.builder().apply(Softmax { axis, log: false }, &[x]);
    }
    let x = x.swapaxes(axis, -1)?;
    let powers = x.try_sub(greatest(&x)?)?.exp()?;
    let terms = if x.dtype() == DType::BF16 { sums_of_runs(&powers)? } else { powers.clone() };
    // The sum over a large vocabulary may not fit `float16`. It then stays as it is.
    let exact = terms.cast(DType::F32)?.sum(Keep(-1))?;
    let rounded = exact.cast(x.dtype())?;
    Ok(powers.try_div(rounded.isinf()?.if_else(exact, &rounded)?)?.cast(x.dtype())?.swapaxes(axis, -1)?)
}

/// ONNX's reference evaluator adds `bfloat16` term by term, and rounds each time. This does so within each run.
fn sums_of_runs(x: &Value) -> Result<Value> {
    let zero = x.lift(Arg::Typed(0.into(), x.dtype()))?;
    let padded = extend(x, -1, &x.lift(Arg::Typed((RUN - 1).into(), DType::I64))?, &zero)?;
    let terms = |place: i64| {
        let end = if place == RUN - 1 { i64::MAX } else { place + 1 - RUN };
        let (axes, steps) = (Some([-1].into()), Some([RUN].into()));
        x.builder().apply(Slice { starts: [place].into(), ends: [end].into(), axes, steps }, &[&padded])
    };
    (1..RUN).try_fold(terms(0)?, |sum, place| Ok(sum.try_add(terms(place)?)?))
}
