//! Tests of programs, and the table of cases that every op is held to.

#[macro_use]
mod harness;

mod allocation;
mod bands;
mod budgets;
mod carried;
mod cases;
mod control;
mod costs;
mod dataflow;
mod estimates;
mod files;
mod moving;
mod parfor;
mod random_graphs;
mod rewrites;
mod runner;
mod sparsity;
mod support;

/// What the shared cases are compiled with. `nd4r-gpu` runs them with options of its own.
fn options() -> nd4r_exec::Options {
    nd4r_exec::Options::default()
}
