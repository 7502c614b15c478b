//! Reads the files that `-i` names into a model's inputs.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use clap::Args;
use clap_lex::OsStrExt;
use nd4r::{
    Array, Dim, Program,
    graph::{Datum, Graph, Port},
    io::Archive,
    prelude::Preprocess,
};

use crate::{Result, demo, engine::Engine, files};

/// A model and its inputs.
#[derive(Args)]
pub struct Job {
    /// An ONNX model or a program file [default: the built-in digit classifier]
    pub model: Option<PathBuf>,
    /// An input: NPY, NPZ, safetensors, an ONNX .pb or a picture. The name may be left out for a model with
    /// one input, and for an archive whose members are named after the inputs
    #[arg(short, long, value_name = "NAME=FILE")]
    input: Vec<OsString>,
    /// Fit pictures to their inputs: imagenet, imagenet-v2, clip, caffe, yolo, signed, unit or raw, with any
    /// changes, as in imagenet,bgr or unit,mean=0.5,std=0.25
    #[arg(long, value_name = "PRESET")]
    pub preprocess: Option<Preprocess>,
    #[arg(skip)]
    imported: OnceLock<Imported>,
}

/// What only the import of an ONNX model can tell.
struct Imported {
    external_files: Vec<PathBuf>,
    /// The inputs that kept their initialisers.
    constants: Vec<String>,
}

/// What follows `-i`: the input, if it is named, and the path.
pub type Argument<'a> = (Option<&'a Port>, &'a Path);

#[derive(Clone, Default)]
pub struct Inputs {
    pub values: Vec<(String, Datum)>,
    pub files: Vec<PathBuf>,
}

impl Inputs {
    /// Fails if one of `ports` has no value and needs one.
    pub fn complete(self, ports: &[Port]) -> Result<Self> {
        let given = |port: &&Port| port.ty.optional || self.values.iter().any(|value| value.0 == port.name);
        match ports.iter().filter(|port| !given(port)).map(Port::to_string).collect::<Vec<_>>() {
            missing if missing.is_empty() => Ok(self),
            missing => {
                Err(format!("missing input {}; give each with -i NAME=FILE", missing.join(" and ")).into())
            }
        }
    }
}

impl Job {
    /// Loads the model, or the built-in one.
    pub fn load(&self, engine: &Engine) -> Result<Program> {
        let options = engine.start()?;
        if let Some(path) = self.model.as_ref().filter(|path| nd4r::is_program_file(path)) {
            return Ok(nd4r::load_program_with(path, options)?);
        }
        let _span = tracing::info_span!("load").entered();
        Ok(Program::compile_with(self.import()?, options)?)
    }

    /// Imports an ONNX model, without the initialisers of the inputs that `-i` gives.
    pub fn import(&self) -> Result<Graph> {
        let model = self.model.as_ref().map_or_else(demo::model, |path| Ok(nd4r::open_model(path)?))?;
        let (mut constants, mut given) = (model.overridable_inputs(), Vec::new());
        for argument in &self.input {
            if constants.is_empty() {
                break;
            }
            // The first file speaks for a folder. What cannot be opened is reported when the inputs are read.
            let paths = files::list(argument.as_ref()).unwrap_or_else(|_| vec![argument.into()]);
            let first = paths.iter().filter(|path| path.is_file()).find_map(|path| Archive::open(path).ok());
            let names = first.as_ref().map_or(&[][..], members);
            let gives = |name: &mut &str| {
                argument.starts_with(&format!("{name}=")) || names.iter().any(|it| it == name)
            };
            given.extend(constants.extract_if(.., gives).map(str::to_owned));
        }
        let constants = constants.into_iter().map(str::to_owned).collect();
        self.imported.get_or_init(|| Imported { external_files: model.external_files(), constants });
        Ok(model.overriding(given)?.into_graph()?)
    }

