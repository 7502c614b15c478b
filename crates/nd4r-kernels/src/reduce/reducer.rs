//! Reductions as passes of folds, with what comes between and after them.

use bytemuck::cast_slice_mut;
use nd4r_indexing::Layout;
use nd4r_types::{Complex32, Complex64, DType, Kind, converter};
use serde::{Deserialize, Serialize};

use super::{
    fold::{Add, Flip, Fold, Itself, Magnitude, Max, Multiply, NanMax, ShiftedExp, SquaredDistance},
    number::Real,
    search::Best,
    walk::{Demands, Pass, Visit, Walk},
};
use crate::Cpu;

/// What a reduction computes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ReduceKind {
    /// The sum.
    Sum,
    /// The product.
    Product,
    /// The sum over the count. An integer result is rounded toward zero.
    Mean,
    /// The largest element, or NaN if there is one. Complex numbers compare by real part first.
    Max,
    /// The smallest element, or NaN if there is one.
    Min,
    /// The largest element that is not NaN, or NaN if there is none.
    NanMax,
    /// The smallest element that is not NaN, or NaN if there is none.
    NanMin,
    /// Whether some element is not zero.
    Any,
    /// Whether no element is zero.
    All,
    /// The sum of the squares.
    SumSquare,
    /// The sum of the magnitudes.
    L1,
    /// The root of the sum of the squares.
    L2,
    /// The logarithm of the sum of the exponentials, without overflow.
    LogSumExp,
    /// The sum of the squared distances from the mean, over the count less `ddof`.
    Variance {
        /// The degrees of freedom that are taken off the count.
        ddof: f64,
    },
    /// The root of the variance.
    Deviation {
        /// The degrees of freedom that are taken off the count.
        ddof: f64,
    },
}

impl ReduceKind {
    /// The type that the reduction is carried out in, for a result of type `result`. `None` if it is not
    /// defined.
    #[inline]
    pub fn computed_in(self, result: DType) -> Option<DType> {
        Some(match (self, result.kind()) {
            (Self::Any | Self::All, _) => DType::Bool,
            (Self::Max | Self::Min | Self::NanMax | Self::NanMin, _)
            | (_, Kind::Float)
            | (Self::Sum | Self::Product | Self::Mean, Kind::Complex) => result.computed_as(),
            (_, Kind::Bool | Kind::Complex) => return None,
            (Self::L2 | Self::LogSumExp | Self::Variance { .. } | Self::Deviation { .. }, _) => DType::F64,
            (_, Kind::Unsigned) => DType::U64,
            (_, Kind::Signed) => DType::I64,
        })
    }

    /// Whether the reduction picks the largest element or the smallest, if it picks one.
    #[inline]
    pub fn picks_largest(self) -> Option<bool> {
        match self {
            Self::Max | Self::NanMax | Self::Any => Some(true),
            Self::Min | Self::NanMin | Self::All => Some(false),
            _ => None,
        }
    }
}

/// A reduction bound to the layout of its input.
///
/// The output is dense, and its axes nest in the input's [order](Layout::order).
///
/// ```
/// use bytemuck::cast_slice_mut;
/// use nd4r_indexing::Layout;
/// use nd4r_kernels::{Cpu, reduce::{ReduceKind, Reducer}};
/// use nd4r_types::DType;
///
/// let (layout, mut sums) = (Layout::contiguous(&[2, 3])?, [0i64; 2]);
/// let reducer = Reducer::new(&Cpu::serial(), ReduceKind::Sum, (DType::U8, &layout), 0b10, DType::I64);
/// let mut scratch = vec![0u128; reducer.scratch() / 16];
/// reducer.run(&[1, 2, 3, 200, 200, 200], cast_slice_mut(&mut sums), cast_slice_mut(&mut scratch));
/// assert_eq!(sums, [6, 600]);
/// # Ok::<(), nd4r_indexing::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Reducer {
    cpu: Cpu,
    walk: Walk,
    /// The first or only pass, and its parameter.
    fold: Fold,
    mask: u128,
    /// `None` for a search.
    kind: Option<ReduceKind>,
    computed: DType,
    result: DType,
    scratch: usize,
}

/// Scratch space of at most this many bytes is taken from the stack, which spares small calls an allocation.
const SMALL: usize = 128;

/// Evaluates `$vector` or, for complex numbers, `$scalar`, with `$T` bound to a type that folds run in.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $vector:expr, $scalar:expr; $($tag:ident $type:ty),*) => {
        match $dtype {
            $(DType::$tag => { type $T = $type; $vector })*
            DType::F32 => { type $T = f32; $vector }
            DType::F64 => { type $T = f64; $vector }
            DType::C64 => { type $T = Complex32; $scalar }
            DType::C128 => { type $T = Complex64; $scalar }
            _ => { type $T = i64; $vector }
        }
    };
}

