//! Real distributions that are drawn by rejection.

use libm::{exp, hypot, log};

use super::philox::Stream;

/// The gamma distribution of scale 1, by Marsaglia and Tsang's squeeze (2000).
pub(super) struct Gamma {
    shape: f64,
    peak: f64,
    spread: f64,
}

impl Gamma {
    pub(super) fn new(shape: f64) -> Self {
        let peak = if shape < 1.0 { shape + 1.0 } else { shape } - 1.0 / 3.0;
        Self { shape, peak, spread: 1.0 / (3.0 * peak.sqrt()) }
    }

    pub(super) fn sample(&self, stream: &mut Stream) -> f64 {
        match self.parts(stream) {
            _ if self.shape == 0.0 => 0.0,
            (value, 0.0) => value,
            (value, decay) => value * exp(-decay / self.shape),
        }
    }

    /// The beta distribution: this variable's share of its sum with `other`.
    pub(super) fn share(&self, other: &Self, stream: &mut Stream) -> f64 {
        let ((own, own_decay), (rest, rest_decay)) = (self.parts(stream), other.parts(stream));
        // For small shapes both variables underflow, so their factors are combined first.
        let least = self.shape.min(other.shape);
        let power = (own_decay * (least / self.shape) - rest_decay * (least / other.shape)) / least;
        1.0 / (1.0 + rest / own * if power == 0.0 { 1.0 } else { exp(power) })
    }

    /// A sample as `value * exp(-decay / shape)`. The squeeze needs a shape of at least 1, and the factor
    /// brings a raised shape back down.
    fn parts(&self, stream: &mut Stream) -> (f64, f64) {
        loop {
            let normal = stream.normal();
            let root = 1.0 + self.spread * normal;
            if root <= 0.0 {
                continue;
            }
            let (cube, square, level) = (root * root * root, normal * normal, stream.unit());
            if level < 1.0 - 0.0331 * square * square
                || log(level) < 0.5 * square + self.peak * (1.0 - cube + log(cube))
            {
                return (self.peak * cube, if self.shape < 1.0 { stream.exponential() } else { 0.0 });
            }
        }
    }
}

/// The standard normal distribution within bounds, after Robert (1995). The proposal is chosen so that a
/// good share of it is accepted, however narrow or far out the interval is.
pub(super) struct TruncatedNormal {
    /// Mirrored if need be, so that `high` is positive.
    low: f64,
    high: f64,
    sign: f64,
    proposal: Proposal,
}

enum Proposal {
    Normal,
    Uniform,
    Exponential { rate: f64 },
}

impl TruncatedNormal {
    pub(super) fn new(low: f64, high: f64) -> Self {
        let (low, high, sign) = if high <= 0.0 { (-high, -low, -1.0) } else { (low, high, 1.0) };
        let rate = 0.5 * low + hypot(0.5 * low, 1.0);
        let proposal = match high - low {
            width if low < 0.0 && width > 2.5 => Proposal::Normal,
            width if low >= 0.0 && width * rate > 1.0 => Proposal::Exponential { rate },
            _ => Proposal::Uniform,
        };
        Self { low, high, sign, proposal }
    }

    pub(super) fn sample(&self, stream: &mut Stream) -> f64 {
        loop {
            // A proposal is accepted with probability `exp(-penalty)`.
            let (x, penalty) = match self.proposal {
                Proposal::Normal => (stream.normal(), 0.0),
                Proposal::Uniform => {
                    let (x, peak) = (self.low + stream.unit() * (self.high - self.low), self.low.max(0.0));
                    (x, (x - peak) * (0.5 * x + 0.5 * peak))
                }
                Proposal::Exponential { rate } => {
                    let excess = stream.exponential() / rate;
                    let from_rate = excess - 1.0 / rate;
                    (self.low + excess, 0.5 * from_rate * from_rate)
                }
            };
            if (self.low..=self.high).contains(&x) && (penalty == 0.0 || stream.exponential() >= penalty) {
                return self.sign * x;
            }
        }
    }
}
