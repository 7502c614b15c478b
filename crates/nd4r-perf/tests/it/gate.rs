use std::{fs, path::PathBuf, process::Command, sync::LazyLock, time::Duration};

use nd4r_perf::{
    CountingAllocator, Measure, PerfTestDef, Suite, Variable,
    gate::{Baseline, Build, Gate, Run, Status, Verdict},
};
use tempfile::TempDir;

use crate::{assert_fails, data};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

/// A build that follows `script`, as `scripted.rs` describes, and the folder that it needs.
fn scripted(script: &str) -> (Build, TempDir) {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (new, program) = (folder.path().join("scripted"), folder.path().with_file_name("scripted"));
        let mut rustc = Command::new("rustc");
        assert!(
            rustc
                .arg("--edition=2024")
                .arg(data("scripted.rs"))
                .arg("-o")
                .arg(&new)
                .status()
                .unwrap()
                .success()
        );
        fs::rename(new, &program).unwrap();
        program
    });
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("script.txt"), script).unwrap();
    (Build { folder: folder.path().into(), ..Build::new("the script", &*PROGRAM) }, folder)
}

fn alternate(gate: Gate, old: &str, new: &str) -> Run {
    gate.alternate(&scripted(old).0, &scripted(new).0).unwrap()
}

fn verdicts(run: &Run) -> Vec<(Verdict, Verdict, usize)> {
    let judged = run.rows.iter().map(|row| match row.status {
        Status::Judged { time, memory } => (time.verdict, memory.verdict, row.new.nanos.len()),
        _ => panic!("{row:?}"),
    });
    judged.collect()
}

#[test]
fn time_and_memory_are_judged_apart() {
    use Verdict::*;
    let old = "a 100:1000\nb 100:9936\nc 100:0\nd 100:1000";
    let run = alternate(Gate::default(), old, "a 102:1010\nb 80:11936\nc 110:0\nd 100:500");
    assert_eq!(verdicts(&run), [(Same, Same, 8), (Faster, Slower, 8), (Slower, Same, 8), (Same, Faster, 8)]);
    assert_eq!(run.failures(), ["b needs more memory: +20.0%", "c is slower: +10.0%"]);
    let lenient = Gate { threshold: 0.15, filters: vec!["c".into(), "d".into()], ..Gate::default() };
    assert_eq!(alternate(lenient, old, "c 110:0\nd 100:500").failures(), [""; 0]);
}

#[test]
fn only_the_undecided_get_more_rounds() {
    let wild = format!("wild{}", " 50:0 200:0".repeat(10));
    let new = format!("calm 100:0\nupset 100:0 300:0 100:0\n{wild}");
    let run =
        alternate(Gate { max_rounds: 20, ..Gate::default() }, "calm 100:0\nupset 100:0\nwild 100:0", &new);
    let [calm, upset, wild] = verdicts(&run)[..] else { panic!() };
    assert_eq!([calm, wild], [(Verdict::Same, Verdict::Same, 8), (Verdict::Inconclusive, Verdict::Same, 20)]);
    assert!(upset.0 == Verdict::Same && (9..20).contains(&upset.2), "{upset:?}");
    assert_eq!(run.failures(), ["wild stays inconclusive on time: +0.0% (-50.0% to +100.0%)"]);
}

#[test]
fn crashes_and_disappearances_fail_and_spare_the_others() {
    let old = "dies 100:0\ngone 100:0\nfine 100:0";
    let run = alternate(Gate::default(), old, "dies 100:0 exit\nfine 100:0\nadded 100:0");
    let [dies, gone] = &run.failures()[..] else { panic!("{run}") };
    assert!(
        dies.starts_with("dies crashed: in the script, it ended without an answer") && dies.ends_with("3)")
    );
    assert_eq!(gone, "gone has disappeared");
    assert!(matches!(run.rows[1].status, Status::Judged { .. }));
    assert_eq!((&run.rows[2].status, run.rows[2].new.nanos.len()), (&Status::New, 8));
    assert_eq!(Vec::from_iter(Baseline::of(&run).benchmarks.into_keys()), ["added", "fine"]);
}

