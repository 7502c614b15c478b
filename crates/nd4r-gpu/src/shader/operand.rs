//! The functions through which a shader reads and writes a tensor of any type and strides.
//!
//! `name(i, j, …)` gives a vector of the elements at `j` and the next three, or of one element four times.
//! `set_name(i, j, …, vector)` stores all four, or the first.

use std::fmt::Write;

use nd4r_array::DType;

use super::{Indexed, Launch, Source, wgsl_type};

pub(crate) struct Operand {
    pub(crate) source: Source,
    pub(crate) dtype: DType,
    pub(crate) is_written: bool,
    /// The position in [`Launch::parameters`] of its start.
    pub(crate) start_parameter: usize,
    name: String,
    offset: isize,
    indices: usize,
    lanes: usize,
    /// Whether each four lanes are adjacent, at a multiple of four from the start.
    is_regular: bool,
}

/// What is known of an operand only once it has memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Access {
    pub(crate) writable: bool,
    /// Whether four lanes are one aligned load or store.
    pub(crate) whole_vectors: bool,
}

impl Launch {
    /// Defines `name`. `None` if shaders do not compute in the tensor's type.
    pub(crate) fn reads(&mut self, name: &str, tensor: &Indexed, lanes: usize) -> Option<&mut Self> {
        self.operand(name, tensor, lanes, false)
    }

    /// Defines `set_name`.
    pub(crate) fn writes(&mut self, name: &str, tensor: &Indexed, lanes: usize) -> Option<&mut Self> {
        self.operand(name, tensor, lanes, true)
    }

    /// Declares `faults`, an array of atomic words.
    pub(crate) fn reports_faults(&mut self) -> Option<&mut Self> {
        let words = Indexed {
            source: Source::Faults,
            dtype: DType::U32,
            offset: 0,
            indices: vec![[].into_iter().collect()],
        };
        self.writes("faults", &words, 1)
    }

    fn operand(&mut self, name: &str, tensor: &Indexed, lanes: usize, is_written: bool) -> Option<&mut Self> {
        wgsl_type(tensor.dtype)?;
        let start_parameter = self.bits(format!("{name}_start"), 0).parameters.len();
        let (mut terms, mut is_regular) = (format!("p.{name}_start"), lanes == 4 && tensor.dtype.size() <= 4);
        for (index, axes) in tensor.indices.iter().enumerate() {
            let mut rest = format!("i{index}");
            for (axis, &(size, stride)) in axes.0.iter().enumerate().rev() {
                let field = format!("{name}_{index}_{axis}");
                self.bits(format!("{field}_stride"), stride as u32);
                if axis == 0 {
                    _ = write!(terms, " + {rest} * p.{field}_stride");
                } else {
                    self.size(format!("{field}_size"), size);
                    _ = write!(terms, " + {rest} % p.{field}_size * p.{field}_stride");
                    _ = write!(rest, " / p.{field}_size");
                }
                let has_the_lanes = (index + 1, axis + 1) == (tensor.indices.len(), axes.0.len());
                is_regular &= if has_the_lanes { stride == 1 } else { size == 1 || stride % 4 == 0 };
            }
        }
        self.bits(format!("{name}_step"), tensor.last().innermost().1 as u32);
        let (dtype, offset, indices) = (tensor.dtype, tensor.offset, tensor.indices.len());
        let (source, name) = (tensor.source.clone(), name.to_owned());
        self.add(format!(
            "fn {name}_position({}) -> u32 {{ return {terms}; }}",
            list(indices, |i| format!("i{i}: u32"))
        ));
        self.operands.push(Operand {
            source,
            dtype,
            is_written,
            start_parameter,
            name,
            offset,
            indices,
            lanes,
            is_regular,
        });
        Some(self)
    }
}

impl Operand {
    /// The position of its first element in a binding that starts `lead` bytes before its memory does.
    pub(crate) fn start(&self, lead: usize) -> u32 {
        (lead / self.dtype.size()).wrapping_add_signed(self.offset) as u32
    }

