use nd4r_perf::gate::{Change, Verdict};

use crate::noise;

#[test]
fn the_interval_is_wilcoxons() {
    // With 12 pairs, a rank sum of at most 7 has a chance of 19 in 4096, so seven of the 78 means of two
    // lie beyond each end.
    let logs = [0, 1, 2, 8, 16, 32, 64, 128, 256, 512, 1024, 2048].map(|it| f64::from(it) / 4096.0);
    let change = Change::of_pairs(&logs.map(f64::exp), 0.05);
    let mut means: Vec<_> = (0..12).flat_map(|i| (i..12).map(move |j| (logs[i] + logs[j]) / 2.0)).collect();
    means.sort_by(f64::total_cmp);
    for (found, expected) in change.interval.into_iter().zip([means[7], means[70]]) {
        assert!((found.ln() - expected).abs() < 1e-12, "{change:?}");
    }
}

#[test]
fn too_few_rounds_decide_nothing() {
    for rounds in 0..8 {
        assert_eq!(Change::of_pairs(&vec![2.0; rounds], 0.05).verdict, Verdict::Inconclusive);
    }
}

#[test]
fn a_gain_of_unknown_size_passes_and_asks_for_more() {
    let change = Change::of_pairs(&[0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.0, 1.01], 0.05);
    assert_eq!((change.verdict, change.settled), (Verdict::Same, false));
}

/// Rounds are added as the gate adds them, through 6% of noise in which one round in ten is off by up to 50%.
#[test]
fn looking_after_each_round_keeps_errors_rare() {
    let mut noise = noise(5);
    let mut judge = |truth: f64| {
        let mut ratios = Vec::new();
        loop {
            let width = if noise() > 0.8 { 0.5 } else { 0.06 };
            ratios.push(truth * (width * noise()).exp());
            let change = Change::of_pairs(&ratios, 0.05);
            if change.settled || ratios.len() == 120 {
                return change.verdict;
            }
        }
    };
    for (truth, verdict) in [(1.0, Verdict::Same), (1.1, Verdict::Slower), (0.9, Verdict::Faster)] {
        assert!((0..200).filter(|_| judge(truth) != verdict).count() <= 1, "{verdict}");
    }
}
