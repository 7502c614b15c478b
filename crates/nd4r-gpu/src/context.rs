//! The open device, and the one place where wgpu's failures become errors.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::{Arc, Mutex, OnceLock, atomic::AtomicUsize},
    task::{self, Poll, Waker},
};

use nd4r_exec::{Error, Result};
use wgpu::{Adapter, AdapterInfo, DeviceType, ErrorFilter, Features};

use crate::{GpuOptions, cache::Cache, pipeline::Pipeline};

pub(crate) struct Context {
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    pub(crate) info: AdapterInfo,
    pub(crate) limits: wgpu::Limits,
    pub(crate) has_int64: bool,
    pub(crate) options: GpuOptions,
    pub(crate) counts: Counts,
    pub(crate) cache: Option<Cache>,
    /// By their source.
    pub(crate) pipelines: Mutex<HashMap<String, Arc<Pipeline>>>,
    /// Why the device is lost, once it is.
    lost: Arc<OnceLock<String>>,
}

/// What [`Usage`](crate::Usage) reports.
#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) bytes: AtomicUsize,
    pub(crate) peak_bytes: AtomicUsize,
    pub(crate) uploaded: AtomicUsize,
    pub(crate) downloaded: AtomicUsize,
    pub(crate) submissions: AtomicUsize,
    pub(crate) shaders: AtomicUsize,
}

impl Context {
    pub(crate) fn open(options: GpuOptions) -> Result<Self> {
        let adapter = choose_adapter(options.adapter.as_deref())?;
        let (info, limits) = (adapter.get_info(), adapter.limits());
        let features = adapter.features() & (Features::SHADER_INT64 | Features::PIPELINE_CACHE);
        let wanted = wgpu::DeviceDescriptor {
            required_features: features,
            required_limits: limits.clone(),
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.request_device(&wanted))
            .map_err(|error| Error::Device(format!("cannot open the GPU {}: {error}", info.name)))?;
        let lost = Arc::new(OnceLock::new());
        let cause = lost.clone();
        device.set_device_lost_callback(move |reason, message| {
            _ = cause.set(if message.is_empty() { format!("{reason:?}") } else { message });
        });
        let mut context = Self {
            device,
            queue,
            info,
            limits,
            has_int64: features.contains(Features::SHADER_INT64),
            options,
            counts: Counts::default(),
            cache: None,
            pipelines: Mutex::default(),
            lost,
        };
        if let Some(folder) = &context.options.cache_folder
            && features.contains(Features::PIPELINE_CACHE)
        {
            context.cache = Some(context.guard(|| Cache::open(&context.device, &context.info, folder))?);
        }
        Ok(context)
    }

    /// A binding starts at an aligned offset, which may lie before the operand, and ends with a whole vector.
    pub(crate) fn max_tensor_bytes(&self) -> usize {
        let most = self.limits.max_storage_buffer_binding_size.min(i32::MAX as u64);
        most as usize - 2 * self.alignment()
    }

    /// What the offset of a binding is a multiple of.
    pub(crate) fn alignment(&self) -> usize {
        let limits = &self.limits;
        limits.min_storage_buffer_offset_alignment.max(limits.min_uniform_buffer_offset_alignment).max(16)
            as usize
    }

    /// Makes calls to wgpu, which would otherwise panic on an error.
    pub(crate) fn guard<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        self.check_not_lost()?;
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        // Waiting for a device panics if it is lost meanwhile, whatever the scopes.
        let outcome = catch_unwind(AssertUnwindSafe(calls));
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| block_on(scope.pop())).collect();
        self.check_not_lost()?;
        match errors.first() {
            Some(wgpu::Error::OutOfMemory { .. }) => Err(self.error("is out of memory")),
            Some(error) => Err(self.error(format_args!("failed: {error}"))),
            None => {
                outcome.map_err(|panic| self.lose(panic.downcast_ref::<String>().map_or("", String::as_str)))
            }
        }
    }

    pub(crate) fn close(&self) {
        _ = self.lost.set("it was closed".to_owned());
        self.device.destroy();
    }

    /// Takes the device to be lost, for the first cause that was given.
    pub(crate) fn lose(&self, cause: &str) -> Error {
        self.error(format_args!("is lost: {}", self.lost.get_or_init(|| cause.to_owned())))
    }

    pub(crate) fn error(&self, predicate: impl std::fmt::Display) -> Error {
        Error::Device(format!("the GPU {} {predicate}", self.info.name))
    }

    fn check_not_lost(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |cause| Err(self.lose(cause)))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let (Some(cache), None) = (&self.cache, self.lost.get())
            && let Err(error) = cache.save()
        {
            tracing::warn!("{error}");
        }
    }
}

fn choose_adapter(wanted: Option<&str>) -> Result<Adapter> {
    let flags = wgpu::InstanceFlags::empty();
    let descriptor =
        wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() };
    let adapters =
        block_on(wgpu::Instance::new(descriptor.with_env()).enumerate_adapters(wgpu::Backends::all()));
    let names: Vec<_> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
    let part = wanted.unwrap_or_default().to_lowercase();
    let rank = |adapter: &Adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    };
    let named = adapters.into_iter().filter(|adapter| adapter.get_info().name.to_lowercase().contains(&part));
    named.min_by_key(rank).ok_or_else(|| {
        Error::Device(match wanted {
            Some(wanted) if !names.is_empty() => {
                format!("no GPU adapter has {wanted:?} in its name; the adapters are {names:?}")
            }
            _ => "no GPU adapter is found: a Vulkan, Metal or DirectX 12 driver must be installed".to_owned(),
        })
    })
}

/// Outside a browser, wgpu's futures are ready at once.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
            return value;
        }
        std::thread::yield_now();
    }
}
