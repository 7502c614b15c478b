use std::fs;

use nd4r_perf::{
    Machine, Measure, PerfTestDef, Sample, Summary, Sweep, Variable,
    gate::{Change, Fitted, Rounds, Row, Run, Status},
};

use crate::assert_fails;

const AWKWARD: &str = "</title><script>alert('a & \"b\"')</script>";

fn run() -> Run {
    let rounds = |nanos| Rounds { nanos: vec![nanos; 8], bytes: vec![0; 8] };
    let [time, memory] = [1.5, 1.0].map(|ratio| Change::of_pairs(&[ratio; 8], 0.05));
    let judged = Row {
        old: rounds(1000.0),
        new: rounds(1500.0),
        ..Row::new(AWKWARD.into(), Status::Judged { time, memory })
    };
    let rows = vec![judged, Row::new("b".into(), Status::Crashed(AWKWARD.into()))];
    let fitted = |cost: fn(f64) -> f64| {
        let definition = PerfTestDef::new(AWKWARD, Measure::Memory, [Variable::size("n", 0, 100, 5)]);
        let sample = |point: Vec<f64>| Sample { cost: Summary::of(&[cost(point[0])]), point };
        let sweep =
            Sweep { samples: definition.points().unwrap().into_iter().map(sample).collect(), definition };
        Fitted { cost: sweep.fit().unwrap(), sweep }
    };
    let machine = Machine { cpu: AWKWARD.into(), ..Machine::current().clone() };
    let sweeps = vec![fitted(|n| 3.0 * n), fitted(|_| 0.0)];
    Run { machine, against: Some(AWKWARD.into()), threshold: 0.05, rows, sweeps }
}

#[test]
fn the_page_stands_alone_and_names_stay_text() {
    let (mut run, peers) = (run(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&peers, format!("{{{AWKWARD:?}: {{{AWKWARD:?}: 6, \"slow\": 30}}}}")).unwrap();
    run.read_peers(&peers).unwrap();
    let page = run.report();
    for absent in ["<script", "\"b\"", "src=", "href=", "url(", "NaN", "inf"] {
        assert!(!page.contains(absent), "{absent} is in {page}");
    }
    for present in
        ["&#60;script&#62;", "+50.0%<td class=slower>slower", "6 µs</small> 4.00x", "<code>3*n</code>"]
    {
        assert!(page.contains(present), "{present} is not in {page}");
    }
    assert_eq!(["<circle", "<polyline"].map(|tag| page.matches(tag).count()), [2 * 8 + 2 * 5, 2]);
}

#[test]
fn a_bad_time_of_a_peer_is_named() {
    let peers = tempfile::NamedTempFile::new().unwrap();
    fs::write(&peers, r#"{"b": {"other": -1}}"#).unwrap();
    assert_fails(run().read_peers(&peers), "b.other: a time cannot be -1");
}
