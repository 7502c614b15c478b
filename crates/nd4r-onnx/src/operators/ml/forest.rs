//! Builds the tables of the [`Forest`] op, which has one kind of split, from ONNX's seven comparisons.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::select::{Forest, Tally};

use crate::error::malformed;

/// Where a walk goes next.
#[derive(Clone, Copy)]
pub(super) enum Next {
    Branch(usize),
    Leaf(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Test {
    LessEqual,
    Less,
    GreaterEqual,
    Greater,
    Equal,
    NotEqual,
    Member,
}

/// A node of a tree that is no leaf.
pub(super) struct Branch<'a> {
    pub(super) feature: usize,
    pub(super) test: Test,
    /// One threshold, or the members of a set.
    pub(super) numbers: &'a [f64],
    pub(super) nan_is_true: bool,
    pub(super) if_true: Next,
    pub(super) if_false: Next,
}

/// Trees whose every [`Next`] is in range.
pub(super) struct Trees<'a> {
    pub(super) roots: Vec<Next>,
    pub(super) branches: Vec<Branch<'a>>,
    /// The targets and weights of each leaf's votes.
    pub(super) leaves: Vec<Vec<(usize, f64)>>,
}

/// The largest feature or target, which leaves a bit of a word free.
const MOST: usize = (u32::MAX >> 1) as usize;

impl Trees<'_> {
    /// The scores of the rows of `x`, which is `float32` or `float64`.
    pub(super) fn scores(&self, x: &Value, targets: usize, tally: Tally) -> Result<Value> {
        self.check(targets)?;
        let single = x.dtype() == DType::F32;
        let bits = |number: f64| if single { (number as f32).to_bits().into() } else { number.to_bits() };
        let (top, word) = if single { (1 << 31, DType::U32) } else { (1 << 63, DType::U64) };
        let (mut votes, mut starts) = (Vec::new(), Vec::new());
        for leaf in &self.leaves {
            starts.push(votes.len() / 2);
            // Exporters list every class at every leaf, and most weights are zero.
            let cast = leaf.iter().filter(|vote| vote.1 != 0.0 || tally != Tally::Sum);
            let mut cast: Vec<_> =
                cast.map(|&(target, weight)| [bits(weight), target as u64 | top]).collect();
            let last = cast.pop().map_or([0, targets as u64], |[weight, target]| [weight, target ^ top]);
            votes.extend(cast.into_iter().chain([last]).flatten());
        }
        let splits = Splits::of(&self.branches, single);
        let place = |next| match next {
            Next::Branch(split) => split as u64,
            Next::Leaf(leaf) => (splits.len() + starts[leaf]) as u64,
        };
        let words = splits.iter().flat_map(|split| {
            let feature = split.feature as u64 | if split.negated { top } else { 0 };
            [bits(split.threshold), feature, place(split.otherwise), place(split.above)]
        });
        let table = |words: Vec<u64>, row: &[usize]| -> Result<Value> {
            let shape = [&[words.len() / row.iter().product::<usize>()], row].concat();
            Ok(x.builder().constant(Array::from_vec(words, &shape)?.cast(word)?))
        };
        let roots = table(self.roots.iter().copied().map(place).collect(), &[])?;
        x.builder().apply(
            Forest { targets, tally },
            &[x, &roots, &table(words.collect(), &[4])?, &table(votes, &[2])?],
        )
    }

    fn check(&self, targets: usize) -> Result<()> {
        let (votes, features) =
            (self.leaves.iter().flatten(), self.branches.iter().map(|branch| branch.feature));
        if let Some(target) = votes.map(|vote| vote.0).find(|&target| target >= targets) {
            return Err(malformed!("a leaf votes for target {target}, but there are {targets}"));
        }
        if let Some(number) = features.chain([targets]).find(|&number| number > MOST) {
            return Err(malformed!("a tree cannot have {number} features or targets"));
        }
        // Removing branches that have no parent left removes them all, unless some form a cycle.
        let children = |branch: &Branch<'_>| {
            [branch.if_true, branch.if_false]
                .into_iter()
                .filter_map(|next| if let Next::Branch(it) = next { Some(it) } else { None })
        };
        let mut parents = vec![0usize; self.branches.len()];
        self.branches.iter().flat_map(children).for_each(|child| parents[child] += 1);
        let mut free: Vec<_> = (0..parents.len()).filter(|&branch| parents[branch] == 0).collect();
        while let Some(branch) = free.pop() {
            for child in children(&self.branches[branch]) {
                parents[child] -= 1;
                free.extend((parents[child] == 0).then_some(child));
            }
        }
        if parents.iter().all(|&count| count == 0) {
            Ok(())
        } else {
            Err(malformed!("the nodes of a tree form a cycle"))
        }
    }
}

