//! Reads and writes the elements that indices or masks pick.

mod mask;
mod scatter;
mod stream;

pub use mask::Mask;
use nd4r_indexing::{Picks, Result};
pub use scatter::{Combine, scatter};

use crate::{Chunks, Cpu};

/// The bytes that one task writes.
const TASK: usize = 32 << 10;

/// The entries that one task resolves.
const ENTRIES: usize = 1024;

/// Fills the table of `picks`.
pub fn resolve(cpu: &Cpu, picks: &Picks, arrays: &[&[i64]], table: &mut [isize]) -> Result<()> {
    cpu.try_for_each(Chunks::new(table, ENTRIES), |task, entries| {
        picks.resolve(arrays, task * ENTRIES, entries)
    })
}

/// Fills `target` with the picked elements of `size` bytes, in row-major order.
pub fn gather(cpu: &Cpu, size: usize, source: &[u8], picks: &Picks, table: &[isize], target: &mut [u8]) {
    let long_rows = picks.step() == 1 && picks.lone_block().is_some_and(|block| block * size >= 1024);
    let streams = long_rows && target.len() >= stream::WORTH_BYTES;
    cpu.for_each(Chunks::new(target, TASK), |task, mut target| {
        let first = task * (TASK / size);
        if !streams {
            return picks.read(size, source, table, first, target);
        }
        picks.walk(table, first..first + target.len() / size, |base, offsets, len| {
            for &offset in offsets {
                let row = target.split_off_mut(..len * size).expect("the walk covers the target exactly");
                stream::copy(&source[base.wrapping_add_signed(offset) * size..][..len * size], row);
            }
        });
    });
}

/// Whether the table of `picks` would be so large beside the result that [`gather_directly`] is faster.
pub fn prefers_no_table(picks: &Picks, size: usize) -> bool {
    picks.table_len() > ENTRIES && picks.lone_block().is_some_and(|block| block * size <= 128)
}

/// [Resolves](resolve) and [gathers](gather) at once, with each part of the table on the stack.
///
/// # Panics
/// Unless the picks are a [lone block](Picks::lone_block) for each entry.
pub fn gather_directly(
    cpu: &Cpu,
    size: usize,
    source: &[u8],
    picks: &Picks,
    arrays: &[&[i64]],
    target: &mut [u8],
) -> Result<()> {
    const PARTS: usize = 4;
    let width = size * picks.lone_block().expect("the table can be taken in parts");
    cpu.try_for_each(Chunks::new(target, PARTS * ENTRIES * width), |task, target| {
        let mut table = [0; ENTRIES];
        for (part, target) in (PARTS * task..).zip(target.chunks_mut(ENTRIES * width)) {
            let table = &mut table[..target.len() / width];
            picks.resolve(arrays, part * ENTRIES, table)?;
            picks.read(size, source, table, 0, target);
        }
        Ok(())
    })
}
