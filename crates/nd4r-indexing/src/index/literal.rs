//! Integer arrays and masks that are written out in an index.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Int;
use crate::{Error, Result, element_count};

/// An integer array or a mask that an [`Index`](super::Index) owns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Literal {
    shape: Vec<usize>,
    values: Values,
}

#[derive(Deserialize)]
struct Unchecked {
    shape: Vec<usize>,
    values: Values,
}

impl TryFrom<Unchecked> for Literal {
    type Error = Error;

    fn try_from(Unchecked { shape, values }: Unchecked) -> Result<Self> {
        Self::new(&shape, values)
    }
}

/// The elements of a [`Literal`], in row-major order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Values {
    /// Indices, which may count from the end.
    Integers(Vec<i64>),
    /// A [mask](crate::mask).
    Mask(Vec<u8>),
}

impl Literal {
    /// An array of any shape. Refuses one that the values do not fill.
    pub fn new(shape: &[usize], values: Values) -> Result<Self> {
        let len = match &values {
            Values::Integers(values) => values.len(),
            Values::Mask(flags) => flags.len(),
        };
        if element_count(shape)? != len {
            return Err(Error::Reshape { from: vec![len], to: shape.to_vec() });
        }
        Ok(Self { shape: shape.to_vec(), values })
    }

    /// An array of a list of integers, of booleans, or of Rust arrays of those.
    pub fn list<T: Nested>(list: &[T]) -> Self {
        let mut shape = vec![list.len()];
        let mut values = T::describe(&mut shape);
        list.iter().for_each(|item| item.append_to(&mut values));
        Self { shape, values }
    }

    /// An array of one such item.
    pub fn scalar(item: impl Nested) -> Self {
        let mut literal = Self::list(&[item]);
        literal.shape.remove(0);
        literal
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements.
    pub fn values(&self) -> &Values {
        &self.values
    }

    fn write(&self, formatter: &mut fmt::Formatter<'_>, axis: usize, number: usize) -> fmt::Result {
        let Some(&size) = self.shape.get(axis) else {
            return match &self.values {
                Values::Integers(values) => write!(formatter, "{}", values[number]),
                Values::Mask(flags) => formatter.write_str(if flags[number] == 0 { "False" } else { "True" }),
            };
        };
        formatter.write_str("[")?;
        for index in 0..size {
            formatter.write_str(if index == 0 { "" } else { ", " })?;
            self.write(formatter, axis + 1, number * size + index)?;
        }
        formatter.write_str("]")
    }
}

/// Writes Python's nested lists.
impl fmt::Display for Literal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(formatter, 0, 0)
    }
}

/// An integer, a boolean, or Rust arrays of those to any depth.
pub trait Nested {
    /// Appends the sizes of its axes to `shape`, and gives an empty list for its elements.
    fn describe(shape: &mut Vec<usize>) -> Values;

    /// Appends its elements to a list from [`describe`](Self::describe).
    fn append_to(&self, values: &mut Values);
}

impl<I: Int> Nested for I {
    fn describe(_: &mut Vec<usize>) -> Values {
        Values::Integers(Vec::new())
    }

    #[inline]
    fn append_to(&self, values: &mut Values) {
        if let Values::Integers(values) = values {
            values.push(self.to_i64());
        }
    }
}

impl Nested for bool {
    fn describe(_: &mut Vec<usize>) -> Values {
        Values::Mask(Vec::new())
    }

    #[inline]
    fn append_to(&self, values: &mut Values) {
        if let Values::Mask(flags) = values {
            flags.push((*self).into());
        }
    }
}

impl<T: Nested, const N: usize> Nested for [T; N] {
    fn describe(shape: &mut Vec<usize>) -> Values {
        shape.push(N);
        T::describe(shape)
    }

    fn append_to(&self, values: &mut Values) {
        self.iter().for_each(|item| item.append_to(values));
    }
}
