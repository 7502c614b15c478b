//! Where a program came from. Compiling frees the original weights, so saving and pickling read them again.

use std::{
    io::Cursor,
    path::{self, Path, PathBuf},
};

use nd4r::{Options, Program, ProgramFile, Result, graph::Graph};
use pyo3::pybacked::PyBackedBytes;

pub enum Source {
    Bytes(PyBackedBytes),
    /// The checksum tells whether the file, with its external data, still holds the same model.
    File {
        path: PathBuf,
        checksum: u32,
    },
}

impl Source {
    pub fn load_bytes(bytes: PyBackedBytes, options: Options) -> Result<(Program, Self)> {
        Ok((nd4r::load_program_from_bytes(&bytes, options)?, Self::Bytes(bytes)))
    }

    pub fn load_file(path: &Path, options: Options) -> Result<(Program, Self)> {
        let (checksum, program) = if nd4r::is_program_file(path) {
            (ProgramFile::open(path)?.summary().checksum, nd4r::load_program_with(path, options)?)
        } else {
            let graph = options.budget.confine(|| nd4r::load_graph(path))?;
            (checksum_of(&graph)?, Program::compile_with(graph, options)?)
        };
        Ok((program, Self::File { path: path::absolute(path).unwrap_or_else(|_| path.into()), checksum }))
    }

    /// The graph before its rewrites, or why it is no longer to be had.
    pub fn graph(&self) -> Result<Graph, String> {
        match self {
            Self::Bytes(bytes) => from_bytes(bytes).map_err(|error| error.to_string()),
            Self::File { path, checksum } => match from_file(path).map_err(|error| error.to_string())? {
                (graph, found) if found == *checksum => Ok(graph),
                _ => Err(format!("{} has changed since it was loaded", path.display())),
            },
        }
    }
}

/// A program file is verified, here and below, since new checksums would hide any damage for good.
fn from_bytes(bytes: &[u8]) -> Result<Graph> {
    if bytes.starts_with(&ProgramFile::SIGNATURE) {
        ProgramFile::from_bytes(bytes)?.verify()?;
    }
    nd4r::load_graph_from_bytes(bytes)
}

fn from_file(path: &Path) -> Result<(Graph, u32)> {
    let graph = nd4r::load_graph(path)?;
    let checksum = if nd4r::is_program_file(path) {
        let file = ProgramFile::open(path)?;
        file.verify().map(|()| file.summary().checksum)?
    } else {
        checksum_of(&graph)?
    };
    Ok((graph, checksum))
}

fn checksum_of(graph: &Graph) -> Result<u32> {
    let ((structure, weights), mut checksum) = (graph.encode()?, crc32fast::Hasher::new());
    checksum.update(&structure);
    weights.iter().for_each(|weight| checksum.update(weight.bytes()));
    Ok(checksum.finalize())
}

/// A program file that any machine and any later release can load.
pub fn portable_file(graph: Graph) -> Result<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    ProgramFile::write(&mut file, graph, Options { rewrites: false, ..Options::default() })?;
    Ok(file.into_inner())
}

/// A program file that only this release can load, on this instruction set.
pub fn prepared_file(program: &Program) -> Result<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    ProgramFile::write_prepared(&mut file, program)?;
    Ok(file.into_inner())
}
