//! The matrix product, as NumPy's `matmul` defines it.

use std::sync::Arc;

use nd4r_indexing::{Layout, Shape, broadcast_shapes, element_count};
use nd4r_kernels::gemm::{self, Axes, Matrix, Product, Right};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{Epilogue, Fused, Output, PrunedMatMul, prepare_weights};
use crate::{
    Binding, Context, Fact, Inferred, Op, PerOutput, Prepared, Result, Staging, Step, View, cost::Work,
    ensure, invalid,
};

/// Multiplies the matrices in the last two axes of two inputs, whose other axes broadcast.
///
/// A vector counts as a row on the left and as a column on the right, and that axis is left out of the result.
/// Integers wrap, and booleans use "and" and "or". The addends of the epilogue follow the two operands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MatMul {
    /// What is done to the product.
    pub epilogue: Epilogue,
}

/// What [`MatMul`] is prepared into when its right operand is a constant matrix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackedMatMul {
    /// The shape of the right operand before it was packed.
    pub shape: [usize; 2],
    /// What is done to the product.
    pub epilogue: Epilogue,
}

/// The shape of the product of operands with these shapes.
///
/// ```
/// use nd4r_ops::contraction::matmul_shape;
///
/// assert_eq!(matmul_shape(&[5, 1, 2, 3], &[4, 3, 7])?[..], [5, 4, 2, 7]);
/// assert_eq!(matmul_shape(&[2, 3], &[3])?[..], [2]);
/// # Ok::<(), nd4r_ops::Error>(())
/// ```
#[inline]
pub fn matmul_shape(left: &[usize], right: &[usize]) -> Result<Shape> {
    let refuse = |cause: String| invalid!("cannot multiply {left:?} by {right:?}: {cause}");
    let ([left_batch, rows, left_inner], [right_batch, right_inner, columns]) = (parts(left), parts(right));
    // A vector is all depth, on either side.
    let (right_inner, columns) =
        if right.len() == 1 { (columns, right_inner) } else { (right_inner, columns) };
    match (left_inner, right_inner) {
        ([left], [right]) if left == right => {}
        ([left], [right]) => return Err(refuse(format!("the inner sizes {left} and {right} differ"))),
        _ => return Err(refuse("each operand needs at least one axis".to_owned())),
    }
    let mut shape = broadcast_shapes(left_batch, right_batch).map_err(|_| {
        refuse(format!("the batch sizes {left_batch:?} and {right_batch:?} do not broadcast"))
    })?;
    shape.extend_from_slice(rows);
    shape.extend_from_slice(columns);
    Ok(shape)
}

/// The leading axes, the last but one and the last, as far as they exist.
#[inline]
fn parts(shape: &[usize]) -> [&[usize]; 3] {
    let (rest, last) = shape.split_at(shape.len().saturating_sub(1));
    let (batch, middle) = rest.split_at(rest.len().saturating_sub(1));
    [batch, middle, last]
}

impl Op for MatMul {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        self.epilogue.types(inputs, 2, false)
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        self.epilogue.infer(matmul_shape(inputs[0].shape(), inputs[1].shape())?, inputs)
    }

    fn prepare(
        &self,
        constants: &[Option<View<'_>>],
        hints: &[Option<&[usize]>],
        context: &Context,
    ) -> Result<Option<Prepared>> {
        for (input, other) in [(1, 0), (0, 1)] {
            if let Some(weights) = constants[input]
                && let pruned @ Some(_) = PrunedMatMul::prepare_if_faster(
                    input == 0,
                    weights,
                    hints[other],
                    &self.epilogue,
                    context,
                )?
            {
                return Ok(pruned);
            }
        }
        let Some(weights) = constants[1].filter(|weights| !weights.dtype.is_complex()) else {
            return Ok(None);
        };
        let &[depth @ (1..), columns @ (2..)] = weights.shape() else { return Ok(None) };
        let bytes = gemm::packed_bytes(weights.dtype.computed_as(), 1, depth, columns);
        let packed = prepare_weights(weights, bytes, context, |cpu, weights, target| {
            gemm::pack(cpu, weights.dtype, &Matrix::of(weights.layout, 1, 0), weights.bytes, target);
            true
        })?;
        let op = Arc::new(PackedMatMul { shape: [depth, columns], epilogue: self.epilogue.clone() });
        Ok(packed.map(|packed| Prepared { op, packed: vec![packed] }))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        bind(&self.epilogue, None, inputs, shapes, context)
    }

    fn label(&self) -> String {
        self.epilogue.label("MatMul")
    }
}

impl Op for PackedMatMul {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        self.epilogue.types(inputs, 2, true)
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        element_count(&self.shape)?;
        let dtype = inputs[1].dtype;
        let expected = [gemm::packed_bytes(dtype, 1, self.shape[0], self.shape[1]) / dtype.size()];
        let found = inputs[1].shape();
        ensure!(found == expected, "expected packed weights of shape {expected:?}, found {found:?}");
        self.epilogue.infer(matmul_shape(inputs[0].shape(), &self.shape)?, inputs)
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        bind(&self.epilogue, Some(&self.shape), inputs, shapes, context)
    }

    fn label(&self) -> String {
        self.epilogue.label("MatMul")
    }
}

