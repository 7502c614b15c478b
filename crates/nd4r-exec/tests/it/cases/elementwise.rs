//! Element-wise functions and operators. Expected values are NumPy's, or a naive loop's.

use nd4r_array::{Array, Complex64, DType, Element, Layout, Result, Tolerance, prelude::*};
use nd4r_ops::{
    Op, Registry,
    elementwise::{Constant, Expr, Map},
};

use crate::harness::apply;

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

fn list<T: Element, const N: usize>(values: [T; N]) -> Array {
    Array::from_slice(&values, &[N]).unwrap()
}

fn table<T: Element>(shape: &[usize], element: impl FnMut(&[usize]) -> T) -> Array {
    Array::from_fn(shape, element).unwrap()
}

#[test]
fn operands_broadcast_and_promote() {
    let a = table(&[2, 37, 5], |at| (at[0] * 100 + at[1] * 3 + at[2]) as u8);
    let b = table(&[37, 1], |at| -(at[0] as i8));
    check!([a, b] => a.try_add(b), table(&[2, 37, 5], |at| (at[0] * 100 + at[1] * 2 + at[2]) as i16));
    let (empty, one) = (Array::zeros(&[0, 3], DType::F32).unwrap(), list([1f32]));
    check!([empty, one] => empty.try_mul(one), empty);
    let three = list([1, 2, 3]);
    refuse!([a, three] => a.try_add(three), "[3]");
}

#[test]
fn result_types_are_numpys() {
    use DType::*;
    let of = |dtype| Array::zeros(&[1], dtype).unwrap();
    for (result, expected) in [
        (of(F32).try_mul(0.5), F32),
        (of(U8).try_add(0.5), F64),
        (of(Bool).try_add(1), I64),
        (of(I8).try_div(of(I8)), F64),
        (of(U64).try_add(of(I8)), F64),
        (of(Bool).floor_divide(of(Bool)), I8),
        (of(I16).exp(), F32),
        (of(I8).arctan2(of(U8)), F16),
        (of(I32).floor(), I32),
        (of(I32).rint(), F64),
        (of(C64).abs(), F32),
        (of(F32).try_add(Complex64::I), C64),
    ] {
        assert_eq!(result.unwrap().dtype(), expected);
    }
    let (bytes, flags, floats) = (of(U8), of(Bool), of(F32));
    refuse!([bytes] => bytes.try_sub(-1), "-1 is out of range for uint8");
    refuse!([bytes] => bytes.cast(I32)?.pow(-1), "negative power");
    refuse!([flags] => flags.try_neg(), "Neg is not defined for bool");
    refuse!([floats] => floats.try_shl(1), "Shl is not defined for float32");
    refuse!([bytes, floats] => apply(Map::func(Func::Add), &[bytes, floats]), "one type");
}

#[test]
fn integers_wrap_and_divide_by_zero() {
    for dtype in [DType::I8, DType::I16, DType::I32, DType::I64] {
        let least = *dtype.integer_range().unwrap().start() as i64;
        let typed = |values: [i64; 6]| list(values).to_dtype(dtype).unwrap();
        let (a, b) = (typed([7, -7, 7, -7, 5, least]), typed([2, 2, -2, -2, 0, -1]));
        check!([a, b] => a.floor_divide(b), typed([3, -4, -4, 3, 0, least]));
        check!([a, b] => a.trunc_divide(b), typed([3, -3, -3, 3, 0, least]));
        check!([a, b] => Ok((a % b, a.fmod(b)?)), (typed([1, 1, -1, -1, 0, 0]), typed([1, -1, 1, -1, 0, 0])));
        check!([a, b] => Ok((a << b, a >> b)), (typed([28, -28, 0, 0, 5, 0]), typed([1, -2, 0, -1, 5, -1])));
        check!([a, b] => Ok((a.abs()?, a.pow(b)?)), (typed([7, 7, 7, 7, 5, least]), typed([49, 49, 0, 0, 1, 0])));
    }
}

#[test]
fn integer_comparisons_are_exact() {
    let (signed, unsigned) = (list([-1, i64::MAX, i64::MAX - 1]), list([u64::MAX, 1 << 63, (1 << 63) - 2]));
    check!([signed, unsigned] => signed.less(unsigned), list([true, true, false]));
    check!([signed, unsigned] => unsigned.equal(signed), list([false, false, true]));
    check!([unsigned] => unsigned.greater(-1), list([true; 3]));
}