    pub(crate) fn has_whole_vectors(&self, start: u32) -> bool {
        self.is_regular && start.is_multiple_of(4)
    }

    pub(super) fn declare(&self, binding: usize, access: Access) -> String {
        let (Self { name, dtype, .. }, size) = (self, self.dtype.size());
        let word = match (access.whole_vectors, size) {
            (true, 4) => "vec4u",
            (true, 2) | (false, 8) => "vec2u",
            // Other threads write the rest of the word.
            (false, 1 | 2) if self.is_written => "atomic<u32>",
            _ if self.source == Source::Faults => "atomic<u32>",
            _ => "u32",
        };
        let mode = if access.writable { "read_write" } else { "read" };
        let data = format!("@group(0) @binding({binding}) var<storage, {mode}> {name}_data: array<{word}>;");
        let vector = format!("vec4<{}>", wgsl_type(*dtype).expect("it was checked"));
        let indices = list(self.indices, |index| format!("i{index}: u32"));
        let at = format!("let at = {name}_position({});", list(self.indices, |index| format!("i{index}")));
        match self.is_written {
            _ if self.source == Source::Faults => format!("{data}\n"),
            true => format!(
                "{data}\nfn set_{name}({indices}, value: {vector}) {{ {at} {} }}\n",
                self.store(access)
            ),
            false => format!(
                "{data}\nfn {name}({indices}) -> {vector} {{ {at} {} }}\n",
                self.load(access, &vector)
            ),
        }
    }

    fn load(&self, access: Access, vector: &str) -> String {
        let (Self { name, dtype, .. }, size) = (self, self.dtype.size());
        let bits = |lane: usize| match (access.whole_vectors, size, self.lane_position(lane)) {
            (true, 1, _) => format!("words >> {}u", lane * 8),
            (true, ..) => format!("words[{}] >> {}u", lane * size / 4, lane * size % 4 * 8),
            (false, 4.., at) => format!("{name}_data[{at}]"),
            (false, _, at) => format!("{name}_data[{at} / {0}u] >> ({at} % {0}u * {1}u)", 4 / size, size * 8),
        };
        let words =
            if access.whole_vectors { format!("let words = {name}_data[at / 4u];") } else { String::new() };
        format!(
            "{words} return {vector}({});",
            list(self.lanes, |lane| format!("decode_{dtype}({})", bits(lane)))
        )
    }

    fn store(&self, access: Access) -> String {
        let (Self { name, dtype, .. }, size) = (self, self.dtype.size());
        let bits = |lane: usize| format!("encode_{dtype}(value[{lane}])");
        if access.whole_vectors {
            let word = |word: usize| {
                let parts = (0..4 / size)
                    .map(|part| format!("({} << {}u)", bits(word * 4 / size + part), part * size * 8));
                parts.collect::<Vec<_>>().join(" | ")
            };
            return format!(
                "{name}_data[at / 4u] = {}({});",
                ["u32", "vec2u", "vec4u"][size / 2],
                list(size, word)
            );
        }
        let store = |lane: usize| match (size, self.lane_position(lane), bits(lane)) {
            (4.., at, bits) => format!("{name}_data[{at}] = {bits};"),
            (_, at, bits) => {
                let (word, shift) = (
                    format!("&{name}_data[{at} / {}u]", 4 / size),
                    format!("({at} % {}u * {}u)", 4 / size, size * 8),
                );
                format!(
                    "atomicAnd({word}, ~({}u << {shift})); atomicOr({word}, {bits} << {shift});",
                    (1 << (size * 8)) - 1
                )
            }
        };
        (0..self.lanes).map(store).collect()
    }

    fn lane_position(&self, lane: usize) -> String {
        if lane == 0 { "at".to_owned() } else { format!("(at + {lane}u * p.{}_step)", self.name) }
    }
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}
