//! `nd4r inspect`.

mod file;
mod program;
mod values;

use std::{
    fs::File,
    io::{Read, Write},
    path::PathBuf,
};

use clap::{Args, ValueEnum};
use nd4r::{io::Format, ops::Context};
pub use values::statistics;

use crate::{Result, Status, files::Reading, inputs::is_protobuf};

#[derive(Args)]
pub struct Inspect {
    /// A model, a program file, a file of arrays or a picture
    file: PathBuf,
    /// Print a model's graph in place of the summary
    #[arg(long, value_enum, value_name = "FORM")]
    graph: Option<Form>,
    /// Print the graph as it is after the rewrites
    #[arg(long, requires = "graph")]
    optimized: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, ValueEnum)]
enum Form {
    Text,
    /// For Graphviz
    Dot,
}

impl Inspect {
    pub fn execute(self, out: &mut dyn Write) -> Result<Status> {
        match self.graph {
            Some(form) => {
                let mut graph = nd4r::load_graph(&self.file)?;
                if self.optimized {
                    graph.optimize(Context::shared());
                }
                match form {
                    Form::Text => write!(out, "{graph}")?,
                    Form::Dot => write!(out, "{}", graph.dot())?,
                }
            }
            None if nd4r::is_program_file(&self.file) => program::describe(out, &self.file)?,
            None if self.holds_arrays()? => file::describe(out, self.reading.open(&self.file)?)?,
            None => self.describe_model(out)?,
        }
        Ok(Status::Success)
    }

    /// ONNX has no signature, so a model is what is left. The extension makes for the better message about a
    /// damaged file.
    fn holds_arrays(&self) -> Result<bool> {
        if is_protobuf(&self.file) || self.reading.is_raw(&self.file) {
            return Ok(true);
        }
        let mut start = Vec::new();
        let read = File::open(&self.file)
            .and_then(|file| file.take(Format::SIGNATURE_LEN as u64).read_to_end(&mut start));
        read.map_err(|error| format!("{}: {error}", self.file.display()))?;
        Ok(Format::detect(&start).or(Format::from_extension(&self.file)).is_some())
    }

    /// Importing the model shows what its operators' names do not: attributes, types and cycles.
    fn describe_model(&self, out: &mut dyn Write) -> Result<()> {
        let model = nd4r::open_model(&self.file)?;
        let summary = model.summary();
        write!(out, "{summary}")?;
        if summary.unsupported.is_empty() {
            model.into_graph()?;
            writeln!(out, "unsupported  nothing")?;
        }
        Ok(())
    }
}

/// `nd4r operators`.
pub fn list_operators(out: &mut dyn Write) -> Result<Status> {
    writeln!(out, "{}", nd4r::onnx::supported_operators().join("\n"))?;
    Ok(Status::Success)
}
