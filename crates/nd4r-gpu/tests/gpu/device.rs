//! What stays on the device, what crosses, and how it fails.

use std::{fs, thread, time::Duration};

use nd4r_array::{Array, ArrayView, DType, prelude::*};
use nd4r_exec::{Carried, Error, Given, Options, Profile, Program, RunOptions};
use nd4r_gpu::{CacheState, Gpu, GpuOptions};
use nd4r_graph::{Builder, Dim, Graph, Result, Value};
use nd4r_memory::Budget;
use nd4r_ops::window::Window;

use crate::{
    harness::agree,
    kernels::small,
    support::{GPU, Test, ints, options, uncached},
};

/// A device whose counts no other test adds to.
fn own_gpu() -> Gpu {
    Gpu::open_with(uncached()).unwrap()
}

fn graph_of(rank: usize, body: impl FnOnce(&Builder, Value) -> Result<Value>) -> Graph {
    let builder = Builder::new();
    let x = builder.input("x", DType::F32, vec![Dim::named(""); rank]).unwrap();
    let y = body(&builder, x).unwrap();
    builder.finish([("y", y)]).unwrap()
}

fn doubling(rank: usize) -> Graph {
    graph_of(rank, |_, x| Ok(x.try_add(&x)?))
}

/// The bytes up, the bytes down and the submissions of a second run, whose answer is the CPU's. The estimate must
/// have foreseen the bytes.
fn traffic(graph: Graph, x: &Array) -> [usize; 3] {
    let (gpu, expected) =
        (own_gpu(), Program::compile(graph.clone()).unwrap().runner().run([("x", x)]).unwrap());
    let mut runner = Program::compile_with(graph, gpu.options()).unwrap().runner();
    let [before, after] = [(); 2].map(|()| {
        let found = runner.run([("x", x)]).unwrap();
        agree(&[found[0].clone()], &[expected[0].clone()], nd4r_array::Tolerance::new(1e-5, 1e-6)).unwrap();
        gpu.usage()
    });
    assert_eq!((after.bytes, after.shaders), (before.bytes, before.shaders));
    let moved =
        [after.uploaded_bytes - before.uploaded_bytes, after.downloaded_bytes - before.downloaded_bytes];
    let transfers = runner.program().estimate([("x", x.shape())]).unwrap().transfers;
    let foreseen =
        |up| transfers.iter().filter(|it| it.to_device == up).map(|it| it.bytes as usize).sum::<usize>();
    assert_eq!([foreseen(true), foreseen(false)], moved, "{transfers:?}");
    [moved[0], moved[1], after.submissions - before.submissions]
}

#[test]
fn a_network_is_one_submission_and_its_weights_stay() {
    let network = graph_of(4, |_, x| {
        let x = x.conv(small(&[8, 4, 3, 3]), Window::new(&[1, 1], &[1, 1]))?.maximum(0.0)?;
        Ok(x.max_pool(&[2, 2], Window::default())?.mean([2, 3])?.matmul(small(&[8, 12]))?.tanh()?)
    });
    assert_eq!(traffic(network, &small(&[1, 4, 5, 5])), [400, 48, 1]);
}

#[test]
fn a_loop_keeps_its_carried_and_stacked_values_on_the_device() {
    let scan = graph_of(2, |builder, x| {
        let start = builder.constant(small(&[4]));
        let ([last], [rows]) = builder.scan("sums", [start], [x], |[sum], [row]| {
            let sum = sum.try_add(row)?;
            Ok(([sum.clone()], [sum]))
        })?;
        Ok(rows.try_sub(last)?)
    });
    assert_eq!(traffic(scan, &small(&[100, 4])), [1600, 1600, 1]);
}

