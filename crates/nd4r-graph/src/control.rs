//! Branches and loops, built from closures.

use nd4r_array::{DType, Shape, math::Operand};
use nd4r_ops::{movement::CommonLength, select::Gather};

use crate::{
    Builder, Error, Kind, Known, Loop, Region, Result, Type, Value, ValueId, builder::Scope, error::require,
};

/// How deep loops and branches may nest.
pub const MAX_NESTING: usize = 64;

/// What ends a loop from outside its body.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    /// The most cycles to run: one `int64`.
    pub count: Option<Value>,
    /// Whether to run the first cycle: one `bool`.
    pub enter: Option<Value>,
}

/// What one cycle of a loop hands on.
#[derive(Clone, Debug, Default)]
pub struct Cycle {
    /// The next carried values. They keep their types but may change shape.
    pub carried: Vec<Value>,
    /// One row of each stacked output. A row keeps its shape.
    pub stacked: Vec<Value>,
    /// Whether to run another cycle: one `bool`.
    pub again: Option<Value>,
    /// The shape of each row, for when no cycle runs and it cannot be inferred. May be left empty.
    pub empty_rows: Vec<Shape>,
}

/// What a loop's body is told of the carried values as it is built. What it reads of that must hold in every cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steady {
    /// The shapes that they start with.
    Shapes,
    /// The ranks that they start with.
    Ranks,
    /// Only their types.
    Types,
}

impl Builder {
    /// Runs `then` if `condition` is true and `otherwise` if not. Both may use any value made before.
    ///
    /// ```
    /// use nd4r_array::{DType, prelude::*};
    ///
    /// let builder = nd4r_graph::Builder::new();
    /// let x = builder.input("x", DType::F32, [3])?;
    /// let [y] = builder.branch(&x.sum(..)?.less(0)?, || Ok([x.abs()?]), || Ok([&x * 2]))?;
    /// builder.finish([("y", y)])?;
    /// # Ok::<(), nd4r_graph::Error>(())
    /// ```
    pub fn branch<const N: usize>(
        &self,
        condition: &Value,
        then: impl FnOnce() -> Result<[Value; N]>,
        otherwise: impl FnOnce() -> Result<[Value; N]>,
    ) -> Result<[Value; N]> {
        self.branch_many(condition, || then().map(Vec::from), || otherwise().map(Vec::from)).map(fixed)
    }

    /// Runs `body` `count` times. It gets the cycle's number and the carried values, and gives the next ones.
    pub fn repeat<const N: usize>(
        &self,
        name: &str,
        count: impl Operand<Value>,
        first: [Value; N],
        body: impl FnOnce(Value, [Value; N]) -> Result<[Value; N]>,
    ) -> Result<[Value; N]> {
        let limits = Limits { count: Some(self.value(self.lift(count.arg())?)), enter: None };
        let cycle =
            |counter, now| Ok(Cycle { carried: body(counter, fixed(now))?.into(), ..Cycle::default() });
        self.general_loop::<Error>(name, limits, &first, cycle).map(fixed)
    }

    /// Runs `body` for as long as `condition` holds of the carried values, which may be never.
    ///
    /// ```
    /// use nd4r_array::{DType, prelude::*};
    ///
    /// let builder = nd4r_graph::Builder::new();
    /// let x = builder.input("x", DType::F32, [3])?;
    /// let [small] = builder.while_loop("halve", [x], |[x]| Ok(x.max(..)?.greater(1)?), |[x]| Ok([x * 0.5]))?;
    /// builder.finish([("small", small)])?;
    /// # Ok::<(), nd4r_graph::Error>(())
    /// ```
    pub fn while_loop<const N: usize>(
        &self,
        name: &str,
        first: [Value; N],
        condition: impl Fn(&[Value; N]) -> Result<Value>,
        body: impl FnOnce([Value; N]) -> Result<[Value; N]>,
    ) -> Result<[Value; N]> {
        let limits = Limits { count: None, enter: Some(condition(&first)?) };
        let cycle = |_, now| {
            let next = body(fixed(now))?;
            Ok(Cycle { again: Some(condition(&next)?), carried: next.into(), ..Cycle::default() })
        };
        self.general_loop::<Error>(name, limits, &first, cycle).map(fixed)
    }

