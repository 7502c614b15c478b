//! Tests of the `nd4r` command.

mod costs;
mod files;
mod folder;
mod memory;
mod models;
mod parfor;
mod programs;
#[path = "../../../nd4r-onnx/tests/it/writer.rs"]
mod writer;
