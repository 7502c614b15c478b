//! Buffers on the device, counted against its limit and the current budget.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use nd4r_exec::{
    Error, Result,
    device::{Memory, WORD},
};
use nd4r_memory::{Budget, ByteCount, budget::Reservation};
use wgpu::BufferUsages;

use crate::context::Context;

/// Sizes are whole vectors, so that a shader may read the last one.
pub(crate) const VECTOR: usize = 16;

pub(crate) struct Allocation {
    pub(crate) buffer: wgpu::Buffer,
    /// Never used again, unlike an address.
    pub(crate) id: u64,
    charge: Charge,
}

struct Charge {
    context: Arc<Context>,
    bytes: usize,
    _reserved: Reservation,
}

impl Allocation {
    /// Memory for tensors.
    pub(crate) fn storage(context: &Arc<Context>, len: usize) -> Result<Arc<Self>> {
        Self::new(context, len, BufferUsages::STORAGE | BufferUsages::COPY_SRC)
    }

    pub(crate) fn new(context: &Arc<Context>, len: usize, usage: BufferUsages) -> Result<Arc<Self>> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let bytes = len.max(1).checked_next_multiple_of(VECTOR).unwrap_or(usize::MAX);
        let most = usize::try_from(context.limits.max_buffer_size).unwrap_or(usize::MAX);
        if bytes > most {
            let [bytes, most] = [bytes, most].map(ByteCount);
            return Err(context.error(format_args!("cannot hold {bytes} in one buffer: its limit is {most}")));
        }
        let charge = Charge::new(context, bytes)?;
        let usage = usage | BufferUsages::COPY_DST;
        let descriptor =
            wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false };
        let buffer = context.guard(|| context.device.create_buffer(&descriptor)).map_err(|error| {
            let held = context.counts.bytes.load(Relaxed) - bytes;
            Error::Device(format!(
                "{error}, with {} held and {} asked for",
                ByteCount(held),
                ByteCount(bytes)
            ))
        })?;
        context.counts.peak_bytes.fetch_max(context.counts.bytes.load(Relaxed), Relaxed);
        Ok(Arc::new(Self { buffer, id: IDS.fetch_add(1, Relaxed), charge }))
    }

    /// The allocation behind `memory`, which must be of this device.
    pub(crate) fn of(context: &Arc<Context>, memory: &Memory) -> Result<Arc<Self>> {
        let own =
            memory.clone().downcast::<Self>().ok().filter(|it| Arc::ptr_eq(&it.charge.context, context));
        own.ok_or_else(|| context.error("cannot use an array that is on another device"))
    }

    pub(crate) fn len(&self) -> usize {
        self.charge.bytes
    }

    /// Takes effect ahead of all commands that have not been submitted. Pads the last word.
    pub(crate) fn write(&self, start: usize, bytes: &[u8]) -> Result<()> {
        let (context, (words, rest)) = (&self.charge.context, bytes.as_chunks::<WORD>());
        context.guard(|| {
            context.queue.write_buffer(&self.buffer, start as u64, words.as_flattened());
            if !rest.is_empty() {
                let mut last = [0; WORD];
                last[..rest.len()].copy_from_slice(rest);
                context.queue.write_buffer(&self.buffer, (start + words.len() * WORD) as u64, &last);
            }
        })
    }
}

/// Bind groups that are kept for later launches would otherwise keep the memory.
impl Drop for Allocation {
    fn drop(&mut self) {
        self.buffer.destroy();
    }
}

impl Charge {
    fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        let reserved = Budget::current().reserve(bytes)?;
        let limit = context.options.memory_limit.unwrap_or(usize::MAX);
        let add = |held: usize| held.checked_add(bytes).filter(|&total| total <= limit);
        context.counts.bytes.fetch_update(Relaxed, Relaxed, add).map_err(|held| {
            let [bytes, held, limit] = [bytes, held, limit].map(ByteCount);
            context.error(format_args!(
                "is out of memory: {bytes} more is needed, and {held} of the {limit} allowed is in use"
            ))
        })?;
        Ok(Self { context: context.clone(), bytes, _reserved: reserved })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.context.counts.bytes.fetch_sub(self.bytes, Relaxed);
    }
}
