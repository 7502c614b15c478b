//! Rust's operators, for arrays and for other tensors.

use std::{mem, ops};

use nd4r_indexing::Layout;
use nd4r_ops::elementwise::Func;

use super::arrays::{on_arrays, reuse};
use crate::{
    Array, ArrayView, ArrayViewMut, Result,
    math::{Operand, Tensor},
    view::Data,
};

/// A [`Tensor`] with operators, for functions that run on arrays and are traced into graphs alike.
///
/// The operators follow NumPy: `/` of integers gives floats, and `%` has the divisor's sign. They panic where
/// the methods of [`Elementwise`](super::Elementwise) return an error. An array that is passed by value gives
/// its buffer to the result, unless it is shared.
///
/// A number on the right may have any type. On the left it must be an `f64`, an `i64` or complex, so that a
/// literal has only one meaning, and in a generic function it must be on the right.
///
/// ```
/// use nd4r_array::{Array, Result, prelude::*};
///
/// fn step<T: Arithmetic>(x: &T, speed: &T) -> Result<T>
/// where
///     for<'a> &'a T: Operators<T>,
/// {
///     (x + speed * 0.5).floor()
/// }
///
/// let mut x = Array::from_vec(vec![1f32, 2.0], &[2])?;
/// x += step(&x, &(10.0 - &x))?;
/// assert_eq!(x.to_vec::<f32>()?, [6.0, 8.0]);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Arithmetic: Tensor + Operators<Self> {}

impl<T: Tensor + Operators<T>> Arithmetic for T {}

macro_rules! bundle {
    ($($operator:ident)*) => {
        /// Every operator, with a `T`, a `&T` or a number on the right. See [`Arithmetic`].
        pub trait Operators<T>:
            ops::Neg<Output = T> + ops::Not<Output = T>
            $(+ ops::$operator<T, Output = T> + for<'a> ops::$operator<&'a T, Output = T>
              + ops::$operator<f64, Output = T> + ops::$operator<i64, Output = T>)*
        {
        }
    };
}

bundle!(Add Sub Mul Div Rem BitAnd BitOr BitXor Shl Shr);

/// Implements the operators for a [`Tensor`].
///
/// `for` lists the forms of the tensor, and `after` further types that may stand to their left, beside numbers.
/// `unary(func, x)` and `binary(func, left, right)` compute the results. Each type after `assign` gets `+=`
/// and its kin, through a function like [`Array::update`]. All of them return a `Result`.
#[doc(hidden)]
#[macro_export]
macro_rules! operators {
    ($T:ty, for $forms:tt, after [$($left:ty),*], assign $targets:tt, $unary:path, $binary:path) => {
        $crate::operators!(@bundle $T, $forms);
        $crate::operators!(@unary $T, $forms, $unary, Neg neg);
        $crate::operators!(@unary $T, $forms, $unary, Not not);
        $crate::operators!(@each
            ($T, $forms, [f64, i64, $crate::Complex64 $(, $left)*], $targets, $binary)
            (Add Add add AddAssign add_assign) (Sub Sub sub SubAssign sub_assign)
            (Mul Mul mul MulAssign mul_assign) (Div Div div DivAssign div_assign)
            (Rem Rem rem RemAssign rem_assign) (And BitAnd bitand BitAndAssign bitand_assign)
            (Or BitOr bitor BitOrAssign bitor_assign) (Xor BitXor bitxor BitXorAssign bitxor_assign)
            (Shl Shl shl ShlAssign shl_assign) (Shr Shr shr ShrAssign shr_assign)
        );
    };
    // A blanket implementation would send type inference down the recursive operators of other crates.
    (@bundle $T:ty, [$($form:ty),*]) => {
        $(impl $crate::math::Operators<$T> for $form {})*
    };
    (@each $setup:tt $($names:tt)*) => {
        $($crate::operators!(@binary $setup $names);)*
    };
    (@unary $T:ty, [$($form:ty),*], $unary:path, $Trait:ident $method:ident) => {$(
        impl ::std::ops::$Trait for $form {
            type Output = $T;

            #[inline]
            #[track_caller]
            fn $method(self) -> $T {
                $crate::operators!(@unwrap $unary($crate::math::Func::$Trait, self))
            }
        }
    )*};
    (@binary ($T:ty, $forms:tt, [$($left:ty),*], [$($target:ty => $update:path),*], $binary:path)
        ($func:ident $Trait:ident $method:ident $Assign:ident $assign:ident)
    ) => {
        $crate::operators!(@any $T, $forms, $binary, $func $Trait $method);
        $($crate::operators!(@after $T, $left, $forms, $binary, $func $Trait $method);)*
        $(impl<R: $crate::math::Operand<$T>> ::std::ops::$Assign<R> for $target {
            #[inline]
            #[track_caller]
            fn $assign(&mut self, right: R) {
                $crate::operators!(@unwrap $update(self, $crate::math::Func::$func, &[&right]))
            }
        })*
    };
    (@any $T:ty, [$($form:ty),*], $($rest:tt)*) => {
        $crate::operators!(@all $T, [$(([R: $crate::math::Operand<$T>] $form, R))*], $($rest)*);
    };
    (@after $T:ty, $left:ty, [$($form:ty),*], $($rest:tt)*) => {
        $crate::operators!(@all $T, [$(([] $left, $form))*], $($rest)*);
    };
    (@all $T:ty, [$(([$($generics:tt)*] $L:ty, $R:ty))*], $binary:path, $func:ident $Trait:ident $method:ident) => {$(
        impl<$($generics)*> ::std::ops::$Trait<$R> for $L {
            type Output = $T;

            #[inline]
            #[track_caller]
            fn $method(self, right: $R) -> $T {
                $crate::operators!(@unwrap $binary($crate::math::Func::$func, self, right))
            }
        }
    )*};
    (@unwrap $result:expr) => {
        match $result {
            Ok(result) => result,
            Err(error) => panic!("{error}"),
        }
    };
}

operators!(
    Array,
    for [Array, &Array, ArrayView<'_>, &ArrayView<'_>],
    after [],
    assign [Array => Array::update, ArrayViewMut<'_> => ArrayViewMut::update],
    unary, binary
);

#[inline]
fn unary(func: Func, mut x: impl Operand<Array>) -> Result<Array> {
    if let Some(spare) = x.owned()
        && reuse(func, spare, None, false)?
    {
        return Ok(take(spare));
    }
    on_arrays(func, &[x.arg()])
}

#[inline]
fn binary(func: Func, mut left: impl Operand<Array>, mut right: impl Operand<Array>) -> Result<Array> {
    if let Some(spare) = left.owned()
        && reuse(func, spare, Some(right.arg()), false)?
    {
        return Ok(take(spare));
    }
    if let Some(spare) = right.owned()
        && reuse(func, spare, Some(left.arg()), true)?
    {
        return Ok(take(spare));
    }
    on_arrays(func, &[left.arg(), right.arg()])
}

/// Moves an array out of an operand that is about to be dropped.
#[inline]
fn take(array: &mut Array) -> Array {
    let nothing = ArrayView { dtype: array.dtype(), layout: Layout::scalar(), data: Data::Borrowed(&[]) };
    mem::replace(array, Array(nothing))
}
