//! `compile`, and the other commands on what it writes.

use std::fs;

use nd4r::{Options, prelude::*};

use crate::{folder::Folder, writer::*};

/// A folder with `x.npy`, and a `model.onnx` whose `y` is the sum and the difference of the columns of `x`.
pub fn with_product() -> Folder {
    let folder = Folder::holding(&Array::from([[5.0f32, 2.0]]));
    let graph = graph(&[input("x", FLOAT, &[-1, 2])], &[node("MatMul", &["x", "w"], &["y"])], &["y"]);
    folder.write("model.onnx", model(17, graph.with_weight(floats("w", &[2, 2], &[1.0, 1.0, 1.0, -1.0]))));
    folder
}

#[test]
fn a_program_file_stands_in_for_its_model() {
    let (folder, expected) = (with_product(), Array::from([[7.0f32, 3.0]]));
    folder.expect("compile model.onnx -i x=x.npy -o net.nd4r", 0, "prepared for nd4r");
    folder.expect("compile model.onnx --no-rewrites -o plain", 0, "only the portable part");
    for name in ["model.onnx", "net.nd4r"] {
        let program =
            nd4r::load_program_from_bytes(&fs::read(folder.path(name)).unwrap(), Options::default());
        assert_eq!(program.unwrap().runner().run([("x", &folder.load("x.npy"))]).unwrap()["y"], expected);
    }
    fs::remove_file(folder.path("model.onnx")).unwrap();
    for name in ["net.nd4r", "plain"] {
        folder.run(&format!("run {name} -i x.npy -o {name}-out"), 0);
        assert_eq!(folder.load(&format!("{name}-out/y.npy")), expected);
    }
    folder.expect("bench net.nd4r -i x.npy --seconds 0 --json", 0, "first_result_ms");
    folder.expect("inspect net.nd4r --graph text", 0, "MatMul");
    folder.expect("inspect plain", 0, "nothing is prepared");
    folder.run("compile plain -o plain", 0);
    for words in ["suits this machine", "all match", "x: float32[", "1 MatMul"] {
        folder.expect("inspect plain", 0, words);
    }
}

#[test]
fn a_bad_program_file_is_refused_with_the_cause() {
    let folder = with_product();
    folder.run("compile model.onnx -o net.nd4r", 0);
    let bytes = fs::read(folder.path("net.nd4r")).unwrap();
    let changed = |at: usize| [&bytes[..at], &[bytes[at] ^ 2], &bytes[at + 1..]].concat();
    for (contents, words) in [
        (bytes[..bytes.len() / 2].to_vec(), "bad.nd4r: truncated"),
        (changed(0), "bad.nd4r: not a program file"),
        (changed(8), "bad.nd4r: the file has format version 3"),
        (changed(70), "bad.nd4r: damaged"),
    ] {
        folder.write("bad.nd4r", contents);
        folder.expect("run bad.nd4r -i x.npy", 2, words);
        folder.expect("inspect bad.nd4r", 2, words);
    }
    let index = u64::from_le_bytes(bytes[16..24].try_into().unwrap()) as usize;
    folder.write("bad.nd4r", changed(index - 1));
    folder.expect("inspect bad.nd4r", 2, "of weights at byte");
    folder.expect("compile bad.nd4r -o new.nd4r", 2, "of weights at byte");
}

#[test]
fn a_failed_compile_leaves_files_alone() {
    let folder = with_product();
    folder.expect("compile model.onnx -o model.onnx", 2, "would replace the input");
    folder.expect("compile model.onnx -i x.npy -o x.npy", 2, "would replace the input");
    folder.expect("compile model.onnx -o missing/net.nd4r", 2, "missing/net.nd4r");
    folder.write("net.nd4r", "old");
    folder.expect("compile model.onnx -o net.nd4r --memory-limit 70", 2, "out of memory");
    assert_eq!(fs::read(folder.path("net.nd4r")).unwrap(), b"old");
}
