//! Ops that rearrange elements without looking at them. Most are views, which cost nothing to run.

/// Implements [`Op`](crate::Op) for a type whose method `layout(&self, inputs)` gives a view of input 0.
/// The closure lists its [`Integers`](crate::Integers).
macro_rules! view_op {
    ($type:ty, |$op:pat_param| $parameters:expr $(, rank $rank:literal)?) => {
        impl $crate::Op for $type {
            fn types(&self, inputs: &[nd4r_types::DType]) -> Result<$crate::PerOutput<nd4r_types::DType>> {
                let $op = self;
                $crate::Integers::check(&$parameters, 1, inputs)?;
                Ok([inputs[0]].into())
            }

            fn infer(&self, inputs: &[Fact<'_>]) -> Result<$crate::Inferred> {
                Ok($crate::Inferred::one(self.layout(inputs)?.shape()))
            }

            fn bind(
                &self,
                inputs: &[Fact<'_>],
                _: &[nd4r_indexing::Shape],
                _: &$crate::Context,
            ) -> Result<$crate::Binding> {
                self.layout(inputs).map($crate::Binding::View)
            }

            $(fn rank(&self, _: &[usize]) -> Option<usize> {
                Some($rank)
            })?

            fn needs(&self, input: usize) -> $crate::Need {
                let $op = self;
                $crate::Integers::need(&$parameters, input)
            }

            fn handles_codes(&self) -> bool {
                true
            }
        }
    };
}

mod axes;
mod concat;
mod conform;
mod frames;
mod heads;
mod length;
mod pad;
mod repeat;
mod reshape;
mod shape;
mod slice;
mod triangle;

pub use axes::{BroadcastTo, Expand, Squeeze, Transpose, Unsqueeze};
pub use concat::{Append, Concat};
pub use conform::{Conform, Extent};
pub use frames::Frames;
pub use heads::{MergeHeads, SplitHeads};
pub use length::CommonLength;
use nd4r_indexing::{Shape, copy::Plan};
pub use pad::{Pad, PadMode, Roll, Widths};
pub use repeat::{Repeat, Tile};
pub use reshape::{Contiguous, Flatten, Reshape};
pub use shape::{ShapeOf, Size};
pub use slice::{Diagonal, Flip, Parts, Slice, Split};
pub use triangle::{Diag, Triangle};

use crate::{Context, Result, Step, cost::Work};

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<BroadcastTo>().register::<Expand>().register::<Transpose>();
    registry.register::<Squeeze>().register::<Unsqueeze>();
    registry.register::<Append>().register::<Concat>().register::<Pad>().register::<Roll>();
    registry.register::<Repeat>().register::<Tile>();
    registry.register::<Conform>().register::<MergeHeads>().register::<SplitHeads>();
    registry.register::<Diag>().register::<Triangle>();
    registry.register::<CommonLength>().register::<Frames>();
    registry.register::<Contiguous>().register::<Flatten>().register::<Reshape>();
    registry.register::<ShapeOf>().register::<Size>();
    registry.register::<Diagonal>().register::<Flip>().register::<Slice>().register::<Split>();
}

/// The step that makes its output by one copy out of input 0.
pub(crate) fn copy_step(plan: Plan, shapes: &[Shape], context: &Context) -> Result<Step> {
    let work = Work::of_plan(&plan);
    let cpu = context.cpu_for_work(&work).clone();
    let step = Step::new(shapes, move |call| {
        nd4r_kernels::copy::run(&cpu, &plan, call.inputs[0].bytes, call.outputs[0]);
        Ok(())
    });
    Ok(step?.with_work(work))
}
