//! Times rten on one case, as `peer.py` times the others: `rten-peer CASE THREADS OUTPUT.npz`.

use std::{
    env, fs,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use nd4r_array::{Array, DType};
use rten::{ModelOptions, RunOptions, ThreadPool, Value};
use rten_tensor::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() {
    if let Err(error) = time(&Vec::from_iter(env::args().skip(1))) {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

/// Saves the first outputs, then runs for a second.
fn time(words: &[String]) -> Result<()> {
    let [case, threads, output] = words else {
        return Err("usage: rten-peer CASE THREADS OUTPUT.npz".into());
    };
    let (case, pool) = (Path::new(case), Arc::new(ThreadPool::with_num_threads(threads.parse()?)));
    let model = ModelOptions::with_all_ops().prepack_weights(true).load_file(case.join("model.onnx"))?;
    let mut inputs = Vec::new();
    for entry in fs::read_dir(case.join("inputs"))? {
        let file = entry?.path();
        let id = model.node_id(&file.file_stem().unwrap_or_default().to_string_lossy())?;
        inputs.push((id, to_rten(&nd4r_io::load(&file)?)?));
    }
    let run = || {
        let views = inputs.iter().map(|(id, value)| (*id, value.as_view().into())).collect();
        model.run(views, model.output_ids(), Some(RunOptions::default().with_thread_pool(Some(pool.clone()))))
    };

    let outputs = run()?.into_iter().map(from_rten).collect::<Result<Vec<_>>>()?;
    let names = Vec::from_iter((0..outputs.len()).map(|index| format!("arr_{index}")));
    nd4r_io::save_all(
        output,
        &Vec::from_iter(names.iter().zip(&outputs).map(|(name, it)| (&name[..], &**it))),
    )?;

    let (first, mut times) = (Instant::now(), Vec::new());
    while times.len() < 5 || first.elapsed() < Duration::from_secs(1) {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed());
    }
    times.sort();
    println!("{{\"median_ms\": {}}}", times[times.len() / 2].as_secs_f64() * 1e3);
    Ok(())
}

/// rten holds all floats, and all wide integers and booleans, in 32 bits.
fn to_rten(array: &Array) -> Result<Value> {
    Ok(match array.dtype() {
        DType::F32 | DType::F64 => Value::from_shape(array.shape(), array.to_vec::<f32>()?)?,
        _ => Value::from_shape(array.shape(), array.to_vec::<i32>()?)?,
    })
}

fn from_rten(value: Value) -> Result<Array> {
    Ok(match value {
        Value::FloatTensor(tensor) => Array::from_vec(tensor.to_vec(), tensor.shape())?,
        Value::Int32Tensor(tensor) => Array::from_vec(tensor.to_vec(), tensor.shape())?,
        other => return Err(format!("an output has the type {}", other.dtype()).into()),
    })
}
