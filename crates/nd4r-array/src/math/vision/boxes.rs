//! Boxes in a picture: mapping them back from a model's input, and drawing them.

use std::ops::Range;

use nd4r_indexing::Layout;

use super::preprocess::{Pixels, luma};
use crate::{ArrayView, ArrayViewMut, Result};

/// A box in pixels from the top left corner. Pixel `i` reaches from `i` to `i + 1`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Rect {
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

impl Rect {
    /// Outlines the box in `picture`, `thickness` pixels inwards from its edges. What lies outside the
    /// picture is left out. The colour is 8-bit RGB, and is adapted to grey, alpha, 16 bits and floats.
    ///
    /// ```
    /// use nd4r_array::{Array, DType, prelude::*};
    ///
    /// let mut picture = Array::zeros(&[3, 4], DType::U8)?;
    /// Rect { left: 1.0, top: 0.0, right: 9.0, bottom: 3.0 }.draw(&mut picture.view_mut()?, [7, 7, 7], 1)?;
    /// assert_eq!(picture.to_vec::<u8>()?, [0, 7, 7, 7, 0, 7, 0, 0, 0, 7, 7, 7]);
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    pub fn draw(self, picture: &mut ArrayViewMut<'_>, colour: [u8; 3], thickness: usize) -> Result<()> {
        let Pixels { layout, white } = Pixels::of(picture.layout(), picture.dtype())?;
        if [self.left, self.top, self.right, self.bottom].iter().any(|edge| edge.is_nan()) {
            return Ok(());
        }
        let (grey, [red, green, blue]) = (luma(colour.map(f64::from)).round(), colour.map(f64::from));
        let channels = layout.shape()[2];
        let ink = if channels < 3 { [grey, 255.0, 0.0, 0.0] } else { [red, green, blue, 255.0] };
        let ink = ink.map(|level| level * white / 255.0);
        let ink = ArrayView::from_slice(&ink[..channels], &[channels])?;
        let [rows, top, bottom] = bands(self.top, self.bottom, thickness, layout.shape()[0]);
        let [columns, left, right] = bands(self.left, self.right, thickness, layout.shape()[1]);
        for (rows, columns) in [(&top, &columns), (&bottom, &columns), (&rows, &left), (&rows, &right)] {
            if !rows.is_empty() && !columns.is_empty() {
                let (strides, shape) = (layout.strides(), [rows.len(), columns.len(), channels]);
                let corner = rows.start as isize * strides[0] + columns.start as isize * strides[1];
                let band = Layout::new(&shape, strides, layout.offset().wrapping_add_signed(corner))?;
                picture.view_mut().with_layout(band)?.assign(&ink)?;
            }
        }
        Ok(())
    }
}

/// The pixels of an axis that a box covers, and those of its two edges.
fn bands(one: f32, other: f32, thickness: usize, size: usize) -> [Range<usize>; 3] {
    let low = f64::from(one.min(other)).round();
    // A box too thin to cover a pixel still shows.
    let (high, thickness) = (f64::from(one.max(other)).round().max(low + 1.0), thickness as f64);
    let bands = [(low, high), (low, high.min(low + thickness)), (low.max(high - thickness), high)];
    bands.map(|(start, end)| (start as usize).min(size)..(end as usize).min(size))
}

/// Where a picture ended up in a model's input. [`Preprocess::apply`](super::Preprocess::apply) returns it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The picture's height and width.
    pub original: [usize; 2],
    /// Its height and width after resizing.
    pub resized: [usize; 2],
    /// The row and column of its top left corner in the input: negative if cropped, positive if padded.
    pub corner: [isize; 2],
}

impl Placement {
    /// Takes a box from the input's pixels to the picture's, and clips it to the picture.
    pub fn to_original(self, rect: Rect) -> Rect {
        let back = |edge: f32, axis: usize| {
            let share = (f64::from(edge) - self.corner[axis] as f64) / self.resized[axis] as f64;
            (share.clamp(0.0, 1.0) * self.original[axis] as f64) as f32
        };
        Rect {
            left: back(rect.left, 1),
            top: back(rect.top, 0),
            right: back(rect.right, 1),
            bottom: back(rect.bottom, 0),
        }
    }
}
