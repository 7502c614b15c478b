//! The ways in which arrays of indices address elements, for reading and for writing.

use nd4r_indexing::{Index, Key, Layout, Picks, copy, mask, resolve_axis};
use nd4r_kernels::gather;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Context, Cpu, Fact, Need, Result, Staging, View, cost::Work, elements_mut, ensure};

/// How an op's last inputs, its *index arrays*, address elements of its first. An index may count from the
/// end, and one out of range is an error. As in NumPy, [`Gather`](super::Gather) does not look for one if
/// its output is empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Address {
    /// One array whose axes replace this axis, as in NumPy's `take`.
    Axis(isize),
    /// One array of the data's rank, in which each index stands in for its own position on `axis`.
    Elements {
        /// The axis that the indices count along.
        axis: isize,
        /// Whether the other axes broadcast, as in NumPy's `take_along_axis`. Otherwise the indices cover a
        /// corner of the data, as in ONNX's `GatherElements` and `ScatterElements`.
        broadcast: bool,
    },
    /// One array whose last axis holds coordinates, as in ONNX's `GatherND` and `ScatterND`.
    Points {
        /// The number of leading axes that the data and the indices share.
        batch: usize,
    },
    /// A NumPy index, with one input for each of its arrays.
    Index(Index<Indexer>),
}

/// What stands for an array in [`Address::Index`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Indexer {
    /// An input of any integer type.
    Integers,
    /// An input of booleans.
    Mask,
}

impl Address {
    fn indexers(&self) -> SmallVec<[Indexer; 8]> {
        match self {
            Self::Index(index) => index.arrays().copied().collect(),
            _ => SmallVec::from_slice(&[Indexer::Integers]),
        }
    }

    /// Checks that the inputs are `leading` tensors and then the index arrays.
    pub(super) fn check(&self, leading: usize, inputs: &[DType]) -> Result<()> {
        let indexers = self.indexers();
        ensure!(
            inputs.len() == leading + indexers.len(),
            "expected {} inputs, found {}",
            leading + indexers.len(),
            inputs.len()
        );
        for (indexer, &dtype) in indexers.into_iter().zip(&inputs[leading..]) {
            match indexer {
                Indexer::Integers => {
                    ensure!(dtype.is_integer(), "indices must be integers, but have type {dtype}")
                }
                Indexer::Mask => {
                    ensure!(dtype == DType::Bool, "a mask must hold booleans, but has type {dtype}")
                }
            }
        }
        Ok(())
    }

    /// The number of elements that a mask picks decides a shape.
    pub(super) fn need(&self, leading: usize, input: usize) -> Need {
        let indexer = input.checked_sub(leading).and_then(|array| self.indexers().get(array).copied());
        if indexer == Some(Indexer::Mask) { Need::Value } else { Need::Data }
    }

    /// `counts` is what [`mask_counts`] gave.
    pub(super) fn picks(&self, data: &Layout, arrays: &[Fact<'_>], counts: &[usize]) -> Result<Picks> {
        Ok(match *self {
            Self::Axis(axis) => Picks::along(data, resolve_axis(axis, data.rank())?, arrays[0].layout),
            Self::Elements { axis, broadcast } => {
                Picks::elements(data, resolve_axis(axis, data.rank())?, arrays[0].layout, broadcast)
            }
            Self::Points { batch } => Picks::points(data, arrays[0].layout, batch),
            Self::Index(ref index) => {
                let keys = arrays.iter().zip(counts).map(|(array, &count)| match array.dtype {
                    DType::Bool => Key::Mask { shape: array.shape(), count },
                    _ => Key::Integers(array.layout),
                });
                index.picks(data, &keys.collect::<SmallVec<[_; 4]>>())
            }
        }?)
    }
}

/// How many elements each array picks if it is a mask.
pub(super) fn mask_counts(arrays: &[Fact<'_>]) -> Result<SmallVec<[usize; 4]>> {
    let count = |array: &Fact<'_>| {
        let mut count = 0;
        if array.dtype == DType::Bool {
            copy::in_blocks(1, array.known()?.bytes, array.layout, &mut |_, flags| {
                count += mask::count(flags)
            });
        }
        Ok(count)
    };
    arrays.iter().map(count).collect()
}

/// Stages the inputs after the `leading` ones as a [`Table`] reads them.
pub(super) fn stage_arrays<'a>(inputs: &'a [Fact<'a>], leading: usize, context: &'a Context) -> Staging<'a> {
    (leading..inputs.len()).fold(Staging::new(inputs, context), |staging, input| match inputs[input].dtype {
        DType::Bool => staging.contiguous(input),
        _ => staging.cast(input, DType::I64),
    })
}

/// Picks, and what a step needs to fill their table in its scratch space.
pub(super) struct Table {
    pub(super) picks: Picks,
    pub(super) cpu: Cpu,
    /// That of filling the table, and of moving what it picks.
    pub(super) work: Work,
}

impl Table {
    pub(super) fn new(picks: Picks, dtype: DType, context: &Context) -> Self {
        let (rows, bytes) = (picks.table_len(), picks.shape().iter().product::<usize>() * dtype.size());
        let work = Work::runs(bytes, bytes / rows.max(1));
        Self { cpu: context.cpu_for_work(&work).clone(), picks, work }
    }

    pub(super) fn bytes(&self) -> usize {
        self.picks.table_len() * size_of::<isize>()
    }

    pub(super) fn fill<'a>(&self, arrays: &[View<'_>], scratch: &'a mut [u8]) -> Result<&'a [isize]> {
        let (mut integers, mut masks) = (SmallVec::<[&[i64]; 4]>::new(), SmallVec::<[&[u8]; 4]>::new());
        for array in arrays {
            if array.dtype == DType::Bool { masks.push(array.bytes) } else { integers.push(array.data()) }
        }
        let table = elements_mut(&mut scratch[..self.bytes()]);
        gather::resolve(&self.cpu, &self.picks, &integers, table)?;
        self.picks.add_masks(&masks, table);
        Ok(table)
    }
}
