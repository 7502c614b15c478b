//! Tests of the `nd4r` command.

mod files;
mod folder;
mod models;
#[path = "../../../nd4r-onnx/tests/it/writer.rs"]
mod writer;
