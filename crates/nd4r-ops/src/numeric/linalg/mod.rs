//! Dense linear algebra on stacks of matrices, on `faer`.
//!
//! Threads share out the matrices of a stack. Each matrix is handled by one, so no result depends on them.

/// Takes a matrix of zeros from the workspace, and leaves the rest under the workspace's name.
macro_rules! temporary {
    ($name:ident: $type:ty = [$rows:expr, $columns:expr] in $stack:ident) => {
        #[allow(unused_variables, reason = "the last matrix leaves a rest that nothing takes")]
        let (mut $name, $stack) =
            faer::linalg::temp_mat_zeroed::<$type, usize, usize>($rows, $columns, $stack);
        #[allow(unused_mut, reason = "some matrices are only passed on")]
        let mut $name = faer::mat::AsMatMut::as_mat_mut(&mut $name);
    };
}

mod elimination;
mod job;
mod matrix;
mod orthogonal;
mod spectral;

use nd4r_indexing::{Shape, broadcast_shapes, element_count};
use nd4r_types::{Complex64, DType};
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use crate::{Binding, Context, Fact, Inferred, Op, PerOutput, Result, Staging, ensure};

/// A routine on the matrices in the last two axes, with the shapes and conventions of `numpy.linalg`.
///
/// As there, all arithmetic is in double precision. Results are single if every input is a float of at most
/// 32 bits or `complex64`. A matrix that the routine cannot handle is an error that gives its position.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Linalg {
    /// The `x` with `a x = b`. `b` is one vector, or a stack of matrices that broadcasts with `a`.
    Solve,
    /// The inverse.
    Inverse,
    /// The determinant.
    Determinant,
    /// The determinant's sign, and the logarithm of its magnitude.
    LogDeterminant,
    /// The lower triangular `l` with `a = l lᴴ`. Only the lower triangle of `a` is read.
    Cholesky,
    /// `rows`, a lower triangular `l` with a unit diagonal, and an upper triangular `u`, with `a = l[rows] u`.
    Lu,
    /// An orthonormal `q`, unless the basis is omitted, and an upper triangular `r` with `a = q r`.
    Qr(Basis),
    /// `u`, the falling singular values and `vᴴ`, or the values alone if the basis is omitted.
    Svd(Basis),
    /// The rising eigenvalues of a Hermitian matrix. Only its lower triangle is read.
    Eigh {
        /// Whether a second output holds the eigenvectors as columns.
        vectors: bool,
    },
    /// The shortest `x` that minimises `|a x - b|`, that minimum squared for each column of `b`, and the rank
    /// and singular values of `a`. `b` is as for [`Solve`](Self::Solve).
    LeastSquares {
        /// Singular values up to this share of the largest count as zero. The default is NumPy's: the precision
        /// of `float64` times the longer side of `a`.
        cutoff: Option<f64>,
    },
}

/// How much of an orthonormal basis a factorisation returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Basis {
    /// None of it.
    Omitted,
    /// As many vectors as the shorter side of the matrix has.
    Reduced,
    /// A square matrix.
    Complete,
}

/// The sizes of one problem.
#[derive(Clone, Copy)]
struct Sizes {
    rows: usize,
    columns: usize,
    /// The columns of the right-hand side.
    sides: usize,
}

impl Sizes {
    fn least(self) -> usize {
        self.rows.min(self.columns)
    }
}

impl Basis {
    /// The number of vectors, out of `all`.
    fn count(self, all: usize, sizes: Sizes) -> usize {
        if self == Self::Complete { all } else { sizes.least() }
    }
}