#[test]
fn a_long_loop_takes_several_submissions_and_can_be_stopped() -> Test {
    let counting = |cycles: i64| {
        graph_of(1, |builder, x| {
            let [x] = builder.repeat("count", cycles, [x], |i, [x]| Ok([x.try_add(i.cast(DType::F32)?)?]))?;
            Ok(x)
        })
    };
    let x = small(&[4]);
    let y = Program::compile_with(counting(5000), options())?.runner().run([("x", &x)])?;
    assert_eq!(y[0], x.try_add(12_497_500.0)?);
    let limited = RunOptions { timeout: Some(Duration::from_millis(50)), ..RunOptions::default() };
    let outcome =
        Program::compile_with(counting(i64::MAX), options())?.runner().run_with([("x", &x)], limited);
    assert!(matches!(outcome, Err(Error::TimedOut(_))), "{outcome:?}");
    Ok(())
}

#[test]
fn an_op_without_a_shader_runs_on_the_cpu_between_two_transfers() -> Test {
    let graph = graph_of(1, |_, x| Ok(x.abs()?.cumsum(0)?.try_neg()?));
    let steps = Program::compile_with(graph.clone(), options())?.estimate([("x", [6])])?.steps;
    assert_eq!(Vec::from_iter(steps.iter().map(|step| step.on_device)), [true, false, true]);
    assert_eq!(traffic(graph, &small(&[6])), [48, 48, 2]);
    Ok(())
}

#[test]
fn float64_is_moved_on_the_device_and_computed_on_the_cpu() -> Test {
    let (builder, x) = (Builder::new(), Array::from_slice(&[1.0 + f64::EPSILON, 1e300], &[2])?);
    let input = builder.input("x", DType::F64, [2])?;
    let y = input.take(ints(&[1, 0, -1], &[3]), 0)?.try_mul(2.0)?;
    let program = Program::compile_with(builder.finish([("y", y)])?, options())?;
    assert_eq!(
        Vec::from_iter(program.estimate(Given::NONE)?.steps.iter().map(|step| step.on_device)),
        [true, false]
    );
    assert_eq!(
        program.runner().run([("x", &x)])?[0].as_slice::<f64>()?,
        [2e300, 2.0 + 2.0 * f64::EPSILON, 2e300]
    );
    Ok(())
}

#[test]
fn a_bad_index_names_its_node_and_cycle_and_the_runner_recovers() -> Test {
    let builder = Builder::new();
    let (table, picks) = (builder.constant(small(&[3, 4])), builder.input("picks", DType::I64, [3, 1])?);
    let ([], [rows]) = builder.scan("rows", [], [picks], |[], [pick]| {
        Ok(([], [builder.named("lookup", || table.take(pick, 0))?]))
    })?;
    let mut runner = Program::compile_with(builder.finish([("rows", rows)])?, options())?.runner();
    for bad in [3, -4, 1 << 32, (-1 << 32) - 1] {
        let error = runner.run([("picks", &ints(&[0, bad, 1], &[3, 1]))]).unwrap_err().to_string();
        let place = "in Gather \"lookup\", loop \"rows\", cycle 1";
        assert_eq!(error, format!("index {bad} is out of range for axis 0 of size 3\n  {place}"));
    }
    assert_eq!(runner.run([("picks", &ints(&[-3, 1, -1], &[3, 1]))])?[0], small(&[3, 1, 4]));
    Ok(())
}

#[test]
fn device_arrays_pass_between_runs_and_never_change() -> Test {
    let (gpu, x) = (own_gpu(), small(&[2, 3]));
    let graph = graph_of(2, |builder, x| {
        let [grown] = builder
            .repeat("grow", 2, [x], |_, [x]| Ok([concat([&x, &x.narrow(0, 0, 1)?.try_neg()?], 0)?]))?;
        Ok(grown.narrow(0, 1, 3)?)
    });
    let mut runner = Program::compile_with(graph.clone(), gpu.options())?.runner();
    let mut arrays = vec![gpu.upload(&x)?];
    for turn in 0..3 {
        arrays.extend(runner.run_on_device([("x", &arrays[turn])], RunOptions::default())?);
    }
    assert_eq!((gpu.usage().uploaded_bytes, gpu.usage().downloaded_bytes), (24, 0));
    let (mut on_cpu, mut expected) = (Program::compile(graph)?.runner(), x);
    for array in &arrays {
        assert_eq!(*array.map()?, expected);
        expected = on_cpu.run([("x", &expected)])?[0].clone();
    }
    drop((runner, arrays));
    assert_eq!(gpu.usage().bytes, 0);
    Ok(())
}

