//! Lets each op pack its constants, and frees the originals as it goes.

use std::collections::HashMap;

use nd4r_array::{Array, Layout, Shape};
use nd4r_indexing::Dims;
use nd4r_ops::{Context, Op, Packed, View};

use super::Uses;
use crate::{Dim, Error, Facts, Graph, Kind, Node, Result, ValueId, error::require};

impl Graph {
    /// Runs the *prepare* stage of every op. The graph then suits only this context's instruction set.
    pub fn prepare(&mut self, context: &Context) -> Result<()> {
        self.prepare_for(context, &|_, _, _| None)
    }

    /// [`prepare`](Self::prepare) for a device. Given an op, the number of an input and the constant there, `arrange`
    /// may say how the constant's axes should nest. It is then laid out so, and the op is left as it is.
    pub fn prepare_for(&mut self, context: &Context, arrange: Arrange<'_>) -> Result<()> {
        let mut packer =
            Packer { hints: self.hints(), uses: self.use_counts(), made: HashMap::new(), context, arrange };
        let mut outcome = Ok(());
        self.for_each_region(|graph, nodes| {
            for node in nodes {
                if outcome.is_ok() {
                    outcome =
                        packer.prepare(graph, node).map_err(|error| error.at(&node.label(), &node.name));
                }
            }
        });
        super::bands::join(self, &packer.hints);
        outcome
    }

    /// Says what shape an input is likely to have, so that constants are packed to suit it. The input still
    /// takes every shape that it declares.
    pub fn hint_shape(&mut self, input: &str, shape: &[usize]) -> Result<()> {
        let port = self.inputs.iter().find(|port| port.name == input);
        let port = port.ok_or_else(|| Error::Malformed(format!("no input is named {input:?}")))?;
        require!(port.ty.is_tensor() && port.admits(shape), "input {port} cannot have shape {shape:?}");
        nd4r_indexing::element_count(shape)?;
        self.likely.insert(port.value, Shape::from_slice(shape));
        Ok(())
    }

    /// Whether [`prepare`](Self::prepare) has packed any constant.
    pub fn is_packed(&self) -> bool {
        self.packed
    }

    /// The shapes as hinted, or at a batch of one, or else at a size that suits pictures and sequences alike.
    pub(super) fn hints(&self) -> Facts {
        const TYPICAL: usize = 224;
        let guess = |(axis, dim): (usize, &Dim)| dim.size().unwrap_or(if axis == 0 { 1 } else { TYPICAL });
        Facts::assuming(self, &|port| {
            let hinted = self.likely.get(&port.value).cloned();
            hinted.or_else(|| Some(port.dims.as_ref()?.iter().enumerate().map(guess).collect()))
        })
    }
}

type Arrange<'a> = &'a dyn Fn(&dyn Op, usize, View<'_>) -> Option<Dims<usize>>;

struct Packer<'a> {
    hints: Facts,
    uses: Uses,
    /// The packed forms of each constant that several nodes use, so that equal ones are kept once.
    made: HashMap<ValueId, Vec<ValueId>>,
    context: &'a Context,
    arrange: Arrange<'a>,
}

impl Packer<'_> {
    fn prepare(&mut self, graph: &mut Graph, node: &mut Node) -> Result<()> {
        let Kind::Op(op) = &mut node.kind else { return Ok(()) };
        let constants: Vec<_> =
            node.inputs.iter().map(|&id| graph.constant(id).map(|it| it.as_op_input())).collect();
        if constants.iter().all(Option::is_none) {
            return Ok(());
        }
        let order = |input| Some((input, (self.arrange)(&**op, input, constants[input]?)?));
        let orders: Vec<_> = (0..constants.len()).filter_map(order).collect();
        if !orders.is_empty() {
            return orders
                .into_iter()
                .try_for_each(|(input, order)| self.lay_out(graph, &mut node.inputs[input], &order));
        }
        let hints: Vec<_> = node.inputs.iter().map(|&id| self.hints.shape(graph, id)).collect();
        let prepared = match op.prepare(&constants, &hints, self.context) {
            Ok(Some(prepared)) => prepared,
            Err(error @ nd4r_ops::Error::Memory(_)) => return Err(error.into()),
            // Constants that the op refuses are reported when it is bound, if it ever is.
            Ok(None) | Err(_) => return Ok(()),
        };
        (*op, graph.packed) = (prepared.op, true);
        for Packed { input, dtype, buffer } in prepared.packed {
            let layout = Layout::contiguous(&[buffer.len() / dtype.size()])?;
            self.replace(graph, &mut node.inputs[input], Array::from_storage(buffer, dtype, layout)?);
        }
        Ok(())
    }

    fn lay_out(&mut self, graph: &mut Graph, input: &mut ValueId, order: &[usize]) -> Result<()> {
        let array = graph.constant(*input).expect("only constants are arranged");
        if !array.layout().is_dense_in(order.iter().copied()) {
            let nested = array.clone().with_layout(array.layout().permute(order)?)?.to_contiguous()?;
            let array = nested.with_layout(Layout::dense(array.shape(), order)?)?;
            self.replace(graph, input, array);
        }
        Ok(())
    }

    fn replace(&mut self, graph: &mut Graph, input: &mut ValueId, array: Array) {
        let original = *input;
        let forms = self.made.entry(original).or_default();
        let same = |form: &ValueId| {
            let form = graph
                .constant(*form)
                .filter(|it| it.dtype() == array.dtype() && it.layout() == array.layout());
            form.is_some_and(|it| it.bytes() == array.bytes())
        };
        *input = forms.iter().copied().find(same).unwrap_or_else(|| {
            forms.push(graph.values.add_constant(array));
            forms[forms.len() - 1]
        });
        self.uses.release(graph, original);
        // An original that was computed would stay in the buffer cache, beside its packed form.
        nd4r_memory::trim();
    }
}
