//! The calls, by the names that `xtask/python/numpy_table.py` gives to NumPy's counterparts.

use nd4r::{
    Scalar,
    array::{Csr, Philox, Result, Source},
    prelude::*,
};

use crate::arguments::{Argument, Chosen, Key, Parameter};

/// A call with its arguments, which can be made again and again.
pub type Call<'a> = Box<dyn FnMut() -> Result<Vec<Array>> + 'a>;

type Any<'a> = Arg<'a, Array>;

/// Returns the row that has the wanted name. A row is either some methods of the first argument and the
/// parameters that they share, or one name with its parameters and its body.
macro_rules! table {
    ($wanted:ident $arguments:ident $($names:tt $parameters:tt $(=> $body:expr)?;)*) => {
        $(table!(@row $wanted $arguments $names $parameters $($body)?);)*
    };
    (@row $wanted:ident $arguments:ident [$($method:ident)*] $parameters:tt) => {
        $(table!(@method $wanted $arguments $method $parameters);)*
    };
    (@method $wanted:ident $arguments:ident $method:ident ($($name:ident: $type:ty),*)) => {
        table!(@row $wanted $arguments $method (x: &Array $(, $name: $type)*) x.$method($($name),*)?)
    };
    (@row $wanted:ident $arguments:ident $row:ident ($($name:ident: $type:ty),*) $body:expr) => {
        if $wanted == stringify!($row) {
            let mut arguments = $arguments.iter_mut();
            $(let $name: $type = arguments.next().and_then(Parameter::of).expect("the argument fits");)*
            return Some(Box::new(move || Ok(Outputs::list($body))));
        }
    };
}

