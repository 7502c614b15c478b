//! Places values among sorted bounds, and counts them there.

use std::hint::select_unpredictable;

use bytemuck::{Pod, cast_slice};
use nd4r_types::DType;

use super::keys::{Coding, Word};
use crate::{Chunks, Cpu, Isa, simd::dispatch};

/// Finds where each of `values` would go in `sorted`: before its equals, or to the `right` of them. Both are
/// of one [`carrier`](super::carrier) type.
pub fn search_sorted(cpu: &Cpu, dtype: DType, sorted: &[u8], values: &[u8], right: bool, places: &mut [i64]) {
    const TASK: usize = 1024;
    if sorted.is_empty() {
        return places.fill(0);
    }
    let coding = Coding::new(dtype, false);
    cpu.for_each(Chunks::new(places, TASK), |task, places| {
        let values = &values[task * TASK * dtype.size()..];
        match dtype.size() {
            4 => search(sorted, values, right, places, |bits: u32| bits.rank(coding)),
            8 => search(sorted, values, right, places, |bits: u64| bits.rank(coding)),
            _ => search(sorted, values, right, places, |parts| coding.complex(parts)),
        }
    });
}

/// The values that are placed together, so that their cache misses and their latencies overlap.
const GROUP: usize = 16;

fn search<T: Pod, K: Ord + Copy>(
    sorted: &[u8],
    values: &[u8],
    right: bool,
    places: &mut [i64],
    key: impl Fn(T) -> K,
) {
    for (places, values) in places.chunks_mut(GROUP).zip(cast_slice::<_, T>(values).chunks(GROUP)) {
        let precedes = |probe, value| if right { key(probe) <= value } else { key(probe) < value };
        let found = bisect(cast_slice(sorted), padded(values).map(&key), precedes);
        places.iter_mut().zip(found).for_each(|(place, found)| *place = found as i64);
    }
}

#[inline(always)]
fn padded<T: Copy>(values: &[T]) -> [T; GROUP] {
    values.try_into().unwrap_or_else(|_| std::array::from_fn(|at| values[at.min(values.len() - 1)]))
}

/// How many of the sorted elements precede each value.
#[inline(always)]
fn bisect<T: Copy, V: Copy>(
    sorted: &[T],
    values: [V; GROUP],
    precedes: impl Fn(T, V) -> bool,
) -> [usize; GROUP] {
    // Each place is known to lie at most `doubt` after where it stands.
    let (mut places, mut doubt) = ([0; GROUP], sorted.len());
    while doubt > 0 {
        let step = doubt.div_ceil(2);
        for (place, &value) in places.iter_mut().zip(&values) {
            *place += select_unpredictable(precedes(sorted[*place + step - 1], value), step, 0);
        }
        doubt -= step;
    }
    places
}

/// Adds one, or its weight, to the bin of each value, if `place` gives it one. The bins are `i64`, or `f64`
/// where there are weights.
#[inline(always)]
fn tally<T: Copy>(
    values: &[T],
    weights: Option<&[f64]>,
    bins: &mut [u8],
    place: impl Fn([T; GROUP]) -> [usize; GROUP],
) {
    if bins.is_empty() {
        return;
    }
    let bins = bytemuck::cast_slice_mut::<_, u64>(bins);
    bins.fill(0);
    for (first, group) in (0..).step_by(GROUP).zip(values.chunks(GROUP)) {
        for (at, &place) in place(padded(group))[..group.len()].iter().enumerate() {
            match (bins.get_mut(place), weights) {
                (Some(sum), Some(weights)) => *sum = (f64::from_bits(*sum) + weights[first + at]).to_bits(),
                (Some(count), None) => *count += 1,
                (None, _) => {}
            }
        }
    }
}

/// Counts how often each index occurs, into bins of `i64`, or sums its weights into bins of `f64`.
pub fn bin_count(indices: &[i64], weights: Option<&[f64]>, bins: &mut [u8]) {
    tally(indices, weights, bins, |group| group.map(|index| index as usize));
}

/// The number of bins that [`bin_count`] needs for `indices`, or else the lowest of them, which is negative.
pub fn bins_needed(isa: Isa, indices: &[i64]) -> Result<usize, i64> {
    // Lanes of their own keep each comparison from waiting for the one before.
    let (groups, rest) = indices.as_chunks::<GROUP>();
    let highest = dispatch!(isa, _ => {
        let mut highest = [0u64; GROUP];
        for group in groups {
            for (highest, &index) in highest.iter_mut().zip(group) {
                *highest = (*highest).max(index as u64);
            }
        }
        highest
    });
    let highest = highest.into_iter().chain(rest.iter().map(|&index| index as u64)).fold(0, u64::max);
    match i64::try_from(highest) {
        Ok(_) => Ok(highest as usize + usize::from(!indices.is_empty())),
        Err(_) => Err(indices.iter().copied().fold(0, i64::min)),
    }
}

/// Like [`bin_count`], for the bins between ascending `edges`. Each holds its lower edge, and the last its
/// upper edge too. Other values are left out.
pub fn histogram(values: &[f64], edges: &[f64], weights: Option<&[f64]>, bins: &mut [u8]) {
    let [low, ref inner @ .., high] = *edges else { return };
    let scale = (edges.len() - 1) as f64 / (high - low);
    tally(values, weights, bins, |group| {
        // The guesses are nearly always right where the edges are even.
        let (mut places, mut right) = ([0; GROUP], true);
        for (place, &value) in places.iter_mut().zip(&group) {
            *place = (((value - low) * scale) as u32 as usize).min(inner.len());
            right &= (edges[*place] <= value) & (value < edges[*place + 1]);
        }
        if !right {
            places = bisect(inner, group, |edge, value| edge <= value);
            for (place, &value) in places.iter_mut().zip(&group) {
                *place = if (low..=high).contains(&value) { *place } else { usize::MAX };
            }
        }
        places
    });
}
