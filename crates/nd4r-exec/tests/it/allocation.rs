//! What a run allocates and holds.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_exec::{Options, Profile, Program, RunOptions};
use nd4r_graph::{Builder, Dim, Graph, Result, Value};
use nd4r_memory::{CountingAllocator, Workspace};
use nd4r_ops::Cpu;

use crate::support::{SCALAR, Test, int};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

/// The allocations of a new runner's first run, the bytes that it then holds, and its first output.
fn measure(graph: &Graph, input: &Array) -> (usize, usize, Array) {
    let mut runner =
        Program::compile_with(graph.clone(), Options { cpu: Cpu::serial(), ..Options::default() })
            .unwrap()
            .runner();
    // On a new thread, the cache of small buffers starts empty.
    std::thread::scope(|scope| {
        let run = scope.spawn(|| {
            let run = || runner.run_in_order(&[input.into()], Default::default()).unwrap();
            let (outputs, made) = CountingAllocator::measure_thread(run).unwrap();
            (made.count, runner.workspace_bytes(), outputs[0].clone())
        });
        run.join().unwrap()
    })
}

fn looped(first: Array, body: impl FnOnce(Value, Value) -> nd4r_array::Result<Value>) -> Result<Graph> {
    let builder = Builder::new();
    let n = builder.input("n", DType::I64, SCALAR)?;
    let [last] = builder.repeat("loop", n, [builder.constant(first)], |i, [x]| Ok([body(i, x)?]))?;
    builder.finish([("last", last)])
}

#[test]
fn ten_million_cycles_take_no_more_memory_than_ten() -> Test {
    let graph = looped(int(0), |i, sum| sum.try_add(i))?;
    let (few, many) = (measure(&graph, &int(10)), measure(&graph, &int(10_000_000)));
    assert_eq!((many.0, many.1, many.2), (few.0, few.1, int(49_999_995_000_000)));
    Ok(())
}

#[test]
fn a_cycle_on_tensors_allocates_nothing() -> Test {
    let table = Array::from_vec((0..64).map(|it| it as f32 / 64.0).collect(), &[8, 8])?;
    let graph = looped(Array::zeros(&[8], DType::F32)?, |i, x| {
        let table = x.builder().constant(table.clone());
        let next = x.matmul(&table)?.try_add(table.take(i.try_rem(8)?, 0)?)?.tanh()?;
        next.try_div(next.square()?.sum(..)?.try_add(1)?)?.softmax(0)?.flip(0)
    })?;
    let (few, many) = (measure(&graph, &int(10)), measure(&graph, &int(3000)));
    assert_eq!((many.0, many.1), (few.0, few.1));
    Ok(())
}

#[test]
fn a_carried_value_is_updated_in_place() -> Test {
    const LEN: usize = 1 << 16;
    let graph = looped(Array::zeros(&[LEN], DType::I64)?, |i, x| {
        x.try_add(&i)?.put_along_axis(i.reshape(1)?, -1, 0, Combine::Replace)
    })?;
    let (_, held, last) = measure(&graph, &int(4));
    assert_eq!(last.narrow(0, 0, 5)?.to_vec::<i64>()?, [5, 4, 2, -1, 6]);
    // The one large buffer has become the output.
    assert!(held < LEN, "{} bytes are left", held);
    Ok(())
}

#[test]
fn values_share_the_workspace_and_an_add_overwrites_its_input() -> Test {
    let (builder, x) = (Builder::new(), Array::zeros(&[256, 256], DType::F32)?);
    let input = builder.input("x", DType::F32, x.shape())?;
    let layer = |x: Value, _| x.cumsum(0)?.try_add(&input);
    let graph = builder.clone().finish([("y", (0..10).try_fold(input.clone(), layer)?.max(..)?)])?;
    let held = measure(&graph, &x).1;
    assert!(held < 2 * x.bytes().len(), "twenty values take {held} bytes");
    Ok(())
}

#[test]
fn branches_in_a_row_reuse_their_memory() -> Test {
    let (builder, x) = (Builder::new(), Array::zeros(&[1 << 16], DType::I32)?);
    let mut y = builder.input("x", DType::I32, x.shape())?;
    for _ in 0..20 {
        [y] = builder.branch(&y.take(0, 0)?.less(15)?, || Ok([y.try_add(1)?]), || Ok([y.try_mul(2)?]))?;
    }
    let (_, held, last) = measure(&builder.finish([("y", y.max(..)?)])?, &x);
    assert!(last.item::<i32>()? == 15 << 5 && held < 3 * x.bytes().len(), "{last} in {held} bytes");
    Ok(())
}

#[test]
fn a_scan_does_not_keep_products_much_wider_than_its_rows() -> Test {
    let (builder, xs) = (Builder::new(), Array::zeros(&[500, 2], DType::F32)?);
    let (input, weights) =
        (builder.input("xs", DType::F32, xs.shape())?, Array::zeros(&[2, 1000], DType::F32)?);
    let first = builder.constant(Array::zeros(&[1000], DType::F32)?);
    let ([most], []) = builder
        .scan("most", [first], [input], |[most], [x]| Ok(([x.matmul(&weights)?.maximum(most)?], [])))?;
    assert!(measure(&builder.finish([("most", most)])?, &xs).1 < 200_000);
    Ok(())
}

