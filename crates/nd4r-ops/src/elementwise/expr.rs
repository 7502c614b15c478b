//! The scalar expression that element-wise ops, fusion and epilogues share.

use std::{fmt, slice};

use nd4r_kernels::gemm::Clamp;
use nd4r_types::{DType, Scalar};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Func;
use crate::{Error, Result, ensure};

/// A function from some numbers to some numbers, as a list of nodes that each refer to earlier ones.
///
/// It does not fix the types of its inputs, and it never promotes. Building checks nothing:
/// [`node_types`](Self::node_types) does, and the other methods may panic on an expression that it refuses.
///
/// ```
/// use nd4r_ops::elementwise::{Expr, Func};
/// use nd4r_types::DType;
///
/// let mut expr = Expr::default();
/// let (x, half) = (expr.input(0), expr.constant(0.5, DType::F32));
/// let scaled = expr.apply(Func::Mul, &[x, half]);
/// let squashed = expr.splice(&Expr::func(Func::Tanh), &[scaled]);
/// let expr = expr.returning(&squashed);
/// assert_eq!(expr.to_string(), "Mul+Tanh");
/// assert!(expr.node_types(&[DType::F64]).is_err());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Expr {
    inputs: usize,
    nodes: SmallVec<[Node; 4]>,
    outputs: SmallVec<[Id; 4]>,
}

/// The place of a [`Node`] in its expression.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(u32);

impl Id {
    /// The index into [`Expr::nodes`].
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One value of an [`Expr`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Node {
    /// The input with this number.
    Input(usize),
    /// A number.
    Constant(Constant),
    /// A value converted as NumPy's `astype` does.
    Cast(Id, DType),
    /// A function of as many of these values as it takes.
    Apply(Func, [Id; 3]),
}

impl Node {
    /// The values that it is computed from.
    #[inline]
    pub fn operands(&self) -> &[Id] {
        match self {
            Self::Input(_) | Self::Constant(_) => &[],
            Self::Cast(value, _) => slice::from_ref(value),
            Self::Apply(func, operands) => &operands[..func.arity()],
        }
    }

    fn renumbered(mut self, ids: &[Id]) -> Self {
        let operands = match &mut self {
            Self::Input(_) | Self::Constant(_) => &mut [],
            Self::Cast(value, _) => slice::from_mut(value),
            Self::Apply(func, operands) => &mut operands[..func.arity()],
        };
        operands.iter_mut().for_each(|operand| *operand = ids[operand.index()]);
        self
    }
}

/// A number of a fixed type. Two are equal if their bits are, so NaN equals itself and -0 is not 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Constant {
    dtype: DType,
    bytes: [u8; 16],
}

impl Constant {
    /// `value` converted to `dtype`.
    #[inline]
    pub fn new(value: impl Into<Scalar>, dtype: DType) -> Self {
        let mut bytes = [0; 16];
        value.into().write(dtype, &mut bytes, 0);
        Self { dtype, bytes }
    }

    /// The type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number.
    #[inline]
    pub fn value(&self) -> Scalar {
        Scalar::read(self.dtype, &self.bytes, 0)
    }

    /// The number as an element in memory.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.dtype.size()]
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}({})", self.dtype, self.value())
    }
}

impl Expr {
    /// One function of the inputs, in their order.
    #[inline]
    pub fn func(func: Func) -> Self {
        let mut expr = Self { inputs: func.arity(), ..Self::default() };
        expr.nodes.extend((0..func.arity()).map(Node::Input));
        let result = expr.apply(func, &[Id(0), Id(1), Id(2)][..func.arity()]);
        expr.returning(&[result])
    }

    /// The value of an input. The expression grows to take at least that many.
    #[inline]
    pub fn input(&mut self, input: usize) -> Id {
        if input >= self.inputs {
            self.inputs = input + 1;
            return self.push(Node::Input(input));
        }
        self.find_or_push(Node::Input(input))
    }

    /// Adds `value` converted to `dtype`.
    #[inline]
    pub fn constant(&mut self, value: impl Into<Scalar>, dtype: DType) -> Id {
        self.push(Node::Constant(Constant::new(value, dtype)))
    }

    /// Adds a conversion.
    #[inline]
    pub fn cast(&mut self, value: Id, dtype: DType) -> Id {
        self.push(Node::Cast(value, dtype))
    }

