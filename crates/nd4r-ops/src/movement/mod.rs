//! Ops that rearrange elements without looking at them. Most are views, which cost nothing to run.

/// Implements [`Op`](crate::Op) for a type whose method `layout(&self, inputs)` gives a view of input 0.
/// The closure lists its [`Integers`](crate::Integers).
macro_rules! view_op {
    ($type:ty, |$op:pat_param| $parameters:expr) => {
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

            fn needs(&self, input: usize) -> $crate::Need {
                let $op = self;
                $crate::Integers::need(&$parameters, input)
            }
        }
    };
}

mod axes;
mod concat;
mod reshape;
mod shape;
mod slice;

pub use axes::{BroadcastTo, Expand, Squeeze, Transpose, Unsqueeze};
pub use concat::Concat;
pub use reshape::{Contiguous, Flatten, Reshape};
pub use shape::{ShapeOf, Size};
pub use slice::{Diagonal, Flip, Parts, Slice, Split};

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<BroadcastTo>().register::<Expand>().register::<Transpose>();
    registry.register::<Squeeze>().register::<Unsqueeze>();
    registry.register::<Concat>();
    registry.register::<Contiguous>().register::<Flatten>().register::<Reshape>();
    registry.register::<ShapeOf>().register::<Size>();
    registry.register::<Diagonal>().register::<Flip>().register::<Slice>().register::<Split>();
}
