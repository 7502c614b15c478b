//! Arrays through serde, as a type name, a shape and the elements in row-major order.
//!
//! Binary formats get the elements as little-endian bytes. Readable ones get a flat list, in which a complex
//! number is a pair and what JSON cannot hold is `"nan"`, `"inf"` or `"-inf"`.

use std::{borrow::Cow, fmt};

use nd4r_indexing::Shape;
use nd4r_types::{DType, Kind, Scalar};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, SeqAccess, Unexpected, Visitor},
    ser::{self, SerializeSeq},
};

use crate::{Array, ArrayView, Csr, Error, view::exact_layout};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Array", deny_unknown_fields)]
struct Record<D> {
    dtype: Cow<'static, str>,
    shape: Shape,
    data: D,
}

/// ```
/// use nd4r_array::Array;
///
/// let array = Array::from([[0.1f32, f32::INFINITY]]);
/// let json = serde_json::to_string(&array)?;
/// assert_eq!(json, r#"{"dtype":"float32","shape":[1,2],"data":[0.1,"inf"]}"#);
/// assert_eq!(serde_json::from_str::<Array>(&json)?, array);
/// # Ok::<(), serde_json::Error>(())
/// ```
impl Serialize for Array {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl Serialize for ArrayView<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Record { dtype: self.dtype.name().into(), shape: self.shape().into(), data: Data(self) }
            .serialize(serializer)
    }
}

struct Data<'a>(&'a ArrayView<'a>);

impl Serialize for Data<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(view) = *self;
        if serializer.is_human_readable() {
            let mut list = serializer.serialize_seq(Some(view.len()))?;
            view.scalars()
                .try_for_each(|value| list.serialize_element(&Written(value, view.dtype.real())))?;
            return list.end();
        }
        if cfg!(target_endian = "little") && view.layout.is_contiguous() {
            return serializer.serialize_bytes(view.bytes());
        }
        let packed = Array::written(view.shape(), view.dtype, |bytes| {
            view.pack(bytes, view.dtype);
            swap_unless_little_endian(bytes, view.dtype);
            Ok(())
        });
        serializer.serialize_bytes(packed.map_err(ser::Error::custom)?.bytes())
    }
}

fn swap_unless_little_endian(bytes: &mut [u8], dtype: DType) {
    if cfg!(target_endian = "big") {
        bytes.chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
    }
}

/// The one `f32` whose shortest digits come back as its neighbour if they are read as an `f64` first.
const TWICE_ROUNDED: f32 = 7.038_531e-26;

/// An element, with the type of its real part.
struct Written(Scalar, DType);

impl Serialize for Written {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value, dtype) = *self;
        match value {
            Scalar::Bool(value) => serializer.serialize_bool(value),
            Scalar::Int(value @ ..0) => serializer.serialize_i64(value as i64),
            Scalar::Int(value) => serializer.serialize_u64(value as u64),
            Scalar::Float(value) if value.is_nan() => serializer.serialize_str("nan"),
            Scalar::Float(f64::INFINITY) => serializer.serialize_str("inf"),
            Scalar::Float(f64::NEG_INFINITY) => serializer.serialize_str("-inf"),
            Scalar::Float(value) if dtype == DType::F64 || value.abs() as f32 == TWICE_ROUNDED => {
                serializer.serialize_f64(value)
            }
            Scalar::Float(value) => serializer.serialize_f32(value as f32),
            Scalar::Complex(real, imaginary) => {
                [real, imaginary].map(|part| Self(part.into(), dtype)).serialize(serializer)
            }
        }
    }
}

/// Checks the type, the shape, the number of elements and that each fits, before it allocates the array.
impl<'de> Deserialize<'de> for Array {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let Record { dtype, shape, data } = Record::<Vec<Read>>::deserialize(deserializer)?;
            from_list(dtype.parse().map_err(de::Error::custom)?, &shape, &data)
        } else {
            let Record { dtype, shape, data: Bytes(data) } = Record::deserialize(deserializer)?;
            from_bytes(dtype.parse().map_err(de::Error::custom)?, &shape, &data)
        }
    }
}

fn from_list<E: de::Error>(dtype: DType, shape: &[usize], list: &[Read]) -> Result<Array, E> {
    exact_layout(shape, list.len()).map_err(E::custom)?;
    for (place, &Read(value)) in list.iter().enumerate() {
        let kind = if let Scalar::Int(_) = value { Kind::Unsigned } else { value.dtype().kind() };
        if kind > dtype.kind() || value.check_fits(dtype).is_err() {
            return Err(E::custom(format_args!("element {place} is {value}, which {dtype} cannot hold")));
        }
    }
    let write = |bytes: &mut [u8]| {
        list.iter().enumerate().for_each(|(place, Read(value))| value.write(dtype, bytes, place));
        Ok(())
    };
    Array::written(shape, dtype, write).map_err(E::custom)
}

fn from_bytes<E: de::Error>(dtype: DType, shape: &[usize], data: &[u8]) -> Result<Array, E> {
    if !data.len().is_multiple_of(dtype.size()) {
        return Err(E::custom(format_args!(
            "{} bytes are not a whole number of {dtype} elements",
            data.len()
        )));
    }
    if dtype == DType::Bool && data.iter().any(|&byte| byte > 1) {
        return Err(E::custom(Error::InvalidBool));
    }
    exact_layout(shape, data.len() / dtype.size()).map_err(E::custom)?;
    let write = |bytes: &mut [u8]| {
        bytes.copy_from_slice(data);
        swap_unless_little_endian(bytes, dtype);
        Ok(())
    };
    Array::written(shape, dtype, write).map_err(E::custom)
}

/// An element of a type that is not known yet, since a record's fields may come in any order.
struct Read(Scalar);

impl<'de> Deserialize<'de> for Read {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ElementVisitor).map(Self)
    }
}

struct ElementVisitor;

macro_rules! visit_numbers {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Scalar, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for ElementVisitor {
    type Value = Scalar;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(r#"a boolean, a number, "nan", "inf", "-inf" or a pair of real numbers"#)
    }

    visit_numbers!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Scalar, E> {
        let special = text.parse::<f64>().ok().filter(|value| !value.is_finite());
        special.map(Scalar::Float).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<Scalar, A::Error> {
        let mut part = || match pair.next_element()? {
            Some(Read(part @ (Scalar::Int(_) | Scalar::Float(_)))) => Ok(part.real()),
            _ => Err(de::Error::invalid_value(Unexpected::Seq, &self)),
        };
        Ok(Scalar::Complex(part()?, part()?))
    }
}

struct Bytes(Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_byte_buf(BytesVisitor).map(Self)
    }
}

struct BytesVisitor;

impl Visitor<'_> for BytesVisitor {
    type Value = Vec<u8>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the bytes of an array's elements")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }

    fn visit_byte_buf<E>(self, bytes: Vec<u8>) -> Result<Vec<u8>, E> {
        Ok(bytes)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Csr", deny_unknown_fields)]
struct SparseRecord<A> {
    shape: [usize; 2],
    offsets: A,
    columns: A,
    values: A,
}

impl Serialize for Csr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (offsets, columns, values) = (self.offsets(), self.columns(), self.values());
        SparseRecord { shape: self.shape(), offsets, columns, values }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Csr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let SparseRecord::<Array> { shape, offsets, columns, values } =
            Deserialize::deserialize(deserializer)?;
        Self::from_parts(shape, &offsets, &columns, &values).map_err(de::Error::custom)
    }
}
