//! Placing values among sorted bounds, and counting them there.

use nd4r_indexing::Shape;
use nd4r_kernels::{
    reduce::{ReduceKind, Reducer},
    sort::{bin_count, bins_needed, carrier, histogram, search_sorted},
};
use nd4r_types::{DType, Kind, Scalar};
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, ensure, invalid,
};

/// The `int64` index at which each element of the second input would be inserted into the first, a sorted
/// vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SearchSorted {
    /// Whether an element goes after its equals, and not before them.
    pub right: bool,
}

impl Op for SearchSorted {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [sorted, values] = arity(inputs)?;
        ensure!(sorted == values, "cannot search {sorted} for {values}: the types differ");
        Ok([DType::I64].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        ensure!(inputs[0].rank() == 1, "only a vector can be searched, found shape {:?}", inputs[0].shape());
        Ok(Inferred::one(inputs[1].shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (right, dtype, order) = (self.right, carrier(inputs[0].dtype, 0), inputs[1].layout.order());
        let cpu = context.cpu_for(inputs[1].layout.len().saturating_mul(16)).clone();
        let staging = Staging::new(inputs, context).contiguous(0).dense_in(1, order.iter().copied());
        staging.cast(0, dtype).cast(1, dtype).bind(|_| {
            let step = Step::new(shapes, move |mut call| {
                search_sorted(&cpu, dtype, call.inputs[0].bytes, call.inputs[1].bytes, right, call.output(0));
                Ok(())
            });
            step?.in_order(0, &order)
        })
    }
}

/// How often each number from zero up occurs in a vector of integers, as `int64`. With a second input of
/// weights, it is the sum of those, as `float64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BinCount {
    /// The least number of bins.
    pub min_length: usize,
    /// Whether there are weights.
    pub weights: bool,
}

impl Op for BinCount {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let result = count_type::<1, 2>(self, inputs, self.weights)?;
        ensure!(inputs[0].kind() < Kind::Float, "only integers can be counted, found {}", inputs[0]);
        Ok(result)
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        ensure!(inputs[0].rank() == 1, "only a vector can be counted, found shape {:?}", inputs[0].shape());
        check_weights(inputs[0], inputs.get(1))?;
        Ok(Inferred::AfterRunning)
    }

    fn bind(&self, inputs: &[Fact<'_>], _: &[Shape], context: &Context) -> Result<Binding> {
        let (min_length, isa) = (self.min_length, context.cpu().isa());
        let step = Step::late(move |call| {
            let indices = call.inputs[0].data::<i64>();
            let needed = bins_needed(isa, indices)
                .map_err(|low| invalid!("cannot count the negative number {low}"))?;
            let bins = call.late.allocate(0, &[min_length.max(needed)])?;
            bin_count(indices, call.inputs.get(1).map(|weights| weights.data()), bins);
            Ok(())
        });
        let staging = Staging::new(inputs, context).contiguous(0).cast(0, DType::I64);
        (1..inputs.len()).fold(staging, in_doubles).bind(|_| Ok(step))
    }
}

/// How many elements of the first input lie between each two edges in the second, as `int64`. With a third
/// input of weights, it is the sum of those, as `float64`.
///
/// A bin holds its lower edge, and the last one its upper edge too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram {
    /// Whether there are weights.
    pub weights: bool,
}

impl Op for Histogram {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        count_type::<2, 3>(self, inputs, self.weights)
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let edges = inputs[1].shape();
        ensure!(
            matches!(edges, [count] if *count > 0),
            "the edges must be a vector that is not empty, found shape {edges:?}"
        );
        check_weights(inputs[0], inputs.get(2))?;
        Ok(Inferred::one(&[edges[0] - 1]))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let step = Step::new(shapes, |call| {
            let (edges, weights) =
                (call.inputs[1].data::<f64>(), call.inputs.get(2).map(|weights| weights.data()));
            ensure!(edges.is_sorted(), "the edges of a histogram must ascend");
            histogram(call.inputs[0].data(), edges, weights, call.outputs[0]);
            Ok(())
        });
        (0..inputs.len()).fold(Staging::new(inputs, context), in_doubles).bind(|_| step)
    }
}

