//! The instructions on registers. One table defines each opcode, when it is chosen and what it computes.

use std::hint::select_unpredictable;

use nd4r_array::{DType, Element};
use nd4r_ops::elementwise::{Func, scalar::Number};

use crate::{FrameState, code::Instruction};

/// The fuel that one cycle of a loop takes, apart from its steps.
const CYCLE_WEIGHT: isize = 64;

/// A type that arithmetic in registers is done on.
pub(crate) trait Word: Element {
    fn read(word: u64) -> Self;
    fn word(self) -> u64;
}

macro_rules! words {
    ($($type:ty: |$word:ident| $read:expr, |$value:ident| $write:expr;)*) => {$(
        impl Word for $type {
            #[inline(always)]
            fn read($word: u64) -> Self {
                $read
            }

            #[inline(always)]
            fn word(self) -> u64 {
                let $value = self;
                $write
            }
        }
    )*};
}

words! {
    bool: |word| word != 0, |value| value.into();
    u64: |word| word, |value| value;
    i32: |word| word as i32, |value| (value as u32).into();
    i64: |word| word as i64, |value| value as u64;
    f32: |word| f32::from_bits(word as u32), |value| value.to_bits().into();
    f64: |word| f64::from_bits(word), |value| value.to_bits();
}

/// Runs the first of some instructions and those after it, up to one that is for control. Returns how many are
/// left, that one included.
///
/// Each handler ends by calling the next, which compiles to a jump of its own. The processor predicts those far
/// better than the one jump of a `match` in a loop.
pub(crate) type Handler = fn(&mut [u64], &[Instruction]) -> usize;

/// The most handlers that call each other in a row. It bounds the stack where calls do not become jumps.
pub(crate) const LONGEST_STRETCH: usize = 256;

/// Runs from instruction `next` until the end, an action, or a cycle that uses up the fuel. Returns that instruction.
#[inline(never)]
pub(crate) fn interpret<'a>(
    instructions: &'a [Instruction],
    registers: &mut [u64],
    frames: &mut [FrameState],
    next: &mut usize,
    fuel: &mut isize,
) -> Option<&'a Instruction> {
    let mut position = *next;
    loop {
        let mut instruction = instructions.get(position)?;
        if instruction.opcode.computes() {
            position = instructions.len() - (instruction.handler)(registers, &instructions[position..]);
            instruction = instructions.get(position)?;
        }
        let (to, holds) = (instruction.to as usize, || registers[instruction.a as usize] != 0);
        position += 1;
        if instruction.opcode == Opcode::Rewind {
            let frame = &mut frames[instruction.b as usize];
            frame.cycles += 1;
            frame.rewind = holds() && frame.cycles < frame.limit;
            if frame.rewind {
                position = to;
            }
            registers[instruction.c as usize] = frame.cycles;
            *fuel -= CYCLE_WEIGHT;
            if *fuel >= 0 {
                continue;
            }
        } else if instruction.opcode != Opcode::Act {
            if instruction.opcode == Opcode::Jump || !holds() {
                position = to;
            }
            continue;
        }
        *next = position;
        return Some(instruction);
    }
}

impl Opcode {
    /// Whether it writes register `to`, and its operands are all registers.
    #[inline]
    pub(crate) fn computes(self) -> bool {
        !matches!(self, Self::Jump | Self::JumpUnless | Self::Rewind | Self::Act)
    }
}

/// The handler that runs instructions of these opcodes, one after the other.
macro_rules! handler {
    ($($it:ident: $opcode:ident),+) => {
        |registers, instructions| {
            let [$($it,)+ rest @ ..] = instructions else { return 0 };
            $(registers[$it.to as usize] = Opcode::$opcode.result(registers, $it);)+
            rest.first().map_or(0, |next| (next.handler)(registers, rest))
        }
    };
}

