//! The model and the picture for a bare `nd4r run`. `assets/README.md` says where they come from.

use nd4r::{Array, onnx::Model, prelude::Preprocess};

use crate::Result;

pub const INTRODUCTION: &str = "the built-in digit classifier";
pub const PREPROCESS: Preprocess = Preprocess::UNIT;

pub fn model() -> Result<Model> {
    Ok(Model::from_bytes(include_bytes!("../assets/digits.onnx"))?)
}

pub fn picture() -> Result<Array> {
    Ok(nd4r::io::decode(include_bytes!("../assets/digit.png"))?)
}

pub fn labels() -> Vec<String> {
    ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"].map(String::from).into()
}