    /// Runs `body` once for each position along axis 0 of `sequences`. It gets the carried values and one row
    /// of each sequence, and gives the next carried values and one row of each stacked output.
    ///
    /// ```
    /// use nd4r_array::{DType, prelude::*};
    ///
    /// let builder = nd4r_graph::Builder::new();
    /// let steps = builder.input("steps", DType::F32, [20, 8])?;
    /// let weights = builder.input("weights", DType::F32, [8, 8])?;
    /// let first = builder.input("first", DType::F32, [8])?;
    /// let ([last], [all]) = builder.scan("cell", [first], [steps], |[state], [step]| {
    ///     let next = (state.matmul(&weights)? + step).tanh()?;
    ///     Ok(([next.clone()], [next]))
    /// })?;
    /// builder.finish([("last", last), ("all", all)])?;
    /// # Ok::<(), nd4r_graph::Error>(())
    /// ```
    pub fn scan<const N: usize, const S: usize, const R: usize>(
        &self,
        name: &str,
        first: [Value; N],
        sequences: [Value; S],
        body: impl FnOnce([Value; N], [Value; S]) -> Result<([Value; N], [Value; R])>,
    ) -> Result<([Value; N], [Value; R])> {
        let mut finals = self.general_scan::<Error>(name, &first, &sequences, |now, rows| {
            let (next, rows) = body(fixed(now), fixed(rows))?;
            Ok(Cycle { carried: next.into(), stacked: rows.into(), ..Cycle::default() })
        })?;
        let stacks = finals.split_off(N);
        Ok((fixed(finals), fixed(stacks)))
    }

    /// [`scan`](Self::scan) with any number of values. The results are those of
    /// [`general_loop`](Self::general_loop).
    pub fn general_scan<E: From<Error>>(
        &self,
        name: &str,
        first: &[Value],
        sequences: &[Value],
        body: impl FnOnce(Vec<Value>, Vec<Value>) -> Result<Cycle, E>,
    ) -> Result<Vec<Value>, E> {
        let count = self.named(name, || self.apply(CommonLength, &sequences.iter().collect::<Vec<_>>()));
        let limits = Limits { count: Some(count.map_err(|error| error.at("Scan", name))?), enter: None };
        self.general_loop(name, limits, first, |counter, carried| {
            let rows = sequences.iter().map(|sequence| self.apply(Gather { axis: 0 }, &[sequence, &counter]));
            body(carried, rows.collect::<Result<_>>()?)
        })
    }

    /// [`branch`](Self::branch) with any number of results, and with the caller's error type.
    pub fn branch_many<E: From<Error>>(
        &self,
        condition: &Value,
        then: impl FnOnce() -> Result<Vec<Value>, E>,
        otherwise: impl FnOnce() -> Result<Vec<Value>, E>,
    ) -> Result<Vec<Value>, E> {
        let name = self.0.borrow().name.clone();
        let here = |error: Error| error.at("If", &name);
        let condition = self.control(condition, DType::Bool, "the condition").map_err(here)?;
        let collect = |results: Vec<Value>| self.ids(&results).map_err(|error| here(error.into()).into());
        let branches = [self.region::<E>(|| collect(then()?))?, self.region::<E>(|| collect(otherwise()?))?];
        Ok(self.add_branches(condition, branches).map_err(here)?)
    }

    /// The loop that all others are written with. `body` gets the cycle's number and the carried values.
    /// The results are the last carried values and then the stacked outputs.
    pub fn general_loop<E: From<Error>>(
        &self,
        name: &str,
        limits: Limits,
        first: &[Value],
        body: impl FnOnce(Value, Vec<Value>) -> Result<Cycle, E>,
    ) -> Result<Vec<Value>, E> {
        let here = |error: Error| error.at("Loop", name);
        let inputs = self.ids(first).map_err(|error| here(error.into()))?;
        let count = limits.count.map(|count| self.control(&count, DType::I64, "the count")).transpose();
        let enter = limits.enter.map(|enter| self.control(&enter, DType::Bool, "the condition")).transpose();
        let (count, enter, reads) =
            (count.map_err(here)?, enter.map_err(here)?, self.0.borrow().shapes_read.len());
        let mut made = None;
        let region = self.region::<E>(|| {
            let (counter, carried) = self.define_parameters(&inputs);
            let ranks_read = self.0.borrow().ranks_read.get();
            let cycle = body(self.value(counter), carried.iter().map(|&id| self.value(id)).collect())?;
            let (results, again) = self.check_cycle(first, &cycle).map_err(here)?;
            self.check_ranks(&carried, &results, ranks_read).map_err(here)?;
            let mut empty_rows = cycle.empty_rows;
            empty_rows.resize(cycle.stacked.len(), Shape::new());
            let (prologue, body) = Default::default();
            made = Some(Loop { count, enter, prologue, counter, carried, body, again, empty_rows });
            Ok(results)
        })?;
        let it = Loop { body: region, ..made.expect("the region was built") };
        Ok(self.named(name, || self.add_loop(it, inputs, reads)).map_err(here)?)
    }

