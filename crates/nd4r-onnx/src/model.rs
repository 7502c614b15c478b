//! A model as its file holds it.

use std::{
    collections::{BTreeSet, HashSet},
    fmt,
    fs::File,
    io::{BufRead, BufReader},
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use nd4r_graph::Graph;
use nd4r_ops::Registry;

use crate::{
    Error, Result, Summary,
    error::malformed,
    import, proto,
    reader::{Weight, not_onnx, read_model},
};

/// The versions of the default operator set that can be imported.
pub const OPSETS: RangeInclusive<i64> = 7..=29;

/// An ONNX model that has been read but not yet imported.
pub struct Model {
    pub(crate) header: proto::Model,
    pub(crate) graph: proto::Graph,
    pub(crate) weights: Vec<Weight>,
    pub(crate) path: Option<PathBuf>,
    pub(crate) registry: Registry,
}

impl Model {
    /// Reads a file. External data is read from beside it by [`into_graph`](Self::into_graph).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let file = File::open(path)?;
            match file.metadata()? {
                metadata if metadata.is_file() => Self::read(BufReader::new(file), metadata.len()),
                _ => Err(not_onnx("it is not a regular file")),
            }
        };
        Ok(Self { path: Some(path.to_owned()), ..read().map_err(|error| error.in_file(path))? })
    }

    /// Reads a model that is in memory. It cannot have external data.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::read(bytes, bytes.len() as u64)
    }

    fn read(source: impl BufRead, len: u64) -> Result<Self> {
        let (mut header, weights) = read_model(source, len)?;
        let graph = header
            .graph
            .take()
            .ok_or_else(|| not_onnx(if len == 0 { "it is empty" } else { "it has no graph" }))?;
        if header.opset_import.is_empty() {
            return Err(Error::Format(
                "truncated, or not an ONNX model: it names no operator set".to_owned(),
            ));
        }
        Ok(Self { header, graph, weights, path: None, registry: Registry::default() })
    }

    /// Lets nodes outside the default domain name the ops of `registry`. Their attributes become the op's
    /// serde fields.
    pub fn with_ops(self, registry: Registry) -> Self {
        Self { registry, ..self }
    }

    /// The inputs that have an initialiser. Each is a constant, and is folded and packed like any other weight,
    /// unless it is named to [`overriding`](Self::overriding).
    pub fn overridable_inputs(&self) -> Vec<&str> {
        let initialised = self.initialised();
        self.graph
            .input
            .iter()
            .map(|input| input.name.as_str())
            .filter(|name| initialised.contains(name))
            .collect()
    }

    /// Drops the initialisers of these inputs, so that each run gives their values.
    pub fn overriding(mut self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let names: BTreeSet<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let known: HashSet<_> = self.overridable_inputs().into_iter().collect();
        if let Some(name) = names.iter().find(|name| !known.contains(name.as_str())) {
            return Err(Error::Graph(malformed!("no input that has an initialiser is named {name:?}")));
        }
        self.weights.retain(|weight| !names.contains(&weight.0.name));
        self.graph.sparse_initializer.retain(|sparse| !names.contains(sparse.name()));
        Ok(self)
    }

    /// The files beside the model in which its initialisers say that their data lies.
    pub fn external_files(&self) -> Vec<PathBuf> {
        let Some(folder) = self.path.as_deref().and_then(Path::parent) else { return Vec::new() };
        let entries = self.weights.iter().flat_map(|weight| &weight.0.external_data);
        let locations = entries.filter(|entry| entry.key == "location").map(|entry| &entry.value);
        BTreeSet::from_iter(locations).into_iter().map(|location| folder.join(location)).collect()
    }

    /// What the model holds, and all of it that is not supported.
    pub fn summary(&self) -> Summary {
        Summary::of(self)
    }

    /// Imports the model. If it uses anything unsupported, the error lists it all.
    pub fn into_graph(self) -> Result<Graph> {
        let (unsupported, path) = (self.summary().unsupported, self.path.clone());
        let graph = if unsupported.is_empty() {
            import::import(self).map_err(Error::Graph)
        } else {
            Err(Error::Unsupported(unsupported))
        };
        graph.map_err(|error| if let Some(path) = path { error.in_file(&path) } else { error })
    }

    /// The graph's inputs, less those that an initialiser supplies.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &proto::ValueInfo> {
        let initialised = self.initialised();
        self.graph.input.iter().filter(move |input| !initialised.contains(input.name.as_str()))
    }

    fn initialised(&self) -> HashSet<&str> {
        self.weights.iter().map(|weight| weight.0.name.as_str()).chain(self.graph.initialised()).collect()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Model").field("path", &self.path).finish_non_exhaustive()
    }
}
