//! Reads and writes the elements that indices or masks pick.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nd4r_indexing::{Picks, Result};

use crate::{Chunks, Cpu};

/// The bytes that one task writes.
const TASK: usize = 32 << 10;

/// Fills the table of `picks`. Of several bad indices, the thread count does not decide which is reported.
pub fn resolve(cpu: &Cpu, picks: &Picks, arrays: &[&[i64]], table: &mut [isize]) -> Result<()> {
    const ENTRIES: usize = 2048;
    let failed = AtomicBool::new(false);
    cpu.for_each(Chunks::new(table, ENTRIES), |task, entries| {
        if picks.resolve(arrays, task * ENTRIES, entries).is_err() {
            failed.store(true, Relaxed);
        }
    });
    if failed.into_inner() { picks.resolve(arrays, 0, table) } else { Ok(()) }
}

/// Fills `target` with the picked elements of `size` bytes, in row-major order.
pub fn gather(cpu: &Cpu, size: usize, source: &[u8], picks: &Picks, table: &[isize], target: &mut [u8]) {
    cpu.for_each(Chunks::new(target, TASK), |task, target| {
        picks.read(size, source, table, task * (TASK / size), target);
    });
}
