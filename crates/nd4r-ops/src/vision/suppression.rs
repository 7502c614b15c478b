//! Keeps the best of the boxes that overlap.

use nd4r_indexing::Shape;
use nd4r_types::{DType, Scalar};
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Call, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, elements_mut, ensure,
    invalid,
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
        let (format, scores) = (self.format, inputs[1].layout.len());
        u32::try_from(scores)
            .map_err(|_| invalid!("cannot rank {scores} scores: the limit is {}", u32::MAX))?;
        let staging =
            Staging::new(inputs, context).contiguous(0).cast(0, DType::F32).contiguous(1).cast(1, DType::F32);
        staging.bind(|_| {
            Ok(Step::late(move |call| suppress(format, call)).with_scratch(scores * size_of::<u32>()))
        })
    }
}

fn suppress(format: BoxFormat, call: Call<'_, '_>) -> Result<()> {
    let setting =
        |input: usize| call.inputs.get(input).map(|view| Scalar::read(view.dtype, view.bytes, 0).real());
    let [most, overlap, least] = [2, 3, 4].map(setting);
    let (most, overlap) =
        (most.map_or(0, |most| most as usize), overlap.map_or(0.0, |overlap| overlap as f32));
    ensure!((0.0..=1.0).contains(&overlap), "{} must be from 0 to 1, but is {overlap}", SETTINGS[1]);
    let (boxes, scores) = (call.inputs[0].data::<f32>().as_chunks::<4>().0, call.inputs[1].data::<f32>());
    let (classes, count) = (call.inputs[1].shape()[1], call.inputs[1].shape()[2]);
    let eligible = |score: f32| least.map_or(!score.is_nan(), |least| score > least as f32);

    // Positions in `scores`: those taken so far, and after them the candidates of one class.
    let (list, mut taken) = (elements_mut::<u32>(call.scratch), 0);
    for first in (0..scores.len()).step_by(count.max(1)) {
        let (start, mut end) = (taken, taken);
        for position in (first..first + count).filter(|&position| eligible(scores[position])) {
            (list[end], end) = (position as u32, end + 1);
        }
        // Adding zero makes -0 equal to 0.
        let score = |position: &u32| scores[*position as usize] + 0.0;
        list[start..end].sort_unstable_by(|a, b| score(b).total_cmp(&score(a)).then(a.cmp(b)));
        let boxes = &boxes[first / count / classes * count..];
        let extent = |position: u32| Extent::new(format, boxes[position as usize - first]);
        for candidate in start..end {
            if taken - start == most {
                break;
            }
            let own = extent(list[candidate]);
            if !list[start..taken].iter().any(|&better| own.overlap(extent(better)) > overlap) {
                (list[taken], taken) = (list[candidate], taken + 1);
            }
        }
    }
    let rows = elements_mut::<i64>(call.late.allocate(0, &[taken, 3])?).as_chunks_mut().0;
    for (row, position) in rows.iter_mut().zip(list.iter().map(|&position| position as usize)) {
        *row = [position / count / classes, position / count % classes, position % count]
            .map(|index| index as i64);
    }
    Ok(())
}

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

    /// NaN if both are empty, which exceeds no threshold.
    fn overlap(self, other: Self) -> f32 {
        let (own, theirs) = (self.0, other.0);
        let shared =
            Self([0, 1].map(|axis| (own[axis].0.max(theirs[axis].0), own[axis].1.min(theirs[axis].1))))
                .area();
        shared / (self.area() + other.area() - shared)
    }
}
