//! Puts shaders together from a kernel's body, its operands and its parameters.
//!
//! Sizes, strides and constants are parameters, and not part of the source. So the layers of a network share a few
//! pipelines, and a new shape seldom compiles one.

mod element;
mod expr;
mod operand;
mod tensor;

use std::{
    fmt::Write,
    sync::{LazyLock, Mutex},
};

pub(crate) use element::{is_float, rounded, wgsl_type};
pub(crate) use expr::apply;
use nd4r_array::DType;
use nd4r_exec::device::Kernel;
use nd4r_indexing::Layout;
pub(crate) use operand::{Access, Operand};
pub(crate) use tensor::{Axes, Indexed, Source, Tensor, lanes};

use crate::{context::Context, pipeline::Recent};

/// The size of every workgroup.
pub(crate) const THREADS: usize = 256;
pub(crate) const MOST_PARAMETERS: usize = 256;
/// The parameter that tells a launch from others that may fail.
pub(crate) const TICKET: usize = 0;
/// Workgroups are numbered in rows of this many, since each axis of a dispatch is limited to 65,535.
const ROW: usize = 1 << 15;

/// The launches of one step.
pub(crate) struct Plan {
    pub(crate) launches: Vec<Launch>,
    pub(crate) scratch: usize,
    /// The axis and its size, if an index may be out of range.
    pub(crate) indexed: Option<[usize; 2]>,
    alignment: usize,
    most_operands: usize,
    has_int64: bool,
}

/// A shader with its parameters. While it is built, `text` grows; it must come to define `run(group, thread)`.
#[derive(Default)]
pub(crate) struct Launch {
    pub(crate) operands: Vec<Operand>,
    /// Whether it is skipped if its first two operands start at the same byte.
    pub(crate) unless_in_place: bool,
    pub(crate) recent: Mutex<Recent>,
    parameters: Vec<(String, u32)>,
    text: String,
    groups: usize,
    /// Whether a parameter did not fit.
    overflowed: bool,
}

impl Plan {
    pub(crate) fn new(context: &Context) -> Self {
        Self {
            launches: Vec::new(),
            scratch: 0,
            indexed: None,
            alignment: context.alignment(),
            most_operands: context.limits.max_storage_buffers_per_shader_stage as usize,
            has_int64: context.has_int64,
        }
    }

    /// Adds a launch of so many workgroups, unless it is beyond the device.
    pub(crate) fn push(&mut self, mut launch: Launch, groups: usize) -> Option<()> {
        launch.size("groups", groups);
        launch.groups = groups;
        let needs_int64 =
            launch.text.contains("i64") || launch.operands.iter().any(|it| it.dtype == DType::I64);
        let fits = launch.parameters.len() < MOST_PARAMETERS && launch.operands.len() <= self.most_operands;
        (fits && !launch.overflowed && (self.has_int64 || !needs_int64)).then(|| self.launches.push(launch))
    }

    /// A row-major tensor in scratch space.
    pub(crate) fn temporary(&mut self, dtype: DType, shape: &[usize]) -> Option<Tensor> {
        let (layout, start) =
            (Layout::contiguous(shape).ok()?, self.scratch.checked_next_multiple_of(self.alignment)?);
        self.scratch = layout.len().checked_mul(dtype.size())?.checked_add(start)?;
        Some(Tensor::new(Source::Scratch(start..self.scratch), dtype, &layout))
    }
}

impl Kernel for Plan {
    fn scratch(&self) -> usize {
        self.scratch
    }
}

impl Launch {
    pub(crate) fn with(body: &str) -> Self {
        Self { text: body.to_owned(), ..Self::default() }
    }

    pub(crate) fn add(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.text.extend([text.as_ref(), "\n"]);
        self
    }

    /// Declares a `u32` or a `bool` that is part of the source.
    pub(crate) fn constant(&mut self, name: &str, value: impl ToString) -> &mut Self {
        let value = value.to_string();
        let suffix = if value.parse::<bool>().is_ok() { "" } else { "u" };
        self.add(format!("const {name} = {value}{suffix};"))
    }

    /// Declares `p.name`, for a size or a count.
    pub(crate) fn size(&mut self, name: impl Into<String>, value: usize) -> &mut Self {
        self.overflowed |= i32::try_from(value).is_err();
        self.bits(name, value as u32)
    }

    /// Declares `p.name`, for any 32 bits. Positions wrap, so a negative stride is its two's complement.
    pub(crate) fn bits(&mut self, name: impl Into<String>, value: u32) -> &mut Self {
        self.parameters.push((name.into(), value));
        self
    }

    /// The values of `p`, with the ticket and the operands' starts yet to be set.
    pub(crate) fn parameters(&self) -> Vec<u32> {
        [0].into_iter().chain(self.parameters.iter().map(|parameter| parameter.1)).collect()
    }

    pub(crate) fn grid(&self) -> [u32; 2] {
        [self.groups.min(ROW), self.groups.div_ceil(ROW)].map(|count| count as u32)
    }

    pub(crate) fn source(&self, accesses: &[Access]) -> String {
        let fields: String = self.parameters.iter().map(|(name, _)| format!("{name}: u32, ")).collect();
        let mut source = format!("struct Parameters {{ ticket: u32, {fields}}}\n{}", self.text);
        _ = writeln!(
            source,
            "const THREADS = {THREADS}u;\nconst ROW = {ROW}u;\n{}",
            include_str!("main.wgsl")
        );
        for (binding, (operand, access)) in (1..).zip(self.operands.iter().zip(accesses)) {
            source += &operand.declare(binding, *access);
        }
        // Parsing all of the library would take longer than the rest. A function in it uses only earlier ones.
        for (call, function) in LIBRARY.iter().rev() {
            if source.contains(call) {
                source.extend([function, "\n"]);
            }
        }
        source
    }
}

/// The functions that any shader may call, each after how a call to it starts.
static LIBRARY: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
    let functions = [include_str!("element.wgsl"), include_str!("math.wgsl")].map(|file| file.split("\n\n"));
    let call =
        |function: &'static str| Some((function.split_once("fn ")?.1.split_inclusive('(').next()?, function));
    functions.into_iter().flatten().filter_map(call).collect()
});
