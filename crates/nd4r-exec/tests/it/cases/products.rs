//! Products, their epilogues and einsum. Elements are small integers, so every order of summing is exact.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_ops::{
    contraction::{Epilogue, MatMul},
    elementwise::{Expr, Func, Map},
};

use crate::harness::apply;

/// Integers from -3 to 3, in no order that lines up with an axis.
pub fn small(shape: &[usize], dtype: DType) -> Array {
    let mut state = shape.iter().sum::<usize>() as u32;
    let next = |_: &[usize]| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 16) as i32 % 7 - 3
    };
    Array::from_fn(shape, next).unwrap().to_dtype(dtype).unwrap()
}

/// Einsum by its definition, for explicit subscripts of lowercase letters.
fn naive(subscripts: &str, operands: &[&Array]) -> Array {
    let (terms, output) = subscripts.split_once("->").unwrap();
    let letters = |term: &str| term.bytes().map(|letter| usize::from(letter - b'a')).collect::<Vec<_>>();
    let (terms, output, mut sizes) =
        (terms.split(',').map(letters).collect::<Vec<_>>(), letters(output), [1; 26]);
    for (&letter, &size) in
        terms.iter().zip(operands).flat_map(|(term, operand)| term.iter().zip(operand.shape()))
    {
        sizes[letter] = if size == 1 { sizes[letter] } else { size };
    }
    let values: Vec<Vec<f64>> =
        operands.iter().map(|it| it.to_dtype(DType::F64).unwrap().to_vec().unwrap()).collect();
    let shape: Vec<usize> = output.iter().map(|&letter| sizes[letter]).collect();
    let (mut sums, mut index) = (vec![0.0; shape.iter().product()], [0; 26]);
    for _ in 0..sizes.iter().product() {
        let at = |term: &[usize], shape: &[usize]| {
            term.iter().zip(shape).fold(0, |at, (&letter, &size)| at * size + index[letter] % size)
        };
        let factors = (0..terms.len()).map(|it| values[it][at(&terms[it], operands[it].shape())]);
        sums[at(&output, &shape)] += factors.product::<f64>();
        if let Some(letter) = (0..26).find(|&letter| index[letter] + 1 < sizes[letter]) {
            index[letter] += 1;
            index[..letter].fill(0);
        }
    }
    let dtype = operands.iter().map(|operand| operand.dtype()).fold(DType::Bool, DType::promote);
    Array::from_vec(sums, &shape).unwrap().to_dtype(dtype).unwrap()
}

#[test]
fn matmul_takes_vectors_and_broadcasts_batches() {
    let cases: [(&str, &[usize], &[usize]); 13] = [
        ("ik,kj->ij", &[7, 9], &[9, 32]),
        ("k,k->", &[9000], &[9000]),
        ("k,k->", &[37], &[37]),
        ("ik,k->i", &[9, 20], &[20]),
        ("k,kj->j", &[20], &[20, 33]),
        ("bik,k->bi", &[2, 3, 20], &[20]),
        ("k,bkj->bj", &[5], &[2, 5, 3]),
        ("ik,kj->ij", &[13, 5], &[5, 1]),
        ("bik,kj->bij", &[3, 17, 21], &[21, 40]),
        ("abik,bkj->abij", &[2, 1, 3, 4], &[5, 4, 6]),
        ("ik,abkj->abij", &[3, 4], &[1, 1, 4, 2]),
        ("ik,kj->ij", &[3, 0], &[0, 4]),
        ("bik,kj->bij", &[0, 3, 2], &[2, 4]),
    ];
    for (subscripts, left, right) in cases {
        let (a, b) = (small(left, DType::F32), small(right, DType::F32));
        check!([a, b] => a.matmul(b), naive(subscripts, &[&a, &b]));
    }
}

#[test]
fn matmul_serves_and_promotes_every_type() {
    for (left, right) in DType::ALL.map(|dtype| (dtype, dtype)).into_iter().chain([(DType::I8, DType::F32)]) {
        let (a, b) = (small(&[3, 5], DType::I8).abs().unwrap(), small(&[5, 4], DType::I8).abs().unwrap());
        let (a, b) = (a.to_dtype(left).unwrap(), b.to_dtype(right).unwrap());
        check!([a, b] => a.matmul(b), naive("ik,kj->ij", &[&a, &b]));
    }
    let large = Array::from_vec(vec![100i8, 100], &[2]).unwrap();
    check!([large] => large.matmul(large), Array::scalar(20_000 % 256, DType::I8).unwrap());
}

