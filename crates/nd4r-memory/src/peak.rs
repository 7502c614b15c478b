//! The most memory that is held at once while a closure runs.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, Result, report::status};

/// The resident size of the process around a closure, in bytes. See [`measure_peak`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Peak {
    /// When the closure began.
    pub before: usize,
    /// The largest while it ran.
    pub highest: usize,
}

impl Peak {
    /// How far the resident size rose above where it began.
    pub fn rise(&self) -> usize {
        self.highest.saturating_sub(self.before)
    }
}

/// Runs `work`, and tells the largest resident size of the whole process meanwhile. Linux only.
///
/// The figure is the kernel's high-water mark, which this restarts, so no spike is too short for it and no earlier
/// peak hides it. Measurements may nest and overlap. [`peak_resident_bytes`] still covers the life of the process,
/// but what others read from `/proc` or `getrusage` does not. Pages that were resident before add nothing, and
/// those include what `malloc` and [the cache](crate::trim) have kept.
///
/// ```
/// # if cfg!(target_os = "linux") {
/// let (_, peak) = nd4r_memory::measure_peak(|| drop(std::hint::black_box(vec![1u8; 50_000_000])))?;
/// assert!(peak.rise() > 45_000_000);
/// # }
/// # Ok::<(), nd4r_memory::Error>(())
/// ```
pub fn measure_peak<R>(work: impl FnOnce() -> R) -> Result<(R, Peak)> {
    RESIDENT.measure(work)
}

/// The most physical memory that this process has held at once. Linux only.
pub fn peak_resident_bytes() -> Result<usize> {
    let marks = RESIDENT.marks();
    Ok(marks.ever.max((RESIDENT.read)()?))
}

static RESIDENT: Gauge = Gauge::new(
    || status(["VmHWM:"]).map(|[mark]| mark),
    || {
        let [mark, level] = status(["VmHWM:", "VmRSS:"])?;
        std::fs::write("/proc/self/clear_refs", "5").map_err(|_| Error::Unreadable("a fresh peak"))?;
        Ok((mark, level))
    },
);

/// Shares one high-water mark among measurements that nest or overlap. Whoever restarts the mark first hands
/// its value to all that are open.
pub(crate) struct Gauge {
    read: fn() -> Result<usize>,
    /// Lowers the mark to the present level, and returns the two.
    restart: fn() -> Result<(usize, usize)>,
    marks: Mutex<Marks>,
}

/// The highest values before the latest restart.
struct Marks {
    ever: usize,
    open: Vec<Option<usize>>,
}

impl Gauge {
    pub(crate) const fn new(read: fn() -> Result<usize>, restart: fn() -> Result<(usize, usize)>) -> Self {
        Self { read, restart, marks: Mutex::new(Marks { ever: 0, open: Vec::new() }) }
    }

    pub(crate) fn measure<R>(&self, work: impl FnOnce() -> R) -> Result<(R, Peak)> {
        let (open, before) = self.open()?;
        let result = work();
        let marks = self.marks();
        let highest = (self.read)()?.max(marks.open[open.place].unwrap_or(before));
        Ok((result, Peak { before, highest }))
    }

    fn open(&self) -> Result<(Open<'_>, usize)> {
        let Marks { ever, open } = &mut *self.marks();
        let place = open.iter().position(Option::is_none).unwrap_or(open.len());
        open.resize(open.len().max(place + 1), None);
        let (mark, level) = (self.restart)()?;
        open.iter_mut().flatten().chain([ever]).for_each(|highest| *highest = mark.max(*highest));
        open[place] = Some(level);
        Ok((Open { gauge: self, place }, level))
    }

    fn marks(&self) -> MutexGuard<'_, Marks> {
        self.marks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A measurement's place among the marks, which it gives up even if its closure panics.
struct Open<'a> {
    gauge: &'a Gauge,
    place: usize,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.gauge.marks().open[self.place] = None;
    }
}
