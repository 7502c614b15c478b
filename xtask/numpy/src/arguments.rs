//! Arguments: as they are sent, as they are held, and as the table's calls take them.

use std::{error::Error, io::Read};

use nd4r::{
    Scalar,
    array::{Index, IndexArray, Layout, Source},
    memory::Buffer,
    ops::reduction::Axes,
    prelude::*,
};
use serde::Deserialize;
use serde_json::Value;

/// An argument in a request. Floats are text, because JSON has neither NaN nor infinity.
#[derive(Deserialize)]
pub enum Sent {
    Array(Header),
    Arrays(Vec<Header>),
    Index(String, Vec<Header>),
    Float(String),
    Complex(String, String),
    Integers(Vec<i64>),
    Over(Option<Vec<isize>>, bool),
    Plain(Value),
}

/// An array with the strides that NumPy gave it, counted in elements.
#[derive(Deserialize)]
pub struct Header {
    dtype: String,
    shape: Vec<usize>,
    strides: Vec<isize>,
    offset: usize,
    bytes: usize,
}

pub enum Argument {
    Array(Array),
    Arrays(Vec<Array>),
    Key(Key),
    Number(Scalar),
    Integers(Vec<i64>),
    Over(Chosen),
    Plain(Value),
}

impl Sent {
    /// Reads the memory of its arrays.
    pub fn receive(self, input: &mut impl Read) -> Result<Argument, Box<dyn Error>> {
        let mut read = |Header { dtype, shape, strides, offset, bytes }| -> Result<_, Box<dyn Error>> {
            let mut buffer = Buffer::zeroed(bytes)?;
            input.read_exact(&mut buffer)?;
            Ok(Array::from_storage(buffer, dtype.parse()?, Layout::new(&shape, &strides, offset)?)?)
        };
        Ok(match self {
            Self::Array(header) => Argument::Array(read(header)?),
            Self::Arrays(all) => Argument::Arrays(all.into_iter().map(read).collect::<Result<_, _>>()?),
            Self::Index(text, all) => {
                Argument::Key(Key(text.parse(), all.into_iter().map(read).collect::<Result<_, _>>()?))
            }
            Self::Float(text) => Argument::Number(Scalar::Float(text.parse()?)),
            Self::Complex(re, im) => Argument::Number(Scalar::Complex(re.parse()?, im.parse()?)),
            Self::Integers(list) => Argument::Integers(list),
            Self::Over(axes, keep) => {
                Argument::Over(Chosen(axes.map_or(Axes::All, |axes| Axes::List(axes.into())), keep))
            }
            Self::Plain(Value::Bool(flag)) => Argument::Number(flag.into()),
            Self::Plain(Value::Number(number)) => {
                Argument::Number(Scalar::Int(number.as_i128().ok_or("a float must be sent as text")?))
            }
            Self::Plain(value) => Argument::Plain(value),
        })
    }
}

/// An index read from text. If there are arrays, they take the places of its lists.
pub struct Key(nd4r::indexing::Result<Index>, Vec<Array>);

impl Key {
    pub fn index(&self) -> nd4r::array::Result<Index<IndexArray<'_>>> {
        let (index, mut arrays) = (self.0.as_ref().map_err(Clone::clone)?, self.1.iter());
        Ok(index.map(|list| arrays.next().map_or_else(|| list.clone().into(), IndexArray::Tensor)))
    }
}

/// The axes of a reduction, and whether they are kept.
pub struct Chosen(Axes, bool);

impl Over for &Chosen {
    fn axes(&self) -> Axes {
        self.0.clone()
    }

    fn keeps_dims(&self) -> bool {
        self.1
    }
}

impl OverOne for &Chosen {
    fn axis(&self) -> Option<isize> {
        if let Axes::List(axes) = &self.0 { axes.first().copied() } else { None }
    }
}

/// What a call can take. Converting happens before any timing.
pub trait Parameter<'a>: Sized {
    fn of(argument: &'a mut Argument) -> Option<Self>;
}

macro_rules! parameters {
    ($($($type:ty),* => $cases:tt)*) => {$($(parameters!(@one $type, $cases);)*)*};
    (@one $type:ty, { $($pattern:pat => $value:expr),* }) => {
        impl<'a> Parameter<'a> for $type {
            fn of(argument: &'a mut Argument) -> Option<Self> {
                use Argument as A;
                match argument {
                    $($pattern => Some($value),)*
                    _ => None,
                }
            }
        }
    };
}

parameters! {
    &'a Array, &'a mut Array => { A::Array(array) => array }
    &'a [Array] => { A::Arrays(arrays) => arrays, A::Integers(_) => &[] }
    &'a [i64] => { A::Integers(list) => list }
    &'a Key => { A::Key(key) => key }
    &'a Chosen => { A::Over(chosen) => chosen }
    &'a str => { A::Plain(Value::String(text)) => text }
    Arg<'a, Array> => { A::Array(array) => Arg::Tensor(array), A::Number(number) => Arg::Number(*number) }
    Source<'a> => { A::Array(array) => Source::View(array), A::Number(number) => Source::Number(*number) }
    Scalar => { A::Number(number) => *number }
    f64 => { A::Number(number) => number.real() }
    bool => { A::Number(Scalar::Bool(flag)) => *flag }
    i32, i64, isize, usize => { A::Number(Scalar::Int(number)) => (*number).try_into().ok()? }
    Vec<usize> => { A::Integers(list) => list.iter().map(|&item| item as usize).collect() }
    DType => { A::Plain(Value::String(name)) => name.parse().ok()? }
    Combine, Func, Interpolation, Metric, PadMode, Option<[f64; 2]> => {
        A::Plain(value) => Self::deserialize(&*value).ok()?
    }
    Option<usize> => {
        A::Plain(Value::Null) => None, A::Number(Scalar::Int(number)) => Some((*number).try_into().ok()?)
    }
    Side => { A::Plain(name) => if name == "right" { Side::Right } else { Side::Left } }
    Grid => { A::Plain(name) => if name == "ij" { Grid::Matrix } else { Grid::Cartesian } }
    Overlap => {
        A::Plain(name) => match name.as_str()? {
            "full" => Overlap::Full,
            "same" => Overlap::Same,
            _ => Overlap::Valid,
        }
    }
}

#[cfg(feature = "heavy")]
parameters! {
    FftNorm => { A::Plain(value) => Self::deserialize(&*value).ok()? }
}
