//! Program files.

mod damage;
mod evolution;
mod sample;

use std::{fs, io::Cursor, sync::LazyLock};

use nd4r_array::{Array, DType, Tolerance, prelude::*};
use nd4r_exec::{Options, Program, ProgramFile};
use nd4r_graph::{Builder, Dim, Graph, Type};
use nd4r_memory::{Budget, Buffer, Storage};
use nd4r_ops::{Cpu, Registry, window::Window};

use crate::{
    cases::stages::Shrink,
    harness::{agree, run},
    support::{Test, int},
};

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry::standard().register::<Shrink>().clone());

/// The program that a file of `graph` loads as. Its portable and its prepared graph must both come back as
/// they were, since a load would pass over a prepared one that does not.
pub fn through_a_file(graph: &Graph, options: Options) -> Result<Program, Box<dyn std::error::Error>> {
    let mut bytes = Cursor::new(Vec::new());
    let compiled = ProgramFile::write(&mut bytes, graph.clone(), options.clone())?;
    for graph in [graph, compiled.graph()] {
        let (structure, constants) = graph.encode()?;
        let decoded = Graph::decode(&structure, constants.into_iter().cloned().collect(), &REGISTRY)?;
        assert_eq!(format!("{:?}", decoded.nodes()), format!("{:?}", graph.nodes()));
    }
    Ok(ProgramFile::from_bytes(bytes.get_ref())?.with_ops(REGISTRY.clone()).load(options)?)
}

fn serial() -> Options {
    Options { cpu: Cpu::serial(), ..Options::default() }
}

fn file_of(graph: Graph) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    ProgramFile::write(&mut bytes, graph, serial()).unwrap();
    bytes.into_inner()
}

/// Whole numbers, so that sums of their products are exact.
fn pattern(shape: &[usize], seed: usize) -> Array {
    let values = (0..shape.iter().product()).map(|at: usize| ((at * 7 + at / 11 + seed) % 5) as f32 - 2.0);
    Array::from_slice(&values.collect::<Vec<_>>(), shape).unwrap()
}

/// Products with square weights, which are packed.
fn layers(depth: usize, side: usize) -> Graph {
    let builder = Builder::new();
    let mut x = builder.input("x", DType::F32, [1, side]).unwrap();
    for layer in 0..depth {
        x = x.matmul(builder.constant(pattern(&[side, side], layer))).unwrap().sign().unwrap();
    }
    builder.finish([("y", x)]).unwrap()
}

fn answer(program: &Program, inputs: &[Array]) -> Vec<Array> {
    run(&mut program.runner(), inputs).unwrap()
}

#[test]
fn lists_optionals_and_the_users_ops_survive() -> Test {
    let builder = Builder::new();
    let x = builder.input("x", DType::F32, [Dim::named("n")])?;
    let extra = builder.declare("extra", Type { optional: true, ..DType::F32.into() }, None)?;
    let [list, _] = builder.repeat(
        "grow",
        2,
        [builder.list(DType::F32, std::slice::from_ref(&x))?, x],
        |_, [list, x]| {
            let next = builder.apply(Shrink { by: 1.0 }, &[&x])?;
            Ok([list.list_append(&next)?, next])
        },
    )?;
    let outputs = [("all", list.list_concat(0)?), ("len", list.list_len()?), ("has", extra.is_present()?)];
    let bytes = file_of(builder.finish(outputs)?);

    let refusal = ProgramFile::from_bytes(&bytes)?.load(serial()).unwrap_err().to_string();
    assert!(refusal.contains("no op is registered as \"Shrink\""), "{refusal}");
    let program = ProgramFile::from_bytes(&bytes)?.with_ops(REGISTRY.clone()).load(serial())?;
    let outputs = program.runner().run([("x", &Array::from([3.0f32, -1.5]))])?;
    assert_eq!(outputs["all"], Array::from([3.0f32, -1.5, 2.0, -0.5, 1.0, 0.0]));
    assert_eq!((&outputs["len"], outputs["has"].item::<bool>()?), (&int(3), false));
    assert_eq!(program.inputs()[0].to_string(), "x: float32[n]");
    Ok(())
}

#[test]
fn constants_keep_their_values_in_any_layout_and_type() -> Test {
    let (base, builder) = (pattern(&[4, 6], 0), Builder::new());
    let constants = [
        base.transpose()?,
        base.flip(1)?,
        pattern(&[6], 1).broadcast_to([3, 6])?,
        pattern(&[0, 3], 0),
        Array::from([f64::NAN, f64::NEG_INFINITY]),
        Array::from([u64::MAX]),
        base,
    ];
    let typed = DType::ALL.into_iter().chain(DType::CODED).map(|dtype| Array::from([1u8]).to_dtype(dtype));
    let constants = [constants.to_vec(), typed.collect::<Result<_, _>>()?].concat();
    let outputs = constants.iter().enumerate().map(|(at, it)| (at.to_string(), builder.constant(it.clone())));
    let outputs: Vec<_> = outputs.collect();
    let program = through_a_file(&builder.finish(outputs)?, serial())?;
    Ok(agree(&answer(&program, &[]), &constants, Tolerance::EXACT)?)
}

#[test]
fn a_weight_that_is_not_packed_is_stored_once() -> Test {
    let builder = Builder::new();
    let rows = builder.constant(pattern(&[1000, 25], 0)).take(builder.input("at", DType::I64, [2])?, 0)?;
    let summary = ProgramFile::from_bytes(&file_of(builder.finish([("rows", rows)])?))?.summary();
    assert_eq!((summary.portable_bytes, summary.prepared_bytes), (100_000, 100_000));
    assert!(summary.bytes < 102_000, "{summary:?}");
    Ok(())
}

