//! Products so small that planning them would take longer than computing them.

use nd4r_types::DType;

use super::{
    LINE,
    list::List,
    tile::{self, Fetch, Panels, Rows, Strip},
};
use crate::Isa;

/// The most rows, depth or columns.
const SIDE: usize = 64;

/// A product of two small row-major matrices of floats. It gives the bits that a [`Product`](super::Product) does.
#[derive(Clone, Copy, Debug)]
pub struct Small {
    dtype: DType,
    sizes: [usize; 3],
}

impl Small {
    /// The product with these `[rows, depth, columns]`, if it is small and its rows are whole cache lines.
    #[inline]
    pub fn new(dtype: DType, sizes @ [rows, depth, columns]: [usize; 3]) -> Option<Self> {
        let small = sizes.iter().all(|size| (1..=SIDE).contains(size)) && rows * depth * columns <= 1 << 16;
        let fits = small
            && matches!(dtype, DType::F32 | DType::F64)
            && (columns * dtype.size()).is_multiple_of(LINE);
        fits.then_some(Self { dtype, sizes })
    }

    /// Writes `a` times `b` to `out`.
    ///
    /// # Panics
    /// If a buffer is too short.
    pub fn run(self, isa: Isa, a: &[u8], b: &[u8], out: &mut [u8]) {
        let ([count, depth, columns], size) = (self.sizes, self.dtype.size());
        let (width, mut rows) = (columns * size, List::<isize, SIDE>::new());
        rows.append(count, |row| (row * depth * size) as isize);
        let strip = Strip {
            a: a[..count * depth * size].as_ptr(),
            rows: &rows,
            segments: &[0],
            run: depth,
            b: Panels {
                start: b[..depth * width].as_ptr(),
                depth_step: width as isize,
                panel_step: LINE as isize,
            },
            fetch: Fetch::Nothing,
            columns: 0..width,
            out: Rows { start: out[..count * width].as_mut_ptr(), step: width },
            addends: &[],
            factor: None,
            stretch: None,
            clamp: None,
        };
        // SAFETY: the strip describes just the three slices, whose rows are whole lines.
        unsafe {
            if size == 4 { tile::multiply::<f32>(isa, &strip) } else { tile::multiply::<f64>(isa, &strip) }
        }
    }
}
