//! Where the time of a run went.

use std::{cmp::Reverse, fmt, time::Duration};

/// Times and counts, summed over the runs that it was [passed to](crate::RunOptions::profile). They must
/// all be runs of one program. It prints as a table, slowest step first.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// The number of runs.
    pub runs: u32,
    /// Each step on tensors, in program order. Scalar arithmetic in loops is not timed.
    pub steps: Vec<StepProfile>,
    /// Each loop, by [id](crate::FrameState::id).
    pub frames: Vec<FrameProfile>,
}

/// One step of a [`Profile`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StepProfile {
    /// The node, as in `MatMul "head/proj"`.
    pub node: String,
    /// The latest shape of its first output.
    pub shape: Vec<usize>,
    /// How often it ran. Views and shape arithmetic never do.
    pub calls: u64,
    /// The time of all calls.
    pub time: Duration,
}

/// One loop of a [`Profile`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FrameProfile {
    /// The loop's name.
    pub name: String,
    /// Its cycles in all.
    pub cycles: u64,
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.runs.max(1);
        let total = self.steps.iter().map(|step| step.time).sum::<Duration>().max(Duration::from_nanos(1));
        let mut steps: Vec<_> = self.steps.iter().filter(|step| step.calls > 0).collect();
        steps.sort_by_key(|step| Reverse(step.time));
        writeln!(formatter, "{:>10} {:>6} {:>8}  step", "ms per run", "share", "calls")?;
        for StepProfile { node, shape, calls, time } in steps {
            let (millis, share) = ((*time / runs).as_secs_f64() * 1e3, 100.0 * time.div_duration_f64(total));
            writeln!(
                formatter,
                "{millis:>10.3} {share:>5.1}% {:>8}  {node} {shape:?}",
                calls / u64::from(runs)
            )?;
        }
        for FrameProfile { name, cycles } in &self.frames {
            writeln!(formatter, "loop {name:?}: {} cycles per run", cycles / u64::from(runs))?;
        }
        Ok(())
    }
}
