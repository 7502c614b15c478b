//! Carries ranks, shapes and small values through a graph without running it.

use std::collections::HashMap;

use nd4r_array::{Array, ArrayView, DType, Layout, Shape, evaluate};
use nd4r_ops::{Context, Fact, Inferred, Need, Op, movement::ShapeOf};
use smallvec::smallvec;

use crate::{Graph, Kind, Loop, Node, Port, Region, ValueId};

/// Values with at most this many elements are computed, since they may be shapes or axes.
const SMALL: usize = 64;
/// The deepest nest of loops that is visited again when a carried value changes shape.
const DEEPEST_REVISITED: usize = 4;

/// What is known of each tensor before running. Only ops know shape logic: this asks them.
#[derive(Clone, Debug, Default)]
pub struct Facts(HashMap<ValueId, Known>);

/// What is known of one tensor.
#[derive(Clone, Debug)]
pub enum Known {
    /// Its number of axes.
    Rank(usize),
    /// Its shape.
    Shape(Shape),
    /// All of it.
    Value(Array),
}

impl Known {
    fn rank(&self) -> usize {
        if let Self::Rank(rank) = self { *rank } else { self.shape().map_or(0, <[_]>::len) }
    }

    fn shape(&self) -> Option<&[usize]> {
        match self {
            Self::Rank(_) => None,
            Self::Shape(shape) => Some(shape),
            Self::Value(array) => Some(array.shape()),
        }
    }

    pub(crate) fn of_rank(rank: usize) -> Self {
        if rank == 0 { Self::Shape(Shape::new()) } else { Self::Rank(rank) }
    }

    /// The shape or rank that a tensor has if it is either of the two.
    fn either(&self, other: &Self) -> Option<Self> {
        match self.shape() {
            Some(shape) if other.shape() == Some(shape) => Some(Self::Shape(Shape::from_slice(shape))),
            _ => (self.rank() == other.rank()).then(|| Self::of_rank(self.rank())),
        }
    }
}

impl Facts {
    /// What holds in every run of `graph`.
    pub fn of(graph: &Graph) -> Self {
        Self::assuming(graph, &Port::fixed_shape)
    }

    /// What would hold if the inputs had these shapes. One without a shape has its declared rank.
    pub fn assuming(graph: &Graph, shape_of: &dyn Fn(&Port) -> Option<Shape>) -> Self {
        let mut facts = Self::default();
        for port in graph.inputs.iter().filter(|port| port.ty.is_tensor()) {
            let rank = port.dims.as_ref().map(|dims| Known::Rank(dims.len()));
            facts.set(port.value, shape_of(port).map(Known::Shape).or(rank));
        }
        facts.visit_all(graph, &graph.nodes);
        facts
    }

    /// The value's rank, if that is known.
    pub fn rank(&self, graph: &Graph, value: ValueId) -> Option<usize> {
        graph.constant(value).map(|array| array.rank()).or_else(|| self.0.get(&value).map(Known::rank))
    }

    /// The value's shape, if that is known.
    pub fn shape<'a>(&'a self, graph: &'a Graph, value: ValueId) -> Option<&'a [usize]> {
        graph.constant(value).map(|array| array.shape()).or_else(|| self.0.get(&value)?.shape())
    }

    /// The value itself, if it is a constant or is small and follows from constants and shapes.
    pub fn value<'a>(&'a self, graph: &'a Graph, value: ValueId) -> Option<&'a Array> {
        match self.0.get(&value) {
            Some(Known::Value(array)) => Some(array),
            _ => graph.constant(value),
        }
    }

    /// Records what is known of a value, or that nothing is.
    pub fn set(&mut self, value: ValueId, known: Option<Known>) {
        match known {
            Some(known) => self.0.insert(value, known),
            None => self.0.remove(&value),
        };
    }

    /// The value's shape or rank, without the value.
    pub(crate) fn outline(&self, graph: &Graph, value: ValueId) -> Option<Known> {
        let shape = self.shape(graph, value).map(|shape| Known::Shape(Shape::from_slice(shape)));
        shape.or_else(|| self.rank(graph, value).map(Known::Rank))
    }

    /// Learns about the first cycle of a loop whose node has these inputs.
    pub fn visit_first_cycle(&mut self, graph: &Graph, it: &Loop, inputs: &[ValueId]) {
        self.enter(graph, it.counter, &it.carried, inputs);
        self.visit_all(graph, &it.prologue.nodes);
        self.visit_all(graph, &it.body.nodes);
    }

    pub(crate) fn enter(&mut self, graph: &Graph, counter: ValueId, carried: &[ValueId], first: &[ValueId]) {
        self.set(counter, Some(Known::of_rank(0)));
        for (&carried, &first) in carried.iter().zip(first) {
            self.set(carried, self.outline(graph, first));
        }
    }