impl Reducer {
    /// Reduces the axes whose bits are set in `axes`. Elements are converted a block at a time.
    ///
    /// # Panics
    /// If `kind` is not [defined](ReduceKind::computed_in) for `result`.
    pub fn new(cpu: &Cpu, kind: ReduceKind, input: (DType, &Layout), axes: u64, result: DType) -> Self {
        let computed = kind.computed_in(result).expect("the reduction is defined for the type");
        let mask = kind.picks_largest().map_or(0, |largest| Flip::mask(computed, largest));
        let (fold, demands) = match (kind, input.0, computed) {
            (ReduceKind::Sum, DType::Bool | DType::U8, DType::I64 | DType::U64) => {
                (Fold::BYTE_SUM, demands(DType::U8, DType::U8, computed.size(), Visit::Pairwise))
            }
            _ => (first_fold(kind, computed), demands(input.0, computed, computed.size(), Visit::Pairwise)),
        };
        let walk = Walk::new(input.1, axes, demands, cpu.threads());
        let scratch = walk.scratch(cpu);
        Self { cpu: cpu.clone(), walk, fold, mask, kind: Some(kind), computed, result, scratch }
    }

    /// Finds the index of the largest or smallest element, as `i64`. It counts in row-major order over the
    /// axes, which must not be empty. NaN wins, and of equals the first does, or the `last`.
    pub fn search(cpu: &Cpu, largest: bool, last: bool, input: (DType, &Layout), axes: u64) -> Self {
        let (computed, visit) = (input.0.computed_as(), if last { Visit::Backward } else { Visit::Forward });
        let demands = demands(input.0, computed, size_of::<Best>(), visit);
        let fold = with_number!(signed(computed), T => Fold::vector_search::<T>(), Fold::scalar_search::<T>();
            I8 i8, I16 i16, I32 i32);
        let walk = Walk::new(input.1, axes, demands, cpu.threads());
        let (mask, scratch) = (Flip::mask(computed, largest), walk.scratch(cpu));
        Self { cpu: cpu.clone(), walk, fold, mask, kind: None, computed, result: DType::I64, scratch }
    }

    /// The bytes of scratch space that [`run`](Self::run) takes.
    #[inline]
    pub fn scratch(&self) -> usize {
        if self.scratch <= SMALL { 0 } else { self.scratch }
    }

    /// Reduces `input` into `output`. `scratch` must be aligned to 16 bytes.
    pub fn run(&self, input: &[u8], output: &mut [u8], scratch: &mut [u8]) {
        let mut small = [0u128; SMALL / 16];
        let scratch = if self.scratch <= SMALL { cast_slice_mut(&mut small) } else { scratch };
        if !output.is_empty() {
            let output = (output, self.result.size());
            self.walk.run(&self.cpu, input, output, scratch, |pass, room, out| self.finish(pass, room, out));
        }
    }

    fn finish(&self, pass: &mut Pass<'_>, [parameters, totals]: [&mut [u8]; 2], output: &mut [u8]) {
        let (mask, count) = (self.mask.to_ne_bytes(), self.walk.count);
        parameters.as_chunks_mut().0.fill(mask);
        pass(&self.fold, parameters, totals);
        let Some(kind) = self.kind else {
            let backward = self.walk.demands.visit == Visit::Backward;
            for (index, best) in cast_slice_mut::<_, u64>(output).iter_mut().zip(cast_slice_mut(totals)) {
                let Best { index: visited, .. } = *best;
                *index = if backward { count as u64 - 1 - visited } else { visited };
            }
            return;
        };
        if self.mask != 0 {
            for bytes in totals.as_chunks_mut().0 {
                *bytes = (u128::from_ne_bytes(*bytes) ^ self.mask).to_ne_bytes();
            }
        }
        let bytes = (output.len() >> self.result.size().ilog2()) * self.computed.size();
        match (self.computed.real(), kind) {
            (DType::F32, _) => finish_real::<f32>(kind, count, pass, parameters, totals, bytes),
            (DType::F64, _) => finish_real::<f64>(kind, count, pass, parameters, totals, bytes),
            (DType::I64, ReduceKind::Mean) => {
                each(&mut totals[..bytes], |sum: i64| sum / count.max(1) as i64)
            }
            (DType::U64, ReduceKind::Mean) => {
                each(&mut totals[..bytes], |sum: u64| sum / count.max(1) as u64)
            }
            (DType::Bool, _) => each(&mut totals[..bytes], |flag: u8| flag.min(1)),
            _ => {}
        }
        converter(self.computed, self.result)(&totals[..bytes], output);
    }
}

