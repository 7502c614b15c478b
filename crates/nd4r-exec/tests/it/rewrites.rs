//! Each rewrite applies where it should, and leaves the answers as eager evaluation gives them.

use nd4r_array::{Array, DType, Result, Tolerance, prelude::*};
use nd4r_ops::{
    elementwise::{Func, Map},
    reduction::{Axes, Reduce, ReduceKind},
    window::{Conv, Window},
};

use crate::harness::apply;

fn wave(shape: &[usize]) -> Array {
    let count = shape.iter().product::<usize>();
    Array::from_vec((0..count).map(|it| ((it * 7 + count) as f32).sin() + 0.1).collect(), shape).unwrap()
}

#[test]
fn constants_fold_and_dead_nodes_go() {
    let (x, w) = (wave(&[2, 3]), wave(&[3, 2]));
    rewrites_to!([x, w] => x.cumsum(0).and(x.try_mul(w.transpose()?.softmax(0)?)), ["Mul"]);
}

#[test]
fn bias_residual_and_activation_join_their_product() {
    let (x, w, bias, wide) = (wave(&[5, 9]), wave(&[9, 9]), wave(&[9]), wave(&[2, 1, 1]));
    rewrites_to!([x, w, bias] => bias.try_add(x.matmul(w)?)?.try_add(x)?.relu(), ["MatMul+Add+Add+Relu"]);
    rewrites_to!([x, w, wide] => x.matmul(w)?.try_add(wide)?.try_mul(2)?.tanh(), ["MatMul+Add+Mul+Tanh"]);
    rewrites_to!([x, w] => { let y = x.matmul(w)?; Ok((y.relu()?, y)) }, ["MatMul", "Relu"]);
}

#[test]
fn hard_swish_in_an_epilogue_passes_nan_and_infinity() {
    let (mut x, w) = (wave(&[9, 4]).try_mul(4).unwrap().to_vec::<f32>().unwrap(), wave(&[4, 19]));
    (x[0], x[5], x[10]) = (f32::NAN, f32::INFINITY, f32::NEG_INFINITY);
    let x = Array::from_vec(x, &[9, 4]).unwrap();
    rewrites_to!([x, w] => x.matmul(w)?.hard_swish(), ["MatMul+Mul+Add+Clip+Mul"]);
    rewrites_to!([x, w] => x.matmul(w)?.clip(0, 6), ["MatMul+Clip"]);
}

#[test]
fn activations_that_are_written_out_are_recognised() {
    let x = wave(&[3, 20]).try_mul(4).unwrap();
    let numbers = [0.5, 1.0, 3.0, 2f64.sqrt(), 0.044715, 0.7978845608];
    let [half, one, three, root, bend, scale] = numbers.map(|it| Array::scalar(it, DType::F32).unwrap());
    rewrites_to!([x, root, one, half] => x.try_mul(x.try_div(root)?.erf()?.try_add(one)?)?.try_mul(half), ["Gelu"]);
    rewrites_to!([x, root, one, half] => half.try_mul(one.try_add(x.try_div(root)?.erf()?)?)?.try_mul(x), ["Gelu"]);
    rewrites_to!([x, one, half] => x.try_mul(x.try_div(half)?.erf()?.try_add(one)?)?.try_mul(half), ["Div+Erf+Add+Mul+Mul"]);
    rewrites_to!([x, three, bend, scale, one, half] => {
        let inner = x.try_add(apply(Map::func(Func::Pow), &[x, three])?[0].try_mul(bend)?)?;
        x.try_mul(half)?.try_mul(inner.try_mul(scale)?.tanh()?.try_add(one)?)
    }, ["GeluTanh"]);
    rewrites_to!([x] => x.sigmoid()?.try_mul(x), ["Silu"]);
}

#[test]
fn the_projections_of_an_attention_are_one_product() {
    let (x, q, k, v) = (wave(&[2, 7, 6]), wave(&[6, 4]), wave(&[4, 6]).transpose().unwrap(), wave(&[6, 5]));
    let (narrow, other, wide) = (wave(&[4]), wave(&[4]).exp().unwrap(), wave(&[5]));
    fn attend<T: Tensor>([q, k, v]: [T; 3]) -> Result<T> {
        q.matmul(k.moveaxis(-1, -2)?)?.softmax(-1)?.matmul(v)
    }
    rewrites_to!(
        [x, q, k, v, narrow, other, wide] =>
            attend([x.matmul(q)?.try_add(narrow)?, x.matmul(k)?.try_add(other)?, x.matmul(v)?.try_add(wide)?]),
        ["MatMul+Add", "Split", "Split", "Split", "Transpose", "Attention"]
    );
    rewrites_to!(
        [x, q, k, v] => attend([x.abs()?.matmul(q)?, x.matmul(k)?, x.matmul(v)?]),
        ["Abs", "MatMul", "MatMul", "Split", "Split", "Transpose", "Attention"]
    );
}

#[test]
fn a_scale_for_each_channel_joins_the_weights() {
    let (x, w, bias) = (wave(&[1, 3, 5, 5]), wave(&[4, 3, 2, 2]), wave(&[4]));
    let conv = || Conv { window: Window::default(), groups: 1, bias: true, epilogue: Default::default() };
    for scale in [wave(&[4, 1, 1]), wave(&[1, 4, 1, 1])] {
        rewrites_to!([x, w, bias, scale] => apply(conv(), &[x, w, bias])?[0].try_mul(scale)?.try_add(scale)?.relu(), ["Conv+Add+Relu"]);
    }
}

