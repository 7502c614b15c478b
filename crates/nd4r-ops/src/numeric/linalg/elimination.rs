//! The routines that rest on triangular factors.

use faer::{
    MatMut, MatRef, Par,
    dyn_stack::{MemStack, StackReq},
    linalg::{cholesky::llt, lu::partial_pivoting::factor as pivoted, temp_mat_scratch, triangular_solve},
    reborrow::ReborrowMut,
};

use super::{
    Sizes,
    job::{Job, Outcome},
    matrix::{Field, extent, load, lower_part, write},
};

/// Up to this size, plain loops beat setting up blocked ones.
const SMALL: usize = 12;

pub(super) fn workspace<T: Field>(Sizes { rows, columns, sides }: Sizes) -> StackReq {
    StackReq::all_of(&[
        temp_mat_scratch::<T>(rows, columns),
        temp_mat_scratch::<T>(rows, sides),
        StackReq::new::<usize>(rows).array(2),
        pivoted::lu_in_place_scratch::<usize, T>(rows, columns, Par::Seq, Default::default()),
        llt::factor::cholesky_in_place_scratch::<T>(rows.min(columns), Par::Seq, Default::default()),
    ])
}

/// Solves for the job's right-hand side, or else for the identity.
pub(super) fn solve<T: Field>(
    Job { a, b, outputs: [output, ..], stack }: Job<'_, T>,
    invert: bool,
) -> Outcome {
    with_factors(a, false, stack, |Factors { packed, order, singular, .. }, stack| {
        if singular {
            return Err("is singular");
        }
        let (size, sides) = (a.nrows(), if invert { a.nrows() } else { b.ncols() });
        temporary!(x: T = [size, sides] in stack);
        if invert {
            order.iter().enumerate().for_each(|(row, &column)| x[(row, column)] = 1.0.into());
        } else {
            load(x.rb_mut(), |row, side| b[(order[row], side)]);
        }
        if size <= SMALL {
            substitute(packed, x.rb_mut());
        } else {
            triangular_solve::solve_unit_lower_triangular_in_place(packed, x.rb_mut(), Par::Seq);
            triangular_solve::solve_upper_triangular_in_place(packed, x.rb_mut(), Par::Seq);
        }
        write(output, sides, |row, side| x[(row, side)]);
        Ok(())
    })
}

pub(super) fn determinant<T: Field>(
    Job { a, outputs: [first, second, ..], stack, .. }: Job<'_, T>,
    as_logarithm: bool,
) -> Outcome {
    with_factors(a, false, stack, |Factors { packed, odd, singular, .. }, _| {
        let (pivots, parity) = (packed.diagonal().column_vector(), T::from(if odd { -1.0 } else { 1.0 }));
        let polar = || match singular {
            true => (T::default(), f64::NEG_INFINITY),
            false => pivots.iter().fold((parity, 0.0), |(sign, logarithm), &pivot| {
                (sign * direction(pivot), logarithm + pivot.magnitude().ln())
            }),
        };
        if as_logarithm {
            let (sign, logarithm) = polar();
            write(first, 1, |_, _| sign);
            write(second, 1, |_, _| logarithm);
        } else {
            // Logarithms lose a few digits, so they serve only if the product leaves the range on its way.
            let times = |product: T, &pivot: &T| Some(product * pivot).filter(|next| next.size().is_normal());
            let product = pivots.iter().try_fold(parity, times).unwrap_or_else(|| {
                let (sign, logarithm) = polar();
                sign * T::from(logarithm.exp())
            });
            write(first, 1, |_, _| product);
        }
        Ok(())
    })
}

fn direction<T: Field>(value: T) -> T {
    match value.parts() {
        parts if parts.im == 0.0 => parts.re.signum().into(),
        _ => value / value.magnitude(),
    }
}

pub(super) fn lu<T: Field>(Job { a, outputs: [rows, lower, upper, _], stack, .. }: Job<'_, T>) -> Outcome {
    with_factors(a, true, stack, |Factors { packed, order, .. }, _| {
        let rows = crate::elements_mut::<i64>(rows);
        (0..).zip(order).for_each(|(place, &row)| rows[row] = place);
        let identity = |row, column| T::from(f64::from(row == column));
        write(lower, a.nrows().min(a.ncols()), |row, column| {
            if row > column { packed[(row, column)] } else { identity(row, column) }
        });
        write(
            upper,
            a.ncols(),
            |row, column| if row <= column { packed[(row, column)] } else { T::default() },
        );
        Ok(())
    })
}

