//! The driver's compiled pipelines, kept in a file between processes.
//!
//! The file is a line with the key, a line with the checksum of the rest, and then the driver's own bytes.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use nd4r_exec::{Error, Result};
use wgpu::{AdapterInfo, PipelineCache};

/// A larger file is not read, and so a cache that has grown this far starts anew.
const MOST_BYTES: u64 = 256 << 20;

/// What a [`Gpu`](crate::Gpu) found in the file of its pipeline cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheState {
    /// There is no cache folder, or the driver keeps its own cache, as those of Metal and DirectX 12 do.
    Off,
    /// There was no file.
    New,
    /// The file was of this adapter, driver and engine, and whole.
    Restored,
    /// The file was stale or damaged, and will be replaced.
    Rebuilt,
}

pub(crate) struct Cache {
    pub(crate) pipelines: PipelineCache,
    pub(crate) state: CacheState,
    /// Whether the file lacks something.
    pub(crate) changed: AtomicBool,
    path: PathBuf,
    key: String,
}

impl Cache {
    pub(crate) fn open(device: &wgpu::Device, info: &AdapterInfo, folder: &Path) -> Self {
        let AdapterInfo { backend, vendor, device: model, name, driver, driver_info, .. } = info;
        let path = folder.join(format!("pipelines-{backend}-{vendor:x}-{model:x}.bin"));
        let key = format!("nd4r {} {name:?} {driver:?} {driver_info:?}", env!("CARGO_PKG_VERSION"));
        // Reading a pipe would wait for a writer.
        let is_readable = fs::metadata(&path).map(|file| file.is_file() && file.len() <= MOST_BYTES);
        let file =
            matches!(is_readable, Ok(true)).then(|| fs::read(&path).ok()).flatten().unwrap_or_default();
        let (head, data) = file.split_at_checked(header(&key, &[]).len()).unwrap_or_default();
        let data = (head == header(&key, data).as_bytes()).then_some(data);
        let state = match (data, is_readable) {
            (Some(_), _) => CacheState::Restored,
            (None, Ok(_)) => CacheState::Rebuilt,
            (None, Err(_)) => CacheState::New,
        };
        let descriptor = wgpu::PipelineCacheDescriptor { label: None, data, fallback: true };
        // SAFETY: the data must have come from `get_data` on such an adapter. `save` writes nothing else, and the key
        // and the checksum show that this file is one of its own, unchanged, for this adapter and driver.
        #[expect(unsafe_code, reason = "the driver trusts the bytes")]
        let pipelines = unsafe { device.create_pipeline_cache(&descriptor) };
        Self { pipelines, state, changed: AtomicBool::new(state == CacheState::Rebuilt), path, key }
    }

    pub(crate) fn save(&self) -> Result<()> {
        let Some(data) = self.changed.swap(false, Relaxed).then(|| self.pipelines.get_data()).flatten()
        else {
            return Ok(());
        };
        // If the folder cannot be made, writing says why.
        _ = self.path.parent().map(fs::create_dir_all);
        let bytes = [header(&self.key, &data).as_bytes(), &data].concat();
        nd4r_io::write_atomically(&self.path, |file| Ok(file.write_all(&bytes)?)).map_err(|error| {
            self.changed.store(true, Relaxed);
            Error::Device(format!("cannot save the pipeline cache: {error}"))
        })
    }
}

fn header(key: &str, data: &[u8]) -> String {
    format!("{key}\n{:08x}\n", crc32fast::hash(data))
}
