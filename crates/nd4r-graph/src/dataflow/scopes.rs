//! Finds the frame and the branch that each node lies in, and refuses networks that do not nest.

use std::collections::HashMap;

use super::{Flow, Role, Wire};
use crate::{MAX_NESTING, Result, topological_order};

/// The scope outside all frames and branches.
pub(super) const ROOT: usize = 0;

/// Where a value is live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Scope<'a> {
    Root,
    /// In each cycle of a frame, and once more when its condition is false.
    Frame {
        parent: usize,
        name: &'a str,
    },
    /// Where a condition has this value. On a LoopCond, true is the loop's body.
    Side {
        parent: usize,
        condition: Wire,
        value: bool,
    },
}

/// A checked network.
pub(super) struct Network<'a> {
    pub(super) nodes: &'a [Flow<'a>],
    pub(super) inputs: Vec<Vec<Wire>>,
    pub(super) scopes: Vec<Scope<'a>>,
    numbers: HashMap<Scope<'a>, usize>,
    /// The scope of each node. A Switch's outputs lie one deeper.
    pub(super) homes: Vec<usize>,
    /// The Enter nodes of each frame.
    enters: HashMap<&'a str, Vec<usize>>,
    /// By the scope of each frame.
    pub(super) frames: HashMap<usize, Frame>,
    /// Each node's place in an order in which it follows all that it needs.
    pub(super) ranks: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Frame {
    pub(super) condition: Option<usize>,
    /// Each Merge, with its Enter and its NextIteration.
    pub(super) carried: Vec<(usize, Wire, Wire)>,
}

