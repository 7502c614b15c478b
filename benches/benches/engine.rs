//! Criterion benchmarks of the layers that networks spend their time in, and of the executor's own costs.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use nd4r::{Builder, Cpu, Options, Program, Result, Value, ops::window::Window, prelude::*};
use nd4r_benches::normal;

fn floats(shape: &[usize]) -> Array {
    normal(shape.len() as u64, shape, DType::F32)
}

/// A call of the program that `layer` makes of one input.
fn compiled(
    input: Array,
    cpu: Cpu,
    layer: impl FnOnce(&Value) -> Result<Value>,
) -> impl FnMut() -> nd4r::exec::Outputs {
    let builder = Builder::new();
    let output = layer(&builder.input("x", input.dtype(), input.shape()).unwrap()).unwrap();
    let options = Options { cpu, ..Options::default() };
    let mut runner =
        Program::compile_with(builder.finish([("y", output)]).unwrap(), options).unwrap().runner();
    move || runner.run([("x", &input)]).unwrap()
}

/// On one thread, beside `matrixmultiply`. The throughput is in floating-point operations.
fn products(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("matmul");
    for [m, k, n] in [[1, 768, 3072], [16, 384, 1536], [128, 384, 1536], [512, 512, 512]] {
        let (a, b) = (floats(&[m, k]), floats(&[k, n]));
        group.throughput(Throughput::Elements((2 * m * k * n) as u64));
        let mut ours = compiled(a.clone(), Cpu::serial(), |a| Ok(a.matmul(&b)?));
        group.bench_function(format!("nd4r/{m}x{k}x{n}"), |bencher| bencher.iter(&mut ours));
        // `ndarray` hands its products to `matrixmultiply`.
        let [a, b] = [&a, &b].map(|it| {
            ndarray::Array2::from_shape_vec((it.shape()[0], it.shape()[1]), it.to_vec::<f32>().unwrap())
                .unwrap()
        });
        group.bench_function(format!("matrixmultiply/{m}x{k}x{n}"), |bencher| bencher.iter(|| a.dot(&b)));
    }
}

fn layers(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("layer");
    let mut time = |name: &str, shape: &[usize], layer: &dyn Fn(&Value) -> nd4r::array::Result<Value>| {
        let mut call = compiled(floats(shape), Cpu::shared().clone(), |x| Ok(layer(x)?));
        group.bench_function(name, |bencher| bencher.iter(&mut call));
    };
    // Pictures come and go channels-last, as they do between the layers of a network.
    for (name, side, channels, kernel) in [("conv_3x3", 58, 64, 3), ("conv_1x1", 14, 512, 1)] {
        let weights = floats(&[channels, channels, kernel, kernel]);
        time(name, &[1, side, side, channels], &|x| {
            x.moveaxis(-1, 1)?.conv(&weights, Window::default())?.relu()?.moveaxis(1, -1)
        });
    }
    time("max_pool", &[1, 112, 112, 64], &|x| {
        x.moveaxis(-1, 1)?.max_pool(&[3, 3], Window::default())?.moveaxis(1, -1)
    });
    time("softmax", &[12, 128, 128], &|x| x.softmax(-1));
    time("gelu", &[128, 1536], &|x| x.gelu());
}

/// The throughput is in cycles.
fn loops(criterion: &mut Criterion) {
    const CYCLES: u64 = 10_000;
    let mut group = criterion.benchmark_group("loop");
    group.throughput(Throughput::Elements(CYCLES));
    for (name, shape) in [("scalar", &[][..]), ("vector_64", &[64])] {
        let mut call = compiled(floats(shape), Cpu::shared().clone(), |x| {
            let [last] = x.builder().repeat(name, CYCLES as i64, [x.clone()], |_, [y]| Ok([y * 0.5 + x]))?;
            Ok(last)
        });
        group.bench_function(name, |bencher| bencher.iter(&mut call));
    }
}

criterion_group!(benches, products, layers, loops);
criterion_main!(benches);
