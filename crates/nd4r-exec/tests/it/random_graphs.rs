//! Random nested programs give the same answers compiled as they do run eagerly under Rust's own control flow.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_graph::{Builder, Cycle, Dim, Limits, Result, Value};

use crate::support::{Test, expect, int, ints};

/// The kinds of value. All are `int64`, so that every answer is exact.
const NUMBER: usize = 0;
const VECTOR: usize = 1;
const MATRIX: usize = 2;
/// A vector whose length changes.
const GROWING: usize = 3;

/// The values in scope, by kind.
type Pool<T> = [Vec<T>; 4];
type Body<'a, T> = &'a dyn Fn(T, Vec<T>) -> Result<(Vec<T>, T, T)>;

trait Flow: Tensor {
    fn branch(&self, side: &dyn Fn(bool) -> Result<Vec<Self>>) -> Result<Vec<Self>>;

    /// Runs at most `self` cycles. The body gives the carried values, a vector to stack, and whether to go on.
    fn repeat(&self, first: Vec<Self>, body: Body<'_, Self>) -> Result<Vec<Self>>;
}

impl Flow for Array {
    fn branch(&self, side: &dyn Fn(bool) -> Result<Vec<Self>>) -> Result<Vec<Self>> {
        side(self.item()?)
    }

    fn repeat(&self, mut carried: Vec<Self>, body: Body<'_, Self>) -> Result<Vec<Self>> {
        let mut rows = Vec::new();
        for cycle in 0..self.item()? {
            let (next, row, again) = body(int(cycle), carried)?;
            carried = next;
            rows.extend(row.to_vec::<i64>()?);
            if !again.item::<bool>()? {
                break;
            }
        }
        carried.push(ints(&rows, &[rows.len() / 3, 3]));
        Ok(carried)
    }
}

impl Flow for Value {
    fn branch(&self, side: &dyn Fn(bool) -> Result<Vec<Self>>) -> Result<Vec<Self>> {
        self.builder().branch_many(self, || side(true), || side(false))
    }

    fn repeat(&self, first: Vec<Self>, body: Body<'_, Self>) -> Result<Vec<Self>> {
        self.builder().general_loop(
            "",
            Limits { count: Some(self.clone()), enter: None },
            &first,
            |counter, now| {
                let (carried, row, again) = body(counter, now)?;
                Ok(Cycle {
                    carried,
                    stacked: vec![row],
                    again: Some(again),
                    empty_rows: vec![[3][..].into()],
                })
            },
        )
    }
}

/// A region draws from its own copy, so that it makes the same choices however often it runs.
#[derive(Clone, Copy)]
struct Dice(u64);

impl Dice {
    fn roll(&mut self, sides: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % sides
    }

    fn fork(&mut self) -> Self {
        Self(self.roll(1 << 30) as u64)
    }

