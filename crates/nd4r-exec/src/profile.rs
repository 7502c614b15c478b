//! Where the time and the bytes of a run went.

use std::{cmp::Reverse, fmt, time::Duration};

use nd4r_memory::ByteCount;
use serde::{Serialize, Serializer};

/// Times and counts, summed over the runs that it was [passed to](crate::RunOptions::profile). They must
/// all be runs of one program. It prints as a table, slowest step first, and
/// serialises with its times in milliseconds.
///
/// ```
/// use nd4r_array::{Array, DType, prelude::*};
/// use nd4r_exec::{Profile, Program, RunOptions};
///
/// let builder = nd4r_graph::Builder::new();
/// let x = builder.input("x", DType::F32, [100])?;
/// let mut runner = Program::compile(builder.finish([("y", x.exp()?)])?)?.runner();
///
/// let mut profile = Profile::default();
/// let options = RunOptions { profile: Some(&mut profile), ..RunOptions::default() };
/// runner.run_with([("x", &Array::zeros(&[100], DType::F32)?)], options)?;
/// assert_eq!((profile.steps[0].calls, profile.steps[0].output_bytes), (1, 400));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, Serialize)]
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
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct StepProfile {
    /// The node, as in `MatMul "head/proj"`.
    pub node: String,
    /// The latest shape of its first output.
    pub shape: Vec<usize>,
    /// How often it ran. Views and shape arithmetic never do.
    pub calls: u64,
    /// The calls that wrote their first output over an input.
    pub in_place: u64,
    /// The time of all calls.
    #[serde(rename = "time_ms", serialize_with = "as_millis")]
    pub time: Duration,
    /// The bytes that its inputs spanned in all calls, weights included. A gather reads fewer.
    pub input_bytes: u64,
    /// The bytes of its outputs in all calls.
    pub output_bytes: u64,
    /// The most scratch space that a call had.
    pub scratch_bytes: usize,
    /// The innermost loop around it, as a position in [`Profile::frames`].
    pub frame: Option<usize>,
}

/// One loop of a [`Profile`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct FrameProfile {
    /// The loop's name.
    pub name: String,
    /// Its cycles in all.
    pub cycles: u64,
    /// The time from entering to leaving it, nested loops included.
    #[serde(rename = "time_ms", serialize_with = "as_millis")]
    pub time: Duration,
    /// The sum over the steps inside it.
    pub input_bytes: u64,
    /// The sum over the steps inside it.
    pub output_bytes: u64,
}

fn as_millis<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64() * 1e3)
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.runs.max(1);
        let each = |total: u64| total / u64::from(runs);
        let bytes = |total: u64| ByteCount(usize::try_from(each(total)).unwrap_or(usize::MAX)).to_string();
        let millis = |time: Duration| (time / runs).as_secs_f64() * 1e3;
        let total = self.steps.iter().map(|step| step.time).sum::<Duration>().max(Duration::from_nanos(1));
        let mut steps: Vec<_> = self.steps.iter().filter(|step| step.calls > 0).collect();
        steps.sort_by_key(|step| Reverse(step.time));
        writeln!(formatter, "ms per run  share    calls    inputs   outputs  step")?;
        for StepProfile { node, shape, calls, time, input_bytes, output_bytes, .. } in steps {
            let (share, calls) = (100.0 * time.div_duration_f64(total), each(*calls));
            let (time, read, written) = (millis(*time), bytes(*input_bytes), bytes(*output_bytes));
            writeln!(
                formatter,
                "{time:>10.3} {share:>5.1}% {calls:>8} {read:>9} {written:>9}  {node} {shape:?}"
            )?;
        }
        for FrameProfile { name, cycles, time, input_bytes, output_bytes } in &self.frames {
            let (time, read, written) = (millis(*time), bytes(*input_bytes), bytes(*output_bytes));
            writeln!(
                formatter,
                "{time:>10.3} {:>25} {written:>9}  loop {name:?}: {} cycles",
                read,
                each(*cycles)
            )?;
        }
        Ok(())
    }
}
