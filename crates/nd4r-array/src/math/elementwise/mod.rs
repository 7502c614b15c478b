//! Element-wise functions and operators.

mod activations;
mod arrays;
mod formula;
mod functions;
mod operators;

pub use activations::Activations;
pub(super) use arrays::on_arrays;
pub(super) use formula::through_map;
pub use functions::Elementwise;
pub use nd4r_ops::elementwise::Func;
pub use operators::{Arithmetic, Operators};

/// Declares methods that each apply one [`Func`] to `self` and their parameters.
macro_rules! ufuncs {
    ($($(#[$doc:meta])+ $name:ident($($other:ident),*) = $func:ident;)*) => {$(
        $(#[$doc])+
        #[inline]
        fn $name(&self $(, $other: impl Operand<Self::Tensor>)*) -> Result<Self::Tensor> {
            Self::Tensor::apply_func(Func::$func, &[self.arg() $(, $other.arg())*])
        }
    )*};
}
use ufuncs;
