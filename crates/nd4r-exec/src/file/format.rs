//! The header and the index of a program file. `docs/program-files.md` gives the format.
//!
//! This is the only use of bincode. It stores fields by position, so a change to these structs needs a new
//! [`VERSION`], and the old structs must then stay for the files that users have.

use std::ops::Range;

use bincode::config::{self, Config};
use nd4r_array::{DType, Layout};
use serde::{Deserialize, Deserializer, Serialize};

use super::{
    FileCause,
    error::{Result, intact},
};

/// As in PNG, the first and the last bytes show a transfer that took the file for text.
pub(super) const SIGNATURE: [u8; 8] = *b"\x89ND4R\r\n\x1a";
pub(super) const VERSION: u32 = 1;
/// Of every section, in the file and in memory.
pub(super) const ALIGNMENT: usize = 64;
/// Room for about a million tensors.
const LARGEST_INDEX: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Header {
    signature: [u8; 8],
    pub(super) version: u32,
    pub(super) index_checksum: u32,
    index_start: u64,
    index_len: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Index {
    /// In the order in which they follow the header.
    pub(super) sections: Vec<Section>,
    pub(super) portable: Part,
    pub(super) prepared: Option<Prepared>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Prepared {
    #[serde(deserialize_with = "text")]
    pub(super) key: String,
    pub(super) part: Part,
}

/// Bytes that are padded with zeros to the [`ALIGNMENT`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Section {
    pub(super) len: usize,
    /// Of the bytes and their padding.
    pub(super) checksum: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Part {
    /// The section that holds the graph's structure.
    pub(super) graph: usize,
    pub(super) constants: Vec<Tensor>,
}

/// A constant that fills its section.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tensor {
    pub(super) section: usize,
    #[serde(deserialize_with = "text")]
    pub(super) dtype: String,
    pub(super) shape: Vec<usize>,
    /// The order in which the axes nest, outermost first.
    pub(super) order: Vec<usize>,
}

impl Header {
    /// Its last four bytes are the checksum of the others.
    pub(super) const LEN: usize = ALIGNMENT;

    pub(super) fn new(index_start: u64, index: &[u8]) -> Self {
        let (index_checksum, index_len) = (crc32fast::hash(index), index.len() as u64);
        Self { signature: SIGNATURE, version: VERSION, index_checksum, index_start, index_len }
    }

    pub(super) fn encode(&self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        let (fields, checksum) = bytes.split_at_mut(Self::LEN - 4);
        bincode::serde::encode_into_slice(self, fields, config::legacy()).expect("the fields fit");
        checksum.copy_from_slice(&crc32fast::hash(fields).to_le_bytes());
        bytes
    }

    /// `start` is as much of the header as a file of `found` bytes holds.
    pub(super) fn decode(start: &[u8], found: u64) -> Result<Self> {
        if !start.iter().zip(SIGNATURE).all(|(&byte, expected)| byte == expected) {
            return Err(FileCause::Foreign);
        } else if start.len() < Self::LEN {
            return Err(FileCause::Truncated { needed: Self::LEN as u64, found });
        }
        let (header, _): (Self, _) =
            bincode::serde::decode_from_slice(start, config::legacy()).expect("any bytes make the fields");
        if header.version > VERSION {
            return Err(FileCause::Newer(header.version));
        }
        intact!(header.version > 0 && header.encode() == start, "the header does not match its checksum");
        let needed = header.index_start.saturating_add(header.index_len);
        if found < needed {
            return Err(FileCause::Truncated { needed, found });
        }
        intact!(found == needed, "the file should end after {needed} bytes, but has {found}");
        intact!(header.index_len <= LARGEST_INDEX as u64, "the index claims {} bytes", header.index_len);
        Ok(header)
    }

    /// Where the index lies. It ends the file.
    pub(super) fn index(&self) -> Range<u64> {
        self.index_start..self.index_start + self.index_len
    }
}

impl Index {
    pub(super) fn encode(&self) -> Vec<u8> {
        bincode::serde::encode_to_vec(self, limited()).expect("a vector takes anything")
    }

    /// Also gives where each section starts.
    pub(super) fn decode(bytes: &[u8], header: &Header) -> Result<(Self, Vec<u64>)> {
        intact!(crc32fast::hash(bytes) == header.index_checksum, "the index does not match its checksum");
        let (index, _): (Self, _) = bincode::serde::borrow_decode_from_slice(bytes, limited())
            .map_err(|error| FileCause::Damaged(format!("cannot read the index: {error}")))?;
        let (mut starts, mut end) = (Vec::new(), Header::LEN as u64);
        for section in &index.sections {
            starts.push(end);
            end = end.saturating_add(section.padded_len() as u64);
        }
        intact!(end == header.index_start, "the sections end at byte {end}, not where the index starts");
        for part in index.parts() {
            intact!(
                part.sections().all(|it| it < starts.len()),
                "the index refers to a section that is missing"
            );
        }
        Ok((index, starts))
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &Part> {
        [&self.portable].into_iter().chain(self.prepared.as_ref().map(|prepared| &prepared.part))
    }
}

impl Part {
    pub(super) fn sections(&self) -> impl Iterator<Item = usize> {
        self.constants.iter().map(|tensor| tensor.section).chain([self.graph])
    }
}

impl Section {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(bytes);
        checksum.update(padding(bytes.len()));
        Self { len: bytes.len(), checksum: checksum.finalize() }
    }

    pub(super) fn padded_len(self) -> usize {
        self.len.saturating_add(padding(self.len).len())
    }
}

impl Tensor {
    /// Its type and layout, which must fill `len` bytes. So no tensor has more elements than the file has bytes.
    pub(super) fn describe(&self, len: usize) -> Result<(DType, Layout)> {
        let Self { dtype, shape, order, .. } = self;
        let known = DType::ALL.into_iter().chain(DType::CODED).find(|known| known.name() == dtype);
        let dtype = known.ok_or_else(|| nd4r_ops::invalid!("this release has no element type {dtype:?}"))?;
        let layout = Layout::dense(shape, order)?;
        intact!(
            layout.len().checked_mul(dtype.size()) == Some(len),
            "{dtype}{shape:?} does not fill {len} bytes"
        );
        Ok((dtype, layout))
    }
}

/// What follows a section of `len` bytes.
pub(super) fn padding(len: usize) -> &'static [u8] {
    &[0; ALIGNMENT][..len.wrapping_neg() % ALIGNMENT]
}

fn limited() -> impl Config {
    config::standard().with_limit::<LARGEST_INDEX>()
}

/// Borrows first, because bincode would allocate a string at the length that it claims.
fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    <&str>::deserialize(deserializer).map(str::to_owned)
}
