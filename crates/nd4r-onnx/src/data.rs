//! Reads the `.pb` files of ONNX's test layout.

use std::path::Path;

use nd4r_graph::{Datum, Type};
use prost::{Message, bytes::Bytes};

use crate::{Error, Result, proto, tensor::to_array};

/// Reads a tensor, a sequence or an optional. The files do not say which they hold, so `ty` does, and
/// `None` stands for a tensor. Its element type is not checked.
pub fn load_datum(path: impl AsRef<Path>, ty: Option<Type>) -> Result<Datum> {
    let path = path.as_ref();
    read(path, ty).map_err(|error| error.in_file(path))
}

fn read(path: &Path, ty: Option<Type>) -> Result<Datum> {
    nd4r_memory::budget::check(crate::reader::to_usize(std::fs::metadata(path)?.len()))?;
    let bytes = Bytes::from(std::fs::read(path)?);
    let tensor = |tensor: &proto::Tensor| to_array(tensor, None, Some(path));
    let list = |sequence: proto::Sequence| {
        sequence.tensors.iter().map(tensor).collect::<Result<_, _>>().map(Datum::List)
    };
    Ok(match ty {
        Some(Type { optional: true, .. }) => match decode(bytes, "optional")? {
            proto::Optional { tensor: Some(inner), .. } => Datum::Tensor(tensor(&inner)?),
            proto::Optional { sequence: Some(inner), .. } => list(inner)?,
            _ => Datum::Absent,
        },
        Some(Type { list: true, .. }) => list(decode(bytes, "sequence")?)?,
        _ => Datum::Tensor(tensor(&decode(bytes, "tensor")?)?),
    })
}

fn decode<T: Message + Default>(bytes: Bytes, what: &str) -> Result<T> {
    T::decode(bytes).map_err(|error| Error::Format(format!("not an ONNX {what}: {error}")))
}