/// Defines [`pair`] for every two of these opcodes.
macro_rules! pairs {
    ($all:tt) => {
        /// One handler for two common instructions in a row, since a jump costs more than they do.
        pub(crate) fn pair(first: Opcode, second: Opcode) -> Option<Handler> {
            pairs!(@first first, second, $all, $all)
        }
    };
    (@first $first:ident, $second:ident, [$($opcode:ident),*], $all:tt) => {
        match $first {
            $(Opcode::$opcode => pairs!(@second $opcode, $second, $all),)*
            _ => None,
        }
    };
    (@second $first:ident, $second:ident, [$($opcode:ident),*]) => {
        match $second {
            $(Opcode::$opcode => Some(handler!(a: $first, b: $opcode)),)*
            _ => None,
        }
    };
}

pairs!([
    Move, And, Select, Halve, AddI64, SubI64, MulI64, EqualI64, LessI64, GreaterI64, AddF32, MulF32, AddF64,
    SubF64, MulF64
]);

/// Each row is a function, its value for `a` and `b`, and the opcode for each type.
macro_rules! opcodes {
    (
        control { $($(#[$doc:meta])* $control:ident,)* }
        functions { $($func:ident |$a:ident, $b:pat_param| $value:expr => $($name:ident $type:ty),+;)* }
        casts { $($cast:ident $from:ty => $to:ty;)* }
    ) => {
        /// What an [`Instruction`] does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Opcode {
            $($(#[$doc])* $control,)*
            $($($name,)+)*
            $($cast,)*
        }

        impl Opcode {
            /// The opcode that applies `func` to operands of `dtype`.
            pub(crate) fn of(func: Func, dtype: DType) -> Option<Self> {
                match (func, dtype) {
                    (Func::Select, _) => Some(Self::Select),
                    (Func::And, _) => Some(Self::And),
                    $($((Func::$func, <$type>::DTYPE) => Some(Self::$name),)+)*
                    _ => None,
                }
            }

            pub(crate) fn cast(from: DType, to: DType) -> Option<Self> {
                match (from, to) {
                    $((<$from>::DTYPE, <$to>::DTYPE) => Some(Self::$cast),)*
                    _ => None,
                }
            }

            pub(crate) fn handler(self) -> Handler {
                match self {
                    Self::Jump | Self::JumpUnless | Self::Rewind | Self::Act => |_, rest| rest.len(),
                    Self::Move => handler!(it: Move),
                    Self::And => handler!(it: And),
                    Self::Select => handler!(it: Select),
                    Self::Halve => handler!(it: Halve),
                    $($(Self::$name => handler!(it: $name),)+)*
                    $(Self::$cast => handler!(it: $cast),)*
                }
            }

            /// Handlers know their opcodes, so only one arm is left of this in each.
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn result(self, registers: &[u64], it: &Instruction) -> u64 {
                let read = |register: u32| registers[register as usize];
                match self {
                    Self::Move => read(it.a),
                    Self::And => read(it.a) & read(it.b),
                    Self::Select => select_unpredictable(read(it.a) != 0, read(it.b), read(it.c)),
                    Self::Halve => halve(read(it.a) as i64, read(it.b)) as u64,
                    $($(Self::$name => {
                        let ($a, $b) = (<$type>::read(read(it.a)), <$type>::read(read(it.b)));
                        Word::word($value)
                    })+)*
                    $(Self::$cast => <$to>::from_scalar(<$from>::read(read(it.a)).into()).word(),)*
                    Self::Jump | Self::JumpUnless | Self::Rewind | Self::Act => unreachable!("it computes nothing"),
                }
            }
        }
    };
}

/// `value / 2^shift`, rounded toward zero.
#[inline(always)]
fn halve(value: i64, shift: u64) -> i64 {
    (value + ((value >> 63) & ((1 << shift) - 1))) >> shift
}

opcodes! {
    control {
        Move,
        /// Bitwise, for every type.
        And,
        /// `b` if `a` is not zero, and `c` otherwise.
        Select,
        /// Divides an `int64` by two to the power `b`.
        Halve,
        /// Continues at instruction `to`.
        Jump,
        /// Continues at instruction `to` if `a` is zero.
        JumpUnless,
        /// Ends a cycle of frame `b`, whose counter is register `c`. Continues at instruction `to` if `a`
        /// is not zero and the count allows.
        Rewind,
        /// Does action `a`.
        Act,
    }
    functions {
        Add |a, b| a.wrapping_add(b) => AddI32 i32, AddI64 i64;
        Sub |a, b| a.wrapping_sub(b) => SubI32 i32, SubI64 i64;
        Mul |a, b| a.wrapping_mul(b) => MulI32 i32, MulI64 i64;
        Neg |a, _| a.wrapping_neg() => NegI32 i32, NegI64 i64;
        Abs |a, _| a.wrapping_abs() => AbsI32 i32, AbsI64 i64;
        Add |a, b| a + b => AddF32 f32, AddF64 f64;
        Sub |a, b| a - b => SubF32 f32, SubF64 f64;
        Mul |a, b| a * b => MulF32 f32, MulF64 f64;
        Neg |a, _| -a => NegF32 f32, NegF64 f64;
        Abs |a, _| a.abs() => AbsF32 f32, AbsF64 f64;
        Square |a, _| a * a => SquareF32 f32, SquareF64 f64;
        Sqrt |a, _| a.sqrt() => SqrtF32 f32, SqrtF64 f64;
        Floor |a, _| a.floor() => FloorF32 f32, FloorF64 f64;
        Div |a, b| a.quotient(b) => DivI32 i32, DivI64 i64, DivF32 f32, DivF64 f64;
        FloorDiv |a, b| a.floor_div(b) => FloorDivI32 i32, FloorDivI64 i64;
        Rem |a, b| a.floor_rem(b) => RemI32 i32, RemI64 i64;
        Fmod |a, b| a.fmod(b) => FmodI32 i32, FmodI64 i64;
        Min |a, b| a.least(b) => MinI32 i32, MinI64 i64, MinF32 f32, MinF64 f64;
        Max |a, b| a.greatest(b) => MaxI32 i32, MaxI64 i64, MaxF32 f32, MaxF64 f64;
        Equal |a, b| a == b => EqualBool bool, EqualI32 i32, EqualI64 i64, EqualF32 f32, EqualF64 f64;
        NotEqual |a, b| a != b => UnequalI32 i32, UnequalI64 i64, UnequalF32 f32, UnequalF64 f64;
        Less |a, b| a < b => LessI32 i32, LessI64 i64, LessF32 f32, LessF64 f64;
        LessEqual |a, b| a <= b => AtMostI32 i32, AtMostI64 i64, AtMostF32 f32, AtMostF64 f64;
        Greater |a, b| a > b => GreaterI32 i32, GreaterI64 i64, GreaterF32 f32, GreaterF64 f64;
        GreaterEqual |a, b| a >= b => AtLeastI32 i32, AtLeastI64 i64, AtLeastF32 f32, AtLeastF64 f64;
        Not |a, _| !a => NotBool bool, NotI32 i32, NotI64 i64;
        Or |a, b| a | b => OrBool bool, OrI32 i32, OrI64 i64, OrU64 u64;
        Xor |a, b| a ^ b => XorBool bool, XorI32 i32, XorI64 i64, XorU64 u64;
    }
    casts {
        BoolToI64 bool => i64; BoolToF32 bool => f32; BoolToF64 bool => f64; I64ToBool i64 => bool;
        I32ToI64 i32 => i64; I32ToF32 i32 => f32; I32ToF64 i32 => f64;
        I64ToI32 i64 => i32; I64ToF32 i64 => f32; I64ToF64 i64 => f64;
        F32ToI64 f32 => i64; F32ToF64 f32 => f64; F64ToI64 f64 => i64; F64ToF32 f64 => f32;
    }
}
