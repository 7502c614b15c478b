//! What goes into a run and what comes out.

use std::{ops::Index, sync::Arc};

use nd4r_array::{Array, ArrayView};
use nd4r_graph::{Datum, Port};

use crate::{Error, Result};

/// A borrowed input: made from a reference to an [`Array`], an [`ArrayView`] or a [`Datum`].
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// A tensor, with any strides. It is read where it lies.
    Tensor(&'a ArrayView<'a>),
    /// A list of tensors.
    List(&'a [Array]),
    /// Nothing, for an optional input. Leaving the input out says the same.
    Absent,
}

impl Input<'_> {
    /// Refuses what `port` does not declare.
    #[inline]
    pub(crate) fn check(self, port: &Port) -> Result<()> {
        let (ty, name) = (port.ty, &port.name);
        let found = match self {
            Self::Tensor(view) if !ty.list && view.dtype() == ty.dtype && port.admits(view.shape()) => {
                return Ok(());
            }
            Self::Tensor(view) => format!("{}{:?}", view.dtype(), view.shape()),
            Self::List(arrays) => match arrays.iter().find(|array| array.dtype() != ty.dtype) {
                None if ty.list => return Ok(()),
                other => format!("a list of {}", other.map_or(ty.dtype, |array| array.dtype())),
            },
            Self::Absent if ty.optional => return Ok(()),
            Self::Absent => "nothing: it is missing".to_owned(),
        };
        Err(Error::Input(format!("input {name:?} must be {}, but found {found}", port.signature())))
    }
}

impl<'a> From<&'a Array> for Input<'a> {
    #[inline]
    fn from(array: &'a Array) -> Self {
        Self::Tensor(array)
    }
}

impl<'a, 'b: 'a> From<&'a ArrayView<'b>> for Input<'a> {
    #[inline]
    fn from(view: &'a ArrayView<'b>) -> Self {
        Self::Tensor(view)
    }
}

impl<'a> From<&'a Datum> for Input<'a> {
    fn from(datum: &'a Datum) -> Self {
        match datum {
            Datum::Tensor(array) => Self::Tensor(array),
            Datum::List(arrays) => Self::List(arrays),
            Datum::Absent => Self::Absent,
        }
    }
}

/// The results of a run, in the graph's output order. Tensors are in row-major order.
///
/// Indexing by name or position gives a tensor, and panics if there is none.
#[derive(Clone, Debug)]
pub struct Outputs {
    pub(crate) names: Arc<[String]>,
    pub(crate) values: Vec<Datum>,
}

impl Outputs {
    /// The output of this name.
    pub fn get(&self, name: &str) -> Option<&Datum> {
        self.iter().find(|output| output.0 == name).map(|output| output.1)
    }

    /// Each output with its name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Datum)> {
        self.names.iter().map(String::as_str).zip(&self.values)
    }

    /// The outputs without their names.
    pub fn into_values(self) -> Vec<Datum> {
        self.values
    }
}

impl Index<usize> for Outputs {
    type Output = Array;

    #[track_caller]
    fn index(&self, position: usize) -> &Array {
        match &self.values[position] {
            Datum::Tensor(array) => array,
            _ => panic!("output {:?} is not a tensor", self.names[position]),
        }
    }
}

impl Index<&str> for Outputs {
    type Output = Array;

    #[track_caller]
    fn index(&self, name: &str) -> &Array {
        match self.names.iter().position(|known| known == name) {
            Some(position) => &self[position],
            None => panic!("no output is named {name:?}; the outputs are {:?}", self.names),
        }
    }
}
