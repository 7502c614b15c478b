//! Dense or sparse: whichever kernel the costs choose gives the plain answer. Elements are small integers, so
//! every order of summing is exact.

use nd4r_array::{Array, Csr, DType, Tolerance, evaluate, prelude::*};
use nd4r_exec::{Options, Program};
use nd4r_graph::{Builder, Dim, Value};
use nd4r_ops::{
    Context,
    contraction::{Epilogue, PrunedMatMul},
    cost::Costs,
    numeric::SparseMatMul,
};

use crate::{
    harness::{CPUS, agree, run},
    support::Test,
};

/// About one element in `every` is not zero.
fn thinned(shape: &[usize], every: u32, dtype: DType) -> Array {
    let mut state = shape.iter().sum::<usize>() as u32;
    let next = |_: &[usize]| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        if (state >> 8).is_multiple_of(every) { [-2, -1, 1, 3][(state >> 30) as usize] } else { 0 }
    };
    Array::from_fn(shape, next).unwrap().to_dtype(dtype).unwrap()
}

/// With an infinity of each sign and a NaN, where it is large enough to leave some results finite.
fn spoilt(array: &Array) -> Array {
    let mut values = array.to_dtype(DType::F64).unwrap().to_vec::<f64>().unwrap();
    let len = values.len();
    (values[0], values[len / 2]) = (f64::INFINITY, f64::NEG_INFINITY);
    values[len - 1] = if len > 100 { f64::NAN } else { 1.0 };
    Array::from_vec(values, array.shape()).unwrap().to_dtype(array.dtype()).unwrap()
}

/// The triple loop over matrices. With `stored_only`, the zeros of `a` take no part.
fn naive(a: &Array, b: &Array, stored_only: bool) -> Array {
    let values = |array: &Array| array.to_dtype(DType::F64).unwrap().to_vec::<f64>().unwrap();
    let (left, right, &[depth, columns]) = (values(a), values(b), b.shape()) else {
        panic!("expected matrices")
    };
    let sum = |at: &[usize]| -> f64 {
        let pairs = (0..depth).map(|k| (left[at[0] * depth + k], right[k * columns + at[1]]));
        pairs.filter(|pair| !stored_only || pair.0 != 0.0).map(|(a, b)| a * b).sum()
    };
    Array::from_fn(&[a.shape()[0], columns], sum).unwrap().to_dtype(a.dtype()).unwrap()
}

fn compile(like: &Array, options: Options, body: impl Fn(Value) -> nd4r_array::Result<Value>) -> Program {
    let builder = Builder::new();
    let dims: Vec<_> = like.shape().iter().map(|&size| Dim::from(size)).collect();
    let y = body(builder.input("x", like.dtype(), dims).unwrap()).unwrap();
    Program::compile_with(builder.finish([("y", y)]).unwrap(), options).unwrap()
}

fn is_pruned(program: &Program) -> bool {
    program.graph().to_string().contains("PrunedMatMul")
}

/// Runs with the sparse kernels forced and with the dense ones, on every instruction set and thread count.
#[track_caller]
fn expect(x: &Array, body: impl Fn(Value) -> nd4r_array::Result<Value>, expected: Array, prunes: bool) {
    let sparse = Costs::forcing_threads_and_sparse();
    for (costs, pruned) in [(sparse.clone(), prunes), (sparse.forcing_dense(), false)] {
        for cpu in CPUS.iter().flatten() {
            let options = Options { cpu: cpu.clone(), costs: costs.clone().into(), ..Options::default() };
            let program = compile(x, options, &body);
            assert_eq!(is_pruned(&program), pruned, "{}", program.graph());
            let found = run(&mut program.runner(), std::slice::from_ref(x));
            let outcome =
                found.and_then(|found| agree(&found, std::slice::from_ref(&expected), Tolerance::EXACT));
            assert_eq!(outcome, Ok(()), "{:?} on {cpu}, pruned: {pruned}", x.shape());
        }
    }
}

