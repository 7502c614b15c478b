//! Singular values and the eigenvalues of Hermitian matrices.

use faer::{
    MatMut, MatRef, Par,
    dyn_stack::{MemStack, StackReq},
    linalg::{
        evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch},
        svd::{self, ComputeSvdVectors},
        temp_mat_scratch,
    },
    reborrow::ReborrowMut,
};

use super::{
    Basis, Sizes,
    job::{Job, Outcome},
    matrix::{Field, balance, load, lower_part, write},
};

const NO_CONVERGENCE: &str = "makes the iteration fail to converge";

pub(super) fn svd_workspace<T: Field>(sizes @ Sizes { rows, columns, .. }: Sizes, basis: Basis) -> StackReq {
    let vectors = match basis {
        Basis::Omitted => ComputeSvdVectors::No,
        Basis::Reduced => ComputeSvdVectors::Thin,
        Basis::Complete => ComputeSvdVectors::Full,
    };
    let [left, right] = vector_counts(sizes, basis);
    StackReq::all_of(&[
        temp_mat_scratch::<T>(rows, columns),
        temp_mat_scratch::<T>(rows, left),
        temp_mat_scratch::<T>(columns, right),
        temp_mat_scratch::<T>(sizes.least(), 1),
        svd::svd_scratch::<T>(rows, columns, vectors, vectors, Par::Seq, Default::default()),
    ])
}

fn vector_counts(sizes: Sizes, basis: Basis) -> [usize; 2] {
    [sizes.rows, sizes.columns].map(|all| if basis == Basis::Omitted { 0 } else { basis.count(all, sizes) })
}

pub(super) fn svd<T: Field>(
    Job { a, outputs: [first, second, third, _], stack, .. }: Job<'_, T>,
    basis: Basis,
) -> Outcome {
    with_svd(a, basis, stack, |u, value, v, _| {
        write(if basis == Basis::Omitted { &mut *first } else { second }, 1, |index, _| value(index));
        if basis != Basis::Omitted {
            write(first, u.ncols(), |row, column| u[(row, column)]);
            write(third, v.nrows(), |row, column| v[(column, row)].conjugate());
        }
    })
}

/// Lends `then` the left vectors, the singular value at each index, and the right vectors.
pub(super) fn with_svd<T: Field, R>(
    a: MatRef<'_, T>,
    basis: Basis,
    stack: &mut MemStack,
    then: impl FnOnce(MatRef<'_, T>, &dyn Fn(usize) -> f64, MatRef<'_, T>, &mut MemStack) -> R,
) -> Result<R, &'static str> {
    let sizes @ Sizes { rows, columns, .. } = Sizes { rows: a.nrows(), columns: a.ncols(), sides: 0 };
    let [left, right] = vector_counts(sizes, basis);
    temporary!(scaled: T = [rows, columns] in stack);
    temporary!(u: T = [rows, left] in stack);
    temporary!(v: T = [columns, right] in stack);
    temporary!(values: T = [sizes.least(), 1] in stack);
    load(scaled.rb_mut(), |row, column| a[(row, column)]);
    let scale = balance(scaled.rb_mut())?;
    let [wanted_u, wanted_v] =
        [u.rb_mut(), v.rb_mut()].map(|vectors| (basis != Basis::Omitted).then_some(vectors));
    svd::svd(
        scaled.as_ref(),
        diagonal(values.rb_mut()),
        wanted_u,
        wanted_v,
        Par::Seq,
        stack,
        Default::default(),
    )
    .map_err(|_| NO_CONVERGENCE)?;
    Ok(then(u.as_ref(), &|index| values[(index, 0)].parts().re * scale, v.as_ref(), stack))
}

pub(super) fn eigh_workspace<T: Field>(size: usize, vectors: bool) -> StackReq {
    let wanted = if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    StackReq::all_of(&[
        temp_mat_scratch::<T>(size, size),
        temp_mat_scratch::<T>(size, if vectors { size } else { 0 }),
        temp_mat_scratch::<T>(size, 1),
        self_adjoint_evd_scratch::<T>(size, wanted, Par::Seq, Default::default()),
    ])
}

pub(super) fn eigh<T: Field>(
    Job { a, outputs: [first, second, ..], stack, .. }: Job<'_, T>,
    vectors: bool,
) -> Outcome {
    let size = a.nrows();
    temporary!(lower: T = [size, size] in stack);
    temporary!(basis: T = [size, if vectors { size } else { 0 }] in stack);
    temporary!(values: T = [size, 1] in stack);
    load(lower.rb_mut(), |row, column| lower_part(a, row, column));
    let scale = balance(lower.rb_mut())?;
    let wanted = vectors.then_some(basis.rb_mut());
    self_adjoint_evd(lower.as_ref(), diagonal(values.rb_mut()), wanted, Par::Seq, stack, Default::default())
        .map_err(|_| NO_CONVERGENCE)?;
    write(first, 1, |index, _| values[(index, 0)].parts().re * scale);
    write(second, size, |row, column| basis[(row, column)]);
    Ok(())
}

fn diagonal<T>(column: MatMut<'_, T>) -> faer::diag::DiagMut<'_, T> {
    column.col_mut(0).as_diagonal_mut()
}
