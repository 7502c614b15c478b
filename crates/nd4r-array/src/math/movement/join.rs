//! Functions of several tensors.

use nd4r_ops::movement::Concat;
use nd4r_types::DType;
use smallvec::SmallVec;

use super::Movement;
use crate::{
    Array, Result,
    math::{Arg, Elementwise, Math, Operand, Tensor},
};

/// Joins tensors along an axis that they have, in the type that they promote to.
pub fn concat<'a, M: Math + 'a>(parts: impl IntoIterator<Item = &'a M>, axis: isize) -> Result<M::Tensor> {
    let parts: SmallVec<[_; 4]> = parts.into_iter().map(M::arg).collect();
    let dtype = Arg::common_type(&parts);
    if parts.iter().all(|part| part.dtype() == dtype) {
        return M::Tensor::apply(Concat { axis }, &parts);
    }
    let parts = parts.into_iter().map(|part| Converted::new(part, dtype)).collect::<Result<Vec<_>>>()?;
    M::Tensor::apply(Concat { axis }, &parts.iter().map(Converted::arg).collect::<Vec<_>>())
}

/// Joins tensors of one shape along a new axis.
pub fn stack<'a, M: Math + 'a>(parts: impl IntoIterator<Item = &'a M>, axis: isize) -> Result<M::Tensor> {
    concat(&each(parts, |part| part.expand_dims(axis))?, axis)
}

/// Joins tensors along their first axis. A vector counts as one row.
pub fn vstack<'a, M: Math + 'a>(parts: impl IntoIterator<Item = &'a M>) -> Result<M::Tensor> {
    concat(&each(parts, |part| part.at_least(2))?, 0)
}

/// Joins vectors end to end, and other tensors along their second axis.
pub fn hstack<'a, M: Math + 'a>(parts: impl IntoIterator<Item = &'a M>) -> Result<M::Tensor> {
    let parts = each(parts, |part| part.at_least(1))?;
    let rank = parts.first().map_or(Ok(0), Tensor::ndim)?;
    concat(&parts, (rank > 1).into())
}

/// Which axis of a [`meshgrid`] each vector runs along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grid {
    /// NumPy's default `xy`: the first vector runs along the columns, and the second along the rows.
    Cartesian,
    /// NumPy's `ij`: each vector runs along the axis of its own number.
    Matrix,
}

/// For each vector, its coordinate at every point of the grid that they all span. The results are broadcast,
/// so they take no more memory than the vectors.
pub fn meshgrid<'a, M: Math + 'a>(
    vectors: impl IntoIterator<Item = &'a M>,
    grid: Grid,
) -> Result<Vec<M::Tensor>> {
    let vectors: Vec<_> = vectors.into_iter().collect();
    let rank = vectors.len();
    let along_its_axis = |(number, vector): (usize, &M)| {
        let axis = if grid == Grid::Cartesian && rank > 1 && number < 2 { 1 - number } else { number };
        vector.reshape((0..rank).map(|other| if other == axis { -1 } else { 1 }).collect::<Vec<i64>>())
    };
    let lines = vectors.into_iter().enumerate().map(along_its_axis).collect::<Result<Vec<_>>>()?;
    lines
        .iter()
        .map(|line| lines.iter().try_fold(line.clone(), |line, other| line.broadcast_with(other)))
        .collect()
}

fn each<'a, M: Math + 'a>(
    parts: impl IntoIterator<Item = &'a M>,
    function: impl Fn(&M) -> Result<M::Tensor>,
) -> Result<Vec<M::Tensor>> {
    parts.into_iter().map(function).collect()
}

/// An argument in the type that an op needs.
pub(in crate::math) enum Converted<'a, T> {
    Same(Arg<'a, T>),
    Tensor(T),
    Data(Array),
}

impl<'a, T: Tensor> Converted<'a, T> {
    /// An integer that does not fit is an error.
    pub(in crate::math) fn new(arg: Arg<'a, T>, dtype: DType) -> Result<Self> {
        Ok(match arg {
            Arg::Number(number) | Arg::Typed(number, _) => {
                number.check_fits(dtype)?;
                Self::Same(Arg::Typed(number, dtype))
            }
            _ if arg.dtype() == dtype => Self::Same(arg),
            Arg::Tensor(tensor) => Self::Tensor(tensor.cast(dtype)?),
            Arg::View(view) => Self::Data(view.cast(dtype)?),
        })
    }

    pub(in crate::math) fn arg(&self) -> Arg<'_, T> {
        match self {
            Self::Same(arg) => *arg,
            Self::Tensor(tensor) => Arg::Tensor(tensor),
            Self::Data(array) => array.arg(),
        }
    }
}