#[test]
fn a_carried_cache_grows_through_the_host() -> Test {
    let graph = graph_of(1, |_, x| Ok(concat([&x, &x.sum(0)?.expand_dims(0)?], 0)?));
    let (mut runner, mut carried) = (Program::compile_with(graph, options())?.runner(), Carried::default());
    carried.insert("x", "y", Array::from_slice(&[1f32], &[1])?);
    for _ in 0..4 {
        runner.run_carrying(&mut carried, [] as [(&str, &Array); 0], RunOptions::default())?;
    }
    assert_eq!(carried.get("x").unwrap().to_vec::<f32>()?, [1.0, 1.0, 2.0, 4.0, 8.0]);
    Ok(())
}

#[test]
fn a_guard_writes_back_when_it_is_unmapped_or_dropped() -> Test {
    let mut array = GPU.upload(&ArrayView::from_slice(&[1u8, 2, 3], &[3])?)?;
    let earlier = array.clone();
    let mut guard = array.map_mut()?;
    guard.as_slice_mut::<u8>()?[0] = 7;
    guard.unmap()?;
    array.map_mut()?.as_slice_mut::<u8>()?[2] = 9;
    assert_eq!(array.map()?.as_slice::<u8>()?, [7, 2, 9]);
    assert_eq!(earlier.map()?.as_slice::<u8>()?, [1, 2, 3]);
    assert_eq!(GPU.upload(&small(&[0, 2]))?.download()?.shape(), [0, 2]);
    Ok(())
}

#[test]
fn wrong_device_arrays_are_refused() -> Test {
    let refusal = |options, array| -> Result<String, Error> {
        let outcome = Program::compile_with(doubling(1), options)?
            .runner()
            .run_on_device([("x", &array)], RunOptions::default());
        Ok(outcome.unwrap_err().to_string())
    };
    assert!(refusal(options(), own_gpu().upload(&small(&[2]))?)?.contains("on another device"));
    assert!(refusal(options(), GPU.upload(&small(&[2, 2]))?)?.contains("but found float32[2, 2]"));
    assert!(refusal(Options::default(), GPU.upload(&small(&[2]))?)?.contains("without a device"));
    Ok(())
}

#[test]
fn threads_share_a_program_and_its_weights() -> Test {
    let (gpu, weights) = (own_gpu(), small(&[64]));
    let program = Program::compile_with(graph_of(1, |_, x| Ok(x.try_mul(&weights)?)), gpu.options())?;
    thread::scope(|scope| {
        for number in 0..4 {
            let (mut runner, x) = (program.runner(), weights.try_add(number).unwrap());
            let expected = x.try_mul(&weights).unwrap();
            scope.spawn(move || {
                (0..20).for_each(|_| assert_eq!(runner.run([("x", &x)]).unwrap()[0], expected))
            });
        }
    });
    assert_eq!(gpu.usage().uploaded_bytes, 256 * 81);
    Ok(())
}

#[test]
fn profiles_and_the_check_for_nan_see_the_devices_steps() -> Test {
    let graph = graph_of(1, |builder, x| Ok(builder.named("root", || x.try_neg()?.sqrt())?.abs()?));
    let mut runner = Program::compile_with(graph, Options { check_finite: true, ..options() })?.runner();
    let mut profile = Profile::default();
    runner.run_with(
        [("x", &small(&[2]))],
        RunOptions { profile: Some(&mut profile), ..RunOptions::default() },
    )?;
    assert_eq!(Vec::from_iter(profile.steps.iter().map(|step| step.calls)), [1; 3]);
    let error = runner.run([("x", &small(&[9]))]).unwrap_err().to_string();
    assert!(error.contains("holds NaN") && error.contains("Sqrt \"root\""), "{error}");
    Ok(())
}

#[test]
fn a_missing_adapter_is_an_error_that_lists_the_others() {
    let error =
        Gpu::open_with(GpuOptions { adapter: Some("abacus".into()), ..uncached() }).unwrap_err().to_string();
    assert!(error.contains("no GPU adapter has \"abacus\" in its name; the adapters are [\""), "{error}");
}

