//! One allocation that serves all the temporary buffers of a loop.

use std::{
    cell::{Cell, RefCell},
    fmt,
    sync::Arc,
};

use crate::{Budget, Result, arena::Arena, block::Block, scope};

/// Memory from which a thread's [`Buffer::recycled`](crate::Buffer::recycled)s, and so the results of eager array
/// code, are cut while a [`scope`](Self::scope) is open.
///
/// What does not fit spills to the heap. When the outermost scope ends, the workspace grows to what that cycle
/// needed, so the next one allocates nothing. A buffer may outlive its scope, or the workspace: its bytes are
/// reused only once it is dropped.
///
/// ```
/// use nd4r_memory::{Buffer, Workspace};
///
/// let workspace = Workspace::new();
/// for _ in 0..3 {
///     workspace.scope(|| {
///         let _outer = Buffer::recycled(640)?;
///         (0..10).try_for_each(|_| workspace.scope(|| Buffer::recycled(6400).map(drop)))
///     })?;
///     assert_eq!(workspace.capacity(), 7040);
/// }
/// # Ok::<(), nd4r_memory::Error>(())
/// ```
pub struct Workspace {
    arena: RefCell<Arc<Arena>>,
    is_open: Cell<bool>,
}

impl Workspace {
    /// An empty workspace, whose first cycle spills.
    pub fn new() -> Self {
        Self { arena: RefCell::new(Arc::new(Arena::new(Block::empty(), None))), is_open: Cell::new(false) }
    }

    /// A workspace that starts with this many bytes, which count against the current [`Budget`].
    pub fn with_capacity(bytes: usize) -> Result<Self> {
        let workspace = Self::new();
        workspace.resize(bytes).map(|()| workspace)
    }

    /// Runs `work` with this as the thread's workspace. Scopes nest, of one workspace or of several.
    pub fn scope<R>(&self, work: impl FnOnce() -> R) -> R {
        let _cycle = (!self.is_open.replace(true)).then(|| Cycle::begin(self));
        let arena = self.arena.borrow().clone();
        scope::within(|scope| scope.arena = Some(arena), work)
    }

    /// The bytes that it holds.
    pub fn capacity(&self) -> usize {
        self.arena.borrow().block.size()
    }

    /// The capacity that the latest cycle needed.
    pub fn demand(&self) -> usize {
        self.arena.borrow().demand()
    }

    /// Gives back what the latest cycle did not need.
    pub fn shrink(&mut self) {
        if self.demand() < self.capacity() {
            self.resize_or_spill(self.demand());
        }
    }

    /// The old bytes go first, so that the two never count together unless a buffer still uses them.
    fn resize(&self, bytes: usize) -> Result<()> {
        let replace = |block| self.arena.replace_with(|old| Arc::new(Arena::new(block, Some(old))));
        drop(replace(Block::empty()));
        replace(Block::zeroed(bytes, Budget::current())?);
        Ok(())
    }

    /// Without room the workspace is left empty, and it is a spill that reports the shortage.
    fn resize_or_spill(&self, bytes: usize) {
        let _ = self.resize(bytes);
    }
}

/// An outermost scope.
struct Cycle<'a>(&'a Workspace);

impl<'a> Cycle<'a> {
    fn begin(workspace: &'a Workspace) -> Self {
        workspace.arena.borrow().restart();
        Self(workspace)
    }
}

impl Drop for Cycle<'_> {
    fn drop(&mut self) {
        let Self(workspace) = *self;
        workspace.is_open.set(false);
        let demand = workspace.demand();
        if demand > workspace.capacity() {
            // Buffers that live on keep the old bytes. Growing by half bounds the sum of all that are kept.
            let spare = if workspace.arena.borrow().is_pinned() { demand / 2 } else { 0 };
            workspace.resize_or_spill(demand.saturating_add(spare));
        }
    }
}

impl Default for Workspace {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Workspace");
        fields.field("capacity", &self.capacity()).field("demand", &self.demand()).finish()
    }
}