#[test]
fn an_eager_loop_stops_allocating_in_a_workspace() -> Test {
    let table = Array::from_vec((0..16 * 16).map(|it| (it % 7) as f32 / 40.0).collect(), &[16, 16])?;
    // It holds more values at once than the buffer cache keeps.
    let cycle = |x: &Array| -> nd4r_array::Result<Array> {
        let terms: [_; 20] = std::array::from_fn(|power| x.try_mul(1.0 / (1 + power) as f32)?.matmul(&table));
        let zeros = Array::zeros(x.shape(), DType::F32)?;
        let sum = terms.into_iter().try_fold(zeros, |sum, term| sum.try_add(term?.tanh()?))?;
        sum.try_sub(sum.mean(0)?)?.transpose()?.to_contiguous()?.softmax(1)
    };
    let workspace = Workspace::new();
    let last_of_ten = |cycle: &dyn Fn(&Array) -> nd4r_array::Result<Array>| {
        let x = (0..9).fold(table.clone(), |x, _| cycle(&x).unwrap());
        let (x, made) = CountingAllocator::measure_thread(|| cycle(&x).unwrap()).unwrap();
        (x, made.count)
    };
    let (plain, scoped) = (last_of_ten(&cycle), last_of_ten(&|x| workspace.scope(|| cycle(x))));
    assert!(plain.1 > 0);
    assert_eq!(scoped, (plain.0, 0));
    Ok(())
}

#[test]
fn a_repeated_run_into_the_callers_outputs_allocates_nothing() -> Test {
    let wave = |shape: &[usize]| {
        Array::from_vec((0..shape.iter().product()).map(|it| (it as f32).sin()).collect(), shape)
    };
    let (builder, x, w) = (Builder::new(), wave(&[300, 90])?, wave(&[90, 90])?);
    let input = builder.input("x", DType::F32, [Dim::named("batch"), 90.into()])?;
    let layer = |_, [x]: [Value; 1]| Ok([x.matmul(&w)?.tanh()?.softmax(1)?]);
    let [y] = builder.repeat("layers", 3, [input.relu()?], layer)?;
    let graph = builder.finish([("y", y.transpose()?), ("best", y.argmax(1)?), ("x", input)])?;
    let mut runner =
        Program::compile_with(graph, Options { cpu: Cpu::serial(), ..Options::default() })?.runner();
    let expected = runner.run([("x", &x)])?;
    let mut arrays =
        [0, 1, 2].map(|place| Array::zeros(expected[place].shape(), expected[place].dtype()).unwrap());
    let mut views = arrays.each_mut().map(|array| array.view_mut().unwrap());
    let mut run = || runner.run_into([("x", &x)], &mut views, Default::default()).unwrap();
    (0..2).for_each(|_| run());
    assert_eq!(CountingAllocator::measure_thread(|| (0..5).for_each(|_| run()))?.1.count, 0);

    let short = runner.run_into([("x", &x.narrow(0, 0, 7)?)], &mut views, Default::default());
    assert_eq!(
        short.unwrap_err().to_string(),
        r#"output "y" has shape [90, 7], but its array has [90, 300]"#
    );
    views.swap(0, 1);
    let swapped = runner.run_into([("x", &x)], &mut views, Default::default());
    assert_eq!(swapped.unwrap_err().to_string(), r#"output "y" is float32, but its array is int64"#);
    assert_eq!(arrays, [0, 1, 2].map(|place| expected[place].clone()));
    Ok(())
}

#[test]
fn a_growing_value_is_copied_only_now_and_then() -> Test {
    const ROW: usize = 1 << 12;
    let graph = looped(Array::zeros(&[2, 1, ROW], DType::I64)?, |i, x| {
        concat([&x, &x.narrow(1, 0, 1)?.try_add(i)?], 1)
    })?;
    let mut runner =
        Program::compile_with(graph, Options { cpu: Cpu::serial(), ..Options::default() })?.runner();
    let (mut profile, cycles) = (Profile::default(), int(100));
    let last = runner
        .run_with([("n", &cycles)], RunOptions { profile: Some(&mut profile), ..Default::default() })?;
    assert_eq!(
        last[0].take(1, 0)?.take(0, 1)?.to_vec::<i64>()?,
        [0].into_iter().chain(0..100).collect::<Vec<_>>()
    );
    let step = profile.steps.iter().find(|step| step.node.starts_with("Append")).unwrap();
    assert_eq!(
        (step.calls, step.frame, step.output_bytes),
        (100, Some(0), (2..102).sum::<u64>() * 16 * ROW as u64)
    );
    assert!(step.in_place > 60, "{step:?}");
    assert!(profile.frames[0].output_bytes > step.output_bytes && profile.frames[0].time >= step.time);
    Ok(())
}