fn bind(
    epilogue: &Epilogue,
    packed: Option<&[usize; 2]>,
    inputs: &[Fact<'_>],
    shapes: &[Shape],
    context: &Context,
) -> Result<Binding> {
    let (left, right) = (inputs[0].layout, packed.map_or(inputs[1].shape(), |shape| shape));
    let own_shape;
    let shape = if epilogue.addends == 0 {
        &shapes[0]
    } else {
        own_shape = matmul_shape(left.shape(), right)?;
        &own_shape
    };
    let columns = if right.len() == 1 { 1 } else { right[right.len() - 1] };
    let output = Output { shape, order: None, row_axis: (columns > 1).then(|| shape.len() - 1) };
    epilogue.bind(inputs, shapes, context, output, |fused| {
        let (dtype, wide) = (inputs[0].dtype, inputs[0].dtype.computed_as());
        let mut staging = Staging::new(inputs, context).cast(0, wide).cast(1, wide).narrow(0, wide, dtype);
        // A copy along the depth pays if each element is used a few times, or if no other axis can fill the lanes.
        let (depth, step) = left.axes().next_back().expect("the operands have axes");
        // An inner product of floats is the exception: it reads its terms where they lie, unless they repeat.
        let moves = step != 0 && inputs[1].layout.strides() != [0];
        let inner = wide.is_float() && left.len() == depth && right.len() == 1 && moves;
        let worth_copies = !inner && depth > 1 && left.len().saturating_mul(columns) > 1 << 13;
        if worth_copies && step != 1 && (columns > 1 || left.len() == depth) {
            staging = staging.contiguous(0);
        }
        if packed.is_some() || worth_copies && right.len() == 1 {
            staging = staging.contiguous(1);
        }
        staging.bind(|inputs| step_for(inputs, packed.map(|shape| shape[1]), shape, fused, context))
    })
}

#[inline]
fn step_for(
    inputs: &[Fact<'_>],
    packed_columns: Option<usize>,
    shape: &Shape,
    fused: Fused,
    context: &Context,
) -> Result<Step> {
    let (dtype, left, right) = (inputs[0].dtype, inputs[0].layout, inputs[1].layout);
    let matrix_axes =
        usize::from(left.rank() > 1) + usize::from(right.rank() > 1 || packed_columns.is_some());
    let (batch, outputs) = (&shape[..shape.len() - matrix_axes], element_count(shape)?);
    let mut a = operand(left, batch, 1);
    // With one matrix on the right, all batches on the left are just more rows.
    let all_rows = || left.axes().take(left.rank() - 1).collect::<Axes>();
    let (b, swapped) = if let Some(columns) = packed_columns {
        (a.batches, a.outer) = (Axes::default(), all_rows());
        (Right::Packed { columns }, false)
    } else {
        let mut b = operand(right, batch, 2);
        // A single column of results lies as a row does, and a row fills the lanes.
        let swapped = b.outer.count() == 1;
        if !batch.is_empty() && right.shape().iter().rev().skip(2).all(|&size| size == 1) {
            let rows = all_rows();
            if !swapped || rows.step().is_some() {
                (a.batches, a.outer, b.batches) = (Axes::default(), rows, Axes::default());
            }
        }
        if swapped {
            std::mem::swap(&mut a, &mut b);
        }
        (Right::Strided(b), swapped)
    };
    let columns = match &b {
        Right::Packed { columns } => *columns,
        Right::Strided(b) => b.outer.count(),
    };
    let sizes = [a.batches.count(), a.outer.count(), a.depth.count(), columns];
    let work = fused.work(Work::product(dtype, sizes, packed_columns.is_some()), dtype, outputs);
    let product = Product::new(context.cpu_for_work(&work), dtype, a, b);
    let scratch = product.scratch(fused.scratch());
    let step = fused.step(shape, scratch, move |left, right, out, epilogue, scratch| {
        let (a, b) = if swapped { (right, left) } else { (left, right) };
        product.run(a, b, out, epilogue, scratch);
    });
    Ok(step?.with_work(work))
}

/// An operand broadcast to `batch`. Its depth is the axis that lies `from_end` from the end.
#[inline]
fn operand(layout: &Layout, batch: &[usize], from_end: usize) -> Matrix {
    let (rank, start) = (layout.rank(), layout.offset());
    let mut matrix = match rank {
        1 => Matrix { start, depth: layout.axes().collect(), ..Matrix::default() },
        _ => Matrix::of(layout, rank + from_end - 3, rank - from_end),
    };
    for (place, &size) in batch.iter().enumerate() {
        let own = (place + rank).checked_sub(batch.len() + 2).filter(|&axis| layout.shape()[axis] == size);
        matrix.batches.push(size, own.map_or(0, |axis| layout.strides()[axis]));
    }
    matrix
}