#[test]
fn floats_keep_their_edge_cases() {
    let (a, b) = (list([1.0, -5.5, NAN, 2.0, INF]), list([0.1, 2.0, 1.0, NAN, INF]));
    check!([a, b] => a.floor_divide(b), list([9.0, -3.0, NAN, NAN, NAN]));
    check!([a, b] => Ok((a.minimum(b)?, a.fmax(b)?)), (list([0.1, -5.5, NAN, NAN, INF]), list([1.0, 2.0, 1.0, 2.0, INF])));
    check!([a] => Ok((a.relu()?, a.clip(-1, 1.5)?)), (list([1.0, 0.0, NAN, 2.0, INF]), list([1.0, -1.0, NAN, 1.5, 1.5])));
    check!([a] => a.nan_to_num(), list([1.0, -5.5, 0.0, 2.0, f64::MAX]));
    check!([a, b] => a.isclose(b, 0.0, 1.0), list([true, false, false, false, true]));
    let x = list([0.125, 2.5, -1234.5]);
    check!([x] => Ok([x.round(0)?, x.round(2)?, x.round(-2)?]), [list([0.0, 2.0, -1234.0]), list([0.12, 2.5, -1234.5]), list([0.0, 0.0, -1200.0])]);
    let x = list([4.0, 0.25]);
    check!([x] => Ok([x.pow(0.5)?, x.pow(-1)?, x.pow(3)?]), [list([2.0, 0.5]), list([0.25, 4.0]), list([64.0, 0.015625])]);
}

#[test]
fn a_half_precision_chain_rounds_after_each_function() {
    for (dtype, large) in [(DType::F16, 2048.0), (DType::BF16, 256.0)] {
        let x = list([large, 1.0]).to_dtype(dtype).unwrap();
        check!([x] => Ok(x + 1.0 - x), list([0.0, 1.0]).to_dtype(dtype).unwrap());
    }
}

#[test]
fn complex_functions_take_the_side_of_a_cut_from_the_sign_of_zero() {
    use std::f64::consts::{FRAC_PI_2, LN_2, PI};
    let (z, close) =
        (list([Complex64::new(-4.0, 0.0), Complex64::new(-4.0, -0.0)]), Tolerance::new(1e-15, 1e-15));
    let conjugates = |re, im| list([Complex64::new(re, im), Complex64::new(re, -im)]);
    check!([z] => z.sqrt(), conjugates(0.0, 2.0));
    check!([z] => z.log(), conjugates(2.0 * LN_2, PI), close);
    check!([z] => z.arcsin(), conjugates(-FRAC_PI_2, 4f64.acosh()), close);
    check!([z] => z.arctanh(), conjugates((-0.25f64).atanh(), FRAC_PI_2), close);
    check!([z] => z.angle(), list([PI, -PI]), close);
}

#[test]
fn activations_follow_their_definitions() {
    let x = table(&[81], |at| at[0] as f32 / 4.0 - 10.0);
    let each = |f: fn(f64) -> f64| table(&[81], |at| f(at[0] as f64 / 4.0 - 10.0) as f32);
    let close = Tolerance::new(1e-6, 1e-6);
    check!([x] => x.silu(), each(|x| x / (1.0 + (-x).exp())), close);
    check!([x] => x.softplus(), each(|x| x.exp().ln_1p()), close);
    check!([x] => x.elu(2.0), each(|x| if x < 0.0 { 2.0 * x.exp_m1() } else { x }), close);
    check!([x] => x.hard_swish(), each(|x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)), close);
    check!([x] => x.gelu_tanh(), each(|x| x / 2.0 * (1.0 + (0.7978845608 * (x + 0.044715 * x.powi(3))).tanh())), close);
    let x = list([-10f32, -1.0, 0.0, 2.0]);
    check!([x] => x.gelu(), list([0f32, -0.15865526, 0.0, 1.9544997]), close);
}

#[test]
fn results_follow_the_axis_order_of_the_inputs() {
    let (shape, ones) = ([2, 3, 4, 5], |shape: &[usize]| Array::ones(shape, DType::F32).unwrap());
    let channels_last = ones(&shape).with_layout(Layout::dense(&shape, &[0, 2, 3, 1]).unwrap()).unwrap();
    assert_eq!((ones(&[3, 1, 1]) * &channels_last).strides(), channels_last.strides());
    assert!((&channels_last + &ones(&shape)).layout().is_contiguous());
}

#[test]
fn one_generic_function_runs_and_traces() {
    fn blend<T: Arithmetic>(a: &T, b: &T) -> Result<T>
    where
        for<'a> &'a T: Operators<T>,
    {
        Ok(-(a * b + 1) / 2.0 - a)
    }
    let (a, b) = (list([1f32, 2.0]), list([3f32, 4.0]));
    check!([a, b] => blend(a, b), list([-3f32, -6.5]));
    check!([a] => (10.0 - a).sqrt()?.floor(), list([3f32, 2.0]));
}

