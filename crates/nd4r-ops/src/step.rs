//! An op bound to concrete layouts, and the storage that it runs on.

use std::fmt;

use nd4r_indexing::{Layout, Shape};
use nd4r_memory::RecycledBox;
use smallvec::SmallVec;

use crate::{PerOutput, Result, View, cost::Work, elements_mut};

type Body = RecycledBox<dyn Fn(Call<'_, '_>) -> Result<()> + Send + Sync>;

/// An op with its kernel chosen. It runs on any data that has the layouts it was bound for.
///
/// A step fills dense outputs, in row-major order unless it [chooses another](Self::in_order). That is how
/// channels-last data stays channels-last from one layer to the next.
pub struct Step {
    pub(crate) body: Body,
    pub(crate) layouts: PerOutput<Layout>,
    pub(crate) scratch: usize,
    pub(crate) overwrites: SmallVec<[(u16, u16); 4]>,
    pub(crate) even_if_empty: bool,
    pub(crate) work: SmallVec<[Work; 2]>,
}

impl Step {
    /// A step that writes every element of outputs of these shapes. It is skipped if they are all empty.
    #[inline]
    pub fn new(
        shapes: &[Shape],
        body: impl Fn(Call<'_, '_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut step = Self::late(body);
        for shape in shapes {
            step.layouts.push(Layout::contiguous(shape)?);
        }
        Ok(step)
    }

    /// A step that learns the shapes of its outputs as it runs, and gets each from [`Call::late`].
    #[inline]
    pub fn late(body: impl Fn(Call<'_, '_>) -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            body: RecycledBox::new(body, |boxed| boxed as _),
            layouts: PerOutput::new(),
            scratch: 0,
            overwrites: SmallVec::new(),
            even_if_empty: false,
            work: SmallVec::new(),
        }
    }

    /// Nests the axes of an output in `order`, outermost first.
    #[inline]
    pub fn in_order(mut self, output: usize, order: &[usize]) -> Result<Self> {
        self.layouts[output] = Layout::dense(self.layouts[output].shape(), order)?;
        Ok(self)
    }

    /// Asks for `bytes` of scratch space.
    #[inline]
    pub fn with_scratch(mut self, bytes: usize) -> Self {
        self.scratch = bytes;
        self
    }

    /// Says what the step does, so that its time can be predicted. A step that runs several kernels says so
    /// for each.
    #[inline]
    pub fn with_work(mut self, work: Work) -> Self {
        self.work.push(work);
        self
    }

    /// Whether to run even if every output is empty, because there are inputs to check.
    #[inline]
    pub fn even_if_empty(mut self, runs: bool) -> Self {
        self.even_if_empty = runs;
        self
    }

    /// Offers to write `output` over `input`. The caller may accept if their layouts and element sizes
    /// match, and [`Call::overwritten`] then says so.
    #[inline]
    pub fn may_overwrite(mut self, output: usize, input: usize) -> Self {
        if let (Ok(output), Ok(input)) = (output.try_into(), input.try_into()) {
            self.overwrites.push((output, input));
        }
        self
    }

    /// The layout of each output. Empty for a [late](Self::late) step.
    #[inline]
    pub fn layouts(&self) -> &[Layout] {
        &self.layouts
    }

    /// The bytes of scratch space that a call must supply.
    #[inline]
    pub fn scratch(&self) -> usize {
        self.scratch
    }

    /// What the step does. One that has not [said](Self::with_work) is taken to make one pass on one thread over
    /// `bytes`, which are those of its inputs and outputs.
    pub fn work(&self, bytes: usize) -> impl Iterator<Item = Work> + '_ {
        let unsaid = self.work.is_empty().then(|| Work::compute(bytes / 16, bytes).serial());
        self.work.iter().copied().chain(unsaid)
    }

    /// The `(output, input)` pairs offered by [`may_overwrite`](Self::may_overwrite).
    #[inline]
    pub fn overwrites(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        self.overwrites.iter().map(|&(output, input)| (output.into(), input.into()))
    }

    /// Writes the outputs.
    #[inline]
    pub fn run(&self, call: Call<'_, '_>) -> Result<()> {
        if !call.outputs.is_empty()
            && call.outputs.iter().all(|output| output.is_empty())
            && !self.even_if_empty
        {
            return Ok(());
        }
        (self.body)(call)
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Step");
        fields.field("layouts", &self.layouts).field("scratch", &self.scratch).finish_non_exhaustive()
    }
}

/// The storage for one run of a [`Step`].
pub struct Call<'a, 'b> {
    /// The inputs, with the layouts that the step was bound for.
    pub inputs: &'a [View<'a>],
    /// The bytes of each output, aligned for its type, with unspecified contents.
    pub outputs: &'a mut [&'b mut [u8]],
    /// The `(output, input)` pairs done in place. Such an input's view has no bytes: its elements are in
    /// the output.
    pub overwritten: &'a [(usize, usize)],
    /// As much space as the step asked for, aligned to 64 bytes, with unspecified contents.
    pub scratch: &'a mut [u8],
    /// Where a [late](Step::late) step gets its outputs.
    pub late: &'a mut dyn Allocate,
}

impl Call<'_, '_> {
    /// The elements of an output.
    #[inline]
    pub fn output<T: bytemuck::Pod>(&mut self, output: usize) -> &mut [T] {
        elements_mut(self.outputs[output])
    }

    /// The output that holds the elements of `input`, if that is done in place.
    #[inline]
    pub fn overwriter_of(&self, input: usize) -> Option<usize> {
        self.overwritten.iter().find(|pair| pair.1 == input).map(|pair| pair.0)
    }
}

/// Supplies outputs whose shapes are known only after running.
pub trait Allocate {
    /// Row-major storage for an output of this shape, with unspecified contents. Ask once for each output.
    fn allocate(&mut self, output: usize, shape: &[usize]) -> Result<&mut [u8]>;
}

/// Stands in for steps whose outputs were supplied.
impl Allocate for () {
    fn allocate(&mut self, _: usize, _: &[usize]) -> Result<&mut [u8]> {
        Err(crate::invalid!("the step asked for an output, but the op had inferred its shape"))
    }
}
