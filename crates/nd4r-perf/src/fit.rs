//! Fits a model to samples, looks for cliffs, and tests the result on samples that it has not seen.

use crate::{
    Cliff, CostFunction, Model, Result, Summary, cost::Fitted, error::require, least_squares::non_negative,
};

const FOLDS: usize = 5;
const PLACES_TRIED: usize = 32;
/// A cliff is kept if it leaves at most this share of the squared error. Noise alone seldom does that.
const WORTH_A_CLIFF: f64 = 0.5;
/// A fit with this mean squared relative error is as good as timings get.
const GOOD_ENOUGH: f64 = 1e-4;

#[derive(Clone, Copy)]
struct Row<'a> {
    point: &'a [f64],
    cost: f64,
    /// What the error is relative to: the cost, unless that is zero.
    scale: f64,
}

impl Model {
    /// Finds the coefficients, none negative, with the least sum of squared relative errors. Each sample is
    /// a point, with a value for each variable, and the cost there.
    pub fn fit(&self, samples: impl IntoIterator<Item = (impl AsRef<[f64]>, f64)>) -> Result<CostFunction> {
        let samples: Vec<_> = samples.into_iter().collect();
        self.fit_slice(&Vec::from_iter(samples.iter().map(|(point, cost)| (point.as_ref(), *cost))))
    }

    fn fit_slice(&self, samples: &[(&[f64], f64)]) -> Result<CostFunction> {
        self.check_points(&Vec::from_iter(samples.iter().map(|sample| sample.0)))?;
        for (point, cost) in samples {
            require!((0.0..f64::INFINITY).contains(cost), "samples", "the cost at {point:?} is {cost}");
        }
        let positive = samples.iter().map(|sample| sample.1).filter(|&cost| cost > 0.0);
        let least = positive.reduce(f64::min).unwrap_or(1.0);
        let rows: Vec<_> =
            samples.iter().map(|&(point, cost)| Row { point, cost, scale: cost.max(least) }).collect();

        let errors = self.held_out_errors(&rows);
        let CostFunction(fitted) = self.solve(&rows);
        let is_finite = fitted.coefficients.iter().chain(&errors).all(|value| value.is_finite());
        require!(is_finite, "samples", "their magnitudes are too far apart to fit");
        Ok(CostFunction(Fitted {
            held_out_error: Summary::of(&errors).median,
            worst_held_out_error: errors.into_iter().fold(0.0, f64::max),
            ..fitted
        }))
    }

    /// Each fold is fitted from the start, the search for cliffs included.
    fn held_out_errors(&self, rows: &[Row]) -> Vec<f64> {
        // Dealing rows out in order of cost spreads each fold over the range, whatever the grid's shape.
        let mut rows = rows.to_vec();
        rows.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let folds = if rows.len() < 4 * FOLDS { rows.len() } else { FOLDS };
        let mut errors = Vec::new();
        for fold in 0..folds {
            let part = |held| {
                Vec::from_iter((0..rows.len()).filter(|i| (i % folds == fold) == held).map(|i| rows[i]))
            };
            let function = self.solve(&part(false));
            errors
                .extend(part(true).iter().map(|row| (function.eval(row.point) - row.cost).abs() / row.scale));
        }
        errors
    }

    fn solve(&self, rows: &[Row]) -> CostFunction {
        let column = |value: &dyn Fn(&[f64]) -> f64| {
            Vec::from_iter(rows.iter().map(|row| value(row.point) / row.scale))
        };
        let target = Vec::from_iter(rows.iter().map(|row| row.cost / row.scale));
        let terms: Vec<_> =
            (0..self.terms().len()).map(|term| column(&|point| self.term(term, point))).collect();
        let with = |cliffs: Vec<Cliff>| {
            let extra = cliffs.iter().map(|cliff| column(&|point| cliff.eval(self.term(cliff.term, point))));
            let (coefficients, error) = non_negative(terms.iter().cloned().chain(extra).collect(), &target);
            (cliffs, coefficients, error / rows.len() as f64)
        };

        let mut best = with(Vec::new());
        if let Some((term, most)) = self.cliff_room() {
            let candidates = candidates(term, rows.iter().map(|row| self.term(term, row.point)).collect());
            let add_to = |others: &[Cliff]| {
                candidates
                    .iter()
                    .map(|&new| with([others, &[new]].concat()))
                    .min_by(|a, b| a.2.total_cmp(&b.2))
            };
            while best.0.len() < most && best.2 > GOOD_ENOUGH {
                let Some(mut next) = add_to(&best.0) else { break };
                // The earlier cliffs were placed to make up for the missing one, so each may move.
                for _ in 0..best.0.len() {
                    next = add_to(&next.0[1..]).unwrap_or(next);
                }
                if next.2.partial_cmp(&(best.2 * WORTH_A_CLIFF)).is_none_or(|order| order.is_gt()) {
                    break;
                }
                best = next;
            }
        }

        let (unit_cliffs, mut coefficients, _) = best;
        let heights = coefficients.split_off(terms.len());
        let scaled = |(unit, slope): (Cliff, f64)| Cliff { step: unit.step * slope, slope, ..unit };
        let mut cliffs: Vec<_> =
            unit_cliffs.into_iter().zip(heights).map(scaled).filter(|it| it.slope > 0.0).collect();
        cliffs.sort_by(|a, b| a.at.total_cmp(&b.at));
        let range = |variable: usize| {
            let values = rows.iter().map(|row| row.point[variable]);
            values.fold([f64::INFINITY, 0.0], |[min, max]: [f64; 2], value| [min.min(value), max.max(value)])
        };
        let (model, ranges) = (self.clone(), (0..self.variables().len()).map(range).collect());
        CostFunction(Fitted {
            model,
            coefficients,
            cliffs,
            ranges,
            held_out_error: 0.0,
            worst_held_out_error: 0.0,
        })
    }
}

/// Cliffs of slope 1 in two shapes. In a cache that evicts at random only the excess misses, which bends the
/// line. In one that evicts the oldest, a pass that does not fit misses everywhere, which breaks it.
fn candidates(term: usize, mut values: Vec<f64>) -> Vec<Cliff> {
    values.retain(|&value| value > 0.0);
    values.sort_by(f64::total_cmp);
    values.dedup();
    // With two values beyond each cliff, a single slow sample cannot make one.
    values.pop();
    let shapes = |pair: &[f64]| {
        let between = (pair[0] * pair[1]).sqrt();
        [(pair[0], 0.0), (between, 0.0), (between, between)].map(|(at, step)| Cliff {
            term,
            at,
            step,
            slope: 1.0,
        })
    };
    values.windows(2).step_by(values.len().div_ceil(PLACES_TRIED).max(1)).flat_map(shapes).collect()
}