    /// Mostly a recent value, so that chains form.
    fn pick<T: Clone>(&mut self, pool: &Pool<T>, kind: usize) -> T {
        let reach = if self.roll(3) == 0 { pool[kind].len() } else { pool[kind].len().min(2) };
        pool[kind][pool[kind].len() - 1 - self.roll(reach)].clone()
    }
}

fn region<T: Flow>(dice: &mut Dice, mut pool: Pool<T>, depth: usize) -> Result<Pool<T>> {
    for _ in 0..2 + dice.roll(7) {
        let [number, vector, matrix, growing] =
            [NUMBER, VECTOR, MATRIX, GROWING].map(|kind| dice.pick(&pool, kind));
        let (kind, smaller) = (dice.roll(3), dice.roll(3));
        let (a, b) = (dice.pick(&pool, kind), dice.pick(&pool, smaller.min(kind)));
        let (kind, value) = match dice.roll(if depth == 0 { 16 } else { 21 }) {
            0 | 1 => (kind, a.try_add(b)?),
            2 => (kind, b.try_sub(a)?),
            3 => (kind, a.try_mul(b)?.try_rem(1009)?),
            4 => (kind, a.less(&b)?.if_else(a.trunc_divide(4)?, b)?),
            5 => (NUMBER, a.try_mul(&a)?.sum(..)?),
            6 => (VECTOR, matrix.take(number.try_rem(3)?, dice.roll(2) as isize)?),
            7 => (NUMBER, growing.take(number.try_rem(growing.size_of()?)?, 0)?),
            8 => (MATRIX, matrix.transpose()?),
            9 => (VECTOR, vector.flip(0)?),
            10 => (VECTOR, vector.matmul(matrix)?.try_add(dice.pick(&pool, VECTOR))?.maximum(-9)?),
            11 => (GROWING, concat([&growing.narrow(0, 0, 5)?, &vector], 0)?),
            12 => (GROWING, concat([&growing.compress(growing.greater(0)?, 0)?, &number.reshape(1)?], 0)?),
            13 => (MATRIX, vector.broadcast_to([3, 3])?),
            14 => (
                VECTOR,
                vector.put_along_axis(
                    number.try_rem(3)?.reshape(1)?,
                    dice.pick(&pool, NUMBER),
                    0,
                    Combine::Add,
                )?,
            ),
            15 => (GROWING, growing.try_add(number)?.reshape_like(&growing)?),
            choice => {
                let kinds: Vec<_> = (0..1 + dice.roll(4)).map(|_| dice.roll(4)).collect();
                let results = if choice < 18 {
                    branch(dice, &pool, &kinds, &number, depth)
                } else {
                    repeat(dice, &pool, &kinds, &number, depth)
                }?;
                kinds
                    .into_iter()
                    .chain([VECTOR])
                    .zip(results)
                    .for_each(|(kind, value)| pool[kind].push(value));
                continue;
            }
        };
        pool[kind].push(value);
    }
    Ok(pool)
}

fn branch<T: Flow>(
    dice: &mut Dice,
    pool: &Pool<T>,
    kinds: &[usize],
    number: &T,
    depth: usize,
) -> Result<Vec<T>> {
    let sides = [dice.fork(), dice.fork()];
    number.try_rem(2)?.equal(0)?.branch(&|side| {
        let mut dice = sides[usize::from(side)];
        let pool = region(&mut dice, pool.clone(), depth - 1)?;
        Ok(kinds.iter().map(|&kind| dice.pick(&pool, kind)).collect())
    })
}

fn repeat<T: Flow>(
    dice: &mut Dice,
    pool: &Pool<T>,
    kinds: &[usize],
    number: &T,
    depth: usize,
) -> Result<Vec<T>> {
    let (first, inner) = (kinds.iter().map(|&kind| dice.pick(pool, kind)).collect(), dice.fork());
    let mut results = Flow::repeat(&number.try_rem(5)?, first, &|counter, carried| {
        let (mut dice, mut pool) = (inner, pool.clone());
        [NUMBER]
            .iter()
            .chain(kinds)
            .zip([counter].into_iter().chain(carried))
            .for_each(|(&kind, value)| pool[kind].push(value));
        let pool = region(&mut dice, pool, depth - 1)?;
        let next = kinds.iter().map(|&kind| dice.pick(&pool, kind)).collect();
        Ok((next, dice.pick(&pool, VECTOR), dice.pick(&pool, NUMBER).try_rem(7)?.not_equal(0)?))
    })?;
    let stacked = results.pop().expect("one output is stacked");
    results.push(stacked.cumsum(0)?.sum(0)?);
    Ok(results)
}

fn program<T: Flow>(seed: u64, inputs: &[T]) -> Result<Vec<T>> {
    let pool = region(&mut Dice(seed), std::array::from_fn(|kind| vec![inputs[kind].clone()]), 3)?;
    Ok(pool.iter().flat_map(|values| values.iter().rev().take(2)).cloned().collect())
}

#[test]
fn compiled_programs_agree_with_eager_evaluation() -> Test {
    let inputs = [
        int(4),
        ints(&[3, -1, 7], &[3]),
        ints(&[2, 0, -5, 1, 9, 4, -3, 8, 6], &[3, 3]),
        ints(&[1, -2], &[2]),
    ];
    // A device compiles shaders for most of them.
    for seed in 0..if crate::options().device.is_some() { 50 } else { 400 } {
        let builder = Builder::new();
        let declare = |(kind, array): (usize, &Array)| {
            let dims =
                array.shape().iter().map(|size| if seed % 2 == 0 { Dim::from(size) } else { Dim::named("") });
            builder.input(&kind.to_string(), DType::I64, dims)
        };
        let outputs = program(seed, &inputs.iter().enumerate().map(declare).collect::<Result<Vec<_>>>()?)?;
        let graph = builder.finish(outputs.into_iter().map(|output| (format!("seed {seed}"), output)))?;
        expect(&graph, &inputs, &program(seed, &inputs)?)?;
    }
    Ok(())
}