pub(super) fn cholesky<T: Field>(Job { a, outputs: [output, ..], stack, .. }: Job<'_, T>) -> Outcome {
    let size = a.nrows();
    temporary!(lower: T = [size, size] in stack);
    load(lower.rb_mut(), |row, column| lower_part(a, row, column));
    llt::factor::cholesky_in_place(lower.rb_mut(), Default::default(), Par::Seq, stack, Default::default())
        .map_err(|_| "is not positive definite")?;
    write(output, size, |row, column| lower_part(lower.as_ref(), row, column));
    Ok(())
}

/// An LU factorisation with partial pivoting.
struct Factors<'a, T> {
    /// `l` below the diagonal, and `u` from it up.
    packed: MatRef<'a, T>,
    /// The row of the matrix that each row of the factors stands for.
    order: &'a [usize],
    /// Whether `order` is an odd permutation.
    odd: bool,
    /// Whether some pivot is zero.
    singular: bool,
}

/// Unless `complete` is set, the factors of a singular matrix are valid only up to the first zero pivot.
fn with_factors<T: Field>(
    a: MatRef<'_, T>,
    complete: bool,
    stack: &mut MemStack,
    then: impl FnOnce(Factors<'_, T>, &mut MemStack) -> Outcome,
) -> Outcome {
    temporary!(packed: T = [a.nrows(), a.ncols()] in stack);
    let (mut order, stack) = stack.make_with(a.nrows(), |row| row);
    let has_zero_pivot =
        |packed: MatRef<'_, T>| packed.diagonal().column_vector().iter().any(|&pivot| pivot == T::default());
    let mut odd = None;
    if a.nrows().min(a.ncols()) > SMALL {
        load(packed.rb_mut(), |row, column| a[(row, column)]);
        let (mut inverse, stack) = stack.make_with(a.nrows(), |row| row);
        let (info, _) = pivoted::lu_in_place(
            packed.rb_mut(),
            &mut order,
            &mut inverse,
            Par::Seq,
            stack,
            Default::default(),
        );
        // `faer` divides by a zero pivot, and may pick one where a NaN should have spread.
        let spoilt = has_zero_pivot(packed.as_ref()) && (complete || extent(a).is_none());
        odd = (!spoilt).then_some(info.transposition_count % 2 == 1);
    }
    let odd = odd.unwrap_or_else(|| eliminate(a, packed.rb_mut(), &mut order));
    let packed = packed.as_ref();
    then(Factors { packed, order: &order, odd, singular: has_zero_pivot(packed) }, stack)
}

/// Gaussian elimination that steps over zero pivots. Returns whether it swapped rows an odd number of times.
fn eliminate<T: Field>(a: MatRef<'_, T>, mut packed: MatMut<'_, T>, order: &mut [usize]) -> bool {
    let ((rows, columns), mut odd) = (a.shape(), false);
    load(packed.rb_mut(), |row, column| a[(row, column)]);
    order.iter_mut().enumerate().for_each(|(row, slot)| *slot = row);
    for step in 0..rows.min(columns) {
        // The bits of a magnitude put NaN on top, and the first of equals wins.
        let size = |&row: &usize| packed[(row, step)].size().abs().to_bits();
        let best = (step..rows).rev().max_by_key(size).expect("the step is a row");
        if best != step {
            faer::perm::swap_rows_idx(packed.rb_mut(), step, best);
            order.swap(step, best);
            odd = !odd;
        }
        let pivot = packed[(step, step)];
        if pivot == T::default() {
            continue;
        }
        (step + 1..rows).for_each(|row| packed[(row, step)] = packed[(row, step)].over(pivot));
        for column in step + 1..columns {
            let above = packed[(step, column)];
            (step + 1..rows)
                .for_each(|row| packed[(row, column)] = packed[(row, column)] - packed[(row, step)] * above);
        }
    }
    odd
}

/// Solves with both factors, in place.
fn substitute<T: Field>(packed: MatRef<'_, T>, mut x: MatMut<'_, T>) {
    let (size, sides) = x.shape();
    for step in 0..size {
        for side in 0..sides {
            x[(step, side)] = (0..step)
                .fold(x[(step, side)], |rest, known| rest - packed[(step, known)] * x[(known, side)]);
        }
    }
    for step in (0..size).rev() {
        for side in 0..sides {
            let rest = (step + 1..size)
                .fold(x[(step, side)], |rest, known| rest - packed[(step, known)] * x[(known, side)]);
            x[(step, side)] = rest.over(packed[(step, step)]);
        }
    }
}
