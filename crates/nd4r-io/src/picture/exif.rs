//! The one EXIF tag that changes the pixels: which way up the camera was.

use nd4r_indexing::Layout;

use crate::Result;

/// The tag's value, from 1 to 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Orientation(u16);

impl Orientation {
    pub(super) const UPRIGHT: Self = Self(1);

    /// Reads EXIF data from its TIFF header on. Damaged data leaves the picture as it is stored.
    pub(super) fn from_exif(tiff: Option<&[u8]>) -> Self {
        // Some PNG writers keep the prefix that belongs to JPEG.
        let tiff = tiff.map(|tiff| tiff.strip_prefix(b"Exif\0\0").unwrap_or(tiff));
        tiff.and_then(find_tag).filter(|value| (1..=8).contains(value)).map_or(Self::UPRIGHT, Self)
    }

    /// Views stored pixels of this shape the right way up.
    pub(super) fn upright(self, shape: [usize; 3]) -> Result<Layout> {
        let stored = Layout::contiguous(&shape)?;
        let (mut strides, mut offset) = (stored.strides().to_vec(), 0);
        let flipped = [matches!(self.0, 3 | 4 | 6 | 7), matches!(self.0, 2 | 3 | 7 | 8)];
        for axis in (0..2).filter(|&axis| flipped[axis]) {
            offset += shape[axis].saturating_sub(1) * strides[axis] as usize;
            strides[axis] = -strides[axis];
        }
        Ok(Layout::new(&shape, &strides, offset)?.permute(if self.0 >= 5 {
            &[1, 0, 2]
        } else {
            &[0, 1, 2]
        })?)
    }

    pub(super) fn note(self) -> Option<String> {
        (self != Self::UPRIGHT).then(|| format!("EXIF orientation {}", self.0))
    }
}

fn find_tag(tiff: &[u8]) -> Option<u16> {
    const ORIENTATION: usize = 0x112;
    const LONG: usize = 4;
    const ENTRY_LEN: usize = 12;
    let little = tiff.starts_with(b"II");
    let number = |at: usize, len: usize| {
        let (bytes, push) =
            (tiff.get(at..)?.get(..len)?.iter(), |value, byte: &u8| value << 8 | usize::from(*byte));
        Some(if little { bytes.rev().fold(0, push) } else { bytes.fold(0, push) })
    };
    let directory = number(4, 4)?;
    let mut entries = (0..number(directory, 2)?).map(|entry| directory + 2 + entry * ENTRY_LEN);
    let entry = entries.find(|&entry| number(entry, 2) == Some(ORIENTATION))?;
    number(entry + 8, if number(entry + 2, 2)? == LONG { 4 } else { 2 })?.try_into().ok()
}
