//! Distances between pairs of rows.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Select, Simd, SimdBase, SimdMask};
use nd4r_indexing::Layout;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::number::{Real, load};
use crate::{Chunks, Cpu, simd::dispatch};

/// A distance between two vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Metric {
    /// The root of the sum of the squared differences.
    Euclidean,
    /// The sum of the squared differences.
    SquaredEuclidean,
    /// The sum of the magnitudes of the differences.
    Manhattan,
    /// One less the cosine of the angle, which is NaN for a vector of zeros.
    Cosine,
    /// The fraction of the elements that differ.
    Hamming,
    /// One less the sum of the minima over that of the maxima, or zero if both vectors are. For vectors of
    /// zeros and ones, that is the fraction of the union that is outside the intersection.
    Jaccard,
}

/// Measures between rows of `len` adjacent elements of `f32` or `f64`. Each side has a layout of the output's
/// shape, which gives the position of each row.
pub fn distances(
    cpu: &Cpu,
    metric: Metric,
    dtype: DType,
    len: usize,
    sides: [(&[u8], &Layout); 2],
    output: &mut [u8],
) {
    match dtype {
        _ if output.is_empty() => {}
        DType::F32 => distances_of::<f32>(cpu, metric, len, sides, cast_slice_mut(output)),
        _ => distances_of::<f64>(cpu, metric, len, sides, cast_slice_mut(output)),
    }
}

fn distances_of<T: Real>(
    cpu: &Cpu,
    metric: Metric,
    len: usize,
    sides: [(&[u8], &Layout); 2],
    output: &mut [T],
) {
    let chunk = (32usize << 10).div_ceil(len + 16);
    let data = sides.map(|(bytes, _)| if bytes.is_empty() { &[] } else { cast_slice::<_, T>(bytes) });
    let steps = sides.map(|(_, layout)| layout.strides().last().map_or(0, |&stride| stride));
    if let Some(few) = Few::of(metric, len, sides.map(|side| side.1)) {
        return few.measure(cpu, data, output);
    }
    cpu.for_each(Chunks::new(output, chunk), |task, mut output| {
        let [left, right] = sides.map(|(_, layout)| layout.runs(task * chunk..task * chunk + output.len()));
        for ((left, count), (right, _)) in left.zip(right) {
            let run = output.split_off_mut(..count).expect("the runs cover the chunk");
            dispatch!(cpu.isa(), simd => for (at, distance) in (0..).zip(run) {
                let left = left.wrapping_add_signed(at * steps[0]);
                let starts = [left, right.wrapping_add_signed(at * steps[1])];
                *distance = T::of(Pair { simd, data, starts, len }.distance(metric));
            });
        }
    });
}

/// The vectors in a block.
const STEPS: usize = 64;

/// The rows that [`Few`] transposes together: a multiple of every vector's length.
const PANEL: usize = 16;
/// The lines of all panels, which stay in the first-level cache.
const ROOM: usize = 128;
/// The rows that are measured at once. Their sums hide each other's latency.
const TOGETHER: usize = 4;

/// Many short rows, each against the same few. Those are transposed, so that each lane measures one of them and
/// no sum crosses lanes.
struct Few<'a> {
    metric: Metric,
    len: usize,
    /// Which side has the few.
    side: usize,
    layouts: [&'a Layout; 2],
    count: usize,
}

impl<'a> Few<'a> {
    /// Longer rows need pairwise sums.
    const LONGEST: usize = 64;

