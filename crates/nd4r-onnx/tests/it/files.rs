//! Damaged files, the encodings of tensors, and external data.

use std::fs;

use nd4r_array::{Array, DType};
use nd4r_onnx::Model;

use crate::{Test, array, refusal, run, writer::*};

fn giving(weight: Message) -> Vec<u8> {
    model(17, graph(&[], &[node("Identity", &["w"], &["y"])], &["y"]).with_weight(weight))
}

#[test]
fn every_truncation_is_refused_and_no_changed_byte_panics() {
    let nodes = [node("Gemm", &["x", "w"], &["h"]).with_int("transB", 1), node("Softmax", &["h"], &["y"])];
    let whole = model(
        11,
        graph(&[input("x", FLOAT, &[-1, 2])], &nodes, &["y"]).with_weight(floats("w", &[2, 2], &[1.0; 4])),
    );
    for len in 0..whole.len() {
        let message = refusal(&whole[..len]);
        assert!(message.contains("not an ONNX model"), "{len} bytes: {message}");
    }
    let mut refused = 0;
    for (position, change) in
        (0..whole.len()).flat_map(|position| [1, 4, 0x40, 0xff].map(|change| (position, change)))
    {
        let mut damaged = whole.clone();
        damaged[position] ^= change;
        refused += usize::from(
            Model::from_bytes(&damaged)
                .map_or(true, |model| run(model, &[array(&[1.0, 2.0], &[1, 2])]).is_err()),
        );
    }
    assert!(refused > 2 * whole.len());
}

#[test]
fn other_files_are_told_apart() {
    for bytes in [
        &b"version https://git-lfs.github.com/spec/v1\n"[..],
        b"\x93NUMPY\x01\x00",
        b"{\"a\": 1}",
        &[0xff; 40],
    ] {
        assert!(refusal(bytes).contains("not an ONNX model"), "{}", refusal(bytes));
    }
}

#[test]
fn tensors_come_in_raw_bytes_or_typed_fields() -> Test {
    let cases = [
        (floats("w", &[2], &[1.5, -2.0]), array(&[1.5, -2.0], &[2])),
        (tensor("w", FLOAT, &[]).bytes(4, raw(&[3.0])), array(&[3.0], &[])),
        (tensor("w", FLOAT, &[0, 3]), array(&[], &[0, 3])),
        (integers("w", &[1], &[i64::MIN]), Array::from_slice(&[i64::MIN], &[1])?),
        (tensor("w", 3, &[1]).int(5, -7), Array::from_slice(&[-7i8], &[1])?),
        (tensor("w", 10, &[]).int(5, 0xc100), Array::scalar(-2.5, DType::F16)?),
        (tensor("w", BOOL, &[2]).bytes(9, [0, 2]), Array::from_slice(&[false, true], &[2])?),
    ];
    for (weight, expected) in cases {
        assert_eq!(run(Model::from_bytes(&giving(weight))?, &[])?, [expected]);
    }
    assert_eq!(
        refusal(&giving(floats("w", &[3], &[1.0]))),
        "float32[3] needs 12 bytes of data, but has 4\n  in tensor \"w\""
    );
    assert!(
        refusal(&giving(floats("w", &[1 << 40, 1 << 40], &[])))
            .contains("more elements than can be addressed")
    );
    Ok(())
}

#[test]
fn external_data_lies_beside_the_model() -> Test {
    let root = tempfile::tempdir()?;
    let folder = root.path().join("model");
    fs::create_dir(&folder)?;
    fs::write(folder.join("weights"), raw(&[1.0, 2.0, 3.0]))?;
    fs::write(root.path().join("private"), raw(&[0.0; 3]))?;
    let open = |location: &str, offset: &str| {
        let entries = [("location", location), ("offset", offset)]
            .map(|(key, value)| Message::default().bytes(1, key).bytes(2, value));
        fs::write(folder.join("model.onnx"), giving(tensor("w", FLOAT, &[2]).each(13, entries).int(14, 1)))?;
        run(Model::open(folder.join("model.onnx"))?, &[])
    };
    assert_eq!(open("weights", "4")?, [array(&[2.0, 3.0], &[2])]);
    assert!(open("weights", "5").unwrap_err().to_string().contains("which has only 12"));
    assert!(open("absent", "0").unwrap_err().to_string().contains("\"absent\""));
    assert!(open("../private", "0").unwrap_err().to_string().contains("outside the model's folder"));
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../private", folder.join("link"))?;
        assert!(open("link", "0").unwrap_err().to_string().contains("outside the model's folder"));
    }
    Ok(())
}

