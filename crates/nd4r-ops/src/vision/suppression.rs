//! Keeps the best of the boxes that overlap.

use nd4r_indexing::Shape;
use nd4r_memory::ALIGNMENT;
use nd4r_types::{DType, Scalar};
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Call, Chunks, Context, Cpu, Fact, Inferred, Op, PerOutput, Result, Staging, Step, cost::Work,
    elements_mut, ensure, invalid,
};

/// ONNX's NonMaxSuppression. For each batch and class, takes boxes from the highest score down, and drops
/// those that overlap a taken one by more than a threshold, measured as intersection over union.
///
/// The inputs are the boxes `[batches, boxes, 4]`, the scores `[batches, classes, boxes]`, the most boxes to
/// take for each class, the overlap threshold, and optionally a threshold that scores must exceed. The output
/// is `int64` of shape `[taken, 3]`: batch, class and box. Of equal scores the earlier box comes first, and a
/// box whose score is NaN is never taken.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NonMaxSuppression {
    /// What the four numbers of a box are.
    pub format: BoxFormat,
    /// Whether the fifth input is given.
    pub has_score_threshold: bool,
}

/// What the four numbers of a box are. Whether x or y comes first makes no difference to an overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BoxFormat {
    /// Any two opposite corners.
    Corners,
    /// The centre, and then the size.
    Centre,
}

const SETTINGS: [&str; 3] = ["the most boxes for each class", "the overlap threshold", "the score threshold"];

impl Op for NonMaxSuppression {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let count = 4 + usize::from(self.has_score_threshold);
        ensure!(inputs.len() == count, "expected {count} inputs, found {}", inputs.len());
        ensure!(inputs[2].is_integer(), "{} must be an integer, but has type {}", SETTINGS[0], inputs[2]);
        ensure!(
            !inputs.iter().any(|dtype| dtype.is_complex()),
            "boxes, scores and thresholds cannot be complex"
        );
        Ok([DType::I64].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (boxes, scores) = (inputs[0].shape(), inputs[1].shape());
        ensure!(
            matches!((boxes, scores), (&[batches, count, 4], &[b, _, c]) if (batches, count) == (b, c)),
            "expected boxes [batches, boxes, 4] and scores [batches, classes, boxes], found {boxes:?} and {scores:?}"
        );
        for (input, what) in inputs[2..].iter().zip(SETTINGS) {
            ensure!(input.layout.len() == 1, "{what} must be one number, but has shape {:?}", input.shape());
        }
        Ok(Inferred::AfterRunning)
    }

