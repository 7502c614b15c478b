//! From a launch and the memory of its operands to what a dispatch needs: a pipeline, a bind group and parameters.

use std::{
    num::NonZeroU64,
    ops::Range,
    sync::{Arc, PoisonError, atomic::Ordering::Relaxed},
};

use nd4r_exec::Result;
use wgpu::{BindGroupLayoutEntry, BindingType, BufferBinding, BufferBindingType};

use crate::{
    context::Context,
    memory::{Allocation, VECTOR},
    shader::{Access, Launch, MOST_PARAMETERS},
};

/// A loop's carried values alternate between two cells, so a few bind groups serve all its cycles.
const KEPT: usize = 4;

/// The bytes of the parameter buffer that a shader sees.
pub(crate) const WINDOW: usize = MOST_PARAMETERS * size_of::<u32>();

/// Some bytes of an allocation.
pub(crate) type Piece = (Arc<Allocation>, Range<usize>);

pub(crate) struct Pipeline {
    pub(crate) compute: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
}

/// A launch on certain memory.
pub(crate) struct Dispatch {
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) bindings: wgpu::BindGroup,
    pub(crate) parameters: Vec<u32>,
    pub(crate) grid: [u32; 2],
    /// The buffer of the parameters, and each operand's with its bytes.
    key: (u64, Vec<(u64, Range<usize>)>),
}

/// What a launch keeps from earlier runs.
#[derive(Default)]
pub(crate) struct Recent {
    pipelines: Vec<(Vec<Access>, Arc<Pipeline>)>,
    dispatches: Vec<Arc<Dispatch>>,
}

impl Launch {
    /// `pieces` has the memory of each operand.
    pub(crate) fn dispatch(
        &self,
        context: &Context,
        ring: &Allocation,
        pieces: &[Piece],
    ) -> Result<Arc<Dispatch>> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (ring.id, pieces.iter().map(|(memory, range)| (memory.id, range.clone())).collect());
        if let Some(known) = recent.dispatches.iter().find(|it| it.key == key) {
            return Ok(known.clone());
        }
        let (mut parameters, mut accesses) = (self.parameters(), Vec::new());
        let mut buffers = vec![binding(ring, 0..WINDOW)];
        for (operand, (memory, range)) in self.operands.iter().zip(pieces) {
            let lead = range.start % context.alignment();
            let start = operand.start(lead);
            parameters[operand.start_parameter] = start;
            // wgpu lets one dispatch either read a buffer or write it, so the workspace is writable throughout.
            let mut writers = self.operands.iter().zip(pieces).filter(|(other, _)| other.is_written);
            let writable = writers.any(|(_, (other, _))| other.id == memory.id);
            accesses.push(Access { writable, whole_vectors: operand.has_whole_vectors(start) });
            buffers.push(binding(memory, range.start - lead..range.end.next_multiple_of(VECTOR)));
        }
        let pipeline = match recent.pipelines.iter().find(|it| it.0 == accesses) {
            Some((_, pipeline)) => pipeline.clone(),
            None => {
                let pipeline = context.pipeline(self.source(&accesses), &accesses)?;
                recent.pipelines.push((accesses, pipeline.clone()));
                pipeline
            }
        };
        let entry = |(binding, buffer)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(buffer),
        };
        let entries: Vec<_> = (0..).zip(buffers).map(entry).collect();
        let descriptor =
            wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
        let bindings = context.guard(|| context.device.create_bind_group(&descriptor))?;
        let dispatch = Arc::new(Dispatch { pipeline, bindings, parameters, grid: self.grid(), key });
        recent.dispatches.truncate(KEPT - 1);
        recent.dispatches.insert(0, dispatch.clone());
        Ok(dispatch)
    }
}

fn binding(memory: &Allocation, range: Range<usize>) -> BufferBinding<'_> {
    BufferBinding {
        buffer: &memory.buffer,
        offset: range.start as u64,
        size: NonZeroU64::new(range.len() as u64),
    }
}

impl Context {
    fn pipeline(&self, source: String, accesses: &[Access]) -> Result<Arc<Pipeline>> {
        let known = || self.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pipeline) = known().get(&source) {
            return Ok(pipeline.clone());
        }
        let _span = tracing::info_span!("compile shader").entered();
        let pipeline = Arc::new(self.guard(|| self.compile(&source, accesses))?);
        self.counts.shaders.fetch_add(1, Relaxed);
        self.cache.iter().for_each(|cache| cache.changed.store(true, Relaxed));
        known().insert(source, pipeline.clone());
        Ok(pipeline)
    }

    fn compile(&self, source: &str, accesses: &[Access]) -> Pipeline {
        let storage =
            accesses.iter().map(|access| BufferBindingType::Storage { read_only: !access.writable });
        let entry = |(binding, ty)| BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: BindingType::Buffer { ty, has_dynamic_offset: binding == 0, min_binding_size: None },
            count: None,
        };
        let entries: Vec<_> =
            (0..).zip([BufferBindingType::Uniform].into_iter().chain(storage)).map(entry).collect();
        let layout = self
            .device
            .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let layouts =
            wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&layout)], ..Default::default() };
        let descriptor =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
        let checks =
            wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: every loop must end. Each one in this crate's shaders counts to a bound that it does not change,
        // and parameters are below 2^31, so no counter wraps. Bounds checks stay on.
        #[expect(unsafe_code, reason = "drivers cannot unroll a loop that wgpu has bounded")]
        let module = unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
        let compute = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&self.device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: self.cache.as_ref().map(|cache| &cache.pipelines),
        });
        Pipeline { compute, layout }
    }
}
