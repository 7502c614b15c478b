//! The state of one loop while a program runs.

use std::sync::Arc;

/// What the executor keeps for a loop. [`RunOptions::on_cycle`](crate::RunOptions::on_cycle) sees it at the
/// end of each cycle.
///
/// ```
/// use nd4r_array::{Array, DType};
/// use nd4r_exec::{FrameState, Program, RunOptions};
///
/// let builder = nd4r_graph::Builder::new();
/// let x = builder.input("x", DType::F32, [2])?;
/// let [y] = builder.repeat("double", 3, [x], |_, [x]| Ok([x * 2]))?;
/// let mut runner = Program::compile(builder.finish([("y", y)])?)?.runner();
///
/// let mut seen = Vec::new();
/// let mut watch = |frame: &FrameState| seen.push((frame.cycles(), frame.is_rewind_planned()));
/// let options = RunOptions { on_cycle: Some(&mut watch), ..RunOptions::default() };
/// runner.run_with([("x", &Array::from([1f32, 2.0]))], options)?;
/// assert_eq!(seen, [(1, true), (2, true), (3, false)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct FrameState {
    id: usize,
    name: Arc<str>,
    first: usize,
    pub(crate) cycles: u64,
    pub(crate) limit: u64,
    pub(crate) active: bool,
    pub(crate) rewind: bool,
}

impl FrameState {
    pub(crate) fn new(id: usize, name: Arc<str>, first: usize) -> Self {
        Self { id, name, first, cycles: 0, limit: 0, active: false, rewind: false }
    }

    /// The loop's number in its program. An outer loop has a lower one than those inside it.
    pub fn id(&self) -> usize {
        self.id
    }

    /// The loop's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The cycles finished since the loop was last entered.
    pub fn cycles(&self) -> u64 {
        self.cycles
    }

    /// Whether the loop has been entered and not yet left.
    pub fn is_active(&self) -> bool {
        self.active
    }

    /// Whether another cycle follows the one just finished.
    pub fn is_rewind_planned(&self) -> bool {
        self.rewind
    }

    /// The instruction at which that cycle starts, if there is one.
    pub fn rewind_position(&self) -> Option<usize> {
        self.rewind.then_some(self.first)
    }
}
