//! Tells formats apart, by content or by extension.

use std::{fmt, path::Path};

use crate::{Error, Result, error::fault};

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// One NumPy array.
    Npy,
    /// A ZIP archive of NPY files, which is also how SciPy stores a sparse matrix.
    Npz,
    /// Named tensors after a JSON header.
    Safetensors,
    /// Netpbm's black and white pictures.
    Pbm,
    /// Netpbm's grey pictures.
    Pgm,
    /// Netpbm's colour pictures.
    Ppm,
    /// JPEG, which is read but not written.
    Jpeg,
    /// PNG.
    Png,
}

/// Each format's name, feature and extensions, in the order of the enum.
const TABLE: [(Format, &str, &str, &[&str]); 8] = [
    (Format::Npy, "NPY", "npy", &["npy"]),
    (Format::Npz, "NPZ", "npz", &["npz"]),
    (Format::Safetensors, "safetensors", "safetensors", &["safetensors"]),
    (Format::Pbm, "PBM", "netpbm", &["pbm"]),
    (Format::Pgm, "PGM", "netpbm", &["pgm"]),
    (Format::Ppm, "PPM", "netpbm", &["ppm", "pnm"]),
    (Format::Jpeg, "JPEG", "jpeg", &["jpg", "jpeg"]),
    (Format::Png, "PNG", "png", &["png"]),
];

pub(crate) const NPY_MAGIC: &[u8] = b"\x93NUMPY";

impl Format {
    /// How many bytes [`detect`](Self::detect) looks at.
    pub const SIGNATURE_LEN: usize = 16;

    /// The format of the data that starts with these bytes.
    ///
    /// ```
    /// use nd4r_io::Format;
    ///
    /// assert_eq!(Format::detect(b"P6 640 480 255\n"), Some(Format::Ppm));
    /// ```
    pub fn detect(start: &[u8]) -> Option<Self> {
        Some(match start {
            _ if start.starts_with(NPY_MAGIC) => Self::Npy,
            // This one has no signature, only a length, which may spell another format's.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Npz,
            [b'P', b'1' | b'4', b'\t'..=b'\r' | b' ' | b'#', ..] => Self::Pbm,
            [b'P', b'2' | b'5', b'\t'..=b'\r' | b' ' | b'#', ..] => Self::Pgm,
            [b'P', b'3' | b'6', b'\t'..=b'\r' | b' ' | b'#', ..] => Self::Ppm,
            [0xff, 0xd8, 0xff, ..] => Self::Jpeg,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            _ => return None,
        })
    }

    /// The format that the extension of `path` stands for, in any case.
    pub fn from_extension(path: impl AsRef<Path>) -> Option<Self> {
        let extension = path.as_ref().extension()?;
        TABLE
            .iter()
            .find(|row| row.3.iter().any(|known| extension.eq_ignore_ascii_case(known)))
            .map(|row| row.0)
    }

    /// Whether files of this format hold a picture.
    pub fn is_picture(self) -> bool {
        matches!(self, Self::Pbm | Self::Pgm | Self::Ppm | Self::Jpeg | Self::Png)
    }

    /// Whether files of this format hold any number of named arrays.
    pub fn has_members(self) -> bool {
        matches!(self, Self::Npz | Self::Safetensors)
    }

    pub(crate) fn require(start: &[u8]) -> Result<Self> {
        Self::detect(start)
            .ok_or_else(|| unexpected("NPY, NPZ, safetensors, PBM, PGM, PPM, JPEG or PNG", start))
    }

    pub(crate) fn left_out(self) -> Error {
        fault!(Unsupported, "{self} needs the `{}` feature of nd4r-io", TABLE[self as usize].2)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(TABLE[*self as usize].1)
    }
}

/// Says what data that starts with these bytes is instead.
pub(crate) fn unexpected(expected: &str, start: &[u8]) -> Error {
    let start = &start[..start.len().min(Format::SIGNATURE_LEN)];
    let known = match start {
        [] => Some("no data"),
        [0x80, 2..=5, ..] => Some("a Python pickle, which is never run"),
        _ if start.starts_with(b"version https://") => Some("a Git LFS pointer"),
        [b'G', b'I', b'F', ..] => Some("GIF"),
        [b'I', b'I', b'*', 0, ..] | [b'M', b'M', 0, b'*', ..] => Some("TIFF"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("WebP"),
        [0x89, b'H', b'D', b'F', ..] => Some("HDF5"),
        [0x1f, 0x8b, ..] => Some("gzip"),
        _ => Format::detect(start).map(|format| TABLE[format as usize].1),
    };
    match known {
        Some(found) => fault!(Unsupported, "expected {expected}, found {found}"),
        None => {
            fault!(Unsupported, "expected {expected}, found data that starts \"{}\"", start.escape_ascii())
        }
    }
}
