//! Figures that the operating system keeps about memory.

use std::fmt;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Error, Result};

/// The most physical memory that this process has held at once. Linux only.
pub fn peak_resident_bytes() -> Result<usize> {
    let read = || {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        line.split_whitespace().next()?.parse::<usize>().ok()
    };
    read().map(|kibibytes| kibibytes * 1024).ok_or(Error::Unreadable("the peak resident size"))
}

/// The memory that this process could still take without swapping, within its cgroup's limit.
/// Reclaimable file cache counts as available.
pub fn available_bytes() -> Result<usize> {
    let unreadable = || Error::Unreadable("the available memory");
    let pid = sysinfo::get_current_pid().map_err(|_| unreadable())?;
    let mut system = System::new().map_err(|_| unreadable())?;
    system.refresh_memory();
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
    let cgroup = system.process(pid).and_then(|process| process.cgroup_limits());
    let room = cgroup.map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    match system.total_memory() {
        0 => Err(unreadable()),
        _ => Ok(usize::try_from(system.available_memory().min(room)).unwrap_or(usize::MAX)),
    }
}

/// Prints a number of bytes for people, in powers of 1000.
///
/// ```
/// assert_eq!(nd4r_memory::ByteCount(46_800_000).to_string(), "46.8 MB");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteCount(pub usize);

impl fmt::Display for ByteCount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.checked_ilog10().unwrap_or(0) / 3 {
            0 => write!(formatter, "{} B", self.0),
            power => {
                let unit = ["kB", "MB", "GB", "TB", "PB", "EB"][power as usize - 1];
                write!(formatter, "{:.1} {unit}", self.0 as f64 / 1000f64.powi(power as i32))
            }
        }
    }
}