#[cfg(unix)]
#[test]
fn external_data_may_lie_in_the_blobs_of_a_hugging_face_cache() -> Test {
    let root = tempfile::tempdir()?;
    let at = |path: &str| root.path().join(path);
    let link = |from: &str, to: &str| std::os::unix::fs::symlink(to, at(from));
    ["repo/snapshots/1/onnx", "repo/blobs", "blobs/ab"]
        .into_iter()
        .try_for_each(|it| fs::create_dir_all(at(it)))?;
    for (name, data) in [("own", "repo/blobs/own"), ("shared", "blobs/ab/shared"), ("private", "private")] {
        let location = Message::default().bytes(1, "location").bytes(2, name);
        let (blob, snapshot) = (format!("repo/blobs/{name}.onnx"), format!("repo/snapshots/1/onnx/{name}"));
        fs::write(at(&blob), giving(tensor("w", FLOAT, &[]).bytes(13, location).int(14, 1)))?;
        fs::write(at(data), raw(&[7.0]))?;
        link(&format!("{snapshot}.onnx"), &format!("../../../../{blob}"))?;
        link(&snapshot, &format!("../../../../{data}"))?;
        match run(Model::open(at(&format!("{snapshot}.onnx")))?, &[]) {
            Ok(found) => assert!(name != "private" && found == [array(&[7.0], &[])]),
            Err(error) => {
                assert!(name == "private" && error.to_string().contains("outside the model's folder"))
            }
        }
    }
    Ok(())
}

#[test]
fn sparse_initialisers_become_dense() -> Test {
    let sparse = |shape: &[i64], indices: &[i64], dims: [i64; 2]| {
        let parts = Message::default()
            .bytes(1, floats("w", &[2], &[5.0, 7.0]))
            .bytes(2, integers("", shape, indices));
        model(
            17,
            graph(&[], &[node("Identity", &["w"], &["y"])], &["y"])
                .bytes(15, parts.int(3, dims[0]).int(3, dims[1])),
        )
    };
    for bytes in [sparse(&[2], &[1, 5], [2, 3]), sparse(&[2, 2], &[0, 1, 1, 2], [2, 3])] {
        assert_eq!(run(Model::from_bytes(&bytes)?, &[])?, [array(&[0.0, 5.0, 0.0, 0.0, 0.0, 7.0], &[2, 3])]);
    }
    for bytes in [
        sparse(&[2], &[1, 6], [2, 3]),
        sparse(&[2], &[1, -1], [2, 3]),
        sparse(&[2, 2], &[0, 3, 1, 2], [2, 3]),
        sparse(&[1], &[1], [2, 3]),
        sparse(&[2], &[1, 5], [1 << 25, 1 << 25]),
    ] {
        assert!(refusal(&bytes).ends_with("in sparse tensor \"w\""), "{}", refusal(&bytes));
    }
    Ok(())
}

#[test]
fn an_initialiser_is_a_constant_unless_it_is_overridden() -> Test {
    let negated = graph(&[input("w", FLOAT, &[-1])], &[node("Neg", &["w"], &["y"])], &["y"]);
    let bytes = model(17, negated.with_weight(floats("w", &[1], &[1.0])));
    let open = || Model::from_bytes(&bytes);
    assert_eq!(open()?.overridable_inputs(), ["w"]);
    assert_eq!(run(open()?, &[])?, [array(&[-1.0], &[1])]);
    assert_eq!(run(open()?.overriding(["w"])?, &[array(&[2.0, 3.0], &[2])])?, [array(&[-2.0, -3.0], &[2])]);
    assert!(open()?.overriding(["y"]).unwrap_err().to_string().contains("\"y\""));
    Ok(())
}