impl Linalg {
    /// The shape of the stack, and the sizes of each problem in it.
    fn problem(&self, inputs: &[Fact<'_>]) -> Result<(Shape, Sizes)> {
        let (name, a) = (self.label(), inputs[0].shape());
        let Some((stack, &[rows, columns])) = a.split_last_chunk() else {
            return Err(crate::invalid!("{name} needs a matrix or a stack of them, but found shape {a:?}"));
        };
        let any_shape = matches!(self, Self::Lu | Self::Qr(_) | Self::Svd(_) | Self::LeastSquares { .. });
        ensure!(any_shape || rows == columns, "{name} needs square matrices, but found shape {a:?}");
        let (stack, given, sides) = match inputs.get(1).map(Fact::shape) {
            None => (stack.into(), rows, 0),
            Some([]) => {
                return Err(crate::invalid!(
                    "cannot solve {a:?} for a number: expected a vector or matrices"
                ));
            }
            Some(&[given]) => (stack.into(), given, 1),
            Some(&[ref other @ .., given, sides]) => (broadcast_shapes(stack, other)?, given, sides),
        };
        ensure!(
            given == rows,
            "cannot solve {a:?} for {:?}: the row counts {rows} and {given} differ",
            inputs[1].shape()
        );
        Ok((stack, Sizes { rows, columns, sides }))
    }

    /// The output types, if the matrices among them have type `own`.
    fn outputs(&self, own: DType) -> PerOutput<DType> {
        let real = own.real();
        match self {
            Self::Solve | Self::Inverse | Self::Determinant | Self::Cholesky | Self::Qr(Basis::Omitted) => {
                smallvec![own]
            }
            Self::LogDeterminant => smallvec![own, real],
            Self::Lu => smallvec![DType::I64, own, own],
            Self::Qr(_) => smallvec![own, own],
            Self::Svd(Basis::Omitted) | Self::Eigh { vectors: false } => smallvec![real],
            Self::Svd(_) => smallvec![own, real, own],
            Self::Eigh { vectors: true } => smallvec![real, own],
            Self::LeastSquares { .. } => smallvec![own, real, DType::I64, real],
        }
    }
}

impl Op for Linalg {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let expected = 1 + usize::from(matches!(self, Self::Solve | Self::LeastSquares { .. }));
        ensure!(inputs.len() == expected, "expected {expected} inputs, found {}", inputs.len());
        let inexact = |dtype: &DType| if dtype.real().is_float() { *dtype } else { DType::F64 };
        Ok(self.outputs(inputs.iter().map(inexact).fold(DType::F32, DType::promote)))
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (stack, sizes @ Sizes { rows, columns, sides }) = self.problem(inputs)?;
        let least = sizes.least();
        let solution = &[columns, sides][..inputs.get(1).map_or(0, |b| b.rank().min(2))];
        let tails: &[&[usize]] = match *self {
            Self::Solve => &[solution],
            Self::Inverse | Self::Cholesky => &[&[rows, rows]],
            Self::Determinant => &[&[]],
            Self::LogDeterminant => &[&[], &[]],
            Self::Lu => &[&[rows], &[rows, least], &[least, columns]],
            Self::Qr(Basis::Omitted) => &[&[least, columns]],
            Self::Qr(basis) => &[&[rows, basis.count(rows, sizes)], &[basis.count(rows, sizes), columns]],
            Self::Svd(Basis::Omitted) | Self::Eigh { vectors: false } => &[&[least]],
            Self::Svd(basis) => {
                &[&[rows, basis.count(rows, sizes)], &[least], &[basis.count(columns, sizes), columns]]
            }
            Self::Eigh { vectors: true } => &[&[rows], &[rows, rows]],
            Self::LeastSquares { .. } => &[solution, &[sides], &[], &[least]],
        };
        let stacked = |tail: &&[usize]| {
            let shape: Shape = stack.iter().chain(*tail).copied().collect();
            element_count(&shape)?;
            Ok(shape)
        };
        tails.iter().map(stacked).collect::<Result<_>>().map(Inferred::Shapes)
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let given: smallvec::SmallVec<[DType; 2]> = inputs.iter().map(|input| input.dtype).collect();
        let computed = given.iter().copied().fold(DType::F64, DType::promote);
        let mut staging = Staging::new(inputs, context);
        for input in 0..inputs.len() {
            staging = staging.contiguous(input).cast(input, computed);
        }
        for (output, (from, to)) in self.outputs(computed).into_iter().zip(self.types(&given)?).enumerate() {
            staging = staging.narrow(output, from, to);
        }
        let step = if computed.is_complex() { job::step::<Complex64> } else { job::step::<f64> };
        staging.bind(|inputs| step(*self, inputs, shapes, context))
    }

    fn label(&self) -> String {
        let variant = format!("{self:?}");
        variant.chars().take_while(char::is_ascii_alphabetic).collect()
    }
}
