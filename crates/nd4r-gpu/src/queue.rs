//! Collects a runner's commands, and submits them together when the host needs a result.

use std::{
    any::Any,
    collections::HashMap,
    mem,
    sync::{Arc, atomic::Ordering::Relaxed, mpsc},
};

use nd4r_exec::{
    Result,
    device::{Kernel, Locate, Memory, Queue, Span, WORD},
};
use nd4r_indexing::Error::IndexOutOfRange;
use wgpu::{BufferUsages, PollType, SubmissionIndex};

use crate::{
    context::Context,
    memory::{Allocation, VECTOR},
    pipeline::{Dispatch, Piece, WINDOW},
    shader::{Plan, Source, TICKET},
};

/// The parameters of one submission, which is about a thousand launches. It also carries small writes.
const RING: usize = 256 << 10;
/// A long loop is made to wait after this many launches that may fail.
const MOST_TICKETS: usize = 4096;

pub(crate) struct Recorder {
    context: Arc<Context>,
    commands: Vec<Command>,
    /// What the commands use, by id. It must live until they are submitted.
    used: HashMap<u64, Arc<Allocation>>,
    /// What goes into the ring ahead of the commands.
    staged: Vec<u8>,
    /// The latest submission, unless it has been waited for.
    in_flight: Option<SubmissionIndex>,
    /// For each launch that may fail and has not been checked: its place, and the axis and the size that it indexes.
    tickets: Vec<(Locate, [usize; 2])>,
    ring: Option<Arc<Allocation>>,
    scratch: Option<Arc<Allocation>>,
    /// The ticket of the first launch to fail, counting from 1; two words for its index; and whether these are taken.
    faults: Option<Arc<Allocation>>,
    readback: Option<Arc<Allocation>>,
}

enum Command {
    /// With the position of its parameters in the ring.
    Dispatch(Arc<Dispatch>, u32),
    Copy {
        from: Piece,
        to: (Arc<Allocation>, usize),
    },
}

impl Queue for Recorder {
    fn write(&mut self, to: &Span, bytes: &[u8]) -> Result<()> {
        let (target, range) = self.piece(to)?;
        self.context.counts.uploaded.fetch_add(bytes.len(), Relaxed);
        // A plain write would overtake the commands that still need what it replaces.
        if self.used.contains_key(&target.id) {
            if bytes.len() <= RING / 16 {
                let (ring, start) = (self.ring()?, self.stage(bytes)?);
                self.push_copy((ring, start..start + bytes.len()), target, range.start);
                return Ok(());
            }
            self.submit()?;
        }
        target.write(range.start, bytes)
    }

    fn copy(&mut self, from: &Memory, to: &Memory, len: usize) -> Result<()> {
        let [from, to] = [from, to].map(|memory| Allocation::of(&self.context, memory));
        self.push_copy((from?, 0..len), to?, 0);
        Ok(())
    }

    fn launch(
        &mut self,
        kernel: &dyn Kernel,
        inputs: &[Option<Span>],
        outputs: &[Option<Span>],
        locate: &dyn Fn() -> Locate,
    ) -> Result<()> {
        let plan: &Plan = (kernel as &dyn Any).downcast_ref().expect("the kernel is of this device");
        if let Some(indexed) = plan.indexed {
            if self.tickets.len() == MOST_TICKETS {
                self.read(&[], &mut |_, _| {})?;
            }
            self.tickets.push((locate(), indexed));
        }
        let ring = self.ring()?;
        for launch in &plan.launches {
            let pieces = launch.operands.iter().map(|operand| {
                let span = match operand.source {
                    Source::Input(input) => &inputs[input],
                    Source::Output(output) => &outputs[output],
                    Source::Scratch(ref range) => {
                        let scratch = grown(&mut self.scratch, plan.scratch, |len| {
                            Allocation::storage(&self.context, len)
                        });
                        return Ok((scratch?, range.clone()));
                    }
                    Source::Faults => return Ok((self.faults()?, 0..VECTOR)),
                };
                self.piece(span.as_ref().expect("a launch has no empty operand"))
            });
            let pieces = pieces.collect::<Result<Vec<_>>>()?;
            if launch.unless_in_place
                && (pieces[0].0.id, pieces[0].1.start) == (pieces[1].0.id, pieces[1].1.start)
            {
                continue;
            }
            let dispatch = launch.dispatch(&self.context, &ring, &pieces)?;
            let start = self.stage(bytemuck::cast_slice(&dispatch.parameters))?;
            self.staged[start + TICKET * WORD..][..WORD]
                .copy_from_slice(&(self.tickets.len() as u32).to_le_bytes());
            self.used.extend(pieces.into_iter().map(|(memory, _)| (memory.id, memory)));
            self.commands.push(Command::Dispatch(dispatch, start as u32));
        }
        Ok(())
    }

