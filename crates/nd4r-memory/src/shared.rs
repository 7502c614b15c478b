//! Storage with several owners.
#![expect(unsafe_code, reason = "a sole owner needs no atomic update")]

use std::{
    cell::RefCell,
    mem::ManuallyDrop,
    ops::Deref,
    sync::{
        Arc,
        atomic::{Ordering::Acquire, fence},
    },
};

use crate::{Buffer, Storage};

const SPARES_KEPT: usize = 256;

thread_local! {
    /// Each is empty, and has no other owner.
    static SPARES: RefCell<Vec<Arc<Storage>>> = const { RefCell::new(Vec::new()) };
}

/// An `Arc<Storage>` whose own small allocation is reused, so that a loop which makes and drops them
/// allocates nothing.
#[derive(Clone)]
pub struct SharedStorage(ManuallyDrop<Arc<Storage>>);

impl SharedStorage {
    /// The first owner of `storage`.
    #[inline]
    pub fn new(storage: Storage) -> Self {
        let spare = spare();
        // SAFETY: a spare has no other owner. It is empty, so there is nothing to drop.
        unsafe { Arc::as_ptr(&spare).cast_mut().write(storage) };
        Self(ManuallyDrop::new(spare))
    }

    /// The storage, if it has no other owner.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut Storage> {
        (Arc::strong_count(&self.0) == 1).then(|| {
            fence(Acquire);
            // SAFETY: no weak pointer is ever made, so only this exclusively borrowed owner could add another.
            // The fence orders what follows after the earlier owners' last use.
            unsafe { &mut *Arc::as_ptr(&self.0).cast_mut() }
        })
    }
}

#[inline]
fn spare() -> Arc<Storage> {
    let kept = SPARES.try_with(|spares| spares.borrow_mut().pop()).ok().flatten();
    kept.unwrap_or_else(|| Arc::new(Buffer::default().into()))
}

#[inline]
fn clear(storage: &mut Storage) {
    match storage {
        Storage::Buffer(buffer) => buffer.release(),
        Storage::Foreign(_) => *storage = Buffer::default().into(),
    }
}

impl Deref for SharedStorage {
    type Target = Storage;

    #[inline]
    fn deref(&self) -> &Storage {
        &self.0
    }
}

impl Drop for SharedStorage {
    fn drop(&mut self) {
        let was_last = self.get_mut().map(clear).is_some();
        // SAFETY: the field is not used again.
        let owner = unsafe { ManuallyDrop::take(&mut self.0) };
        if was_last {
            // While the thread is ending there are no spares, and this one is freed.
            let _ = SPARES.try_with(|spares| {
                let mut spares = spares.borrow_mut();
                if spares.len() < SPARES_KEPT {
                    spares.push(owner);
                }
            });
        }
    }
}
