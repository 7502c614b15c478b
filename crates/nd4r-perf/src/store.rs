//! JSON files that carry their kind, format and checksum, and are replaced whole.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::Path,
    process,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{Error, Result, error::in_file};

const MOST_BYTES: u64 = 64 << 20;
/// What stands in the checksum's place while it is computed.
const BLANK: &str = "----------------";

pub trait Stored: Serialize + DeserializeOwned {
    const KIND: &'static str;
    const FORMAT: u32;
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "an object with a kind, a format, a checksum and content")]
struct Envelope<T> {
    kind: String,
    format: u32,
    checksum: String,
    content: T,
}

pub fn save<T: Stored>(path: &Path, content: &T) -> Result<()> {
    let envelope = Envelope { kind: T::KIND.into(), format: T::FORMAT, checksum: BLANK.into(), content };
    let text = serde_json::to_string_pretty(&envelope).map_err(std::io::Error::from)? + "\n";
    write_whole(path, &text.replacen(BLANK, &checksum(&text), 1))
}

/// The checksum comes last, after `check`, because every other fault has a more telling message.
pub fn load<T: Stored>(path: &Path, check: impl FnOnce(&T) -> Result<()>) -> Result<T> {
    let damaged = |cause: String| Error::Damaged { kind: T::KIND, cause };
    in_file(path, || {
        let text = read_text(path)?;
        let head: Envelope<IgnoredAny> = parse(&text).map_err(|error| damaged(error.to_string()))?;
        if head.kind != T::KIND {
            return Err(Error::invalid("kind", format!("it is {:?} and not {:?}", head.kind, T::KIND)));
        }
        if head.format != T::FORMAT {
            return Err(Error::Format { kind: T::KIND, found: head.format, supported: T::FORMAT });
        }
        let Envelope { content, .. } = parse(&text).map_err(|error| damaged(error.to_string()))?;
        check(&content)?;
        match checksum(&text.replacen(&head.checksum, BLANK, 1)) == head.checksum {
            true => Ok(content),
            false => Err(damaged("its checksum does not match its content".into())),
        }
    })
}

/// FNV-1a over all but white space, which editors and version control may change.
fn checksum(text: &str) -> String {
    let bytes = text.bytes().filter(|byte| !byte.is_ascii_whitespace());
    let hash = bytes
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    format!("{hash:016x}")
}

/// Bytes that are not UTF-8 become replacement characters, for the parser or the checksum to find.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MOST_BYTES).read_to_end(&mut bytes)? as u64 == MOST_BYTES {
        return Err(Error::invalid("size", "the file has 64 MiB or more"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        let field = Some(error.path().to_string()).filter(|path| path != "." && path != "?");
        Error::invalid(field.unwrap_or("JSON".into()), error.inner().to_string())
    })?;
    reader.end().map_err(|error| Error::invalid("JSON", error.to_string()))?;
    Ok(value)
}

/// A reader sees the old file or the new one. A symbolic link stays, and a device or pipe is written to.
pub fn write_whole(path: &Path, text: &str) -> Result<()> {
    static WRITTEN: AtomicUsize = AtomicUsize::new(0);
    in_file(path, || {
        if path.exists() && !path.is_file() {
            return Ok(fs::write(path, text)?);
        }
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        let new = path.with_file_name(format!(
            ".nd4r-perf-{}-{}.tmp",
            process::id(),
            WRITTEN.fetch_add(1, Relaxed)
        ));
        let mut file = File::create_new(&new)?;
        let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
        drop(file);
        Ok(written.and_then(|()| fs::rename(&new, &path)).inspect_err(|_| drop(fs::remove_file(&new)))?)
    })
}
