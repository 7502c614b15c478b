//! The short ways to a program: from a model or a program file, and from a function.

use std::{fs::File, io::Read, path::Path};

use nd4r_array::{Array, ArrayView};
use nd4r_exec::{Input, Options, Program, ProgramFile, RunOptions, Runner};
use nd4r_graph::{Builder, Datum, Graph, Value};

use nd4r_ops::Registry;

use crate::Result;

/// Loads a program file, or reads an ONNX model and compiles it, for all cores. Nothing depends on the file
/// afterwards.
pub fn load_program(path: impl AsRef<Path>) -> Result<Program> {
    load_program_with(path, Options::default())
}

/// [`load_program`] with a choice of threads and checks.
pub fn load_program_with(path: impl AsRef<Path>, options: Options) -> Result<Program> {
    let _span = tracing::info_span!("load").entered();
    #[cfg(feature = "onnx")]
    if !is_program_file(&path) {
        return Ok(Program::compile_with(options.budget.confine(|| load_graph(path))?, options)?);
    }
    Ok(ProgramFile::open(path)?.with_ops(with_decoder(Registry::standard())).load(options)?)
}

/// [`load_program_with`] for a file that is in memory.
pub fn load_program_from_bytes(bytes: &[u8], options: Options) -> Result<Program> {
    #[cfg(feature = "onnx")]
    if !bytes.starts_with(&ProgramFile::SIGNATURE) {
        let graph = options.budget.confine(|| load_graph_from_bytes(bytes))?;
        return Ok(Program::compile_with(graph, options)?);
    }
    Ok(ProgramFile::from_bytes(bytes)?.with_ops(with_decoder(Registry::standard())).load(options)?)
}

/// The graph of an ONNX model or a program file, before any rewrite.
pub fn load_graph(path: impl AsRef<Path>) -> Result<Graph> {
    #[cfg(feature = "onnx")]
    if !is_program_file(&path) {
        return Ok(open_model(path)?.into_graph()?);
    }
    Ok(ProgramFile::open(path)?.with_ops(with_decoder(Registry::standard())).graph()?)
}

/// [`load_graph`] for a file that is in memory.
pub fn load_graph_from_bytes(bytes: &[u8]) -> Result<Graph> {
    #[cfg(feature = "onnx")]
    if !bytes.starts_with(&ProgramFile::SIGNATURE) {
        let model = nd4r_onnx::Model::from_bytes(bytes)?;
        return Ok(model.with_ops(with_decoder(Registry::default())).into_graph()?);
    }
    Ok(ProgramFile::from_bytes(bytes)?.with_ops(with_decoder(Registry::standard())).graph()?)
}

/// [`Model::open`](nd4r_onnx::Model::open), with the ops that this crate adds.
#[cfg(feature = "onnx")]
pub fn open_model(path: impl AsRef<Path>) -> Result<nd4r_onnx::Model> {
    Ok(nd4r_onnx::Model::open(path)?.with_ops(with_decoder(Registry::default())))
}

fn with_decoder(registry: Registry) -> Registry {
    #[cfg(feature = "io")]
    let registry = registry.clone().register::<crate::ImageDecoder>().clone();
    registry
}

/// Compiles a graph into a [`ProgramFile`], which replaces any file at `path` whole or not at all.
#[cfg(feature = "io")]
pub fn save_program(path: impl AsRef<Path>, graph: Graph, options: Options) -> Result<Program> {
    let (path, mut written) = (path.as_ref(), None);
    let replaced = nd4r_io::write_atomically(path, |file| {
        match written.insert(ProgramFile::write(file, graph, options)) {
            Ok(_) => Ok(()),
            Err(error) => Err(std::io::Error::other(error.to_string()).into()),
        }
    });
    let program =
        written.transpose().map_err(|error| nd4r_exec::FileError { path: Some(path.to_owned()), ..error })?;
    replaced?;
    Ok(program.expect("a file that was replaced was written"))
}

/// Whether a file starts as a program file does, or is named as one: a damaged one then gets the right message.
pub fn is_program_file(path: impl AsRef<Path>) -> bool {
    let (path, mut start) = (path.as_ref(), [0; ProgramFile::SIGNATURE.len()]);
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("nd4r"))
        || path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == ProgramFile::SIGNATURE
}

/// Compiles a function over the math vocabulary for the types and shapes of some examples. Its element-wise
/// chains become single passes. For shapes that vary, declare the inputs with a [`Builder`].
///
/// ```
/// use nd4r::prelude::*;
///
/// fn gate<T: Tensor>(a: &T, b: &T) -> nd4r::array::Result<T> {
///     a.try_mul(b)?.tanh()?.try_mul(a)
/// }
///
/// let (a, b) = (Array::from_vec(vec![1.0, 2.0], &[2])?, Array::from_vec(vec![0.5, 0.25], &[2])?);
/// let mut compiled = nd4r::trace([&a, &b], |[a, b]| Ok([gate(a, b)?]))?;
/// assert_eq!(compiled.call([&a, &b])?, [gate(&a, &b)?]);
/// # Ok::<(), nd4r::Error>(())
/// ```
pub fn trace<const N: usize, const M: usize>(
    examples: [&ArrayView<'_>; N],
    function: impl FnOnce(&[Value; N]) -> Result<[Value; M]>,
) -> Result<Traced<N, M>> {
    let builder = Builder::new();
    let declare =
        |(place, it): (usize, &ArrayView<'_>)| builder.input(&place.to_string(), it.dtype(), it.shape());
    let inputs = examples.into_iter().enumerate().map(declare).collect::<Result<Vec<_>, _>>()?;
    let outputs = function(&inputs.try_into().expect("there is one for each example"))?;
    if let Some(other) = outputs.iter().find(|output| !output.ty().is_tensor()) {
        return Err(nd4r_ops::invalid!("a traced function must return tensors, found {}", other.ty()).into());
    }
    let graph =
        builder.finish(outputs.into_iter().enumerate().map(|(place, output)| (place.to_string(), output)))?;
    Ok(Traced(Program::compile(graph)?.runner()))
}

/// A function from `N` arrays to `M` arrays, compiled by [`trace`].
#[derive(Debug)]
pub struct Traced<const N: usize, const M: usize>(Runner);

impl<const N: usize, const M: usize> Traced<N, M> {
    /// Runs on arrays of the examples' types and shapes, with any strides.
    pub fn call(&mut self, inputs: [&ArrayView<'_>; N]) -> Result<[Array; M]> {
        let mut outputs =
            self.0.run_in_order(&inputs.map(Input::from), RunOptions::default())?.into_values().into_iter();
        Ok(std::array::from_fn(|_| match outputs.next() {
            Some(Datum::Tensor(array)) => array,
            _ => unreachable!("the function returns M tensors"),
        }))
    }

    /// The program, from which other threads can get runners of their own.
    pub fn program(&self) -> &Program {
        self.0.program()
    }
}