    /// The model's file and, once it is imported, those of its external data.
    pub fn model_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.model.iter().chain(self.imported.get().into_iter().flat_map(|it| &it.external_files))
    }

    /// Fails if one is missing.
    pub fn read_inputs(&self, ports: &[Port]) -> Result<Inputs> {
        self.read_given(ports)?.complete(ports)
    }

    /// The inputs that `-i` names.
    pub fn read_given(&self, ports: &[Port]) -> Result<Inputs> {
        match self.read_all_but_folder(ports)? {
            (inputs, None) => Ok(inputs),
            (_, Some((_, path))) => {
                Err(format!("{}: only `run` takes a folder; give a file", path.display()).into())
            }
        }
    }

    /// The inputs that `-i` names as files, and the one that it names as a folder.
    pub fn read_all_but_folder<'a>(&'a self, ports: &'a [Port]) -> Result<(Inputs, Option<Argument<'a>>)> {
        let mut folder = None;
        let mut inputs = Inputs::default();
        if self.model.is_none() && self.input.is_empty() {
            inputs.values.push((ports[0].name.clone(), self.fit(demo::picture()?, true, &ports[0], ports)?));
        }
        for argument in &self.input {
            let (port, path) = split(argument, ports)?;
            if !path.is_dir() {
                self.read_into(&mut inputs, path, port, ports)?;
            } else if folder.replace((port, path)).is_some() {
                return Err("only one input may be a folder; for several that vary, put an archive for each run in it".into());
            }
        }
        Ok((inputs, folder))
    }

    /// Adds what a file holds for `port`, or else for those of `ports` that it names.
    pub fn read_into(
        &self,
        inputs: &mut Inputs,
        path: &Path,
        port: Option<&Port>,
        ports: &[Port],
    ) -> Result<()> {
        let constants = self.imported.get().filter(|_| port.is_none()).map_or(&[][..], |it| &it.constants);
        for (port, array, is_picture) in read(path, port, ports, constants)? {
            let datum = match array {
                Datum::Tensor(array) => self
                    .fit(array, is_picture, port, ports)
                    .map_err(|error| format!("{}: {error}", path.display()))?,
                other => other,
            };
            inputs.values.push((port.name.clone(), datum));
        }
        inputs.files.push(path.to_owned());
        Ok(())
    }

    /// Preprocesses a picture, and an array that is a model's only input.
    fn fit(&self, array: Array, is_picture: bool, port: &Port, ports: &[Port]) -> Result<Datum> {
        let preprocess = self.preprocess.filter(|_| is_picture || ports.len() == 1);
        let Some(preprocess) =
            preprocess.or((self.model.is_none() && is_picture).then_some(demo::PREPROCESS))
        else {
            let hint = if is_picture {
                "; to fit the picture to it, add --preprocess imagenet or another preset"
            } else {
                ""
            };
            let fits = port.ty.list || (array.dtype() == port.ty.dtype && port.admits(array.shape()));
            let (name, expected, found) =
                (&port.name, port.signature(), format!("{}{:?}", array.dtype(), array.shape()));
            return if fits {
                Ok(Datum::Tensor(array))
            } else {
                Err(format!("input {name:?} must be {expected}, but found {found}{hint}").into())
            };
        };
        let dims: Vec<_> =
            port.dims.as_ref().map_or(vec![None; 4], |dims| dims.iter().map(Dim::size).collect());
        let (input, _) = preprocess.apply(&array, dims)?;
        if !port.ty.dtype.is_float() && preprocess.range == 1.0 {
            return Err(format!("input {port} takes whole numbers, which needs --preprocess raw").into());
        }
        Ok(Datum::Tensor(input.to_dtype(port.ty.dtype)?))
    }
}

/// Both names and paths may hold `=`, so the longest name of an input that fits is taken.
fn split<'a>(argument: &'a OsStr, ports: &'a [Port]) -> Result<Argument<'a>> {
    let named =
        ports.iter().filter_map(|port| Some((port, argument.strip_prefix(&port.name)?.strip_prefix("=")?)));
    match (named.max_by_key(|(port, _)| port.name.len()), argument.split_once("=")) {
        (Some((port, path)), _) => Ok((Some(port), Path::new(path))),
        (None, Some((name, _))) if !Path::new(argument).exists() => {
            Err(format!("the model has no input named {name:?}; its inputs are {}", list(ports)).into())
        }
        (None, _) => Ok((None, Path::new(argument))),
    }
}

/// What the file holds for each input, and whether that is a picture. It may not give any of `constants`.
fn read<'a>(
    path: &Path,
    port: Option<&'a Port>,
    ports: &'a [Port],
    constants: &[String],
) -> Result<Vec<(&'a Port, Datum, bool)>> {
    let port = port.or(if let [only] = ports { Some(only) } else { None });
    let unnamed = || {
        format!(
            "{}: say which input this is, with -i NAME=FILE; the inputs are {}",
            path.display(),
            list(ports)
        )
    };
    if is_protobuf(path) {
        let port = port.ok_or_else(unnamed)?;
        return Ok(vec![(port, nd4r::onnx::load_datum(path, Some(port.ty))?, false)]);
    }
    let mut archive = Archive::open(path)?;
    if let Some(name) = members(&archive).iter().find(|name| constants.contains(name)) {
        let path = path.display();
        return Err(format!("{path}: it overrides {name:?}, so the folder's first file must too").into());
    }
    let is_member = |port: &&Port| members(&archive).contains(&port.name);
    match (port.map_or(ports, std::slice::from_ref).iter().filter(is_member).collect::<Vec<_>>(), port) {
        (members, Some(port)) if members.is_empty() => {
            Ok(vec![(port, Datum::Tensor(archive.read_only_member()?), archive.format().is_picture())])
        }
        (members, None) if members.is_empty() => Err(unnamed().into()),
        (members, _) => members
            .into_iter()
            .map(|port| Ok((port, Datum::Tensor(archive.read(&port.name)?), false)))
            .collect(),
    }
}

fn members<'a>(archive: &'a Archive<'_>) -> &'a [String] {
    if archive.format().has_members() { archive.names() } else { &[] }
}

/// Protobuf has no signature, so only the extension can tell.
pub fn is_protobuf(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pb"))
}

fn list(ports: &[Port]) -> String {
    if ports.is_empty() {
        "none".to_owned()
    } else {
        ports.iter().map(Port::to_string).collect::<Vec<_>>().join("; ")
    }
}
