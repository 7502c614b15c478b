//! The values that one request carries from each run to its next, such as a decoder's key/value cache.

use std::mem;

use nd4r_array::{Array, ArrayView, Shape};
use nd4r_graph::{Dim, Port, stand_in};

use crate::{
    Datum, Error, Input, Outputs, Program, Result, RunOptions, Runner,
    run::{Room, State},
    runner::Ordered,
};

/// The state of one request: tensors that come out of each run and go into the next.
///
/// The caller owns it, and a runner keeps nothing of it between runs, so any runner can continue it and no other
/// request can see it. A clone is a fork, which shares the memory until one of the two is appended to.
///
/// A tensor that grows along one axis is kept with room to spare. Concatenating it with more, or doing so to its
/// parts and stacking them again, then writes only what is new.
///
/// ```
/// use nd4r_array::{Array, DType, prelude::*};
/// use nd4r_exec::{Carried, Program, RunOptions};
/// use nd4r_graph::{Builder, Dim};
///
/// let builder = Builder::new();
/// let past = builder.input("past", DType::I64, [Dim::named("length")])?;
/// let present = concat([&past, &builder.input("new", DType::I64, [1])?], 0)?;
/// let program = Program::compile(builder.finish([("sum", present.sum(0)?), ("present", present)])?)?;
///
/// let (mut runner, mut request) = (program.runner(), Carried::empty_cache(&program, 1)?);
/// for (new, sum) in [(3i64, 3), (4, 7), (5, 12)] {
///     let inputs = [("new", &Array::from_vec(vec![new], &[1])?)];
///     let outputs = runner.run_carrying(&mut request, inputs, RunOptions::default())?;
///     assert_eq!(outputs["sum"].item::<i64>()?, sum);
/// }
/// assert_eq!(request.get("past").unwrap().to_vec::<i64>()?, [3, 4, 5]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Carried(Vec<Entry>);

#[derive(Clone, Debug)]
struct Entry {
    input: String,
    output: String,
    value: Held,
}

#[derive(Clone, Debug)]
enum Held {
    Plain(Array),
    Growing(Room),
}

impl Carried {
    /// An empty key/value cache for `batch` sequences, by the names that exporters use.
    ///
    /// It has each input whose name starts with `past` or `past_key_values`, and is fed by the output that has
    /// `present` there. The last free axis of each is taken to be the length, and any other the batch.
    pub fn empty_cache(program: &Program, batch: usize) -> Result<Self> {
        let mut cache = Self::default();
        for port in program.inputs() {
            let name = &port.name;
            let Some(rest) = name.strip_prefix("past_key_values").or(name.strip_prefix("past")) else {
                continue;
            };
            let dims = port.dims.as_deref().unwrap_or_default();
            let Some(length) = dims.iter().rposition(|dim| matches!(dim, Dim::Free(_))) else {
                return Err(Error::Input(format!(
                    "input {name:?} is {}, which has no free axis to grow along",
                    port.signature()
                )));
            };
            let mut shape: Shape = dims.iter().map(|dim| dim.size().unwrap_or(batch)).collect();
            shape[length] = 0;
            cache.insert(name, format!("present{rest}"), Array::zeros(&shape, port.ty.dtype)?);
        }
        if cache.0.is_empty() {
            return Err(Error::Input(
                "the program has no cache: no input's name starts with \"past\"".to_owned(),
            ));
        }
        cache.positions(program).map(|_| cache)
    }

    /// Makes `value` the next run's `input`, and each run's `output` that of the run after it. This replaces
    /// what the input had.
    pub fn insert(&mut self, input: impl Into<String>, output: impl Into<String>, value: Array) {
        let entry = Entry { input: input.into(), output: output.into(), value: Held::Plain(value) };
        match self.0.iter_mut().find(|it| it.input == entry.input) {
            Some(old) => *old = entry,
            None => self.0.push(entry),
        }
    }

    /// What the next run gets as `input`. It is not a copy, but holding on to it makes that run take one.
    pub fn get(&self, input: &str) -> Option<Array> {
        self.0.iter().find(|entry| entry.input == input).map(|entry| entry.value.tensor())
    }

    /// The bytes that it holds, spare room included.
    pub fn bytes(&self) -> usize {
        let bytes = |entry: &Entry| match &entry.value {
            Held::Plain(array) => array.bytes().len(),
            Held::Growing(room) => room.bytes(),
        };
        self.0.iter().map(bytes).sum()
    }

