//! Solvers and factorisations, against their defining equations and NumPy's values.
#![cfg(feature = "linalg")]

use nd4r_array::{Array, DType, Philox, Result, Tolerance, compare, prelude::*};
use nd4r_types::Complex64;

const CLOSE: Tolerance = Tolerance::new(1e-10, 1e-10);

fn noise(shape: &[usize], dtype: DType) -> Result<Array> {
    let mut random = Philox::new(shape.iter().sum::<usize>() as u64);
    let mut part = || random.normal(0, 1, shape, DType::F64);
    part()?.try_mul(Complex64::I)?.try_add(part()?)?.cast(dtype)
}

/// A product that shares no code with the routines.
fn times(a: &Array, b: &Array) -> Result<Array> {
    a.expand_dims(-1)?.try_mul(b.expand_dims(-3)?)?.sum(-2)
}

fn adjoint(a: &Array) -> Result<Array> {
    a.swapaxes(-1, -2)?.conj()
}

#[track_caller]
fn assert_close(found: &Array, expected: &Array) {
    let comparison = compare(found, &expected.broadcast_to(found.shape()).unwrap(), CLOSE).unwrap();
    assert!(comparison.matches(), "{:?}: {comparison}", found.shape());
}

#[track_caller]
fn assert_orthonormal(q: &Array) {
    let identity = Array::identity(q.shape()[q.rank() - 1], q.dtype()).unwrap();
    assert_close(&times(&adjoint(q).unwrap(), q).unwrap(), &identity);
}

/// Stacks of two matrices, real and complex, on both sides of the switch to blocked code. With `deficient`,
/// also those with a column of zeros or of repeats.
fn stacks(shapes: &[[usize; 2]], deficient: bool) -> Result<Vec<Array>> {
    let mut all = Vec::new();
    for (&[rows, columns], dtype) in
        shapes.iter().flat_map(|shape| [(shape, DType::F64), (shape, DType::C128)])
    {
        let a = noise(&[2, rows, columns], dtype)?;
        if deficient && columns > 1 {
            all.push(a.take(Array::from_fn(&[columns], |column| column[0] as i64 / 2)?, -1)?);
            all.push(a.try_mul(Array::from_fn(&[columns], |column| column[0] != 1)?)?);
        }
        all.push(a);
    }
    Ok(all)
}

const SQUARE: &[[usize; 2]] = &[[0, 0], [1, 1], [3, 3], [13, 13], [34, 34]];
const ANY: &[[usize; 2]] = &[[0, 2], [2, 0], [1, 1], [5, 3], [3, 5], [14, 14], [40, 15], [15, 24]];

#[test]
fn solutions_and_inverses_satisfy_their_equations() -> Result<()> {
    for a in stacks(SQUARE, false)? {
        let size = a.shape()[1];
        let (b, vector) = (noise(&[3, 1, size, 2], DType::F64)?, noise(&[size], DType::F64)?);
        assert_close(&times(&a, &a.solve(&b)?)?, &b);
        assert_close(&times(&a, &a.solve(&vector)?.expand_dims(-1)?)?.squeeze(-1)?, &vector);
        assert_close(&times(&a, &a.inv()?)?, &Array::identity(size, DType::F64)?);

        let gram = times(&a, &adjoint(&a)?)?;
        let lower = gram.cholesky()?;
        assert_close(&times(&lower, &adjoint(&lower)?)?, &gram);
        let [sign, logarithm] = a.slogdet()?;
        assert_close(&sign.try_mul(logarithm.exp()?)?, &a.det()?);
        assert_close(&a.det()?.abs()?, &a.svdvals()?.prod(-1)?);

        let [values, vectors] = gram.eigh()?;
        assert_orthonormal(&vectors);
        assert_close(&times(&gram, &vectors)?, &vectors.try_mul(values.expand_dims(-2)?)?);
        assert_close(&gram.eigvalsh()?, &a.svdvals()?.square()?.flip(-1)?);
    }
    Ok(())
}

#[test]
fn factors_multiply_back_at_any_rank() -> Result<()> {
    for a in stacks(ANY, true)? {
        let least = a.shape()[1].min(a.shape()[2]) as i64;
        for [q, r] in [a.qr()?, a.qr_complete()?] {
            assert_orthonormal(&q);
            assert_close(&times(&q, &r)?, &a);
            assert_eq!(r.narrow(-2, 0, least)?, a.qr_r()?);
        }
        for [u, s, vh] in [a.svd(false)?, a.svd(true)?] {
            assert_orthonormal(&u);
            assert_orthonormal(&adjoint(&vh)?);
            assert_close(
                &times(&u.narrow(-1, 0, least)?.try_mul(s.expand_dims(-2)?)?, &vh.narrow(-2, 0, least)?)?,
                &a,
            );
            assert!(s.diff(1, -1)?.less_equal(0)?.all(..)?.item()?);
        }
        let a = a.take(0, 0)?;
        let [rows, lower, upper] = a.lu()?;
        assert_close(&times(&lower.take(rows, 0)?, &upper)?, &a);
    }
    Ok(())
}

