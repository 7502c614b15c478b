//! The generator against its published answers, and each distribution against its formula.

use std::{
    collections::BTreeMap,
    f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI},
};

use bytemuck::{bytes_of, cast_slice, cast_slice_mut};
use libm::{erf, erfc, lgamma};
use nd4r_indexing::Layout;
use nd4r_kernels::{
    Cpu, Isa,
    random::{
        BadParameters, Distribution, Distribution::*, Draw, categorical, philox, sample, subset,
        subset_scratch,
    },
};
use nd4r_types::{DType, Stored, bf16, f16};

const DRAW: Draw = Draw { seed: 2024, number: 3 };
const COUNT: usize = 200_000;

fn draw_on<T: Stored>(
    cpu: &Cpu,
    distribution: Distribution,
    parameters: &[f64],
    count: usize,
) -> Result<Vec<T>, BadParameters> {
    let layout = Layout::scalar().broadcast_to(&[count]).unwrap();
    let parameters: Vec<_> = parameters.iter().map(|value| (bytes_of(value), &layout)).collect();
    let mut output = vec![T::default(); count];
    sample(cpu, DRAW, distribution, &parameters, cast_slice_mut(&mut output), T::DTYPE).map(|()| output)
}

fn draw<T: Stored>(distribution: Distribution, parameters: &[f64]) -> Vec<T> {
    draw_on(Cpu::shared(), distribution, parameters, COUNT).unwrap()
}

/// Pearson's test, which a true fit fails about once in 100,000 times. Rare bins are pooled.
#[track_caller]
fn assert_fits(bins: impl Iterator<Item = usize>, chances: &[f64], what: impl std::fmt::Debug) {
    let mut counts = vec![0.0; chances.len()];
    bins.for_each(|bin| counts[bin] += 1.0);
    let total: f64 = counts.iter().sum();
    let (mut terms, mut found, mut expected) = (Vec::new(), 0.0, 0.0);
    for (count, chance) in counts.iter().zip(chances) {
        (found, expected) = (found + count, expected + chance * total);
        if expected >= 20.0 {
            terms.push((found - expected).powi(2) / expected);
            (found, expected) = (0.0, 0.0);
        }
    }
    // The cube root of a χ² variable is close to normal.
    let variance = 2.0 / (9.0 * terms.len() as f64);
    let score = ((terms.iter().sum::<f64>() / terms.len() as f64).cbrt() - 1.0 + variance) / variance.sqrt();
    assert!(score < 4.3, "{what:?} is {score} deviations off");
}

fn beyond(x: f64) -> f64 {
    0.5 * erfc(x * FRAC_1_SQRT_2)
}

