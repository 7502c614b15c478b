//! Combines values with the elements that are picked, in row-major order on one thread.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use nd4r_indexing::{Layout, Picks, copy};
use nd4r_types::{Complex32, Complex64, DType, bf16, converter, f16};
use serde::{Deserialize, Serialize};

/// What becomes of an element and a value that is scattered onto it. An element picked twice takes its
/// values in row-major order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Combine {
    /// The value.
    Replace,
    /// Their sum. Integers wrap.
    Add,
    /// Their product. Integers wrap.
    Mul,
    /// The smaller, or NaN if either is. Not for complex numbers.
    Min,
    /// The larger, or NaN if either is. Not for complex numbers.
    Max,
}

impl Combine {
    /// Whether it is defined for `dtype`.
    pub fn supports(self, dtype: DType) -> bool {
        match self {
            Self::Replace => true,
            Self::Min | Self::Max => !dtype.is_coded() && !dtype.is_complex(),
            _ => !dtype.is_coded(),
        }
    }
}

/// Combines `values`, a layout of the shape of `picks` over `source`, with the picked elements of `target`.
/// They are converted to the target's type on the way, unless they replace its elements.
///
/// # Panics
/// If `combine` does not support the target's type, or replaces elements with those of another type.
pub fn scatter(
    combine: Combine,
    (source, from, values): (&[u8], DType, &Layout),
    (picks, table): (&Picks, &[isize]),
    (target, to): (&mut [u8], DType),
) {
    const BLOCK: usize = 256;
    if combine == Combine::Replace {
        assert_eq!(from, to);
        return picks.write(to.size(), source, values, table, target);
    }
    let (combine, step) = (combiner(combine, to), picks.step());
    let mut apply = |first: usize, mut block: &[u8]| {
        picks.walk(table, first..first + block.len() / to.size(), |base, offsets, len| {
            let values = block
                .split_off(..offsets.len() * len * to.size())
                .expect("the walk covers the block exactly");
            combine(values, &Runs { base, offsets, len, step }, target);
        });
    };
    if from == to {
        return copy::in_blocks(from.size(), source, values, &mut apply);
    }
    let (convert, mut converted) = (converter(from, to), [0u64; 2 * BLOCK]);
    copy::in_blocks(from.size(), source, values, &mut |first, block| {
        for (first, block) in (first..).step_by(BLOCK).zip(block.chunks(BLOCK * from.size())) {
            let converted = &mut cast_slice_mut(&mut converted)[..block.len() / from.size() * to.size()];
            convert(block, converted);
            apply(first, converted);
        }
    });
}

/// One visit of [`Picks::walk`].
struct Runs<'a> {
    base: usize,
    offsets: &'a [isize],
    len: usize,
    step: isize,
}

type Combiner = fn(&[u8], &Runs<'_>, &mut [u8]);

fn combiner(combine: Combine, dtype: DType) -> Combiner {
    macro_rules! by {
        ($type:ty, $function:expr) => {
            |values, runs, target| each::<$type>(values, runs, target, $function)
        };
    }
    macro_rules! integer {
        ($type:ty, $unsigned:ty) => {
            match combine {
                Combine::Add => by!($unsigned, <$unsigned>::wrapping_add),
                Combine::Mul => by!($unsigned, <$unsigned>::wrapping_mul),
                Combine::Min => by!($type, <$type>::min),
                _ => by!($type, <$type>::max),
            }
        };
    }
    macro_rules! float {
        ($type:ty) => {
            match combine {
                Combine::Add => by!($type, |a, b| a + b),
                Combine::Mul => by!($type, |a, b| a * b),
                Combine::Min => by!($type, |a, b| if b < a || b.is_nan() { b } else { a }),
                _ => by!($type, |a, b| if b > a || b.is_nan() { b } else { a }),
            }
        };
    }
    match (dtype, combine) {
        (DType::Bool, Combine::Add | Combine::Max) => by!(u8, u8::max),
        (DType::Bool, _) => by!(u8, u8::min),
        (DType::U8, _) => integer!(u8, u8),
        (DType::U16, _) => integer!(u16, u16),
        (DType::U32, _) => integer!(u32, u32),
        (DType::U64, _) => integer!(u64, u64),
        (DType::I8, _) => integer!(i8, u8),
        (DType::I16, _) => integer!(i16, u16),
        (DType::I32, _) => integer!(i32, u32),
        (DType::I64, _) => integer!(i64, u64),
        (DType::F16, _) => float!(f16),
        (DType::BF16, _) => float!(bf16),
        (DType::F32, _) => float!(f32),
        (DType::F64, _) => float!(f64),
        (DType::C64, Combine::Add) => by!(Complex32, |a, b| a + b),
        (DType::C64, Combine::Mul) => by!(Complex32, |a, b| a * b),
        (DType::C128, Combine::Add) => by!(Complex64, |a, b| a + b),
        (DType::C128, Combine::Mul) => by!(Complex64, |a, b| a * b),
        _ => panic!("{combine:?} is not defined for {dtype}"),
    }
}

#[inline]
fn each<T: Pod>(values: &[u8], runs: &Runs<'_>, target: &mut [u8], combine: impl Fn(T, T) -> T) {
    let (values, target): (&[T], &mut [T]) = (cast_slice(values), cast_slice_mut(target));
    let starts = runs.offsets.iter().map(|&offset| runs.base.wrapping_add_signed(offset));
    if runs.len == 1 {
        return starts.zip(values).for_each(|(at, &value)| target[at] = combine(target[at], value));
    }
    for (start, values) in starts.zip(values.chunks_exact(runs.len)) {
        if runs.step == 1 {
            let slots = target[start..start + runs.len].iter_mut();
            slots.zip(values).for_each(|(slot, &value)| *slot = combine(*slot, value));
        } else {
            let positions = (0..).map(|i| start.wrapping_add_signed(i * runs.step));
            positions.zip(values).for_each(|(at, &value)| target[at] = combine(target[at], value));
        }
    }
}
