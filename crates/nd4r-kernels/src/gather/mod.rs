//! Reads and writes the elements that indices or masks pick.

mod mask;
mod scatter;

pub use mask::Mask;
use nd4r_indexing::{Picks, Result};
pub use scatter::{Combine, scatter};

use crate::{Chunks, Cpu};

/// The bytes that one task writes.
const TASK: usize = 32 << 10;

/// Fills the table of `picks`.
pub fn resolve(cpu: &Cpu, picks: &Picks, arrays: &[&[i64]], table: &mut [isize]) -> Result<()> {
    const ENTRIES: usize = 2048;
    cpu.try_for_each(Chunks::new(table, ENTRIES), |task, entries| {
        picks.resolve(arrays, task * ENTRIES, entries)
    })
}

/// Fills `target` with the picked elements of `size` bytes, in row-major order.
pub fn gather(cpu: &Cpu, size: usize, source: &[u8], picks: &Picks, table: &[isize], target: &mut [u8]) {
    cpu.for_each(Chunks::new(target, TASK), |task, target| {
        picks.read(size, source, table, task * (TASK / size), target);
    });
}