/// The three `philox4x32 10` rows of Random123's `kat_vectors`.
#[test]
fn philox_gives_the_known_answers() {
    let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    let known = [
        ([0; 4], [0; 2], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
        ([!0; 4], [!0; 2], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
        (
            [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
            [0xa4093822, 0x299f31d0],
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
        ),
    ];
    for (counter, key, words) in known {
        let draw = Draw { seed: pair(key[0], key[1]), number: pair(counter[2], counter[3]) };
        for (isa, lane) in Isa::available().into_iter().flat_map(|isa| (0..67).map(move |lane| (isa, lane))) {
            let mut blocks = [[0; 2]; 67];
            philox(isa, draw, pair(counter[0], counter[1]).wrapping_sub(lane as u64), &mut blocks);
            assert_eq!(blocks[lane], [pair(words[0], words[1]), pair(words[2], words[3])], "{isa}");
        }
    }
}

#[test]
fn real_distributions_fit() {
    let check = |distribution, parameters: &[f64], cdf: &dyn Fn(f64) -> f64| {
        let bins = draw(distribution, parameters).into_iter().map(|x| ((cdf(x) * 200.0) as usize).min(199));
        assert_fits(bins, &[0.005; 200], (distribution, parameters));
    };
    check(Uniform, &[-1.0, 3.0], &|x| (x + 1.0) / 4.0);
    check(Normal, &[1.0, 2.0], &|x| beyond((x - 1.0) / 2.0));
    check(LogNormal, &[1.0, 0.5], &|x| beyond((x.ln() - 1.0) / 0.5));
    check(Exponential, &[2.0], &|x| (-x / 2.0).exp());
    check(Gamma, &[0.5, 2.0], &|x| erf((x / 2.0).sqrt()));
    check(Gamma, &[1.0, 1.0], &|x| (-x).exp());
    check(Gamma, &[3.0, 1.0], &|x| (-x).exp() * (1.0 + x + x * x / 2.0));
    check(Beta, &[0.5, 0.5], &|x| FRAC_2_PI * x.sqrt().asin());
    check(Beta, &[2.0, 3.0], &|x| x * x * (6.0 - 8.0 * x + 3.0 * x * x));
    check(Beta, &[0.05, 1.0], &|x| x.powf(0.05));
    for [low, high] in [[-2.0, 2.0], [-0.5, 1.0], [0.0, f64::INFINITY], [3.0, 3.2], [3.0, 4.0], [20.0, 30.0]]
    {
        let cdf = |x: f64| (beyond(low) - beyond(x)) / (beyond(low) - beyond(high));
        check(TruncatedNormal, &[0.0, 1.0, low, high], &cdf);
        check(TruncatedNormal, &[5.0, 2.0, 5.0 - 2.0 * high, 5.0 - 2.0 * low], &|x| cdf((5.0 - x) / 2.0));
    }
}

/// Beyond 3.65 and 7.7 the ziggurats use other code, which too few samples reach for the test above.
#[test]
fn tails_fit() {
    let check = |distribution, parameters: &[f64], width: f64, tail: &dyn Fn(f64) -> f64| {
        let samples = draw_on::<f32>(Cpu::shared(), distribution, parameters, 4_000_000).unwrap();
        let chances: Vec<_> =
            (0..100).map(|bin| tail(bin as f64 * width) - tail((bin + 1) as f64 * width)).collect();
        assert_fits(
            samples.into_iter().map(|x| (f64::from(x.abs()) / width) as usize),
            &chances,
            distribution,
        );
    };
    check(Normal, &[0.0, 1.0], 0.2, &|x| 2.0 * beyond(x));
    check(Exponential, &[1.0], 0.5, &|x| (-x).exp());
}

#[test]
fn counts_fit() {
    let check = |distribution, parameters: &[f64], last: usize, log_mass: &dyn Fn(f64) -> f64| {
        let chances: Vec<_> = (0..=last).map(|count| log_mass(count as f64).exp()).collect();
        let bins = draw::<i64>(distribution, parameters).into_iter().map(|count| count as usize);
        assert_fits(bins, &chances, (distribution, parameters));
    };
    for mean in [0.1, 3.0, 9.99, 10.0, 17.0, 3000.0] {
        check(Poisson, &[mean], 4000, &|k| k * mean.ln() - mean - lgamma(k + 1.0));
    }
    for [n, p] in [[1.0, 0.3], [19.0, 0.5], [20.0, 0.5], [100.0, 0.1], [100.0, 0.95], [5000.0, 0.7]] {
        let ways = |k: f64| lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(n - k + 1.0);
        check(Binomial, &[n, p], n as usize, &|k| ways(k) + k * p.ln() + (n - k) * (1.0 - p).ln());
    }
    check(Bernoulli, &[0.2], 1, &|k| (0.8 - 0.6 * k).ln());
}

#[test]
fn huge_counts_have_the_right_moments() {
    for (distribution, parameters, mean, variance) in
        [(Poisson, &[1e15][..], 1e15, 1e15), (Binomial, &[1e15, 0.2], 2e14, 1.6e14)]
    {
        let scores: Vec<_> =
            draw::<f64>(distribution, parameters).iter().map(|x| (x - mean) / f64::sqrt(variance)).collect();
        let moment = |power| scores.iter().map(|score| score.powi(power)).sum::<f64>() / COUNT as f64;
        let error = |spread: f64| 4.3 * (spread / COUNT as f64).sqrt();
        assert!(moment(1).abs() < error(1.0) && (moment(2) - 1.0).abs() < error(2.0), "{distribution:?}");
    }
}

/// Without rejection, a range of three quarters of 2⁶⁴ would give multiples of 3 twice as often.
#[test]
fn integers_are_unbiased() {
    let bins = draw::<i8>(Integers { low: -3, high: 4 }, &[]).into_iter().map(|x| (x + 3) as usize);
    assert_fits(bins, &[1.0 / 7.0; 7], "a small range");
    let bins = draw::<u64>(Integers { low: 0, high: 3 << 62 }, &[]).into_iter().map(|x| (x % 3) as usize);
    assert_fits(bins, &[1.0 / 3.0; 3], "a huge range");
    let bins = draw::<u64>(Integers { low: 0, high: 1 << 64 }, &[]).into_iter().map(|x| (x >> 60) as usize);
    assert_fits(bins, &[1.0 / 16.0; 16], "the whole range");
}

#[test]
fn neighbours_and_runs_are_independent() {
    let digits = draw::<u8>(Integers { low: 0, high: 10 }, &[]);
    for lag in [1, 2, 128, 1024] {
        let bins = digits.iter().zip(&digits[lag..]).map(|(a, b)| usize::from(10 * a + b));
        assert_fits(bins, &[0.01; 100], lag);
    }
}

#[test]
fn rounding_never_reaches_the_upper_bound() {
    fn check<T: Stored>(low: f64, high: f64) {
        let values = draw::<T>(Uniform, &[low, high]).into_iter().map(|value| value.into().real());
        assert!(values.into_iter().all(|value| (low..high).contains(&value)), "{} {low}..{high}", T::DTYPE);
    }
    for (low, high) in [(0.0, 1.0), (-1.0, 0.0), (-2.0, -1.0), (0.0, 0.3)] {
        check::<f16>(low, high);
        check::<bf16>(low, high);
    }
    check::<f32>(1e7, 1e7 + 2.0);
    check::<f64>(1e16, 1e16 + 4.0);
}

#[test]
fn edge_parameters_give_their_limits() {
    let constant = |distribution, parameters: &[f64], value: f64| {
        assert_eq!(
            draw_on(Cpu::shared(), distribution, parameters, 99),
            Ok(vec![value; 99]),
            "{distribution:?}"
        );
    };
    constant(Uniform, &[2.0, 2.0], 2.0);
    constant(Normal, &[2.0, 0.0], 2.0);
    constant(TruncatedNormal, &[0.0, 1.0, 1e300, f64::INFINITY], 1e300);
    constant(TruncatedNormal, &[0.0, 1.0, -3.0, -3.0], -3.0);
    constant(Gamma, &[0.0, 1.0], 0.0);
    constant(Beta, &[1e308, 1e308], 0.5);
    constant(Poisson, &[0.0], 0.0);
    constant(Bernoulli, &[1.0], 1.0);
    constant(Binomial, &[7.0, 1.0], 7.0);
    constant(Binomial, &[0.0, 0.5], 0.0);
    let ends = draw::<f64>(Beta, &[1e-310, 3e-310])
        .into_iter()
        .map(|x| if x == 0.0 { 0 } else { (1.0 / x) as usize });
    assert_fits(ends, &[0.75, 0.25], "a beta distribution of two points");
}

#[test]
fn bad_parameters_are_refused() {
    let refused = |distribution, parameters: &[f64]| {
        draw_on::<f64>(Cpu::shared(), distribution, parameters, 1).is_err()
    };
    for distribution in
        [Uniform, Normal, LogNormal, TruncatedNormal, Exponential, Gamma, Beta, Bernoulli, Poisson, Binomial]
    {
        let good = &[1.0, 1.0, 0.0, 2.0][..distribution.parameters()];
        assert!(!refused(distribution, good));
        for which in 0..good.len() {
            let mut bad = good.to_vec();
            bad[which] = f64::NAN;
            assert!(refused(distribution, &bad), "{distribution:?} {bad:?}");
        }
    }
    assert!(refused(Uniform, &[1.0, 0.0]) && refused(Normal, &[0.0, -1.0]) && refused(Beta, &[0.0, 1.0]));
    assert!(refused(Binomial, &[1.5, 0.5]) && refused(Poisson, &[f64::INFINITY]));
    assert!(refused(TruncatedNormal, &[0.0, 1.0, f64::INFINITY, f64::INFINITY]));
}

#[test]
fn threads_instruction_sets_length_and_broadcasting_change_nothing() {
    const LEN: usize = 5001;
    let expected = draw_on::<f64>(&Cpu::serial(), Gamma, &[0.7, 2.0], LEN + 100).unwrap();
    let (shapes, scales, layout) = ([0.7; LEN], [2.0; LEN], Layout::contiguous(&[LEN]).unwrap());
    for isa in Isa::available() {
        let (cpu, mut found) = (Cpu::new(3).unwrap().with_isa(isa), vec![0.0; LEN]);
        assert_eq!(draw_on::<f64>(&cpu, Gamma, &[0.7, 2.0], LEN).unwrap(), expected[..LEN]);
        let parameters = [(cast_slice(&shapes), &layout), (cast_slice(&scales), &layout)];
        sample(&cpu, DRAW, Gamma, &parameters, cast_slice_mut(&mut found), DType::F64).unwrap();
        assert_eq!(found, expected[..LEN]);
    }
}

fn choose(number: u64, population: usize, count: usize) -> Vec<i64> {
    let (mut output, mut scratch) = (vec![0; count], vec![0; subset_scratch(population, count)]);
    subset(Isa::best(), Draw { number, ..DRAW }, population, &mut output, &mut scratch);
    output
}

#[test]
fn every_ordered_subset_is_equally_likely() {
    for (population, count, ways) in [(4, 4, 24), (5, 2, 20), (12, 2, 132)] {
        let mut seen = BTreeMap::new();
        let number_of = |chosen| {
            let next = seen.len();
            *seen.entry(chosen).or_insert(next)
        };
        let bins = (0..20_000).map(|number| choose(number, population, count)).map(number_of);
        assert_fits(bins, &vec![1.0 / ways as f64; ways], (population, count));
    }
}

#[test]
fn a_subset_is_the_start_of_a_permutation() {
    let mut all = choose(0, 3000, 3000);
    for count in [0, 1, 500, 2000] {
        assert_eq!(choose(0, 3000, count), all[..count]);
    }
    all.sort_unstable();
    assert!(all.into_iter().eq(0..3000));
    assert_eq!(choose(0, 1 << 50, 5).len(), 5);
}

#[test]
fn categories_follow_their_weights() {
    let run = |weights: &[f64]| {
        let mut output = vec![0; COUNT];
        categorical(Cpu::shared(), DRAW, weights, 4, &mut output, &mut weights.to_vec()).map(|()| output)
    };
    let output = run(&[0.0, 1.0, 3.0, 0.0, 2.0, 0.0, 4.0, 4.0]).unwrap();
    for (row, chances) in output.chunks(COUNT / 2).zip([[0.0, 0.25, 0.75, 0.0], [0.2, 0.0, 0.4, 0.4]]) {
        assert!(row.iter().all(|&class| chances[class as usize] > 0.0));
        assert_fits(row.iter().map(|&class| class as usize), &chances, chances);
    }
    for bad in [[0.0; 4], [1.0, -1.0, 1.0, 1.0], [1.0, f64::NAN, 1.0, 1.0], [f64::MAX; 4]] {
        assert!(run(&bad).is_err());
    }
}
