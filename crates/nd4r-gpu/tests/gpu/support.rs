//! What the shared tests expect of their crate, with a GPU in the place of the CPU.

#[expect(dead_code, reason = "its `expect` is replaced")]
#[path = "../../../nd4r-exec/tests/it/support.rs"]
mod shared;

use std::{
    fmt,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use nd4r_array::{Array, Tolerance};
use nd4r_exec::{
    Options, Program,
    device::{Device, Kernel, Memory, Queue},
};
use nd4r_gpu::{Gpu, GpuOptions};
use nd4r_graph::Graph;
use nd4r_indexing::Dims;
use nd4r_ops::{Fact, Op, View};
pub use shared::{SCALAR, Test, int, ints};

use crate::harness::{agree, run};

/// It takes even the smallest steps on integers, of which the cases have many.
pub static GPU: LazyLock<Gpu> =
    LazyLock::new(|| Gpu::open_with(GpuOptions { small_integers: 0, ..uncached() }).unwrap());

pub fn uncached() -> GpuOptions {
    GpuOptions { cache_folder: None, ..GpuOptions::default() }
}

pub fn options() -> Options {
    GPU.options()
}

pub mod files {
    use std::{error::Error, io::Cursor};

    use nd4r_exec::{Options, Program, ProgramFile};
    use nd4r_graph::Graph;
    use nd4r_ops::Registry;

    use crate::cases::stages::Shrink;

    pub fn through_a_file(graph: &Graph, options: Options) -> Result<Program, Box<dyn Error>> {
        let (mut bytes, registry) =
            (Cursor::new(Vec::new()), Registry::standard().register::<Shrink>().clone());
        ProgramFile::write(&mut bytes, graph.clone(), options.clone())?;
        Ok(ProgramFile::from_bytes(bytes.get_ref())?.with_ops(registry).load(options)?)
    }
}

/// Runs the graph twice on one runner: with all its steps on the device, and with only some, so that values cross
/// between the sides at all kinds of places.
pub fn expect(graph: &Graph, inputs: &[Array], expected: &[Array]) -> Test {
    let choosy = Options { device: Some(Arc::new(Choosy::default())), rewrites: false, ..options() };
    for options in [Options { rewrites: false, ..options() }, choosy] {
        let program = Program::compile_with(graph.clone(), options)?;
        let mut runner = program.runner();
        for _ in 0..2 {
            let outcome =
                run(&mut runner, inputs).and_then(|found| agree(&found, expected, Tolerance::EXACT));
            outcome.unwrap_or_else(|error| panic!("{error}\non {:?}\n{}", program.device(), program.graph()));
        }
    }
    Ok(())
}

/// Leaves two steps in five to the CPU, and other ones after each new binding.
#[derive(Debug, Default)]
struct Choosy(AtomicUsize);

impl Device for Choosy {
    fn arrange(&self, op: &dyn Op, input: usize, constant: View<'_>) -> Option<Dims<usize>> {
        GPU.arrange(op, input, constant)
    }

    fn bind(
        &self,
        op: &dyn Op,
        inputs: &[Fact<'_>],
        outputs: &[Fact<'_>],
    ) -> nd4r_exec::Result<Option<Box<dyn Kernel>>> {
        let declines = op.name() != "Contiguous" && matches!(self.0.fetch_add(1, Relaxed) % 5, 1 | 4);
        if declines { Ok(None) } else { GPU.bind(op, inputs, outputs) }
    }

    fn allocate(&self, len: usize) -> nd4r_exec::Result<Memory> {
        GPU.allocate(len)
    }

    fn upload(&self, bytes: &[u8]) -> nd4r_exec::Result<Memory> {
        Device::upload(&*GPU, bytes)
    }

    fn peak_bytes(&self) -> usize {
        GPU.peak_bytes()
    }

    fn queue(&self) -> Box<dyn Queue> {
        GPU.queue()
    }
}

impl fmt::Display for Choosy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        GPU.fmt(formatter)
    }
}