/// The call of this name, if there is one.
pub fn call<'a>(name: &str, arguments: &'a mut [Argument]) -> Option<Call<'a>> {
    table! { name arguments
        [try_neg try_not abs sign square reciprocal sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan
         arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh floor ceil trunc rint isnan isinf isfinite
         signbit conj logical_not nan_to_num real imag angle radians degrees] ();
        [try_add try_sub try_mul try_div try_rem floor_divide fmod pow logaddexp arctan2 hypot copysign minimum
         maximum fmin fmax equal not_equal less less_equal greater greater_equal try_bitand try_bitor try_bitxor
         try_shl try_shr logical_and logical_or logical_xor array_equal] (other: Any);
        [if_else clip] (a: Any, b: Any);
        [isclose allclose] (other: Any, rtol: f64, atol: f64);
        [round] (decimals: i32);
        [cast] (dtype: DType);
        update(x: &mut Array, func: Func, other: Any) => x.update(func, &[&other]).map(|()| x.clone())?;
        assign_func(x: &mut Array, func: Func, a: Any, b: Any) =>
            x.assign_func(func, &[&a, &b]).map(|()| x.clone())?;

        [sum prod mean max min any all ptp count_nonzero logsumexp median nansum nanprod nanmean nanmax nanmin
         nanmedian argmax argmin nanargmax nanargmin cumsum cumprod cummax cummin nancumsum nancumprod sort
         argsort] (over: &Chosen);
        [var std nanvar nanstd] (over: &Chosen, ddof: usize);
        [norm] (order: f64, over: &Chosen);
        [average] (weights: &Array, over: &Chosen);
        [quantile nanquantile] (fractions: Any, over: &Chosen, method: Interpolation);
        [softmax log_softmax unique_along] (axis: isize);
        [cdist] (other: &Array, metric: Metric);
        [cov bincount] (number: usize);
        [corrcoef unique unique_counts unique_all] ();
        [top_k bottom_k diff split array_split] (count: usize, axis: isize);
        [searchsorted] (values: Any, side: Side);
        [bincount_weighted] (weights: Any, min_length: usize);
        [histogram] (bins: usize, range: Option<[f64; 2]>);
        [histogram_between cross] (other: Any);
        [histogram_weighted interp] (a: Any, b: Any);
        [gradient trapezoid take take_along_axis compress] (other: Any, axis: isize);
        [convolve correlate] (other: Any, overlap: Overlap);

        [ravel copy transpose squeeze_all flip_all nonzero argwhere flatnonzero zeros_like ones_like] ();
        [reshape permute squeeze expand_dims broadcast_to flip tile] (list: &[i64]);
        [moveaxis roll] (first: &[i64], second: &[i64]);
        [swapaxes] (first: isize, second: isize);
        [split_at repeat] (list: &[i64], axis: isize);
        [diagonal trace] (offset: i64, rows: isize, columns: isize);
        [diag tril triu roll_flat] (offset: i64);
        [pad] (widths: &[i64], mode: PadMode);
        [pad_with] (widths: &[i64], value: Any);
        [full_like] (value: Scalar);
        concat(parts: &[Array], axis: isize) => concat(parts, axis)?;
        stack(parts: &[Array], axis: isize) => stack(parts, axis)?;
        vstack(parts: &[Array]) => vstack(parts)?;
        hstack(parts: &[Array]) => hstack(parts)?;
        meshgrid(vectors: &[Array], grid: Grid) => meshgrid(vectors, grid)?;

        get(x: &Array, key: &Key) => x.get(key.index()?)?.into_array()?;
        set(x: &mut Array, key: &Key, value: Source) => x.set(key.index()?, value).map(|()| x.clone())?;
        copy_within(x: &mut Array, from: &Key, to: &Key) =>
            x.copy_within(from.index()?, to.index()?).map(|()| x.clone())?;
        scatter(x: &Array, key: &Key, values: Any, combine: Combine) => x.scatter(key.index()?, values, combine)?;
        [put_along_axis] (indices: Any, values: Any, axis: isize, combine: Combine);
        [segment_sum segment_prod] (segments: Any, count: usize);

        [matmul dot inner outer vdot] (other: Any);
        [tensordot] (other: Any, axes: &[i64], other_axes: &[i64]);
        einsum(subscripts: &str, operands: &[Array]) => einsum(subscripts, operands)?;
        sparse_round_trip(x: &Array) => Csr::from_dense(x)?.to_dense()?;
        sparse_transpose(x: &Array) => Csr::from_dense(x)?.transpose()?.to_dense()?;
        sparse_row_sums(x: &Array) => Csr::from_dense(x)?.row_sums()?;
        sparse_matmul(x: &Array, dense: &Array) => Csr::from_dense(x)?.matmul(dense)?;

        full(shape: Vec<usize>, value: Scalar, dtype: DType) => Array::full(&shape, value, dtype)?;
        eye(rows: usize, columns: usize, offset: isize, dtype: DType) => Array::eye(rows, columns, offset, dtype)?;
        arange(start: Scalar, stop: Scalar, step: Scalar, dtype: DType) => Array::arange(start, stop, step, dtype)?;
        linspace(start: f64, stop: f64, count: usize, dtype: DType) => Array::linspace(start, stop, count, dtype)?;
        uniform(shape: Vec<usize>, dtype: DType) => Philox::new(1).uniform(0, 1, &shape, dtype)?;
        normal(shape: Vec<usize>, dtype: DType) => Philox::new(1).normal(0, 1, &shape, dtype)?;
        integers(shape: Vec<usize>, dtype: DType) => Philox::new(1).integers(0, 100, &shape, dtype)?;
        permutation(len: usize) => Philox::new(1).permutation(len)?;
        str(x: &Array) => Array::from(x.to_string().into_bytes());
        repr(x: &Array) => Array::from(format!("{x:?}").into_bytes());
    }
    #[cfg(feature = "heavy")]
    table! { name arguments
        [inv det slogdet cholesky qr qr_complete svdvals eigh eigvalsh fft2 ifft2 rfft2 irfft2] ();
        [solve] (b: Any);
        [svd] (full_matrices: bool);
        lstsq(a: &Array, b: Any) => a.lstsq(b, None)?;
        lu(a: &Array) => a.lu().and_then(|[rows, l, u]| l.take_along_axis(rows.expand_dims(-1)?, -2)?.matmul(u))?;
        [fft ifft rfft irfft] (n: Option<usize>, axis: isize, norm: FftNorm);
    }
    None
}

/// What a call may return.
trait Outputs {
    fn list(self) -> Vec<Array>;
}

macro_rules! outputs {
    ($($type:ty => |$this:ident| $list:expr;)*) => {$(
        impl Outputs for $type {
            fn list(self) -> Vec<Array> {
                let $this = self;
                $list
            }
        }
    )*};
}

outputs! {
    Array => |array| vec![array];
    Vec<Array> => |arrays| arrays;
    (Array, Array) => |pair| vec![pair.0, pair.1];
    Uniques<Array> => |all| vec![all.values, all.indices, all.inverse, all.counts];
}

impl<const N: usize> Outputs for [Array; N] {
    fn list(self) -> Vec<Array> {
        self.into()
    }
}
