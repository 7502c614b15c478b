//! Makes the calls that `xtask/python/numpy_cases.py` and `numpy_sweep.py` ask for, so that they can compare
//! the answers and the times with NumPy's.
//!
//! Requests come on standard input and replies go to standard output. Each is a line of JSON, followed by the
//! memory of the arrays that it mentions.

mod arguments;
mod table;

use std::{
    error::Error,
    hint::black_box,
    io::{self, BufRead, BufWriter, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    time::Instant,
};

use arguments::{Argument, Sent};
use nd4r::{Array, array::Result};
use serde::Deserialize;
use serde_json::{Value, json};
use table::Call;

#[derive(Deserialize)]
struct Request {
    name: String,
    arguments: Vec<Sent>,
    /// How long to time the call for. Without it, the reply has the results.
    seconds: Option<f64>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let (mut input, mut output) = (io::stdin().lock(), BufWriter::new(io::stdout().lock()));
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        let Request { name, arguments, seconds } = serde_json::from_str(&std::mem::take(&mut line))?;
        let mut arguments: Vec<_> =
            arguments.into_iter().map(|sent| sent.receive(&mut input)).collect::<Result<_, _>>()?;
        let (reply, arrays) = match catch_unwind(AssertUnwindSafe(|| answer(&name, &mut arguments, seconds)))
        {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => (json!({ "error": error.to_string() }), Vec::new()),
            Err(_) => (json!({ "panic": true }), Vec::new()),
        };
        writeln!(output, "{reply}")?;
        for array in arrays {
            output.write_all(array.to_contiguous()?.bytes())?;
        }
        output.flush()?;
    }
    Ok(())
}

fn answer(name: &str, arguments: &mut [Argument], seconds: Option<f64>) -> Result<(Value, Vec<Array>)> {
    let Some(mut call) = table::call(name, arguments) else {
        return Ok((json!({ "unknown": true }), Vec::new()));
    };
    if let Some(seconds) = seconds {
        return Ok((json!({ "seconds": best_time(&mut call, seconds)? }), Vec::new()));
    }
    let arrays = call()?;
    let forms: Vec<_> = arrays.iter().map(|array| json!([array.dtype().name(), array.shape()])).collect();
    Ok((json!({ "arrays": forms }), arrays))
}

/// The seconds per call in the fastest of several batches, which grow until the clock's own cost is lost in
/// them. `numpy_sweep.py` times NumPy in the same way.
fn best_time(call: &mut Call<'_>, seconds: f64) -> Result<f64> {
    let (mut best, mut spent, mut batch, mut batches) = (f64::INFINITY, 0.0, 1, 0);
    while spent < seconds || batches < 2 {
        let start = Instant::now();
        (0..batch).try_for_each(|_| call().map(|arrays| drop(black_box(arrays))))?;
        let time = start.elapsed().as_secs_f64();
        (best, spent, batches) = (best.min(time / f64::from(batch)), spent + time, batches + 1);
        batch *= if time < seconds / 16.0 { 2 } else { 1 };
    }
    Ok(best)
}
