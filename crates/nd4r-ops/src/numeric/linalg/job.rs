//! Hands each matrix of a stack to its routine, with a workspace.

use std::sync::{Mutex, PoisonError};

use faer::{
    MatRef,
    dyn_stack::{MemBuffer, MemStack, StackReq},
};
use nd4r_indexing::{Dims, Layout, Shape, element_count};
use nd4r_memory::budget;
use nd4r_types::DType;
use smallvec::SmallVec;

use super::{Linalg, Sizes, elimination, matrix::Field, orthogonal, spectral};
use crate::{Chunks, Context, Fact, Result, Step, cost::Work, elements, invalid};

/// One problem of a stack.
pub(super) struct Job<'a, T> {
    pub(super) a: MatRef<'a, T>,
    /// The right-hand side, which has no columns if the routine takes none.
    pub(super) b: MatRef<'a, T>,
    /// This problem's share of each output, or no bytes.
    pub(super) outputs: [&'a mut [u8]; 4],
    pub(super) stack: &'a mut MemStack,
}

/// On failure, what is wrong with the matrix, in words that follow "the matrix".
pub(super) type Outcome = Result<(), &'static str>;

pub(super) fn step<T: Field>(
    op: Linalg,
    inputs: &[Fact<'_>],
    shapes: &[Shape],
    context: &Context,
) -> Result<Step> {
    let (stack, sizes @ Sizes { rows, columns, sides }) = op.problem(inputs)?;
    let count = element_count(&stack)?;
    if shapes.iter().all(|shape| shape.contains(&0)) {
        return Step::new(shapes, |_| Ok(()));
    }
    let share =
        |(shape, dtype): (&Shape, DType)| shape[stack.len()..].iter().product::<usize>() * dtype.size();
    let shares: Dims<usize> = shapes.iter().zip(op.outputs(T::DTYPE)).map(share).collect();
    let places = |input: &Fact<'_>| {
        Ok(Layout::contiguous(&input.shape()[..input.rank().saturating_sub(2)])?
            .broadcast_to(&stack)?
            .coalesced())
    };
    let places = inputs.iter().map(places).collect::<Result<SmallVec<[Layout; 2]>>>()?;

    let nanos = (rows * columns).saturating_mul(sizes.least() + sides + 32) / 4 + 100;
    let work = Work::compute(nanos.saturating_mul(count), 0);
    let work = if count > 1 { work } else { work.serial() };
    let (cpu, per_task) = (context.cpu_for_work(&work).clone(), 4000usize.div_ceil(nanos));
    let workspaces = Workspaces::new(workspace::<T>(op, sizes), cpu.threads().min(count))?;
    let step = Step::new(shapes, move |call| {
        let tasks: SmallVec<[_; 4]> = call
            .outputs
            .iter_mut()
            .zip(&shares)
            .map(|(output, share)| Chunks::new(output, per_task * share))
            .collect();
        let input = |input: usize, index: usize, columns: usize| {
            let Some(places) = places.get(input) else { return MatRef::from_row_major_slice(&[], rows, 0) };
            let (place, _) = places.runs(index..index + 1).next().expect("the index is in the stack");
            let all = elements::<T>(call.inputs[input].bytes);
            MatRef::from_row_major_slice(&all[place * rows * columns..][..rows * columns], rows, columns)
        };
        cpu.try_for_each(tasks, |task, mut outputs| {
            workspaces.lend(|workspace| {
                (task * per_task..count).take(per_task).try_for_each(|index| {
                    let mut own = outputs
                        .iter_mut()
                        .zip(&shares)
                        .flat_map(|(rest, &share)| rest.split_off_mut(..share));
                    let outputs = std::array::from_fn(|_| own.next().unwrap_or_default());
                    let job = Job {
                        a: input(0, index, columns),
                        b: input(1, index, sides),
                        outputs,
                        stack: workspace,
                    };
                    run(op, job).map_err(|fault| invalid!("the matrix{} {fault}", position(index, &stack)))
                })
            })
        })
    });
    Ok(step?.with_work(work))
}

fn run<T: Field>(op: Linalg, job: Job<'_, T>) -> Outcome {
    match op {
        Linalg::Solve => elimination::solve(job, false),
        Linalg::Inverse => elimination::solve(job, true),
        Linalg::Determinant | Linalg::LogDeterminant => {
            elimination::determinant(job, op == Linalg::LogDeterminant)
        }
        Linalg::Cholesky => elimination::cholesky(job),
        Linalg::Lu => elimination::lu(job),
        Linalg::Qr(basis) => orthogonal::qr(job, basis),
        Linalg::LeastSquares { cutoff } => orthogonal::least_squares(job, cutoff),
        Linalg::Svd(basis) => spectral::svd(job, basis),
        Linalg::Eigh { vectors } => spectral::eigh(job, vectors),
    }
}

fn workspace<T: Field>(op: Linalg, sizes: Sizes) -> StackReq {
    match op {
        Linalg::Qr(basis) => orthogonal::qr_workspace::<T>(sizes, basis),
        Linalg::LeastSquares { .. } => orthogonal::least_squares_workspace::<T>(sizes),
        Linalg::Svd(basis) => spectral::svd_workspace::<T>(sizes, basis),
        Linalg::Eigh { vectors } => spectral::eigh_workspace::<T>(sizes.rows, vectors),
        Linalg::Inverse => elimination::workspace::<T>(Sizes { sides: sizes.rows, ..sizes }),
        _ => elimination::workspace::<T>(sizes),
    }
}

fn position(mut index: usize, stack: &[usize]) -> String {
    let mut position = Shape::from_slice(stack);
    position.iter_mut().rev().for_each(|size| (*size, index) = (index % *size, index / *size));
    if stack.is_empty() { String::new() } else { format!(" at position {position:?}") }
}

/// `faer` may leave its workspace uninitialised, so a step's scratch bytes cannot serve. Instead a step owns
/// one for each thread.
struct Workspaces {
    size: StackReq,
    idle: Mutex<SmallVec<[MemBuffer; 2]>>,
}

impl Workspaces {
    fn new(size: StackReq, threads: usize) -> Result<Self> {
        budget::check(size.layout().map_or(usize::MAX, |layout| layout.size().saturating_mul(threads)))?;
        let idle = (0..threads).map(|_| Self::allocate(size)).collect::<Result<_>>()?;
        Ok(Self { size, idle: Mutex::new(idle) })
    }

    fn allocate(size: StackReq) -> Result<MemBuffer> {
        MemBuffer::try_new(size).map_err(|_| nd4r_memory::Error::Refused(size.size_bytes()).into())
    }

    fn lend(&self, task: impl FnOnce(&mut MemStack) -> Result<()>) -> Result<()> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let found = idle().pop();
        let mut buffer = found.map_or_else(|| Self::allocate(self.size), Ok)?;
        let outcome = task(MemStack::new(&mut buffer));
        idle().push(buffer);
        outcome
    }
}
