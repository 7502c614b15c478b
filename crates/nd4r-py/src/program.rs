//! The base class of `nd4r.Program`.

use std::{
    io::Write,
    num::NonZero,
    path::PathBuf,
    process,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use nd4r::{
    Cpu, Options, Pool, Program, ProgramFile, RunOptions,
    exec::{Given, Input, Profile},
    graph::{Graph, Port},
    memory::{Budget, ByteCount},
};
use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    prelude::*,
    pybacked::PyBackedBytes,
    types::{PyBytes, PyDict, PyMapping, PyString},
};

use crate::{
    arrays::{self, Argument},
    error::{exception, warn},
    reports,
    signals::interruptible,
    source::{self, Source},
};

/// A compiled model, with the runners that Python's threads borrow.
#[pyclass(frozen, subclass, module = "nd4r._native")]
pub struct Compiled {
    program: Program,
    source: Source,
    /// With the id of the process that made it. Locked only under the GIL, and so never during a fork.
    pool: Mutex<(u32, Pool)>,
    output_names: Vec<Py<PyString>>,
    /// As it was asked for.
    #[pyo3(get, name = "_threads")]
    threads: Option<usize>,
    /// The most bytes that the weights, the runs and their outputs may hold, if there is a limit.
    #[pyo3(get)]
    memory_limit: Option<usize>,
}

#[pymethods]
impl Compiled {
    #[new]
    #[pyo3(signature = (model, threads = None, memory_limit = None))]
    fn new(
        model: &Bound<'_, PyAny>,
        threads: Option<isize>,
        memory_limit: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let negative = |_| PyValueError::new_err("the number of threads cannot be negative");
        let threads = threads.map(usize::try_from).transpose().map_err(negative)?;
        let cpu = threads.map_or_else(|| Ok(Cpu::shared().clone()), Cpu::new);
        let cpu = cpu.map_err(|error| PyValueError::new_err(error.to_string()))?;
        let memory_limit = memory_limit.map(parse_size).transpose()?;
        let budget = memory_limit.map_or_else(Budget::process, Budget::new);
        let (py, options) = (model.py(), Options { cpu, budget, ..Options::default() });
        let loaded = if let Ok(bytes) = model.extract::<PyBackedBytes>() {
            py.detach(|| Source::load_bytes(bytes, options))
        } else {
            let path: PathBuf = model.extract()?;
            py.detach(|| Source::load_file(&path, options))
        };
        let (program, source) = loaded.map_err(exception)?;
        let output_names =
            program.outputs().iter().map(|port| PyString::new(py, &port.name).unbind()).collect();
        let pool = Mutex::new((process::id(), Pool::new(program.clone())));
        Ok(Self { program, source, pool, output_names, threads, memory_limit })
    }

    /// The number of threads that one run may use.
    #[getter]
    fn threads(&self) -> usize {
        self.program.cpu().threads()
    }

    /// Runs on inputs by name, and returns the outputs by name, in the model's order.
    ///
    /// The GIL is released meanwhile, and no other thread may write to the inputs. After `timeout` seconds the
    /// run stops with a TimeoutError.
    #[pyo3(signature = (inputs, *, timeout = None))]
    fn run<'py>(&self, inputs: &Bound<'py, PyAny>, timeout: Option<f64>) -> PyResult<Bound<'py, PyDict>> {
        let (py, timeout, pool) = (inputs.py(), timeout.map(parse_seconds).transpose()?, self.pool());
        let arguments = self.convert(inputs, Argument::new)?;
        let outputs = interruptible(py, |cancel| pool.run_with(named(&arguments), Some(cancel), timeout))?;
        let by_name = PyDict::new(py);
        for (name, output) in self.output_names.iter().zip(outputs.into_values()) {
            by_name.set_item(name, arrays::to_python(py, output)?)?;
        }
        Ok(by_name)
    }

    fn _ports(&self) -> (String, String) {
        (reports::ports(self.program.inputs()), reports::ports(self.program.outputs()))
    }

    fn _estimate(&self, inputs: &Bound<'_, PyAny>) -> PyResult<String> {
        enum Told {
            Shape(Vec<usize>),
            Value(Argument),
        }
        let told = self.convert(inputs, |value, port| match !port.ty.list && arrays::is_list(value) {
            true => parse_shape(value, port).map(Told::Shape),
            false => Argument::new(value, port).map(Told::Value),
        })?;
        let given = told.iter().map(|(name, told)| match told {
            Told::Shape(shape) => (name, Given::Shape(shape.clone())),
            Told::Value(argument) => (name, Given::Input(argument.input())),
        });
        let estimate = inputs.py().detach(|| self.program.estimate(given));
        Ok(reports::estimate(&estimate.map_err(exception)?))
    }

    fn _profile(&self, inputs: &Bound<'_, PyAny>, runs: NonZero<u32>) -> PyResult<String> {
        let (arguments, mut profile) = (self.convert(inputs, Argument::new)?, Profile::default());
        let pool = self.pool();
        interruptible(inputs.py(), |cancel| {
            // The budget may have room for only one runner.
            pool.trim();
            let mut runner = self.program.runner();
            (0..=runs.get()).try_for_each(|run| {
                let profile = (run > 0).then_some(&mut profile);
                let options = RunOptions { cancel: Some(cancel), profile, ..RunOptions::default() };
                runner.run_with(named(&arguments), options).map(drop)
            })
        })?;
        Ok(reports::profile(&profile))
    }

    fn _save(&self, py: Python<'_>, path: PathBuf, shapes: &Bound<'_, PyAny>) -> PyResult<()> {
        let shapes = self.convert(shapes, parse_shape)?;
        let graph = self.original_graph(py)?;
        let save = || -> nd4r::Result<()> {
            let Some(mut graph) = graph else {
                let bytes = source::prepared_file(&self.program)?;
                return Ok(nd4r::io::write_atomically(path, |file| Ok(file.write_all(&bytes)?))?);
            };
            shapes.iter().try_for_each(|(name, shape)| graph.hint_shape(name, shape))?;
            nd4r::save_program(path, graph, self.options()).map(drop)
        };
        py.detach(save).map_err(exception)
    }

    /// What `nd4r.load` makes the same program of.
    fn _to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        if let Source::Bytes(bytes) = &self.source {
            return Ok(bytes.into_pyobject(py)?);
        }
        let graph = self.original_graph(py)?;
        let bytes =
            py.detach(|| graph.map_or_else(|| source::prepared_file(&self.program), source::portable_file));
        Ok(PyBytes::new(py, &bytes.map_err(exception)?))
    }
}

