//! The handle that users hold.

use std::{
    env, fmt,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use nd4r_array::ArrayView;
use nd4r_exec::{
    Options, Result,
    device::{Device, DeviceArray, Kernel, Memory, Queue},
};
use nd4r_indexing::Dims;
use nd4r_ops::{Fact, Op, View};

use crate::{CacheState, context::Context, kernels, memory::Allocation, queue::Recorder};

/// An open GPU. Clones share it, and so do all programs and threads that use it.
#[derive(Clone)]
pub struct Gpu(Arc<Context>);

/// How to open a [`Gpu`].
#[derive(Clone, Debug)]
pub struct GpuOptions {
    /// A part of the adapter's name, in any case. The default is the variable `ND4R_GPU`. With none, a discrete GPU
    /// is preferred to an integrated one, and that to a software driver.
    pub adapter: Option<String>,
    /// The most device memory to hold. The default is no limit. It also counts against each program's budget.
    pub memory_limit: Option<usize>,
    /// Where compiled pipelines are kept between processes. The default is `nd4r` in the user's cache folder.
    pub cache_folder: Option<PathBuf>,
    /// A step on nothing but `int64` and `bool` stays on the CPU up to this many elements, since such values mostly
    /// decide shapes and branches. The default is 1024.
    pub small_integers: usize,
}

/// What a [`Gpu`] holds, and has done since it was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The bytes of device memory held now.
    pub bytes: usize,
    /// The most that this has been.
    pub peak_bytes: usize,
    /// The bytes sent to the device.
    pub uploaded_bytes: usize,
    /// The bytes read back.
    pub downloaded_bytes: usize,
    /// The batches of commands submitted.
    pub submissions: usize,
    /// The shaders compiled.
    pub shaders: usize,
}

impl Default for GpuOptions {
    fn default() -> Self {
        let profile = nd4r_exec::calibrate::profile_path().ok();
        Self {
            adapter: env::var("ND4R_GPU").ok(),
            memory_limit: None,
            cache_folder: profile.and_then(|path| Some(path.parent()?.to_owned())),
            small_integers: 1024,
        }
    }
}

impl Gpu {
    /// Opens the best adapter with the default [`GpuOptions`].
    pub fn open() -> Result<Self> {
        Self::open_with(GpuOptions::default())
    }

    /// Opens an adapter, and restores its pipeline cache.
    pub fn open_with(options: GpuOptions) -> Result<Self> {
        let _span = tracing::info_span!("open GPU").entered();
        Ok(Self(Arc::new(Context::open(options)?)))
    }

    /// The default options of a program, with this as its device.
    pub fn options(&self) -> Options {
        Options { device: Some(Arc::new(self.clone())), ..Options::default() }
    }

    /// A copy of `array` on the device.
    ///
    /// ```no_run
    /// let gpu = nd4r_gpu::Gpu::open()?;
    /// let mut on_device = gpu.upload(&nd4r_array::Array::from([1f32, 2.0]))?;
    ///
    /// let mut guard = on_device.map_mut()?;
    /// guard.as_slice_mut::<f32>()?[0] = 5.0;
    /// guard.unmap()?;
    /// assert_eq!(on_device.map()?.as_slice::<f32>()?, [5.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn upload(&self, array: &ArrayView<'_>) -> Result<DeviceArray> {
        DeviceArray::upload(Arc::new(self.clone()), array)
    }

    /// What it holds and has done.
    pub fn usage(&self) -> Usage {
        let counts = &self.0.counts;
        Usage {
            bytes: counts.bytes.load(Relaxed),
            peak_bytes: counts.peak_bytes.load(Relaxed),
            uploaded_bytes: counts.uploaded.load(Relaxed),
            downloaded_bytes: counts.downloaded.load(Relaxed),
            submissions: counts.submissions.load(Relaxed),
            shaders: counts.shaders.load(Relaxed),
        }
    }

    /// The most bytes that one operand of a step may span.
    pub fn max_tensor_bytes(&self) -> usize {
        self.0.max_tensor_bytes()
    }

    /// What was found in the pipeline cache's file.
    pub fn cache_state(&self) -> CacheState {
        self.0.cache.as_ref().map_or(CacheState::Off, |cache| cache.state)
    }

    /// Writes the pipeline cache, if it has changed. That also happens, with no error reported, once the last clone
    /// of this, its programs and its arrays is dropped.
    ///
    /// ```no_run
    /// use nd4r_gpu::{Gpu, GpuOptions};
    ///
    /// let gpu = Gpu::open_with(GpuOptions { cache_folder: Some("shaders".into()), ..GpuOptions::default() })?;
    /// println!("the cache is {:?}", gpu.cache_state());
    /// // Programs compile their shaders as they first run.
    /// gpu.save_cache()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn save_cache(&self) -> Result<()> {
        self.0.cache.as_ref().map_or(Ok(()), |cache| cache.save())
    }

    /// Gives the device up now, for all clones. Whatever uses it afterwards fails as it does on a lost device.
    pub fn close(&self) {
        self.0.close();
    }
}

impl Device for Gpu {
    fn arrange(&self, op: &dyn Op, input: usize, constant: View<'_>) -> Option<Dims<usize>> {
        kernels::arrange(op, input, constant)
    }

    fn bind(
        &self,
        op: &dyn Op,
        inputs: &[Fact<'_>],
        outputs: &[Fact<'_>],
    ) -> Result<Option<Box<dyn Kernel>>> {
        Ok(kernels::bind(&self.0, op, inputs, outputs)?.map(|plan| Box::new(plan) as _))
    }

    fn allocate(&self, len: usize) -> Result<Memory> {
        Ok(Allocation::storage(&self.0, len)?)
    }

    fn upload(&self, bytes: &[u8]) -> Result<Memory> {
        let allocation = Allocation::storage(&self.0, bytes.len())?;
        allocation.write(0, bytes)?;
        self.0.counts.uploaded.fetch_add(bytes.len(), Relaxed);
        Ok(allocation)
    }

    fn peak_bytes(&self) -> usize {
        self.usage().peak_bytes
    }

    fn queue(&self) -> Box<dyn Queue> {
        Box::new(Recorder::new(self.0.clone()))
    }
}

/// The adapter's name and the API, as in `NVIDIA L4 (vulkan)`.
impl fmt::Display for Gpu {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.0.info.name, self.0.info.backend)
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Gpu").field(&self.to_string()).finish()
    }
}
