//! What only arrays can do: skip the op for a small call, and write results into existing memory.

use nd4r_indexing::Layout;
use nd4r_memory::Buffer;
use nd4r_ops::{
    Context, Op,
    elementwise::{Direct, Func, Given},
    ensure,
};
use nd4r_types::DType;
use smallvec::SmallVec;

use super::formula::{Formula, operand_type, through_map};
use crate::{
    Array, ArrayView, ArrayViewMut, Result, evaluate_into,
    math::{Arg, Operand},
    view::Data,
};

macro_rules! writers {
    ($($type:ty => |$this:ident| $target:expr;)*) => {$(
        impl $type {
            /// Replaces each element by `func` of it and `others`, like NumPy's `func(x, *others, out=x)`.
            /// This is the form of `+=` and its kin that returns an error.
            ///
            /// The result is converted to the type of `self`, but not to a lower kind: `float64` may become
            /// `float32`, but not `int32`. After an error the elements are unchanged.
            #[inline]
            pub fn update(&mut self, func: Func, others: &[&dyn Operand<Array>]) -> Result<()> {
                let $this = self;
                write($target, func, true, others)
            }

            /// Overwrites the elements with `func` of `args`, like NumPy's `func(*args, out=x)`. The result
            /// must have the shape of `self`, and is converted as by [`update`](Self::update).
            #[inline]
            pub fn assign_func(&mut self, func: Func, args: &[&dyn Operand<Array>]) -> Result<()> {
                let $this = self;
                write($target, func, false, args)
            }
        }
    )*};
}

writers! {
    Array => |array| &mut array.view_mut()?;
    ArrayViewMut<'_> => |view| view;
}

/// `func` of `args`, into a new array.
pub(crate) fn on_arrays(func: Func, args: &[Arg<'_, Array>]) -> Result<Array> {
    let mut given = [Given::Target; 3];
    let found = one_loop(func, args, &mut given).filter(|&(direct, layout)| is_serial(direct, layout));
    let Some((direct, layout)) = found else { return through_map(func, args) };
    let (dtype, len) = (direct.result_type(), layout.len());
    let mut buffer = Buffer::recycled(len * dtype.size())?;
    direct.run(Context::shared().cpu().isa(), len, &given[..args.len()], &mut buffer);
    Ok(Array::from_buffer(buffer, dtype, layout.clone()))
}

/// Writes `func` of `spare` and `other`, in that order unless `swapped`, over `spare` if that has the form of
/// the result and nothing else uses its buffer. Says whether it did.
pub(super) fn reuse(
    func: Func,
    spare: &mut Array,
    other: Option<Arg<'_, Array>>,
    swapped: bool,
) -> Result<bool> {
    let args = [spare.arg(), other.unwrap_or(spare.arg())];
    let agrees = |view: &ArrayView<'_>| {
        let (own, others) = (spare.layout(), view.layout());
        others.matches(own)
            || own.is_contiguous() && others.is_contiguous() && spreads(view.shape(), own.shape())
    };
    let fits = spare.layout().is_dense()
        && view_of(args[1]).is_none_or(agrees)
        && func.result_type(operand_type(func, &args)) == Some(spare.dtype());
    if !fits || !spare.is_writable() {
        return Ok(false);
    }
    let args = if swapped { [other, None] } else { [None, other] };
    write_args(&mut spare.view_mut()?, func, &args[..func.arity()]).map(|()| true)
}

/// Whether `from` broadcasts to `to`.
fn spreads(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len()
        && from.iter().rev().zip(to.iter().rev()).all(|(from, to)| from == to || *from == 1)
}

fn write(
    target: &mut ArrayViewMut<'_>,
    func: Func,
    in_place: bool,
    others: &[&dyn Operand<Array>],
) -> Result<()> {
    let mut args = SmallVec::<[_; 3]>::new();
    args.extend(in_place.then_some(None));
    others.iter().for_each(|other| args.push(Some(other.arg())));
    write_args(target, func, &args)
}