    fn bind(&self, inputs: &[Fact<'_>], _: &[Shape], context: &Context) -> Result<Binding> {
        let (format, scores, count) = (self.format, inputs[1].layout.len(), inputs[1].shape()[2]);
        u32::try_from(count).map_err(|_| invalid!("cannot rank {count} boxes: the limit is {}", u32::MAX))?;
        let work = Work::compute(scores.saturating_mul(20), scores * size_of::<u64>());
        let work = if scores == count { work.serial() } else { work };
        let cpu = context.cpu_for_work(&work).clone();
        let ranks = (scores * size_of::<u64>()).next_multiple_of(ALIGNMENT);
        let scratch = ranks.saturating_add(cpu.scratch_for(count.div_ceil(LANES) * size_of::<Group>()));
        let staging =
            Staging::new(inputs, context).contiguous(0).cast(0, DType::F32).contiguous(1).cast(1, DType::F32);
        staging.bind(|_| {
            Ok(Step::late(move |call| suppress(&cpu, format, ranks, call))
                .with_scratch(scratch)
                .with_work(work))
        })
    }
}

fn suppress(cpu: &Cpu, format: BoxFormat, rank_bytes: usize, call: Call<'_, '_>) -> Result<()> {
    let setting =
        |input: usize| call.inputs.get(input).map(|view| Scalar::read(view.dtype, view.bytes, 0).real());
    let [most, overlap, least] = [2, 3, 4].map(setting);
    let (most, overlap) =
        (most.map_or(0, |most| most as usize), overlap.map_or(0.0, |overlap| overlap as f32));
    ensure!((0.0..=1.0).contains(&overlap), "{} must be from 0 to 1, but is {overlap}", SETTINGS[1]);
    let (boxes, scores) = (call.inputs[0].data::<f32>().as_chunks::<4>().0, call.inputs[1].data::<f32>());
    let (classes, count) = (call.inputs[1].shape()[1], call.inputs[1].shape()[2]);
    let eligible = |score: f32| least.map_or(!score.is_nan(), |least| score > least as f32);

    // Each class ranks its candidates in a list of its own, and leaves the boxes that it takes at the start.
    let (lists, scratch) = call.scratch.split_at_mut(rank_bytes);
    let lists = &mut elements_mut::<u64>(lists)[..scores.len()];
    cpu.for_each_with(Chunks::new(lists, count), scratch, |class, list, scratch| {
        let mut len = 0;
        for (index, &score) in scores[class * count..][..count].iter().enumerate() {
            (list[len], len) = (rank(score, index), len + usize::from(eligible(score)));
        }
        let groups = elements_mut(&mut scratch[..count.div_ceil(LANES) * size_of::<Group>()]);
        let extent = |index: usize| Extent::new(format, boxes[class / classes * count + index]);
        let taken = select(&mut list[..len], most, overlap, groups, extent);
        list[taken..].iter_mut().take(1).for_each(|end| *end = u64::MAX);
    });
    let rows = lists.chunks(count.max(1)).enumerate().flat_map(|(class, list)| {
        let taken = list.iter().take_while(|&&index| index != u64::MAX);
        taken.map(move |&index| [(class / classes) as i64, (class % classes) as i64, index as i64])
    });
    let out = elements_mut::<i64>(call.late.allocate(0, &[rows.clone().count(), 3])?).as_chunks_mut().0;
    out.iter_mut().zip(rows).for_each(|(slot, row)| *slot = row);
    Ok(())
}

/// A key that sorts higher scores first, and then earlier boxes. Its low half is the box.
fn rank(score: f32, index: usize) -> u64 {
    // Adding zero makes -0 equal to 0.
    let bits = (score + 0.0).to_bits();
    u64::from(if score < 0.0 { bits } else { bits ^ (u32::MAX >> 1) }) << 32 | index as u64
}

/// Puts the numbers of at most `most` boxes at the start of `ranks`, and gives their count.
fn select(
    ranks: &mut [u64],
    most: usize,
    limit: f32,
    groups: &mut [Group],
    extent: impl Fn(usize) -> Extent,
) -> usize {
    let (mut taken, mut sorted) = (0, 0);
    for candidate in 0..ranks.len() {
        if taken == most {
            break;
        }
        // Few of many boxes may be wanted, so they are sorted only as far as they are needed.
        if candidate == sorted {
            let rest = &mut ranks[sorted..];
            let more = most.max(sorted).saturating_mul(4).min(rest.len());
            rest.select_nth_unstable(more - 1).0.sort_unstable();
            sorted += more;
        }
        let index = ranks[candidate] as u32;
        let own = extent(index as usize);
        if !groups[..taken.div_ceil(LANES)].iter().any(|group| own.overlaps_any(group, limit)) {
            let group = &mut groups[taken / LANES];
            if taken % LANES == 0 {
                *group = Group::default();
            }
            let Extent([(top, bottom), (left, right)]) = own;
            for (lanes, number) in group.iter_mut().zip([top, bottom, left, right, own.area()]) {
                lanes[taken % LANES] = number;
            }
            (ranks[taken], taken) = (index.into(), taken + 1);
        }
    }
    taken
}

/// How many boxes are compared with one at a time.
const LANES: usize = 16;

/// The four ends and the area of some taken boxes. Spare lanes hold empty boxes.
type Group = [[f32; LANES]; 5];

/// The low and high ends of a box on each axis.
#[derive(Clone, Copy)]
struct Extent([(f32, f32); 2]);

impl Extent {
    fn new(format: BoxFormat, [a, b, c, d]: [f32; 4]) -> Self {
        Self([(a, c), (b, d)].map(|(first, second)| match format {
            BoxFormat::Corners => (first.min(second), first.max(second)),
            BoxFormat::Centre => (first - second / 2.0, first + second / 2.0),
        }))
    }

    fn area(self) -> f32 {
        self.0.iter().map(|(low, high)| (high - low).max(0.0)).product()
    }

    /// The overlap of two empty boxes is NaN, which exceeds no limit.
    fn overlaps_any(self, [tops, bottoms, lefts, rights, areas]: &Group, limit: f32) -> bool {
        let (Self([rows, columns]), area) = (self, self.area());
        let larger = |a: f32, b: f32| if a > b { a } else { b };
        let shared = |(low, high): (f32, f32), other_low: f32, other_high: f32| {
            larger(if high < other_high { high } else { other_high } - larger(low, other_low), 0.0)
        };
        let mut count = 0u32;
        for lane in 0..LANES {
            let both = shared(rows, tops[lane], bottoms[lane]) * shared(columns, lefts[lane], rights[lane]);
            count += u32::from(both / (area + areas[lane] - both) > limit);
        }
        count > 0
    }
}
