//! Runs ONNX's node tests, and writes the table of operators.

use crate::{
    Result,
    python::Python,
    shell::{Run, binary, cargo},
};

pub fn run(options: &[&str]) -> Result {
    let python = Python::for_checks()?;
    cargo("build --package nd4r-cli").run()?;
    judge(&python, options)
}

/// Tests the command that is built already.
pub fn judge(python: &Python, options: &[&str]) -> Result {
    python.command("xtask/python/conformance.py").arg(binary("debug", "nd4r")).args(options).run()
}
