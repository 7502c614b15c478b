//! Shares the threads of a workgroup out among tasks that each combine a run of elements.

use crate::shader::{Indexed, Launch, THREADS};

/// The vectors that a thread should have to itself, beside the steps of combining.
const OWN: usize = 4;

pub(super) struct Teams {
    /// The threads of one task.
    pub(super) size: usize,
    pub(super) lanes: usize,
    /// Whether neighbouring threads take neighbouring tasks, because those are what lies together.
    across: bool,
}

impl Teams {
    /// The indices of `main` are the task and the element. `lanes` is what all the operands allow.
    pub(super) fn new(main: &Indexed, lanes: usize) -> Self {
        let [tasks, len] = [0, 1].map(|index| main.indices[index].count());
        let [between, within] = [0, 1].map(|index| main.indices[index].innermost().1.unsigned_abs());
        let across = tasks > 1 && between != 0 && between < within;
        let (lanes, most) =
            if across { (1, THREADS / tasks.min(32).next_power_of_two()) } else { (lanes, THREADS) };
        Self { size: len.div_ceil(lanes * OWN).min(most).next_power_of_two(), lanes, across }
    }

    /// The elements that a team takes in so many turns.
    pub(super) fn reach(&self, turns: usize) -> usize {
        self.size * self.lanes * turns
    }

    /// Starts a shader that must go on to define `Total` and `merge`. Also returns the number of its workgroups.
    pub(super) fn launch(&self, body: &str, tasks: usize, len: usize) -> (Launch, usize) {
        let mut launch = Launch::with(include_str!("team.wgsl"));
        launch.add(body).constant("LANES", self.lanes).size("tasks", tasks).size("len", len);
        launch.size("team", self.size).size("gap", if self.across { THREADS / self.size } else { 1 });
        (launch, tasks.div_ceil(THREADS / self.size))
    }
}
