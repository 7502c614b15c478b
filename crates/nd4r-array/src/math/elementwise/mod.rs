//! Element-wise functions and operators.

mod activations;
mod formula;
mod functions;

pub use activations::Activations;
pub use functions::Elementwise;
pub use nd4r_ops::elementwise::Func;

/// Declares methods that each apply one [`Func`] to `self` and their parameters.
macro_rules! ufuncs {
    ($($(#[$doc:meta])+ $name:ident($($other:ident),*) = $func:ident;)*) => {$(
        $(#[$doc])+
        #[inline]
        fn $name(&self $(, $other: impl Operand<Self::Tensor>)*) -> Result<Self::Tensor> {
            call(Func::$func, &[self.arg() $(, $other.arg())*])
        }
    )*};
}
use ufuncs;
