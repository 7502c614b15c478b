//! Products over any axes, which `dot`, `tensordot` and `einsum` come down to.

use nd4r_indexing::{Dims, Layout, Shape, element_count, resolve_axes};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{MatMul, epilogue::step_of};
use crate::{Binding, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, ensure};

/// Multiplies two inputs and sums over pairs of their axes.
///
/// The output has the batch axes, then the other axes of the left input, then those of the right. It is a
/// [`MatMul`] of views, and copies an input only if its axes cannot be merged where they lie.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contract {
    /// Pairs of a left and a right axis that run in step and stay.
    pub batch: Dims<[isize; 2]>,
    /// Pairs that run in step and are summed over.
    pub summed: Dims<[isize; 2]>,
    /// Whether an axis of size 1 may be paired with a longer one.
    pub broadcast: bool,
}

/// One input, with its axes in the order of a product's.
struct Side {
    /// The batch axes, then those of the rows, then those of the columns.
    order: Dims<usize>,
    /// The sizes in that order, after broadcasting.
    sizes: Shape,
    /// Where the axes of the rows and of the columns start.
    starts: [usize; 2],
}

impl Side {
    fn arrange(&self, layout: &Layout) -> Result<Layout> {
        Ok(layout.permute(&self.order)?.broadcast_to(&self.sizes)?)
    }

    /// An arranged layout as a batch of matrices, unless that takes a copy.
    fn matrices(&self, arranged: &Layout) -> Result<Option<Layout>> {
        let [rows, columns] = self.starts;
        let mut shape = Shape::from_slice(&self.sizes[..rows]);
        shape
            .extend([&self.sizes[rows..columns], &self.sizes[columns..]].map(|sizes| sizes.iter().product()));
        Ok(arranged.reshape(&shape)?)
    }
}

/// The same bytes under other layouts.
fn seen_as<'a>(inputs: &[Fact<'_>], layouts: &'a [Layout; 2]) -> [Fact<'a>; 2] {
    [0, 1].map(|input| Fact { dtype: inputs[input].dtype, layout: &layouts[input], value: None })
}

impl Contract {
    fn sides(&self, inputs: &[Fact<'_>]) -> Result<[Side; 2]> {
        let (shapes, batch) = ([inputs[0].shape(), inputs[1].shape()], self.batch.len());
        let paired = |side: usize| {
            let axes: Dims<isize> = self.batch.iter().chain(&self.summed).map(|pair| pair[side]).collect();
            resolve_axes(&axes, shapes[side].len())
        };
        let (paired, mut common) = ([paired(0)?, paired(1)?], Shape::new());
        for (&left_axis, &right_axis) in paired[0].iter().zip(&paired[1]) {
            let (left, right) = (shapes[0][left_axis], shapes[1][right_axis]);
            ensure!(
                left == right || self.broadcast && (left == 1 || right == 1),
                "cannot multiply axis {left_axis} of {:?} by axis {right_axis} of {:?}: the sizes {left} and {right} differ",
                shapes[0],
                shapes[1]
            );
            common.push(if left == 1 { right } else { left });
        }
        Ok([0, 1].map(|side| {
            let free = (0..shapes[side].len()).filter(|axis| !paired[side].contains(axis));
            let free: Dims<_> = free.map(|axis| (axis, shapes[side][axis])).collect();
            let mut axes: Dims<_> = paired[side].iter().copied().zip(common.iter().copied()).collect();
            axes.insert_from_slice(if side == 0 { batch } else { axes.len() }, &free);
            let (order, sizes) = axes.into_iter().unzip();
            Side { order, sizes, starts: [batch, if side == 0 { batch + free.len() } else { common.len() }] }
        }))
    }
}

impl Op for Contract {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        MatMul::default().types(inputs)
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let [left, right] = self.sides(inputs)?;
        let shape = [&left.sizes[..left.starts[1]], &right.sizes[right.starts[1]..]].concat();
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let sides = self.sides(inputs)?;
        let arranged = [sides[0].arrange(inputs[0].layout)?, sides[1].arrange(inputs[1].layout)?];
        let inputs = seen_as(inputs, &arranged);
        let mut staging = Staging::new(&inputs, context);
        for (input, side) in sides.iter().enumerate() {
            if side.matrices(&arranged[input])?.is_none() {
                staging = staging.contiguous(input);
            }
        }
        staging.bind(|inputs| {
            let matrices = |input: usize| -> Result<Layout> {
                Ok(sides[input].matrices(inputs[input].layout)?.expect("dense axes merge"))
            };
            let layouts = [matrices(0)?, matrices(1)?];
            let (facts, product) = (seen_as(inputs, &layouts), MatMul::default());
            let step = step_of(product.bind(&facts, product.infer(&facts)?.shapes(), context)?)?;
            Ok(Step { layouts: [Layout::contiguous(&shapes[0])?].into(), ..step })
        })
    }
}
