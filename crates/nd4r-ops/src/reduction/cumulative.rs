//! Running totals along an axis.

use nd4r_indexing::{Shape, resolve_axis};
use nd4r_kernels::{copy::pack, reduce::Scan};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::ScanKind;
use crate::{
    Binding, Context, Error, Fact, Inferred, Need, Op, PerOutput, Result, Staging, Step, arity, cost::Work,
    ensure,
};

/// The running sum, product, maximum, minimum or log-sum-exp along an axis. The output's axes nest in the input's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cumulative {
    /// What is accumulated.
    pub kind: ScanKind,
    /// The axis, or `None` if a second input gives it.
    pub axis: Option<isize>,
    /// Whether each total leaves out its own element.
    pub exclusive: bool,
    /// Whether the totals run from the end.
    pub reverse: bool,
    /// The type of the result, if not the input's.
    pub dtype: Option<DType>,
}

impl Cumulative {
    fn axis(&self, inputs: &[Fact<'_>]) -> Result<usize> {
        let axis =
            self.axis.map_or_else(|| inputs[1].scalar("the axis").map(|axis| axis.real() as isize), Ok)?;
        Ok(resolve_axis(axis, inputs[0].rank())?)
    }
}

impl Op for Cumulative {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        if self.axis.is_some() {
            arity::<1>(inputs)?;
        } else {
            let [_, axis] = arity(inputs)?;
            ensure!(axis.is_integer(), "the axis must be an integer, but has type {axis}");
        }
        match (self.kind, self.dtype.unwrap_or(inputs[0])) {
            (ScanKind::Sum | ScanKind::Product, DType::Bool) => {
                Err(Error::unsupported_type(self.label(), DType::Bool))
            }
            (ScanKind::LogSumExp, result) if !result.is_float() => {
                Err(Error::unsupported_type(self.label(), result))
            }
            (_, result) => Ok([result].into()),
        }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        self.axis(inputs)?;
        Ok(Inferred::one(inputs[0].shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (x, axis, &Self { kind, exclusive, reverse, .. }) = (inputs[0], self.axis(inputs)?, self);
        let (order, result) = (x.layout.order(), self.dtype.unwrap_or(x.dtype));
        let inner =
            order.iter().rev().take_while(|&&other| other != axis).map(|&other| x.shape()[other]).product();
        let scan =
            Scan { kind, dtype: result.computed_as(), len: x.shape()[axis], inner, exclusive, reverse };
        let work = Work::compute(x.layout.len() / 2, x.layout.len().saturating_mul(2 * result.size()));
        let (source, cpu) = (x.layout.permute(&order)?, context.cpu_for_work(&work).clone());
        Staging::new(inputs, context).narrow(0, scan.dtype, result).bind(|_| {
            let step = Step::new(shapes, move |call| {
                if call.overwriter_of(0).is_none() {
                    pack(
                        &cpu,
                        call.inputs[0].bytes,
                        call.inputs[0].dtype,
                        &source,
                        call.outputs[0],
                        scan.dtype,
                    );
                }
                scan.run(&cpu, call.outputs[0]);
                Ok(())
            })?;
            let step = step.with_work(work.flops(x.layout.len())).in_order(0, &order)?;
            Ok(if x.dtype == scan.dtype { step.may_overwrite(0, 0) } else { step })
        })
    }

    fn needs(&self, input: usize) -> Need {
        if input == 0 { Need::Data } else { Need::Value }
    }

    fn label(&self) -> String {
        format!("Cumulative{:?}", self.kind)
    }
}
