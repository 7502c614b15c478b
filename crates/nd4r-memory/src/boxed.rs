//! A box whose allocation is reused.
#![expect(unsafe_code, reason = "it separates a box's value from its allocation")]

use std::{
    alloc::{self, Layout},
    cell::RefCell,
    mem::ManuallyDrop,
    ops::Deref,
    ptr::NonNull,
};

const SPARES_KEPT: usize = 64;
const LARGEST_KEPT: usize = 8 << 10;

thread_local! {
    static SPARES: RefCell<Vec<Spare>> = const { RefCell::new(Vec::new()) };
}

/// A `Box` that leaves its allocation to the thread's next one of the same layout, so that a loop which makes and
/// drops them allocates nothing.
///
/// ```
/// use nd4r_memory::RecycledBox;
///
/// let step = 2;
/// let add: RecycledBox<dyn Fn(i32) -> i32> = RecycledBox::new(move |x| x + step, |boxed| boxed as _);
/// assert_eq!(add(1), 3);
/// ```
pub struct RecycledBox<T: ?Sized>(ManuallyDrop<Box<T>>);

/// Memory from the global allocator that holds no value.
struct Spare(NonNull<u8>, Layout);

impl<T: ?Sized> RecycledBox<T> {
    /// Boxes `value`. `coerce` makes a trait object of it, which generic code cannot do.
    #[inline]
    pub fn new<V>(value: V, coerce: impl FnOnce(Box<V>) -> Box<T>) -> Self {
        let boxed = match take(Layout::new::<V>()) {
            // SAFETY: the memory is unused, and is what a box of this type would have allocated.
            Some(address) => unsafe {
                address.cast().write(value);
                Box::from_raw(address.cast::<V>().as_ptr())
            },
            None => Box::new(value),
        };
        Self(ManuallyDrop::new(coerce(boxed)))
    }
}

impl<T: ?Sized> Deref for RecycledBox<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> Drop for RecycledBox<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let boxed = unsafe { ManuallyDrop::take(&mut self.0) };
        let layout = Layout::for_value::<T>(&boxed);
        if (1..=LARGEST_KEPT).contains(&layout.size()) {
            let value = NonNull::from(Box::leak(boxed));
            // SAFETY: the value was the box's, and is not used again.
            unsafe { value.drop_in_place() };
            give(Spare(value.cast(), layout));
        }
    }
}

#[inline]
fn take(layout: Layout) -> Option<NonNull<u8>> {
    let take_from = |spares: &RefCell<Vec<Spare>>| {
        let mut spares = spares.borrow_mut();
        let position = spares.iter().rposition(|spare| spare.1 == layout)?;
        Some(ManuallyDrop::new(spares.swap_remove(position)).0)
    };
    SPARES.try_with(take_from).ok()?
}

/// When there are too many they all go, so that those of an earlier phase do not stay for ever.
#[inline]
fn give(spare: Spare) {
    // While the thread is ending there are no spares, and this one is freed.
    let _ = SPARES.try_with(|spares| {
        let mut spares = spares.borrow_mut();
        if spares.len() == SPARES_KEPT {
            spares.clear();
        }
        spares.push(spare);
    });
}

impl Drop for Spare {
    fn drop(&mut self) {
        // SAFETY: a box allocated it with this layout, whose size is not zero.
        unsafe { alloc::dealloc(self.0.as_ptr(), self.1) };
    }
}
