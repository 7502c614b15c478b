//! Reading, describing, importing and compiling a model never panics, whatever its bytes are.
#![no_main]

use libfuzzer_sys::fuzz_target;
use nd4r_exec::{Options, Program};
use nd4r_onnx::Model;

fuzz_target!(init: nd4r_memory::budget::set_limit(Some(16 << 20)), |data: &[u8]| {
    let Ok(model) = Model::from_bytes(data) else { return };
    let _ = model.summary().to_string();
    if let Ok(graph) = model.into_graph() {
        let _ = Program::compile_with(graph, Options { cpu: nd4r_ops::Cpu::serial(), ..Options::default() });
    }
});
