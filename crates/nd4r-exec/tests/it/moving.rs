//! Slices that move and values that grow inside loops, against the same steps on arrays.

use nd4r_array::{Array, DType, Result, prelude::*};
use nd4r_exec::Program;
use nd4r_graph::{Builder, Dim};
use nd4r_ops::{
    Integers,
    generate::Range,
    movement::Slice,
    select::{Address, Combine, Scatter},
};

use crate::{
    harness::apply,
    support::{Test, expect, int, ints},
};

fn counting(shape: &[usize]) -> Array {
    Array::from_vec((1..=shape.iter().product::<usize>() as i64).collect(), shape).unwrap()
}

/// As ONNX writes it, with the bounds in vectors.
fn slice<T: Tensor>(x: &T, axis: i64, start: &T, end: &T) -> Result<T> {
    let op = Slice {
        starts: Integers::Input(1),
        ends: Integers::Input(2),
        axes: Some([axis].into()),
        steps: None,
    };
    Ok(apply(op, &[x, &start.expand_dims(0)?, &end.expand_dims(0)?])?.remove(0))
}

#[test]
fn a_slice_moves_past_both_ends_of_any_layout() -> Test {
    fn cycle<T: Tensor>(x: &T, axis: i64, i: &T, seen: &T) -> Result<T> {
        let start = i.try_mul(2)?.try_sub(9)?;
        concat([seen, &slice(x, axis, &start, &start.try_add(3)?)?.ravel()?], 0)
    }
    let x = counting(&[5, 7]);
    for (x, axis) in
        [(x.clone(), 0), (x.clone(), -1), (x.flip([0, 1])?, 1), (x.transpose()?, 0), (x.narrow(1, 0, 0)?, 0)]
    {
        let builder = Builder::new();
        let input = builder.input("x", DType::I64, [Dim::named("a"), Dim::named("b")])?;
        let first = ints(&[0], &[1]);
        let [seen] = builder.repeat("windows", 10, [builder.constant(first.clone())], |i, [seen]| {
            Ok([cycle(&input, axis, &i, &seen)?])
        })?;
        let expected = (0..10).try_fold(first, |seen, i| cycle(&x, axis, &int(i), &seen))?;
        expect(&builder.finish([("seen", seen)])?, &[x], &[expected])?;
    }
    Ok(())
}

#[test]
fn a_window_is_written_back_by_a_range() -> Test {
    fn cycle<T: Tensor>(i: &T, total: &T, [one, width]: [&T; 2]) -> Result<T> {
        let (start, scatter) = (
            i.try_mul(2)?,
            Scatter { at: Address::Points { batch: 0 }, combine: Combine::Replace, exact: false },
        );
        let end = start.try_add(width)?;
        let places = apply(Range { dtype: DType::I64 }, &[&start, &end, one])?[0].expand_dims(1)?;
        Ok(apply(scatter, &[total, &slice(total, 0, &start, &end)?.try_mul(3)?, &places])?.remove(0))
    }
    let (builder, x) = (Builder::new(), counting(&[12]));
    let (one, width) = (builder.constant(int(1)), builder.input("width", DType::I64, [0usize; 0])?);
    let input = builder.input("x", DType::I64, [12])?;
    let [total] =
        builder.repeat("frames", 5, [input], |i, [total]| Ok([cycle(&i, &total, [&one, &width])?]))?;
    let graph = builder.finish([("total", total)])?;
    for width in [4, 1, 0].map(int) {
        let expected = (0..5).try_fold(x.clone(), |total, i| cycle(&int(i), &total, [&int(1), &width]))?;
        expect(&graph, &[width, x.clone()], &[expected])?;
    }
    let text = Program::compile(graph)?.graph().to_string();
    assert!(text.find("Range") < text.find("cycle"), "{text}");
    Ok(())
}

#[test]
fn a_value_grows_along_any_axis_while_its_earlier_self_is_in_use() -> Test {
    fn cycle<T: Tensor>(axis: isize, keeps: bool, i: &T, [cache, other]: [T; 2]) -> Result<[T; 2]> {
        let grown = concat([&cache, &cache.narrow(axis, -1, i64::MAX)?.try_add(i)?], axis)?;
        Ok([grown.clone(), if keeps { cache } else { other.try_add(grown.sum(..)?)? }])
    }
    for (axis, keeps) in [0, 1, -1].into_iter().flat_map(|axis| [(axis, false), (axis, true)]) {
        let (builder, x) = (Builder::new(), counting(&[2, 3, 4]));
        let input = builder.input("x", DType::I64, x.shape())?;
        let [cache, other] = builder
            .repeat("grow", 40, [input.clone(), input], |i, carried| Ok(cycle(axis, keeps, &i, carried)?))?;
        let expected =
            (0..40).try_fold([x.clone(), x.clone()], |carried, i| cycle(axis, keeps, &int(i), carried))?;
        expect(&builder.finish([("cache", cache), ("other", other)])?, &[x], &expected)?;
    }
    Ok(())
}

#[test]
fn a_body_that_reads_a_rank_may_not_change_it() -> Test {
    let looped = |reads: bool| {
        let builder = Builder::new();
        let x = builder.input("x", DType::I64, [3])?;
        builder.repeat("grow", 2, [x], |_, [x]| {
            Ok([x.expand_dims(if reads { x.ndim()? as isize } else { -1 })?])
        })
    };
    assert!(looped(false).is_ok() && looped(true).unwrap_err().to_string().contains("from 1 axes to 2"));
    Ok(())
}
