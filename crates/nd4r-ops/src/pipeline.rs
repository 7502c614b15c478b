//! Binds several ops as one step, with what passes between them in scratch space.

use std::ops::Range;

use nd4r_indexing::Layout;
use nd4r_memory::ALIGNMENT;
use nd4r_types::DType;
use smallvec::SmallVec;

use crate::{Binding, Call, Context, Fact, Op, Result, Step, View, invalid};

/// Values are numbered: first the inputs, then the outputs of each op in turn.
pub(crate) struct Pipeline {
    values: Vec<(DType, Layout)>,
    inputs: usize,
    stages: Vec<Stage>,
}

struct Stage {
    step: Step,
    inputs: Vec<usize>,
    outputs: Range<usize>,
}

impl Pipeline {
    pub(crate) fn new(inputs: &[Fact<'_>]) -> Self {
        let values = inputs.iter().map(|input| (input.dtype, input.layout.clone())).collect();
        Self { values, inputs: inputs.len(), stages: Vec::new() }
    }

    /// Adds an op that needs no values and gives no view. Returns the numbers of its outputs.
    pub(crate) fn add(&mut self, op: &dyn Op, inputs: &[usize], context: &Context) -> Result<Range<usize>> {
        let fact =
            |&value: &usize| Fact { dtype: self.values[value].0, layout: &self.values[value].1, value: None };
        let facts: Vec<_> = inputs.iter().map(fact).collect();
        let types = op.types(&facts.iter().map(|fact| fact.dtype).collect::<Vec<_>>())?;
        let Binding::Step(step) = op.bind(&facts, op.infer(&facts)?.shapes(), context)? else {
            return Err(invalid!("{} gives a view, which cannot be part of a fused step", op.label()));
        };
        let outputs = self.values.len()..self.values.len() + types.len();
        self.values.extend(types.into_iter().zip(step.layouts().iter().cloned()));
        self.stages.push(Stage { step, inputs: inputs.to_vec(), outputs: outputs.clone() });
        Ok(outputs)
    }

    /// The step that writes these values, which must be different outputs of the ops.
    pub(crate) fn finish(self, outputs: &[usize]) -> Step {
        let Self { values, inputs: given, stages } = self;
        let layouts = outputs.iter().map(|&value| values[value].1.clone()).collect();
        // For each computed value: the output that it is, or else its size.
        let home = |value: usize| {
            outputs.iter().position(|&it| it == value).ok_or(values[value].1.len() * values[value].0.size())
        };
        let homes: Vec<Result<usize, usize>> = (given..values.len()).map(home).collect();
        let between = homes.iter().filter_map(|home| home.err()).map(|size| size.next_multiple_of(ALIGNMENT));
        let scratch = between
            .fold(stages.iter().map(|stage| stage.step.scratch).max().unwrap_or(0), usize::saturating_add);
        let bytes = |value: usize| values[value].1.len() * values[value].0.size();
        let touched = |stage: &Stage| {
            stage
                .inputs
                .iter()
                .copied()
                .chain(stage.outputs.clone())
                .map(bytes)
                .fold(0, usize::saturating_add)
        };
        let work = stages.iter().flat_map(|stage| stage.step.work(touched(stage))).collect();
        let step = Step::late(move |call| {
            let mut scratch = call.scratch;
            let mut outputs: SmallVec<[&mut [u8]; 4]> =
                call.outputs.iter_mut().map(|bytes| &mut **bytes).collect();
            let storage = homes.iter().map(|home| match *home {
                Ok(output) => std::mem::take(&mut outputs[output]),
                Err(size) => &mut scratch
                    .split_off_mut(..size.next_multiple_of(ALIGNMENT))
                    .expect("it was asked for")[..size],
            });
            let mut storage: SmallVec<[&mut [u8]; 8]> = storage.collect();
            for Stage { step, inputs, outputs } in &stages {
                let (written, rest) = storage.split_at_mut(outputs.start - given);
                let view = |&value: &usize| match value.checked_sub(given) {
                    Some(made) => {
                        View { dtype: values[value].0, layout: &values[value].1, bytes: written[made] }
                    }
                    None => call.inputs[value],
                };
                let inputs: SmallVec<[View<'_>; 8]> = inputs.iter().map(view).collect();
                let (outputs, scratch) = (&mut rest[..outputs.len()], &mut scratch[..step.scratch]);
                step.run(Call { inputs: &inputs, outputs, overwritten: &[], scratch, late: &mut () })?;
            }
            Ok(())
        });
        Step { layouts, scratch, work, ..step }
    }
}
