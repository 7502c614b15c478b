//! The flat form of a program: instructions over scalar registers and tensor slots.

use std::{ops::Range, sync::Arc};

use nd4r_array::{Array, DType};
use nd4r_graph::{ListOp, Loop, Type, ValueId};
use nd4r_ops::{Need, Op};

use crate::scalar::Handler;
pub(crate) use crate::scalar::Opcode;

/// Holds a tensor, a list or an optional.
pub(crate) type SlotId = usize;
/// Holds one element in its low bytes, with zeros above.
pub(crate) type Register = u32;

/// Always holds 1.
pub(crate) const TRUE: Register = 0;

#[derive(Default)]
pub(crate) struct Code {
    pub(crate) instructions: Vec<Instruction>,
    /// What [`Opcode::Act`] indexes, each with the node that it came from.
    pub(crate) actions: Vec<(Action, Site)>,
    /// What [`Action::Block`] indexes.
    pub(crate) tasks: Vec<Task>,
    pub(crate) frames: Vec<Frame>,
    /// The node of each branch, which operand `b` of its test indexes.
    pub(crate) branches: Vec<Site>,
    pub(crate) slots: Vec<SlotInfo>,
    /// The number of [`Part`]s.
    pub(crate) parts: usize,
    /// The value of each register before a run.
    pub(crate) registers: Vec<u64>,
    pub(crate) constants: Vec<(SlotId, Array)>,
    pub(crate) inputs: Vec<SlotId>,
    pub(crate) outputs: Vec<SlotId>,
}

/// Most compute register `to` from registers `a`, `b` and `c`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub(crate) opcode: Opcode,
    /// Runs this instruction, and maybe the next with it.
    pub(crate) handler: Handler,
    pub(crate) to: u32,
    pub(crate) a: u32,
    pub(crate) b: u32,
    pub(crate) c: u32,
}

/// What takes more than registers.
#[derive(Debug)]
pub(crate) enum Action {
    /// Runs these tasks in order.
    Block(Range<usize>),
    /// Reads a tensor of one element. `what` names it if it has more.
    Load {
        to: Register,
        from: SlotId,
        what: &'static str,
    },
    Store {
        to: SlotId,
        from: Register,
    },
    Part(Part),
    /// Makes each `to` refer to what its `from` does, all at once. At the end of a cycle `frame` is set.
    Pass {
        moves: Vec<Move>,
        frame: Option<usize>,
    },
    /// `dying` says that the first input is not needed again.
    List {
        op: ListOp,
        inputs: Vec<SlotId>,
        to: SlotId,
        dying: bool,
    },
    /// Starts a loop, and sets the frame's `proceed` register to whether it has a first cycle.
    Enter {
        frame: usize,
    },
    /// Adds this cycle's row to each stacked output.
    Stack {
        frame: usize,
    },
    Exit {
        frame: usize,
    },
}

/// Views some positions along an axis, by moving an offset.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub(crate) to: SlotId,
    pub(crate) from: SlotId,
    pub(crate) axis: isize,
    pub(crate) pick: Pick,
    /// Its number among the parts.
    pub(crate) cursor: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pick {
    /// One position, without the axis.
    Row(Register),
    /// From a start up to an end.
    Interval([Register; 2]),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Move {
    pub(crate) to: SlotId,
    pub(crate) from: SlotId,
    /// Whether `from` is not needed again, so that a list need not be cloned.
    pub(crate) dying: bool,
}

/// An op applied to slots.
pub(crate) struct Task {
    pub(crate) op: Arc<dyn Op>,
    pub(crate) inputs: Vec<(SlotId, Need)>,
    pub(crate) outputs: Range<SlotId>,
    pub(crate) site: Site,
    /// Whether binding computes it: it follows from shapes and constants, and a shape depends on it.
    pub(crate) early: bool,
    /// Whether it runs. An early task does only if its result is also used as data.
    pub(crate) runs: bool,
    /// Inside a loop: the slots that are needed after it.
    pub(crate) survivors: Option<Box<[SlotId]>>,
    /// For the first task of a block outside loops: the slots that are needed from there on.
    pub(crate) live_before: Option<Box<[SlotId]>>,
}

pub(crate) struct SlotInfo {
    pub(crate) ty: Type,
    pub(crate) origin: Origin,
    /// The last task that reads its elements, or `usize::MAX` if something outside its block does.
    pub(crate) last_read: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Constant,
    /// Follows from shapes and constants.
    Shapes,
    Data,
}

pub(crate) struct Frame {
    pub(crate) name: Arc<str>,
    /// The instruction at which a cycle starts.
    pub(crate) first: usize,
    pub(crate) count: Option<Register>,
    pub(crate) enter: Register,
    pub(crate) counter: Register,
    pub(crate) proceed: Register,
    /// Whether only the count ends the loop, so that its stacked outputs have a known size.
    pub(crate) counted: bool,
    /// The slots that each cycle writes anew.
    pub(crate) locals: Range<SlotId>,
    /// The `(stack, row)` slots of each stacked output.
    pub(crate) stacks: Vec<(SlotId, SlotId)>,
    /// Present if there are stacks.
    pub(crate) outline: Option<Box<Outline>>,
}

/// What it takes to infer the row shapes of a loop that runs no cycle.
pub(crate) struct Outline {
    pub(crate) it: Loop,
    pub(crate) first: Vec<ValueId>,
    /// The tensors from outside the loop that it uses.
    pub(crate) given: Vec<(ValueId, Home)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    Slot(SlotId),
    Register(Register, DType),
}

/// A node's description, for errors and profiles.
pub(crate) type Site = Arc<str>;

impl Action {
    /// Calls `read` on each slot that the action reads, and `write` on each that it replaces.
    /// A block has its tasks do that.
    pub(crate) fn slots(
        &self,
        frames: &[Frame],
        mut read: impl FnMut(SlotId),
        mut write: impl FnMut(SlotId),
    ) {
        match self {
            Self::Block(_) => {}
            Self::Load { from, .. } => read(*from),
            Self::Store { to, .. } => write(*to),
            Self::Part(Part { to, from, .. }) => _ = (read(*from), write(*to)),
            Self::Pass { moves, .. } => moves.iter().for_each(|it| _ = (read(it.from), write(it.to))),
            Self::List { inputs, to, .. } => _ = (inputs.iter().copied().for_each(read), write(*to)),
            Self::Enter { frame } => frames[*frame].stacks.iter().for_each(|stack| write(stack.0)),
            Self::Stack { frame } => frames[*frame].stacks.iter().for_each(|stack| read(stack.1)),
            Self::Exit { frame } => frames[*frame].stacks.iter().for_each(|stack| write(stack.0)),
        }
    }
}
