//! `run` over a folder.

use std::fs;

use nd4r::prelude::*;

use crate::{folder::Folder, programs::with_product, writer::*};

fn names_in(folder: &Folder, name: &str) -> Vec<String> {
    let entries = fs::read_dir(folder.path(name)).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn each_file_gets_a_result_and_a_bad_one_loses_no_other() {
    let folder = with_product();
    folder.write("in/.hidden", "");
    folder.write("in/sub/deep.npy", "");
    folder.write("in/a.pb", floats("", &[1, 2], &[9.0, 9.0]));
    for (name, first) in [("a.npy", 1.0f32), ("b c.npy", 2.0)] {
        folder.save(&format!("in/{name}"), &Array::from([[first, 1.0]]));
    }
    let text = folder.run("run model.onnx -i in --threads 2", 0);
    assert!(text.find("a.npy") < text.find("a.pb") && text.contains("3 of 3 files"), "{text}");

    folder.write("in/0.npy", "not an array");
    folder.save("in/ab.npy", &Array::from([1.0f32]));
    let errors = folder.run("run model.onnx -i x=in -o out --threads 2", 2);
    assert_eq!(errors.matches("error: ").count(), 2, "{errors}");
    assert!(errors.contains("0.npy: ") && errors.contains("ab.npy: input \"x\" must be"), "{errors}");
    let results = [("a.npy.npz", [2.0f32, 0.0]), ("a.pb.npz", [18.0, 0.0]), ("b%20c.npy.npz", [3.0, 1.0])];
    assert_eq!(names_in(&folder, "out"), results.map(|result| result.0));
    for (name, y) in results {
        assert_eq!(folder.load(&format!("out/{name}")), Array::from([y]));
    }
}

#[test]
fn other_inputs_are_shared_and_pictures_are_preprocessed() {
    let folder = Folder::holding(&Array::from([10.0f32]));
    let inputs = [input("picture", FLOAT, &[1, 1, 1, 1]), input("x", FLOAT, &[1])];
    folder.write("model.onnx", model(17, graph(&inputs, &[node("Add", &["picture", "x"], &["y"])], &["y"])));
    folder.write("in/white.pgm", "P2 1 1 255 255");
    folder.run("run model.onnx -i picture=in -i x=x.npy --preprocess unit -o out", 0);
    assert_eq!(folder.load("out/white.pgm.npz").to_vec::<f32>().unwrap(), [11.0]);
    folder.expect("run model.onnx -i picture=in --preprocess unit", 2, "missing input x");
    folder.expect("run model.onnx -i picture=in -i x=in", 2, "only one input may be a folder");
}

#[test]
fn results_never_replace_inputs() {
    let folder = with_product();
    fs::create_dir(folder.path("in")).unwrap();
    folder.expect("run model.onnx -i in", 2, "holds no files");
    fs::rename(folder.path("x.npy"), folder.path("in/x.npy")).unwrap();
    folder.expect("run model.onnx -i in -o in/../in", 2, "holds the inputs");
    folder.expect("bench model.onnx -i in", 2, "only `run` takes a folder");
    fs::rename(folder.path("model.onnx"), folder.path("x.npy.npz")).unwrap();
    folder.expect("run x.npy.npz -i in -o .", 2, "would replace the input");
    assert_eq!(names_in(&folder, "in"), ["x.npy"]);
}
