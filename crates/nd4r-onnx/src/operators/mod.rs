//! The table of operators. Each family lists its rows: a name, and how to build a node of that name.

mod activation;
mod cast;
mod control;
mod einsum;
mod elementwise;
mod expansion;
mod few_bits;
#[cfg(feature = "fft")]
mod fourier;
mod layers;
mod ml;
mod movement;
mod normalization;
mod quantize;
mod random;
mod recurrent;
mod reduction;
mod selection;
mod sequence;
mod signal;
mod softmax;
mod training;
mod transformer;
mod vision;
mod window;

use std::ops::RangeInclusive;

use nd4r_graph::{Result, Value};

use crate::{
    OPSETS,
    error::malformed,
    node::Node,
    proto::{self, AttributeKind},
};

type Import = fn(&Node<'_>) -> Result<Vec<Value>>;
type Rows = &'static [(&'static str, Import)];

/// The default domain, which files also call `""`.
pub(crate) const STANDARD: &str = "ai.onnx";

/// Each domain, with the versions of it that can be imported.
const DOMAINS: [(&str, RangeInclusive<i64>); 5] = [
    (STANDARD, OPSETS),
    ("ai.onnx.ml", 1..=5),
    ("ai.onnx.preview", 1..=1),
    ("ai.onnx.preview.training", 1..=1),
    ("com.microsoft", 1..=1),
];

/// The operators that did not change between opsets 1 and 7, and so can be imported from the earlier ones too.
const ORIGINAL: &str = "ArgMax ArgMin Constant Conv ConvTranspose DepthToSpace Flatten Gather GlobalAveragePool \
    GlobalMaxPool Hardmax Identity If LRN LogSoftmax Loop LpNormalization MatMul MaxPool MaxRoiPool Not \
    RandomNormal RandomNormalLike RandomUniform RandomUniformLike ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp \
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Shape Size Slice Softmax Softplus \
    Softsign SpaceToDepth Squeeze TopK Transpose Unsqueeze";

/// Each family's rows, with their domain.
const FAMILIES: &[(&str, Rows)] = &[
    (STANDARD, cast::ROWS),
    (STANDARD, control::ROWS),
    (STANDARD, elementwise::ROWS),
    ("com.microsoft", few_bits::ROWS),
    #[cfg(feature = "fft")]
    (STANDARD, fourier::ROWS),
    (STANDARD, layers::ROWS),
    ("ai.onnx.ml", ml::ROWS),
    (STANDARD, movement::ROWS),
    (STANDARD, normalization::ROWS),
    (STANDARD, quantize::ROWS),
    ("com.microsoft", quantize::MICROSOFT),
    (STANDARD, random::ROWS),
    (STANDARD, recurrent::ROWS),
    ("com.microsoft", recurrent::MICROSOFT),
    (STANDARD, reduction::ROWS),
    (STANDARD, selection::ROWS),
    (STANDARD, sequence::ROWS),
    (STANDARD, signal::ROWS),
    (STANDARD, training::LOSSES),
    ("ai.onnx.preview.training", training::OPTIMISERS),
    (STANDARD, transformer::ROWS),
    ("ai.onnx.preview", transformer::PREVIEW_ROWS),
    ("com.microsoft", transformer::MICROSOFT_ROWS),
    (STANDARD, vision::ROWS),
    (STANDARD, window::ROWS),
    ("com.microsoft", window::MICROSOFT),
];

/// The operators that can be imported, in alphabetical order. Those outside the default domain begin with
/// their domain.
///
/// ```
/// assert!(nd4r_onnx::supported_operators().iter().any(|name| name == "Conv"));
/// ```
pub fn supported_operators() -> Vec<String> {
    let names = FAMILIES.iter().flat_map(|(domain, rows)| rows.iter().map(|row| qualified(domain, row.0)));
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names
}

pub(crate) fn qualified(domain: &str, name: &str) -> String {
    if domain == STANDARD { name.to_owned() } else { format!("{domain}.{name}") }
}

pub(crate) fn find(node: &proto::Node) -> Option<Import> {
    let mut rows = FAMILIES.iter().filter(|family| family.0 == node.domain()).flat_map(|family| family.1);
    rows.find(|row| row.0 == node.op_type).map(|row| row.1)
}

/// The versions of its domain in which a node can be imported.
pub(crate) fn versions(node: &proto::Node) -> Option<RangeInclusive<i64>> {
    let (_, versions) = DOMAINS.into_iter().find(|known| known.0 == node.domain())?;
    let is_original = ORIGINAL.split_whitespace().any(|name| name == node.op_type);
    Some(if is_original { 1..=*versions.end() } else { versions })
}

/// Builds a node from the user's registry.
pub(crate) fn custom(node: &Node<'_>) -> Result<Vec<Value>> {
    let mut fields = serde_json::Map::new();
    for attribute in &node.proto.attribute {
        let value = match attribute.kind {
            kind if kind == AttributeKind::Float as i32 => attribute.f.into(),
            kind if kind == AttributeKind::Int as i32 => attribute.i.into(),
            kind if kind == AttributeKind::String as i32 => String::from_utf8_lossy(&attribute.s).into(),
            kind if kind == AttributeKind::Floats as i32 => attribute.floats.clone().into(),
            kind if kind == AttributeKind::Ints as i32 => attribute.ints.clone().into(),
            kind if kind == AttributeKind::Strings as i32 => {
                attribute.strings.iter().map(|it| String::from_utf8_lossy(it)).collect()
            }
            _ => {
                return Err(malformed!(
                    "attribute {:?} is not a number, a string or a list of them",
                    attribute.name
                ));
            }
        };
        node.ignore(&attribute.name);
        fields.insert(attribute.name.clone(), value);
    }
    let build = |attributes| node.scope.importer.registry.build(&node.proto.op_type, attributes);
    // Serde reads a struct with no fields from null.
    let unit = fields.is_empty().then(|| build(serde_json::Value::Null).ok()).flatten();
    node.builder().apply_all(unit.map_or_else(|| build(fields.into()), Ok)?, &node.inputs_from(0)?)
}

/// One output from the math vocabulary.
fn one(value: nd4r_array::Result<Value>) -> Result<Vec<Value>> {
    Ok(vec![value?])
}
