//! Describes a file of arrays or a picture.

use std::io::Write;

use nd4r::{
    io::{Archive, Description},
    memory::ByteCount,
};

use super::statistics;
use crate::{
    Result,
    files::{Arrays, Source},
};

/// Values are summed up for this many bytes of a file, so that a large one is described at once.
const READ_AT_MOST: usize = 256 << 20;

/// Goes on past members that cannot be read, and then fails with all of their errors.
pub fn describe(out: &mut dyn Write, Arrays { names, source }: Arrays) -> Result<()> {
    let mut archive = match source {
        Source::Archive(archive) => archive,
        Source::Loaded(format, array) => {
            return Ok(writeln!(
                out,
                "{format}, {}{:?}  {}",
                array.dtype(),
                array.shape(),
                statistics(&array)?
            )?);
        }
    };
    let (format, mut allowance, mut errors) = (archive.format(), READ_AT_MOST, Vec::new());
    if format.has_members() {
        writeln!(out, "{format}, {} array{}", names.len(), if names.len() == 1 { "" } else { "s" })?;
    }
    for (key, value) in archive.metadata() {
        writeln!(out, "  metadata {key:?}: {value:?}")?;
    }
    for name in names {
        match member(&mut archive, &name, &mut allowance) {
            Ok(line) if format.has_members() => writeln!(out, "  {}: {line}", name.escape_debug())?,
            Ok(line) => writeln!(out, "{format}, {line}")?,
            Err(error) => errors.push(error.to_string()),
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(errors.join("\nerror: ").into()) }
}

fn member(archive: &mut Archive<'_>, name: &str, allowance: &mut usize) -> Result<String> {
    let Description { dtype, shape, notes } = archive.describe(name)?;
    let bytes = shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size));
    let notes: String = notes.iter().map(|note| format!(", {note}")).collect();
    let mut line = format!("{dtype}{shape:?}, {}{notes}", ByteCount(bytes));
    if let Some(left) = allowance.checked_sub(bytes) {
        (*allowance, line) = (left, format!("{line}  {}", statistics(&*archive.read(name)?)?));
    }
    Ok(line)
}
