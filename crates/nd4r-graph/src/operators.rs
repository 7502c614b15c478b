//! Rust's operators for graph values.

use nd4r_array::{
    Array, ArrayView, Result,
    math::{Elementwise, Func, Operand, Tensor},
};

use crate::Value;

nd4r_array::operators!(
    Value,
    for [Value, &Value],
    after [Array, &Array, ArrayView<'_>, &ArrayView<'_>],
    assign [Value => update],
    unary, binary
);

fn unary(func: Func, x: impl Operand<Value>) -> Result<Value> {
    Value::apply_func(func, &[x.arg()])
}

fn binary(func: Func, left: impl Operand<Value>, right: impl Operand<Value>) -> Result<Value> {
    Value::apply_func(func, &[left.arg(), right.arg()])
}

/// As for an array, `x += y` keeps the type of `x`, and refuses a result of a higher kind.
fn update(value: &mut Value, func: Func, [right]: &[&dyn Operand<Value>; 1]) -> Result<()> {
    let result = binary(func, &*value, *right)?;
    let (from, to) = (result.dtype(), value.dtype());
    nd4r_ops::ensure!(
        from.kind() <= to.kind(),
        "cannot store the {from} result of {func} in a value of {to}"
    );
    *value = result.cast(to)?;
    Ok(())
}
