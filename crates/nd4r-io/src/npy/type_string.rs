//! NumPy's spelling of a type and its byte order.

use nd4r_types::{DType, Kind};

use crate::{ByteOrder, Result, error::fault};

const KINDS: [(Kind, char); 5] =
    [(Kind::Bool, 'b'), (Kind::Unsigned, 'u'), (Kind::Signed, 'i'), (Kind::Float, 'f'), (Kind::Complex, 'c')];

/// NumPy's one-letter codes. `l` is C's `long` on 64-bit Linux and macOS.
const LETTERS: [(&str, DType); 14] = [
    ("?", DType::Bool),
    ("B", DType::U8),
    ("H", DType::U16),
    ("I", DType::U32),
    ("LQ", DType::U64),
    ("b", DType::I8),
    ("h", DType::I16),
    ("i", DType::I32),
    ("lq", DType::I64),
    ("e", DType::F16),
    ("f", DType::F32),
    ("d", DType::F64),
    ("F", DType::C64),
    ("D", DType::C128),
];

/// NumPy has no `bfloat16`. JAX and `ml_dtypes` save it as two opaque bytes.
const BFLOAT16: &str = "V2";

/// The type string of `dtype` in this byte order. `bfloat16` is `<V2`, as JAX saves it.
///
/// ```
/// use nd4r_io::{ByteOrder, npy};
/// use nd4r_types::DType;
///
/// assert_eq!(npy::type_string(DType::C64, ByteOrder::Big), ">c8");
/// assert_eq!(npy::parse_type_string("<f2")?, (DType::F16, ByteOrder::Little));
/// # Ok::<(), nd4r_io::Error>(())
/// ```
pub fn type_string(dtype: DType, order: ByteOrder) -> String {
    let mark = match order {
        _ if dtype.size() == 1 => '|',
        ByteOrder::Little => '<',
        ByteOrder::Big => '>',
    };
    format!("{mark}{}", code(dtype))
}

/// Reads a type string (`>i4`), a one-letter code (`d`) or a name (`float32`). The order defaults to native.
pub fn parse_type_string(text: &str) -> Result<(DType, ByteOrder)> {
    let (order, body) = match text.split_at_checked(1) {
        Some(("<", body)) => (ByteOrder::Little, body),
        Some((">", body)) => (ByteOrder::Big, body),
        Some(("|" | "=", body)) => (ByteOrder::NATIVE, body),
        _ => (ByteOrder::NATIVE, text),
    };
    let by_letter = LETTERS.iter().find(|row| body.len() == 1 && row.0.contains(body)).map(|row| row.1);
    let by_code = || DType::ALL.into_iter().find(|&dtype| body == code(dtype) || body == dtype.name());
    if let Some(dtype) = by_letter.or_else(by_code) {
        return Ok((dtype, if dtype.size() == 1 { ByteOrder::NATIVE } else { order }));
    }
    let why = match body.as_bytes() {
        [b'O', ..] => "object arrays are not supported: they are pickled, and pickle is never run",
        [b'S' | b'U' | b'T' | b'a', ..] => "string arrays are not supported",
        [b'V', ..] => "record arrays are not supported",
        [b'M' | b'm', ..] => "dates and durations are not supported: save them as int64",
        b"f12" | b"f16" | b"c24" | b"c32" | b"g" | b"G" => {
            "long doubles are not supported, since their bits differ between machines: save them as float64"
        }
        _ => "the element type is unknown",
    };
    Err(fault!(Unsupported, "{why} (the type is {text:?})"))
}

fn code(dtype: DType) -> String {
    let letter = KINDS.iter().find(|row| row.0 == dtype.kind()).expect("every kind is listed").1;
    if dtype == DType::BF16 { BFLOAT16.to_owned() } else { format!("{letter}{}", dtype.size()) }
}