    fn of(metric: Metric, len: usize, layouts: [&'a Layout; 2]) -> Option<Self> {
        let count = *layouts[0].shape().last()?;
        let repeats =
            |layout: &Layout| layout.axes().rev().skip(1).all(|(size, stride)| size == 1 || stride == 0);
        let side =
            (0..2).find(|&side| repeats(layouts[side]) && layouts[1 - side].strides().last() == Some(&0))?;
        let fits = (1..=Self::LONGEST).contains(&len) && count >= 4 && count.div_ceil(PANEL) * len <= ROOM;
        let sums = matches!(metric, Metric::SquaredEuclidean | Metric::Euclidean | Metric::Manhattan);
        (fits && sums).then_some(Self { metric, len, side, layouts, count })
    }

    fn measure<T: Real>(&self, cpu: &Cpu, data: [&[T]; 2], output: &mut [T]) {
        let &Self { metric, len, side, layouts, count } = self;
        let mut panels = [[T::ZERO; PANEL]; ROOM];
        for (column, start) in layouts[side].offsets().take(count).enumerate() {
            for (line, &value) in
                panels[column / PANEL * len..].iter_mut().zip(&data[side][start..start + len])
            {
                line[column % PANEL] = value;
            }
        }
        let many = layouts[1 - side]
            .clone()
            .select(layouts[0].rank() - 1, 0)
            .expect("there are columns")
            .coalesced();
        let (chunk, zeros) = ((32usize << 10).div_ceil(len * count) * count, [T::ZERO; Self::LONGEST]);
        cpu.for_each(Chunks::new(output, chunk), |task, output| {
            let (first, step) = (task * chunk / count, many.step());
            let runs = many.runs(first..first + output.len() / count);
            let mut starts = runs.flat_map(|(start, len)| (0..len as isize).map(move |row| start.wrapping_add_signed(row * step)));
            dispatch!(cpu.isa(), simd => for output in output.chunks_mut(TOGETHER * count) {
                // The last rows are filled up with zeros, whose results are dropped.
                let mut rows = [&zeros[..len]; TOGETHER];
                for (row, start) in rows.iter_mut().zip(&mut starts) {
                    *row = &data[1 - side][start..start + len];
                }
                match metric {
                    Metric::Manhattan => across(simd, rows, &panels, count, output, #[inline(always)] |apart| apart.abs()),
                    _ => across(simd, rows, &panels, count, output, #[inline(always)] |apart| apart * apart),
                }
            });
            if metric == Metric::Euclidean {
                output.iter_mut().for_each(|distance| *distance = T::of(distance.wide().sqrt()));
            }
        });
    }
}

/// Sums the terms of the differences between each row and each of `count` columns.
#[inline(always)]
fn across<S: Simd, T: Real>(
    simd: S,
    [a, b, c, d]: [&[T]; TOGETHER],
    panels: &[[T; PANEL]],
    count: usize,
    output: &mut [T],
    term: impl Fn(T::Vector<S>) -> T::Vector<S>,
) {
    let (lanes, mut first) = (T::Vector::<S>::LEN, 0);
    while first < count {
        let mut sums = [T::Vector::<S>::splat(simd, T::ZERO); TOGETHER];
        let lines = &panels[first / PANEL * a.len()..];
        for ((((line, &a), &b), &c), &d) in lines.iter().zip(a).zip(b).zip(c).zip(d) {
            let column = T::Vector::<S>::from_slice(simd, &line[first % PANEL..][..lanes]);
            for (sum, value) in sums.iter_mut().zip([a, b, c, d]) {
                *sum += term(column - value);
            }
        }
        for (row, sum) in sums.into_iter().enumerate() {
            match output.get_mut(row * count + first..(row + 1) * count) {
                Some(rest) if rest.len() >= lanes => sum.store_slice(&mut rest[..lanes]),
                Some(rest) => rest.copy_from_slice(&sum.as_slice()[..rest.len()]),
                None => {}
            }
        }
        first += lanes;
    }
}

struct Pair<'a, S, T> {
    simd: S,
    data: [&'a [T]; 2],
    starts: [usize; 2],
    len: usize,
}

impl<S: Simd, T: Real> Pair<'_, S, T> {
    #[inline(always)]
    fn distance(&self, metric: Metric) -> f64 {
        let (zero, one) =
            (T::Vector::<S>::splat(self.simd, T::ZERO), T::Vector::<S>::splat(self.simd, T::ONE));
        match metric {
            Metric::Euclidean | Metric::SquaredEuclidean => {
                let [squares] = self.sums(
                    #[inline(always)]
                    |a, b| [(a - b) * (a - b)],
                );
                if metric == Metric::Euclidean { squares.sqrt() } else { squares }
            }
            Metric::Manhattan => self.sums(
                #[inline(always)]
                |a, b| [(a - b).abs()],
            )[0],
            Metric::Cosine => {
                let [dot, left, right] = self.sums(
                    #[inline(always)]
                    |a, b| [a * b, a * a, b * b],
                );
                1.0 - (dot / (left.sqrt() * right.sqrt())).clamp(-1.0, 1.0)
            }
            Metric::Hamming => {
                self.sums(
                    #[inline(always)]
                    |a, b| [a.simd_eq(b).select(zero, one)],
                )[0] / self.len as f64
            }
            Metric::Jaccard => {
                let [apart, union] = self.sums(
                    #[inline(always)]
                    |a, b| [(a - b).abs(), a.max(b)],
                );
                if apart == 0.0 { 0.0 } else { apart / union }
            }
        }
    }

    /// Sums terms that vanish where both elements do. The totals of blocks are added in double precision.
    #[inline(always)]
    fn sums<const N: usize>(
        &self,
        terms: impl Fn(T::Vector<S>, T::Vector<S>) -> [T::Vector<S>; N],
    ) -> [f64; N] {
        let &Self { simd, data: [left, right], starts, len } = self;
        let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::ZERO));
        let (mut totals, mut parts, whole) = ([0.0; N], [zero; N], len - len % lanes);
        if whole < len {
            let inside = <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, (1 << (len % lanes)) - 1);
            let (a, b) = (load(simd, left, starts[0] + whole), load(simd, right, starts[1] + whole));
            parts = terms(inside.select(a, zero), inside.select(b, zero));
        }
        let mut at = 0;
        loop {
            let (a, b) =
                (&left[starts[0] + at..starts[0] + whole], &right[starts[1] + at..starts[1] + whole]);
            for step in 0..((whole - at) / lanes).min(STEPS) {
                let (a, b) = (&a[step * lanes..][..lanes], &b[step * lanes..][..lanes]);
                let terms = terms(SimdBase::from_slice(simd, a), SimdBase::from_slice(simd, b));
                for sum in 0..N {
                    parts[sum] += terms[sum];
                }
            }
            for sum in 0..N {
                totals[sum] += parts[sum].reduce_sum().wide();
            }
            (parts, at) = ([zero; N], at + STEPS * lanes);
            if at >= whole {
                return totals;
            }
        }
    }
}