#[test]
fn a_tensor_past_the_devices_limit_is_an_error() -> Test {
    let one = small(&[1]);
    let wide = one.broadcast_to(&[GPU.max_tensor_bytes() / 4 + 1][..])?;
    let error =
        Program::compile_with(doubling(1), options())?.runner().run([("x", &wide)]).unwrap_err().to_string();
    assert!(error.contains("cannot take an output of") && error.contains("in Add"), "{error}");
    Ok(())
}

#[test]
fn device_memory_counts_against_its_limit_and_the_budget() -> Test {
    let gpu = Gpu::open_with(GpuOptions { memory_limit: Some(3_000_000), ..uncached() })?;
    let (mut runner, large) =
        (Program::compile_with(doubling(1), gpu.options())?.runner(), small(&[500_000]));
    let error = runner.run([("x", &large)]).unwrap_err().to_string();
    assert!(error.contains("is out of memory") && error.contains("of the 3.0 MB allowed"), "{error}");
    assert_eq!(gpu.usage().bytes, 0);
    assert_eq!(runner.run([("x", &small(&[2]))])?[0].as_slice::<f32>()?, [-6.0; 2]);

    let budget = Budget::new(3_000_000);
    let held = budget.enter(|| GPU.upload(&large))?;
    assert_eq!(budget.used(), 2_000_000);
    assert!(budget.enter(|| GPU.upload(&large)).unwrap_err().memory().is_some());
    drop(held);
    assert_eq!(budget.used(), 0);
    Ok(())
}

#[test]
fn a_lost_device_is_an_error() -> Test {
    let (gpu, x) = (own_gpu(), small(&[4]));
    let graph =
        graph_of(1, |builder, x| Ok(builder.repeat("twice", 2, [x], |_, [x]| Ok([x.abs()?]))?[0].clone()));
    let (mut runner, array) = (Program::compile_with(graph, gpu.options())?.runner(), gpu.upload(&x)?);
    let midway = RunOptions { on_cycle: Some(&mut |_| gpu.close()), ..RunOptions::default() };
    let errors =
        [runner.run_with([("x", &x)], midway).err(), runner.run([("x", &x)]).err(), array.map().err()];
    for error in errors.map(|error| error.unwrap().to_string()) {
        assert!(error.contains("is lost: it was closed"), "{error}");
    }
    Ok(())
}

#[test]
fn the_pipeline_cache_is_restored_unless_it_is_stale_or_damaged() -> Test {
    let root = tempfile::tempdir()?;
    let folder = root.path().join("new");
    let use_once = || -> Result<CacheState, Error> {
        let gpu = Gpu::open_with(GpuOptions { cache_folder: Some(folder.clone()), ..uncached() })?;
        Program::compile_with(doubling(1), gpu.options())?.runner().run([("x", &small(&[4]))])?;
        Ok(gpu.cache_state())
    };
    if !GPU.to_string().ends_with("(vulkan)") {
        assert_eq!(use_once()?, CacheState::Off);
        return Ok(());
    }
    assert_eq!([use_once()?, use_once()?], [CacheState::New, CacheState::Restored]);
    let path = fs::read_dir(&folder)?.next().unwrap()?.path();
    let sound = fs::read(&path)?;
    let changed = |at: usize| [&sound[..at], &[sound[at] ^ 1], &sound[at + 1..]].concat();
    for spoilt in
        [changed("nd4r ".len()), changed(sound.len() - 1), sound[..sound.len() - 1].to_vec(), Vec::new()]
    {
        fs::write(&path, spoilt)?;
        assert_eq!([use_once()?, use_once()?], [CacheState::Rebuilt, CacheState::Restored]);
    }
    let gpu = Gpu::open_with(GpuOptions { cache_folder: Some(path), ..uncached() })?;
    Program::compile_with(doubling(1), gpu.options())?.runner().run([("x", &small(&[4]))])?;
    assert!(gpu.save_cache().unwrap_err().to_string().contains("cannot save the pipeline cache"));
    Ok(())
}
