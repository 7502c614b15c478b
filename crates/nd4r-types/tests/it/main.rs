//! Element types against NumPy's rules.

mod convert;
mod promote;
