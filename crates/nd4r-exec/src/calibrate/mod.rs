//! Measures what work costs on this machine, and keeps that in a profile.
//!
//! [`calibrate`] times single ops on synthetic data, and fits the rates of [`Costs`] to them. It sees no model.

mod definitions;
mod dispatch;
mod stored;
mod trial;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use nd4r_ops::{
    Context, Cpu,
    cost::{Costs, Kernel, TERMS, Work},
};
use nd4r_perf::{Error, Model, Profile, Result, Sampler, Summary, Sweep};
pub use stored::{costs_of, profile_path, use_profile};
use trial::Pool;

/// How to calibrate. The default takes about 40 seconds.
#[derive(Clone, Debug)]
pub struct Calibration {
    /// The threads to measure, beside a single one.
    pub cpu: Cpu,
    /// How each point is timed. A round visits every point of every definition, so that a busy second spoils only
    /// one of a point's times.
    pub sampler: Sampler,
    /// No further round starts if it would end after this long.
    pub time_limit: Duration,
    /// The bytes that weights stream through. They should be several times the last cache. The largest ops are
    /// sized in proportion.
    pub pool_bytes: usize,
}

impl Default for Calibration {
    fn default() -> Self {
        let (warm_up, duration) = (Duration::from_micros(400), Duration::from_micros(1200));
        Self {
            cpu: Cpu::shared().clone(),
            sampler: Sampler { warm_up, duration, min_samples: 2, rounds: 5 },
            time_limit: Duration::from_secs(45),
            pool_bytes: trial::FULL_POOL.min(nd4r_memory::Budget::current().room() / 3),
        }
    }
}

/// How far a calibration has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The name of the definition that is being measured.
    pub definition: &'a str,
    /// The share that is done, from 0 to 1.
    pub done: f64,
}

/// Below this, a kernel has too few tasks to share, so a threaded sample would only repeat the serial one.
const LEAST_SHARED_NANOS: f64 = 2_500.0;

