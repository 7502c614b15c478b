//! A stand-in for a benchmark binary, which gives the figures that it is told to and measures nothing.
//!
//! Each line of `script.txt` is a name and then one `NANOS:BYTES` for each round, the last of which repeats.
//! `exit` and `hang` do that instead. It spells the protocol out, as an older revision would.

use std::{fs, io, thread, time::Duration};

fn main() {
    let script = fs::read_to_string("script.txt").unwrap();
    let lines: Vec<Vec<_>> = script.lines().map(|line| line.split(' ').collect()).collect();
    let mut nanos = "";
    for request in io::stdin().lines().map(Result::unwrap) {
        let reply = if request == r#""list""# {
            format!(r#"{{"benchmarks":{:?},"sweeps":[]}}"#, Vec::from_iter(lines.iter().map(|line| line[0])))
        } else if let Some(line) = lines.iter().find(|line| request == format!(r#"{{"prepare":"{}"}}"#, line[0])) {
            let earlier = fs::read_to_string(line[0]).unwrap_or_default();
            fs::write(line[0], format!("{earlier}+")).unwrap();
            let bytes;
            (nanos, bytes) = match line[(earlier.len() + 1).min(line.len() - 1)] {
                "exit" => std::process::exit(3),
                "hang" => return thread::sleep(Duration::from_secs(60)),
                figures => figures.split_once(':').unwrap(),
            };
            format!(r#"{{"bytes":{bytes},"nanos":1e7}}"#)
        } else {
            assert!(request.starts_with(r#"{"time":{"lead_in":"#), "{request}");
            nanos.into()
        };
        println!("chatter\nmore @nd4r-perf/1 {{\"Ok\":{reply}}}");
    }
}
