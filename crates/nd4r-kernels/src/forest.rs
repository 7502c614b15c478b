//! Decision trees.
//!
//! One walk from a root to a leaf is a chain of loads and unpredictable turns. So several walks, of different
//! rows or trees, each take one step in turn. That needs no branch, and their loads overlap.

use std::{hint::select_unpredictable, ops::BitXor};

use bytemuck::{Pod, cast, cast_slice};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{Chunks, Cpu};

/// How many walks are listed at once. So many rows pass through a tree while it is in the cache.
const WALKS: usize = 256;

/// How many walks keep step. More would wait longer for the deepest of them.
const ABREAST: usize = 8;

/// Trees whose leaves vote for targets. Their tables hold words as large as a feature.
///
/// A *place* numbers the splits and then the votes. A leaf is the place of its first vote.
#[derive(Clone, Copy, Debug)]
pub struct Forest<'a> {
    /// The type of the features, thresholds and weights: `F32` or `F64`.
    pub dtype: DType,
    /// The place at which each tree begins.
    pub roots: &'a [u8],
    /// Rows of a threshold, a feature, and two places. A walk goes on to the second if the feature exceeds
    /// the threshold, and so NaN takes the first. The feature's top bit asks for its negative.
    pub splits: &'a [u8],
    /// Rows of a weight and a target. The target's top bit says that the leaf has another vote. Targets
    /// out of range abstain.
    pub votes: &'a [u8],
    /// How votes combine.
    pub tally: Tally,
}

/// How the votes for one target combine. With no vote, the result is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tally {
    /// Their sum.
    Sum,
    /// The least.
    Min,
    /// The greatest.
    Max,
}

/// Why a walk cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// A split asks for a feature that there is not.
    #[error("a tree asks for feature {0}, but a row has only {1}")]
    Feature(usize, usize),
    /// A place is out of range, or splits form a cycle.
    #[error("a tree leads to no leaf")]
    Lost,
}

impl Forest<'_> {
    /// Fills a row of `targets` scores for each row of features in `x`.
    pub fn run(&self, cpu: &Cpu, x: &[u8], scores: &mut [f64], targets: usize) -> Result<(), Fault> {
        match self.dtype {
            _ if scores.is_empty() => Ok(()),
            DType::F32 => Tables::<u32>::of(self).run(cpu, words(x), scores, targets),
            _ => Tables::<u64>::of(self).run(cpu, words(x), scores, targets),
        }
    }
}

fn words<W: Word>(bytes: &[u8]) -> &[W] {
    if bytes.is_empty() { &[] } else { cast_slice(bytes) }
}

/// The bits of a float, or an integer of its size.
trait Word: Pod + Sync + Into<u64> + BitXor<Output = Self> {
    /// The float.
    type Float: Pod + Sync + PartialOrd + Into<f64>;

    /// The top bit in its place, and the number that the other bits make.
    fn parts(self) -> (Self, usize);
}

macro_rules! words {
    ($($word:ty: $float:ty),*) => {$(
        impl Word for $word {
            type Float = $float;

            #[inline(always)]
            fn parts(self) -> (Self, usize) {
                (self & !(Self::MAX >> 1), (self & Self::MAX >> 1) as usize)
            }
        }
    )*};
}

words!(u32: f32, u64: f64);

/// A forest's tables as words.
struct Tables<'a, W> {
    roots: &'a [W],
    splits: &'a [[W; 4]],
    votes: &'a [[W; 2]],
    tally: Tally,
}

impl<'a, W: Word> Tables<'a, W> {
    fn of(forest: &Forest<'a>) -> Self {
        let (splits, votes) = (words(forest.splits).as_chunks().0, words(forest.votes).as_chunks().0);
        Self { roots: words(forest.roots), splits, votes, tally: forest.tally }
    }

    fn run(&self, cpu: &Cpu, x: &[W], scores: &mut [f64], targets: usize) -> Result<(), Fault> {
        let rows = scores.len() / targets;
        let tasks = rows.div_ceil(WALKS).next_multiple_of(cpu.threads());
        let (features, each) = (x.len() / rows, rows.div_ceil(tasks));
        cpu.try_for_each(Chunks::new(scores, each * targets), |task, scores| {
            let x = &x[task * each * features..][..scores.len() / targets * features];
            if self.tally == Tally::Sum {
                scores.fill(0.0);
                return self.run_block(x, features, scores, targets, |sum, weight| sum + weight);
            }
            scores.fill(f64::NAN);
            let best = if self.tally == Tally::Min { f64::min } else { f64::max };
            self.run_block(x, features, scores, targets, best)?;
            scores.iter_mut().filter(|score| score.is_nan()).for_each(|score| *score = 0.0);
            Ok(())
        })
    }

    /// Takes as many trees at once as fill the walks. Each row meets them in order.
    fn run_block(
        &self,
        x: &[W],
        features: usize,
        scores: &mut [f64],
        targets: usize,
        combine: impl Fn(f64, f64) -> f64,
    ) -> Result<(), Fault> {
        let rows = scores.len() / targets;
        let (mut places, mut own) = ([usize::MAX; WALKS], [&x[..features]; WALKS]);
        own.iter_mut().zip(x.chunks_exact(features.max(1)).cycle()).for_each(|(own, row)| *own = row);
        for roots in self.roots.chunks(WALKS / rows) {
            for (places, &root) in places.chunks_exact_mut(rows).zip(roots) {
                places.fill(root.into() as usize);
            }
            // Walks beyond the last are at a leaf already.
            let groups = places.as_chunks_mut().0.iter_mut().zip(own.as_chunks().0);
            for (places, rows) in groups.take((roots.len() * rows).div_ceil(ABREAST)) {
                self.descend(rows, places)?;
            }
            for leaves in places.chunks_exact(rows).take(roots.len()) {
                for (&leaf, scores) in leaves.iter().zip(scores.chunks_exact_mut(targets)) {
                    for place in leaf - self.splits.len().. {
                        let &[weight, target] = self.votes.get(place).ok_or(Fault::Lost)?;
                        let (more, target) = target.parts();
                        if let Some(score) = scores.get_mut(target) {
                            *score = combine(*score, cast::<_, W::Float>(weight).into());
                        }
                        if more.into() == 0 {
                            break;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Moves the place of each walk on to a leaf.
    #[inline(always)]
    fn descend(&self, rows: &[&[W]; ABREAST], places: &mut [usize; ABREAST]) -> Result<(), Fault> {
        let Some(last) = self.splits.len().checked_sub(1) else { return Ok(()) };
        for _ in 0..=last {
            let mut arrived = true;
            for (place, row) in places.iter_mut().zip(rows) {
                // A walk that has arrived goes through the motions.
                let split = &self.splits[last.min(*place)];
                let (sign, feature) = split[1].parts();
                let Some(&x) = row.get(feature) else { return Err(Fault::Feature(feature, row.len())) };
                let exceeds = cast::<_, W::Float>(x ^ sign) > cast(split[0]);
                *place = select_unpredictable(
                    *place > last,
                    *place,
                    split[2 + usize::from(exceeds)].into() as usize,
                );
                arrived &= *place > last;
            }
            if arrived {
                return Ok(());
            }
        }
        Err(Fault::Lost)
    }
}
