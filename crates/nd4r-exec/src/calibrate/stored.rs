//! From a stored profile to the plain table that ops read.

use std::{array, path::PathBuf};

use nd4r_ops::{
    Context,
    cost::{Costs, Kernel, KernelCosts, TERMS, Terms},
};
use nd4r_perf::{CostFunction, Error, Profile, Result};

/// The folder in the user's cache folder.
const APPLICATION: &str = "nd4r";

/// The cost function of a pass over a buffer.
pub(super) const MEMORY: &str = "memory";
pub(super) const MEMORY_TERMS: [&str; 2] = ["1", "size"];

/// Makes eager calls, and programs compiled from now on, go by the profile that `nd4r calibrate` has stored for this
/// machine. Returns false if there is none. The built-in costs then stay, as they do after an error.
///
/// The library reads no profile unless this is called, and a process keeps the first that it has read.
pub fn use_profile() -> Result<bool> {
    let Some(profile) = Profile::load_default(APPLICATION)? else { return Ok(false) };
    match costs_of(&profile) {
        Ok(costs) => _ = Context::share_costs(costs),
        Err(error) => return Err(Error::InFile { path: profile_path()?, error: error.into() }),
    }
    Ok(true)
}

/// Where [`use_profile`] looks: a file named after this kind of machine, in the user's cache folder.
pub fn profile_path() -> Result<PathBuf> {
    Profile::default_path(APPLICATION)
}

/// The table for a profile that [`calibrate`](super::calibrate) has made.
pub fn costs_of(profile: &Profile) -> Result<Costs> {
    let function = |name: &str, terms: &[&str], variables: usize| {
        let found =
            profile.get(name).filter(|it| it.model().terms() == terms && it.ranges().len() == variables);
        let cause = match found {
            Some(it) if it.coefficients().iter().all(|&rate| rate < 1e12) => return Ok(it),
            Some(_) => "a rate is absurdly large",
            None => "it is missing or has other terms, so another version of nd4r wrote the profile",
        };
        Err(Error::Invalid { field: format!("costs.{name}"), cause: cause.into() })
    };
    let counts = profile.iter().filter_map(|(name, _)| name.rsplit_once('/')?.1.parse().ok());
    let (threads, built_in) = (counts.max().unwrap_or(1usize), Costs::default());
    let cache = |threads| function(&name(MEMORY, threads), &MEMORY_TERMS, 1).map(cache_bytes);
    let mut costs =
        Costs { cache_bytes: [cache(1)?, cache(threads)?], threads, calibrated: true, ..built_in };
    for &kernel in Kernel::ALL {
        let function = |threads| function(&name(kernel.name(), threads), &TERMS, TERMS.len());
        let (serial, threaded) = (function(1)?, function(threads)?);
        let rates = |it: &CostFunction| -> Terms { array::from_fn(|term| it.coefficients()[term] as f32) };
        let sampled = array::from_fn(|term| serial.ranges()[term][1] as f32);
        costs[kernel] = KernelCosts { serial: rates(serial), threaded: rates(threaded), sampled };
    }
    if threads == 1 {
        // The process that calibrated may have been confined to one core, so threads are taken to gain as usual.
        costs.threads = built_in.threads;
        for (own, usual) in costs.kernels.iter_mut().zip(&built_in.kernels) {
            own.threaded = own.serial.map(|rate| rate / built_in.threads as f32);
            own.threaded[0] = usual.threaded[0];
        }
    }
    Ok(costs)
}

pub(super) fn name(what: &str, threads: usize) -> String {
    format!("{what}/{threads}")
}

/// The size of the last cache: that of the buffer in which a byte has come as far from its least cost towards its
/// greatest as [`Costs::misses`] has it.
pub(super) fn cache_bytes(memory: &CostFunction) -> f32 {
    let [least, most] = memory.ranges()[0].map(|bytes| bytes.max(1.0));
    let per_byte = |bytes: f64| memory.eval(&[bytes]) / bytes;
    let sizes = (0..=64).map(|step| least * (most / least).powf(f64::from(step) / 64.0));
    let costs: Vec<_> = sizes.map(|bytes| (bytes, per_byte(bytes))).collect();
    let (cached, streamed) = (costs.iter().map(|cost| cost.1).fold(f64::INFINITY, f64::min), per_byte(most));
    let edge = cached + (streamed - cached) * f64::from(Costs::misses(1.0, 1.0));
    costs.iter().rfind(|cost| cost.1 <= edge).map_or(most, |cost| cost.0) as f32
}
