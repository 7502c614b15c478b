//! The 8-bit product against a naive loop, with weights on both sides of what saturates a 16-bit sum.

use bytemuck::{cast_slice, cast_slice_mut};
use nd4r_indexing::Layout;
use nd4r_kernels::{
    Cpu, Isa,
    gemm::{Codes, Epilogue, Filters, IntegerProduct, Meaning},
    window::{Axis, Geometry},
};
use nd4r_types::DType;

/// Checks `x` of `[rows, depth]`, less `zero`, times `weights` of `[columns, depth]`.
fn check(x: &[u8], zero: u8, weights: &[i8], depth: usize) {
    let (rows, columns) = (x.len() / depth, weights.len() / depth);
    let dot = |row: &[u8], column: &[i8]| {
        row.iter().zip(column).map(|(&x, &w)| (i32::from(x) - i32::from(zero)) * i32::from(w)).sum()
    };
    let expected: Vec<i32> =
        x.chunks(depth).flat_map(|row| weights.chunks(depth).map(move |column| dot(row, column))).collect();
    let (filters, layout) =
        (Filters::new(&[columns, depth], 1), Layout::contiguous(&[columns, depth]).unwrap());
    let mut packed = vec![0xA5; filters.packed_bytes()];
    filters.pack(Cpu::shared(), DType::I8, &layout, cast_slice(weights), &mut packed);
    let geometry = Geometry { batch: rows, channels: depth, axes: [Axis::UNIT; 3] };
    let meaning = Meaning { signed_input: false, signed_weights: true, symmetric: true, scaled: false };
    let operands = Codes {
        input: x,
        weights: &packed,
        input_zero: zero,
        weight_zeros: &[0],
        input_scale: 1.0,
        weight_scales: &[],
    };
    for isa in Isa::available() {
        for cpu in [Cpu::serial(), Cpu::shared().clone()].map(|cpu| cpu.with_isa(isa)) {
            let product = IntegerProduct::new(&cpu, geometry, filters, meaning);
            let (mut found, mut scratch) = (vec![-1; rows * columns], vec![-1i32; product.scratch(0) / 4]);
            product.run(
                operands,
                cast_slice_mut(&mut found),
                &Epilogue::default(),
                cast_slice_mut(&mut scratch),
            );
            assert!(found == expected, "{rows} x {depth} x {columns} on {cpu}");
        }
    }
}

#[test]
fn no_place_of_large_weights_saturates_a_sum() {
    let (depth, columns) = (20, 18);
    for pair in [[64, 64], [64, 65], [-64, -64], [-65, -64], [127, 127], [-128, -128], [127, -128]] {
        for (first, gap) in (0..depth * columns - 5).flat_map(|first| [1, 4, 5].map(|gap| (first, gap))) {
            let mut weights = vec![0; depth * columns];
            [weights[first], weights[first + gap]] = pair;
            check(&vec![255; 13 * depth], 3, &weights, depth);
        }
    }
}

fn noise(len: usize) -> impl Iterator<Item = u8> {
    (0..len as u32).map(|at| ((at + 7).wrapping_pow(2).wrapping_mul(0x9E37_79B9) >> 24) as u8)
}

/// Each row is the zero point, but for a run of bytes that lie equally far from it.
#[test]
fn no_run_of_large_inputs_overflows_a_sum() {
    let (rows, depth, columns) = (13, 128, 64);
    for (zero, weight) in
        [(0u8, 64), (255, 64), (100, -64), (0, -128), (0, 127), (120, 127), (200, 127), (200, 3)]
    {
        let weights = vec![weight; depth * columns];
        for len in [2, 4, 16, 32, 64, 128] {
            let bound = 32767 / i32::from(weight).abs() / (len as i32 / 2).max(2);
            for distance in [bound, bound + 1, -bound, -bound - 1, 255] {
                let mut x = vec![zero; rows * depth];
                x[rows * depth - len..].fill((i32::from(zero) + distance).clamp(0, 255) as u8);
                check(&x, zero, &weights, depth);
            }
        }
    }
}

#[test]
fn inputs_near_their_zero_point_are_exact() {
    for [rows, depth, columns] in [[13, 16, 64], [14, 1104, 70], [12, 1152, 65], [263, 96, 81]] {
        for (zero, spread, shift) in [(0, 3, 0), (128, 2, 1), (128, 5, 1), (250, 1, 1), (90, 3, 0)] {
            let weights: Vec<i8> = noise(depth * columns).map(|byte| byte as i8 >> shift).collect();
            let near = |byte| u8::saturating_add_signed(zero, byte as i8 >> (7 - spread));
            check(&noise(rows * depth).map(near).collect::<Vec<_>>(), zero, &weights, depth);
        }
    }
}

#[test]
fn awkward_sizes_are_exact() {
    for [rows, depth, columns] in
        [[1, 1, 1], [1, 2051, 70], [5, 7, 33], [14, 1100, 17], [270, 36, 9], [30, 64, 300]]
    {
        for shift in 0..3 {
            let weights: Vec<i8> = noise(depth * columns).map(|byte| byte as i8 >> shift).collect();
            check(&noise(rows * depth).map(|byte| byte | 0xC0).collect::<Vec<_>>(), 3, &weights, depth);
        }
    }
}
