//! Element types against NumPy's rules.

mod coded;
mod convert;
mod promote;
