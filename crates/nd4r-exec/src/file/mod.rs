//! Program files: a graph as it was built, for every release, and as it was compiled, for a fast start.

mod error;
mod format;
mod read;
mod source;
mod write;

use std::{
    env, fmt,
    fs::{self, File},
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use error::Result;
pub use error::{FileCause, FileError};
use format::Index;
use nd4r_graph::Graph;
use nd4r_memory::Storage;
use nd4r_ops::{Cpu, Registry};
use read::{Placement, Reader};
use source::Source;

use crate::{Options, Program};

/// An open `.nd4r` file, whose structure and lengths have been checked.
///
/// Its *portable* part is the graph before rewrites, which every later release reads. Its *prepared* part is
/// the compiled graph with packed weights, which serves one build of the engine on one instruction set.
///
/// ```
/// use std::io::Cursor;
///
/// use nd4r_array::{Array, DType, prelude::*};
/// use nd4r_exec::{Options, ProgramFile};
/// use nd4r_graph::Builder;
///
/// let builder = Builder::new();
/// let doubled = builder.input("x", DType::I32, [2])?.try_mul(2)?;
/// let mut bytes = Cursor::new(Vec::new());
/// ProgramFile::write(&mut bytes, builder.finish([("y", doubled)])?, Options::default())?;
///
/// let program = ProgramFile::from_bytes(bytes.get_ref())?.load(Options::default())?;
/// let outputs = program.runner().run([("x", &Array::from_vec(vec![1, 2], &[2])?)])?;
/// assert_eq!(outputs["y"].as_slice::<i32>()?, [2, 4]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ProgramFile<'a> {
    reader: Reader<'a>,
    path: Option<PathBuf>,
    registry: Registry,
}

/// What the index of a [`ProgramFile`] says.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileSummary {
    /// The version of the format.
    pub version: u32,
    /// The length of the file.
    pub bytes: u64,
    /// The checksum of the index, which holds those of all else. It tells one file's contents from another's.
    pub checksum: u32,
    /// The size of the portable part's weights.
    pub portable_bytes: usize,
    /// The size of the prepared part's weights. Those that needed no packing are stored once for both parts.
    pub prepared_bytes: usize,
    /// The [key](ProgramFile::key) of the prepared part, if there is one.
    pub key: Option<String>,
}

impl<'a> ProgramFile<'a> {
    /// The bytes that every program file starts with.
    pub const SIGNATURE: [u8; 8] = format::SIGNATURE;

    /// Compiles `graph` into a program file, and gives the program too. Without rewrites the file has only the
    /// portable part. Each weight is freed once it is packed, unless a clone of the graph holds it.
    pub fn write(
        mut output: impl Write + Seek,
        graph: Graph,
        options: Options,
    ) -> Result<Program, FileError> {
        Ok(write::write(&mut output, graph, options)?)
    }

    /// Writes a program whose graph is no longer to be had. The file has no portable part, and so loads only where
    /// its [key](Self::key) is the same.
    pub fn write_prepared(mut output: impl Write + Seek, program: &Program) -> Result<(), FileError> {
        Ok(write::write_prepared(&mut output, program)?)
    }

