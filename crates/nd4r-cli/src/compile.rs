//! `nd4r compile`.

use std::{io::Write, path::PathBuf};

use clap::Args;
use nd4r::{ProgramFile, graph::Datum, memory::ByteCount};

use crate::{Result, Status, engine::Engine, inputs::Job, outputs::refuse_overwrite};

#[derive(Args)]
#[command(mut_arg("input", |input| input.help(
    "A typical input, as for `run`. Weights are packed to suit its shape, and other shapes still run"
)))]
pub struct Compile {
    #[command(flatten)]
    job: Job,
    /// The program file to write
    #[arg(short, long, value_name = "FILE.nd4r")]
    output: PathBuf,
    #[command(flatten)]
    engine: Engine,
}

impl Compile {
    pub fn execute(self, out: &mut dyn Write) -> Result<Status> {
        let options = self.engine.start()?;
        let (mut graph, mut sources) = match &self.job.model {
            Some(path) if nd4r::is_program_file(path) => {
                // New checksums would hide any damage for good.
                ProgramFile::open(path)?.verify()?;
                (nd4r::load_graph(path)?, Vec::new())
            }
            _ => (self.job.import()?, self.job.model_files().cloned().collect()),
        };
        let inputs = self.job.read_given(graph.inputs())?;
        sources.extend(inputs.files);
        refuse_overwrite(&self.output, &sources)?;
        for (name, datum) in inputs.values {
            let plain = graph.inputs().iter().any(|port| port.name == name && port.ty.is_tensor());
            if let (Datum::Tensor(array), true) = (datum, plain) {
                graph.hint_shape(&name, array.shape())?;
            }
        }
        let key = ProgramFile::key(&options);
        nd4r::save_program(&self.output, graph, options)?;
        let (path, size) = (self.output.display(), ByteCount(self.output.metadata()?.len() as usize));
        match key {
            Some(key) => writeln!(out, "{path}: {size}, prepared for {key}")?,
            None => writeln!(out, "{path}: {size}, with only the portable part")?,
        }
        Ok(Status::Success)
    }
}
