//! Quantisation: numbers as small codes with a scale and a zero point, and products of such codes.
//!
//! A graph states what a quantised model means with [`dequantize`] and ordinary ops. A rewrite then finds the
//! products that can run as an [`IntegerProduct`].

mod bits;
mod blocks;
mod dynamic;
mod gguf;
mod product;
mod spread;

pub use bits::{BitCast, Digits, Pack, Unpack};
pub use blocks::BlockMatMul;
pub use dynamic::DynamicQuantize;
pub use gguf::DequantizePacked;
use nd4r_types::DType;
pub use product::{IntegerProduct, Layer, PackedWeights};
pub use spread::{Granularity, Spread};

use crate::elementwise::{Expr, Func, Map};

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<BitCast>().register::<Pack>().register::<Unpack>().register::<DequantizePacked>();
    registry.register::<Spread>().register::<DynamicQuantize>();
    registry.register::<IntegerProduct>().register::<BlockMatMul>();
}

/// Takes codes and their zero points, and gives the differences as `int32`.
pub fn centre() -> Map {
    Map { expr: difference(DType::I32) }
}

/// Takes codes, their zero points and their `float32` scales, and gives the numbers that they stand for.
pub fn dequantize() -> Map {
    let mut expr = difference(DType::F32);
    let operands = [expr.outputs()[0], expr.input(2)];
    let scaled = expr.apply(Func::Mul, &operands);
    Map { expr: expr.returning(&[scaled]) }
}

fn difference(dtype: DType) -> Expr {
    let mut expr = Expr::default();
    let operands = [expr.input(0), expr.input(1)].map(|operand| expr.cast(operand, dtype));
    let difference = expr.apply(Func::Sub, &operands);
    expr.returning(&[difference])
}
