//! ONNX's tensors and types, as arrays and graph types.

use std::path::Path;

use nd4r_array::{Array, ArrayView, DType, Layout};
use nd4r_graph::{Dim, Result, Type};
use nd4r_memory::Buffer;

use crate::{error::malformed, external, proto};

/// Indexed by `TensorProto.DataType`.
const ELEMENT_TYPES: [Result<DType, &str>; 29] = [
    Err("undefined"),
    Ok(DType::F32),
    Ok(DType::U8),
    Ok(DType::I8),
    Ok(DType::U16),
    Ok(DType::I16),
    Ok(DType::I32),
    Ok(DType::I64),
    Err("string"),
    Ok(DType::Bool),
    Ok(DType::F16),
    Ok(DType::F64),
    Ok(DType::U32),
    Ok(DType::U64),
    Ok(DType::C64),
    Ok(DType::C128),
    Ok(DType::BF16),
    Ok(DType::F8E4M3),
    Ok(DType::F8E4M3Fnuz),
    Ok(DType::F8E5M2),
    Ok(DType::F8E5M2Fnuz),
    Ok(DType::U4),
    Ok(DType::I4),
    Ok(DType::F4E2M1),
    Ok(DType::F8E8M0),
    Ok(DType::U2),
    Ok(DType::I2),
    Ok(DType::F6E2M3),
    Ok(DType::F6E3M2),
];

/// The error is the name of what is not supported.
pub(crate) fn element_type(code: i64) -> Result<DType, String> {
    match usize::try_from(code).ok().and_then(|code| ELEMENT_TYPES.get(code)) {
        Some(known) => known.map_err(|name| format!("element type {name}")),
        None => Err(format!("element type number {code}")),
    }
}

pub(crate) fn unsupported(what: String) -> nd4r_graph::Error {
    malformed!("{what} is not supported")
}

/// A declared type, with the axes of its tensors. The error is the name of what is not supported.
pub(crate) fn declared_type(declared: Option<&proto::Type>) -> Result<(Type, Option<Vec<Dim>>), String> {
    fn inside<'a>(
        outer: &'a proto::Type,
        container: &'a Option<Box<proto::Container>>,
    ) -> (Option<&'a proto::Type>, bool) {
        container.as_ref().map_or((Some(outer), false), |container| (container.element.as_ref(), true))
    }
    let find = || {
        let (declared, optional) = inside(declared?, &declared?.optional);
        let (declared, list) = inside(declared?, &declared?.sequence);
        Some((declared?.tensor.as_ref()?, list, optional))
    };
    let (tensor, list, optional) =
        find().ok_or("values other than tensors, sequences of them and optionals")?;
    let dim = |dim: &proto::Dimension| match dim.value.map(usize::try_from) {
        // Some exporters write -1 for a free axis.
        Some(Ok(size)) => Dim::Fixed(size),
        _ => Dim::named(&dim.param),
    };
    let dims = tensor.shape.as_ref().map(|shape| shape.dim.iter().map(dim).collect());
    Ok((Type { dtype: element_type(tensor.elem_type.into())?, list, optional }, dims))
}

/// `raw` stands in for the tensor's `raw_data`. External data is sought beside the file `origin`.
pub(crate) fn to_array(tensor: &proto::Tensor, raw: Option<Buffer>, origin: Option<&Path>) -> Result<Array> {
    decode(tensor, raw, origin).map_err(|error| error.at("tensor", &tensor.name))
}

fn decode(tensor: &proto::Tensor, raw: Option<Buffer>, origin: Option<&Path>) -> Result<Array> {
    let dtype = element_type(tensor.data_type.into()).map_err(unsupported)?;
    let shape: Result<Vec<usize>, _> = tensor.dims.iter().map(|&size| size.try_into()).collect();
    let layout =
        Layout::contiguous(&shape.map_err(|_| malformed!("shape {:?} has a negative size", tensor.dims))?)?;
    let listed = raw.is_none() && tensor.raw_data.is_none() && tensor.data_location != 1;
    // Only the 6-bit floats are packed in raw data but not in the list of numbers.
    let bits = if listed && dtype.bits() == 6 { 8 } else { dtype.bits() };
    let needed = layout.len() / 8 * bits + (layout.len() % 8 * bits).div_ceil(8);
    let mut buffer = match (raw, &tensor.raw_data) {
        _ if tensor.data_location == 1 => external::read(&tensor.external_data, needed, origin)?,
        (Some(buffer), _) => buffer,
        (None, Some(bytes)) => copy(bytes)?,
        (None, None) => copy(typed_field(tensor, dtype)?.bytes())?,
    };
    if buffer.len() != needed {
        let (shape, found) = (layout.shape(), buffer.len());
        return Err(malformed!("{dtype}{shape:?} needs {needed} bytes of data, but has {found}"));
    }
    if bits < 8 {
        buffer = unpack(&buffer, bits, layout.len())?;
    } else if dtype == DType::Bool {
        buffer.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(Array::from_storage(buffer, dtype, layout)?)
}

/// The numbers of the repeated field that holds `dtype`, narrowed to its size.
fn typed_field(tensor: &proto::Tensor, dtype: DType) -> nd4r_array::Result<Array> {
    fn vector<T: nd4r_array::Element>(data: &[T], dtype: DType) -> nd4r_array::Result<Array> {
        ArrayView::from_slice(data, &[data.len()])?.to_dtype(dtype)
    }
    match dtype {
        DType::F32 | DType::C64 => vector(&tensor.float_data, DType::F32),
        DType::F64 | DType::C128 => vector(&tensor.double_data, DType::F64),
        DType::I64 => vector(&tensor.int64_data, dtype),
        DType::U32 | DType::U64 => vector(&tensor.uint64_data, dtype),
        DType::F16 | DType::BF16 => vector(&tensor.int32_data, DType::U16),
        _ if dtype.is_coded() => vector(&tensor.int32_data, DType::U8),
        _ => vector(&tensor.int32_data, dtype),
    }
}

/// Gives each code of a stream, which starts at the lowest bit, a byte of its own.
fn unpack(stream: &[u8], bits: usize, len: usize) -> nd4r_array::Result<Buffer> {
    let mut codes = Buffer::zeroed(len)?;
    for (eight, packed) in codes.chunks_mut(8).zip(stream.chunks(bits)) {
        let word = packed.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        for (place, code) in eight.iter_mut().enumerate() {
            *code = (word >> (place * bits)) as u8 & ((1 << bits) - 1);
        }
    }
    Ok(codes)
}

fn copy(bytes: &[u8]) -> nd4r_array::Result<Buffer> {
    let mut buffer = Buffer::zeroed(bytes.len())?;
    buffer.copy_from_slice(bytes);
    Ok(buffer)
}