impl Compiled {
    /// A forked process gets a new one: the old one may count runs, or be locked, by threads that are not there.
    fn pool(&self) -> Pool {
        let (mut pool, process) = (self.pool.lock().unwrap_or_else(PoisonError::into_inner), process::id());
        if pool.0 != process {
            *pool = (process, Pool::new(self.program.clone()));
        }
        pool.1.clone()
    }

    /// Converts each value of a mapping for the input that its key names.
    fn convert<'py, T>(
        &self,
        mapping: &Bound<'py, PyAny>,
        convert: impl Fn(&Bound<'py, PyAny>, &Port) -> PyResult<T>,
    ) -> PyResult<Vec<(&str, T)>> {
        // A conversion may call Python code, so the items are taken first.
        let items: Vec<(Bound<'_, PyAny>, Bound<'_, PyAny>)> = if let Ok(dict) = mapping.cast::<PyDict>() {
            dict.iter().collect()
        } else if let Ok(mapping) = mapping.cast::<PyMapping>() {
            mapping.items()?.extract()?
        } else {
            let found = mapping.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "expected a dict with the inputs' names as keys, found {found}"
            )));
        };
        let converted = items.iter().enumerate().map(|(turn, (name, value))| {
            let position = self.program.position_of(name.extract()?, turn).map_err(exception)?;
            let port = &self.program.inputs()[position];
            Ok((&*port.name, convert(value, port)?))
        });
        converted.collect()
    }

    /// If it is no longer to be had, this warns that a copy will not be portable.
    fn original_graph(&self, py: Python<'_>) -> PyResult<Option<Graph>> {
        py.detach(|| self.source.graph()).map(Some).or_else(|cause| {
            let key = ProgramFile::key(&self.options()).unwrap_or_default();
            warn(py, &format!("this copy of the program will load only in {key}: {cause}")).map(|()| None)
        })
    }

    /// For a second compilation, which the program's own limit has no room for.
    fn options(&self) -> Options {
        Options { cpu: self.program.cpu().clone(), ..Options::default() }
    }
}

fn named<'a>(arguments: &'a [(&str, Argument)]) -> impl Iterator<Item = (&'a str, Input<'a>)> {
    arguments.iter().map(|(name, argument)| (*name, argument.input()))
}

fn parse_shape(value: &Bound<'_, PyAny>, port: &Port) -> PyResult<Vec<usize>> {
    value.extract().map_err(|_| PyValueError::new_err(format!("{value} is not a shape for input {port}")))
}

/// A number of bytes is read as its text.
fn parse_size(size: &Bound<'_, PyAny>) -> PyResult<usize> {
    let parsed = size.str()?.to_str()?.parse().map(|ByteCount(bytes)| bytes);
    parsed.map_err(|error| PyValueError::new_err(format!("memory_limit: {error}, found {size:?}")))
}

fn parse_seconds(seconds: f64) -> PyResult<Duration> {
    match Duration::try_from_secs_f64(seconds) {
        Err(_) if seconds > 0.0 => Ok(Duration::MAX),
        parsed => parsed.map_err(|_| PyValueError::new_err(format!("cannot wait for {seconds} seconds"))),
    }
}
