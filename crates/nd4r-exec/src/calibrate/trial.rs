//! Runs one op over and over, on bytes that are made once for all of them.

use std::cell::Cell;

use nd4r_array::{Array, DType, Layout, Philox};
use nd4r_memory::{ALIGNMENT, Buffer};
use nd4r_ops::{Binding, Call, Context, Op, Result, Step, View, cost::Work, ensure, invalid};
use smallvec::SmallVec;

/// The size of pool that the definitions' ranges are written for.
pub(super) const FULL_POOL: usize = 256 << 20;

/// A smaller pool would not hold the largest weights.
const LEAST_POOL: usize = 32 << 20;

/// Random `float32` values, which serve as every input and as weights in any packing.
pub(super) struct Pool {
    values: Buffer,
    /// How many bytes of weights have streamed past. A trial goes on from there, not from what is in the cache.
    streamed: Cell<usize>,
}

impl Pool {
    pub(super) fn new(bytes: usize) -> nd4r_array::Result<Self> {
        ensure!(bytes >= LEAST_POOL, "a pool of {bytes} bytes is below the least, {LEAST_POOL}");
        let (values, mut buffer) =
            (Philox::new(0).normal(0.0, 1.0, &[1 << 14], DType::F32)?, Buffer::zeroed(bytes)?);
        for chunk in buffer.chunks_mut(values.bytes().len()) {
            chunk.copy_from_slice(&values.bytes()[..chunk.len()]);
        }
        Ok(Self { values: buffer, streamed: Cell::new(0) })
    }

    pub(super) fn bytes(&self) -> usize {
        self.values.len()
    }
}

/// An op and its inputs.
pub(super) struct Job {
    pub(super) op: Box<dyn Op>,
    pub(super) inputs: Vec<Source>,
}

pub(super) enum Source {
    /// The same stretch of the pool in each call.
    Values(Layout),
    /// So many elements, which move on with each call, round a working buffer of `ring` bytes.
    Weights {
        len: usize,
        ring: usize,
    },
    Given(Array),
}

impl Job {
    pub(super) fn bind<'a>(self, pool: &'a Pool, context: &Context) -> Result<Trial<'a>> {
        let (mut inputs, mut taken) = (Vec::new(), 0);
        for source in self.inputs {
            let (layout, ring, given) = match source {
                Source::Values(layout) => (layout, 0, None),
                Source::Weights { len, ring } => (Layout::contiguous(&[len])?, ring, None),
                Source::Given(array) => (array.layout().clone(), 0, Some(array)),
            };
            let len = if given.is_some() { 0 } else { layout.span().end * size_of::<f32>() };
            // The spare lines keep inputs of equal size out of each other's cache sets.
            let step = len.next_multiple_of(ALIGNMENT) + 5 * ALIGNMENT;
            let room =
                pool.bytes().checked_sub(taken + len).ok_or_else(|| invalid!("the pool is too small"))?;
            inputs.push(Input { layout, given, start: taken, len, step, places: 1 + ring.min(room) / step });
            taken += step;
        }
        let facts: Vec<_> = inputs.iter().map(|input| input.view(pool).fact()).collect();
        let types = self.op.types(&facts.iter().map(|fact| fact.dtype).collect::<Vec<_>>())?;
        let Binding::Step(step) = self.op.bind(&facts, self.op.infer(&facts)?.shapes(), context)? else {
            return Err(invalid!("{} gives a view, which takes no time", self.op.label()));
        };
        let output = Buffer::recycled(step.layouts()[0].len() * types[0].size())?;
        Ok(Trial { pool, inputs, output, scratch: Buffer::recycled(step.scratch())?, step })
    }
}

/// A bound step with its storage.
pub(super) struct Trial<'a> {
    pool: &'a Pool,
    step: Step,
    inputs: Vec<Input>,
    output: Buffer,
    scratch: Buffer,
}

struct Input {
    layout: Layout,
    given: Option<Array>,
    /// The calls take turns at `places` stretches of the pool, which are `len` long and `step` apart.
    start: usize,
    len: usize,
    step: usize,
    places: usize,
}

impl Input {
    fn view<'a>(&'a self, pool: &'a Pool) -> View<'a> {
        let place = if self.places == 1 {
            0
        } else {
            pool.streamed.replace(pool.streamed.get() + self.step) / self.step % self.places
        };
        let bytes = &pool.values[self.start + place * self.step..][..self.len];
        self.given
            .as_ref()
            .map_or(View { dtype: DType::F32, layout: &self.layout, bytes }, |it| it.as_op_input())
    }
}

impl Trial<'_> {
    /// What the step does, unless that is several things whose times cannot be told apart.
    pub(super) fn work(&self) -> Option<Work> {
        let mut works = self.step.work(0);
        works.next().filter(|_| works.next().is_none())
    }

    /// The bytes that pass between two reads of the same weights.
    pub(super) fn between(&self) -> f32 {
        self.inputs.iter().map(|input| (input.places - 1) * input.step).sum::<usize>() as f32
    }

    pub(super) fn run(&mut self) -> Result<()> {
        let inputs: SmallVec<[_; 4]> = self.inputs.iter().map(|input| input.view(self.pool)).collect();
        let (outputs, scratch) = (&mut [&mut self.output[..]], &mut self.scratch);
        self.step.run(Call { inputs: &inputs, outputs, overwritten: &[], scratch, late: &mut () })
    }
}
