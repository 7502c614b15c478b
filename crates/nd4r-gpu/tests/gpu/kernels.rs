//! Shaders against the CPU's kernels, where the table of cases is too small to reach a path or runs in `float64`.

use nd4r_array::{Array, DType, Result, Tolerance, prelude::*};
use nd4r_exec::{Given, Program};
use nd4r_graph::{Builder, Value};
use nd4r_ops::{
    elementwise::{Expr, Func, Map},
    reduction::Softmax,
    window::Window,
};

use crate::{
    harness::{agree, apply, run},
    options,
};

/// Every step must run on the device.
#[track_caller]
fn against_cpu(inputs: &[&Array], tolerance: Tolerance, body: impl Fn(&[Value]) -> Result<Vec<Value>>) {
    let (builder, inputs) = (Builder::new(), Vec::from_iter(inputs.iter().map(|&input| input.clone())));
    let declare = |(at, it): (usize, &Array)| builder.input(&at.to_string(), it.dtype(), it.shape()).unwrap();
    let outputs = body(&Vec::from_iter(inputs.iter().enumerate().map(declare))).unwrap();
    let graph = builder.finish(outputs.into_iter().enumerate().map(|(at, it)| (at.to_string(), it))).unwrap();
    let [on_cpu, on_gpu] =
        [Default::default(), options()].map(|it| Program::compile_with(graph.clone(), it).unwrap());
    let steps = on_gpu.estimate(Given::NONE).unwrap().steps;
    assert!(steps.iter().all(|step| step.on_device), "{steps:?}");
    let [expected, found] = [on_cpu, on_gpu].map(|program| run(&mut program.runner(), &inputs).unwrap());
    agree(&found, &expected, tolerance).unwrap_or_else(|error| panic!("{error}\n{steps:?}"));
}

/// Whole numbers from -3 to 3, whose sums are exact in any order.
pub fn small(shape: &[usize]) -> Array {
    let values = (0..shape.iter().product::<usize>()).map(|at| (at * at / 5 % 7) as f32 - 3.0);
    Array::from_vec(values.collect(), shape).unwrap()
}

/// Each function of each pair of values. A few go into one shader, since compiling takes most of the time.
fn functions(values: &Array, funcs: &[Func], tolerance: Tolerance) {
    let (a, b) = (values.expand_dims(1).unwrap(), values);
    for funcs in funcs.chunks(6) {
        let mut expr = Expr::default();
        let operands = [expr.input(0), expr.input(1), expr.input(0)];
        let results = Vec::from_iter(funcs.iter().map(|&func| expr.apply(func, &operands[..func.arity()])));
        let expr = expr.returning(&results);
        against_cpu(&[&a, b], tolerance, |x| apply(Map { expr: expr.clone() }, &[&x[0], &x[1]]));
    }
}

fn floats() -> Array {
    let sizes =
        [0.0, 1e-15, 3e-4, 0.3, 0.5, 0.8, 1.0, 1.5, 2.5, 3.5, 9.0, 21.0, 80.0, 300.0, 70_000.0, 3e9, 1e19];
    let values = sizes.into_iter().chain([f32::INFINITY]).flat_map(|size| [size, -size]).chain([f32::NAN]);
    Array::from_vec(values.collect(), &[37]).unwrap()
}

#[test]
fn float_functions_have_the_cpus_edge_cases() {
    use Func::*;
    let exact = [
        Neg,
        Abs,
        Sign,
        Floor,
        Ceil,
        Trunc,
        Rint,
        Relu,
        IsNan,
        IsInf,
        IsFinite,
        SignBit,
        Add,
        Sub,
        Mul,
        Min,
        Max,
        Fmin,
        Fmax,
        CopySign,
        Equal,
        NotEqual,
        Less,
        LessEqual,
        Greater,
        GreaterEqual,
        Clip,
    ];
    functions(&floats(), &exact, Tolerance::EXACT);
    let rounded = [
        Square, Reciprocal, Sqrt, Div, Exp, Exp2, Expm1, Log, Log2, Log1p, Sin, Cos, Tanh, Erf, Sigmoid,
        Silu, Gelu,
    ];
    // Subnormal results may be flushed to zero.
    functions(&floats(), &rounded, Tolerance::new(2e-6, 1e-37));
    // At -9 its exponent is -66, and one rounding of that is 8e-6 of the result.
    functions(&floats(), &[GeluTanh], Tolerance::new(2e-5, 1e-37));
    functions(&floats(), &[LogAddExp], Tolerance::new(1e-6, 1e-7));
    for dtype in [DType::F16, DType::BF16] {
        functions(&floats().to_dtype(dtype).unwrap(), &[Add, Mul, Max], Tolerance::EXACT);
    }
}