#[test]
fn an_epilogue_takes_any_broadcast() {
    let activations = [Expr::func(Func::Relu), Expr::func(Func::Square), Map::cast(DType::I32).expr];
    let addends: [&[usize]; 6] = [&[19], &[2, 7, 19], &[7, 1], &[], &[3, 1, 1, 19], &[1, 1, 7, 19]];
    for (number, shape) in addends.into_iter().enumerate() {
        for dtype in [DType::F32, [DType::F16, DType::I32][number % 2]] {
            let [a, b, c, d] = [&[2, 7, 5][..], &[5, 19], shape, &[19]].map(|shape| small(shape, dtype));
            let activation = &activations[number % 3];
            let sum = naive("bik,kj->bij", &[&a, &b]).try_add(&c).unwrap().try_add(&d).unwrap();
            let expected = apply(Map { expr: activation.clone() }, &[&sum]).unwrap();
            let op = MatMul { epilogue: Epilogue { addends: 2, activation: Some(activation.clone()) } };
            check!([a, b, c, d] => apply(op.clone(), &[a, b, c, d]), expected);
        }
    }
}

#[test]
fn the_other_products_pair_the_axes_that_numpy_does() {
    let [a, b, v, s] = [&[2, 3, 4][..], &[3, 4, 4], &[4], &[]].map(|shape| small(shape, DType::F64));
    check!([a, b] => a.dot(b), naive("abk,ckd->abcd", &[&a, &b]));
    check!([a, v] => a.dot(v), naive("abk,k->ab", &[&a, &v]));
    check!([a, s] => a.dot(s), naive("abc,->abc", &[&a, &s]));
    check!([a, b] => a.inner(b), naive("abk,cdk->abcd", &[&a, &b]));
    check!([a, b] => a.tensordot(b, [2, 1], [-1, 0]), naive("abc,bdc->ad", &[&a, &b]));
    check!([v, a] => v.outer(a), naive("i,abc->iabc", &[&v, &a]).reshape([4, 24]).unwrap());
    check!([v] => v.outer(&s), naive("i,->i", &[&v, &s]).reshape([4, 1]).unwrap());
    let z = Array::full(&[2, 3], nd4r_array::Scalar::Complex(1.0, 2.0), DType::C64).unwrap();
    check!([z] => z.vdot(z), Array::scalar(30, DType::C64).unwrap());
}

#[test]
fn einsum_follows_its_definition() {
    let cases: [(&str, &str, &[&[usize]]); 13] = [
        ("ji", "ji->ij", &[&[2, 3]]),
        ("ii", "ii->", &[&[3, 3]]),
        ("ijiki->ki", "ijiki->ki", &[&[2, 3, 2, 4, 2]]),
        ("i,i", "i,i->", &[&[5], &[5]]),
        ("i, j", "i,j->ij", &[&[2], &[3]]),
        ("ij,ji->i", "ij,ji->i", &[&[2, 3], &[3, 2]]),
        ("aij,kjb->ki", "aij,kjb->ki", &[&[2, 3, 4], &[5, 4, 2]]),
        ("bqhd,bkhd->bhqk", "bqhd,bkhd->bhqk", &[&[2, 3, 2, 4], &[2, 5, 2, 4]]),
        ("...ij,...jk", "abij,bjk->abik", &[&[2, 1, 3, 4], &[5, 4, 2]]),
        ("i...k,k->...i", "iabk,k->abi", &[&[2, 3, 2, 4], &[4]]),
        ("ijk,jkl->il", "ijk,jkl->il", &[&[2, 1, 4], &[3, 4, 5]]),
        ("ij,jk,kl,l", "ij,jk,kl,l->i", &[&[6, 5], &[5, 4], &[4, 3], &[3]]),
        ("ij,,jk->k", "ij,,jk->k", &[&[2, 0], &[], &[0, 3]]),
    ];
    for (subscripts, spelled_out, shapes) in cases {
        let [a, b, c, d] = [0, 1, 2, 3].map(|operand| small(shapes[operand % shapes.len()], DType::I16));
        let expected = naive(spelled_out, &[&a, &b, &c, &d][..shapes.len()]);
        check!([a, b, c, d] => einsum(subscripts, [a, b, c, d].into_iter().take(shapes.len())), expected);
    }
}

#[test]
fn bad_products_are_refused() {
    let [a, b, c, s] = [&[2, 3, 4][..], &[5, 6], &[3, 4, 2], &[]].map(|shape| small(shape, DType::F32));
    refuse!([a, b] => a.matmul(b), "cannot multiply [2, 3, 4] by [5, 6]: the inner sizes 4 and 5 differ");
    refuse!([a, c] => a.matmul(c), "[2] and [3] do not broadcast");
    refuse!([a, s] => a.matmul(s), "at least one axis");
    refuse!([a, b] => a.tensordot(b, 1, 0), "the sizes 3 and 5 differ");
    refuse!([a, b] => a.tensordot(b, [0, 1], 0), "cannot pair");
    for (subscripts, words) in [
        ("ij,jk", "describes 2 operands"),
        ("i", "has 2 axes"),
        ("i1", "found '1'"),
        ("ii", "sizes 5 and 6"),
        ("ij->k", "no operand has"),
        ("ij->ii", "repeats 'i'"),
        ("...i->i", "needs \"...\""),
    ] {
        refuse!([b] => einsum(subscripts, [b]), words);
    }
}
