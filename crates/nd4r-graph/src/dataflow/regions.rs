//! Builds the loops and branches that a checked network stands for.

use std::collections::{BTreeMap, HashMap};

use super::{
    Role, Wire,
    scopes::{Network, ROOT, Scope},
};
use crate::{Builder, Cycle, Error, Limits, Result, Value};

/// The values built in one region, in front of those of the regions around it.
#[derive(Default)]
struct Built<'a> {
    outer: Option<&'a Built<'a>>,
    values: HashMap<Wire, Value>,
}

/// Nodes that are built together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unit {
    /// The Merges of the branch with this true side.
    Branch(usize),
    /// The Exits of the frame with this scope.
    Loop(usize),
    /// The node of this rank.
    Compute(usize),
}

impl Network<'_> {
    pub(super) fn build(&self, builder: &Builder, results: &[Wire]) -> Result<Vec<Value>> {
        self.region(builder, ROOT, &mut Built::default(), results)
    }

    /// Builds what `results` need of one scope. What they need of those around it must be built already.
    fn region(
        &self,
        builder: &Builder,
        scope: usize,
        built: &mut Built<'_>,
        results: &[Wire],
    ) -> Result<Vec<Value>> {
        for ((_, unit), nodes) in self.schedule(scope, results) {
            let (first, flow) = (nodes[0], &self.nodes[nodes[0]]);
            let values = builder.named(&flow.name, || match (unit, &flow.role) {
                (Unit::Branch(side), _) => self.branch(builder, side, built, &nodes),
                (Unit::Loop(frame), _) => self.frame(builder, frame, built, &nodes),
                (Unit::Compute(_), Role::Compute(function)) => {
                    let inputs = self.values(built, &self.inputs[first]);
                    inputs.and_then(|inputs| function(&inputs)).map_err(|error| flow.blame(error))
                }
                _ => unreachable!("only computing nodes are scheduled alone"),
            })?;
            let wire = |place| {
                if let Unit::Compute(_) = unit {
                    Wire { node: first, output: place }
                } else {
                    Wire { node: nodes[place], output: 0 }
                }
            };
            built.values.extend((0..values.len()).map(wire).zip(values));
        }
        self.values(built, results)
    }

    /// The units of `scope` that `results` need, in order. A unit's stage counts the loops and branches before
    /// it, so Merges on one condition share a branch unless one of them needs another.
    fn schedule(&self, scope: usize, results: &[Wire]) -> BTreeMap<(usize, Unit), Vec<usize>> {
        let (mut needed, mut pending) =
            (BTreeMap::new(), Vec::from_iter(results.iter().map(|result| result.node)));
        while let Some(node) = pending.pop() {
            let inside = self.ancestors(self.homes[node]).any(|outer| outer == scope);
            if inside && needed.insert(self.ranks[node], node).is_none() {
                pending.extend(self.sources(node));
            }
        }
        let (mut stages, mut units) = (HashMap::new(), BTreeMap::<_, Vec<_>>::new());
        for node in needed.into_values() {
            let unit = self.unit(node).filter(|_| self.homes[node] == scope);
            let before =
                self.sources(node).iter().filter_map(|source| stages.get(source).copied()).max().unwrap_or(0);
            let stage = before + usize::from(matches!(unit, Some(Unit::Branch(_) | Unit::Loop(_))));
            stages.insert(node, stage);
            if let Some(unit) = unit {
                units.entry((stage, unit)).or_default().push(node);
            }
        }
        units
    }

    /// `None` for the nodes that only hand a value on.
    fn unit(&self, node: usize) -> Option<Unit> {
        let inputs = &self.inputs[node];
        match self.nodes[node].role {
            Role::Compute(_) => Some(Unit::Compute(self.ranks[node])),
            Role::Exit => Some(Unit::Loop(self.homes[inputs[0].node])),
            Role::Merge if !inputs.iter().any(|input| self.is_next_iteration(input.node)) => {
                Some(Unit::Branch(self.scope_of(self.merged(node, true))))
            }
            _ => None,
        }
    }

    /// The input that a branch's Merge takes from one side.
    fn merged(&self, merge: usize, side: bool) -> Wire {
        let first = self.scopes[self.scope_of(self.inputs[merge][0])];
        self.inputs[merge][usize::from(!matches!(first, Scope::Side { value, .. } if value == side))]
    }

    fn branch(
        &self,
        builder: &Builder,
        true_side: usize,
        built: &Built<'_>,
        merges: &[usize],
    ) -> Result<Vec<Value>> {
        let Scope::Side { parent, condition, .. } = self.scopes[true_side] else {
            unreachable!("a Merge joins sides")
        };
        let side = |value| {
            let results: Vec<_> = merges.iter().map(|&merge| self.merged(merge, value)).collect();
            self.region(builder, self.side(parent, condition, value), &mut Built::inside(built), &results)
        };
        builder.branch_many(&self.value(built, condition)?, || side(true), || side(false))
    }

    /// The nodes between the Merges and the Switches run before the first cycle and after each. They are built
    /// wherever something needs them.
    fn frame(
        &self,
        builder: &Builder,
        scope: usize,
        built: &Built<'_>,
        exits: &[usize],
    ) -> Result<Vec<Value>> {
        let (Scope::Frame { name, .. }, frame) = (self.scopes[scope], &self.frames[&scope]) else {
            unreachable!("an Exit leaves a frame")
        };
        let condition = Wire { node: frame.condition.expect("frames are checked"), output: 0 };
        let head = |carried: Vec<Value>| {
            let merges = frame.carried.iter().map(|it| Wire { node: it.0, output: 0 });
            Built { outer: Some(built), values: merges.zip(carried).collect() }
        };
        let test = |carried: &[Value]| {
            self.region(builder, scope, &mut head(carried.to_vec()), &[condition]).map(|mut it| it.pop())
        };
        let (firsts, nexts): (Vec<_>, Vec<_>) = frame.carried.iter().map(|it| (it.1, it.2)).unzip();
        let first = self.values(built, &firsts)?;
        let finals = builder.general_loop::<Error>(
            name,
            Limits { count: None, enter: test(&first)? },
            &first,
            |_, carried| {
                let (mut now, body) = (head(carried), self.side(scope, condition, true));
                self.region(builder, scope, &mut now, &self.reads_from(scope, body, &nexts))?;
                let carried = self.region(builder, body, &mut now, &nexts)?;
                Ok(Cycle { again: test(&carried)?, carried, ..Cycle::default() })
            },
        )?;
        self.region(
            builder,
            scope,
            &mut head(finals),
            &exits.iter().map(|&exit| self.inputs[exit][0]).collect::<Vec<_>>(),
        )
    }

    /// The values of a frame's own scope that its body reads on the way to `results`.
    fn reads_from(&self, frame: usize, body: usize, results: &[Wire]) -> Vec<Wire> {
        let (mut reads, mut seen) = (Vec::new(), vec![false; self.nodes.len()]);
        let mut pending: Vec<_> = results.iter().map(|result| result.node).collect();
        while let Some(node) = pending.pop() {
            if std::mem::replace(&mut seen[node], true) {
                continue;
            } else if self.homes[node] == frame {
                reads.push(Wire { node, output: 0 });
            } else if self.ancestors(self.homes[node]).any(|outer| outer == body) {
                pending.extend(self.sources(node));
            }
        }
        reads
    }

    fn values(&self, built: &Built<'_>, wires: &[Wire]) -> Result<Vec<Value>> {
        wires.iter().map(|&wire| self.value(built, wire)).collect()
    }

    fn value(&self, built: &Built<'_>, mut wire: Wire) -> Result<Value> {
        loop {
            let flow = &self.nodes[wire.node];
            match &flow.role {
                Role::Value(value) => return Ok(value.clone()),
                Role::Enter { .. } | Role::Switch | Role::LoopCond | Role::NextIteration => {
                    wire = self.inputs[wire.node][0]
                }
                Role::Compute(_) | Role::Merge | Role::Exit => {
                    let found = std::iter::successors(Some(built), |built| built.outer)
                        .find_map(|built| built.values.get(&wire));
                    return found
                        .cloned()
                        .ok_or_else(|| flow.refuse(format!("it has no output {}", wire.output)));
                }
            }
        }
    }
}

impl<'a> Built<'a> {
    fn inside(outer: &'a Self) -> Self {
        Self { outer: Some(outer), values: HashMap::new() }
    }
}
