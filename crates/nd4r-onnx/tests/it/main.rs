//! Reading and importing models. ONNX's own node tests, which CI runs, cover each operator.

mod consistency;
mod extremes;
mod files;
mod functions;
mod general;
mod graphs;
mod quantized;
mod sequences;
mod vision;
mod writer;

use nd4r_array::Array;
use nd4r_exec::Program;
use nd4r_onnx::Model;

type Test<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn run(model: Model, inputs: &[Array]) -> Test<Vec<Array>> {
    let inputs: Vec<_> = inputs.iter().map(Into::into).collect();
    let outputs =
        Program::compile(model.into_graph()?)?.runner().run_in_order(&inputs, Default::default())?;
    Ok(outputs.iter().flat_map(|output| output.1.arrays()).cloned().collect())
}

fn refusal(bytes: &[u8]) -> String {
    Model::from_bytes(bytes).and_then(Model::into_graph).unwrap_err().to_string()
}

fn array(values: &[f32], shape: &[usize]) -> Array {
    Array::from_slice(values, shape).unwrap()
}
