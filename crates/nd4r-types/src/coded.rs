//! The floats and integers of 8 bits or fewer that models are quantised to. One codec serves them all.

use crate::{DType, Element, Scalar};

/// How a coded type lays out its bits. They are the low bits of a byte, and the others are ignored.
#[derive(Clone, Copy)]
pub(crate) enum Codec {
    Integer { bits: u8, signed: bool },
    Float(Float),
}

#[derive(Clone, Copy)]
pub(crate) struct Float {
    pub exponent: u8,
    pub mantissa: u8,
    pub bias: u8,
    pub specials: Specials,
}

/// Which codes are not finite numbers.
#[derive(Clone, Copy)]
pub(crate) enum Specials {
    /// None, so what is too large saturates.
    Finite,
    /// The top exponent is for infinity and NaN.
    Ieee,
    /// All ones after the sign is NaN.
    TopIsNan,
    /// The code of negative zero is NaN.
    SignIsNan,
    /// All ones is NaN, and the others are powers of two: there is no sign and no zero.
    Powers,
}

/// The value of each byte, for each of [`DType::CODED`].
static VALUES: [[f32; 256]; DType::CODED.len()] = {
    let mut values = [[0.0; 256]; DType::CODED.len()];
    let mut place = 0;
    while place < 256 * values.len() {
        let codec = DType::CODED[place / 256].codec().expect("the type is coded");
        values[place / 256][place % 256] = codec.decode(place as u8) as f32;
        place += 1;
    }
    values
};

impl DType {
    /// What each byte stands for, if the type is [coded](Self::is_coded).
    ///
    /// ```
    /// let values = nd4r_types::DType::F4E2M1.code_values().unwrap();
    /// assert_eq!(values[..8], [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]);
    /// ```
    #[inline]
    pub fn code_values(self) -> Option<&'static [f32; 256]> {
        VALUES.get((self as usize).checked_sub(Self::ALL.len())?)
    }

    /// The largest finite value, if the type is a coded float.
    pub fn largest_coded_float(self) -> Option<f64> {
        let Codec::Float(float) = self.codec()? else { return None };
        Some(float.decode(float.largest()))
    }
}

impl Codec {
    pub(crate) const fn bits(self) -> u8 {
        match self {
            Self::Integer { bits, .. } => bits,
            Self::Float(Float { specials: Specials::Powers, exponent, .. }) => exponent,
            Self::Float(float) => 1 + float.exponent + float.mantissa,
        }
    }

    const fn mask(self) -> u8 {
        u8::MAX >> (8 - self.bits())
    }

    const fn decode(self, byte: u8) -> f64 {
        match self {
            Self::Integer { bits, signed: true } => ((byte << (8 - bits)) as i8 >> (8 - bits)) as f64,
            Self::Integer { .. } => (byte & self.mask()) as f64,
            Self::Float(float) => float.decode(byte & self.mask()),
        }
    }

    pub(crate) fn read(self, byte: u8) -> Scalar {
        match self {
            Self::Integer { .. } => Scalar::Int((self.decode(byte) as i8).into()),
            Self::Float(_) => Scalar::Float(self.decode(byte)),
        }
    }

    /// Converts as `ml_dtypes` does: an integer wraps, and a float that no integer code is near becomes 0.
    pub(crate) fn encode(self, value: Scalar) -> u8 {
        match (self, value) {
            (Self::Float(float), _) => float.encode(value.real()),
            (_, Scalar::Bool(_) | Scalar::Int(_)) => u8::from_scalar(value) & self.mask(),
            _ => {
                let whole = value.real() as i32;
                let code = whole as u8 & self.mask();
                if self.decode(code) == f64::from(whole) { code } else { 0 }
            }
        }
    }
}

impl Float {
    const fn sign(self) -> u8 {
        if let Specials::Powers = self.specials { 0 } else { 1 << (self.exponent + self.mantissa) }
    }

    /// The code of the largest finite number.
    const fn largest(self) -> u8 {
        let top = self.sign().wrapping_sub(1);
        match self.specials {
            Specials::Finite | Specials::SignIsNan => top,
            Specials::TopIsNan | Specials::Powers => top - 1,
            Specials::Ieee => top - (1 << self.mantissa),
        }
    }

    /// The exponent of the smallest normal number.
    const fn least_exponent(self) -> i32 {
        !matches!(self.specials, Specials::Powers) as i32 - self.bias as i32
    }

    const fn decode(self, code: u8) -> f64 {
        let (size, negative) = (code & !self.sign(), code & self.sign() != 0);
        let magnitude = match self.specials {
            Specials::SignIsNan if negative && size == 0 => f64::NAN,
            Specials::Ieee if size == self.largest() + 1 => f64::INFINITY,
            _ if size > self.largest() => f64::NAN,
            _ => {
                let exponent = (size >> self.mantissa) as i32 - self.bias as i32;
                let normal = exponent >= self.least_exponent();
                let steps = size & ((1 << self.mantissa) - 1) | (normal as u8) << self.mantissa;
                steps as f64 * power_of_two(exponent + !normal as i32 - self.mantissa as i32)
            }
        };
        if negative { -magnitude } else { magnitude }
    }

    /// Rounds to the nearest number, and a tie to the one with an even significand.
    fn encode(self, value: f64) -> u8 {
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(self.least_exponent(), 255);
        let steps = (value.abs() * power_of_two(i32::from(self.mantissa) - exponent)).round_ties_even();
        // The leading one of `steps` lands in the exponent's field, and so does a carry from rounding.
        let size = f64::from((exponent + i32::from(self.bias) - 1) << self.mantissa) + steps;
        let finite = size <= self.largest().into();
        match self.specials {
            Specials::Powers if !finite || value <= 0.0 => u8::MAX,
            Specials::SignIsNan if !finite => self.sign(),
            Specials::SignIsNan if size == 0.0 => 0,
            _ if finite => sign | size as u8,
            Specials::Finite if value.is_nan() => sign ^ self.sign(),
            Specials::Finite => sign | self.largest(),
            Specials::Ieee if value.is_nan() => sign | (self.largest() + 1) | 1 << (self.mantissa - 1),
            _ => sign | (self.largest() + 1),
        }
    }
}

const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
