//! Least squares without negative coefficients: Lawson and Hanson's active-set method, over Householder QR.
//!
//! The normal equations would square the condition number, which terms like 1, n and n³ make huge already.

/// In columns of length 1, anything smaller is rounding.
const NEGLIGIBLE: f64 = 1e-10;

/// The `x ≥ 0` that brings the columns' weighted sum closest to `target`, and the squared distance.
pub fn non_negative(mut columns: Vec<Vec<f64>>, target: &[f64]) -> (Vec<f64>, f64) {
    let lengths: Vec<_> =
        columns.iter().map(|column| dot(column, column).sqrt().max(f64::MIN_POSITIVE)).collect();
    for (column, length) in columns.iter_mut().zip(&lengths) {
        column.iter_mut().for_each(|value| *value /= length);
    }
    let residual = |x: &[f64]| {
        let mut rest = target.to_vec();
        columns.iter().zip(x).for_each(|(column, &factor)| subtract(&mut rest, factor, column));
        rest
    };

    let mut x = vec![0.0; columns.len()];
    // The method ends by itself in exact arithmetic. The bound is for rounding.
    for _ in 0..3 * columns.len() {
        let rest = residual(&x);
        let gains = (0..x.len()).filter(|&j| x[j] == 0.0).map(|j| (j, dot(&columns[j], &rest)));
        let Some((entering, _)) = gains.filter(|it| it.1 > NEGLIGIBLE).max_by(|a, b| a.1.total_cmp(&b.1))
        else {
            break;
        };
        let mut free: Vec<_> = (0..x.len()).filter(|&j| x[j] > 0.0).chain([entering]).collect();
        // Walk towards the unconstrained solution, and pin each coefficient that reaches zero on the way.
        loop {
            let goal = unconstrained(free.iter().map(|&j| columns[j].clone()).collect(), target.to_vec());
            let blocked = free.iter().zip(&goal).filter(|&(_, &to)| to < 0.0);
            let first = blocked.map(|(&j, to)| (j, x[j] / (x[j] - to))).min_by(|a, b| a.1.total_cmp(&b.1));
            let share = first.map_or(1.0, |(_, share)| share);
            free.iter().zip(&goal).for_each(|(&j, to)| x[j] = (x[j] + share * (to - x[j])).max(0.0));
            let Some((pinned, _)) = first else { break };
            x[pinned] = 0.0;
            free.retain(|&j| x[j] > 0.0);
        }
    }
    let rest = residual(&x);
    let unscaled = |(&x, length): (&f64, &f64)| if x > NEGLIGIBLE { x / length } else { 0.0 };
    (x.iter().zip(&lengths).map(unscaled).collect(), dot(&rest, &rest))
}

/// A column that depends on earlier ones gets zero.
fn unconstrained(mut columns: Vec<Vec<f64>>, mut target: Vec<f64>) -> Vec<f64> {
    let mut pivots = Vec::new();
    for j in 0..columns.len() {
        let row = pivots.len();
        let mut normal = columns[j][row..].to_vec();
        let length = dot(&normal, &normal).sqrt();
        if length > NEGLIGIBLE {
            normal[0] += length.copysign(normal[0]);
            let scale = 2.0 / dot(&normal, &normal);
            for vector in columns[j..].iter_mut().chain([&mut target]) {
                let factor = scale * dot(&normal, &vector[row..]);
                subtract(&mut vector[row..], factor, &normal);
            }
            pivots.push(j);
        }
    }
    let mut x = vec![0.0; columns.len()];
    for (row, &j) in pivots.iter().enumerate().rev() {
        x[j] = target[row] / columns[j][row];
        subtract(&mut target[..row], x[j], &columns[j]);
    }
    x
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn subtract(from: &mut [f64], factor: f64, vector: &[f64]) {
    from.iter_mut().zip(vector).for_each(|(value, other)| *value -= factor * other);
}