fn in_doubles(staging: Staging<'_>, input: usize) -> Staging<'_> {
    staging.contiguous(input).cast(input, DType::F64)
}

/// The type of the counts, for `PLAIN` real inputs or with weights `WEIGHTED`.
fn count_type<const PLAIN: usize, const WEIGHTED: usize>(
    op: &impl Op,
    inputs: &[DType],
    weights: bool,
) -> Result<PerOutput<DType>> {
    let result = match weights {
        true => arity::<WEIGHTED>(inputs).map(|_| DType::F64)?,
        false => arity::<PLAIN>(inputs).map(|_| DType::I64)?,
    };
    match inputs.iter().find(|dtype| dtype.is_complex()) {
        Some(&complex) => Err(Error::unsupported_type(op.label(), complex)),
        None => Ok([result].into()),
    }
}

fn check_weights(x: Fact<'_>, weights: Option<&Fact<'_>>) -> Result<()> {
    let (expected, found) = (x.shape(), weights.map_or(x.shape(), Fact::shape));
    ensure!(
        expected == found,
        "the weights must have the shape {expected:?} of the elements, found {found:?}"
    );
    Ok(())
}

/// The edges of equally wide bins for a [`Histogram`] of the input, rounded as NumPy rounds them. They have
/// the input's type, or `float64` for integers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BinEdges {
    /// The number of bins.
    pub bins: usize,
    /// The first and the last edge, or `None` for the smallest and the largest element.
    pub range: Option<[f64; 2]>,
}

impl Op for BinEdges {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        match arity(inputs)? {
            [x] if x.is_complex() => Err(Error::unsupported_type("Histogram", x)),
            [x] => Ok([if x.is_float() { x } else { DType::F64 }].into()),
        }
    }

    fn infer(&self, _: &[Fact<'_>]) -> Result<Inferred> {
        ensure!(self.bins > 0, "a histogram needs at least one bin");
        Ok(Inferred::one(&[self.bins.saturating_add(1)]))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (Fact { dtype, layout, .. }, bins) = (inputs[0], self.bins);
        let (result, cpu) = (self.types(&[dtype])?[0], context.cpu_for_bytes(layout.len() * dtype.size()));
        let range = self.range.or(layout.is_empty().then_some([0.0, 1.0]));
        let ends = [ReduceKind::Min, ReduceKind::Max]
            .map(|kind| Reducer::new(cpu, kind, (dtype, layout), !0, DType::F64));
        let scratch = ends[0].scratch();
        let step = Step::new(shapes, move |call| {
            let mut found = [0.0; 2];
            for (end, reducer) in found.iter_mut().zip(&ends).filter(|_| range.is_none()) {
                reducer.run(call.inputs[0].bytes, bytemuck::bytes_of_mut(end), call.scratch);
            }
            // NumPy computes in the type of the two ends.
            let computed = if range.is_some() { DType::F64 } else { result };
            even_edges(range.unwrap_or(found), bins, computed, result, call.outputs[0])
        });
        Ok(step?.with_scratch(scratch).into())
    }
}

fn even_edges(
    [low, high]: [f64; 2],
    bins: usize,
    computed: DType,
    result: DType,
    edges: &mut [u8],
) -> Result<()> {
    ensure!(low.is_finite() && high.is_finite(), "the range {low} to {high} of a histogram is not finite");
    ensure!(low <= high, "the range {low} to {high} of a histogram must ascend");
    let round = |value: f64| {
        let mut bytes = [0; 8];
        Scalar::Float(value).write(computed, &mut bytes, 0);
        Scalar::read(computed, &bytes, 0).real()
    };
    let (low, high) = if low == high { (round(low - 0.5), round(high + 0.5)) } else { (low, high) };
    let (step, mut previous) = (round(round(high - low) / bins as f64), f64::NEG_INFINITY);
    for at in 0..=bins {
        let edge = if at == bins { high } else { round(round(at as f64) * step) + low };
        Scalar::Float(edge).write(result, edges, at);
        let edge = Scalar::read(result, edges, at).real();
        ensure!(previous < edge, "{result} cannot divide the range {low} to {high} into {bins} bins");
        previous = edge;
    }
    Ok(())
}
