//! Small helpers for tests of whole graphs.

use std::{env, process::Command};

use nd4r_array::{Array, DType, Tolerance};
use nd4r_exec::{Options, Program};
use nd4r_graph::Graph;

use crate::{
    files::through_a_file,
    harness::{agree, run},
};

pub type Test = Result<(), Box<dyn std::error::Error>>;

pub const SCALAR: [usize; 0] = [];

pub fn int(value: i64) -> Array {
    Array::scalar(value, DType::I64).unwrap()
}

pub fn ints(values: &[i64], shape: &[usize]) -> Array {
    Array::from_slice(values, shape).unwrap()
}

/// Runs the graph twice on one runner, as it is written, and then as a program file holds it after the rewrites.
pub fn expect(graph: &Graph, inputs: &[Array], expected: &[Array]) -> Test {
    for rewrites in [false, true] {
        let options = Options { rewrites, ..Options::default() };
        let program = if rewrites {
            through_a_file(graph, options)?
        } else {
            Program::compile_with(graph.clone(), options)?
        };
        let mut runner = program.runner();
        for _ in 0..2 {
            let outcome =
                run(&mut runner, inputs).and_then(|found| agree(&found, expected, Tolerance::EXACT));
            outcome.unwrap_or_else(|error| panic!("{error}\n{}", program.graph()));
        }
    }
    Ok(())
}

/// Runs the test of this name again as the only one of a process, for figures that belong to the whole process.
pub fn in_own_process(name: &str, test: impl FnOnce()) {
    const MARK: &str = "ND4R_TEST_ALONE";
    if env::var_os(MARK).is_some() {
        return test();
    }
    let output =
        Command::new(env::current_exe().unwrap()).args(["--exact", name]).env(MARK, "").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
}
