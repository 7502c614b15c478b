//! Spells numbers as NumPy does.

use nd4r_types::{DType, Kind, Scalar};

/// Spells the elements of an array in one notation and one width, with their points lined up.
pub(super) fn aligned(values: &[Scalar], dtype: DType, precision: usize) -> Vec<String> {
    let part = |part: fn(Scalar) -> f64, plus| {
        floats(&values.iter().map(|&value| part(value)).collect::<Vec<_>>(), dtype.real(), precision, plus)
    };
    match dtype.kind() {
        Kind::Float => part(Scalar::real, ""),
        Kind::Complex => {
            let join = |(real, imaginary): (String, String)| {
                let (digits, padding) = imaginary.split_at(imaginary.trim_end().len());
                format!("{real}{digits}j{padding}")
            };
            part(Scalar::real, "").into_iter().zip(part(Scalar::imaginary, "+")).map(join).collect()
        }
        kind => {
            let words = values.iter().map(|&value| alone(value, dtype)).collect();
            right_aligned(words, if kind == Kind::Bool { "False".len() } else { 0 })
        }
    }
}

/// Spells a number outside an array, with all the digits that tell it from its neighbours.
pub(super) fn alone(value: Scalar, dtype: DType) -> String {
    let dtype = spelled_as(dtype);
    let float = |value: f64, plus, least_fraction: &str| {
        let limit = if dtype.real() == DType::F64 { 1e16 } else { positional_limit(dtype.real()) };
        let scientific = value != 0.0 && !(1e-4..limit).contains(&value.abs());
        let Some(Digits { whole, fraction, exponent }) = Digits::shortest(value, dtype.real(), scientific)
        else {
            return special(value, plus);
        };
        let fraction = if fraction.is_empty() && !scientific { least_fraction } else { &fraction };
        let point = if fraction.is_empty() { "" } else { "." };
        let exponent = exponent.map_or(String::new(), |exponent| format!("e{exponent:+03}"));
        format!("{}{whole}{point}{fraction}{exponent}", sign(value, plus))
    };
    match value {
        Scalar::Bool(value) => if value { "True" } else { "False" }.to_owned(),
        Scalar::Int(value) => value.to_string(),
        Scalar::Float(value) => float(value, "", "0"),
        Scalar::Complex(real, imaginary) if real.to_bits() == 0 => format!("{}j", float(imaginary, "", "")),
        Scalar::Complex(real, imaginary) => {
            format!("({}{}j)", float(real, "", ""), float(imaginary, "+", ""))
        }
    }
}

fn floats(values: &[f64], dtype: DType, precision: usize, plus: &'static str) -> Vec<String> {
    let dtype = spelled_as(dtype);
    let sizes = || values.iter().map(|value| value.abs()).filter(|size| size.is_finite() && *size != 0.0);
    let (least, most) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    let scientific =
        most >= positional_limit(dtype) || least < rounded(1e-4, dtype) || rounded(most / least, dtype) > 1e3;
    let limited = |&value: &f64| {
        let mut digits = Digits::shortest(value, dtype, scientific)?;
        if digits.fraction.len() > precision {
            digits = Digits::exact(value, precision, scientific);
            digits.fraction.truncate(digits.fraction.trim_end_matches('0').len());
        }
        Some(digits)
    };
    let all: Vec<_> = values.iter().map(limited).collect();
    let places = all.iter().flatten().map(|digits| digits.fraction.len()).max().unwrap_or(0);
    let long_exponent =
        all.iter().flatten().any(|digits| digits.exponent.is_some_and(|power| power.abs() >= 100));
    let exponent_width = if long_exponent { "+100" } else { "+10" }.len();
    let spell = |(digits, &value): (Option<Digits>, &f64)| {
        let Some(mut digits) = digits else { return special(value, plus) };
        // A mantissa is padded with its true digits, a plain fraction with spaces.
        if scientific && digits.fraction.len() < places {
            digits = Digits::exact(value, places, true);
        }
        let exponent = digits.exponent.map_or(String::new(), |power| format!("e{power:+0exponent_width$}"));
        format!("{}{}.{:places$}{exponent}", sign(value, plus), digits.whole, digits.fraction)
    };
    right_aligned(all.into_iter().zip(values).map(spell).collect(), 0)
}

/// The gaps of a coded float are so wide that its own shortest spelling of 448 would be 450.
fn spelled_as(dtype: DType) -> DType {
    if dtype.is_coded() { dtype.computed_as() } else { dtype }
}

fn right_aligned(words: Vec<String>, least: usize) -> Vec<String> {
    let width = words.iter().map(String::len).fold(least, usize::max);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

/// From here on, not every whole digit would be significant.
fn positional_limit(dtype: DType) -> f64 {
    match dtype {
        DType::BF16 => 1e2,
        DType::F16 => 1e3,
        DType::F32 => 1e6,
        _ => 1e8,
    }
}

fn sign(value: f64, plus: &'static str) -> &'static str {
    if value.is_sign_negative() && !value.is_nan() { "-" } else { plus }
}

fn special(value: f64, plus: &'static str) -> String {
    format!("{}{}", sign(value, plus), if value.is_nan() { "nan" } else { "inf" })
}

fn rounded(value: f64, dtype: DType) -> f64 {
    let mut cell = [0; 8];
    Scalar::Float(value).write(dtype, &mut cell, 0);
    Scalar::read(dtype, &cell, 0).real()
}

/// The decimal digits of a finite number's magnitude.
struct Digits {
    whole: String,
    fraction: String,
    exponent: Option<i32>,
}

impl Digits {
    /// The fewest digits that read back as `value`, or `None` if it is not finite.
    fn shortest(value: f64, dtype: DType, scientific: bool) -> Option<Self> {
        let size = Some(value.abs()).filter(|size| size.is_finite())?;
        let decimal = shortest_decimal(size, dtype);
        Some(Self::split(&if scientific { format!("{decimal:e}") } else { decimal.to_string() }))
    }

    /// `value` correctly rounded to this many places.
    fn exact(value: f64, places: usize, scientific: bool) -> Self {
        let size = value.abs();
        Self::split(&if scientific { format!("{size:.places$e}") } else { format!("{size:.places$}") })
    }

    fn split(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, ""));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        Self { whole: whole.to_owned(), fraction: fraction.to_owned(), exponent: exponent.parse().ok() }
    }
}

/// The `f64` nearest to the shortest decimal that rounds to `size` in `dtype`. It prints as that decimal.
fn shortest_decimal(size: f64, dtype: DType) -> f64 {
    if dtype == DType::F64 {
        return size;
    }
    // Above a power of two the gap is twice as wide, so a decimal there may serve where a nearer one below fails.
    let candidates = (0..9).flat_map(|places| {
        let Digits { whole, fraction, exponent } = Digits::exact(size, places, true);
        let nearest = (whole + &fraction).parse::<u64>().unwrap_or(0);
        [nearest, nearest + 1].map(|digits| format!("{digits}e{}", exponent.unwrap_or(0) - places as i32))
    });
    candidates.flat_map(|text| text.parse()).find(|&decimal| rounded(decimal, dtype) == size).unwrap_or(size)
}
