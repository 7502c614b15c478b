//! Prints arrays as NumPy does: `Display` is its `str` and `Debug` its `repr`.

mod number;

use std::fmt;

use nd4r_types::{DType, Scalar};

use crate::{Array, ArrayView, ArrayViewMut};

const LINE_WIDTH: usize = 75;
const DEFAULT_PRECISION: usize = 8;
/// Larger arrays show only [`EDGE`] items at each end of each axis.
const MOST_IN_FULL: usize = 1000;
const EDGE: usize = 3;

/// NumPy's `str`. A precision, as in `{:.3}`, limits the digits after the point. `{:#}` leaves nothing out.
///
/// ```
/// use nd4r_array::Array;
///
/// let a = Array::from([[1.5f32, -2.0], [1.0 / 3.0, f32::NAN]]);
/// assert_eq!(format!("{a:.2}"), "[[ 1.5  -2.  ]\n [ 0.33   nan]]");
/// assert_eq!(format!("{:?}", Array::from([1u8, 20])), "array([ 1, 20], dtype=uint8)");
/// ```
impl fmt::Display for ArrayView<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rank() == 0 && formatter.precision().is_none() {
            return formatter
                .write_str(&number::alone(Scalar::read(self.dtype, self.bytes(), 0), self.dtype));
        }
        let abridge = self.len() > MOST_IN_FULL && !formatter.alternate();
        let mut page = Page { view: self, abridge, comma: "", width: LINE_WIDTH, text: String::new() };
        page.body(formatter.precision());
        formatter.write_str(&page.text)
    }
}

/// NumPy's `repr`.
impl fmt::Debug for ArrayView<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OPENING: &str = "array(";
        let abridge = self.len() > MOST_IN_FULL;
        let mut page =
            Page { view: self, abridge, comma: ",", width: LINE_WIDTH - 1, text: OPENING.to_owned() };
        page.body(formatter.precision());
        let mut notes = Vec::new();
        if abridge || self.is_empty() && self.rank() > 1 {
            let sizes: Vec<_> = self.shape().iter().map(usize::to_string).collect();
            notes.push(format!("shape=({}{})", sizes.join(", "), if self.rank() == 1 { "," } else { "" }));
        }
        if self.is_empty() || !matches!(self.dtype, DType::Bool | DType::I64 | DType::F64 | DType::C128) {
            notes.push(format!("dtype={}", self.dtype));
        }
        if !notes.is_empty() {
            page.text.push_str(", ");
            page.word(&notes.join(", "), OPENING.len(), page.width);
        }
        write!(formatter, "{})", page.text)
    }
}

impl fmt::Display for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Display for ArrayViewMut<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(formatter)
    }
}

/// Lays out the brackets, lines and gaps around the elements.
struct Page<'a> {
    view: &'a ArrayView<'a>,
    abridge: bool,
    comma: &'static str,
    width: usize,
    text: String,
}

impl Page<'_> {
    fn body(&mut self, precision: Option<usize>) {
        if self.view.is_empty() {
            return self.text.push_str("[]");
        }
        let mut shown = Vec::new();
        self.collect(0, self.view.layout.offset(), &mut shown);
        let words = match shown[..] {
            [flag @ Scalar::Bool(_)] if self.view.rank() == 0 => vec![number::alone(flag, DType::Bool)],
            _ => number::aligned(&shown, self.view.dtype, precision.unwrap_or(DEFAULT_PRECISION)),
        };
        match self.view.rank() {
            0 => self.text.push_str(&words[0]),
            _ => self.block(0, self.text.len() + 1, &mut words.iter()),
        }
    }

    /// The indices shown along an axis, with `None` for the gap.
    fn shown(&self, axis: usize) -> impl Iterator<Item = Option<usize>> + use<> {
        let size = self.view.shape()[axis];
        let gap = if self.abridge && size > 2 * EDGE { EDGE..size - EDGE } else { size..size };
        (0..gap.start).map(Some).chain((!gap.is_empty()).then_some(None)).chain((gap.end..size).map(Some))
    }

    fn collect(&self, axis: usize, position: usize, shown: &mut Vec<Scalar>) {
        let Some(&stride) = self.view.strides().get(axis) else {
            return shown.push(Scalar::read(self.view.dtype, self.view.bytes(), position));
        };
        for index in self.shown(axis).flatten() {
            self.collect(axis + 1, position.wrapping_add_signed(index as isize * stride), shown);
        }
    }

    fn block(&mut self, axis: usize, indent: usize, words: &mut std::slice::Iter<'_, String>) {
        let inner_axes = self.view.rank() - axis - 1;
        self.text.push('[');
        for (place, index) in self.shown(axis).enumerate() {
            if place > 0 {
                self.text.push_str(self.comma);
                self.text.extend(std::iter::repeat_n('\n', inner_axes));
                self.text.extend(std::iter::repeat_n(' ', if inner_axes == 0 { 1 } else { indent }));
            }
            match (inner_axes, index) {
                // Each open bracket reserves a column for its partner.
                (0, _) => {
                    let word = index.and_then(|_| words.next()).map_or("...", String::as_str);
                    self.word(word, indent, self.width - self.view.rank());
                }
                (_, Some(_)) => self.block(axis + 1, indent + 1, words),
                (_, None) => self.text.push_str("..."),
            }
        }
        self.text.push(']');
    }

    /// Appends a word, on a new line if it would pass column `limit`.
    fn word(&mut self, word: &str, indent: usize, limit: usize) {
        let column = self.text.len() - self.text.rfind('\n').map_or(0, |newline| newline + 1);
        if column + word.len() > limit && column > indent {
            self.text.truncate(self.text.trim_end().len());
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n(' ', indent));
        }
        self.text.push_str(word);
    }
}
