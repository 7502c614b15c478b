//! Builds the expression for a call, with NumPy 2's promotion.

use nd4r_ops::{
    elementwise::{Expr, Func, Id, Map},
    ensure,
};
use nd4r_types::{DType, Kind, Scalar};
use smallvec::SmallVec;

use crate::{
    Result,
    math::{Arg, Tensor},
};

/// A [`Map`] under construction, with the tensors that it reads. Numbers and casts become nodes of it.
pub(super) struct Formula<'a, T> {
    pub(super) expr: Expr,
    inputs: SmallVec<[Arg<'a, T>; 3]>,
}

impl<'a, T: Tensor> Formula<'a, T> {
    /// Applies whatever `build` returns.
    #[inline]
    pub(super) fn run(build: impl FnOnce(&mut Self) -> Result<Id>) -> Result<T> {
        let (map, inputs) = Self::finish(build)?;
        T::apply(map, &inputs)
    }

    /// The op that computes whatever `build` returns, and its inputs in the order in which they were loaded.
    #[inline]
    pub(super) fn finish(
        build: impl FnOnce(&mut Self) -> Result<Id>,
    ) -> Result<(Map, SmallVec<[Arg<'a, T>; 3]>)> {
        let mut formula = Self { expr: Expr::default(), inputs: SmallVec::new() };
        let result = build(&mut formula)?;
        Ok((Map { expr: formula.expr.returning(&[result]) }, formula.inputs))
    }

    /// `arg` converted to `dtype`. An integer that does not fit is an error.
    pub(super) fn load(&mut self, arg: Arg<'a, T>, dtype: DType) -> Result<Id> {
        let id = match arg {
            Arg::Number(number) => {
                number.check_fits(dtype)?;
                return Ok(self.expr.constant(number, dtype));
            }
            Arg::Typed(number, own) => self.expr.constant(number, own),
            Arg::Tensor(_) | Arg::View(_) => {
                self.inputs.push(arg);
                self.expr.input(self.inputs.len() - 1)
            }
        };
        Ok(if arg.dtype() == dtype { id } else { self.expr.cast(id, dtype) })
    }

    /// `func` of `args`, promoted as the ufunc of that name does.
    pub(super) fn call(&mut self, func: Func, args: &[Arg<'a, T>]) -> Result<Id> {
        ensure!(args.len() == func.arity(), "{func} takes {} operands, but has {}", func.arity(), args.len());
        let dtype = operand_type(func, args);
        match (func, args) {
            (Func::Select, &[condition, a, b]) => {
                let operands =
                    [self.load(condition, DType::Bool)?, self.load(a, dtype)?, self.load(b, dtype)?];
                return Ok(self.expr.apply(func, &operands));
            }
            (Func::Pow, &[_, Arg::Number(Scalar::Int(exponent))]) if dtype.is_integer() => {
                ensure!(
                    exponent >= 0,
                    "cannot raise {dtype} to the negative power {exponent}: cast it to a float"
                );
            }
            (_, &[a, b]) if func.is_comparison() => {
                if let Some(result) = self.compare_integers(func, [a, b], dtype)? {
                    return Ok(result);
                }
            }
            _ => {}
        }
        self.call_as(func, args, dtype)
    }

    /// `func` of `args`, all converted to `dtype`.
    pub(super) fn call_as(&mut self, func: Func, args: &[Arg<'a, T>], dtype: DType) -> Result<Id> {
        let mut operands = [Id::default(); 3];
        for (operand, &arg) in operands.iter_mut().zip(args) {
            *operand = self.load(arg, dtype)?;
        }
        Ok(self.expr.apply(func, &operands[..args.len()]))
    }

    /// `func` of a value of `dtype` and a number.
    pub(super) fn with_number(&mut self, func: Func, value: Id, number: f64, dtype: DType) -> Id {
        let number = self.expr.constant(number, dtype);
        self.expr.apply(func, &[value, number])
    }

    /// The exact comparison of two integers that their promoted type cannot both hold.
    fn compare_integers(&mut self, func: Func, args: [Arg<'a, T>; 2], dtype: DType) -> Result<Option<Id>> {
        if args.iter().any(|arg| arg.dtype().kind() >= Kind::Float) {
            return Ok(None);
        }
        let beyond = |arg: &Arg<'a, T>| match *arg {
            Arg::Number(number) if number.check_fits(dtype).is_err() => Some(number.real() * f64::INFINITY),
            _ => None,
        };
        if args.iter().any(|arg| beyond(arg).is_some()) {
            let [a, b] = args.map(|arg| beyond(&arg).map_or(arg, |far| Arg::Number(far.into())));
            return self.call(func, &[a, b]).map(Some);
        } else if dtype.is_float() {
            // A negative number decides the answer, and any other fits the unsigned type.
            let signed = usize::from(args[1].dtype().kind() == Kind::Signed);
            let mut operands = [self.load(args[0], args[0].dtype())?, self.load(args[1], args[1].dtype())?];
            let zero = self.expr.constant(0, args[signed].dtype());
            let negative = self.expr.apply(Func::Less, &[operands[signed], zero]);
            let with_zero = if signed == 0 { [operands[0], zero] } else { [zero, operands[1]] };
            let decided = self.expr.apply(func, &with_zero);
            operands[signed] = self.expr.cast(operands[signed], DType::U64);
            let unsigned = self.expr.apply(func, &operands);
            return Ok(Some(self.expr.apply(Func::Select, &[negative, decided, unsigned])));
        }
        Ok(None)
    }
}

/// `func` of `args`, with NumPy's promotion.
pub(crate) fn through_map<T: Tensor>(func: Func, args: &[Arg<'_, T>]) -> Result<T> {
    Formula::run(|formula| formula.call(func, args))
}

/// The type that the operands are converted to.
#[inline]
pub(super) fn operand_type<T: Tensor>(func: Func, args: &[Arg<'_, T>]) -> DType {
    use Func::*;
    let common = Arg::common_type(if func == Select { &args[args.len().min(1)..] } else { args });
    if common.kind() >= Kind::Float {
        return common;
    }
    match func {
        Div => DType::F64,
        SignBit => DType::F32,
        Square | Reciprocal | Conj | FloorDiv | Rem | Fmod | Pow | Shl | Shr if common == DType::Bool => {
            DType::I8
        }
        Neg | Sub | Sign | Relu => common,
        _ if func != Rint && func.result_type(common).is_some() => common,
        // Each operand widens by itself, so `int8` with `uint8` is `float16` although they promote to `int16`.
        _ if args.iter().any(|arg| matches!(arg, Arg::Number(_))) => common.to_float(),
        _ => args.iter().map(|arg| arg.dtype().to_float()).fold(DType::F16, DType::promote),
    }
}