#[test]
fn an_operator_reuses_only_a_buffer_that_nothing_else_holds() {
    let (a, b) = (list([1f32, 2.0]), list([10f32, 20.0]));
    let shared = a.clone() + &b;
    assert_eq!((&a, &shared), (&list([1f32, 2.0]), &list([11f32, 22.0])));
    let address = shared.bytes().as_ptr();
    let reused = -(&b - shared) * 2;
    assert_eq!((reused.bytes().as_ptr(), &reused), (address, &list([2f32, 4.0])));
    assert_eq!(list([1f32]) + &b, list([11f32, 21.0]));
}

#[test]
fn a_long_stepped_view_is_updated_and_its_gaps_are_not() {
    const LEN: usize = 20_011;
    let (mut x, y) = (table(&[LEN, 3], |at| (3 * at[0] + at[1]) as i32), table(&[LEN], |at| at[0] as i32));
    let mut column = x.view_mut().unwrap().with_layout(Layout::new(&[LEN], &[3], 1).unwrap()).unwrap();
    column -= &y;
    assert_eq!(x, table(&[LEN, 3], |at| (if at[1] == 1 { 2 } else { 3 } * at[0] + at[1]) as i32));
}

#[test]
fn updates_convert_within_a_kind() {
    let mut x = list([1f32, 2.0, 3.0, 4.0]);
    let before = x.clone();
    x *= list([2f64]);
    let mut odd = x.view_mut().unwrap().with_layout(Layout::new(&[2], &[2], 1).unwrap()).unwrap();
    odd -= 1;
    assert_eq!((&x, &before), (&list([2f32, 3.0, 6.0, 7.0]), &list([1f32, 2.0, 3.0, 4.0])));
    x.assign_func(Func::Max, &[&before, &2.5]).unwrap();
    assert_eq!(x, list([2.5f32, 2.5, 3.0, 4.0]));

    let mut whole = list([1, 2]);
    let refusal = whole.update(Func::Div, &[&2]).unwrap_err().to_string();
    assert_eq!(refusal, "cannot store the float64 result of Div in an array of int32");
    assert!(
        whole.update(Func::Add, &[&table(&[2, 2], |_| 1)]).is_err() && whole.update(Func::Add, &[]).is_err()
    );
    assert_eq!(whole, list([1, 2]));
}

#[test]
#[should_panic(expected = "300 is out of range for uint8")]
fn an_operator_panics_with_the_message() {
    let _ = list([1u8]) + 300;
}

#[test]
fn expressions_are_spliced_and_recognised() {
    let bound = |value: f64| Constant::new(value, DType::F32);
    let cap = Expr::func(Func::Min).with_constant(0, bound(6.0));
    let mut expr = Expr::default();
    let x = expr.input(0);
    let (unused, positive) = (expr.apply(Func::Exp, &[x]), expr.splice(&Expr::func(Func::Relu), &[x]));
    let capped = expr.splice(&cap, &positive);
    let relu6 = expr.clone().returning(&capped).pruned();
    assert_eq!((relu6.to_string().as_str(), relu6.as_clamp()), ("Relu+Min", Some((0.0, 6.0))));
    assert_eq!(expr.clone().returning(&[unused]).as_clamp(), None);

    let (map, input) = (Map { expr: expr.returning(&[capped[0], x, capped[0]]) }, list([-1f32, 3.0, 9.0]));
    let clamped = list([0f32, 3.0, 6.0]);
    check!([input] => apply(map.clone(), &[input]), [clamped.clone(), input.clone(), clamped.clone()]);
}

#[test]
fn a_malformed_expression_is_refused() {
    let good = serde_json::to_string(&Map::func(Func::Neg)).unwrap();
    let types = |text: &str| -> nd4r_ops::Result<_> {
        let op: std::sync::Arc<dyn Op> =
            Registry::standard().build("Map", &mut serde_json::Deserializer::from_str(text))?;
        op.types(&[DType::F32])
    };
    assert_eq!(types(&good).unwrap()[..], [DType::F32]);
    for (from, to) in
        [("[0,0,0]", "[1,0,0]"), (r#""Input":0"#, r#""Input":9"#), ("[1]", "[2]"), ("[1]", "[]")]
    {
        assert!(types(&good.replace(from, to)).is_err(), "{from} to {to} in {good}");
    }
}