    fn region<E: From<Error>>(&self, build: impl FnOnce() -> Result<Vec<ValueId>, E>) -> Result<Region, E> {
        self.open_scope()?;
        let results = build();
        let nodes = self.0.borrow_mut().open.pop().expect("it was opened above").nodes;
        Ok(Region { nodes, results: results? })
    }

    fn open_scope(&self) -> Result<()> {
        let state = &mut *self.0.borrow_mut();
        require!(!state.open.is_empty(), "a loop or branch is added after its graph was finished");
        if state.open.len() > MAX_NESTING {
            let error =
                Error::Malformed(format!("loops and branches nest deeper than the limit of {MAX_NESTING}"));
            return Err(error.at("node", &state.name));
        }
        state.open.push(Scope { number: state.scopes_made, ..Scope::default() });
        state.scopes_made += 1;
        Ok(())
    }

    fn control(&self, value: &Value, dtype: DType, what: &str) -> Result<ValueId> {
        value.expect(dtype.into(), what)?;
        Ok(self.id(value)?)
    }

    fn add_branches(&self, condition: ValueId, branches: [Region; 2]) -> Result<Vec<Value>> {
        let [then, otherwise] = branches.each_ref().map(|branch| self.types(&branch.results));
        require!(
            then.len() == otherwise.len(),
            "the branches give {} and {} results",
            then.len(),
            otherwise.len()
        );
        for (place, (a, b)) in then.iter().zip(otherwise).enumerate() {
            require!(*a == b, "result {place} has type {a} in one branch and {b} in the other");
        }
        Ok(self.add_node(Kind::If(Box::new(branches)), vec![condition], then)?)
    }

    fn define_parameters(&self, first: &[ValueId]) -> (ValueId, Vec<ValueId>) {
        let types = self.types(first);
        let state = &mut *self.0.borrow_mut();
        let counter = state.define(DType::I64.into());
        state.open.last_mut().expect("the body is open").counter = Some(counter);
        let carried: Vec<_> = types.into_iter().map(|ty| state.define(ty)).collect();
        state.facts.enter(&state.graph, counter, &carried, first);
        for &value in carried.iter().filter(|_| state.steady != Steady::Shapes) {
            let rank = state.facts.rank(&state.graph, value).filter(|_| state.steady == Steady::Ranks);
            state.facts.set(value, rank.map(Known::of_rank));
        }
        (counter, carried)
    }

    fn check_cycle(&self, first: &[Value], cycle: &Cycle) -> Result<(Vec<ValueId>, Option<ValueId>)> {
        let (given, taken) = (cycle.carried.len(), first.len());
        require!(given == taken, "the body takes {taken} carried values but gives {given}");
        for (place, (first, next)) in first.iter().zip(&cycle.carried).enumerate() {
            next.expect(first.ty(), &format!("carried value {place}"))?;
        }
        for row in &cycle.stacked {
            require!(row.ty().is_tensor(), "only tensors can be stacked, found {}", row.ty());
        }
        let again = cycle.again.as_ref().map(|again| self.control(again, DType::Bool, "the condition"));
        Ok(([self.ids(&cycle.carried)?, self.ids(&cycle.stacked)?].concat(), again.transpose()?))
    }

    /// The body was built with the ranks of the first cycle. If it read any, they must not change.
    fn check_ranks(&self, carried: &[ValueId], next: &[ValueId], earlier_reads: usize) -> Result<()> {
        let state = self.0.borrow();
        let rank = |&value| state.facts.rank(&state.graph, value);
        for (first, next) in carried.iter().zip(next).filter_map(|(first, next)| rank(first).zip(rank(next)))
        {
            if first != next && state.ranks_read.get() != earlier_reads {
                return Err(Error::Unsteady(format!(
                    "rank, but a carried value goes from {first} axes to {next}"
                )));
            }
        }
        Ok(())
    }

    /// The body was built with the shapes of the first cycle. Those that it read must hold for all cycles.
    fn add_loop(&self, it: Loop, inputs: Vec<ValueId>, earlier_reads: usize) -> Result<Vec<Value>> {
        let types = self.types(&it.body.results);
        let outputs = self.add_node(Kind::Loop(Box::new(it)), inputs, types)?;
        let state = self.0.borrow();
        let is_lost = |&read: &ValueId| state.facts.shape(&state.graph, read).is_none();
        if state.steady != Steady::Types && state.shapes_read[earlier_reads..].iter().any(is_lost) {
            return Err(Error::Unsteady("shape, but a carried value may change shape".to_owned()));
        }
        Ok(outputs)
    }

    fn types(&self, values: &[ValueId]) -> Vec<Type> {
        values.iter().map(|&value| self.0.borrow().graph.type_of(value)).collect()
    }
}

pub(crate) fn fixed<const N: usize>(values: Vec<Value>) -> [Value; N] {
    values.try_into().expect("a region gives as many values as its closure")
}
