//! A compiled graph.

use std::{fmt, sync::Arc};

use nd4r_graph::{Graph, Port};
use nd4r_memory::Budget;
use nd4r_ops::{Context, Cpu, cost::Costs};
use tracing::info_span;

use crate::{
    Result, Runner,
    code::Code,
    compile,
    device::{Device, Resident},
};

/// A graph ready to run on inputs of any size. Clones are cheap and share the weights.
#[derive(Clone)]
pub struct Program(pub(crate) Arc<Compiled>);

pub(crate) struct Compiled {
    pub(crate) graph: Graph,
    pub(crate) code: Code,
    pub(crate) context: Context,
    pub(crate) check_finite: bool,
    pub(crate) budget: Budget,
    pub(crate) output_names: Arc<[String]>,
    pub(crate) resident: Option<Arc<Resident>>,
}

/// How to compile.
///
/// ```
/// use nd4r_array::{Array, DType, prelude::*};
/// use nd4r_exec::{Options, Program};
///
/// let builder = nd4r_graph::Builder::new();
/// let x = builder.input("x", DType::F32, [2])?;
/// let y = builder.named("root", || x.sqrt())?;
/// let options = Options { check_finite: true, ..Options::default() };
/// let program = Program::compile_with(builder.finish([("y", y)])?, options)?;
///
/// let error = program.runner().run([("x", &Array::from([4f32, -1.0]))]).unwrap_err().to_string();
/// assert!(error.contains("NaN") && error.contains("root"), "{error}");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Options {
    /// The threads and instruction set to run on. The default is [`Cpu::shared`].
    pub cpu: Cpu,
    /// Whether to fold, fuse, hoist and pack. On by default.
    pub rewrites: bool,
    /// Whether a run fails at the first node that produces NaN or infinity. Off by default. It turns the
    /// rewrites off, so that every node keeps its name, and reads each result once more.
    pub check_finite: bool,
    /// What the weights and the memory of all runners count against. The default is [`Budget::current`]. A run
    /// that is made inside a budget below this one counts against that as well.
    pub budget: Budget,
    /// What chooses between kernels, and predicts times. The default is the profile if
    /// [`use_profile`](crate::calibrate::use_profile) has found one, and otherwise built in.
    pub costs: Arc<Costs>,
    /// Where to run the steps that it has kernels for, such as a GPU. The others run on `cpu`. The default is none.
    pub device: Option<Arc<dyn Device>>,
}

impl Default for Options {
    fn default() -> Self {
        let (cpu, costs) = (Cpu::shared().clone(), Context::shared().costs().clone());
        Self { cpu, rewrites: true, check_finite: false, budget: Budget::current(), costs, device: None }
    }
}

impl Program {
    /// Compiles with the default [`Options`].
    pub fn compile(graph: Graph) -> Result<Self> {
        Self::compile_with(graph, Options::default())
    }

    /// Rewrites the graph, packs its constants and lowers it to instructions.
    pub fn compile_with(mut graph: Graph, options: Options) -> Result<Self> {
        let Options { cpu, rewrites, check_finite, budget, costs, device } = options;
        let context = Context::with_costs(cpu, costs);
        if rewrites && !check_finite {
            budget.confine(|| {
                info_span!("rewrite").in_scope(|| graph.optimize(&context));
                info_span!("prepare").in_scope(|| {
                    graph.prepare_for(&context, &|op, input, constant| {
                        device.as_ref()?.arrange(op, input, constant)
                    })
                })
            })?;
            // Folding leaves its intermediate results in the buffer cache.
            nd4r_memory::trim();
        }
        let code = info_span!("lower").in_scope(|| compile::lower(&graph, !check_finite));
        let output_names = graph.outputs().iter().map(|port| port.name.clone()).collect();
        let resident = device.map(Resident::new);
        Ok(Self(Arc::new(Compiled { graph, code, context, check_finite, budget, output_names, resident })))
    }

    /// A runner, for use by one thread at a time. Keep it: its later runs reuse its bindings and memory.
    pub fn runner(&self) -> Runner {
        Runner::new(self.clone())
    }

    /// The same program on other threads, which must have the same instruction set. The weights are shared.
    pub(crate) fn with_cpu(&self, cpu: Cpu) -> Self {
        let Compiled { graph, context, check_finite, budget, output_names, resident, .. } = &*self.0;
        Self(Arc::new(Compiled {
            graph: graph.clone(),
            code: compile::lower(graph, !check_finite),
            context: Context::with_costs(cpu, context.costs().clone()),
            check_finite: *check_finite,
            budget: budget.clone(),
            output_names: output_names.clone(),
            resident: resident.clone(),
        }))
    }

    /// What a run must be given.
    pub fn inputs(&self) -> &[Port] {
        self.0.graph.inputs()
    }

    /// What a run gives.
    pub fn outputs(&self) -> &[Port] {
        self.0.graph.outputs()
    }

    /// The graph after its rewrites.
    pub fn graph(&self) -> &Graph {
        &self.0.graph
    }

    /// What its weights and the memory of its runners count against.
    pub fn budget(&self) -> &Budget {
        &self.0.budget
    }

    /// The threads and instruction set that it runs on.
    pub fn cpu(&self) -> &Cpu {
        self.0.context.cpu()
    }

    /// The device that it was compiled for.
    pub fn device(&self) -> Option<&Arc<dyn Device>> {
        self.0.resident.as_ref().map(|resident| &resident.device)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Program");
        fields.field("inputs", &self.inputs()).field("outputs", &self.outputs()).finish_non_exhaustive()
    }
}
