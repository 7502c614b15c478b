//! What is measured: for each class of kernel, a grid of points and the op that each stands for.

use nd4r_array::{Array, DType, Layout};
use nd4r_ops::{
    Op, Result,
    contraction::{Epilogue, MatMul, PackedMatMul},
    elementwise::{Expr, Func, Map},
    invalid,
    movement::Contiguous,
    numeric::SparseMatMul,
    reduction::{Axes, LayerNorm, Reduce, ReduceKind, Softmax},
    window::{Conv, PackedConv, Packing, Padding, Pool, Pooling, Window},
};
use nd4r_perf::{Format, Kind, Measure, PerfTestDef, Point, Variable};

use super::trial::{FULL_POOL, Job, Source};

pub(super) struct Definition {
    pub(super) test: PerfTestDef,
    pub(super) job: fn(Point<'_>) -> Result<Job>,
}

/// The definition of `memory`, and then those of the kernels. Each has a `size`, which for products and
/// convolutions counts multiply-adds, and `threads` as its last variable.
pub(super) fn all(pool: usize, threads: usize) -> Vec<Definition> {
    let log = |name, min, max, samples| Variable::size(name, min, max, samples).logarithmic();
    let size = |min, max: usize, samples| log("size", min, max / FULL_POOL.div_ceil(pool), samples);
    // Weights either stay where they are, in the cache if they fit, or stream through the whole pool.
    let ring = || Variable::new("ring", Kind::BufferSize, 1.0, pool as f64, 2);
    let density = |samples| Variable::new("density", Kind::Sparsity, 0.03, 0.6, samples).logarithmic();
    let parallelism = |most: usize| Variable::new("threads", Kind::Parallelism, 1.0, most as f64, 2);
    let define = |name: &str, job, variables: &[Variable]| {
        let test = PerfTestDef::new(name, Measure::Time, [variables, &[parallelism(threads)]].concat());
        Definition { test: test.with_terms(["1", "size"]), job }
    };
    let sparse = |it: Definition| Definition { test: it.test.with_format(Format::Sparse), ..it };

    let buffer = Variable::new("size", Kind::BufferSize, f64::from(1 << 19), (pool / 2) as f64, 17);
    vec![
        define("memory", read, &[buffer.logarithmic()]),
        define("copy", copy, &[size(64, 8 << 20, 13), log("columns", 16, 4096, 3)]),
        define("rearrange", rearrange, &[size(64, 4 << 20, 11), log("columns", 4, 400, 3)]),
        define("map", map, &[size(64, 4 << 20, 12), Variable::size("formula", 0, 4, 5)]),
        define("reduce", reduce, &[size(256, 8 << 20, 11), log("columns", 16, 1024, 3)]),
        define("softmax", softmax, &[size(128, 4 << 20, 11), log("columns", 16, 1024, 3)]),
        define("normalize", normalize, &[size(128, 4 << 20, 11), log("columns", 32, 1024, 3)]),
        define("layer", layer, &[size(1 << 14, 1 << 28, 8), log("rows", 10, 4000, 5), ring()]),
        define("thin-layer", layer, &[size(1 << 10, 1 << 24, 9), log("rows", 1, 5, 3), ring()]),
        define("product", product, &[size(1 << 10, 1 << 28, 13), log("batches", 1, 16, 3)]),
        define("thin-product", thin_product, &[size(256, 8 << 20, 11), Variable::size("form", 0, 3, 4)]),
        define("convolution", direct, &[size(1 << 15, 1 << 28, 7), log("channels", 3, 300, 4), ring()]),
        define("winograd", winograd, &[size(1 << 19, 1 << 30, 6), log("channels", 32, 512, 5), ring()]),
        define("depthwise", depthwise, &[size(1 << 10, 2 << 20, 9), log("channels", 16, 1000, 4)]),
        define("pool", pooling, &[size(1 << 10, 4 << 20, 9), log("channels", 16, 512, 3)]),
        sparse(define(
            "sparse",
            sparse_product,
            &[density(3), size(1 << 12, 1 << 26, 6), log("columns", 2, 256, 5)],
        )),
        sparse(define("sparse-vector", sparse_vector, &[density(3), size(128, 2 << 20, 11)])),
    ]
}

/// A grid cannot vary everything, so lesser choices are scattered over its points. This gives one from 0 to 1. It is
/// the same in each round, on any threads, and for weights in the cache or out.
fn scatter(point: Point<'_>, other: &str, choice: u64) -> f64 {
    let seed = point.value("size").to_bits() ^ point.value(other).to_bits().rotate_left(23) ^ choice;
    let mixed = (0..3).fold(seed, |bits, _| (bits ^ bits >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    (mixed >> 11) as f64 / (1u64 << 53) as f64
}

/// Two sizes whose product is about `area`, up to four times apart and in whole vectors.
fn sides(area: f64, skew: f64) -> [usize; 2] {
    let ratio = 2f64.powf(2.0 * skew - 1.0);
    [ratio, 1.0 / ratio].map(|share| ((area.sqrt() * share) as usize).max(1).next_multiple_of(8))
}

fn job(op: impl Op, inputs: impl Into<Vec<Source>>) -> Result<Job> {
    Ok(Job { op: Box::new(op), inputs: inputs.into() })
}

fn values(shape: &[usize]) -> Result<Source> {
    Ok(Source::Values(Layout::contiguous(shape)?))
}

fn matrix(point: Point<'_>) -> [usize; 2] {
    let columns = point.count("columns").min(point.count("size") / 2);
    [point.count("size") / columns, columns]
}

fn sum(axes: Axes) -> Reduce {
    Reduce { kind: ReduceKind::Sum, axes, keep_dims: false, dtype: None, refuse_empty: false }
}

fn read(point: Point<'_>) -> Result<Job> {
    job(sum(Axes::All), [values(&[point.count("size") / size_of::<f32>()])?])
}

fn copy(point: Point<'_>) -> Result<Job> {
    let [rows, columns] = matrix(point);
    let spaced = Layout::contiguous(&[rows, columns + 16])?.narrow(1, 0..columns)?;
    job(Contiguous { always_copy: true }, [Source::Values(spaced)])
}

fn rearrange(point: Point<'_>) -> Result<Job> {
    let [rows, columns] = matrix(point);
    let shape = if scatter(point, "columns", 0) < 0.5 { [rows, columns] } else { [columns, rows] };
    job(Contiguous { always_copy: true }, [Source::Values(Layout::contiguous(&shape)?.transposed())])
}

/// Functions of one input, from cheap to dear.
fn formula(number: usize) -> Expr {
    let mut expr = Expr::default();
    let x = expr.input(0);
    let [zero, half, one] = [0.0, 0.5, 1.0].map(|value| expr.constant(value, DType::F32));
    let result = match number {
        0 => expr.apply(Func::Clip, &[x, zero, one]),
        1 => expr.apply(Func::Tanh, &[x]),
        _ => {
            let scaled = expr.apply(Func::Mul, &[x, half]);
            let bent = if number == 2 { scaled } else { expr.apply(Func::Erf, &[scaled]) };
            let raised = expr.apply(Func::Add, &[bent, half]);
            let gate = expr.apply(Func::Clip, &[raised, zero, one]);
            expr.apply(Func::Mul, &[x, gate])
        }
    };
    expr.returning(&[result])
}

fn map(point: Point<'_>) -> Result<Job> {
    let x = || values(&[point.count("size")]);
    match point.count("formula") {
        4 => job(Map::func(Func::Add), [x()?, x()?]),
        number => job(Map { expr: formula(number) }, [x()?]),
    }
}

fn reduce(point: Point<'_>) -> Result<Job> {
    let axis = isize::from(scatter(point, "columns", 0) < 0.5);
    job(sum(Axes::List([axis][..].into())), [values(&matrix(point))?])
}

fn softmax(point: Point<'_>) -> Result<Job> {
    job(Softmax { axis: -1, log: false }, [values(&matrix(point))?])
}

fn normalize(point: Point<'_>) -> Result<Job> {
    let op = LayerNorm { axis: -1, epsilon: 1e-5, rms: false, scale: true, bias: true, statistics: false };
    let [rows, columns] = matrix(point);
    job(op, [values(&[rows, columns])?, values(&[columns])?, values(&[columns])?])
}

/// An epilogue of one addend. Half have a clamp, which costs nothing, and the others a dearer activation.
fn epilogue(choice: f64) -> Epilogue {
    Epilogue { addends: 1, activation: Some(formula([0, 0, 2, 3][(4.0 * choice) as usize])) }
}

fn weights(point: Point<'_>, len: usize) -> Source {
    Source::Weights { len, ring: point.count("ring") }
}

fn layer(point: Point<'_>) -> Result<Job> {
    let (rows, choose) = (point.count("rows"), |choice| scatter(point, "rows", choice));
    let most = if rows < 10 { f64::INFINITY } else { 4e6 };
    let [depth, columns] = sides((point.value("size") / rows as f64).clamp(200.0, most), choose(0));
    let packed = Packing::Panels.bytes(DType::F32, &[columns, depth], 1) / size_of::<f32>();
    let addend = if choose(1) < 0.3 { values(&[rows, columns]) } else { values(&[columns]) };
    let op = PackedMatMul { shape: [depth, columns], epilogue: epilogue(choose(2)) };
    job(op, [values(&[rows, depth])?, weights(point, packed), addend?])
}

fn product(point: Point<'_>) -> Result<Job> {
    let (batches, choose) = (point.count("batches"), |choice| scatter(point, "batches", choice));
    let each = point.value("size") / batches as f64;
    let [depth, columns] = sides(each.cbrt().powi(2), choose(0));
    let rows = (each as usize / (depth * columns)).max(8);
    let right =
        Layout::dense(&[batches, depth, columns], if choose(1) < 0.4 { &[0, 2, 1] } else { &[0, 1, 2] })?;
    job(MatMul::default(), [values(&[batches, rows, depth])?, Source::Values(right)])
}

fn thin_product(point: Point<'_>) -> Result<Job> {
    let form = point.count("form");
    let batches = if form == 2 { 8 } else { 1 };
    let [depth, side] = sides(point.value("size") / batches as f64, scatter(point, "form", 0));
    let inputs = match form {
        0 => [values(&[side, depth])?, values(&[depth])?],
        1 | 2 => [values(&[batches, 1, depth])?, values(&[batches, depth, side])?],
        _ => [values(&[4, depth])?, values(&[depth, side])?],
    };
    job(MatMul::default(), inputs)
}

fn image(channels: usize, side: usize) -> Result<Source> {
    Ok(Source::Values(Layout::dense(&[1, channels, side, side], &[0, 2, 3, 1])?))
}

fn window(stride: usize) -> Window {
    Window { padding: Padding::SameUpper, ..Window::new(&[stride; 2], &[]) }
}

/// A convolution with weights of `shape` into an image with this side, whose weights go round `ring` bytes.
fn convolution(
    packing: Packing,
    shape: [usize; 4],
    [side, stride, ring]: [usize; 3],
    choice: f64,
) -> Result<Job> {
    let groups = if packing == Packing::Depthwise { shape[0] } else { 1 };
    let conv = Conv { window: window(stride), groups, bias: false, epilogue: epilogue(choice) };
    let len = packing.bytes(DType::F32, &shape, groups) / size_of::<f32>();
    let inputs =
        [image(shape[1] * groups, side * stride)?, Source::Weights { len, ring }, values(&[shape[0], 1, 1])?];
    job(PackedConv { conv, shape: shape[..].into(), packing }, inputs)
}

/// The side of the output at which weights of `shape` make about the point's multiply-adds.
fn side_for(point: Point<'_>, shape: [usize; 4], least: usize) -> usize {
    ((point.value("size") / shape.iter().product::<usize>() as f64).sqrt() as usize).clamp(least, 160)
}

fn direct(point: Point<'_>) -> Result<Job> {
    let choose = |choice| scatter(point, "channels", choice);
    let channels =
        Some(point.count("channels")).filter(|&few| few < 8).unwrap_or(point.count("channels") / 8 * 8);
    let kernel = if channels < 8 && choose(0) < 0.5 { 7 } else { 3 };
    let shape = [channels.next_multiple_of(16) << usize::from(choose(1) < 0.6), channels, kernel, kernel];
    let sizes = [side_for(point, shape, 3), 1 + usize::from(choose(2) < 0.6), point.count("ring")];
    convolution(Packing::Panels, shape, sizes, choose(3) * 0.75)
}

fn winograd(point: Point<'_>) -> Result<Job> {
    let (channels, choose) = (point.count("channels"), |choice| scatter(point, "channels", choice));
    let filters = if choose(0) < 0.3 { (channels / 4).max(32) } else { channels };
    let shape = [filters, channels, 3, 3];
    let side = side_for(point, shape, 7);
    let packing =
        if side > 8 || !filters.is_multiple_of(32) { Packing::Winograd4 } else { Packing::Winograd4Taps };
    convolution(packing, shape, [side, 1, point.count("ring")], choose(1) * 0.75)
}

/// The channels, the side of the output, the side of the window and its stride. The size counts the input.
fn slide(point: Point<'_>, kernels: [usize; 2]) -> [usize; 4] {
    let (channels, choose) = (point.count("channels") / 8 * 8, |choice| scatter(point, "channels", choice));
    let stride = 1 + usize::from(choose(0) < 0.4);
    let side = ((point.count("size") / channels).isqrt() / stride).max(4);
    [channels, side, kernels[usize::from(choose(1) < 0.4)], stride]
}

fn depthwise(point: Point<'_>) -> Result<Job> {
    let [channels, side, kernel, stride] = slide(point, [3, 5]);
    convolution(
        Packing::Depthwise,
        [channels, 1, kernel, kernel],
        [side, stride, 0],
        scatter(point, "channels", 2),
    )
}

fn pooling(point: Point<'_>) -> Result<Job> {
    let [channels, side, kernel, stride] = slide(point, [3, 2]);
    let average = Pooling::Average { count_padding: false };
    let kind = if scatter(point, "channels", 2) < 0.7 { Pooling::Max } else { average };
    let op = Pool { kind, kernel: [kernel; 2][..].into(), window: window(stride), ceil_mode: false };
    job(op, [image(channels, side * stride)?])
}

fn sparse_product(point: Point<'_>) -> Result<Job> {
    let width = point.count("columns");
    let width = if width > 16 { width.next_multiple_of(32) } else { width };
    sparse_job((point.count("size") / width).min(1 << 20), point.value("density"), width)
}

fn sparse_vector(point: Point<'_>) -> Result<Job> {
    sparse_job(point.count("size"), point.value("density"), 1)
}

/// A square matrix with about so many entries. The rows differ in length, as they do when entries fall at random.
fn sparse_job(entries: usize, density: f64, width: usize) -> Result<Job> {
    let side = ((entries as f64 / density).sqrt() as usize).max(4);
    let (mut offsets, mut columns, mut state) = (vec![0i64], Vec::with_capacity(entries + side), 1u32);
    for _ in 0..side {
        let mut gap = || {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            1 + (f64::from(state >> 8) / f64::from(1 << 23) * (1.0 / density - 0.5)) as i32
        };
        let positions = std::iter::successors(Some(gap() - 1), |column| Some(column + gap()));
        columns.extend(positions.take_while(|&column| column < side as i32));
        offsets.push(columns.len() as i64);
    }
    let count = columns.len();
    let given =
        |array: nd4r_array::Result<Array>| array.map(Source::Given).map_err(|error| invalid!("{error}"));
    let pattern = [given(Array::from_vec(offsets, &[side + 1]))?, given(Array::from_vec(columns, &[count]))?];
    let [offsets, columns] = pattern;
    job(SparseMatMul { columns: side }, [offsets, columns, values(&[count])?, values(&[side, width])?])
}
