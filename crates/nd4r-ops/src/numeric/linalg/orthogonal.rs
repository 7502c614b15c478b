//! The routines that rest on Householder reflections.

use faer::{
    Accum, Conj, MatMut, MatRef, Par,
    dyn_stack::{MemStack, StackReq},
    linalg::{
        householder::{
            apply_block_householder_sequence_on_the_left_in_place_with_conj as times_q,
            apply_block_householder_sequence_transpose_on_the_left_in_place_with_conj as times_q_transposed,
        },
        matmul::matmul,
        qr::no_pivoting::factor::{qr_in_place, qr_in_place_scratch, recommended_block_size},
        temp_mat_scratch,
        triangular_solve::solve_upper_triangular_in_place,
    },
    reborrow::ReborrowMut,
};

use super::{
    Basis, Sizes,
    job::{Job, Outcome},
    matrix::{Field, balance, load, write},
    spectral::{svd_workspace, with_svd},
};
use crate::elements_mut;

/// The space of [`with_reflections`], and of a matrix with `targets` columns that they are applied to.
fn reflections_workspace<T: Field>(sizes @ Sizes { rows, columns, .. }: Sizes, targets: usize) -> StackReq {
    let block = recommended_block_size::<T>(rows, columns);
    StackReq::all_of(&[
        temp_mat_scratch::<T>(rows, columns),
        temp_mat_scratch::<T>(block, sizes.least()),
        qr_in_place_scratch::<T>(rows, columns, block, Par::Seq, Default::default()),
        temp_mat_scratch::<T>(rows, targets),
        temp_mat_scratch::<T>(block, targets),
    ])
}

/// A QR factorisation of a matrix divided by `scale`.
struct Reflections<'a, T> {
    /// `r` from the diagonal up, and the reflections' vectors below it.
    packed: MatRef<'a, T>,
    factors: MatRef<'a, T>,
    scale: f64,
}

impl<T: Field> Reflections<'_, T> {
    fn vectors(&self) -> MatRef<'_, T> {
        self.packed.subcols(0, self.factors.ncols())
    }

    fn r(&self, row: usize, column: usize) -> T {
        if row <= column { self.packed[(row, column)] * T::from(self.scale) } else { T::default() }
    }
}

