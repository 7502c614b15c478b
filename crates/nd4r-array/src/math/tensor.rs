//! The traits beneath the vocabulary: what can be an argument, and what a result is.

use std::borrow::Cow;

use nd4r_indexing::{Layout, Shape};
use nd4r_ops::{Context, Op, PerOutput};
use nd4r_types::{Complex32, Complex64, DType, Scalar, bf16, f16};
use smallvec::SmallVec;

use super::{
    elementwise::{self, Func},
    products,
};
use crate::{Array, ArrayView, Result, eager::evaluate_one, evaluate};

/// What the vocabulary returns: an [`Array`], or a value in a graph.
pub trait Tensor: Math<Tensor = Self> + Clone {
    /// The type of the elements.
    fn dtype(&self) -> DType;

    /// The size of each axis. A graph value knows it only if its inputs have fixed shapes.
    fn dims(&self) -> Result<Shape>;

    /// An argument as a tensor of this one's kind, so that it can be computed on by itself. For a graph value,
    /// data and numbers become constants of the same graph.
    fn lift(&self, arg: Arg<'_, Self>) -> Result<Self>;

    /// The number of axes. A graph value often knows it when it does not know their sizes.
    #[inline]
    fn ndim(&self) -> Result<usize> {
        Ok(self.dims()?.len())
    }

    /// Applies an op, with no promotion. For graph values, at least one input must be such a value.
    fn apply_all(op: impl Op, inputs: &[Arg<'_, Self>]) -> Result<PerOutput<Self>>;

    /// Takes the array that `compute` gives, if any, as the result of a small call. Graph values never do.
    #[doc(hidden)]
    #[inline]
    fn at_once(compute: impl FnOnce() -> Option<Result<Array>>) -> Option<Result<Self>> {
        let _ = compute;
        None
    }

    /// Applies an op that has one output.
    #[inline]
    fn apply(op: impl Op, inputs: &[Arg<'_, Self>]) -> Result<Self> {
        Ok(Self::apply_all(op, inputs)?.pop().expect("every op has an output"))
    }

    /// Applies an element-wise function, with NumPy's promotion.
    #[inline]
    fn apply_func(func: Func, args: &[Arg<'_, Self>]) -> Result<Self> {
        elementwise::through_map(func, args)
    }

    /// Multiplies matrices, with NumPy's promotion.
    #[inline]
    fn apply_matmul(left: Arg<'_, Self>, right: Arg<'_, Self>) -> Result<Self> {
        products::through_op(left, right)
    }
}

/// What the vocabulary's methods can be called on: arrays, views and graph values.
pub trait Math: Operand<Self::Tensor> {
    /// What the methods return.
    type Tensor: Tensor;
}

/// What can be passed to a function that returns `T`: another `T`, an array, a view or a number.
pub trait Operand<T> {
    /// Borrows it as an argument.
    fn arg(&self) -> Arg<'_, T>;

    /// The array, if the operand owns one, so that an operator which consumes it can reuse its buffer.
    #[inline]
    fn owned(&mut self) -> Option<&mut Array> {
        None
    }
}

/// An argument of [`Tensor::apply`].
#[derive(Debug)]
pub enum Arg<'a, T> {
    /// An array or a graph value.
    Tensor(&'a T),
    /// Data. In a graph it becomes a constant.
    View(&'a ArrayView<'a>),
    /// A plain number, which yields to the type of the arrays beside it.
    Number(Scalar),
    /// A number of this type, at rank 0.
    Typed(Scalar, DType),
}

impl<T> Clone for Arg<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Arg<'_, T> {}

impl<T: Tensor> Arg<'_, T> {
    /// The type of the elements.
    #[inline]
    pub fn dtype(self) -> DType {
        match self {
            Self::Tensor(tensor) => tensor.dtype(),
            Self::View(view) => view.dtype(),
            Self::Number(number) => number.dtype(),
            Self::Typed(_, dtype) => dtype,
        }
    }

    /// The size of each axis.
    #[inline]
    pub fn dims(self) -> Result<Shape> {
        match self {
            Self::Tensor(tensor) => tensor.dims(),
            Self::View(view) => Ok(Shape::from_slice(view.shape())),
            Self::Number(_) | Self::Typed(..) => Ok(Shape::new()),
        }
    }

    /// The number of axes.
    #[inline]
    pub fn ndim(self) -> Result<usize> {
        if let Self::Tensor(tensor) = self { tensor.ndim() } else { Ok(self.dims()?.len()) }
    }

    /// The type that NumPy 2 promotes these arguments to.
    #[inline]
    pub fn common_type(args: &[Self]) -> DType {
        let strong = args.iter().filter(|arg| !matches!(arg, Self::Number(_))).map(|arg| arg.dtype());
        args.iter().fold(strong.reduce(DType::promote).unwrap_or(DType::Bool), |dtype, arg| match arg {
            Self::Number(number) => dtype.promote_weak(*number),
            _ => dtype,
        })
    }
}

impl Tensor for Array {
    #[inline]
    fn dtype(&self) -> DType {
        self.0.dtype
    }

    #[inline]
    fn dims(&self) -> Result<Shape> {
        Ok(Shape::from_slice(self.shape()))
    }

    #[inline]
    fn at_once(compute: impl FnOnce() -> Option<Result<Array>>) -> Option<Result<Self>> {
        compute()
    }

    fn lift(&self, arg: Arg<'_, Self>) -> Result<Self> {
        with_views(&[arg], &mut |views| views[0].view().into_array())
    }

    #[inline]
    fn apply_all(op: impl Op, inputs: &[Arg<'_, Self>]) -> Result<PerOutput<Self>> {
        with_views(inputs, &mut |views| evaluate(&op, views, Context::shared()))
    }

    #[inline]
    fn apply(op: impl Op, inputs: &[Arg<'_, Self>]) -> Result<Self> {
        with_views(inputs, &mut |views| evaluate_one(&op, views, Context::shared()))
    }

    #[inline]
    fn apply_func(func: Func, args: &[Arg<'_, Self>]) -> Result<Self> {
        elementwise::on_arrays(func, args)
    }

    #[inline]
    fn apply_matmul(left: Arg<'_, Self>, right: Arg<'_, Self>) -> Result<Self> {
        products::on_arrays(left, right)
    }
}

/// Lends `then` a view of each argument. Numbers are kept on the stack.
pub(crate) fn with_views<R>(
    args: &[Arg<'_, Array>],
    then: &mut dyn FnMut(&[&ArrayView<'_>]) -> Result<R>,
) -> Result<R> {
    let mut views = SmallVec::<[&ArrayView<'_>; 4]>::new();
    views.extend(args.iter().map_while(|arg| match *arg {
        Arg::Tensor(array) => Some(&array.0),
        Arg::View(view) => Some(view),
        Arg::Number(_) | Arg::Typed(..) => None,
    }));
    if views.len() == args.len() {
        return then(&views);
    }
    let mut cells: SmallVec<[[u64; 2]; 4]> = args.iter().map(|_| [0; 2]).collect();
    let mut held = SmallVec::<[Cow<'_, ArrayView<'_>>; 4]>::new();
    for (arg, cell) in args.iter().zip(&mut cells) {
        held.push(match *arg {
            Arg::Tensor(array) => Cow::Borrowed(&array.0),
            Arg::View(view) => Cow::Borrowed(view),
            Arg::Number(number) | Arg::Typed(number, _) => {
                let bytes = bytemuck::bytes_of_mut(cell);
                number.write(arg.dtype(), bytes, 0);
                Cow::Owned(ArrayView::from_bytes(bytes, arg.dtype(), Layout::scalar())?)
            }
        });
    }
    then(&held.iter().map(|view| &**view).collect::<SmallVec<[_; 4]>>())
}

impl Math for Array {
    type Tensor = Self;
}

impl Math for ArrayView<'_> {
    type Tensor = Array;
}

impl<T> Operand<T> for Array {
    #[inline]
    fn arg(&self) -> Arg<'_, T> {
        Arg::View(self)
    }

    #[inline]
    fn owned(&mut self) -> Option<&mut Array> {
        Some(self)
    }
}

impl<T> Operand<T> for ArrayView<'_> {
    #[inline]
    fn arg(&self) -> Arg<'_, T> {
        Arg::View(self)
    }
}

impl<T> Operand<T> for Arg<'_, T> {
    #[inline]
    fn arg(&self) -> Arg<'_, T> {
        *self
    }
}

impl<T, O: Operand<T> + ?Sized> Operand<T> for &O {
    #[inline]
    fn arg(&self) -> Arg<'_, T> {
        (**self).arg()
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl<T> Operand<T> for $type {
            #[inline]
            fn arg(&self) -> Arg<'_, T> {
                Arg::Number((*self).into())
            }
        }
    )*};
}

numbers!(Scalar, bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
numbers!(f16, bf16, f32, f64, Complex32, Complex64);
