//! Scaled dot-product attention.

use nd4r_indexing::{Dims, Layout, Shape, broadcast_shapes, element_count};
use nd4r_kernels::gemm::{self, Axes, Blank, Matrix, Operands};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::matmul_shape;
use crate::{
    Binding, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, cost::Work, ensure,
    invalid,
};

/// `softmax(queries @ keys * scale + bias) @ values`, without ever holding all the scores.
///
/// The inputs are the queries `[.., S, D]`, the transposed keys `[.., D, T]` and the values `[.., T, E]`, and
/// then, where flagged, the bias and the spans. All broadcast as in that formula. It is computed in `float32`.
/// From rank 4 on, the output's last axis but two, the heads, nests inside the queries, so that merging the heads
/// is a view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attention {
    /// What the scores are multiplied by. `None` is `1 / sqrt(D)`.
    pub scale: Option<f32>,
    /// Whether the keys and values may have fewer heads than the queries, each serving a run of them.
    pub grouped: bool,
    /// Whether there is a bias.
    pub bias: bool,
    /// Whether two `int64` inputs of shape `[.., S, 1]` give the first key that each query sees, and the key that
    /// it stops short of. The others have no weight, and cost nothing beyond the spans of nearby queries.
    pub spans: bool,
    /// Which queries give zeros in place of NaN.
    pub blank: Blank,
}

impl Attention {
    fn operands<T>(self, mut make: impl FnMut(usize) -> T) -> Operands<T> {
        let (queries, keys, values, bias) = (make(0), make(1), make(2), self.bias.then(|| make(3)));
        let spans = self.spans.then(|| [0, 1].map(|side| make(self.floats() + side)));
        Operands { queries, keys, values, bias, spans }
    }

    fn floats(self) -> usize {
        3 + usize::from(self.bias)
    }

    /// The shape of the keys or the values with a head for each head of the queries.
    fn ungrouped(self, shape: &[usize], queries: &[usize]) -> Result<Shape> {
        ensure!(
            shape.len().min(queries.len()) >= 2,
            "attention takes matrices, found {queries:?} and {shape:?}"
        );
        let mut shape = Shape::from_slice(shape);
        if let (true, [.., own, _, _], &[.., heads, _, _]) = (self.grouped, &mut shape[..], queries) {
            ensure!(
                heads.is_multiple_of(*own),
                "{heads} heads of queries cannot share {own} of keys and values"
            );
            *own = heads;
        }
        Ok(shape)
    }
}

impl Op for Attention {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let expected = self.floats() + 2 * usize::from(self.spans);
        ensure!(inputs.len() == expected, "expected {expected} inputs, found {}", inputs.len());
        let (dtype, (floats, spans)) = (inputs[0], inputs.split_at(self.floats()));
        if !dtype.is_float() || dtype.computed_as() != DType::F32 {
            return Err(Error::unsupported_type(self.label(), dtype));
        }
        ensure!(floats.iter().all(|&other| other == dtype), "the operands differ in type: {floats:?}");
        ensure!(spans.iter().all(|&span| span == DType::I64), "the spans must be int64, found {spans:?}");
        Ok([dtype].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let Operands { queries, keys, values, bias, spans } = self.operands(|input| inputs[input].shape());
        let mut scores = matmul_shape(queries, &self.ungrouped(keys, queries)?)?;
        for span in spans.into_iter().flatten() {
            ensure!(
                span.last().is_none_or(|&size| size == 1),
                "the spans' last size must be 1, found {span:?}"
            );
        }
        for shape in spans.into_iter().flatten().chain(bias) {
            scores = broadcast_shapes(&scores, shape)
                .map_err(|_| invalid!("a mask of shape {shape:?} does not fit scores of shape {scores:?}"))?;
        }
        let shape = matmul_shape(&scores, &self.ungrouped(values, queries)?)?;
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (op, rank) = (*self, shapes[0].len());
        let (batch, &[rows, width]) = shapes[0].split_last_chunk().expect("the output has matrices");
        let [depth, count] =
            [(0, 1), (2, 2)].map(|(input, back)| inputs[input].shape()[inputs[input].rank() - back]);
        let heads = batch.iter().fold(1usize, |heads, &size| heads.saturating_mul(size));
        // The scores stay in the cache, so both products count as one, over their two depths.
        let scores = heads.saturating_mul(rows).saturating_mul(count);
        let sizes = [heads, rows, depth.saturating_add(width), count];
        let work = Work::product(DType::F32, sizes, false).nanos(scores);
        let cpu = context.cpu_for_work(&work);
        let mut order: Dims<usize> = (0..rank).collect();
        let interleaved = if rank >= 4 { batch[rank - 3] } else { 1 };
        if rank >= 4 {
            order.swap(rank - 3, rank - 2);
        }
        let staging = Staging::new(inputs, context).narrow(0, DType::F32, inputs[0].dtype);
        (0..self.floats()).fold(staging, |staging, input| staging.cast(input, DType::F32)).bind(|inputs| {
            let operands = op.operands(|input| {
                let sizes = match input {
                    0 => [rows, depth],
                    1 => [depth, count],
                    2 => [count, width],
                    _ => [rows, if input < op.floats() { count } else { 1 }],
                };
                matrices(inputs[input].layout, batch, sizes, matches!(input, 1 | 2))
            });
            let scale = op.scale.unwrap_or((depth as f64).sqrt().recip() as f32);
            let plan = gemm::Attention::new(cpu, operands, scale, op.blank, interleaved);
            let scratch = plan.scratch();
            let step = Step::new(shapes, move |call| {
                let inputs = op.operands(|input| call.inputs[input].bytes);
                plan.run(inputs, crate::elements_mut(call.outputs[0]), call.scratch);
                Ok(())
            });
            step?.with_work(work).with_scratch(scratch).in_order(0, &order)
        })
    }

    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        inputs.iter().copied().max()
    }
}

/// An operand stretched to `batch` and `sizes`. An axis that is too short repeats each of its positions.
fn matrices(layout: &Layout, batch: &[usize], sizes: [usize; 2], is_right: bool) -> Matrix {
    let axis = |back: usize, size: usize| {
        let (own, stride) = layout.axes().nth_back(back).unwrap_or((1, 0));
        [(own, stride), (size.checked_div(own).unwrap_or(1), 0)]
    };
    let [rows, columns] = [0, 1].map(|place| Axes::from_iter(axis(1 - place, sizes[place])));
    let batches = batch.iter().enumerate().flat_map(|(place, &size)| axis(batch.len() + 1 - place, size));
    let (outer, depth) = if is_right { (columns, rows) } else { (rows, columns) };
    Matrix { start: layout.offset(), batches: batches.collect(), outer, depth }
}