/// Asks whether a feature, or its negative, exceeds a threshold. NaN never does.
#[derive(Clone, Copy)]
struct Split {
    feature: usize,
    negated: bool,
    threshold: f64,
    above: Next,
    otherwise: Next,
}

/// Makes the splits for one branch. Its first split has the branch's number, and any others are appended.
struct Splits<'a> {
    extra: &'a mut Vec<Split>,
    /// The number of the first appended split.
    base: usize,
    feature: usize,
    /// Whether features are `float32`.
    single: bool,
}

impl Splits<'_> {
    fn of(branches: &[Branch<'_>], single: bool) -> Vec<Split> {
        let (mut extra, base) = (Vec::new(), branches.len());
        let first = |branch: &Branch<'_>| {
            Splits { extra: &mut extra, base, feature: branch.feature, single }.branch(branch)
        };
        let mut splits: Vec<_> = branches.iter().map(first).collect();
        splits.extend(extra);
        splits
    }

    fn branch(
        &mut self,
        &Branch { test, numbers, nan_is_true, if_true, if_false, .. }: &Branch<'_>,
    ) -> Split {
        let (ways, nan) = ([if_true, if_false], if nan_is_true { if_true } else { if_false });
        let mut members: Vec<_> = numbers.iter().copied().filter(|number| !number.is_nan()).collect();
        members.sort_by(f64::total_cmp);
        members.dedup();
        let (negated, strict) = match test {
            Test::NotEqual => return self.member(&members, [if_false, if_true], false),
            // No number compares with a threshold of NaN.
            _ if members.is_empty() => return self.compare(false, f64::NEG_INFINITY, false, [if_false, nan]),
            Test::Equal | Test::Member => return self.member(&members, ways, nan_is_true),
            _ => (matches!(test, Test::Less | Test::LessEqual), matches!(test, Test::Less | Test::Greater)),
        };
        // For NaN to be true, ask the opposite.
        match nan_is_true {
            true => self.compare(!negated, members[0], !strict, [if_false, if_true]),
            false => self.compare(negated, members[0], strict, ways),
        }
    }

    /// A binary search of sorted members. NaN ends up at the first.
    fn member(&mut self, members: &[f64], [yes, no]: [Next; 2], nan_is_true: bool) -> Split {
        match *members {
            [] => self.compare(false, f64::INFINITY, true, [no, no]),
            [member] if nan_is_true => {
                let rest = self.compare(true, member, true, [no, yes]);
                let rest = self.append(rest);
                self.compare(false, member, true, [no, rest])
            }
            [member] => {
                let rest = self.compare(true, member, false, [yes, no]);
                let rest = self.append(rest);
                self.compare(false, member, false, [rest, no])
            }
            _ => {
                let (low, high) = members.split_at(members.len() / 2);
                let halves = [high, low]
                    .map(|half| self.member(half, [yes, no], nan_is_true))
                    .map(|half| self.append(half));
                self.compare(false, high[0], false, halves)
            }
        }
    }

    /// `x > bound`, or `x < bound` if negated. Unless strict, it is also true of `bound` itself.
    fn compare(
        &mut self,
        negated: bool,
        bound: f64,
        strict: bool,
        [above, mut otherwise]: [Next; 2],
    ) -> Split {
        let (feature, bound) = (self.feature, if negated { -bound } else { bound });
        if !strict && bound == f64::NEG_INFINITY {
            // No threshold lies below it, so the other side catches it.
            otherwise = self.append(Split { feature, negated: !negated, threshold: 0.0, above, otherwise });
        }
        // The greatest number of the features' type for which the answer is no.
        let limit = if strict { bound } else { bound.next_down() };
        let threshold = match limit as f32 {
            _ if !self.single => limit,
            rounded if f64::from(rounded) > limit => rounded.next_down().into(),
            rounded => rounded.into(),
        };
        Split { feature, negated, threshold, above, otherwise }
    }

    fn append(&mut self, split: Split) -> Next {
        self.extra.push(split);
        Next::Branch(self.base + self.extra.len() - 1)
    }
}
