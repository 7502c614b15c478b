//! What ops are told about the machine.

use std::sync::{Arc, LazyLock, OnceLock};

use nd4r_kernels::Cpu;

use crate::cost::{Costs, Work};

/// The shared context, once it has been given costs of its own.
static CALIBRATED: OnceLock<Context> = OnceLock::new();

/// The threads and instruction set that steps are bound for and run on, and what work costs there.
#[derive(Clone, Debug)]
pub struct Context {
    cpu: Cpu,
    serial: Cpu,
    costs: Arc<Costs>,
    /// Work of at most so many nanoseconds need not be priced.
    short: usize,
}

impl Context {
    /// A context that runs on `cpu`, with the costs of the [shared](Self::shared) one.
    pub fn new(cpu: Cpu) -> Self {
        Self::with_costs(cpu, Self::shared().costs.clone())
    }

    /// A context that runs on `cpu`, and chooses by `costs`.
    pub fn with_costs(cpu: Cpu, costs: Arc<Costs>) -> Self {
        Self { serial: cpu.one_thread(), cpu, short: costs.least_shared_nanos as usize, costs }
    }

    /// The context over [`Cpu::shared`], which eager calls use.
    #[inline]
    pub fn shared() -> &'static Self {
        static BUILT_IN: LazyLock<Context> =
            LazyLock::new(|| Context::with_costs(Cpu::shared().clone(), Arc::default()));
        CALIBRATED.get().unwrap_or_else(|| &BUILT_IN)
    }

    /// Makes eager calls, and contexts made from now on, choose by `costs` in place of the built-in ones. Only a
    /// process's first call does that, and returns true.
    pub fn share_costs(costs: Costs) -> bool {
        CALIBRATED.set(Self::with_costs(Cpu::shared().clone(), Arc::new(costs))).is_ok()
    }

    /// The same on the calling thread alone.
    pub fn one_thread(&self) -> Self {
        Self { cpu: self.serial.clone(), ..self.clone() }
    }

    /// All of the threads.
    #[inline]
    pub fn cpu(&self) -> &Cpu {
        &self.cpu
    }

    /// What work costs here.
    #[inline]
    pub fn costs(&self) -> &Arc<Costs> {
        &self.costs
    }

    /// Where `work` is predicted to be done sooner: on one thread, or on all. The step should then
    /// [declare](crate::Step::with_work) the same work.
    #[inline]
    pub fn cpu_for_work(&self, work: &Work) -> &Cpu {
        if self.costs.shares(work, self.cpu.threads()) { &self.cpu } else { &self.serial }
    }

    /// Where to run work that would take one core about `nanos` nanoseconds.
    #[inline]
    pub fn cpu_for(&self, nanos: usize) -> &Cpu {
        if nanos <= self.short { &self.serial } else { self.cpu_for_work(&Work::compute(nanos, 0)) }
    }

    /// Where to run a pass that does little more than read and write `bytes`.
    #[inline]
    pub fn cpu_for_bytes(&self, bytes: usize) -> &Cpu {
        // No core takes a nanosecond over each byte.
        if bytes <= self.short { &self.serial } else { self.cpu_for_work(&Work::copy(bytes)) }
    }
}
