//! Compiled programs: the layers that networks spend their time in, small generated models, and loops.

use std::rc::Rc;

use nd4r::{
    Builder, Cpu, Options, Program, Result, Value,
    ops::window::{Padding, Window},
    prelude::*,
};
use nd4r_perf::Suite;

use crate::floats;

/// Products with constant weights, as `[m, k, n]`. They run on one thread, as `matrixmultiply` does.
pub(crate) const PRODUCTS: [(&str, [usize; 3]); 4] = [
    ("kernels/matmul_1x768x3072", [1, 768, 3072]),
    ("kernels/matmul_16x384x1536", [16, 384, 1536]),
    ("kernels/matmul_128x384x1536", [128, 384, 1536]),
    ("kernels/matmul_512x512x512", [512, 512, 512]),
];
const CYCLES: i64 = 10_000;

/// A function of one `float32` input, which is named `x`.
#[derive(Clone)]
pub struct Workload {
    /// The benchmark's name.
    pub name: &'static str,
    shape: Vec<usize>,
    function: Rc<Function>,
}

type Function = dyn Fn(&Value) -> Result<Value>;

impl Workload {
    fn new(
        name: &'static str,
        shape: &[usize],
        function: impl Fn(&Value) -> Result<Value> + 'static,
    ) -> Self {
        Self { name, shape: shape.into(), function: Rc::new(function) }
    }

    /// The program, and an input for it.
    pub fn compile(&self, cpu: Cpu) -> (Program, Array) {
        (compile(&self.shape, cpu, &*self.function), floats(0, &self.shape))
    }
}

/// Every workload.
pub fn all() -> Vec<Workload> {
    let product = |(name, [m, k, n]): (_, [usize; 3])| {
        Workload::new(name, &[m, k], move |x| Ok(x.matmul(weights(&[k, n]))?))
    };
    // Pictures come and go channels-last, as they do between the layers of a network.
    let convolution = |name, side, channels, kernel| {
        Workload::new(name, &[1, side, side, channels], move |x| {
            let filters = weights(&[channels, channels, kernel, kernel]);
            Ok(x.moveaxis(-1, 1)?.conv(&filters, Window::default())?.relu()?.moveaxis(1, -1)?)
        })
    };
    let others = [
        convolution("kernels/conv_3x3", 58, 64, 3),
        convolution("kernels/conv_1x1", 14, 512, 1),
        Workload::new("kernels/max_pool", &[1, 112, 112, 64], |x| {
            Ok(x.moveaxis(-1, 1)?.max_pool(&[3, 3], Window::default())?.moveaxis(1, -1)?)
        }),
        Workload::new("kernels/softmax", &[12, 128, 128], |x| Ok(x.softmax(-1)?)),
        Workload::new("kernels/gelu", &[128, 1536], |x| Ok(x.gelu()?)),
        Workload::new("kernels/layer_norm", &[128, 768], |x| normalised(x, 768)),
        Workload::new("models/perceptron", &[8, 256], perceptron),
        Workload::new("models/convolutional", &[1, 3, 64, 64], convolutional),
        Workload::new("models/transformer", &[32, 128], transformer),
        Workload::new("loops/scalar", &[], decay),
        Workload::new("loops/vector_64", &[64], decay),
        Workload::new("loops/branch", &[], branching),
        Workload::new("loops/recurrence", &[500, 1, 64], recurrence),
    ];
    PRODUCTS.map(product).into_iter().chain(others).collect()
}

pub(crate) fn fill(suite: &mut Suite) {
    for workload in all() {
        let is_serial = PRODUCTS.iter().any(|product| product.0 == workload.name);
        suite.bench(workload.name, move || {
            let (program, input) =
                workload.compile(if is_serial { Cpu::serial() } else { Cpu::shared().clone() });
            calls(program, input)
        });
    }
}