    /// An op that refuses its shapes leaves its outputs unknown. It reports that if it ever runs.
    fn visit_all(&mut self, graph: &Graph, nodes: &[Node]) {
        for node in nodes {
            let _ = self.visit(graph, node);
        }
    }

    /// Learns about a node's outputs. Fails if its op refuses the known shapes.
    pub(crate) fn visit(&mut self, graph: &Graph, node: &Node) -> nd4r_ops::Result<()> {
        node.outputs.iter().for_each(|&output| self.set(output, None));
        match &node.kind {
            Kind::Op(op) => {
                let known = self.outputs_of(graph, &**op, &node.inputs)?.unwrap_or_default();
                self.0.extend(node.outputs.iter().copied().zip(known));
            }
            Kind::If(branches) => self.visit_branches(graph, branches, &node.outputs),
            Kind::Loop(it) => self.visit_loop(graph, it, node),
            Kind::List(op) if op.gives_scalar() => self.set(node.outputs[0], Some(Known::of_rank(0))),
            Kind::List(_) => {}
        }
        Ok(())
    }

    fn visit_branches(&mut self, graph: &Graph, branches: &[Region; 2], outputs: &[ValueId]) {
        branches.iter().for_each(|branch| self.visit_all(graph, &branch.nodes));
        for (place, &output) in outputs.iter().enumerate() {
            self.set(output, self.either(graph, branches[0].results[place], branches[1].results[place]));
        }
    }

    fn either(&self, graph: &Graph, a: ValueId, b: ValueId) -> Option<Known> {
        self.outline(graph, a)?.either(&self.outline(graph, b)?)
    }

    fn visit_loop(&mut self, graph: &Graph, it: &Loop, node: &Node) {
        self.visit_first_cycle(graph, it, &node.inputs);
        // Each pass that is not the last forgets something, so this ends. Nested loops multiply the passes,
        // and so a loop around a deep nest forgets everything at once.
        while self.widen(graph, it) {
            if loops_nested_in(node) > DEEPEST_REVISITED {
                node.for_each_definition(&mut |value| self.set(value, None));
                return self.set(it.counter, Some(Known::of_rank(0)));
            }
            self.visit_all(graph, &it.body.nodes);
        }
        let (finals, stacks) = node.outputs.split_at(it.carried.len());
        for (&output, &carried) in finals.iter().zip(&it.carried) {
            self.set(output, self.outline(graph, carried));
        }
        let count = it.count.filter(|_| it.enter.is_none() && it.again.is_none());
        let count = count.and_then(|count| self.value(graph, count)?.item::<i64>().ok());
        for (&output, &row) in stacks.iter().zip(&it.body.results[it.carried.len()..]) {
            // With no cycle and no inferred shape, even the rank comes from a declaration.
            let known = self.shape(graph, row).map(|row| match count {
                Some(count) => Known::Shape([count.max(0) as usize].iter().chain(row).copied().collect()),
                None => Known::Rank(row.len() + 1),
            });
            self.set(output, known);
        }
    }

    /// Makes what is known of each carried value hold for the next cycle too. True if anything changed.
    fn widen(&mut self, graph: &Graph, it: &Loop) -> bool {
        let detail = |known: &Option<Known>| known.as_ref().map(|known| known.shape().is_some());
        let mut changed = false;
        for (&carried, &next) in it.carried.iter().zip(&it.body.results) {
            let wider = self.either(graph, carried, next);
            changed |= detail(&wider) != detail(&self.outline(graph, carried));
            self.set(carried, wider);
        }
        changed
    }

    fn outputs_of(
        &self,
        graph: &Graph,
        op: &dyn Op,
        inputs: &[ValueId],
    ) -> nd4r_ops::Result<Option<Vec<Known>>> {
        let Some(shapes) = self.infer(graph, op, inputs, None).transpose()? else {
            return Ok(self.ranks(graph, op, inputs));
        };
        let Inferred::Shapes(shapes) = shapes else { return Ok(None) };
        let mut small = true;
        for shape in &shapes {
            small &= nd4r_indexing::element_count(shape)? <= SMALL;
        }
        let cheap = |(input, &value): (usize, &ValueId)| {
            op.needs(input) == Need::Shape
                || self.value(graph, value).is_some_and(|array| array.len() <= SMALL)
        };
        if small
            && inputs.iter().enumerate().all(cheap)
            && let Some(values) = self.evaluate(graph, op, inputs, Context::shared())
        {
            return Ok(Some(values.into_iter().map(Known::Value).collect()));
        }
        Ok(Some(shapes.into_iter().map(Known::Shape).collect()))
    }

