//! Ops on the bits of elements: reading them as another type, and packing small codes into words.

use nd4r_indexing::{Layout, Shape, copy::Plan, element_count, resolve_axis};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Fact, Inferred, Need, Op, PerOutput, Result, Staging, Step, arity, ensure,
    movement::copy_step, reduction::order_with_innermost,
};

/// Reads the bits of each element as another type of the same width, other than `bool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BitCast {
    /// The type of the output.
    pub dtype: DType,
}

impl Op for BitCast {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let ([from], to) = (arity(inputs)?, self.dtype);
        ensure!(
            from.bits() == to.bits(),
            "cannot read the {} bits of {from} as the {} of {to}",
            from.bits(),
            to.bits()
        );
        ensure!(to != DType::Bool, "most bytes are not a bool");
        Ok([to].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        Ok(Inferred::one(inputs[0].shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let order = inputs[0].layout.order();
        let plan = Plan::new(self.dtype.size(), inputs[0].layout, &Layout::dense(&shapes[0], &order)?);
        Ok(copy_step(plan, shapes, context)?.in_order(0, &order)?.into())
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

/// How codes lie in a stream of bits. Each `group` of them is a number in base `radix`, lowest digit first, and
/// takes as few bits as can hold every such number, lowest bit first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digits {
    /// The number of different codes, from 2 to 256.
    pub radix: usize,
    /// The codes in a number.
    pub group: usize,
    /// The axis along which each stream runs.
    pub axis: isize,
}

impl Digits {
    /// How many different numbers there are.
    fn numbers(self) -> Result<u64> {
        let Self { radix, group, .. } = self;
        ensure!((2..=256).contains(&radix), "the radix must be from 2 to 256, but is {radix}");
        let power = u32::try_from(group)
            .ok()
            .filter(|&group| group > 0)
            .and_then(|group| (radix as i64).checked_pow(group));
        power.map(|power| power as u64).ok_or_else(|| {
            crate::invalid!("a group of {group} codes of radix {radix} must take from 1 to 63 bits")
        })
    }

    /// The bits of a number.
    fn width(self) -> Result<usize> {
        Ok(self.numbers()?.next_power_of_two().ilog2() as usize)
    }

    /// The words that a stream of so many codes takes.
    fn words(self, codes: usize, word: DType) -> Result<usize> {
        ensure!(matches!(word, DType::U8 | DType::U32), "words must be uint8 or uint32, but are {word}");
        let bits = codes.div_ceil(self.group.max(1)) as u128 * self.width()? as u128;
        Ok(bits.div_ceil(word.bits() as u128) as usize)
    }

    /// The shape of `x` with `len` along the axis.
    fn resized(self, x: Fact<'_>, len: impl FnOnce(usize) -> Result<usize>) -> Result<Inferred> {
        let (axis, mut shape) = (resolve_axis(self.axis, x.rank())?, Shape::from_slice(x.shape()));
        shape[axis] = len(shape[axis])?;
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    /// The step that calls `convert` with the bytes of each line along the axis, and those of its result.
    fn bind(
        self,
        inputs: &[Fact<'_>],
        shapes: &[Shape],
        dtype: DType,
        context: &Context,
        convert: impl Fn(&[u8], &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Binding> {
        let (x, axis) = (inputs[0], resolve_axis(self.axis, inputs[0].rank())?);
        let order = order_with_innermost(x.layout, axis);
        let (from, to) = (x.shape()[axis] * x.dtype.size(), shapes[0][axis] * dtype.size());
        Staging::new(inputs, context).dense_in(0, order.iter().copied()).bind(|_| {
            let step = Step::new(shapes, move |call| {
                let mut lines = call.inputs[0].bytes.chunks(from).zip(call.outputs[0].chunks_mut(to));
                lines.try_for_each(|(source, target)| convert(source, target))
            });
            step?.in_order(0, &order)
        })
    }
}

/// ONNX's `Pack`: packs `uint8` codes into words, and fills the last word of each stream with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pack {
    /// How the codes are laid out.
    pub digits: Digits,
    /// The type of the words: `U8` or `U32`.
    pub word: DType,
}

impl Op for Pack {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [codes] = arity(inputs)?;
        ensure!(codes == DType::U8, "the codes must be uint8, but are {codes}");
        self.digits.words(0, self.word).map(|_| [self.word].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        self.digits.resized(inputs[0], |codes| self.digits.words(codes, self.word))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (Digits { radix, group, .. }, width) = (self.digits, self.digits.width()?);
        self.digits.bind(inputs, shapes, self.word, context, move |codes, stream| {
            if let Some(code) = codes.iter().find(|&&code| usize::from(code) >= radix) {
                return Err(crate::invalid!("the code {code} is out of range for radix {radix}"));
            }
            stream.fill(0);
            for (bit, group) in (0..).step_by(width).zip(codes.chunks(group)) {
                let number = group.iter().rfold(0, |number, &code| number * radix as u128 + u128::from(code));
                let bytes = (number << (bit % 8)).to_le_bytes();
                stream[bit / 8..].iter_mut().zip(bytes).for_each(|(byte, bits)| *byte |= bits);
            }
            Ok(())
        })
    }
}

/// ONNX's `Unpack`, the reverse of [`Pack`]. Input 1 is the number of codes in each stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unpack {
    /// How the codes are laid out.
    pub digits: Digits,
}

impl Op for Unpack {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [word, count] = arity(inputs)?;
        ensure!(count == DType::I64, "the count must be int64, but is {count}");
        self.digits.words(0, word).map(|_| [DType::U8].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let given = inputs[1].scalar("the count")?;
        let count = usize::try_from(inputs[1].known()?.data::<i64>()[0]);
        let count = count.map_err(|_| crate::invalid!("the count must not be negative, but is {given}"))?;
        let expected = self.digits.words(count, inputs[0].dtype)?;
        self.digits.resized(inputs[0], |words| {
            ensure!(
                words == expected,
                "{count} codes take {expected} words, but axis {} has {words}",
                self.digits.axis
            );
            Ok(count)
        })
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (Digits { radix, group, .. }, width, numbers) =
            (self.digits, self.digits.width()?, self.digits.numbers()?);
        self.digits.bind(inputs, shapes, DType::U8, context, move |stream, codes| {
            for (bit, group) in (0..).step_by(width).zip(codes.chunks_mut(group)) {
                let bytes = stream[bit / 8..(bit + width).div_ceil(8)]
                    .iter()
                    .rfold(0, |bytes, &byte| bytes << 8 | u128::from(byte));
                let mut number = (bytes >> (bit % 8)) as u64 & ((1 << width) - 1);
                ensure!(
                    number < numbers,
                    "the packed number {number} is out of range: there are only {numbers}"
                );
                for code in group {
                    (*code, number) = ((number % radix as u64) as u8, number / radix as u64);
                }
            }
            Ok(())
        })
    }

    fn needs(&self, input: usize) -> Need {
        if input == 0 { Need::Data } else { Need::Value }
    }
}
