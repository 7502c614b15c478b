//! Writes past the caches, which spares reading each line of the target before it is overwritten.

/// A result this large would not stay in the caches anyway.
pub(super) const WORTH_BYTES: usize = 12 << 20;

/// Does what `copy_from_slice` does.
#[cfg(target_arch = "x86_64")]
pub(super) fn copy(source: &[u8], target: &mut [u8]) {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    let head = (target.as_ptr().addr().wrapping_neg() % 64).min(target.len());
    let tail = target.len() - (target.len() - head) % 64;
    target[..head].copy_from_slice(&source[..head]);
    target[tail..].copy_from_slice(&source[tail..]);
    let slots = target[head..tail].as_chunks_mut::<16>().0;
    for (slot, item) in slots.iter_mut().zip(source[head..tail].as_chunks::<16>().0) {
        // SAFETY: both hold 16 bytes, the slot is aligned, and nothing touches it before the fence below.
        unsafe { _mm_stream_si128(slot.as_mut_ptr().cast(), _mm_loadu_si128(item.as_ptr().cast())) };
    }
    // SAFETY: every x86-64 has SSE.
    unsafe { _mm_sfence() };
}

/// Does what `copy_from_slice` does. Arm cores notice a long write by themselves.
#[cfg(not(target_arch = "x86_64"))]
pub(super) fn copy(source: &[u8], target: &mut [u8]) {
    target.copy_from_slice(source);
}