    /// Finds the output ranks by trying two sizes for all axes. An op whose ranks depend on sizes, such as
    /// a squeeze of every axis, gives two answers.
    fn ranks(&self, graph: &Graph, op: &dyn Op, inputs: &[ValueId]) -> Option<Vec<Known>> {
        let given = inputs.iter().map(|&input| self.rank(graph, input)).collect::<Option<Vec<_>>>()?;
        // It has an element for each axis, whatever their sizes.
        if op.downcast::<ShapeOf>().is_some() {
            let inferred = self.infer(graph, op, inputs, Some(Trial::Size(1)))?.ok()?;
            return Some(inferred.shapes().iter().cloned().map(Known::Shape).collect());
        }
        if let Some(rank) = op.rank(&given) {
            return Some(vec![Known::of_rank(rank)]);
        }
        let ask = |trial| {
            let inferred = self.infer(graph, op, inputs, Some(trial))?.ok()?;
            Some(inferred.shapes().iter().map(|shape| shape.len()).collect::<Vec<_>>())
        };
        let steady = ask(Trial::Size(1)).filter(|ones| Some(ones) == ask(Trial::Size(2)).as_ref());
        let has_parameters = (0..inputs.len()).any(|input| op.needs(input) == Need::Value);
        let of_ones =
            || [false, true].into_iter().filter(|_| has_parameters).find_map(|all| ask(Trial::Ones { all }));
        Some(steady.or_else(of_ones)?.into_iter().map(Known::of_rank).collect())
    }

    /// `None` if too little is known to ask.
    fn infer(
        &self,
        graph: &Graph,
        op: &dyn Op,
        inputs: &[ValueId],
        trial: Option<Trial>,
    ) -> Option<nd4r_ops::Result<Inferred>> {
        let mut known = Vec::with_capacity(inputs.len());
        for (input, &value) in inputs.iter().enumerate() {
            known.push(match (op.needs(input), trial) {
                (Need::Value, Some(Trial::Ones { all })) if all || self.value(graph, value).is_none() => {
                    static ONE: i64 = 1;
                    let shape =
                        self.shape(graph, value).filter(|_| graph.type_of(value).dtype == DType::I64)?;
                    let few = shape.iter().product::<usize>() <= SMALL && !shape.contains(&0);
                    (
                        Layout::scalar().broadcast_to(shape).ok().filter(|_| few)?,
                        Some(bytemuck::bytes_of(&ONE)),
                    )
                }
                (Need::Value, _) => {
                    self.value(graph, value).map(|array| (array.layout().clone(), Some(array.bytes())))?
                }
                (_, None) => (Layout::contiguous(self.shape(graph, value)?).ok()?, None),
                (_, Some(trial)) => {
                    let size = if let Trial::Size(size) = trial { size } else { 1 };
                    (Layout::contiguous(&vec![size; self.rank(graph, value)?]).ok()?, None)
                }
            });
        }
        let facts = inputs.iter().zip(&known);
        let facts = facts.map(|(&id, (layout, value))| Fact {
            dtype: graph.type_of(id).dtype,
            layout,
            value: *value,
        });
        Some(op.infer(&facts.collect::<Vec<_>>()))
    }

    /// Runs the op, if it is pure, all that it needs is known and it succeeds.
    pub(crate) fn evaluate(
        &self,
        graph: &Graph,
        op: &dyn Op,
        inputs: &[ValueId],
        context: &Context,
    ) -> Option<Vec<Array>> {
        let view = |(input, &value): (usize, &ValueId)| match op.needs(input) {
            Need::Shape => stand_in(graph.type_of(value).dtype, self.shape(graph, value)?).ok(),
            Need::Data | Need::Value => self.value(graph, value).map(|array| array.view()),
        };
        let views =
            inputs.iter().enumerate().map(view).collect::<Option<Vec<_>>>().filter(|_| op.is_pure())?;
        Some(evaluate(op, &views.iter().collect::<Vec<_>>(), context).ok()?.into_vec())
    }
}

/// What an op is asked about in place of inputs whose shapes are unknown.
#[derive(Clone, Copy)]
enum Trial {
    /// Every axis has this size.
    Size(usize),
    /// Every axis has size 1, and ones stand in for the unknown parameters or for all. That suits a shape that is
    /// computed or fits only the real sizes, whose length alone decides a rank.
    Ones { all: bool },
}

/// How deep loops nest in a node, itself included.
fn loops_nested_in(node: &Node) -> usize {
    let inner = node.regions().flat_map(|region| &region.nodes).map(loops_nested_in).max().unwrap_or(0);
    inner + usize::from(matches!(node.kind, Kind::Loop(_)))
}

/// Zeros that take no memory, for an input of which only the shape is needed.
pub fn stand_in(dtype: DType, shape: &[usize]) -> nd4r_array::Result<ArrayView<'static>> {
    #[repr(align(8))]
    struct Zero([u8; 16]);
    static ZERO: Zero = Zero([0; 16]);
    let strides: nd4r_indexing::Dims<isize> = smallvec![0; shape.len()];
    ArrayView::from_bytes(&ZERO.0, dtype, Layout::new(shape, &strides, 0)?)
}
