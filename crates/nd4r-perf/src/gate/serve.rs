//! The measuring side of a benchmark binary, and the lines of JSON by which a gate drives it.
//!
//! The two sides may come from different revisions, so what is here may only be added to.

use std::{
    io::{self, Write},
    panic::{self, AssertUnwindSafe},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::Suite;
use crate::{
    Error, Result, Sampler, Sweep,
    sampler::{batch, peak_bytes},
    store,
};

/// What precedes a reply. All else on standard output is the benchmarks' own.
pub const MARK: &str = "@nd4r-perf/1 ";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Answered with [`Names`].
    List,
    /// Answered with [`Prepared`].
    Prepare(String),
    /// Answered with the nanoseconds of each of `calls` calls, which follow `lead_in` untimed ones.
    Time { lead_in: u32, calls: u32 },
    /// Answered with a [`Sweep`].
    Sweep(String),
}

#[derive(Serialize, Deserialize)]
pub struct Names {
    pub benchmarks: Vec<String>,
    pub sweeps: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Prepared {
    /// The peak of the first call.
    pub bytes: usize,
    /// A first estimate of a call's time.
    pub nanos: f64,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Reply {
    Names(Names),
    Prepared(Prepared),
    Nanos(f64),
    Sweep(Sweep),
}

impl Suite {
    /// Answers a [`Gate`](super::Gate)'s requests until standard input ends.
    pub fn serve(&self) -> Result<()> {
        let mut prepared = None;
        for line in io::stdin().lines() {
            let line = line?;
            let answer = || self.answer(store::parse(&line)?, &mut prepared);
            let reply = match panic::catch_unwind(AssertUnwindSafe(answer)) {
                Ok(reply) => reply.map_err(|error| error.to_string()),
                Err(panic) => {
                    let text = panic.downcast_ref::<String>().map(String::as_str);
                    Err(format!(
                        "it panicked: {}",
                        text.or(panic.downcast_ref().copied()).unwrap_or("no message")
                    ))
                }
            };
            let json = serde_json::to_string(&reply).map_err(io::Error::from)?;
            writeln!(io::stdout(), "{MARK}{json}")?;
        }
        Ok(())
    }

    fn answer(&self, request: Request, prepared: &mut Option<Box<dyn FnMut(u32)>>) -> Result<Reply> {
        const ESTIMATE: Sampler = Sampler {
            warm_up: Duration::ZERO,
            duration: Duration::from_millis(2),
            min_samples: 1,
            rounds: 1,
        };
        let unknown = || Error::Failed("there is no such benchmark".into());
        Ok(match request {
            Request::List => Reply::Names(Names {
                benchmarks: self.benchmarks().iter().map(|benchmark| benchmark.name().into()).collect(),
                sweeps: self.sweeps.iter().map(|sweep| sweep.0.clone()).collect(),
            }),
            Request::Prepare(name) => {
                let benchmark = self.benchmarks().iter().find(|it| it.name() == name).ok_or_else(unknown)?;
                let repeat = prepared.insert(Box::new(benchmark.prepare()));
                let bytes = peak_bytes(repeat)?;
                Reply::Prepared(Prepared { bytes, nanos: ESTIMATE.time(|| repeat(1)).median })
            }
            Request::Time { lead_in, calls } => {
                let repeat = prepared.as_mut().ok_or_else(unknown)?;
                repeat(lead_in);
                Reply::Nanos(batch(repeat, calls))
            }
            Request::Sweep(name) => {
                Reply::Sweep(self.sweeps.iter().find(|it| it.0 == name).ok_or_else(unknown)?.1()?)
            }
        })
    }
}