#[test]
fn least_squares_leave_a_residual_that_the_columns_cannot_reach() -> Result<()> {
    for a in stacks(ANY, true)? {
        let b = noise(&[a.shape()[1], 2], a.dtype())?;
        let [x, residuals, _, values] = a.lstsq(&b, Some(1e-12))?;
        let residual = times(&a, &x)?.try_sub(&b)?;
        assert_close(&times(&adjoint(&a)?, &residual)?, &0.0.into());
        assert_close(&residuals, &residual.abs()?.square()?.sum(-2)?);
        assert_close(&values, &a.svdvals()?);
    }
    let (a, b) = (Array::from([[1, 1], [1, 1]]), Array::from([1, 3]));
    let shortest = [Array::from([1.0, 1.0]), [2.0].into(), 1i64.into(), [2.0, 0.0].into()];
    check!([a, b] => a.lstsq(b, None), shortest, CLOSE);
    Ok(())
}

#[test]
fn conventions_are_numpys() {
    let a = Array::from([[3.0, 99.0], [4.0, 9.0]]);
    check!([a] => a.qr(), [[[-0.6, -0.8], [-0.8, 0.6]], [[-5.0, -66.6], [0.0, -73.8]]].map(Array::from), CLOSE);
    check!([a] => a.lu(), [Array::from([1i64, 0]), [[1.0, 0.0], [0.75, 1.0]].into(), [[4.0, 9.0], [0.0, 92.25]].into()]);
    check!([a] => a.slogdet(), [-1.0, 369f64.ln()].map(Array::from), CLOSE);

    // The upper triangle is not read.
    let a = Array::from([[4.0, f64::NAN], [2.0, 1.0 + 9.0]]);
    check!([a] => a.cholesky(), Array::from([[2.0, 0.0], [1.0, 3.0]]));
    check!([a] => a.eigvalsh(), Array::from([7.0 - 13f64.sqrt(), 7.0 + 13f64.sqrt()]), CLOSE);
}

#[test]
fn results_are_single_only_if_the_inputs_are() -> Result<()> {
    use DType::*;
    for (left, right, result) in
        [(F32, F32, F32), (F16, F16, F32), (I8, F32, F64), (C64, F32, C64), (C64, Bool, C128)]
    {
        let (a, b) = (Array::from([[2, 0], [0, 4]]).cast(left)?, Array::ones(&[2], right)?);
        check!([a, b] => a.solve(b), Array::from([0.5, 0.25]).cast(result)?);
    }
    let a = Array::from([[0, 3], [4, 0]]).cast(C64)?;
    check!([a] => a.svdvals(), Array::from([4f32, 3.0]));
    Ok(())
}

#[test]
fn extreme_magnitudes_do_not_overflow() -> Result<()> {
    let diagonal = Array::identity(4, DType::F64)?.try_mul(Array::from([1e200, 1e200, -1e-200, 1e-200]))?;
    check!([diagonal] => diagonal.det(), Array::from(-1.0), CLOSE);
    let a = noise(&[6, 6], DType::C128)?;
    for scale in [1e-250, 1e250] {
        let scaled = a.try_mul(scale)?;
        for routine in [Array::svdvals, Array::eigvalsh, Array::qr_r] {
            assert_close(&routine(&scaled)?.try_mul(1.0 / scale)?, &routine(&a)?);
        }
        assert_close(&scaled.inv()?.try_mul(scale)?, &a.inv()?);
    }
    Ok(())
}

#[test]
fn threads_share_a_stack_and_report_its_first_bad_matrix() -> Result<()> {
    let a = noise(&[2, 60, 3, 3], DType::F64)?;
    check!([a] => a.inv()?.inv(), a, Tolerance::new(0.0, 1e-9));
    let flawed = a.try_mul(Array::from_fn(&[2, 60, 1, 1], |index| index[0] == 0 || index[1] < 7)?)?;
    refuse!([flawed] => flawed.inv(), "the matrix at position [1, 7] is singular");
    refuse!([flawed] => flawed.cholesky(), "is not positive definite");
    for size in [2, 20] {
        let ones = Array::ones(&[size, size], DType::F64)?;
        refuse!([ones] => ones.solve(ones), "the matrix is singular");
        check!([ones] => Ok([ones.det()?, ones.slogdet()?[1].clone()]), [0.0, f64::NEG_INFINITY].map(Array::from));
    }
    Ok(())
}

#[test]
fn nan_spreads_or_is_refused() -> Result<()> {
    for size in [2, 20] {
        let a =
            Array::from_fn(&[size, size], |index| if index == [1, 0] { f64::NAN } else { index[1] as f64 })?;
        check!([a] => a.det(), Array::from(f64::NAN));
        assert!(a.inv()?.isnan()?.any(..)?.item()?);
        refuse!([a] => a.svd(true), "holds NaN or infinity");
        refuse!([a] => a.eigh(), "holds NaN or infinity");
        refuse!([a] => a.qr(), "holds NaN or infinity");
        refuse!([a] => a.lstsq(a, None), "holds NaN or infinity");
    }
    Ok(())
}

#[test]
fn bad_shapes_are_refused() -> Result<()> {
    let (wide, square, vector) =
        (noise(&[2, 3], DType::F32)?, noise(&[2, 2], DType::F32)?, Array::from([1.0; 3]));
    refuse!([wide] => wide.inv(), "Inverse needs square matrices, but found shape [2, 3]");
    refuse!([vector] => vector.svdvals(), "Svd needs a matrix");
    refuse!([square, vector] => square.solve(vector), "the row counts 2 and 3 differ");
    refuse!([square] => square.solve(1.0), "for a number");
    Ok(())
}
