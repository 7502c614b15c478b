//! A project's benchmarks and sweeps.

use crate::{Error, PerfTestDef, Point, Result, Sampler, Sweep, sampler::repeated};

type Repeat = Box<dyn FnMut(u32)>;
type Sweeper = Box<dyn Fn() -> Result<Sweep>>;

/// Named benchmarks and sweeps. Nothing is prepared until it is run.
///
/// ```no_run
/// nd4r_perf::main!(|suite| {
///     suite.bench("sort", || {
///         let words: Vec<String> = (0..1000).map(|n| n.to_string()).collect();
///         move || words.clone().sort()
///     });
/// });
/// ```
#[derive(Default)]
pub struct Suite {
    benchmarks: Vec<Benchmark>,
    pub(super) sweeps: Vec<(String, Sweeper)>,
}

/// One benchmark of a [`Suite`].
pub struct Benchmark {
    name: String,
    prepare: Box<dyn Fn() -> Repeat>,
}

impl Suite {
    /// Adds a benchmark. `prepare` is not measured; the closure that it returns is, on time and memory.
    /// Dropping a call's result counts as part of the call.
    pub fn bench<T: 'static, F: FnMut() -> T + 'static>(
        &mut self,
        name: impl Into<String>,
        prepare: impl Fn() -> F + 'static,
    ) {
        let prepare = Box::new(move || Box::new(repeated(prepare())) as Repeat);
        self.benchmarks.push(Benchmark { name: name.into(), prepare });
    }

    /// Adds a sweep, whose samples and fitted curve go into the report. The gate does not judge sweeps.
    pub fn sweep<T, F: FnMut() -> T>(
        &mut self,
        definition: PerfTestDef,
        prepare: impl Fn(Point<'_>) -> F + 'static,
    ) {
        let name = definition.name.clone();
        let run = move || definition.sweep(&Sampler::default(), |point| Ok::<_, Error>(prepare(point)));
        self.sweeps.push((name, Box::new(run)));
    }

    /// The benchmarks in the order in which they were added, for another harness to run.
    pub fn benchmarks(&self) -> &[Benchmark] {
        &self.benchmarks
    }
}

impl Benchmark {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Prepares it, and gives a closure that makes a given number of calls.
    pub fn prepare(&self) -> impl FnMut(u32) + use<> {
        (self.prepare)()
    }
}

/// Defines `main` for a benchmark binary, from a function that fills a [`Suite`].
///
/// It makes a [`CountingAllocator`](crate::CountingAllocator) the global allocator. A second argument, as in
/// `main!(fill, Fast = Fast::new())`, gives the type and value of an allocator to count on top of.
#[macro_export]
macro_rules! main {
    ($fill:expr $(,)?) => {
        $crate::main!($fill, ::std::alloc::System = ::std::alloc::System);
    };
    ($fill:expr, $type:ty = $allocator:expr $(,)?) => {
        #[global_allocator]
        static ALLOCATOR: $crate::CountingAllocator<$type> = $crate::CountingAllocator::over($allocator);

        fn main() -> ::std::process::ExitCode {
            // No path goes into the binary, so that the same code gives the same binary in any folder.
            let (package, name) = (::std::env!("CARGO_PKG_NAME"), ::std::env!("CARGO_CRATE_NAME"));
            $crate::gate::main(&$crate::gate::Target::new(package, name), $fill)
        }
    };
}
