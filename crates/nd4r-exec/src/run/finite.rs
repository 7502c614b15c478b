//! Looks for the first step that produces NaN or infinity.

use nd4r_array::Scalar;

use super::{Run, store::Store};
use crate::{Error, Result, code::SlotId};

/// The worst number in some tensors.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worst {
    Finite,
    Infinite,
    NaN,
}

#[cold]
pub(super) fn survey(slots: impl Iterator<Item = SlotId>, store: &Store, run: &Run<'_, '_>) -> Result<Worst> {
    let judge = |number: Scalar| match [number.real(), number.imaginary()] {
        parts if parts.iter().any(|part| part.is_nan()) => Worst::NaN,
        parts if parts.iter().any(|part| part.is_infinite()) => Worst::Infinite,
        _ => Worst::Finite,
    };
    let mut worst = Worst::Finite;
    for slot in slots.filter(|&slot| store.slots[slot].dtype.real().is_float()) {
        worst = store.view(slot, run.inputs)?.scalars().map(judge).fold(worst, Worst::max);
    }
    Ok(worst)
}

impl Worst {
    /// A step that only hands on what it was given, as with a mask of -inf, is not at fault.
    pub(super) fn no_worse_than(self, inputs: Self) -> Result<()> {
        match self {
            _ if self <= inputs => Ok(()),
            Self::NaN => Err(Error::NotFinite("NaN")),
            _ => Err(Error::NotFinite("infinity")),
        }
    }
}