fn with_reflections<T: Field>(
    a: MatRef<'_, T>,
    stack: &mut MemStack,
    then: impl FnOnce(Reflections<'_, T>, &mut MemStack) -> Outcome,
) -> Outcome {
    let (rows, columns) = a.shape();
    temporary!(packed: T = [rows, columns] in stack);
    temporary!(factors: T = [recommended_block_size::<T>(rows, columns), rows.min(columns)] in stack);
    load(packed.rb_mut(), |row, column| a[(row, column)]);
    let scale = balance(packed.rb_mut())?;
    qr_in_place(packed.rb_mut(), factors.rb_mut(), Par::Seq, stack, Default::default());
    then(Reflections { packed: packed.as_ref(), factors: factors.as_ref(), scale }, stack)
}

pub(super) fn qr_workspace<T: Field>(sizes: Sizes, basis: Basis) -> StackReq {
    reflections_workspace::<T>(sizes, basis.count(sizes.rows, sizes))
}

pub(super) fn qr<T: Field>(
    Job { a, outputs: [first, second, ..], stack, .. }: Job<'_, T>,
    basis: Basis,
) -> Outcome {
    let sizes @ Sizes { rows, columns, .. } = Sizes { rows: a.nrows(), columns: a.ncols(), sides: 0 };
    with_reflections(a, stack, |reflections, stack| {
        // LAPACK's diagonal is real, so its phases move from `r` to `q`.
        let phase = |index: usize| match (index < sizes.least()).then(|| reflections.packed[(index, index)]) {
            Some(head) if head.parts().im != 0.0 => head / head.magnitude().copysign(head.parts().re),
            _ => T::from(1.0),
        };
        let r = if basis == Basis::Omitted { &mut *first } else { second };
        write(r, columns, |row, column| reflections.r(row, column));
        for (index, row) in elements_mut::<T>(r).chunks_mut(columns.max(1)).enumerate().take(sizes.least()) {
            let turn = phase(index).conjugate();
            row[index..].iter_mut().for_each(|element| *element *= turn);
            row[index] = row[index].parts().re.into();
        }
        if basis != Basis::Omitted {
            let count = basis.count(rows, sizes);
            temporary!(q: T = [rows, count] in stack);
            (0..count).for_each(|index| q[(index, index)] = phase(index));
            times_q(reflections.vectors(), reflections.factors, Conj::No, q.rb_mut(), Par::Seq, stack);
            write(first, count, |row, column| q[(row, column)]);
        }
        Ok(())
    })
}

pub(super) fn least_squares_workspace<T: Field>(sizes @ Sizes { columns, sides, .. }: Sizes) -> StackReq {
    let reduced = Sizes { rows: sizes.least(), ..sizes };
    StackReq::all_of(&[
        reflections_workspace::<T>(sizes, sides),
        temp_mat_scratch::<T>(reduced.rows, columns),
        temp_mat_scratch::<T>(columns, sides),
        temp_mat_scratch::<T>(reduced.rows, sides),
        svd_workspace::<T>(reduced, Basis::Reduced).or(svd_workspace::<T>(reduced, Basis::Omitted)),
    ])
}

/// Reduces the problem to `r x = qᴴ b`. Only if `r` lacks full rank does that take its singular vectors.
pub(super) fn least_squares<T: Field>(
    Job { a, b, outputs: [solution, residuals, rank, values], stack }: Job<'_, T>,
    cutoff: Option<f64>,
) -> Outcome {
    let ((rows, columns), sides, least) = (a.shape(), b.ncols(), a.nrows().min(a.ncols()));
    let cutoff = cutoff.map_or(f64::EPSILON * rows.max(columns) as f64, |given| {
        if given < 0.0 { f64::EPSILON } else { given }
    });
    with_reflections(a, stack, |reflections, stack| {
        temporary!(turned: T = [rows, sides] in stack);
        temporary!(r: T = [least, columns] in stack);
        temporary!(x: T = [columns, sides] in stack);
        load(turned.rb_mut(), |row, side| b[(row, side)]);
        times_q_transposed(
            reflections.vectors(),
            reflections.factors,
            Conj::Yes,
            turned.rb_mut(),
            Par::Seq,
            stack,
        );
        load(r.rb_mut(), |row, column| reflections.r(row, column));
        let r = r.as_ref();

        with_svd(r, Basis::Omitted, stack, |_, value, _, _| write(values, 1, |index, _| value(index)))?;
        let values = elements_mut::<f64>(values);
        let kept = values.iter().take_while(|&&value| value > cutoff * values[0]).count();
        let reached = turned.rb_mut().subrows_mut(0, least);
        if kept == columns && r.diagonal().column_vector().iter().all(|&head| head != T::default()) {
            x.copy_from(reached.as_ref());
            solve_upper_triangular_in_place(r, x.rb_mut(), Par::Seq);
        } else {
            shortest_solution(r, reached.as_ref(), kept, x.rb_mut(), stack)?;
        }
        matmul(reached, Accum::Add, r, x.as_ref(), T::from(-1.0), Par::Seq);
        write(solution, sides, |row, side| x[(row, side)]);
        write(residuals, 1, |side, _| turned.as_ref().col(side).squared_norm_l2());
        write(rank, 1, |_, _| kept as i64);
        Ok(())
    })
}

/// Applies the pseudo-inverse that the first `kept` singular values give.
fn shortest_solution<T: Field>(
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    kept: usize,
    x: MatMut<'_, T>,
    stack: &mut MemStack,
) -> Outcome {
    with_svd(a, Basis::Reduced, stack, |u, value, v, stack| {
        temporary!(weights: T = [kept, b.ncols()] in stack);
        matmul(weights.rb_mut(), Accum::Replace, u.subcols(0, kept).adjoint(), b, T::from(1.0), Par::Seq);
        for (index, row) in weights.rb_mut().row_iter_mut().enumerate() {
            row.iter_mut().for_each(|weight| *weight = *weight / value(index));
        }
        matmul(x, Accum::Replace, v.subcols(0, kept), weights.as_ref(), T::from(1.0), Par::Seq);
    })
}
