//! Figures that the operating system keeps about memory.

use std::{fmt, ops::Sub, str::FromStr};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Error, Result, peak_resident_bytes};

/// What a process holds, in bytes. Reports are ordered by resident size, and only then by the other figures.
///
/// ```
/// use nd4r_memory::MemoryReport;
///
/// let before = MemoryReport { resident: 5_000_000, virtual_size: 90_000_000, peak: Some(7_000_000) };
/// let after = MemoryReport { resident: 3_500_000, ..before };
/// assert!(after < before);
/// assert_eq!(after.to_string(), "3.5 MB resident, 90.0 MB virtual, 7.0 MB at the peak");
/// assert_eq!((after - before).to_string(), "-1.5 MB resident, +0 B virtual, +0 B at the peak");
/// assert!(MemoryReport::capture()?.resident > 0);
/// # Ok::<(), nd4r_memory::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct MemoryReport {
    /// Physical memory.
    pub resident: usize,
    /// Address space.
    pub virtual_size: usize,
    /// The largest resident size so far. Only Linux keeps it.
    pub peak: Option<usize>,
}

/// One [`MemoryReport`] minus another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct MemoryChange {
    /// In physical memory.
    pub resident: isize,
    /// In address space.
    pub virtual_size: isize,
    /// In the peak, if both reports have one.
    pub peak: Option<isize>,
}

impl MemoryReport {
    /// Reads the figures of this process.
    pub fn capture() -> Result<Self> {
        if cfg!(target_os = "linux") {
            let [resident, virtual_size] = status(["VmRSS:", "VmSize:"])?;
            return Ok(Self { resident, virtual_size, peak: Some(peak_resident_bytes()?.max(resident)) });
        }
        let read = || {
            let (system, pid) = survey(ProcessRefreshKind::nothing().with_memory())?;
            let process = system.process(pid).filter(|process| process.memory() > 0)?;
            let [resident, virtual_size] = [process.memory(), process.virtual_memory()].map(usize::try_from);
            Some(Self { resident: resident.ok()?, virtual_size: virtual_size.ok()?, peak: None })
        };
        read().ok_or(Error::Unreadable("the resident size"))
    }
}

/// These lines of `/proc/self/status`, in bytes.
pub(crate) fn status<const N: usize>(labels: [&str; N]) -> Result<[usize; N]> {
    let read = || {
        // The first line holds the name of the program, which need not be text.
        let status = String::from_utf8_lossy(&std::fs::read("/proc/self/status").ok()?).into_owned();
        let mut figures = [0; N];
        for (figure, label) in figures.iter_mut().zip(labels) {
            let line = status.lines().find_map(|line| line.strip_prefix(label))?;
            *figure = line.split_whitespace().next()?.parse::<usize>().ok()?.checked_mul(1024)?;
        }
        Some(figures)
    };
    read().ok_or(Error::Unreadable("the resident size"))
}

impl Sub for MemoryReport {
    type Output = MemoryChange;

    fn sub(self, earlier: Self) -> MemoryChange {
        let change = |to: usize, from: usize| {
            to.checked_signed_diff(from).unwrap_or(if to > from { isize::MAX } else { isize::MIN })
        };
        MemoryChange {
            resident: change(self.resident, earlier.resident),
            virtual_size: change(self.virtual_size, earlier.virtual_size),
            peak: self.peak.zip(earlier.peak).map(|(to, from)| change(to, from)),
        }
    }
}

impl fmt::Display for MemoryReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(formatter, [self.resident, self.virtual_size], self.peak, ByteCount)
    }
}

impl fmt::Display for MemoryChange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signed = |bytes: isize| {
            format!("{}{}", if bytes < 0 { '-' } else { '+' }, ByteCount(bytes.unsigned_abs()))
        };
        print(formatter, [self.resident, self.virtual_size], self.peak, signed)
    }
}

fn print<T, Shown: fmt::Display>(
    formatter: &mut fmt::Formatter<'_>,
    [resident, virtual_size]: [T; 2],
    peak: Option<T>,
    show: impl Fn(T) -> Shown,
) -> fmt::Result {
    write!(formatter, "{} resident, {} virtual", show(resident), show(virtual_size))?;
    peak.map_or(Ok(()), |peak| write!(formatter, ", {} at the peak", show(peak)))
}

/// The memory that this process could still take without swapping, within its cgroup's limit.
/// Reclaimable file cache counts as available.
///
/// ```
/// use nd4r_memory::{Budget, available_bytes};
///
/// let half = Budget::new(available_bytes()? / 2);
/// assert!(half.limit() > 0);
/// # Ok::<(), nd4r_memory::Error>(())
/// ```
pub fn available_bytes() -> Result<usize> {
    let unreadable = || Error::Unreadable("the available memory");
    let (mut system, pid) = survey(ProcessRefreshKind::nothing()).ok_or_else(unreadable)?;
    system.refresh_memory();
    let cgroup = system.process(pid).and_then(|process| process.cgroup_limits());
    let room = cgroup.map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    match system.total_memory() {
        0 => Err(unreadable()),
        _ => Ok(usize::try_from(system.available_memory().min(room)).unwrap_or(usize::MAX)),
    }
}

/// The system with these facts about this process, and no others.
fn survey(facts: ProcessRefreshKind) -> Option<(System, Pid)> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, facts.without_tasks());
    Some((system, pid))
}

/// A number of bytes as people write it. It prints in powers of 1000.
///
/// ```
/// assert_eq!(nd4r_memory::ByteCount(46_800_000).to_string(), "46.8 MB");
/// assert_eq!("1.5 KiB".parse(), Ok(nd4r_memory::ByteCount(1536)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteCount(pub usize);

impl FromStr for ByteCount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
        let unit = unit.strip_suffix('b').unwrap_or(unit);
        let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
        match (
            number.trim().parse::<f64>(),
            ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix),
        ) {
            (Ok(number), Some(power)) if number >= 0.0 => {
                Ok(Self((number * base.powi(power as i32)) as usize))
            }
            _ => Err("expected a size such as 200MB, 1.5GiB or 4096"),
        }
    }
}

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
