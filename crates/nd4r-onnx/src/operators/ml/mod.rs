//! The numeric operators of `ai.onnx.ml`. Where the standard is silent, they answer as ONNX Runtime does.

mod features;
mod forest;
mod linear;
mod scores;
mod trees;

use nd4r_array::{Array, DType, Element, prelude::*};
use nd4r_graph::{Result, Value};

use super::{
    Rows,
    expansion::{Any, conform},
};
use crate::{error::malformed, node::Node};

pub(super) const ROWS: Rows = &[
    ("ArrayFeatureExtractor", features::extract),
    ("Binarizer", features::binarize),
    ("FeatureVectorizer", features::vectorize),
    ("Imputer", features::impute),
    ("LabelEncoder", features::encode_labels),
    ("LinearClassifier", linear::classifier),
    ("LinearRegressor", linear::regressor),
    ("Normalizer", features::normalize),
    ("OneHotEncoder", features::one_hot),
    ("SVMClassifier", linear::svm_classifier),
    ("SVMRegressor", linear::svm_regressor),
    ("Scaler", features::scale),
    ("TreeEnsemble", trees::ensemble),
    ("TreeEnsembleClassifier", trees::classifier),
    ("TreeEnsembleRegressor", trees::regressor),
    ("ZipMap", scores::zip_map),
];

/// The input as rows of features. A vector is one row.
fn samples(node: &Node<'_>, dtype: DType) -> Result<Value> {
    conform(&node.input(0)?.cast(dtype)?.at_least(2)?, "the features", &[Any; 2])
}

fn vector<T: Element>(node: &Node<'_>, list: &[T]) -> Result<Value> {
    Ok(node.builder().constant(Array::from_slice(list, &[list.len()])?))
}

/// A list of floats as a constant, unless it is missing or empty.
fn floats(node: &Node<'_>, name: &str) -> Result<Option<Value>> {
    node.floats(name)?.filter(|list| !list.is_empty()).map(|list| vector(node, list)).transpose()
}

/// A list of integers, whose place a list of strings may not take.
fn integers<'a>(node: &Node<'a>, name: &str) -> Result<&'a [i64]> {
    refuse_strings(node)?;
    node.ints(name)?
        .filter(|list| !list.is_empty())
        .ok_or_else(|| malformed!("attribute {name} is missing or empty"))
}

fn refuse_strings(node: &Node<'_>) -> Result<()> {
    match node.proto.attribute.iter().find(|attribute| attribute.name.ends_with("_strings")) {
        Some(attribute) => {
            Err(malformed!("attribute {:?} holds strings, which are not supported", attribute.name))
        }
        None => Ok(()),
    }
}
