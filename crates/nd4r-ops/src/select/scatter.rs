//! Writes the elements that index arrays pick.

use nd4r_indexing::{Layout, Shape, copy::Plan};
use nd4r_kernels::{copy, gather::scatter};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{
    Address, Combine,
    address::{Table, mask_counts, stage_arrays},
};
use crate::{Binding, Context, Error, Fact, Inferred, Need, Op, PerOutput, Result, Step, ensure};

/// Input 0 with the values of input 1 written to, or combined with, the elements at an address: NumPy's
/// assignment and `ufunc.at`, and ONNX's `ScatterElements` and `ScatterND`. The index arrays come last.
///
/// Done in place, it costs only the update, and a bad index changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scatter {
    /// Which elements.
    pub at: Address,
    /// What becomes of them.
    pub combine: Combine,
    /// Whether the values must have the shape of the elements, as in ONNX. Otherwise they broadcast.
    #[serde(default)]
    pub exact: bool,
}

impl Op for Scatter {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        self.at.check(2, inputs)?;
        ensure!(inputs[0] == inputs[1], "cannot scatter {} into {}: the types differ", inputs[1], inputs[0]);
        if !self.combine.supports(inputs[0]) {
            return Err(Error::unsupported_type(format_args!("scatter by {:?}", self.combine), inputs[0]));
        }
        Ok([inputs[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let picks = self.at.picks(inputs[0].layout, &inputs[2..], &mask_counts(&inputs[2..])?)?;
        let (found, wanted) = (inputs[1].shape(), picks.shape());
        ensure!(!self.exact || found == wanted, "the updates must have shape {wanted:?}, but have {found:?}");
        inputs[1].layout.assigned_to(wanted)?;
        Ok(Inferred::one(inputs[0].shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (order, dtype, combine) = (inputs[0].layout.order(), inputs[0].dtype, self.combine);
        let (output, counts) = (Layout::dense(&shapes[0], &order)?, mask_counts(&inputs[2..])?);
        let keep = Plan::new(dtype.size(), inputs[0].layout, &output);
        let cpu = context.cpu_for_bytes(2 * keep.bytes()).clone();
        stage_arrays(inputs, 2, context).bind(|inputs| {
            let table = Table::new(self.at.picks(&output, &inputs[2..], &counts)?, dtype, context);
            let (values, scratch) = (inputs[1].layout.assigned_to(table.picks.shape())?, table.bytes());
            let plain = match &self.at {
                Address::Index(index) if inputs.len() == 2 && combine == Combine::Replace => {
                    Some(Plan::new(dtype.size(), &values, &index.view(&output)?))
                }
                _ => None,
            };
            // The input is taken to be overwritten, as it mostly is.
            let work = if plain.is_some() { table.work } else { table.work.serial() };
            let step = Step::new(shapes, move |call| {
                if call.overwriter_of(0).is_none() {
                    copy::run(&cpu, &keep, call.inputs[0].bytes, call.outputs[0]);
                }
                let (source, target) = (call.inputs[1].bytes, &mut *call.outputs[0]);
                if let Some(plan) = &plain {
                    copy::run(&table.cpu, plan, source, target);
                } else {
                    let entries = table.fill(&call.inputs[2..], call.scratch)?;
                    scatter(combine, (source, dtype, &values), (&table.picks, entries), (target, dtype));
                }
                Ok(())
            });
            step?
                .with_scratch(scratch)
                .with_work(work)
                .even_if_empty(scratch > 0)
                .may_overwrite(0, 0)
                .in_order(0, &order)
        })
    }

    fn needs(&self, input: usize) -> Need {
        self.at.need(2, input)
    }

    fn handles_codes(&self) -> bool {
        true
    }
}
