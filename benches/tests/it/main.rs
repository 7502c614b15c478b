//! The suite as a command: what `nd4r_perf::main!` makes of its arguments, and its exit status.

use std::{fs, path::Path, process::Command};

const SUITE: &str = env!("CARGO_BIN_EXE_suite");
/// No clock can cross this threshold.
const LENIENT: &str = "--threshold 1e30";

/// The exit status, and all that was printed.
fn suite(folder: &Path, words: &str, more: &[&str]) -> (i32, String) {
    let mut command = Command::new(SUITE);
    command.current_dir(folder).args(["--report", "report.html"]).args(words.split(' ')).args(more);
    let done = command.output().unwrap();
    (done.status.code().unwrap(), String::from_utf8([done.stdout, done.stderr].concat()).unwrap())
}

#[test]
fn bad_usage_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for (words, message) in [
        ("--agianst HEAD", "--agianst: there is no such option"),
        ("--against --bench", "--against: it needs a value"),
        ("--against HEAD --baseline old", "--baseline: it cannot be combined"),
        ("--threshold=five", "--threshold: \"five\" is not a valid value"),
        ("--timeout -1", "--timeout: it must be a number above 0"),
        ("--baseline absent.json", "absent.json: "),
        ("--peer-times absent.json", "absent.json: "),
    ] {
        let (status, printed) = suite(folder.path(), words, &[]);
        assert!(status == 2 && printed.starts_with(&format!("error: {message}")), "{words}: {printed}");
    }
}

#[test]
fn the_exit_status_is_the_answer() {
    let folder = tempfile::tempdir().unwrap();
    let check = |words: &str, more: &[&str], status, message| {
        let (found, printed) = suite(folder.path(), words, more);
        assert!(found == status && printed.contains(message), "{words}: {found}, {printed}");
    };
    check("--list sweeps/blocks", &[], 0, "sweeps/blocks_time\nsweeps/blocks_memory\n");
    check("typo --save old.json", &[], 1, "no benchmark ran");
    assert!(!folder.path().join("old.json").exists());
    check("add_256 --save old.json --json", &[], 0, "\"status\":\"measured\"");
    check(&format!("add_256 --baseline old.json {LENIENT}"), &[], 0, "same");
    check("sum_256 --baseline old.json", &[], 1, "no benchmark ran on both sides");
    check(&format!("add_256 {LENIENT} --against-binary"), &[SUITE], 0, "same");
    assert!(fs::read_to_string(folder.path().join("report.html")).unwrap().contains("Passed"));
}
