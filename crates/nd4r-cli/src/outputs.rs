//! Writes a run's outputs to a folder or an archive.

use std::{
    collections::HashSet,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

use nd4r::{ArrayView, exec::Outputs, graph::Datum, io::Format};

use crate::{Result, files::is_same_file};

/// File systems allow 255 bytes, and the extension and a temporary name need some.
const LONGEST_NAME: usize = 180;

/// Each tensor of each output. Those of a list are numbered, as in `name.0`.
pub fn tensors(outputs: &Outputs) -> Vec<(String, &ArrayView<'static>)> {
    let mut tensors = Vec::new();
    for (name, datum) in outputs.iter() {
        let name_of =
            |place| if let Datum::List(_) = datum { format!("{name}.{place}") } else { name.to_owned() };
        tensors.extend(datum.arrays().iter().enumerate().map(|(place, array)| (name_of(place), &**array)));
    }
    tensors
}

/// Writes nothing if a file would replace one of `sources`.
pub fn save(out: &Path, tensors: &[(String, &ArrayView<'_>)], sources: &[PathBuf]) -> Result<()> {
    let names = tensors.iter().map(|tensor| tensor.0.clone());
    if Format::from_extension(out).is_some() && !out.is_dir() {
        refuse_overwrite(out, sources)?;
        let names = distinct(names, str::to_owned);
        let members: Vec<_> =
            names.iter().zip(tensors).map(|(name, tensor)| (name.as_str(), tensor.1)).collect();
        return Ok(nd4r::io::save_all(out, &members)?);
    }
    let paths = paths_in(out, names, "npy");
    paths.iter().try_for_each(|path| refuse_overwrite(path, sources))?;
    make_folder(out)?;
    Ok(paths.iter().zip(tensors).try_for_each(|(path, tensor)| nd4r::save(path, tensor.1))?)
}

/// A path inside `folder` for each name. No two are the same, even where case does not count.
pub fn paths_in(folder: &Path, names: impl Iterator<Item = String>, extension: &str) -> Vec<PathBuf> {
    let names = distinct(names.map(|name| file_stem(&name)), str::to_ascii_lowercase);
    names.iter().map(|name| folder.join(format!("{name}.{extension}"))).collect()
}

pub fn make_folder(path: &Path) -> Result<()> {
    Ok(fs::create_dir_all(path)
        .map_err(|error| format!("{}: cannot make the folder: {error}", path.display()))?)
}

pub fn refuse_overwrite(path: &Path, sources: &[PathBuf]) -> Result<()> {
    match sources.iter().find(|source| is_same_file(path, source)) {
        Some(source) => Err(format!(
            "writing {} would replace the input {}; choose another name",
            path.display(),
            source.display()
        )
        .into()),
        None => Ok(()),
    }
}

/// Percent-encodes all but letters, digits, `_`, `-` and inner dots, so that every system takes the name.
fn file_stem(name: &str) -> String {
    let base = name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    let numbered = base
        .strip_suffix(|last: char| last.is_ascii_digit())
        .is_some_and(|rest| ["com", "lpt"].contains(&rest));
    let escape_first = numbered || ["", "con", "prn", "aux", "nul"].contains(&&*base);
    let mut stem = String::new();
    for (place, byte) in name.bytes().enumerate() {
        if (byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)) && !(escape_first && place == 0) {
            stem.push(byte.into());
        } else {
            write!(stem, "%{byte:02X}").expect("a string takes anything");
        }
    }
    stem.truncate(LONGEST_NAME);
    if stem.is_empty() { "%".to_owned() } else { stem }
}

/// Appends `~` and its position to each name whose key an earlier one has.
fn distinct(names: impl Iterator<Item = String>, key: fn(&str) -> String) -> Vec<String> {
    let mut taken = HashSet::new();
    let free = |(position, mut name): (usize, String)| {
        while !taken.insert(key(&name)) {
            name = format!("{name}~{position}");
        }
        name
    };
    names.enumerate().map(free).collect()
}
