//! Places values among sorted bounds, and counts them there.

use bytemuck::{Pod, cast_slice};
use nd4r_types::DType;

use super::keys::{Coding, Word};
use crate::{Chunks, Cpu};

/// Finds where each of `values` would go in `sorted`: before its equals, or to the `right` of them. Both are of
/// one [`carrier`](super::carrier) type.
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

/// Bisects for several values in step, so that their cache misses overlap.
fn search<T: Pod, K: Ord + Copy>(
    sorted: &[u8],
    values: &[u8],
    right: bool,
    places: &mut [i64],
    key: impl Fn(T) -> K,
) {
    const GROUP: usize = 16;
    let sorted = cast_slice::<_, T>(sorted);
    for (places, values) in places.chunks_mut(GROUP).zip(cast_slice::<_, T>(values).chunks(GROUP)) {
        let keys: [K; GROUP] = std::array::from_fn(|at| key(values[at.min(values.len() - 1)]));
        places.fill(0);
        // Each place is known to lie at most this far after where it stands.
        let mut doubt = sorted.len();
        while doubt > 0 {
            let step = doubt.div_ceil(2);
            for (place, &value) in places.iter_mut().zip(&keys) {
                let probe = key(sorted[*place as usize + step - 1]);
                let passes = if right { probe <= value } else { probe < value };
                *place += std::hint::select_unpredictable(passes, step as i64, 0);
            }
            doubt -= step;
        }
    }
}

/// Adds one, or its weight, to the bin of each value. The bins are `i64`, or `f64` where there are weights.
fn tally(bins_of_values: impl Iterator<Item = Option<usize>>, weights: Option<&[f64]>, bins: &mut [u8]) {
    if bins.is_empty() {
        return;
    }
    bins.fill(0);
    let found = bins_of_values.enumerate().filter_map(|(at, bin)| Some((at, bin?)));
    if let Some(weights) = weights {
        let sums = bytemuck::cast_slice_mut::<_, f64>(bins);
        found.for_each(|(at, bin)| sums[bin] += weights[at]);
    } else {
        let counts = bytemuck::cast_slice_mut::<_, i64>(bins);
        found.for_each(|(_, bin)| counts[bin] += 1);
    }
}

/// Counts how often each index occurs, into bins of `i64`, or sums its weights into bins of `f64`.
///
/// # Panics
/// If an index has no bin.
pub fn bin_count(indices: &[i64], weights: Option<&[f64]>, bins: &mut [u8]) {
    tally(indices.iter().map(|&index| Some(index as usize)), weights, bins);
}

/// Like [`bin_count`], for the bins between ascending `edges`. Each holds its lower edge, and the last its upper
/// edge too. Other values are left out.
pub fn histogram(values: &[f64], edges: &[f64], weights: Option<&[f64]>, bins: &mut [u8]) {
    let [low, ref inner @ .., high] = *edges else { return };
    let scale = (edges.len() - 1) as f64 / (high - low);
    let bin_of = |value: f64| {
        // The guess is nearly always right where the edges are even.
        let guess = (((value - low) * scale) as u32 as usize).min(inner.len());
        if (edges[guess] <= value) & (value < edges[guess + 1]) {
            return Some(guess);
        }
        (low <= value && value <= high).then(|| inner.partition_point(|&edge| edge <= value))
    };
    tally(values.iter().copied().map(bin_of), weights, bins);
}
