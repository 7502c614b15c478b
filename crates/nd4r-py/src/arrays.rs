//! Lends NumPy's arrays to a run, and hands its results to NumPy, both without a copy.
#![expect(unsafe_code, reason = "this is the boundary to NumPy's C interface")]

use std::{ffi::c_int, ptr, slice};

use nd4r::{
    Array, ArrayView, DType,
    exec::{Datum, Input},
    graph::Port,
    indexing::Layout,
    types::Kind,
};
use numpy::{
    PY_ARRAY_API, PyArrayDescr, PyUntypedArray,
    npyffi::{self, NPY_TYPES, NpyTypes},
    prelude::*,
};
use pyo3::{
    exceptions::{PyOverflowError, PyTypeError, PyValueError},
    prelude::*,
    sync::PyOnceLock,
    types::{PyList, PyTuple},
};

use crate::error::exception;

/// What a caller gave for one input, in a form that can be read without the GIL.
pub enum Argument {
    Lent(Lent),
    /// The engine owns the tensors of a list, so those are copies.
    Owned(Datum),
}

/// A view of a NumPy array, which it keeps alive.
pub struct Lent {
    /// Not truly `'static`: it is only ever borrowed from this struct.
    view: ArrayView<'static>,
    _owner: Py<PyUntypedArray>,
}

impl Argument {
    /// Whether the value suits the port is left to the engine, if it can be expressed there at all.
    pub fn new(value: &Bound<'_, PyAny>, port: &Port) -> PyResult<Self> {
        if value.is_none() {
            Ok(Self::Owned(Datum::Absent))
        } else if port.ty.list && is_list(value) {
            let copy = |item: PyResult<_>| Lent::new(&item?, port)?.view.to_contiguous().map_err(exception);
            Ok(Self::Owned(Datum::List(value.try_iter()?.map(copy).collect::<PyResult<_>>()?)))
        } else {
            Lent::new(value, port).map(Self::Lent)
        }
    }

    pub fn input(&self) -> Input<'_> {
        match self {
            Self::Lent(lent) => (&lent.view).into(),
            Self::Owned(datum) => datum.into(),
        }
    }
}

pub fn is_list(value: &Bound<'_, PyAny>) -> bool {
    value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>()
}

impl Lent {
    fn new(value: &Bound<'_, PyAny>, port: &Port) -> PyResult<Self> {
        let refusal = |found: String| {
            PyValueError::new_err(format!(
                "input {:?} must be {}, but found {found}",
                port.name,
                port.signature()
            ))
        };
        let mut array = match value.cast::<PyUntypedArray>() {
            Ok(array) => array.clone(),
            Err(_) => to_array(value, port.ty.dtype)?.map_err(refusal)?,
        };
        let given = array.dtype();
        let dtype = element_type(&given)?.ok_or_else(|| refusal(format!("{given}{:?}", array.shape())))?;
        let has_whole_steps = array.strides().iter().all(|stride| stride % dtype.size() as isize == 0);
        if given.is_native_byteorder() == Some(false) || !array.is_aligned() || !has_whole_steps {
            array = array.call_method1("astype", (numpy_type(array.py(), dtype)?, "C"))?.cast_into()?;
        }
        let layout = layout_of(&array, dtype.size()).map_err(|error| refusal(error.to_string()))?;
        // SAFETY: the layout is the array's own, so its span lies in one allocation, and `_owner` keeps that alive
        // and stops it from being resized. As in NumPy's own loops without the GIL, it is for the caller not to
        // write to the array meanwhile.
        let bytes = unsafe {
            let first = (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast::<u8>();
            match layout.span().end * dtype.size() {
                0 => slice::from_raw_parts(ptr::dangling::<u64>().cast(), 0),
                len => slice::from_raw_parts(first.sub(layout.offset() * dtype.size()), len),
            }
        };
        let view = ArrayView::from_bytes(bytes, dtype, layout).map_err(exception)?;
        Ok(Self { view, _owner: array.unbind() })
    }
}

/// The inner error describes a value that NumPy makes no array of.
fn to_array<'py>(
    value: &Bound<'py, PyAny>,
    dtype: DType,
) -> PyResult<Result<Bound<'py, PyUntypedArray>, String>> {
    let py = value.py();
    let faults =
        (py.get_type::<PyValueError>(), py.get_type::<PyTypeError>(), py.get_type::<PyOverflowError>());
    match py.import("nd4r._arrays")?.call_method1("to_array", (value, dtype.name())) {
        Ok(array) => Ok(Ok(array.cast_into()?)),
        Err(error) if error.matches(py, faults)? => {
            Ok(Err(format!("a {} that is no array: {}", value.get_type().name()?, error.value(py))))
        }
        Err(error) => Err(error),
    }
}