fn integers(dtype: DType) -> Array {
    let values =
        [0, 1, -1, 2, -3, 7, 31, 64, 127, -128, 40_000, i32::MAX.into(), i32::MIN.into(), 1 << 40, i64::MIN];
    Array::from_slice(&values, &[15]).unwrap().to_dtype(dtype).unwrap()
}

#[test]
fn integers_wrap_and_keep_all_their_bits() {
    use Func::*;
    let funcs = [Neg, Abs, Sign, Not, Add, Mul, Div, FloorDiv, Rem, Fmod, Min, Xor, Shl, Shr, Less, Clip];
    for dtype in [DType::I8, DType::U16, DType::I32, DType::U32, DType::I64] {
        functions(&integers(dtype), &funcs, Tolerance::EXACT);
    }
}

#[test]
fn casts_saturate_and_round_as_on_the_cpu() {
    use DType::*;
    let tiny =
        Array::from_slice(&[6e-8f32, 2.9e-8, -3e-6, 65_519.0, 65_520.0, 2049.0, 2051.0], &[7]).unwrap();
    for x in
        [concat([&floats(), &tiny], 0).unwrap(), integers(I64), integers(U32), integers(I8), integers(F16)]
    {
        let targets = [Bool, U8, I16, I32, U32, I64, F16, BF16, F32];
        against_cpu(&[&x], Tolerance::EXACT, |x| targets.iter().map(|&dtype| x[0].cast(dtype)).collect());
    }
}

#[test]
fn products_take_every_block_and_split_their_depth() {
    for [rows, depth, columns] in [[2047, 5, 2044], [32_769, 8, 3], [70, 300, 68], [1, 9001, 5]] {
        let (a, b, bias) = (small(&[rows, depth]), small(&[depth, columns]), small(&[columns]));
        against_cpu(&[&a, &b, &bias], Tolerance::EXACT, |x| {
            Ok(vec![x[0].matmul(&x[1])?.try_add(&x[2])?.abs()?])
        });
    }
}

#[test]
fn windows_move_in_three_dimensions() {
    let (x, weights, depthwise) =
        (small(&[2, 8, 5, 6, 7]), small(&[12, 4, 2, 3, 3]), small(&[8, 1, 3, 2, 3]));
    let window = || Window { dilations: [1, 2, 1].as_slice().into(), ..Window::new(&[2, 1, 2], &[1, 2, 0]) };
    against_cpu(&[&x, &weights, &depthwise], Tolerance::new(1e-6, 0.0), |x| {
        let pooled = x[0].average_pool(&[2, 3, 3], window())?;
        Ok(vec![x[0].grouped_conv(&x[1], window(), 2)?, x[0].grouped_conv(&x[2], window(), 8)?, pooled])
    });
}

#[test]
fn long_runs_are_reduced_in_parts() {
    let x = small(&[40_001, 6]).try_add(0.1).unwrap();
    against_cpu(&[&x], Tolerance::new(1e-5, 0.0), |x| {
        let x = &x[0];
        Ok(vec![x.sum(..)?, x.try_mul(x)?.mean(0)?, x.argmax(0)?, x.softmax(0)?, x.max(1)?])
    });
}

#[test]
fn a_log_probability_near_zero_keeps_its_digits() {
    let x = Array::from_slice(&[0f32, -18.0, -20.0, 3.0, 3.0, -1.0], &[2, 3]).unwrap();
    against_cpu(&[&x], Tolerance::new(1e-5, 0.0), |x| apply(Softmax { axis: 1, log: true }, &[&x[0]]));
}

#[test]
fn more_workgroups_than_one_axis_of_a_dispatch_has() {
    let x = Array::from_fn(&[4099, 1], |at| at[0] as u32).unwrap();
    against_cpu(&[&x], Tolerance::EXACT, |x| Ok(vec![x[0].try_mul(x[0].transpose()?.narrow(1, 0, 2051)?)?]));
}
