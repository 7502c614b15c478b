//! The safetensors format: a length, a JSON header, and little-endian tensors. [`Archive`](crate::Archive)
//! reads it.

use std::{
    cmp::Reverse,
    fmt,
    io::{Seek, SeekFrom, Write},
};

use nd4r_array::{Array, ArrayView};
use nd4r_indexing::Layout;
use nd4r_types::DType;
use serde::{Deserialize, de};
use serde_json::{Value, json};

use crate::{
    ByteOrder, Description, Result,
    archive::{Contents, Members},
    elements::{DATA, Encoding},
    error::{ensure, fault},
    save::check_distinct,
    source::{Input, Source},
};

const METADATA: &str = "__metadata__";
/// The limit of the reference implementation.
const LONGEST_HEADER: u64 = 100_000_000;

/// Writes named arrays, and pairs of text about them. The format has no `complex128`.
pub fn write(
    mut writer: impl Write,
    arrays: &[(&str, &ArrayView<'_>)],
    metadata: &[(&str, &str)],
) -> Result<()> {
    // With the widest elements first, every tensor is aligned for readers that map the file.
    let mut order: Vec<usize> = (0..arrays.len()).collect();
    order.sort_by_key(|&index| Reverse(arrays[index].1.dtype().size()));
    let header = encode_header(arrays, &order, metadata)?;
    writer.write_all(&(header.len() as u64).to_le_bytes())?;
    writer.write_all(header.as_bytes())?;
    let mut in_order = order.iter().map(|&index| arrays[index].1);
    in_order.try_for_each(|array| Encoding(array.dtype(), ByteOrder::Little).write(&mut writer, array))
}

fn encode_header(
    arrays: &[(&str, &ArrayView<'_>)],
    order: &[usize],
    metadata: &[(&str, &str)],
) -> Result<String> {
    check_distinct(arrays.iter().map(|pair| pair.0))?;
    let (mut fields, mut end) = (vec![String::new(); arrays.len()], 0);
    for &index in order {
        let (name, array) = arrays[index];
        ensure!(name != METADATA, Unsupported, "safetensors reserves the name {name:?}");
        let dtype = type_name(array.dtype()).ok_or_else(|| {
            fault!(Unsupported, "safetensors cannot hold {name:?}, which is {}", array.dtype())
        })?;
        let offsets = [end, end + array.len() as u64 * array.dtype().size() as u64];
        let entry = json!({"dtype": dtype, "shape": array.shape(), "data_offsets": offsets});
        (fields[index], end) = (format!("{}:{entry}", Value::from(name)), offsets[1]);
    }
    if !metadata.is_empty() {
        fields.insert(0, format!("\"{METADATA}\":{}", Value::from_iter(metadata.iter().copied())));
    }
    let header = format!("{{{}}}", fields.join(","));
    let padding = " ".repeat(header.len().wrapping_neg() % 8);
    Ok(header + &padding)
}

/// The format's names are those of the variants, in capitals. Types of less than a byte are left out.
fn type_name(dtype: DType) -> Option<String> {
    let name = || format!("{dtype:?}").to_uppercase().replace("F8", "F8_");
    (dtype != DType::C128 && dtype.bits() >= 8).then(name)
}

pub(crate) fn open(mut input: Input<'_>) -> Result<Contents<'_>> {
    let mut len = [0; 8];
    input.fill(&mut len, "the header's length")?;
    let len = u64::from_le_bytes(len);
    ensure!(
        len <= LONGEST_HEADER,
        Malformed,
        "the header claims {len} bytes, and at most {LONGEST_HEADER} are allowed"
    );
    let Header { names, entries, metadata } =
        serde_json::from_slice(&input.read_buffer(len as usize, "the header")?)
            .map_err(|error| fault!(Malformed, "bad safetensors header: {error}"))?;
    Ok(Contents {
        names,
        named: true,
        metadata,
        members: Box::new(Tensors { input, data_start: 8 + len, entries }),
    })
}

struct Tensors<'a> {
    input: Input<'a>,
    data_start: u64,
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

impl Members for Tensors<'_> {
    /// Leaves the input at the tensor's first byte.
    fn describe(&mut self, index: usize) -> Result<Description> {
        let Entry { dtype: name, shape, data_offsets: [start, end] } = &self.entries[index];
        let dtype =
            DType::ALL.into_iter().chain(DType::CODED).find(|&it| type_name(it).as_ref() == Some(name));
        let dtype = dtype.ok_or_else(|| fault!(Unsupported, "the element type {name:?} is not supported"))?;
        let len = Layout::contiguous(shape)?.len() * dtype.size();
        let fits = end.checked_sub(*start) == Some(len as u64);
        ensure!(
            fits,
            Malformed,
            "{dtype} {shape:?} takes {len} bytes, but its offsets are {start} and {end}"
        );
        self.input.seek(SeekFrom::Start(self.data_start))?;
        let size = self.input.remaining()?;
        self.input.seek(SeekFrom::Start(self.data_start + size.min(*start)))?;
        self.input.require(len, DATA)?;
        Ok(Description { dtype, shape: shape[..].into(), notes: Vec::new() })
    }

    fn read(&mut self, index: usize) -> Result<Array> {
        let Description { dtype, shape, .. } = self.describe(index)?;
        Encoding(dtype, ByteOrder::Little).read(&mut self.input, Layout::contiguous(&shape)?)
    }
}

/// Read by hand, because a map would lose the order of the tensors.
#[derive(Default)]
struct Header {
    names: Vec<String>,
    entries: Vec<Entry>,
    metadata: Vec<(String, String)>,
}

impl<'de> Deserialize<'de> for Header {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Header {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object of tensors")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if name == METADATA {
                let pairs: Option<std::collections::BTreeMap<String, String>> = map.next_value()?;
                self.metadata.extend(pairs.into_iter().flatten());
            } else {
                self.names.push(name);
                self.entries.push(map.next_value()?);
            }
        }
        Ok(self)
    }
}
