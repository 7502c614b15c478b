use nd4r_perf::{CostFunction, Measure, Model, PerfTestDef, Variable};

use crate::{assert_fails, noise};

fn fit(definition: PerfTestDef, mut cost: impl FnMut(&[f64]) -> f64) -> CostFunction {
    let points = definition.points().unwrap();
    definition.model().unwrap().fit(points.iter().map(|point| (point, cost(point)))).unwrap()
}

fn lengths(max: usize, samples: usize) -> PerfTestDef {
    PerfTestDef::new("test", Measure::Time, [Variable::size("n", 1, max, samples).logarithmic()])
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let near = |(found, expected): (&f64, &f64)| (found - expected).abs() <= tolerance * expected;
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(near),
        "{found:?} is not {expected:?}"
    );
}

#[test]
fn a_product_term_is_found_through_noise() {
    let sides = ["m", "n", "k"].map(|name| Variable::size(name, 2, 2048, 5).logarithmic());
    let definition = PerfTestDef::new("product", Measure::Time, sides).with_terms(["1", "m*n", "m*n*k"]);
    let mut noise = noise(1);
    let cost = fit(definition, |p| (300.0 + p[0] * p[1] * (0.5 + 0.02 * p[2])) * (1.0 + 0.1 * noise()));
    assert_near(cost.coefficients(), &[300.0, 0.5, 0.02], 0.05);
    // Half of the noise is within 5%.
    assert_near(&[cost.held_out_error()], &[0.05], 0.25);
}

#[test]
fn terms_that_span_27_orders_of_magnitude_keep_their_digits() {
    let definition = lengths(1 << 30, 12).with_terms(["1", "n", "n*log(n)", "n^2", "n^3"]);
    let cost = fit(definition, |p| 50.0 + p[0] * (2.0 + 0.5 * p[0].log2() + p[0] * (1e-3 + p[0] * 1e-10)));
    assert_near(cost.coefficients(), &[50.0, 2.0, 0.5, 1e-3, 1e-10], 1e-9);
}

#[test]
fn the_error_is_relative() {
    // The least of Σ (c / y - 1)² is at Σ 1/y ÷ Σ 1/y², and not at the mean.
    let cost = Model::new(&["n"], &["1"]).unwrap().fit([([1.0], 1.0), ([2.0], 2.0), ([3.0], 4.0)]).unwrap();
    assert_near(cost.coefficients(), &[1.75 / 1.3125], 1e-12);
    // Without the first sample it is 0.75 / 0.3125.
    assert_near(&[cost.worst_held_out_error()], &[1.4], 1e-12);
}

#[test]
fn no_feasible_step_improves_on_a_fit() {
    let model = Model::new(&["a", "b", "c"], &["1", "a", "b", "c", "a*b", "a*c"]).unwrap();
    let mut noise = noise(2);
    for _ in 0..50 {
        let samples: Vec<_> = (0..9).map(|_| ([(); 3].map(|()| 1.0 + noise()), 1.5 + noise())).collect();
        let cost = model.fit(samples.iter().copied()).unwrap();
        for (term, &coefficient) in cost.coefficients().iter().enumerate() {
            let slope = |&(point @ [a, b, c], y): &([f64; 3], f64)| {
                (cost.eval(&point) / y - 1.0) * [1.0, a, b, c, a * b, a * c][term] / y
            };
            let slope: f64 = samples.iter().map(slope).sum();
            assert!(coefficient >= 0.0 && slope > -1e-8 && (coefficient == 0.0 || slope < 1e-8), "{cost:?}");
        }
    }
}

#[test]
fn dependent_terms_and_zero_costs_are_fitted() {
    let model = Model::new(&["a", "b", "z"], &["a", "b", "z"]).unwrap();
    let cost = model.fit((0..6).map(f64::from).map(|a| ([a, 2.0 * a, 0.0], 3.0 * a))).unwrap();
    assert_near(&[cost.eval(&[10.0, 20.0, 0.0])], &[30.0], 1e-12);
    assert_eq!(fit(lengths(100, 4), |_| 0.0).to_string(), "0");
}

#[test]
fn cliffs_are_found_where_they_are() {
    let truth = |n: f64| 40.0 + n * if n > 3e3 { 0.3 } else { 0.1 } + 0.9 * (n - 262_144.0).max(0.0);
    let (plain, mut noise) = (lengths(1 << 24, 25), noise(3));
    let cost = fit(plain.clone().with_cliffs("n", 3), |p| truth(p[0]) * (1.0 + 0.02 * noise()));
    assert_near(&Vec::from_iter(cost.cliffs().iter().map(|cliff| cliff.at)), &[3e3, 262_144.0], 0.05);
    assert_near(&[1e3, 1e4, 1e7].map(|n| cost.eval(&[n])), &[1e3, 1e4, 1e7].map(truth), 0.03);
    assert!(cost.held_out_error() < 0.03 && fit(plain, |p| truth(p[0])).held_out_error() > 0.15);
}

#[test]
fn noise_makes_no_cliff() {
    for seed in 0..5 {
        let mut noise = noise(seed);
        let cost = fit(lengths(1 << 20, 20).with_cliffs("n", 2), |p| (40.0 + p[0]) * (1.0 + 0.1 * noise()));
        assert_eq!(cost.cliffs(), []);
    }
}

#[test]
fn a_prediction_far_outside_the_samples_is_marked() {
    let cost = fit(lengths(1000, 4), |p| 5.0 + p[0]);
    let marks = [0.4, 0.5, 30.0, 2000.0, 2001.0, f64::NAN].map(|n| cost.predict(&[n]).extrapolated);
    assert_eq!(marks, [true, false, false, false, true, true]);
    assert_near(&[cost.predict(&[1e6]).value], &[1_000_005.0], 1e-12);
}

#[test]
fn bad_samples_are_refused() {
    let model = Model::new(&["n"], &["1", "n"]).unwrap();
    assert_fails(model.fit([([1.0], 1.0), ([2.0], 2.0), ([2.0], 3.0)]), "needs 3 points and gets 2");
    assert_fails(model.fit([([1.0], 1.0), ([2.0], 2.0), ([3.0], f64::NAN)]), "the cost at [3.0] is NaN");
    assert_fails(model.fit([([1.0, 2.0], 1.0)]), "should have 1 values");
    assert_fails(model.fit([([-1.0], 1.0)]), "negative or not finite");
}