#[test]
fn weights_are_never_held_twice() -> Test {
    const WEIGHTS: usize = 16 * 128 * 128 * 4;
    let peak = |work: &mut dyn FnMut()| {
        let budget = Budget::new(usize::MAX);
        budget.enter(work);
        budget.peak()
    };
    let mut bytes = Vec::new();
    let writing = peak(&mut || bytes = file_of(layers(16, 128)));
    let file = ProgramFile::from_bytes(&bytes)?;
    let loading = peak(&mut || drop(file.load(serial()).unwrap()));
    let rebuilding = peak(&mut || drop(Program::compile_with(file.graph().unwrap(), serial()).unwrap()));
    for peak in [writing, loading, rebuilding] {
        assert!((WEIGHTS..WEIGHTS * 9 / 8).contains(&peak), "{writing}, {loading}, {rebuilding}");
    }
    let refusal = file.load(Options { budget: Budget::new(WEIGHTS / 2), ..serial() }).unwrap_err();
    assert!(refusal.to_string().contains("out of memory"), "{refusal}");
    Ok(())
}

#[test]
fn nothing_depends_on_the_file_after_a_load() -> Test {
    let (folder, x) = (tempfile::tempdir()?, [pattern(&[1, 800], 3)]);
    let (path, bytes) = (folder.path().join("net.nd4r"), file_of(layers(2, 800)));
    fs::write(&path, &bytes)?;
    let file = ProgramFile::open(&path)?;
    let program = file.load(Options { cpu: Cpu::new(3)?, ..serial() })?;
    let expected = x[0].matmul(pattern(&[800, 800], 0))?.sign()?.matmul(pattern(&[800, 800], 1))?.sign()?;
    for contents in [vec![0xff; bytes.len()], Vec::new()] {
        fs::write(&path, contents)?;
        assert_eq!(answer(&program, &x), std::slice::from_ref(&expected));
        assert!(file.load(serial()).unwrap_err().to_string().contains("net.nd4r: "));
    }
    Ok(())
}

#[test]
fn adopted_storage_is_used_where_it_lies() -> Test {
    let (bytes, x) = (file_of(layers(1, 64)), [pattern(&[1, 64], 3)]);
    let mut buffer = Buffer::zeroed(bytes.len())?;
    buffer.copy_from_slice(&bytes);
    let span = buffer.as_ptr_range();
    let adopted = ProgramFile::from_storage(buffer)?.load(serial())?;
    assert!(adopted.graph().constants().all(|array| span.contains(&array.bytes().as_ptr())));
    let unaligned = ProgramFile::from_storage(Storage::Foreign(Box::new(bytes)))?.load(serial())?;
    let expected = [x[0].matmul(pattern(&[64, 64], 0))?.sign()?];
    assert_eq!([answer(&adopted, &x), answer(&unaligned, &x)], [expected.clone(), expected]);
    Ok(())
}

#[test]
fn shape_hints_steer_the_packing_of_both_parts() -> Test {
    let labels = |side: usize| -> Result<_, Box<dyn std::error::Error>> {
        let builder = Builder::new();
        let x = builder.input("x", DType::F32, [1.into(), 64.into(), Dim::named("h"), Dim::named("w")])?;
        let y = x.conv(pattern(&[64, 64, 3, 3], 0), Window::new(&[1, 1], &[1, 1]))?;
        let mut graph = builder.finish([("y", y)])?;
        assert!(graph.hint_shape("x", &[1, 3, side, side]).is_err() && graph.hint_shape("z", &[]).is_err());
        graph.hint_shape("x", &[1, 64, side, side])?;
        let bytes = file_of(graph);
        let file = ProgramFile::from_bytes(&bytes)?;
        let programs = [file.load(serial())?, Program::compile_with(file.graph()?, serial())?];
        Ok(programs.map(|program| program.graph().nodes()[0].label()))
    };
    assert_eq!([labels(1)?, labels(56)?], [["Conv"; 2], ["WinogradConv"; 2]]);
    Ok(())
}

#[test]
fn a_compiled_graph_is_not_saved_as_portable() -> Test {
    let compiled = Program::compile(layers(1, 8))?.graph().clone();
    let refusal = ProgramFile::write(Cursor::new(Vec::new()), compiled, serial()).unwrap_err();
    assert!(refusal.to_string().contains("not portable"), "{refusal}");
    Ok(())
}

#[test]
fn a_file_without_a_portable_part_serves_only_its_own_key() -> Test {
    let (program, mut bytes) = (Program::compile_with(layers(2, 64), serial())?, Cursor::new(Vec::new()));
    ProgramFile::write_prepared(&mut bytes, &program)?;
    let (file, x) = (ProgramFile::from_bytes(bytes.get_ref())?, pattern(&[1, 64], 9));
    assert_eq!(file.load(serial())?.runner().run([("x", &x)])?[0], program.runner().run([("x", &x)])?[0]);

    let error = file.load(Options { rewrites: false, ..serial() }).unwrap_err().to_string();
    assert!(error.contains("no portable part") && error.ends_with(&file.summary().key.unwrap()), "{error}");
    let error = file.load(Options { budget: Budget::new(1000), ..serial() }).unwrap_err().to_string();
    assert!(error.contains("out of memory"), "{error}");
    Ok(())
}
