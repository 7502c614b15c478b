//! Answers each line of `load PATH`, `save PATH` or `map PATH` with the seconds that it took, so that a script
//! can time another library in turns with this one. `save` writes the file's array beside it.

use std::{error::Error, io, path::Path, time::Instant};

fn main() -> Result<(), Box<dyn Error>> {
    for line in io::stdin().lines() {
        let line = line?;
        let (job, path) = line.split_once(' ').ok_or("expected a job and a path")?;
        let to_save = (job == "save").then(|| nd4r_io::load(path)).transpose()?;
        let start = Instant::now();
        match (job, &to_save) {
            (_, Some(array)) => nd4r_io::save(Path::new(path).with_extension("copy.npy"), array)?,
            ("load", _) => drop(nd4r_io::load(path)?),
            #[expect(unsafe_code, reason = "mapping is what is timed")]
            // SAFETY: the script that owns the file waits for the answer.
            ("map", _) => drop(unsafe { nd4r_io::npy::map(path) }?),
            _ => return Err(format!("expected load, save or map, found {job:?}").into()),
        }
        println!("{}", start.elapsed().as_secs_f64());
    }
    Ok(())
}
