//! Random positions: distinct ones, and ones in proportion to weights.

use super::{BadParameters, Draw, RUN, philox::Stream};
use crate::{Chunks, Cpu, Isa};

/// Fills `output` with distinct numbers below `population`, in random order: the start of a Fisher-Yates
/// shuffle. `scratch` must have the length that [`subset_scratch`] gives.
///
/// # Panics
/// If the population is smaller than the output.
pub fn subset(isa: Isa, draw: Draw, population: usize, output: &mut [i64], scratch: &mut [i64]) {
    let (count, mut stream) = (output.len(), Stream::new(isa, draw, 0));
    assert!(count <= population);
    (0..).zip(&mut *output).for_each(|(number, slot)| *slot = number);
    let mut rest = Rest::new(count, population, scratch);
    for place in 0..count {
        let other = place + stream.below((population - place) as u64) as usize;
        if other < count {
            output.swap(place, other);
        } else {
            std::mem::swap(&mut output[place], rest.slot(other));
        }
    }
}

/// The elements of scratch space that [`subset`] needs. It grows with `count`, however large the population.
pub fn subset_scratch(population: usize, count: usize) -> usize {
    (population - count).min(2 * table_slots(count))
}

fn table_slots(count: usize) -> usize {
    (2 * count).next_power_of_two()
}

/// The part of the shuffled list that lies beyond the output.
enum Rest<'a> {
    Listed {
        first: usize,
        numbers: &'a mut [i64],
    },
    /// Only the places that were touched, each with its number, in a table with linear probing.
    Hashed(&'a mut [[i64; 2]]),
}

impl<'a> Rest<'a> {
    const FREE: i64 = -1;

    fn new(first: usize, population: usize, scratch: &'a mut [i64]) -> Self {
        if scratch.len() == population - first {
            (first as i64..).zip(&mut *scratch).for_each(|(number, slot)| *slot = number);
            Self::Listed { first, numbers: scratch }
        } else {
            scratch.fill(Self::FREE);
            Self::Hashed(scratch.as_chunks_mut().0)
        }
    }

    #[inline]
    fn slot(&mut self, place: usize) -> &mut i64 {
        match self {
            Self::Listed { first, numbers } => &mut numbers[place - *first],
            Self::Hashed(table) => {
                // Places are uniformly random, so their low bits serve as the hash.
                let (key, mask) = (place as i64, table.len() - 1);
                let mut probe = place & mask;
                while table[probe][0] != key && table[probe][0] != Self::FREE {
                    probe = (probe + 1) & mask;
                }
                if table[probe][0] == Self::FREE {
                    table[probe] = [key; 2];
                }
                &mut table[probe][1]
            }
        }
    }
}

/// For each row of `classes` weights, draws an equal share of `output`: positions in the row, each in
/// proportion to its weight. `totals` is scratch space as long as `weights`.
///
/// # Panics
/// If `weights` is empty, or `output` has fewer elements than there are rows.
pub fn categorical(
    cpu: &Cpu,
    draw: Draw,
    weights: &[f64],
    classes: usize,
    output: &mut [i64],
    totals: &mut [f64],
) -> Result<(), BadParameters> {
    for (weights, totals) in weights.chunks_exact(classes).zip(totals.chunks_exact_mut(classes)) {
        let mut total = 0.0;
        for (&weight, slot) in weights.iter().zip(totals) {
            if weight < 0.0 {
                return Err(BadParameters { rule: "a weight must be at least 0", found: vec![weight] });
            }
            total += weight;
            *slot = total;
        }
        if !total.is_normal() {
            return Err(BadParameters {
                rule: "weights must have a positive, finite sum",
                found: vec![total],
            });
        }
    }
    let count = output.len() / (weights.len() / classes);
    cpu.for_each(Chunks::new(output, RUN), |run, output| {
        let mut stream = Stream::new(cpu.isa(), draw, run);
        for (index, slot) in (run * RUN..).zip(output) {
            let totals = &totals[index / count * classes..][..classes];
            let point = stream.unit() * totals[classes - 1];
            *slot = totals[..classes - 1].partition_point(|&total| total <= point) as i64;
        }
    });
    Ok(())
}
