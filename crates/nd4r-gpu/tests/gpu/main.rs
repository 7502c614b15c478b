//! The table of op cases and the tests of control flow that `nd4r-exec` has, run on a GPU, and tests of the device.
//! They fail if there is no adapter.

#[macro_use]
#[allow(dead_code, unused_macros, reason = "tests of rewrites use the rest")]
#[path = "../../../nd4r-exec/tests/it/harness.rs"]
mod harness;

#[path = "../../../nd4r-exec/tests/it/cases/mod.rs"]
mod cases;
#[path = "../../../nd4r-exec/tests/it/control.rs"]
mod control;
#[path = "../../../nd4r-exec/tests/it/dataflow.rs"]
mod dataflow;
#[path = "../../../nd4r-exec/tests/it/moving.rs"]
mod moving;
#[path = "../../../nd4r-exec/tests/it/random_graphs.rs"]
mod random_graphs;

mod device;
mod kernels;
mod support;

use support::{files, options};

#[test]
fn an_adapter_is_found() {
    println!("{}", *support::GPU);
}