impl<'a> Network<'a> {
    pub(super) fn new(nodes: &'a [Flow<'a>], inputs: Vec<Vec<Wire>>) -> Result<Self> {
        let (scopes, homes) = (vec![Scope::Root], vec![ROOT; nodes.len()]);
        let (numbers, enters, frames, ranks) = Default::default();
        let mut network = Self { nodes, inputs, scopes, numbers, homes, enters, frames, ranks };
        for (number, node) in nodes.iter().enumerate() {
            if let Role::Enter { frame } = &node.role {
                network.enters.entry(frame).or_default().push(number);
            }
        }
        for node in network.order()? {
            network.homes[node] = network.place(node).map_err(|why| nodes[node].refuse(why))?;
        }
        network.check_frames()?;
        let order = network.order()?;
        network.ranks = vec![0; nodes.len()];
        order.into_iter().enumerate().for_each(|(rank, node)| network.ranks[node] = rank);
        Ok(network)
    }

    fn order(&self) -> Result<Vec<usize>> {
        topological_order(self.nodes.len(), |node| self.sources(node)).map_err(|cycle| {
            let names: Vec<_> = cycle.iter().take(8).map(|&node| &self.nodes[node].name).collect();
            self.nodes[cycle[0]]
                .refuse(format!("the cycle through {names:?} has no Merge after a NextIteration"))
        })
    }

    /// What must come before a node. A frame is entered as a whole and, once it is known, left as a whole.
    pub(super) fn sources(&self, node: usize) -> Vec<usize> {
        let own = self.inputs[node].iter().map(|input| input.node);
        match &self.nodes[node].role {
            Role::Enter { frame } => {
                self.enters[&**frame].iter().map(|&enter| self.inputs[enter][0].node).collect()
            }
            Role::Merge => own.filter(|&source| !self.is_next_iteration(source)).collect(),
            Role::Exit => {
                let frame = self.frames.get(&self.homes[self.inputs[node][0].node]);
                let ends = frame
                    .into_iter()
                    .flat_map(|frame| frame.carried.iter().flat_map(|it| [it.1.node, it.2.node]));
                own.chain(ends).collect()
            }
            _ => own.collect(),
        }
    }

    /// The node's scope, or what is wrong with it.
    fn place(&mut self, node: usize) -> Result<usize, String> {
        let (nodes, inputs) = (self.nodes, self.inputs[node].clone());
        let back_edges = inputs.iter().filter(|input| self.is_next_iteration(input.node)).count();
        match (&nodes[node].role, back_edges) {
            (Role::Merge, 1) => {
                let (first, next) = if self.is_next_iteration(inputs[0].node) { (inputs[1], inputs[0]) } else { (inputs[0], inputs[1]) };
                if !matches!(nodes[first.node].role, Role::Enter { .. }) {
                    return Err("beside a NextIteration, a Merge must take an Enter".into());
                }
                self.frames.entry(self.homes[first.node]).or_default().carried.push((node, first, next));
                Ok(self.homes[first.node])
            }
            (_, 1..) => Err("only a Merge may take a NextIteration, and only one".into()),
            (Role::Enter { frame }, _) => {
                let entering: Vec<_> = self.enters[&**frame].iter().map(|&enter| self.inputs[enter][0]).collect();
                let parent = self.join(&entering)?;
                self.nested(Scope::Frame { parent, name: frame }, parent)
            }
            (Role::Merge, _) => match [0, 1].map(|side| self.scopes[self.scope_of(inputs[side])]) {
                [Scope::Side { parent, condition, value }, other] if other == (Scope::Side { parent, condition, value: !value }) && !self.is_loop_cond(condition) => Ok(parent),
                _ => Err("its inputs must be an Enter and a NextIteration, or come from the two sides of one condition".into()),
            },
            (Role::Switch, _) => {
                let (parent, condition) = (self.join(&inputs)?, inputs[1]);
                self.nested(Scope::Side { parent, condition, value: false }, parent)?;
                self.nested(Scope::Side { parent, condition, value: true }, parent).map(|_| parent)
            }
            (Role::LoopCond, _) => match (self.scope_of(inputs[0]), self.scopes[self.scope_of(inputs[0])]) {
                (scope, Scope::Frame { name, .. }) => match self.frames.entry(scope).or_default().condition.replace(node) {
                    Some(other) => Err(format!("frame {name:?} already has the LoopCond {:?}", nodes[other].name)),
                    None => Ok(scope),
                },
                _ => Err("its input must lie in a frame, before any Switch; an Enter opens a frame".into()),
            },
            (Role::Exit, _) => match self.scopes[self.scope_of(inputs[0])] {
                _ if self.frame_around(self.scope_of(inputs[0])) == ROOT => Err("it has no Enter: its input lies in no frame".into()),
                Scope::Side { parent, condition, value: false } if parent == self.homes[condition.node] && self.is_loop_cond(condition) && matches!(nodes[inputs[0].node].role, Role::Switch) => {
                    Ok(self.parent(parent).expect("a frame has a parent"))
                }
                _ => Err("its input must be output 0 of a Switch on its frame's LoopCond".into()),
            },
            _ => self.join(&inputs),
        }
    }

    /// The deepest scope of these values. It may lie in branches that the others do not, but in no other frame.
    fn join(&self, wires: &[Wire]) -> Result<usize, String> {
        let placed = || wires.iter().filter(|&&wire| !self.is_constant(wire));
        let Some(&deepest) = placed().max_by_key(|&&wire| self.ancestors(self.scope_of(wire)).count()) else {
            return Ok(ROOT);
        };
        let scope = self.scope_of(deepest);
        for &wire in placed() {
            let names =
                || format!("{:?} and {:?}", self.nodes[wire.node].name, self.nodes[deepest.node].name);
            if self.frame_around(self.scope_of(wire)) != self.frame_around(scope) {
                return Err(format!(
                    "{} lie in different frames; a value crosses only through Enter or Exit",
                    names()
                ));
            } else if !self.ancestors(scope).any(|outer| outer == self.scope_of(wire)) {
                return Err(format!("{} lie in different branches, which only a Merge can join", names()));
            }
        }
        Ok(scope)
    }

    fn check_frames(&self) -> Result<()> {
        for (node, flow) in self.nodes.iter().enumerate() {
            let Role::Enter { frame: name } = &flow.role else { continue };
            let parent = self.homes[node];
            let Some(Frame { condition: Some(condition), carried }) = self.frames.get(&parent) else {
                return Err(flow.refuse(format!("frame {name:?} has no LoopCond")));
            };
            let body = Scope::Side { parent, condition: Wire { node: *condition, output: 0 }, value: true };
            let outside = |next: &Wire| {
                self.scopes[self.homes[next.node]] != body && !self.is_constant(self.inputs[next.node][0])
            };
            if let Some(next) = carried.iter().filter(|it| it.1.node == node).map(|it| it.2).find(outside) {
                return Err(self.nodes[next.node].refuse(format!(
                    "its input must come from output 1 of a Switch on the LoopCond of frame {name:?}"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn check_result(&self, result: Wire) -> Result<()> {
        match self.scope_of(result) {
            ROOT if !self.is_next_iteration(result.node) => Ok(()),
            _ => Err(self.nodes[result.node]
                .refuse("a result must lie outside all frames and branches, after an Exit or a Merge")),
        }
    }

    fn nested(&mut self, scope: Scope<'a>, parent: usize) -> Result<usize, String> {
        // A loop takes two scopes: its frame and its body.
        if self.ancestors(parent).count() > 2 * MAX_NESTING {
            return Err(format!("loops and branches nest deeper than the limit of {MAX_NESTING}"));
        }
        Ok(*self.numbers.entry(scope).or_insert_with(|| {
            self.scopes.push(scope);
            self.scopes.len() - 1
        }))
    }

    pub(super) fn scope_of(&self, wire: Wire) -> usize {
        match self.nodes[wire.node].role {
            Role::Switch => self.side(self.homes[wire.node], self.inputs[wire.node][1], wire.output == 1),
            _ => self.homes[wire.node],
        }
    }

    /// Some Switch must be on that condition.
    pub(super) fn side(&self, parent: usize, condition: Wire, value: bool) -> usize {
        self.numbers[&Scope::Side { parent, condition, value }]
    }

    /// The scope itself and those around it.
    pub(super) fn ancestors(&self, scope: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(scope), |&scope| self.parent(scope))
    }

    fn parent(&self, scope: usize) -> Option<usize> {
        match self.scopes[scope] {
            Scope::Root => None,
            Scope::Frame { parent, .. } | Scope::Side { parent, .. } => Some(parent),
        }
    }

    fn frame_around(&self, scope: usize) -> usize {
        self.ancestors(scope).find(|&outer| matches!(self.scopes[outer], Scope::Frame { .. })).unwrap_or(ROOT)
    }

    fn is_constant(&self, wire: Wire) -> bool {
        matches!(&self.nodes[wire.node].role, Role::Value(value) if value.constant().is_some())
    }

    fn is_loop_cond(&self, wire: Wire) -> bool {
        matches!(self.nodes[wire.node].role, Role::LoopCond)
    }

    pub(super) fn is_next_iteration(&self, node: usize) -> bool {
        matches!(self.nodes[node].role, Role::NextIteration)
    }
}