    fn read(&mut self, spans: &[Span], take: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
        let mut pieces = spans.iter().map(|span| self.piece(span)).collect::<Result<Vec<_>>>()?;
        if !self.tickets.is_empty() {
            pieces.push((self.faults()?, 0..VECTOR));
        }
        if pieces.is_empty() {
            self.submit()?;
            let last = self.in_flight.take();
            return self.wait_for(last);
        }
        let lens: Vec<_> = pieces.iter().map(|piece| piece.1.len()).collect();
        let total = lens.iter().map(|len| len.next_multiple_of(WORD)).sum::<usize>().max(WORD);
        let readback = grown(&mut self.readback, total, |len| {
            Allocation::new(&self.context, len, BufferUsages::MAP_READ)
        })?;
        let mut starts = vec![0];
        for (position, piece) in pieces.into_iter().enumerate() {
            starts.push(starts[position] + lens[position].next_multiple_of(WORD));
            self.push_copy(piece, readback.clone(), starts[position]);
        }
        let (view, tickets) = (self.map(&readback, total)?, mem::take(&mut self.tickets));
        let bytes = |position: usize| &view[starts[position]..][..lens[position]];
        (0..spans.len()).for_each(|position| take(position, bytes(position)));
        let [ticket, low, high, _] =
            if tickets.is_empty() { [0u32; 4] } else { bytemuck::pod_read_unaligned(bytes(spans.len())) };
        drop(view);
        self.context.guard(|| readback.buffer.unmap())?;
        self.context.counts.downloaded.fetch_add(lens[..spans.len()].iter().sum(), Relaxed);
        let Some((locate, [axis, size])) =
            (ticket as usize).checked_sub(1).and_then(|at| tickets.into_iter().nth(at))
        else {
            return Ok(());
        };
        self.faults = None;
        Err(locate(
            IndexOutOfRange { index: i64::from(high as i32) << 32 | i64::from(low), axis, size }.into(),
        ))
    }
}

impl Recorder {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self {
            context,
            commands: Vec::new(),
            used: HashMap::new(),
            staged: Vec::new(),
            in_flight: None,
            tickets: Vec::new(),
            ring: None,
            scratch: None,
            faults: None,
            readback: None,
        }
    }

    fn piece(&self, span: &Span) -> Result<Piece> {
        Ok((Allocation::of(&self.context, &span.memory)?, span.range.clone()))
    }

    fn ring(&mut self) -> Result<Arc<Allocation>> {
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_SRC;
        grown(&mut self.ring, RING + WINDOW, |len| Allocation::new(&self.context, len, usage))
    }

    fn faults(&mut self) -> Result<Arc<Allocation>> {
        grown(&mut self.faults, VECTOR, |len| Allocation::storage(&self.context, len))
    }

    /// Returns where in the ring the bytes will be.
    fn stage(&mut self, bytes: &[u8]) -> Result<usize> {
        if self.staged.len() + bytes.len() > RING {
            self.submit()?;
        }
        let start = self.staged.len();
        self.staged.extend_from_slice(bytes);
        self.staged.resize(self.staged.len().next_multiple_of(self.context.alignment()), 0);
        Ok(start)
    }

    fn push_copy(&mut self, from: Piece, to: Arc<Allocation>, start: usize) {
        self.used.extend([&from.0, &to].map(|memory| (memory.id, memory.clone())));
        self.commands.push(Command::Copy { from, to: (to, start) });
    }

    /// The host stays at most one submission ahead, so that a time limit takes effect and commands do not pile up.
    fn submit(&mut self) -> Result<()> {
        if self.commands.is_empty() {
            return Ok(());
        }
        if !self.staged.is_empty() {
            self.ring()?.write(0, &self.staged)?;
        }
        let submission = self.context.guard(|| self.context.queue.submit([self.encode()]))?;
        let submission = submission.ok_or_else(|| self.context.lose("it takes no more commands"))?;
        self.context.counts.submissions.fetch_add(1, Relaxed);
        self.commands.clear();
        self.staged.clear();
        self.used.clear();
        let earlier = self.in_flight.replace(submission);
        self.wait_for(earlier)
    }

    fn encode(&self) -> wgpu::CommandBuffer {
        let mut encoder = self.context.device.create_command_encoder(&Default::default());
        let dispatches =
            |a: &Command, b: &Command| matches!((a, b), (Command::Dispatch(..), Command::Dispatch(..)));
        for stretch in self.commands.chunk_by(dispatches) {
            if let [Command::Copy { from: (source, range), to: (target, start) }] = stretch {
                let [from, to, len] =
                    [range.start, *start, range.len().next_multiple_of(WORD)].map(|it| it as u64);
                encoder.copy_buffer_to_buffer(&source.buffer, from, &target.buffer, to, len);
                continue;
            }
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for command in stretch {
                let Command::Dispatch(dispatch, start) = command else { continue };
                pass.set_pipeline(&dispatch.pipeline.compute);
                pass.set_bind_group(0, &dispatch.bindings, &[*start]);
                pass.dispatch_workgroups(dispatch.grid[0], dispatch.grid[1], 1);
            }
        }
        encoder.finish()
    }

    fn wait_for(&self, submission: Option<SubmissionIndex>) -> Result<()> {
        if submission.is_none() {
            return Ok(());
        }
        let wait = PollType::Wait { submission_index: submission, timeout: None };
        let status = self.context.guard(|| self.context.device.poll(wait))?;
        status.map(drop).map_err(|error| self.context.lose(&error.to_string()))
    }

    /// Submits, waits, and gives the first `len` bytes of `readback`.
    fn map(&mut self, readback: &Allocation, len: usize) -> Result<wgpu::BufferView> {
        self.submit()?;
        let (slice, (sender, mapped)) = (readback.buffer.slice(..len as u64), mpsc::channel());
        self.context
            .guard(|| slice.map_async(wgpu::MapMode::Read, move |outcome| _ = sender.send(outcome)))?;
        let last = self.in_flight.take();
        self.wait_for(last)?;
        // Another thread that waits may be the one to call back.
        let view = mapped.recv().ok().and_then(Result::ok).and_then(|()| slice.get_mapped_range().ok());
        view.ok_or_else(|| self.context.lose("its memory cannot be mapped"))
    }
}

/// The allocation that is held, or a new one if that is too short.
fn grown(
    held: &mut Option<Arc<Allocation>>,
    len: usize,
    allocate: impl FnOnce(usize) -> Result<Arc<Allocation>>,
) -> Result<Arc<Allocation>> {
    let kept = held.take().filter(|memory| memory.len() >= len);
    Ok(held.insert(kept.map_or_else(|| allocate(len), Ok)?).clone())
}
