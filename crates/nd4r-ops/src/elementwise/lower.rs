//! Turns an expression into a plan of loops.

use nd4r_kernels::elementwise::{Access, Plan, Planner, Slot};
use nd4r_types::{DType, Scalar};
use smallvec::SmallVec;

use super::{Constant, Expr, Func, Id, Node};
use crate::{Cpu, Error, Result, ensure};

impl Expr {
    /// Compiles an expression from one `dtype` to one `dtype`, for a kernel to apply to its own results.
    ///
    /// ```
    /// use nd4r_ops::{Cpu, elementwise::{Expr, Func}};
    /// use nd4r_types::DType;
    ///
    /// let relu = Expr::func(Func::Relu).in_place(DType::F32, &Cpu::serial())?;
    /// let (mut data, mut scratch) = ([-1f32, 2.0], vec![0u64; relu.scratch() / 8]);
    /// relu.run(&mut data, bytemuck::cast_slice_mut(&mut scratch));
    /// assert_eq!(data, [0.0, 2.0]);
    /// # Ok::<(), nd4r_ops::Error>(())
    /// ```
    pub fn in_place(&self, dtype: DType, cpu: &Cpu) -> Result<InPlace> {
        let types = self.node_types(&[dtype])?;
        let fits = matches!(self.outputs(), [output] if types[output.index()] == dtype);
        ensure!(fits, "{self} cannot run in place: it does not give one {dtype}");
        let mut planner = Planner::default();
        let input = planner.input(dtype, Access::Dense);
        Ok(InPlace { plan: self.lower(planner, &[input], usize::MAX)?, dtype, cpu: cpu.one_thread() })
    }

    /// The expression must have been checked for the types of `inputs`.
    #[inline]
    pub(super) fn lower(&self, mut planner: Planner, inputs: &[Slot], len: usize) -> Result<Plan> {
        let mut slots = SmallVec::<[Slot; 16]>::new();
        // The nodes that wait to be computed in one loop with their only user.
        let mut waiting = SmallVec::<[(usize, Func, [Slot; 2]); 4]>::new();
        for (index, node) in self.nodes().iter().enumerate() {
            slots.push(match *node {
                Node::Input(input) => inputs[input],
                Node::Constant(constant) => planner.constant(constant.dtype(), constant.bytes()),
                Node::Cast(value, dtype) => planner.cast(slots[value.index()], dtype),
                Node::Apply(func, ids) => {
                    let operands = [0, 1, 2].map(|place| slots[ids[place.min(func.arity() - 1)].index()]);
                    if let Some(found) =
                        waiting.iter().position(|it| node.operands().iter().any(|id| id.index() == it.0))
                    {
                        let (inner, inner_func, [a, b]) = waiting.swap_remove(found);
                        let reversed = ids[0].index() != inner;
                        let pair = planner.apply_pair(
                            inner_func,
                            func,
                            reversed,
                            [a, b, operands[usize::from(!reversed)]],
                        );
                        slots.push(pair.expect("it was checked before the node was left waiting"));
                        continue;
                    }
                    if let Some(user) = self.pair_user(index, func, planner.dtype(operands[0]))
                        && !waiting.iter().any(|it| user.iter().any(|id| id.index() == it.0))
                    {
                        waiting.push((index, func, [operands[0], operands[1]]));
                        slots.push(Slot::default());
                        continue;
                    }
                    let exponent = if func == Func::Pow { self.real_constant(ids[1]) } else { None };
                    exponent
                        .and_then(|exponent| power(&mut planner, operands[0], exponent))
                        .or_else(|| planner.apply(func, &operands[..func.arity()]))
                        .ok_or_else(|| Error::unsupported_type(func, planner.dtype(operands[2])))?
                }
            });
        }
        let outputs: SmallVec<[Slot; 4]> = self.outputs().iter().map(|id| slots[id.index()]).collect();
        Ok(planner.finish(&outputs, len))
    }

    /// The operands of the one node that uses node `index`, if the two can share a loop.
    fn pair_user(&self, index: usize, func: Func, dtype: DType) -> Option<&[Id]> {
        let is_it = |id: &Id| id.index() == index;
        let mut uses = self.nodes()[index + 1..]
            .iter()
            .flat_map(|node| node.operands().iter().filter(|id| is_it(id)).map(move |_| node));
        match (uses.next()?, uses.next()) {
            (user @ &Node::Apply(outer, _), None)
                if Planner::has_pair(func, outer, dtype) && !self.outputs().iter().any(is_it) =>
            {
                Some(user.operands())
            }
            _ => None,
        }
    }

    /// The value of a node, if it is a real constant.
    pub fn real_constant(&self, id: Id) -> Option<f64> {
        match self.nodes()[id.index()] {
            Node::Constant(constant) => {
                Some(constant.value()).filter(|x| x.imaginary() == 0.0).map(Scalar::real)
            }
            Node::Cast(value, dtype) => match self.nodes()[value.index()] {
                Node::Constant(constant) if !dtype.is_complex() => {
                    Some(Constant::new(constant.value(), dtype).value().real())
                }
                _ => None,
            },
            _ => None,
        }
    }
}

/// The common constant powers, by functions that cost a tenth as much.
fn power(planner: &mut Planner, base: Slot, exponent: f64) -> Option<Slot> {
    let dtype = planner.dtype(base);
    match exponent {
        -1.0 => planner.apply(Func::Reciprocal, &[base]),
        0.5 => planner.apply(Func::Sqrt, &[base]),
        1.0 => Some(base),
        2.0 => planner.apply(Func::Square, &[base]),
        3.0 | 4.0 => {
            let base = planner.cast(base, dtype.computed_as());
            let square = planner.apply(Func::Square, &[base])?;
            let product = planner.apply(Func::Mul, &[square, if exponent == 3.0 { base } else { square }])?;
            Some(planner.cast(product, dtype))
        }
        _ => None,
    }
}

/// An expression compiled by [`Expr::in_place`].
#[derive(Debug)]
pub struct InPlace {
    plan: Plan,
    dtype: DType,
    cpu: Cpu,
}

impl InPlace {
    /// The bytes of scratch space that a call needs, a multiple of 64.
    pub fn scratch(&self) -> usize {
        self.plan.scratch(&self.cpu)
    }

    /// Roughly how long `len` elements take, in nanoseconds.
    pub fn nanos(&self, len: usize) -> usize {
        self.plan.nanos(len)
    }

    /// Replaces each element of `data`, on the calling thread and without allocating. `T` is the element type,
    /// or `u8` for raw bytes.
    ///
    /// # Panics
    /// If `scratch` is too short or not aligned to 8 bytes.
    #[inline]
    pub fn run<T: bytemuck::Pod>(&self, data: &mut [T], scratch: &mut [u8]) {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(data);
        let len = bytes.len() >> self.dtype.size().trailing_zeros();
        self.plan.run(&self.cpu, len, std::iter::once(&[][..]), &mut [bytes], &[(0, 0)], scratch);
    }
}