/// An argument of `None` is the target.
fn write_args(target: &mut ArrayViewMut<'_>, func: Func, args: &[Option<Arg<'_, Array>>]) -> Result<()> {
    // A stepped target is worked on in contiguous blocks, so that is the layout which operands must have.
    let step = even_step(&target.layout);
    let layout = if step.is_some() { Layout::contiguous(target.shape())? } else { target.layout.clone() };
    // It stands in for the target, whose bytes must stay free for writing. Only its type and layout count.
    let own = ArrayView { dtype: target.dtype, layout, data: Data::Borrowed(&[]) };
    let mut all = SmallVec::<[Arg<'_, Array>; 3]>::new();
    args.iter().for_each(|arg| all.push(arg.unwrap_or(Arg::View(&own))));
    let mut given = [Given::Target; 3];
    if let Some((direct, layout)) = one_loop(func, &all, &mut given)
        && direct.result_type() == target.dtype
        && layout.matches(&own.layout)
        && (step.is_some() || is_serial(direct, layout))
    {
        given
            .iter_mut()
            .zip(args)
            .filter(|(_, arg)| arg.is_none())
            .for_each(|(slot, _)| *slot = Given::Target);
        let (context, given) = (Context::shared(), &given[..args.len()]);
        if let Some(step) = step {
            let (span, size) = (target.layout.span(), target.dtype.size());
            let cpu = context.cpu_for(direct.nanos(layout.len()).saturating_add(layout.len() / 2));
            direct.run_stepped(cpu, given, &mut target.bytes[span.start * size..span.end * size], step);
        } else {
            direct.run(context.cpu().isa(), layout.len(), given, target.bytes);
        }
        return Ok(());
    }
    let (mut map, inputs) = Formula::finish(|formula| formula.call(func, &all))?;
    let types: SmallVec<[DType; 3]> = inputs.iter().map(|input| input.dtype()).collect();
    let (from, to) = (map.types(&types)?[0], target.dtype);
    ensure!(from.kind() <= to.kind(), "cannot store the {from} result of {func} in an array of {to}");
    let converted = map.expr.cast(map.expr.outputs()[0], to);
    map.expr = map.expr.returning(&[converted]);
    let views = inputs.iter().map(|&input| view_of(input).filter(|&view| !std::ptr::eq(view, &own)));
    evaluate_into(&map, &views.collect::<SmallVec<[_; 3]>>(), target, Context::shared())
}

/// The distance between neighbours in row-major order, if it is the same throughout and leaves gaps.
#[inline]
fn even_step(layout: &Layout) -> Option<usize> {
    if layout.is_contiguous() || layout.len() < 2 {
        return None;
    }
    if let [step @ (2..)] = *layout.coalesced().strides() { Some(step as usize) } else { None }
}

/// Whether the work is too little for threads. Binding an op would then be most of the cost.
#[inline(always)]
fn is_serial(direct: Direct, layout: &Layout) -> bool {
    Context::shared().cpu_for(direct.nanos(layout.len())).threads() == 1
}

/// The one loop that serves the call, and the layout of its result, if the arrays have one type and one
/// dense layout.
#[inline(always)]
fn one_loop<'a>(
    func: Func,
    args: &[Arg<'a, Array>],
    given: &mut [Given<'a>; 3],
) -> Option<(Direct, &'a Layout)> {
    let first = args.iter().find_map(|&arg| view_of(arg)).filter(|_| args.len() == func.arity())?;
    let (dtype, layout) = (first.dtype(), first.layout());
    for (slot, &arg) in given.iter_mut().zip(args) {
        *slot = match arg {
            // A constant exponent has cheaper functions, which the op chooses.
            Arg::Number(number) if func != Func::Pow && number.check_fits(dtype).is_ok() => {
                Given::Number(number)
            }
            _ => Given::Elements(
                view_of(arg).filter(|view| view.dtype() == dtype && view.layout().matches(layout))?.bytes(),
            ),
        };
    }
    let direct = Direct::new(func, dtype)?;
    (layout.is_dense() && operand_type(func, args) == dtype).then_some((direct, layout))
}

#[inline(always)]
fn view_of(arg: Arg<'_, Array>) -> Option<&ArrayView<'_>> {
    match arg {
        Arg::Tensor(array) => Some(array),
        Arg::View(view) => Some(view),
        Arg::Number(_) | Arg::Typed(..) => None,
    }
}
