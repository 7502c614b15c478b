//! Masks, counted first so that each task knows where its part of the result goes.

use nd4r_indexing::{Layout, mask};

use crate::{Chunks, Cpu, split::Stretches};

/// The flags that one task reads.
const TASK: usize = 8 << 10;

/// A [`mask`] whose picks have been counted.
#[derive(Clone, Copy, Debug)]
pub struct Mask<'a> {
    cpu: &'a Cpu,
    flags: &'a [u8],
    /// The picks before each task's flags, and then the total.
    before: &'a [usize],
}

impl<'a> Mask<'a> {
    /// The length of the `tally` that [`new`](Self::new) takes for this many flags.
    pub fn tally_len(flags: usize) -> usize {
        flags.div_ceil(TASK) + 1
    }

    /// Counts the picks.
    pub fn new(cpu: &'a Cpu, flags: &'a [u8], tally: &'a mut [usize]) -> Self {
        const GROUP: usize = 16;
        tally[0] = 0;
        cpu.for_each(Chunks::new(&mut tally[1..], GROUP), |group, counts| {
            let parts = flags[group * GROUP * TASK..].chunks(TASK);
            counts.iter_mut().zip(parts).for_each(|(count, flags)| *count = mask::count(flags));
        });
        (1..tally.len()).for_each(|task| tally[task] += tally[task - 1]);
        Self { cpu, flags, before: tally }
    }

    /// The number of elements picked.
    pub fn count(&self) -> usize {
        self.before[self.before.len() - 1]
    }

    /// Fills a table with the positions of the picked elements of `layout`.
    pub fn positions(&self, layout: &Layout, table: &mut [isize]) {
        self.positions_as(layout, table, |position| position);
    }

    /// The same positions as `int64` data.
    pub fn indices(&self, layout: &Layout, indices: &mut [i64]) {
        self.positions_as(layout, indices, |position| position as i64);
    }

    fn positions_as<T: Send>(&self, layout: &Layout, target: &mut [T], convert: impl Fn(isize) -> T + Sync) {
        self.each_task(target, 1, |first, flags, mut target| {
            mask::positions(flags, layout, first, &mut |positions| {
                let slots = target.split_off_mut(..positions.len()).expect("the picks were counted");
                slots.iter_mut().zip(positions).for_each(|(slot, &position)| *slot = convert(position));
            });
        });
    }

    /// Fills `target` with the picked elements of a contiguous `source`, each of 1, 2, 4, 8 or 16 bytes.
    pub fn compress(&self, size: usize, source: &[u8], target: &mut [u8]) {
        let compress = match size {
            1 => compress::<1>,
            2 => compress::<2>,
            4 => compress::<4>,
            8 => compress::<8>,
            16 => compress::<16>,
            _ => panic!("no element has {size} bytes"),
        };
        self.each_task(target, size, |first, flags, target| {
            let source = &source[first * size..][..flags.len() * size];
            if target.len() == source.len() {
                target.copy_from_slice(source)
            } else {
                compress(flags, source, target)
            }
        });
    }

    fn each_task<T: Send>(
        &self,
        target: &mut [T],
        unit: usize,
        task: impl Fn(usize, &[u8], &mut [T]) + Sync,
    ) {
        self.cpu.for_each(Stretches::new(target, self.before, unit), |number, target| {
            if !target.is_empty() {
                task(
                    number * TASK,
                    &self.flags[number * TASK..self.flags.len().min((number + 1) * TASK)],
                    target,
                );
            }
        });
    }
}

/// Where flags are mixed, every element is written and only the picked ones are kept, so that no branch
/// depends on a single flag.
fn compress<const N: usize>(flags: &[u8], source: &[u8], target: &mut [u8]) {
    const GROUP: usize = 32;
    let (source, mut target) = (source.as_chunks::<N>().0, target.as_chunks_mut::<N>().0);
    let (mut done, groups) = (0, flags.as_chunks::<GROUP>().0.iter().zip(source.as_chunks::<GROUP>().0));
    for (flags, items) in groups {
        let Some(slots) = target.first_chunk_mut::<GROUP>() else { break };
        let mut kept = 0;
        if *flags == [1; GROUP] {
            (*slots, kept) = (*items, GROUP);
        } else if *flags != [0; GROUP] {
            for (&flag, item) in flags.iter().zip(items) {
                slots[kept % GROUP] = *item;
                kept += usize::from(flag != 0);
            }
        }
        (target, done) = (&mut target[kept..], done + GROUP);
    }
    let mut slots = target.iter_mut();
    let groups = flags[done..].chunks(GROUP).zip(source[done..].chunks(GROUP));
    for (flags, items) in groups.filter(|(flags, _)| *flags != [0; GROUP]) {
        let picked = flags.iter().zip(items).filter(|(flag, _)| **flag != 0);
        picked.zip(&mut slots).for_each(|((_, item), slot)| *slot = *item);
    }
}
