use std::fs;

use nd4r_perf::{Machine, Model, Profile};

use crate::{assert_fails, data};

#[test]
fn format_1_is_read_and_written_as_it_was() {
    let profile = Profile::load_any(data("profile-1.json")).unwrap();
    assert_eq!(profile.machine().to_string(), "Example 9000 (3 cores, x86_64, linux)");
    let cost = profile.get("copy").unwrap();
    assert_eq!([cost.eval(&[1000.0]), cost.eval(&[5000.0])], [20.0 + 250.0, 20.0 + 1250.0 + 8.0 + 452.0]);

    let folder = tempfile::tempdir().unwrap();
    profile.save(folder.path().join("copy.json")).unwrap();
    assert_eq!(fs::read(folder.path().join("copy.json")).unwrap(), fs::read(data("profile-1.json")).unwrap());
}

#[test]
fn saving_makes_the_folder_and_leaves_one_file() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut profile) = (folder.path().join("a/b/profile.json"), Profile::default());
    profile.save(&path).unwrap();
    let cost = Model::new(&["n"], &["n"]).unwrap().fit([([1.0], 3.0), ([2.0], 6.0)]).unwrap();
    profile.insert("\"odd\" name", cost);
    profile.save(&path).unwrap();
    let loaded = Profile::load(&path).unwrap();
    assert_eq!(loaded.machine(), Machine::current());
    assert_eq!(loaded.get("\"odd\" name").unwrap().to_string(), "3*n");
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    assert_fails(profile.save(path.join("below a file")), "below a file: ");
}

#[test]
fn another_machine_is_named() {
    assert_fails(
        Profile::load(data("profile-1.json")),
        "profile-1.json: it was measured on another machine: Example",
    );
}

#[test]
fn damage_is_named() {
    let (text, file) =
        (fs::read_to_string(data("profile-1.json")).unwrap(), tempfile::NamedTempFile::new().unwrap());
    let load = |bytes: &[u8]| fs::write(&file, bytes).map(|()| Profile::load_any(&file)).unwrap();
    for (old, new, message) in [
        ("\"format\": 1", "\"format\": 2", "the profile has format 2, and this version reads format 1"),
        ("\"profile\"", "\"baseline\"", "kind: it is \"baseline\" and not \"profile\""),
        ("20.0", "-20.0", "the profile is damaged: content.costs.copy: coefficients: one is negative"),
        ("20.0", "null", "content.costs.copy.coefficients[0]: invalid type"),
        ("20.0,", "", "coefficients: 2 terms need as many"),
        ("\"term\": 1", "\"term\": 2", "cliffs: one names a term that is not there"),
        ("20.0", "30.0", "the profile is damaged: its checksum does not match"),
    ] {
        assert_fails(load(text.replace(old, new).as_bytes()), message);
    }
    load(text.replace('\n', "\r\n").as_bytes()).unwrap();
    for (at, byte) in text.bytes().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace()) {
        assert_fails(load(&text.as_bytes()[..at]), "the profile is damaged");
        assert!(load(&[&text.as_bytes()[..at], &[byte ^ 4], &text.as_bytes()[at + 1..]].concat()).is_err());
    }
}

#[test]
fn the_default_file_is_keyed_by_machine() {
    let path = Profile::default_path("nd4r-perf-absent").unwrap();
    let name = path.file_name().unwrap().to_str().unwrap();
    assert!(name.ends_with(&format!("-{}.json", Machine::current().cores)), "{name}");
    assert!(path.parent().unwrap().ends_with("nd4r-perf-absent"));
    assert_eq!(Profile::load_default("nd4r-perf-absent").unwrap(), None);
}
