//! The table of operators. Each family lists its rows: a name, and how to build a node of that name.

mod control;
mod elementwise;
mod layers;
mod movement;
mod reduction;
mod sequence;
mod vision;
mod window;

use nd4r_graph::{Result, Value};

use crate::{error::malformed, node::Node, proto::AttributeKind};

type Import = fn(&Node<'_>) -> Result<Vec<Value>>;
type Rows = &'static [(&'static str, Import)];

const FAMILIES: [Rows; 8] = [
    control::ROWS,
    elementwise::ROWS,
    layers::ROWS,
    movement::ROWS,
    reduction::ROWS,
    sequence::ROWS,
    vision::ROWS,
    window::ROWS,
];

/// The operators of the default domain that can be imported, in alphabetical order.
///
/// ```
/// assert!(nd4r_onnx::supported_operators().contains(&"Conv"));
/// ```
pub fn supported_operators() -> Vec<&'static str> {
    let mut names: Vec<_> = FAMILIES.into_iter().flatten().map(|row| row.0).collect();
    names.sort_unstable();
    names
}

pub(crate) fn find(name: &str) -> Option<Import> {
    FAMILIES.into_iter().flatten().find(|row| row.0 == name).map(|row| row.1)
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
            _ => {
                return Err(malformed!(
                    "attribute {:?} is not a number, a string or a list of numbers",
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
