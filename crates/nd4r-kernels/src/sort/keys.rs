//! Maps elements to unsigned integers of the same order.

use bytemuck::{Pod, cast_slice};
use nd4r_types::{DType, Kind};

/// The type that elements of `dtype` must be converted to, which holds them exactly, to be sorted in rows of
/// `len` or searched.
pub fn carrier(dtype: DType, len: usize) -> DType {
    // A narrow key shares a word with its index.
    let narrow = dtype.size() <= 4 && u32::try_from(len).is_ok();
    match (dtype.kind(), narrow) {
        (Kind::Bool | Kind::Unsigned, true) => DType::U32,
        (Kind::Bool | Kind::Unsigned, false) => DType::U64,
        (Kind::Signed, true) => DType::I32,
        (Kind::Signed, false) => DType::I64,
        (Kind::Float, true) => DType::F32,
        (Kind::Float, false) => DType::F64,
        (Kind::Complex, _) => DType::C128,
    }
}

/// What the radix sort moves: a key, perhaps with an index below it. Items with equal keys keep their order.
pub(super) trait Item: Pod + Ord + Send + Sync {
    fn key(self) -> u64;
}

/// The bits of a real element, and its key.
pub(super) trait Word: Item {
    type Indexed: Indexed;

    /// A key from which [`decode`](Self::decode) restores every bit.
    fn encode(self, coding: Coding) -> Self;
    fn decode(self, coding: Coding) -> Self;
    /// A key that is the same for both zeros, and for all NaNs.
    fn rank(self, coding: Coding) -> Self;
    fn with_index(self, index: usize) -> Self::Indexed;
}

/// A key with an index.
pub(super) trait Indexed: Item {
    fn index(self) -> usize;
}

/// How elements become keys. Masks stand in for branches, so that one vector loop serves every type.
#[derive(Clone, Copy, Debug)]
pub(super) struct Coding {
    float: u64,
    signed: u64,
    descending: u64,
}

impl Coding {
    pub(super) fn new(dtype: DType, descending: bool) -> Self {
        let mask = |on| if on { !0 } else { 0 };
        let (float, signed) = (dtype.kind() >= Kind::Float, dtype.kind() >= Kind::Signed);
        Self { float: mask(float), signed: mask(signed), descending: mask(descending) }
    }

    /// The two keys of a complex number. NumPy puts those with NaN last: first the ones where it is the
    /// imaginary part, then the real part, then both.
    pub(super) fn complex(self, [real, imaginary]: [u64; 2]) -> [u64; 2] {
        let ascending = Self { descending: 0, ..self };
        let keys = match (real.rank(ascending), imaginary.rank(ascending)) {
            (u64::MAX, u64::MAX) => [u64::MAX; 2],
            (u64::MAX, imaginary) => [u64::MAX - 1, imaginary],
            (real, u64::MAX) => [COMPLEX_NAN, real],
            (real, imaginary) => [real, imaginary],
        };
        keys.map(|key| key ^ self.descending)
    }

    /// Fills `keys` with the ranks of elements of a [`carrier`] type: one word each, or two if complex.
    pub(super) fn ranks(self, dtype: DType, elements: &[u8], keys: &mut [u64]) {
        fn each<A: Pod, B>(elements: &[u8], keys: &mut [B], rank: impl Fn(A) -> B) {
            keys.iter_mut().zip(cast_slice(elements)).for_each(|(key, &element)| *key = rank(element));
        }
        match dtype.size() {
            _ if keys.is_empty() => {}
            4 => each(elements, keys, |bits: u32| bits.rank(self).into()),
            8 => each(elements, keys, |bits: u64| bits.rank(self)),
            _ => each(elements, keys.as_chunks_mut().0, |parts| self.complex(parts)),
        }
    }
}

/// The lowest first key of a complex number that holds NaN.
pub(super) const COMPLEX_NAN: u64 = u64::MAX - 2;

macro_rules! words {
    ($($word:ty: $signed:ty, $float:ty, $indexed:ident($double:ty);)*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        pub(super) struct $indexed($double);

        impl Item for $indexed {
            #[inline(always)]
            fn key(self) -> u64 { (self.0 >> <$word>::BITS) as u64 }
        }

        impl Indexed for $indexed {
            #[inline(always)]
            fn index(self) -> usize { self.0 as $word as usize }
        }

        impl Item for $word {
            #[inline(always)]
            fn key(self) -> u64 { self.into() }
        }

        // With the bits of negative floats inverted, their NaNs lie below negative infinity. Subtracting the
        // key of that wraps them round to the top.
        const _: () = {
            const SIGN: $word = 1 << (<$word>::BITS - 1);
            const LOWEST: $word = !<$float>::NEG_INFINITY.to_bits();

            #[inline(always)]
            fn invert_negative(bits: $word, coding: Coding) -> $word {
                bits ^ ((bits as $signed >> (<$word>::BITS - 1)) as $word & !SIGN & coding.float as $word)
            }

            impl Word for $word {
                type Indexed = $indexed;

                #[inline(always)]
                fn encode(self, coding: Coding) -> Self {
                    let key = invert_negative(self, coding) ^ (SIGN & coding.signed as Self);
                    key.wrapping_sub(LOWEST & coding.float as Self) ^ coding.descending as Self
                }

                #[inline(always)]
                fn decode(self, coding: Coding) -> Self {
                    let key = (self ^ coding.descending as Self).wrapping_add(LOWEST & coding.float as Self);
                    invert_negative(key ^ (SIGN & coding.signed as Self), coding)
                }

                #[inline(always)]
                fn rank(self, coding: Coding) -> Self {
                    let (is_float, magnitude) = (coding.float != 0, self & !SIGN);
                    let key = if is_float & (magnitude == 0) { 0 } else { self }.encode(coding);
                    let is_nan = is_float & (magnitude > <$float>::INFINITY.to_bits());
                    if is_nan { !coding.descending as Self } else { key }
                }

                #[inline(always)]
                fn with_index(self, index: usize) -> $indexed {
                    $indexed(<$double>::from(self) << Self::BITS | index as $double)
                }
            }
        };
    )*};
}

words! {
    u32: i32, f32, Indexed32(u64);
    u64: i64, f64, Indexed64(u128);
}