pub(crate) fn compile(shape: &[usize], cpu: Cpu, function: &Function) -> Program {
    let builder = Builder::new();
    let output = function(&builder.input("x", DType::F32, shape).unwrap()).unwrap();
    Program::compile_with(builder.finish([("y", output)]).unwrap(), Options { cpu, ..Options::default() })
        .unwrap()
}

pub(crate) fn calls(program: Program, input: Array) -> impl FnMut() -> nd4r::exec::Outputs {
    let mut runner = program.runner();
    move || runner.run([("x", &input)]).unwrap()
}

/// Small enough that values stay normal through many layers.
pub(crate) fn weights(shape: &[usize]) -> Array {
    floats(1, shape) * 0.05
}

fn dense(x: &Value, from: usize, to: usize) -> Result<Value> {
    Ok(x.matmul(weights(&[from, to]))? + weights(&[to]))
}

fn normalised(x: &Value, width: usize) -> Result<Value> {
    Ok(x.layer_norm(-1, floats(2, &[width]), weights(&[width]), 1e-5)?)
}

fn perceptron(x: &Value) -> Result<Value> {
    let hidden = dense(&dense(x, 256, 512)?.relu()?, 512, 256)?.relu()?;
    Ok(dense(&hidden, 256, 10)?.softmax(-1)?)
}

/// A stem, a residual block and a depthwise-separable block, with a classifier on top.
fn convolutional(x: &Value) -> Result<Value> {
    let layer = |x: &Value, filters: [usize; 4], groups| -> Result<Value> {
        let window = Window { padding: Padding::SameUpper, ..Window::default() };
        Ok(x.grouped_conv(weights(&filters), window, groups)? + weights(&[filters[0], 1, 1]))
    };
    let halving = Window { strides: [2, 2][..].into(), ..Window::default() };
    let stem = layer(x, [32, 3, 3, 3], 1)?.relu()?.max_pool(&[2, 2], halving)?;
    let block = (layer(&layer(&stem, [32, 32, 3, 3], 1)?.relu()?, [32, 32, 3, 3], 1)? + &stem).relu()?;
    let wide = layer(&layer(&block, [32, 1, 3, 3], 32)?.relu()?, [64, 32, 1, 1], 1)?.relu()?;
    dense(&wide.mean([2, 3])?, 64, 10)
}

/// Two encoder blocks with four heads.
fn transformer(x: &Value) -> Result<Value> {
    (0..2).try_fold(x.clone(), |x, _| {
        let packed =
            dense(&normalised(&x, 128)?, 128, 384)?.reshape([32, 3, 4, 32])?.permute([1, 2, 0, 3])?;
        let (query, key, value) = (packed.take(0, 0)?, packed.take(1, 0)?, packed.take(2, 0)?);
        let scores = (query.matmul(key.swapaxes(1, 2)?)? * 0.18).softmax(-1)?;
        let x = dense(&scores.matmul(value)?.swapaxes(0, 1)?.reshape([32, 128])?, 128, 128)? + x;
        Ok(dense(&dense(&normalised(&x, 128)?, 128, 512)?.gelu()?, 512, 128)? + x)
    })
}

fn decay(x: &Value) -> Result<Value> {
    let [last] = x.builder().repeat("decay", CYCLES, [x.clone()], |_, [y]| Ok([y * 0.5 + x]))?;
    Ok(last)
}

fn branching(x: &Value) -> Result<Value> {
    let builder = x.builder();
    let cycle = |_, [y]: [Value; 1]| builder.branch(&y.greater(1.0)?, || Ok([&y * 0.37]), || Ok([&y + 0.61]));
    let [last] = builder.repeat("branching", CYCLES, [x.clone()], cycle)?;
    Ok(last)
}

fn recurrence(x: &Value) -> Result<Value> {
    let (first, matrix) = (x.take(0, 0)?, weights(&[64, 64]));
    let (_, [states]) = x.builder().scan("recurrence", [first], [x.clone()], |[state], [row]| {
        let next = (state.matmul(&matrix)? + row.matmul(&matrix)?).tanh()?;
        Ok(([next.clone()], [next]))
    })?;
    Ok(states)
}