    /// Adds a function.
    ///
    /// # Panics
    /// If it takes another number of operands.
    #[inline]
    pub fn apply(&mut self, func: Func, operands: &[Id]) -> Id {
        assert_eq!(operands.len(), func.arity(), "{func} takes another number of operands");
        self.push(Node::Apply(func, [0, 1, 2].map(|place| operands.get(place).copied().unwrap_or_default())))
    }

    /// Adds the nodes of `other`, with `arguments` for its inputs, and returns its outputs.
    pub fn splice(&mut self, other: &Self, arguments: &[Id]) -> SmallVec<[Id; 4]> {
        let mut ids = Vec::with_capacity(other.nodes.len());
        for node in &other.nodes {
            ids.push(match *node {
                Node::Input(input) => arguments[input],
                node => self.find_or_push(node.renumbered(&ids)),
            });
        }
        other.outputs.iter().map(|output| ids[output.index()]).collect()
    }

    /// The same nodes with these outputs.
    #[inline]
    pub fn returning(mut self, outputs: &[Id]) -> Self {
        self.outputs = SmallVec::from_slice(outputs);
        self
    }

    /// The expression with a constant in place of an input. Later inputs move down by one.
    pub fn with_constant(mut self, input: usize, constant: Constant) -> Self {
        assert!(input < self.inputs, "there is no input {input}");
        for node in &mut self.nodes {
            match node {
                Node::Input(number) if *number == input => *node = Node::Constant(constant),
                Node::Input(number) if *number > input => *number -= 1,
                _ => {}
            }
        }
        self.inputs -= 1;
        self
    }

    /// The expression without repeated nodes and those that no output needs. It takes the same inputs.
    pub fn pruned(&self) -> Self {
        let mut live = vec![false; self.nodes.len()];
        self.outputs.iter().for_each(|output| live[output.index()] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if live[index] {
                node.operands().iter().for_each(|operand| live[operand.index()] = true);
            }
        }
        let (mut pruned, mut ids) = (Self { inputs: self.inputs, ..Self::default() }, Vec::new());
        for (node, live) in self.nodes.iter().zip(live) {
            ids.push(if live { pruned.find_or_push(node.renumbered(&ids)) } else { Id::default() });
        }
        pruned.outputs = self.outputs.iter().map(|output| ids[output.index()]).collect();
        pruned
    }

    /// The number of inputs.
    #[inline]
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The nodes, each after its operands.
    #[inline]
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The node of each output.
    #[inline]
    pub fn outputs(&self) -> &[Id] {
        &self.outputs
    }

