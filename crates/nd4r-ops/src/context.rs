//! What ops are told about the machine.

use std::sync::LazyLock;

use nd4r_kernels::Cpu;

/// Below this much work, handing half of it to another core costs more than it saves.
const WORTH_THREADS_NANOS: usize = 8_000;

/// The threads and instruction set that steps are bound for and run on.
#[derive(Clone, Debug)]
pub struct Context {
    cpu: Cpu,
    serial: Cpu,
}

impl Context {
    /// A context that runs on `cpu`.
    pub fn new(cpu: Cpu) -> Self {
        Self { serial: cpu.one_thread(), cpu }
    }

    /// The context over [`Cpu::shared`], which eager calls use.
    #[inline]
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Context> = LazyLock::new(|| Context::new(Cpu::shared().clone()));
        &SHARED
    }

    /// All of the threads.
    #[inline]
    pub fn cpu(&self) -> &Cpu {
        &self.cpu
    }

    /// Where to run work that would take one core about `nanos` nanoseconds.
    #[inline]
    pub fn cpu_for(&self, nanos: usize) -> &Cpu {
        if nanos < WORTH_THREADS_NANOS { &self.serial } else { &self.cpu }
    }

    /// Where to run a pass that does little more than read and write `bytes`.
    #[inline]
    pub fn cpu_for_bytes(&self, bytes: usize) -> &Cpu {
        self.cpu_for(bytes / 32)
    }
}