#[test]
fn pruned_weights_spread_nan_and_infinity_as_dense_ones_do() -> Test {
    for (dtype, [rows, depth, columns]) in [
        (DType::F32, [1, 40, 23]),
        (DType::F32, [139, 19, 35]),
        (DType::F64, [7, 33, 9]),
        (DType::F32, [65, 8, 3]),
    ] {
        let (weights, x) = (thinned(&[depth, columns], 4, dtype), thinned(&[rows, depth], 1, dtype));
        let by_columns = weights.transpose()?.to_contiguous()?.transpose()?;
        for (weights, x) in [(&weights, x.clone()), (&by_columns, spoilt(&x)), (&spoilt(&weights), x.clone())]
        {
            let expected = naive(&x, weights, false);
            expect(&x, |x| x.matmul(weights), expected.clone(), true);
            let (weights, x) = (weights.transpose()?, x.transpose()?);
            expect(&x, |x| x.builder().constant(weights.clone()).matmul(&x), expected.transpose()?, true);
        }
    }
    Ok(())
}

#[test]
fn pruned_weights_take_batches_vectors_and_epilogues() -> Test {
    let (weights, x) = (thinned(&[12, 12], 5, DType::F32), thinned(&[3, 12, 12], 1, DType::F32));
    let (bias, rows) = (thinned(&[12], 1, DType::F32), x.reshape([36, 12])?);
    let layer = naive(&rows, &weights, false).try_add(&bias)?.relu()?.reshape([3, 12, 12])?;
    expect(&x, |x| x.matmul(&weights)?.try_add(&bias)?.relu(), layer, true);

    let left = |x: Value| x.builder().constant(weights.clone()).matmul(&x)?.try_add(&bias);
    let columns = naive(&x.swapaxes(1, 2)?.reshape([36, 12])?, &weights.transpose()?, false);
    expect(&x, left, columns.reshape([3, 12, 12])?.swapaxes(1, 2)?.try_add(&bias)?, true);
    expect(&bias, left, naive(&weights, &bias.reshape([12, 1])?, false).ravel()?.try_add(&bias)?, true);

    let (nothing, x) = (Array::zeros(&[12, 12], DType::F32)?, spoilt(&rows));
    expect(&x, |x| x.matmul(&nothing), naive(&x, &nothing, false), true);
    let none = Array::zeros(&[0, 12], DType::F32)?;
    expect(&none, |x| x.matmul(&weights), none.clone(), false);
    Ok(())
}

#[test]
fn the_built_in_costs_prune_only_weights_that_are_mostly_zero() {
    let x = thinned(&[1, 512], 1, DType::F32);
    for (every, pruned) in [(1, false), (2, false), (100, true)] {
        let weights = thinned(&[512, 512], every, DType::F32);
        assert_eq!(
            is_pruned(&compile(&x, Options::default(), |x| x.matmul(&weights))),
            pruned,
            "1 in {every}"
        );
    }
}

#[test]
fn a_sparse_matrix_on_the_dense_kernel_spreads_nothing() -> Test {
    for (dtype, width) in [(DType::F32, 1), (DType::F32, 37), (DType::F64, 5)] {
        let (dense, x) = (thinned(&[300, 21], 3, dtype), thinned(&[21, width], 1, dtype));
        let matrix = Csr::from_dense(&dense)?;
        for x in [spoilt(&x), x] {
            expect(&x, |x| matrix.matmul(&x), naive(&dense, &x, true), false);
        }
    }
    Ok(())
}

#[test]
fn malformed_matrices_are_refused_by_either_kernel() -> Test {
    let sparse = Costs::forcing_threads_and_sparse();
    for costs in [sparse.clone().forcing_dense(), sparse] {
        let context = Context::with_costs(CPUS[0][1].clone(), costs.into());
        let (values, x) = (Array::from([1f32, 2.0]), Array::from([[1f32, 2.0], [3.0, 4.0]]));
        for (offsets, columns) in
            [([0i64, 1, 2], [0, 2]), ([0, 1, 3], [0, 1]), ([0, -1, 2], [0, 1]), ([0, 1, 2], [-1, 0])]
        {
            let (offsets, columns) = (Array::from(offsets), Array::from(columns));
            let outcome =
                evaluate(&SparseMatMul { columns: 2 }, &[&offsets, &columns, &values, &x], &context);
            assert!(outcome.unwrap_err().to_string().contains("out of range"));
        }
        let pruned =
            |shape, entries| PrunedMatMul { left: false, shape, entries, epilogue: Epilogue::default() };
        let packed = Array::from([0i64, 1, 2, 0, 7]);
        for (op, words) in [
            (pruned([2, 2], 2), "out of range"),
            (pruned([2, 2], usize::MAX), "is not the shape"),
            (pruned([0, 2], 2), "is not the shape"),
        ] {
            assert!(evaluate(&op, &[&x, &packed], &context).unwrap_err().to_string().contains(words));
        }
    }
    Ok(())
}
