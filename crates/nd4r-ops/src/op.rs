//! The trait that every operation implements.

use std::{any::Any, fmt::Debug, sync::Arc};

use nd4r_indexing::{Layout, Shape};
use nd4r_memory::Buffer;
use nd4r_types::DType;
use smallvec::{SmallVec, smallvec};

use crate::{Context, Error, Fact, Result, Step, View, invalid};

/// An operation: a type whose name and serde fields are all there is to it.
///
/// A stage is called only with inputs that the stages before it accepted, so each thing is checked once:
/// the number and types of inputs in [`types`](Self::types), and their shapes in [`infer`](Self::infer).
/// Equal inputs give equal outputs, unless the op says that it is not [pure](Self::is_pure).
///
/// ```
/// use nd4r_indexing::Shape;
/// use nd4r_ops::{Binding, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, ensure};
/// use nd4r_types::DType;
///
/// #[derive(Debug, serde::Serialize, serde::Deserialize)]
/// struct Shrink {
///     by: f32,
/// }
///
/// impl Op for Shrink {
///     fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
///         let [x] = arity(inputs)?;
///         ensure!(x == DType::F32, "expected float32, found {x}");
///         Ok([x].into())
///     }
///
///     fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
///         Ok(Inferred::one(inputs[0].shape()))
///     }
///
///     fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
///         let by = self.by;
///         Staging::new(inputs, context).contiguous(0).bind(|_| {
///             Step::new(shapes, move |mut call| {
///                 let x = call.inputs[0].data::<f32>();
///                 for (y, x) in call.output::<f32>(0).iter_mut().zip(x) {
///                     *y = x - x.clamp(-by, by);
///                 }
///                 Ok(())
///             })
///         })
///     }
/// }
/// ```
pub trait Op: Named + erased_serde::Serialize + Any + Debug + Send + Sync {
    /// The first half of *infer*: the output types for these input types. It runs as a graph is built,
    /// when shapes may not be known.
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>>;

    /// The second half of *infer*, and the op's only shape logic. It must not look at strides.
    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred>;

    /// Packs constant inputs once, ahead of any run. `constants` has an entry for each input, and `hints`
    /// the shape that each is likely to have. The result must serve every shape.
    fn prepare(
        &self,
        constants: &[Option<View<'_>>],
        hints: &[Option<&[usize]>],
        context: &Context,
    ) -> Result<Option<Prepared>> {
        let _ = (constants, hints, context);
        Ok(None)
    }

    /// Chooses the kernel for these layouts. `shapes` is what [`infer`](Self::infer) answered, and is empty
    /// after [`Inferred::AfterRunning`].
    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding>;

    /// The rank of the one output for inputs of these ranks. Graphs find that by trying `infer` on small
    /// sizes, so only an op that refuses most sizes gains by saying it.
    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        let _ = inputs;
        None
    }

    /// How much of an input the op needs, and when.
    fn needs(&self, input: usize) -> Need {
        let _ = input;
        Need::Data
    }

    /// Whether equal inputs give equal outputs. If not, a node is never folded, hoisted or merged with its like.
    fn is_pure(&self) -> bool {
        true
    }

    /// Whether the op can take or give [coded](DType::is_coded) types, because it only moves or converts
    /// elements. Other ops never see them.
    fn handles_codes(&self) -> bool {
        false
    }

    /// What messages and profiles call the op.
    fn label(&self) -> String {
        self.name().to_owned()
    }
}

erased_serde::serialize_trait_object!(Op);

impl dyn Op {
    /// [`Op::types`], after refusing coded types on behalf of an op that does not handle them.
    #[inline]
    pub fn checked_types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let check = |types: &[DType]| match types.iter().find(|dtype| dtype.is_coded()) {
            Some(&coded) if !self.handles_codes() => Err(Error::unsupported_type(self.label(), coded)),
            _ => Ok(()),
        };
        check(inputs)?;
        let outputs = self.types(inputs);
        check(outputs.as_deref().unwrap_or_default())?;
        outputs
    }

    /// The op as its own type, if that is `T`.
    pub fn downcast<T: Op>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

/// Names an op after its Rust type. Every op has it.
pub trait Named {
    /// The name under which a [`Registry`](crate::Registry) knows the op.
    fn name(&self) -> &'static str;
}

impl<T: Op> Named for T {
    fn name(&self) -> &'static str {
        name_of::<T>()
    }
}

pub(crate) fn name_of<T>() -> &'static str {
    let path = std::any::type_name::<T>();
    let plain = path.split_once('<').map_or(path, |(plain, _)| plain);
    &path[plain.rfind(':').map_or(0, |colon| colon + 1)..]
}

/// One value for each output. A single one needs no allocation.
pub type PerOutput<T> = SmallVec<[T; 1]>;

/// How much of an input an op needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Only its shape. The step may be given an empty view.
    Shape,
    /// Its elements, when the step runs.
    Data,
    /// Its elements, before binding: they decide the output's shape or the kernel.
    Value,
}

/// The answer of [`Op::infer`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Inferred {
    /// The shape of each output.
    Shapes(PerOutput<Shape>),
    /// The shapes depend on the data. The step is made by [`Step::late`] and asks for its outputs.
    AfterRunning,
}

impl Inferred {
    /// One output of this shape.
    #[inline]
    pub fn one(shape: &[usize]) -> Self {
        Self::Shapes(smallvec![Shape::from_slice(shape)])
    }

    /// The shapes as [`Op::bind`] takes them.
    #[inline]
    pub fn shapes(&self) -> &[Shape] {
        match self {
            Self::Shapes(shapes) => shapes,
            Self::AfterRunning => &[],
        }
    }
}

/// The answer of [`Op::bind`].
#[derive(Debug)]
pub enum Binding {
    /// The one output is this layout over the bytes of input 0, and nothing runs.
    View(Layout),
    /// The outputs are written by this step.
    Step(Step),
}

impl From<Step> for Binding {
    #[inline]
    fn from(step: Step) -> Self {
        Self::Step(step)
    }
}

/// The answer of [`Op::prepare`]: an op that takes this one's place, and reads some inputs in packed form.
#[derive(Debug)]
pub struct Prepared {
    /// The op that reads the packed inputs. It has the same inputs and outputs otherwise.
    pub op: Arc<dyn Op>,
    /// What replaces the constants.
    pub packed: Vec<Packed>,
}

/// A constant in the form that a kernel wants. The op sees it as a vector.
#[derive(Debug)]
pub struct Packed {
    /// Which input it replaces.
    pub input: usize,
    /// The type of its elements.
    pub dtype: DType,
    /// The elements.
    pub buffer: Buffer,
}

/// The inputs as an array, or an error if there are not exactly `N`.
#[inline]
pub fn arity<const N: usize>(inputs: &[DType]) -> Result<[DType; N]> {
    inputs.try_into().map_err(|_| invalid!("expected {N} inputs, found {}", inputs.len()))
}