    /// The positions of each entry's input and output.
    fn positions(&self, program: &Program) -> Result<Vec<[usize; 2]>> {
        let (mut positions, outputs) = (Vec::<[usize; 2]>::with_capacity(self.0.len()), program.outputs());
        for Entry { input, output, .. } in &self.0 {
            let to = program.position_of(input, positions.last().map_or(0, |last| last[0] + 1))?;
            let refuse = |why: String| {
                Error::Input(format!("cannot carry output {output:?} to input {input:?}: {why}"))
            };
            let from = outputs
                .iter()
                .position(|port| port.name == *output)
                .ok_or_else(|| refuse(format!("the outputs are {:?}", program.0.output_names)))?;
            let [Port { ty: given, .. }, Port { ty: taken, .. }] = [&outputs[from], &program.inputs()[to]];
            if given != taken || !given.is_tensor() {
                return Err(refuse(format!("they must be tensors of one type, but are {given} and {taken}")));
            } else if positions.iter().any(|other| other[1] == from) {
                return Err(refuse("it is carried to another input".to_owned()));
            }
            positions.push([to, from]);
        }
        Ok(positions)
    }
}

impl Held {
    fn tensor(&self) -> Array {
        match self {
            Self::Plain(array) => array.clone(),
            Self::Growing(room) => room.tensor(),
        }
    }
}

impl Runner {
    /// Runs on `carried` and the other inputs, and moves `carried` on. Its outputs are left out of those returned.
    ///
    /// After an error, a cancellation or a panic, `carried` is as it was. What it grows by counts against the
    /// same [budgets](crate::Options::budget) as the run.
    pub fn run_carrying<'a>(
        &mut self,
        carried: &mut Carried,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Input<'a>>)>,
        options: RunOptions<'_>,
    ) -> Result<Outputs> {
        let program = self.program().clone();
        // A device has memory of its own, so there is nothing to gain by rooms.
        let (positions, lends) = (carried.positions(&program)?, program.device().is_none());
        // The runner takes a room itself, and only its shape goes in among the inputs.
        let outline = |entry: &Entry| match &entry.value {
            Held::Growing(room) if lends => stand_in(room.dtype(), room.layout().shape()),
            held => Ok(ArrayView::clone(&held.tensor())),
        };
        let views = carried.0.iter().map(outline).collect::<Result<Vec<_>, _>>()?;
        let mut ordered = Ordered::new();
        program.put_in_order(inputs.into_iter().map(|(name, input)| (name, input.into())), &mut ordered)?;
        for ((entry, view), &[input, _]) in carried.0.iter().zip(&views).zip(&positions) {
            if !matches!(mem::replace(&mut ordered[input], view.into()), Input::Absent) {
                return Err(Error::Input(format!("input {:?} is given, but is also carried", entry.input)));
            }
        }
        let mut state = self.take_state(&ordered)?;
        let values = program.budget().confine(|| {
            let loan = Loan::new(&mut state, carried, if lends { &positions } else { &[] });
            loan.state.run(&program.0, &ordered, options)?;
            let mut values = loan.state.take_outputs(&program.0, &ordered)?;
            loan.state.settle_rooms(&program.0.code);
            drop(loan);
            for ((entry, old), &[_, output]) in carried.0.iter_mut().zip(&views).zip(&positions) {
                if let Datum::Tensor(new) = mem::take(&mut values[output]) {
                    let room = lends.then(|| Room::for_growth(old.shape(), &new)).flatten();
                    entry.value = room.map_or(Held::Plain(new), Held::Growing);
                }
            }
            Ok::<_, Error>(values)
        })?;
        self.keep_state(state);
        let named = program.outputs().iter().zip(values).enumerate();
        let returned = named.filter(|(output, _)| positions.iter().all(|it| it[1] != *output));
        let (names, values): (Vec<_>, _) =
            returned.map(|(_, (port, value))| (port.name.clone(), value)).unzip();
        Ok(Outputs { names: names.into(), values })
    }
}

/// Lends a request's rooms to a runner, and takes them back however the run ends.
struct Loan<'a> {
    state: &'a mut State,
    carried: &'a mut Carried,
}

impl<'a> Loan<'a> {
    fn new(state: &'a mut State, carried: &'a mut Carried, positions: &[[usize; 2]]) -> Self {
        for (entry, &ports) in carried.0.iter_mut().zip(positions) {
            if let Held::Growing(room) = &mut entry.value {
                state.borrow_room(room, ports);
            }
        }
        Self { state, carried }
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let rooms = self.carried.0.iter_mut().filter_map(|entry| match &mut entry.value {
            Held::Growing(room) => Some(room),
            Held::Plain(_) => None,
        });
        self.state.return_rooms(rooms);
    }
}