/// Its positions count from the array's lowest element.
fn layout_of(array: &Bound<'_, PyUntypedArray>, size: usize) -> nd4r::indexing::Result<Layout> {
    let shape = array.shape();
    if array.is_c_contiguous() {
        return Layout::contiguous(shape);
    }
    let strides: Vec<_> = array.strides().iter().map(|stride| stride / size as isize).collect();
    let reach_back =
        |(len, stride): (&usize, &isize)| (len - 1).saturating_mul(stride.min(&0).unsigned_abs());
    Layout::new(shape, &strides, shape.iter().zip(&strides).map(reach_back).fold(0, usize::saturating_add))
}

/// NumPy's own types go by their kind and size, and those of `ml_dtypes` by their names.
fn element_type(dtype: &Bound<'_, PyArrayDescr>) -> PyResult<Option<DType>> {
    let kind = match dtype.kind() {
        _ if dtype.num() >= NPY_TYPES::NPY_USERDEF as c_int => {
            let named: Option<DType> = dtype.getattr("name")?.extract::<&str>()?.parse().ok();
            return Ok(named.filter(|named| named.size() == dtype.itemsize()));
        }
        b'b' => Kind::Bool,
        b'u' => Kind::Unsigned,
        b'i' => Kind::Signed,
        b'f' => Kind::Float,
        b'c' => Kind::Complex,
        _ => return Ok(None),
    };
    Ok(DType::of(kind, dtype.itemsize()))
}

fn numpy_type(py: Python<'_>, dtype: DType) -> PyResult<&Bound<'_, PyArrayDescr>> {
    const COUNT: usize = DType::ALL.len() + DType::CODED.len();
    static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; COUNT] = [const { PyOnceLock::new() }; COUNT];
    let look_up = || -> PyResult<_> {
        Ok(py.import("nd4r._arrays")?.call_method1("dtype_named", (dtype.name(),))?.cast_into()?.unbind())
    };
    Ok(KNOWN[dtype as usize].get_or_try_init(py, look_up)?.bind(py))
}

/// An array, a list of arrays or `None`.
pub fn to_python(py: Python<'_>, datum: Datum) -> PyResult<Bound<'_, PyAny>> {
    match datum {
        Datum::Tensor(array) => hand_over(py, array),
        Datum::List(arrays) => {
            let arrays = arrays.into_iter().map(|array| hand_over(py, array));
            arrays.collect::<PyResult<Vec<_>>>()?.into_pyobject(py)
        }
        Datum::Absent => Ok(py.None().into_bound(py)),
    }
}

/// Owns the elements of an output, as its `base`.
#[pyclass(frozen, module = "nd4r._native")]
struct Elements {
    _array: Array,
}

/// Elements that are shared with a weight or another output are copied, since the caller may write to them.
fn hand_over(py: Python<'_>, mut array: Array) -> PyResult<Bound<'_, PyAny>> {
    if !array.layout().is_contiguous() {
        array = array.to_contiguous().map_err(exception)?;
    }
    let dtype = numpy_type(py, array.dtype())?.clone();
    let first = array.view_mut().map_err(exception)?.bytes_mut().as_mut_ptr();
    // SAFETY: the array alone owns these row-major elements of this type. They lie on the heap, and live for as
    // long as the base, through which nothing reads them. NumPy copies the shape, and takes over both references.
    unsafe {
        let output = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.into_dtype_ptr(),
            array.rank() as c_int,
            array.shape().as_ptr().cast_mut().cast(),
            ptr::null_mut(),
            first.cast(),
            npyffi::NPY_ARRAY_WRITEABLE,
            ptr::null_mut(),
        );
        let output = Bound::from_owned_ptr_or_err(py, output)?;
        let base = Py::new(py, Elements { _array: array })?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, output.as_ptr().cast(), base.into_ptr()) {
            0 => Ok(output),
            _ => Err(PyErr::fetch(py)),
        }
    }
}
