//! What a second back end supplies, and the arrays that live on it.
//!
//! A program with a [`Device`] has the same instructions, shapes, layouts and memory plan as one without. As each
//! step is bound, the device is asked for a [`Kernel`] to run in its place. A value is transferred when the other
//! side first reads it.

mod array;

use std::{
    any::Any,
    collections::HashMap,
    fmt::{Debug, Display},
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

pub use array::{DeviceArray, Mapped, MappedMut};
use nd4r_array::Array;
use nd4r_indexing::Dims;
use nd4r_ops::{Fact, Op, View};

use crate::{Error, Result};

/// Memory and kernels apart from the CPU's. `nd4r-gpu` has one.
pub trait Device: Debug + Display + Send + Sync {
    /// How the axes of a constant input should nest, outermost first. An op with such an input is not
    /// [prepared](Op::prepare) for the CPU.
    fn arrange(&self, op: &dyn Op, input: usize, constant: View<'_>) -> Option<Dims<usize>>;

    /// A kernel that writes `outputs` in the layouts given, or `None` to leave the step to the CPU. The op has
    /// accepted the inputs. An [`Append`](nd4r_ops::movement::Append) may find its first input in place.
    fn bind(&self, op: &dyn Op, inputs: &[Fact<'_>], outputs: &[Fact<'_>])
    -> Result<Option<Box<dyn Kernel>>>;

    /// At least `len` bytes, rounded up to a multiple of [`WORD`].
    fn allocate(&self, len: usize) -> Result<Memory>;

    /// New memory that starts with `bytes`, for every queue to read.
    fn upload(&self, bytes: &[u8]) -> Result<Memory>;

    /// The most memory that has been held on it at once.
    fn peak_bytes(&self) -> usize;

    /// An empty queue. Making one is cheap.
    fn queue(&self) -> Box<dyn Queue>;
}

/// Transfers and copies start at multiples of this many bytes, and may write up to the next one after their end.
pub const WORD: usize = 4;

/// A step bound by a [`Device`].
pub trait Kernel: Any + Send + Sync {
    /// The bytes of temporary device memory that it needs.
    fn scratch(&self) -> usize;
}

/// What [`Device::allocate`] gives. Only the device knows its type.
pub type Memory = Arc<dyn Any + Send + Sync>;

/// Some bytes of a [`Memory`].
#[derive(Clone, Debug)]
pub struct Span {
    /// Where they lie.
    pub memory: Memory,
    /// Which they are.
    pub range: Range<usize>,
}

/// Adds to an error the node and the cycles at which a kernel was launched.
pub type Locate = Box<dyn FnOnce(Error) -> Error + Send + Sync>;

/// Work for a [`Device`]. It is done in order, and at the latest by the next [`read`](Self::read).
pub trait Queue: Send + Sync {
    /// Copies `bytes` to the start of `to`.
    fn write(&mut self, to: &Span, bytes: &[u8]) -> Result<()>;

    /// Copies the first `len` bytes of one memory to another.
    fn copy(&mut self, from: &Memory, to: &Memory, len: usize) -> Result<()>;

    /// Runs a kernel. Inputs that are empty or not [read](nd4r_ops::Need::Data) are `None`, as are empty
    /// outputs. `locate` is for a kernel that may fail, which shows only in a later call.
    fn launch(
        &mut self,
        kernel: &dyn Kernel,
        inputs: &[Option<Span>],
        outputs: &[Option<Span>],
        locate: &dyn Fn() -> Locate,
    ) -> Result<()>;

    /// Waits for all the work, and gives `take` the position and the bytes of each span.
    fn read(&mut self, spans: &[Span], take: &mut dyn FnMut(usize, &[u8])) -> Result<()>;
}

/// A program's device, and the constants that its runners have sent there.
pub(crate) struct Resident {
    pub(crate) device: Arc<dyn Device>,
    /// By the address and the length of their bytes, which the array keeps from being used again.
    weights: Mutex<HashMap<(usize, usize), (Array, Memory)>>,
}

impl Resident {
    pub(crate) fn new(device: Arc<dyn Device>) -> Arc<Self> {
        Arc::new(Self { device, weights: Mutex::default() })
    }

    pub(crate) fn weight(&self, array: &Array) -> Result<Memory> {
        let key = (array.bytes().as_ptr().addr(), array.bytes().len());
        let mut weights = self.weights.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, memory)) = weights.get(&key) {
            return Ok(memory.clone());
        }
        let memory = self.device.upload(array.bytes())?;
        weights.insert(key, (array.clone(), memory.clone()));
        Ok(memory)
    }
}
