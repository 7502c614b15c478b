//! Turns the engine's errors into Python's built-in exceptions, with the same messages.

use std::{ffi::CString, io};

use nd4r::{Error, array, exec, graph, onnx};
use pyo3::{exceptions::*, prelude::*};

pub fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let (kind, message) = (kind_of(&error), error.to_string());
    match kind {
        Kind::Invalid => PyValueError::new_err(message),
        Kind::Unsupported => PyNotImplementedError::new_err(message),
        Kind::Memory => PyMemoryError::new_err(message),
        Kind::System(kind) => io::Error::new(kind, message).into(),
    }
}

pub fn warn(py: Python<'_>, message: &str) -> PyResult<()> {
    let message = CString::new(message.replace('\0', "\\0"))?;
    PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &message, 2)
}

enum Kind {
    Invalid,
    Unsupported,
    Memory,
    System(io::ErrorKind),
}

fn kind_of(error: &Error) -> Kind {
    match error {
        Error::Array(error) => of_array(error),
        Error::Graph(error) => of_graph(error),
        Error::Exec(error) => of_run(error),
        Error::Io(error) => match error.cause() {
            nd4r::io::Cause::Io(error) => Kind::System(error.kind()),
            _ => Kind::Invalid,
        },
        Error::ProgramFile(error) => match &error.cause {
            exec::FileCause::Io(error) => Kind::System(error.kind()),
            exec::FileCause::Program(error) => of_run(error),
            _ => Kind::Invalid,
        },
        Error::Onnx(error) => match error.cause() {
            onnx::Error::Io(error) => Kind::System(error.kind()),
            onnx::Error::Unsupported(_) => Kind::Unsupported,
            onnx::Error::Graph(error) => of_graph(error),
            _ => Kind::Invalid,
        },
        _ => Kind::Invalid,
    }
}

fn of_run(error: &exec::Error) -> Kind {
    match error.cause() {
        exec::Error::Array(error) => of_array(error),
        exec::Error::Graph(error) => of_graph(error),
        exec::Error::TimedOut(_) => Kind::System(io::ErrorKind::TimedOut),
        _ => Kind::Invalid,
    }
}

fn of_graph(error: &graph::Error) -> Kind {
    match error {
        graph::Error::Array(error) => of_array(error),
        graph::Error::In { cause, .. } => of_graph(cause),
        _ => Kind::Invalid,
    }
}

fn of_array(error: &array::Error) -> Kind {
    if matches!(error, array::Error::Memory(_)) { Kind::Memory } else { Kind::Invalid }
}
