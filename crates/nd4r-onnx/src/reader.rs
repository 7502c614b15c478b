//! Reads a model from a stream, with each weight going straight into its own aligned buffer.
//!
//! Decoding the file as one message would hold every weight twice. Only the path to the weights is walked
//! here: all other fields go to prost.

use std::io::{BufRead, Read};

use nd4r_memory::{Buffer, budget};
use prost::{Message, bytes::Bytes};

use crate::{Error, Result, proto};

const MODEL_GRAPH: u64 = 7;
const GRAPH_INITIALIZER: u64 = 5;
const TENSOR_RAW_DATA: u64 = 9;

/// An initialiser of the outermost graph, with its `raw_data` apart.
pub(crate) type Weight = (proto::Tensor, Option<Buffer>);

/// The model's graph comes without its initialisers.
pub(crate) fn read_model(source: impl BufRead, len: u64) -> Result<(proto::Model, Vec<Weight>)> {
    let (mut model, mut graph, mut weights) = (proto::Model::default(), None, Vec::new());
    Fields { source, position: 0, len }.merge(&mut model, len, MODEL_GRAPH, |fields, end| {
        fields.merge(
            graph.get_or_insert_with(proto::Graph::default),
            end,
            GRAPH_INITIALIZER,
            |fields, end| {
                let (mut tensor, mut raw) = (proto::Tensor::default(), None);
                fields.merge(&mut tensor, end, TENSOR_RAW_DATA, |fields, end| {
                    let buffer = raw.insert(Buffer::zeroed(to_usize(end - fields.position))?);
                    fields.read(buffer)
                })?;
                weights.push((tensor, raw));
                Ok(())
            },
        )
    })?;
    Ok((proto::Model { graph, ..model }, weights))
}

struct Fields<R> {
    source: R,
    position: u64,
    len: u64,
}

impl<R: Read> Fields<R> {
    /// Merges the fields up to `end` into `message`, but hands those with the tag `special` to `take`.
    fn merge(
        &mut self,
        message: &mut impl Message,
        end: u64,
        special: u64,
        mut take: impl FnMut(&mut Self, u64) -> Result<()>,
    ) -> Result<()> {
        while self.position < end {
            let (start, mut field) = (self.position, Vec::new());
            let key = self.varint(&mut field)?;
            let size = match key & 7 {
                0 => self.varint(&mut field).map(|_| 0)?,
                1 => 8,
                2 => self.varint(&mut field)?,
                5 => 4,
                _ => return Err(not_onnx(format_args!("byte {start} does not start a protobuf field"))),
            };
            let field_end = self.position.saturating_add(size);
            if field_end > self.len {
                return Err(self.truncated(field_end));
            } else if field_end > end {
                return Err(not_onnx(format_args!(
                    "the field at byte {start} runs past the end of its message"
                )));
            } else if key == special << 3 | 2 {
                take(self, field_end)?;
            } else {
                let header = field.len();
                budget::check(to_usize(size))?;
                field.resize(header + to_usize(size), 0);
                self.read(&mut field[header..])?;
                message.merge(Bytes::from(field)).map_err(|error| undecodable(start, &error))?;
            }
        }
        Ok(())
    }

    /// Also appends its bytes to `copy`.
    fn varint(&mut self, copy: &mut Vec<u8>) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let mut byte = [0];
            self.read(&mut byte)?;
            copy.push(byte[0]);
            value |= u64::from(byte[0] & 0x7f) << shift;
            if byte[0] < 0x80 {
                return Ok(value);
            }
        }
        Err(not_onnx(format_args!("the number before byte {} does not end", self.position)))
    }

    fn read(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.position += bytes.len() as u64;
        if self.position > self.len {
            return Err(self.truncated(self.position));
        }
        Ok(self.source.read_exact(bytes)?)
    }

    fn truncated(&self, needed: u64) -> Error {
        Error::Format(format!(
            "truncated, or not an ONNX model: expected at least {needed} bytes, found {}",
            self.len
        ))
    }
}

pub(crate) fn not_onnx(why: impl std::fmt::Display) -> Error {
    Error::Format(format!("not an ONNX model: {why}"))
}

/// prost lists every field on the way to the cause, which for deep nesting is a hundred of them.
fn undecodable(start: u64, error: &prost::DecodeError) -> Error {
    match error.to_string() {
        text if text.ends_with("recursion limit reached") => {
            Error::Format("graphs nest deeper than the limit of 30 in an ONNX file".to_owned())
        }
        text => not_onnx(format_args!("in the field at byte {start}, {text}")),
    }
}

/// A size that does not fit is one that the budget refuses.
pub(crate) fn to_usize(size: u64) -> usize {
    size.try_into().unwrap_or(usize::MAX)
}
