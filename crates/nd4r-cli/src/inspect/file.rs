//! Describes a file of arrays or a picture.

use std::{io::Write, path::Path};

use nd4r::io::Archive;

use crate::Result;

pub fn describe(out: &mut dyn Write, path: &Path) -> Result<()> {
    let mut archive = Archive::open(path)?;
    writeln!(out, "{}", archive.format())?;
    for name in archive.names().to_vec() {
        let description = archive.describe(&name)?;
        writeln!(out, "{}: {}{:?}", name.escape_debug(), description.dtype, description.shape)?;
    }
    Ok(())
}
