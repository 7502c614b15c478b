//! The short ways to a program: from a model's file, and from a function.

use nd4r_array::{Array, ArrayView};
use nd4r_exec::{Input, Program, RunOptions, Runner};
use nd4r_graph::{Builder, Datum, Value};

use crate::Result;

/// Reads an ONNX model and compiles it for all cores. Nothing depends on the file afterwards.
#[cfg(feature = "onnx")]
pub fn load_program(path: impl AsRef<std::path::Path>) -> Result<Program> {
    load_program_with(path, crate::Options::default())
}

/// [`load_program`] with a choice of threads and checks.
#[cfg(feature = "onnx")]
pub fn load_program_with(path: impl AsRef<std::path::Path>, options: crate::Options) -> Result<Program> {
    let graph = options.budget.confine(|| nd4r_onnx::Model::open(path)?.into_graph())?;
    Ok(Program::compile_with(graph, options)?)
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