/// The signed type whose loops serve `dtype`.
#[inline]
pub(super) fn signed(dtype: DType) -> DType {
    match dtype {
        DType::Bool | DType::U8 => DType::I8,
        DType::U16 => DType::I16,
        DType::U32 => DType::I32,
        DType::U64 => DType::I64,
        other => other,
    }
}

#[inline]
fn demands(stored: DType, computed: DType, total_size: usize, visit: Visit) -> Demands {
    // Integers of one size convert without changing a bit.
    let same = stored.is_integer() && computed.is_integer() && stored.size() == computed.size();
    Demands { stored: if same { computed } else { stored }, folded: computed, total_size, visit }
}

fn first_fold(kind: ReduceKind, computed: DType) -> Fold {
    use ReduceKind as K;
    let sum = || with_number!(computed, T => Fold::vector::<T, Itself, Add>(), Fold::scalar::<T, Add>(););
    match (kind, computed) {
        (K::Sum | K::Mean | K::Variance { .. } | K::Deviation { .. }, _) | (K::L1, DType::U64) => sum(),
        (K::Product, _) => {
            with_number!(computed, T => Fold::vector::<T, Itself, Multiply>(), Fold::scalar::<T, Multiply>();)
        }
        (K::L1, DType::F32) => Fold::vector::<f32, Magnitude, Add>(),
        (K::L1, DType::F64) => Fold::vector::<f64, Magnitude, Add>(),
        (K::L1, _) => Fold::vector::<i64, Magnitude, Add>(),
        (K::SumSquare | K::L2, DType::F32) => Fold::vector::<f32, SquaredDistance, Add>(),
        (K::SumSquare | K::L2, DType::F64) => Fold::vector::<f64, SquaredDistance, Add>(),
        (K::SumSquare | K::L2, _) => Fold::vector::<i64, SquaredDistance, Add>(),
        (K::NanMax | K::NanMin, DType::F32) => Fold::vector::<f32, Flip, NanMax>(),
        (K::NanMax | K::NanMin, DType::F64) => Fold::vector::<f64, Flip, NanMax>(),
        (K::NanMax | K::NanMin, DType::C64) => Fold::scalar::<Complex32, NanMax>(),
        (K::NanMax | K::NanMin, DType::C128) => Fold::scalar::<Complex64, NanMax>(),
        (K::Max | K::Min | K::NanMax | K::NanMin | K::Any | K::All | K::LogSumExp, _) => {
            with_number!(signed(computed), T => Fold::vector::<T, Flip, Max>(), Fold::scalar::<T, Max>();
                I8 i8, I16 i16, I32 i32)
        }
    }
}

/// Turns the first `bytes` of the totals of the first pass into results.
fn finish_real<T: Real>(
    kind: ReduceKind,
    count: usize,
    pass: &mut Pass<'_>,
    parameters: &mut [u8],
    totals: &mut [u8],
    bytes: usize,
) {
    let divide = |totals: &mut [u8], by: f64| each(&mut totals[..bytes], |sum: T| T::of(sum.wide() / by));
    match kind {
        ReduceKind::Mean => divide(totals, count as f64),
        ReduceKind::Variance { ddof } | ReduceKind::Deviation { ddof } => {
            divide(totals, count as f64);
            parameters[..bytes].copy_from_slice(&totals[..bytes]);
            pass(&Fold::vector::<T, SquaredDistance, Add>(), parameters, totals);
            divide(totals, (count as f64 - ddof).max(0.0));
        }
        ReduceKind::LogSumExp => {
            each(&mut totals[..bytes], |max: T| if max.wide().is_finite() { max } else { T::ZERO });
            parameters[..bytes].copy_from_slice(&totals[..bytes]);
            pass(&Fold::vector::<T, ShiftedExp, Add>(), parameters, totals);
            let shifts = cast_slice_mut::<_, T>(parameters);
            for (sum, &shift) in cast_slice_mut::<_, T>(&mut totals[..bytes]).iter_mut().zip(&*shifts) {
                *sum = T::of(libm::log(sum.wide()) + shift.wide());
            }
        }
        _ => {}
    }
    if matches!(kind, ReduceKind::L2 | ReduceKind::Deviation { .. }) {
        each(&mut totals[..bytes], |square: T| T::of(square.wide().sqrt()));
    }
}

fn each<T: bytemuck::Pod>(bytes: &mut [u8], change: impl Fn(T) -> T) {
    cast_slice_mut(bytes).iter_mut().for_each(|value| *value = change(*value));
}
