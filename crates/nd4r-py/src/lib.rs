//! The native half of the Python package: a program, and NumPy arrays in and out of it.

mod arrays;
mod error;
mod program;
mod reports;
mod signals;
mod source;

use pyo3::prelude::*;

#[pymodule(name = "_native", gil_used = true)]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    if let Err(error) = nd4r::use_profile() {
        let advice = "built-in costs serve until `nd4r calibrate` replaces it";
        error::warn(module.py(), &format!("{error}\n  {advice}"))?;
    }
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<program::Compiled>()
}
