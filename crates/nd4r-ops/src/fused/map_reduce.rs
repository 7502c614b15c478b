//! An element-wise expression and the reduction of its result, computed tile by tile.

use nd4r_indexing::{Layout, Shape, resolve_axes};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Chain;
use crate::{
    Binding, Call, Chunks, Context, Fact, Inferred, Op, PerOutput, Result, Step, View, arity,
    cost::Work,
    elementwise::{Func, Id, Node},
    ensure,
    pipeline::Pipeline,
    reduction::{Axes, Distance, Metric, Reduce, ReduceKind},
};

/// The bytes of the expression's result that exist at once: they stay in the second-level cache.
const TILE: usize = 64 << 10;

/// Reduces the one output of a [`Chain`] without ever holding all of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MapReduce {
    /// What is computed for each element.
    pub chain: Chain,
    /// How that is reduced. Its axes must be fixed.
    pub reduce: Reduce,
}

impl Op for MapReduce {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        ensure!(!matches!(self.reduce.axes, Axes::Input { .. }), "a fused reduction needs fixed axes");
        self.reduce.types(&arity::<1>(&self.chain.types(inputs)?)?)
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (dtype, layout) = self.mapped(inputs)?;
        self.reduce.infer(&[Fact { dtype, layout: &layout, value: None }])
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (dtype, mapped) = self.mapped(inputs)?;
        let reduced = match &self.reduce.axes {
            Axes::List(axes) => resolve_axes(axes, mapped.rank())?,
            _ => (0..mapped.rank()).collect(),
        };
        if let (Some(distance), true) =
            (self.as_distance(inputs), reduced[..] == [mapped.rank().wrapping_sub(1)])
        {
            let Binding::Step(step) = distance.bind(inputs, distance.infer(inputs)?.shapes(), context)?
            else {
                unreachable!("it computes")
            };
            return Ok(Step { layouts: [Layout::contiguous(&shapes[0])?].into(), ..step }.into());
        }
        let long = || (0..mapped.rank()).filter(|&axis| mapped.shape()[axis] > 1);
        let result = self.reduce.types(&[dtype])?[0];
        let tiles = |axis| Tiles::new(self, inputs, &mapped, axis, dtype.size(), result.size(), context);
        let tiled =
            match (long().find(|axis| !reduced.contains(axis)), long().next(), self.combination(result)) {
                _ if mapped.len() * dtype.size() <= 2 * TILE => None,
                (Some(kept), ..) => tiles(kept)?.map(|tiles| tiles.into_step(shapes)),
                (None, Some(outermost), Some(combine)) => {
                    tiles(outermost)?.map(|tiles| tiles.combined(&combine, result, shapes, context))
                }
                _ => None,
            };
        tiled.unwrap_or_else(|| self.whole(inputs, context)).map(Binding::Step)
    }

    fn label(&self) -> String {
        format!("{}+{}", self.chain.label(), self.reduce.label())
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

impl MapReduce {
    fn mapped(&self, inputs: &[Fact<'_>]) -> Result<(DType, Layout)> {
        let dtype = self.chain.types(&inputs.iter().map(|input| input.dtype).collect::<Vec<_>>())?[0];
        Ok((dtype, Layout::contiguous(&self.chain.infer(inputs)?.shapes()[0])?))
    }

    /// A sum of squared or absolute differences has a kernel that never stores them.
    fn as_distance(&self, inputs: &[Fact<'_>]) -> Option<Distance> {
        let (expr, [a, b]) = (&self.chain.expr, inputs) else { return None };
        let node = |id: Id| expr.nodes()[id.index()];
        let (metric, difference) = match node(expr.outputs()[0]) {
            Node::Apply(Func::Square, [x, ..]) => (Metric::SquaredEuclidean, x),
            Node::Apply(Func::Mul, [x, y, _]) if x == y => (Metric::SquaredEuclidean, x),
            Node::Apply(Func::Pow, [x, y, _]) if matches!(node(y), Node::Constant(it) if it.value().real() == 2.0) => {
                (Metric::SquaredEuclidean, x)
            }
            Node::Apply(Func::Abs, [x, ..]) => (Metric::Manhattan, x),
            _ => return None,
        };
        let Node::Apply(Func::Sub, [x, y, _]) = node(difference) else { return None };
        let plain = matches!((node(x), node(y)), (Node::Input(x), Node::Input(y)) if x != y)
            && matches!(a.dtype, DType::F32 | DType::F64);
        let sums =
            self.reduce.kind == ReduceKind::Sum && self.reduce.dtype.is_none_or(|dtype| dtype == a.dtype);
        (plain && sums && a.shape().last().is_some_and(|len| *len > 0 && b.shape().last() == Some(len)))
            .then_some(Distance { metric })
    }

    fn whole(&self, inputs: &[Fact<'_>], context: &Context) -> Result<Step> {
        let mut pipeline = Pipeline::new(inputs);
        let mapped = pipeline.add(&self.chain, &(0..inputs.len()).collect::<Vec<_>>(), context)?.start;
        let result = pipeline.add(&self.reduce, &[mapped], context)?.start;
        Ok(pipeline.finish(&[result]))
    }

    /// How the results of tiles make up a reduction of every axis, where they do so without extra rounding.
    fn combination(&self, result: DType) -> Option<Reduce> {
        let kind = match self.reduce.kind {
            ReduceKind::Sum | ReduceKind::SumSquare | ReduceKind::L1 => ReduceKind::Sum,
            kind @ (ReduceKind::Max | ReduceKind::Min | ReduceKind::Any | ReduceKind::All) => kind,
            _ => return None,
        };
        (result == result.computed_as()).then_some(Reduce {
            kind,
            axes: Axes::All,
            keep_dims: false,
            dtype: None,
            refuse_empty: false,
        })
    }
}

/// The op cut along one axis. Each tile writes the next stretch of a row-major result.
struct Tiles {
    /// For a whole tile, and for the last one.
    sizes: [Tile; 2],
    count: usize,
    /// The bytes by which each input and the result move from one tile to the next.
    input_steps: Vec<usize>,
    output_step: usize,
    cpu: crate::Cpu,
    work: SmallVec<[Work; 2]>,
}

struct Tile {
    step: Step,
    layouts: Vec<Layout>,
}

impl Tiles {
    /// `None` if the layouts do not suit cutting this axis.
    fn new(
        op: &MapReduce,
        inputs: &[Fact<'_>],
        mapped: &Layout,
        axis: usize,
        mapped_size: usize,
        result_size: usize,
        context: &Context,
    ) -> Result<Option<Self>> {
        let (len, serial) = (mapped.shape()[axis], context.one_thread());
        let rows = (TILE / (mapped.len() / len * mapped_size)).clamp(1, len);
        let own_axis = |layout: &Layout| {
            (axis + layout.rank()).checked_sub(mapped.rank()).filter(|&own| layout.shape()[own] > 1)
        };
        let stride = |input: &Fact<'_>| own_axis(input.layout).map_or(0, |own| input.layout.strides()[own]);
        // Cutting the innermost axis of an input would read each of its cache lines once for every tile.
        if inputs.iter().any(|input| {
            stride(input) < 0 || (stride(input) > 0 && (stride(input) as usize).saturating_mul(rows) < 256)
        }) {
            return Ok(None);
        }
        let tile = |rows: usize| {
            let cut = |input: &Fact<'_>| {
                let mut shape = Shape::from_slice(input.shape());
                own_axis(input.layout).into_iter().for_each(|own| shape[own] = rows);
                Layout::new(&shape, input.layout.strides(), input.layout.offset())
            };
            let layouts = inputs.iter().map(cut).collect::<Result<Vec<_>, _>>()?;
            let facts: Vec<_> = inputs
                .iter()
                .zip(&layouts)
                .map(|(input, layout)| Fact { layout, value: None, ..*input })
                .collect();
            op.whole(&facts, &serial).map(|step| Tile { step, layouts: layouts.clone() })
        };
        let sizes = [tile(rows)?, tile((len - 1) % rows + 1)?];
        // Only the first pass over a tile reads from beyond the cache.
        let given = inputs.iter().map(|input| input.layout.len() as f32 * input.dtype.size() as f32).sum();
        let passes = sizes[0].step.work.iter().zip([given].into_iter().chain(std::iter::repeat(0.0)));
        let work = passes.map(|(pass, bytes)| Work { bytes, ..pass.times(len.div_ceil(rows)) }).collect();
        Ok(sizes.iter().all(|tile| tile.step.layouts[0].is_contiguous()).then(|| Self {
            count: len.div_ceil(rows),
            input_steps: inputs
                .iter()
                .map(|input| stride(input) as usize * rows * input.dtype.size())
                .collect(),
            output_step: sizes[0].step.layouts[0].len() * result_size,
            cpu: context.cpu().clone(),
            sizes,
            work,
        }))
    }

    fn scratch(&self) -> usize {
        self.cpu.scratch_for(self.sizes[0].step.scratch.max(self.sizes[1].step.scratch))
    }

    fn run(&self, inputs: &[View<'_>], output: &mut [u8], scratch: &mut [u8]) -> Result<()> {
        self.cpu.try_for_each_with(
            Chunks::new(output, self.output_step),
            scratch,
            |number, output, scratch| {
                let Tile { step, layouts } = &self.sizes[usize::from(number + 1 == self.count)];
                let views =
                    inputs.iter().zip(layouts).zip(&self.input_steps).map(|((input, layout), step)| View {
                        dtype: input.dtype,
                        layout,
                        bytes: &input.bytes[number * step..][..layout.span().end * input.dtype.size()],
                    });
                let inputs: SmallVec<[View<'_>; 8]> = views.collect();
                step.run(Call {
                    inputs: &inputs,
                    outputs: &mut [output],
                    overwritten: &[],
                    scratch,
                    late: &mut (),
                })
            },
        )
    }

    fn into_step(self, shapes: &[Shape]) -> Result<Step> {
        let (scratch, work) = (self.scratch(), self.work.clone());
        let step = Step::new(shapes, move |call| self.run(call.inputs, call.outputs[0], call.scratch))?;
        Ok(Step { scratch, work, ..step })
    }

    /// For tiles that each give one number.
    fn combined(self, combine: &Reduce, dtype: DType, shapes: &[Shape], context: &Context) -> Result<Step> {
        let layout = Layout::contiguous(&[self.count])?;
        let mut pipeline = Pipeline::new(&[Fact { dtype, layout: &layout, value: None }]);
        let total = pipeline.add(combine, &[0], context)?.start;
        let (last, len) = (pipeline.finish(&[total]), self.count * dtype.size());
        let room = len.next_multiple_of(nd4r_memory::ALIGNMENT);
        let (scratch, work) = (room + self.scratch().max(last.scratch), self.work.clone());
        let step = Step::new(shapes, move |call| {
            let (parts, scratch) = call.scratch.split_at_mut(room);
            self.run(call.inputs, &mut parts[..len], scratch)?;
            last.run(Call {
                inputs: &[View { dtype, layout: &layout, bytes: &parts[..len] }],
                scratch,
                outputs: call.outputs,
                overwritten: &[],
                late: &mut (),
            })
        });
        Ok(Step { scratch, work, ..step? })
    }
}