    /// Checks the expression, and gives the type of each node for inputs of these types.
    #[inline]
    pub fn node_types(&self, inputs: &[DType]) -> Result<SmallVec<[DType; 16]>> {
        ensure!(inputs.len() == self.inputs, "expected {} inputs, found {}", self.inputs, inputs.len());
        let mut types = SmallVec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let ordered = node.operands().iter().all(|operand| operand.index() < index);
            ensure!(ordered, "node {index} of the expression uses one that does not come before it");
            types.push(match *node {
                Node::Input(input) => {
                    ensure!(input < inputs.len(), "the expression uses input {input} of {}", inputs.len());
                    inputs[input]
                }
                Node::Constant(constant) => constant.dtype,
                Node::Cast(_, dtype) => dtype,
                Node::Apply(func, _) => result_type(func, node.operands(), &types)?,
            });
        }
        let known = self.outputs.iter().all(|output| output.index() < types.len());
        ensure!(known && !self.outputs.is_empty(), "the expression's outputs must be some of its nodes");
        Ok(types)
    }

    /// The function, if the expression is just one function of its inputs in their order.
    pub fn as_func(&self) -> Option<Func> {
        let &Node::Apply(func, _) = self.nodes.last()? else { return None };
        (*self == Self::func(func)).then_some(func)
    }

    /// The low and high bound, if all that the expression does is to keep one float between two numbers.
    pub fn as_clamp(&self) -> Option<(f64, f64)> {
        let (1, &[output]) = (self.inputs, self.outputs()) else { return None };
        let (inner, low, high) = self.bounded(output)?;
        matches!(self.nodes[inner.index()], Node::Input(_)).then_some((low, high))
    }

    /// The expression as a hard swish, if it is one float times a line of it that is kept between two numbers.
    pub(crate) fn as_gate(&self) -> Option<Clamp> {
        let (1, &[output]) = (self.inputs, self.outputs()) else { return None };
        let input = |id: Id| matches!(self.nodes[id.index()], Node::Input(_)).then_some(());
        let ((), gate) = self.beside(output, Func::Mul, input)?;
        let (line, low, high) = self.bounded(gate)?;
        let (offset, scaled) = self.beside(line, Func::Add, |id| self.number(id))?;
        let (slope, x) = self.beside(scaled, Func::Mul, |id| self.number(id))?;
        input(x).map(|()| Clamp { bounds: [low, high], gate: Some([slope, offset]) })
    }

    /// If a node applies the commutative `func`: what `find` makes of one operand, and the other one.
    fn beside<T>(&self, id: Id, func: Func, find: impl Fn(Id) -> Option<T>) -> Option<(T, Id)> {
        let Node::Apply(applied, [a, b, _]) = self.nodes[id.index()] else { return None };
        [(b, a), (a, b)]
            .into_iter()
            .filter(|_| applied == func)
            .find_map(|(it, other)| Some((find(it)?, other)))
    }

    /// The value of a constant float, unless it is NaN.
    fn number(&self, id: Id) -> Option<f64> {
        let Node::Constant(number) = self.nodes[id.index()] else { return None };
        Some(number.value().real()).filter(|x| number.dtype.is_float() && !x.is_nan())
    }

    /// The innermost value that a node keeps between two numbers, and those. They may be infinite.
    fn bounded(&self, mut id: Id) -> Option<(Id, f64, f64)> {
        let bound = |id| self.number(id);
        // Walks inward, narrowing each new pair of bounds by those outside it.
        let (mut low, mut high) = (f64::NEG_INFINITY, f64::INFINITY);
        loop {
            let (inner, from, to) = match self.nodes[id.index()] {
                Node::Apply(Func::Relu, [x, ..]) => (x, 0.0, f64::INFINITY),
                Node::Apply(Func::Clip, [x, from, to]) => (x, bound(from)?, bound(to)?),
                Node::Apply(func @ (Func::Min | Func::Max), _) => {
                    let (limit, x) = self.beside(id, func, bound)?;
                    if func == Func::Min { (x, f64::NEG_INFINITY, limit) } else { (x, limit, f64::INFINITY) }
                }
                _ => return Some((id, low, high)),
            };
            (id, low, high) = (inner, from.min(to).clamp(low, high), to.clamp(low, high));
        }
    }

    #[inline]
    fn push(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        Id(self.nodes.len() as u32 - 1)
    }

    fn find_or_push(&mut self, node: Node) -> Id {
        let found = self.nodes.iter().position(|known| *known == node);
        found.map_or_else(|| self.push(node), |index| Id(index as u32))
    }
}

#[inline]
fn result_type(func: Func, mut operands: &[Id], types: &[DType]) -> Result<DType> {
    if func == Func::Select {
        let condition = types[operands[0].index()];
        ensure!(condition == DType::Bool, "the condition must be bool, but is {condition}");
        operands = &operands[1..];
    }
    let dtype = types[operands[0].index()];
    for other in operands[1..].iter().map(|operand| types[operand.index()]) {
        ensure!(other == dtype, "{func} needs operands of one type, but has {dtype} and {other}");
    }
    func.result_type(dtype).ok_or_else(|| Error::unsupported_type(func, dtype))
}

/// Names the first few functions, such as `Mul+Add+Tanh`.
impl fmt::Display for Expr {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        let name = |node: &Node| if let Node::Apply(func, _) = node { Some(func.to_string()) } else { None };
        let mut names: Vec<String> = self.nodes.iter().filter_map(name).collect();
        if names.is_empty() {
            let casts = self.nodes.iter().any(|node| matches!(node, Node::Cast(..)));
            names.push(if casts { "Cast" } else { "Copy" }.to_owned());
        } else if names.len() > SHOWN {
            let more = names.split_off(SHOWN - 1).len();
            names.push(format!("{more} more"));
        }
        formatter.pad(&names.join("+"))
    }
}