#[test]
fn a_chain_has_outputs_of_several_shapes() {
    let (column, row) = (wave(&[70, 1]), wave(&[50]));
    rewrites_to!([column, row] => {
        let small = column.exp()?;
        let large = small.try_mul(row)?;
        Ok((large.less(small.sqrt()?)?, large, small))
    }, ["Exp+Mul+Sqrt+Less"]);
}

#[test]
fn a_reduction_closes_a_chain() {
    let (points, centres) = (wave(&[701, 1, 16]), wave(&[9, 16]));
    rewrites_to!([points, centres] => points.try_sub(centres)?.square()?.sum(2), ["Sub+Square+ReduceSum"]);
    rewrites_to!([points, centres] => points.try_sub(centres)?.square()?.sum(..), ["Sub+Square+ReduceSum"]);
    rewrites_to!([points, centres] => centres.try_sub(points)?.abs()?.sum(-1), ["Sub+Abs+ReduceSum"]);
    rewrites_to!([points, centres] => points.try_add(centres)?.square()?.sum(2), ["Add+Square+ReduceSum"]);
    rewrites_to!([points, centres] => points.try_mul(centres)?.max(0), ["Mul+ReduceMax"]);
}

#[test]
fn layer_normalisation_is_recognised() {
    let (x, scale, epsilon) = (wave(&[3, 20]), wave(&[20]), Array::scalar(1e-5, DType::F32).unwrap());
    let mean = || Reduce {
        kind: ReduceKind::Mean,
        axes: Axes::List([-1][..].into()),
        keep_dims: true,
        dtype: None,
        refuse_empty: false,
    };
    rewrites_to!([x, scale, epsilon] => {
        let centred = x.try_sub(&apply(mean(), &[x])?[0])?;
        let variance = apply(mean(), &[&centred.try_mul(&centred)?])?.remove(0);
        centred.try_div(variance.try_add(epsilon)?.sqrt()?)?.try_mul(scale)?.try_add(scale)
    }, ["LayerNorm"]);
}

#[test]
fn a_softmax_that_is_written_out_is_recognised() {
    let x = wave(&[3, 20]);
    fn shifted<T: Tensor>(x: &T, axis: isize) -> Result<T> {
        x.try_sub(x.max(Keep(axis))?)
    }
    rewrites_to!([x] => { let e = shifted(x, 0)?.exp()?; e.try_div(e.sum(Keep(0))?) }, ["Softmax"]);
    rewrites_to!([x] => { let s = shifted(x, 1)?; s.try_sub(s.exp()?.sum(Keep(1))?.log()?) }, ["LogSoftmax"]);
    rewrites_to!([x] => { let e = shifted(x, 0)?.exp()?; e.try_div(e.sum(Keep(1))?) }, ["ReduceMax", "Sub+Exp", "ReduceSum", "Div"]);
}

#[test]
fn a_scale_that_keeps_attention_finite_stays_before_its_product() {
    fn attend<T: Tensor>(x: &T, scale: &T) -> Result<T> {
        x.try_mul(scale)?.matmul(x.transpose()?.try_mul(scale)?)?.softmax(-1)?.matmul(x)
    }
    let (x, scale) = (wave(&[3, 20]), Array::from(0.5f32));
    rewrites_to!([x, scale] => attend(x, scale), ["Transpose", "Attention"]);
    let (x, scale) = (x.try_mul(1e19).unwrap(), Array::from(1e-18f32));
    assert!(attend(&x, &scale).unwrap().to_vec::<f32>().unwrap().iter().all(|it| it.is_finite()));
    rewrites_to!([x, scale] => attend(x, scale), ["Mul", "Transpose", "Mul", "MatMul", "Softmax", "MatMul"]);
}

#[test]
fn paired_arithmetic_rounds_as_single_steps_do() {
    let (a, b, c) = (wave(&[3, 50]), wave(&[50]), wave(&[3, 1]));
    let funcs = [Func::Add, Func::Sub, Func::Mul];
    for (inner, outer) in funcs.into_iter().flat_map(|inner| funcs.map(|outer| (inner, outer))) {
        let (b, c) = (b.broadcast_to([3, 50]).unwrap(), c.broadcast_to([3, 50]).unwrap());
        let case = case!([a, b, c] => {
            let forward = apply(Map::func(outer), &[&apply(Map::func(inner), &[a, b])?[0], c])?;
            apply(Map::func(outer), &[c, &apply(Map::func(inner), &[b, &forward[0]])?[0]])
        });
        case.check(&(case.eager)(case.inputs).unwrap(), Tolerance::EXACT);
    }
}

#[test]
fn a_gather_of_one_constant_position_is_a_view() {
    let (x, last) = (wave(&[2, 3, 4]), Array::scalar(-1, DType::I32).unwrap());
    for axis in -3..3 {
        rewrites_to!([x, last] => x.take(last, axis), ["Pick"]);
    }
    let several = last.reshape(1).unwrap();
    rewrites_to!([x, several] => x.take(several, 1), ["Gather"]);
}