/// Measures this machine. The profile has a cost function for each class of kernel on one thread and on all,
/// named like `layer/2`, and likewise for reading a buffer of a given size, as `memory/2`.
///
/// ```no_run
/// use nd4r_exec::calibrate::{calibrate, profile_path, use_profile};
///
/// if !use_profile()? {
///     calibrate(&Default::default(), |_| {})?.save(profile_path()?)?;
///     use_profile()?;
/// }
/// # Ok::<(), nd4r_perf::Error>(())
/// ```
pub fn calibrate(how: &Calibration, mut progress: impl FnMut(Progress<'_>)) -> Result<Profile> {
    let (pool, threads) = (Pool::new(how.pool_bytes).map_err(failed)?, how.cpu.threads());
    let shared = Context::with_costs(how.cpu.clone(), Arc::new(Costs::forcing_threads_and_sparse()));
    let contexts = [shared.one_thread(), shared];
    let definitions = definitions::all(pool.bytes(), threads);
    let count = |definition: &definitions::Definition| definition.test.points().map(|points| points.len());
    let points = definitions.iter().map(count).sum::<Result<usize>>()?;

    let (start, once) = (Instant::now(), Sampler { rounds: 1, ..how.sampler });
    let (mut rounds, mut visited) = (Vec::<Vec<Sweep>>::new(), 0);
    let mut works = vec![Vec::new(); definitions.len()];
    let mut planned = how.sampler.rounds.max(1);
    while rounds.len() < planned {
        let mut round = Vec::new();
        for (definition, works) in definitions.iter().zip(&mut works) {
            works.clear();
            round.push(definition.test.sweep(&once, |point| {
                progress(Progress {
                    definition: &definition.test.name,
                    done: visited as f64 / (planned * points) as f64,
                });
                visited += 1;
                let threaded = point.count("threads") > 1;
                let mut trial = (definition.job)(point)?.bind(&pool, &contexts[usize::from(threaded)])?;
                works.push((threaded, trial.work(), trial.between()));
                // A step that fails would otherwise pass for a fast one.
                trial.run()?;
                Ok::<_, nd4r_ops::Error>(move || trial.run())
            })?);
        }
        round.push(dispatch::definition().sweep(&once, dispatch::run)?);
        rounds.push(round);
        let affordable = how.time_limit.div_duration_f64(start.elapsed()) * rounds.len() as f64;
        planned = planned.min(affordable as usize);
    }

    let sweeps: Vec<_> = (0..=definitions.len()).map(|number| merge(&rounds, number)).collect();
    let (mut profile, mut costs) = (Profile::default(), Costs::default());
    let memory = Model::new(&["size"], &stored::MEMORY_TERMS)?.with_cliffs("size", 2)?;
    for (threads, cache) in [1, threads].into_iter().zip(&mut costs.cache_bytes) {
        let own = sweeps[0].medians().filter(|(point, _)| point.count("threads") == threads);
        let function = memory.fit(own.map(|(point, nanos)| ([point.value("size")], nanos)))?;
        *cache = stored::cache_bytes(&function);
        profile.insert(stored::name(stored::MEMORY, threads), function);
    }
    let mut timed = Vec::new();
    for (works, sweep) in works.iter().zip(&sweeps).skip(1) {
        let mut serial = 0.0;
        for (&(threaded, work, between), (_, nanos)) in works.iter().zip(sweep.medians()) {
            // The threads vary fastest, so a threaded point follows its serial twin.
            serial = if threaded { serial } else { nanos };
            timed.extend(work.map(|work| Timed { threaded, work, between, nanos, serial }));
        }
    }
    fit(timed, &costs, threads, &mut profile)?;
    let chores = dispatch::fit(&sweeps[definitions.len()], &profile, &costs)?;
    for threads in [1, threads] {
        profile.insert(stored::name(Kernel::Dispatch.name(), threads), chores.clone());
    }
    Ok(profile)
}

/// One point of a definition, as the engine sees it.
struct Timed {
    threaded: bool,
    work: Work,
    /// The bytes that passed between two reads of the same weights.
    between: f32,
    nanos: f64,
    /// The time of the same work on one thread.
    serial: f64,
}

/// Samples go by the kernel that their step declared, whichever definition they came from.
fn fit(mut timed: Vec<Timed>, costs: &Costs, threads: usize, profile: &mut Profile) -> Result<()> {
    let model = Model::new(&TERMS, &TERMS)?;
    timed.sort_by(|a, b| b.serial.total_cmp(&a.serial));
    for &kernel in Kernel::ALL.iter().filter(|&&kernel| kernel != Kernel::Dispatch) {
        for threads in [1, threads] {
            let own = timed.iter().filter(|it| it.work.kernel == kernel && it.threaded == (threads > 1));
            // The longest are kept in any case, so that a fast machine leaves enough to fit.
            let telling = own.enumerate().filter(|(rank, it)| {
                !it.threaded || it.serial > LEAST_SHARED_NANOS || *rank < 2 * TERMS.len()
            });
            let samples = telling
                .map(|(_, it)| (costs.terms(&it.work, it.threaded, it.between).map(f64::from), it.nanos));
            let name = stored::name(kernel.name(), threads);
            let function = model.fit(samples).map_err(|error| failed(format!("{name}: {error}")))?;
            profile.insert(name, function);
        }
    }
    Ok(())
}

/// One definition's sweep, with the median over the rounds at each point.
fn merge(rounds: &[Vec<Sweep>], definition: usize) -> Sweep {
    let mut sweep = rounds[0][definition].clone();
    for (point, sample) in sweep.samples.iter_mut().enumerate() {
        let medians = rounds.iter().map(|round| round[definition].samples[point].cost.median);
        sample.cost = Summary::of(&medians.collect::<Vec<_>>());
    }
    sweep
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("cannot calibrate: {cause}"))
}