    /// Opens a file. What is loaded from it is a copy, which does not depend on the file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        // Opening a pipe would wait for a writer.
        let file = fs::metadata(path).and_then(|metadata| match metadata.is_file() {
            true => File::open(path),
            false => Err(io::Error::other("not a regular file")),
        });
        let opened = file.map_err(FileCause::Io).and_then(|file| Self::new(Source::File(file)));
        let path = Some(path.to_owned());
        match opened {
            Ok(file) => Ok(Self { path, ..file }),
            Err(cause) => Err(FileError { path, cause }),
        }
    }

    /// Opens a file that is in memory. What is loaded from it is a copy.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self, FileError> {
        Ok(Self::new(Source::Borrowed(bytes))?)
    }

    /// Adopts a file that is in memory or mapped. If that starts on a multiple of 64 bytes, as buffers and
    /// mappings do, programs use the weights where they lie and keep the storage alive.
    pub fn from_storage(storage: impl Into<Storage>) -> Result<Self, FileError> {
        Ok(Self::new(Source::Adopted(Arc::new(storage.into())))?)
    }

    fn new(source: Source<'a>) -> Result<Self> {
        Ok(Self { reader: Reader::new(source)?, path: None, registry: Registry::standard() })
    }

    /// Looks ops up in `registry`, in place of [`Registry::standard`]. Add your own to that one.
    pub fn with_ops(self, registry: Registry) -> Self {
        Self { registry, ..self }
    }

    /// Loads the prepared part, if it has the [key](Self::key) of these options. If not, or if it needs more
    /// memory than is allowed or a packed op that is not registered, compiles the portable part.
    pub fn load(&self, options: Options) -> Result<Program, FileError> {
        options.budget.clone().confine(|| self.load_best_part(options))
    }

    fn load_best_part(&self, options: Options) -> Result<Program, FileError> {
        let Self { reader, registry, .. } = self;
        let wanted = Self::key(&options);
        // Weights that packing has enlarged must leave as much room again as they gained, or no run might fit.
        let FileSummary { portable_bytes, prepared_bytes, .. } = self.summary();
        let gained = prepared_bytes.saturating_sub(portable_bytes);
        let needed = prepared_bytes.saturating_add(gained);
        let suits =
            |key| Some(key) == wanted.as_ref() && (gained == 0 || nd4r_memory::budget::check(needed).is_ok());
        if let Some(prepared) = reader.index.prepared.as_ref().filter(|it| suits(&it.key)) {
            match reader.graph(&prepared.part, Placement::Together, registry, &options.cpu) {
                Ok(graph) => return self.compile(graph, Options { rewrites: false, ..options }),
                // If the portable part has the same fault, it is reported from there.
                Err(FileCause::Program(_)) if self.only_prepared().is_none() => {}
                Err(cause) => return Err(self.locate(cause)),
            }
        }
        self.compile(self.portable(&options.cpu)?, options)
    }

    /// The portable part: the graph as it was before any rewrite.
    pub fn graph(&self) -> Result<Graph, FileError> {
        self.portable(Cpu::shared())
    }

    /// Reads the whole file, and checks the weights of both parts against their checksums. Loading checks only
    /// constants of up to 64 KiB.
    pub fn verify(&self) -> Result<(), FileError> {
        let mut sections = 0..self.reader.index.sections.len();
        sections.try_for_each(|section| self.reader.verify(section)).map_err(|cause| self.locate(cause))
    }

    /// What the index says.
    pub fn summary(&self) -> FileSummary {
        let Reader { header, index, .. } = &self.reader;
        FileSummary {
            version: header.version,
            bytes: header.index().end,
            checksum: header.index_checksum,
            portable_bytes: self.reader.weight_bytes(&index.portable),
            prepared_bytes: index.prepared.as_ref().map_or(0, |it| self.reader.weight_bytes(&it.part)),
            key: index.prepared.as_ref().map(|it| it.key.clone()),
        }
    }

    /// What a prepared part must have been made by, to serve these options: the engine's version, a fingerprint
    /// of its sources, and the instruction set. `None` if the options prepare nothing, or do so for a device.
    pub fn key(options: &Options) -> Option<String> {
        let prepares = options.rewrites && !options.check_finite && options.device.is_none();
        prepares.then(|| Self::key_for(&options.cpu))
    }

    fn key_for(cpu: &Cpu) -> String {
        let engine = concat!("nd4r ", env!("CARGO_PKG_VERSION"), "+", env!("ND4R_FINGERPRINT"));
        format!("{engine} {} {}", env::consts::ARCH, cpu.isa())
    }

    /// The key, if there is no portable part.
    fn only_prepared(&self) -> Option<&str> {
        let Index { portable, prepared, .. } = &self.reader.index;
        prepared.as_ref().filter(|it| it.part.graph == portable.graph).map(|it| &*it.key)
    }

    fn portable(&self, cpu: &Cpu) -> Result<Graph, FileError> {
        if let Some(key) = self.only_prepared() {
            return Err(self.locate(FileCause::OnlyPrepared(key.to_owned())));
        }
        let graph = self.reader.graph(&self.reader.index.portable, Placement::Apart, &self.registry, cpu);
        graph.map_err(|cause| self.locate(cause))
    }

    fn compile(&self, graph: Graph, options: Options) -> Result<Program, FileError> {
        Program::compile_with(graph, options).map_err(|error| self.locate(error.into()))
    }

    fn locate(&self, cause: FileCause) -> FileError {
        FileError { path: self.path.clone(), cause }
    }
}

impl fmt::Debug for ProgramFile<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ProgramFile").field("path", &self.path).finish_non_exhaustive()
    }
}