#[test]
fn a_hang_is_a_crash() {
    let run =
        Gate { timeout: Duration::from_secs(3), ..Gate::default() }.measure(&scripted("a hang").0).unwrap();
    assert_eq!(run.failures(), ["a crashed: in the script, it did not answer within 3s", "no benchmark ran"]);
}

#[test]
fn a_run_that_compares_nothing_fails() {
    assert_eq!(alternate(Gate::default(), "", "a 1:0").failures(), ["no benchmark ran on both sides"]);
    let gate = Gate { filters: vec!["typo".into()], ..Gate::default() };
    assert_eq!(gate.measure(&scripted("a 1:0").0).unwrap().failures(), ["no benchmark ran"]);
}

#[test]
fn bad_settings_and_builds_are_refused() {
    let (twice, _folder) = scripted("a 1:0\na 2:0");
    assert_fails(Gate::default().measure(&twice), "\"a\" is defined twice");
    assert_fails(Gate { threshold: f64::NAN, ..Gate::default() }.measure(&twice), "threshold: ");
    assert_fails(Gate { max_rounds: 7, ..Gate::default() }.measure(&twice), "rounds: 7 is not from 8");
    assert_fails(Gate::default().measure(&Build::new("none", "absent")), "cannot start absent: ");
}

#[test]
fn a_baseline_of_format_1_is_read_written_and_judged_against() {
    let (sample, file) = (data("baseline-1.json"), tempfile::NamedTempFile::new().unwrap());
    let baseline = Baseline::load_any(&sample).unwrap();
    baseline.save(&file).unwrap();
    assert_eq!(fs::read(&file).unwrap(), fs::read(&sample).unwrap());
    let judge = |script| Gate::default().compare(&baseline, &scripted(script).0).unwrap();
    assert_eq!(verdicts(&judge("parse 1010:4096")), [(Verdict::Same, Verdict::Same, 8)]);
    assert_eq!(verdicts(&judge("parse 1100:8192")), [(Verdict::Slower, Verdict::Slower, 8)]);
    assert_eq!(judge("other 1:0").failures()[0], "parse has disappeared");

    assert_fails(Baseline::load(&sample), "another machine");
    assert_fails(Baseline::load_any(data("profile-1.json")), "kind: it is \"profile\"");
    fs::write(&file, fs::read_to_string(&sample).unwrap().replace("980.0", "0.0")).unwrap();
    assert_fails(Baseline::load_any(&file), "benchmarks.parse.nanos: a time is not above 0");
}

#[test]
#[ignore = "the next test starts it as its benchmark binary"]
fn serve() {
    let mut suite = Suite::default();
    suite.bench("a\n\"megabyte\"", || || vec![1u8; 1_000_000]);
    suite.bench("panics", || || panic!("out of {}", "luck"));
    let bytes = |min| [Variable::size("n", min, 1_000_000, 3)];
    for (name, min) in [("grows", 100_000), ("backwards", 2_000_000)] {
        suite.sweep(PerfTestDef::new(name, Measure::Memory, bytes(min)), |point| {
            let n = point.count("n");
            move || vec![0u16; n]
        });
    }
    if std::env::args().any(|word| word == "gate::serve") {
        suite.serve().unwrap();
    }
}

#[test]
fn a_real_suite_is_measured_in_processes_of_its_own() {
    let args = ["--exact", "gate::serve", "--ignored"].map(Into::into).into();
    let build = Build { args, ..Build::new("the test", std::env::current_exe().unwrap()) };
    let run = Gate::default().measure(&build).unwrap();
    // The test harness may allocate a little on its own thread.
    assert!(run.rows[0].new.memory().unwrap().abs_diff(1_000_000) < 1000, "{run}");
    assert!(run.sweeps[0].cost.to_string().ends_with("2*n"), "{run}");
    let [panics, backwards] = &run.failures()[..] else { panic!("{run}") };
    assert_eq!(panics, "panics crashed: in the test, it panicked: out of luck");
    assert!(backwards.contains("variables[0].min: the minimum of n"), "{backwards}");
}
