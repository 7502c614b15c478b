//! `nd4r verify`: runs cases in ONNX's test layout.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use clap::Args;
use nd4r::{
    Options, Program, Runner,
    array::{Tolerance, compare},
    graph::{Datum, Port},
    onnx::load_datum,
};
use serde::{Deserialize, Serialize};

use crate::{Result, Status, engine::Engine};

#[derive(Args)]
pub struct Verify {
    /// Folders with a model.onnx, test_data_set_N/*.pb and optionally a data.json with rtol and atol
    #[arg(required = true, value_name = "CASE_DIR")]
    cases: Vec<PathBuf>,
    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: Engine,
}

#[derive(Serialize)]
struct Case {
    name: String,
    status: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Pass,
    /// It ran, and gave another answer.
    Wrong,
    /// It ended with an error.
    Refused,
}

#[derive(Default, Deserialize)]
struct Settings {
    rtol: Option<f64>,
    atol: Option<f64>,
}

impl Verify {
    pub fn execute(self, out: &mut dyn Write) -> Result<Status> {
        let (options, mut cases) = (self.engine.start()?, Vec::new());
        for folder in &self.cases {
            let (status, word, message) = match self.check(folder, options.clone()) {
                Ok(None) => (Verdict::Pass, "pass", None),
                Ok(Some(difference)) => (Verdict::Wrong, "WRONG", Some(difference)),
                Err(error) => (Verdict::Refused, "refused", Some(error.to_string())),
            };
            let absolute = std::path::absolute(folder).unwrap_or_else(|_| folder.clone());
            let name = absolute.file_name().unwrap_or(folder.as_os_str()).to_string_lossy().into_owned();
            if !self.json {
                let why = message
                    .as_ref()
                    .map_or(String::new(), |message| format!(": {}", message.replace("\n ", "")));
                writeln!(out, "{word:8}{name}{why}")?;
            }
            cases.push(Case { name, status, message });
        }
        let [passed, wrong, refused] = [Verdict::Pass, Verdict::Wrong, Verdict::Refused]
            .map(|verdict| cases.iter().filter(|case| case.status == verdict).count());
        if self.json {
            writeln!(
                out,
                "{}",
                serde_json::json!({ "cases": cases, "passed": passed, "wrong": wrong, "refused": refused })
            )?;
        } else {
            writeln!(out, "{passed} passed, {wrong} wrong, {refused} refused")?;
        }
        Ok(match (wrong, refused) {
            (0, 0) => Status::Success,
            (0, _) => Status::BadInput,
            _ => Status::Difference,
        })
    }

    /// Gives the first difference, if there is one.
    fn check(&self, folder: &Path, options: Options) -> Result<Option<String>> {
        let open = || nd4r::open_model(folder.join("model.onnx"));
        let (model, mut overridden) = (open()?, 0);
        let overridable: Vec<_> = model.overridable_inputs().into_iter().map(str::to_owned).collect();
        let mut runner = Program::compile_with(model.into_graph()?, options.clone())?.runner();
        let required = runner.program().inputs().len();
        let tolerance = tolerance(&folder.join("data.json"))?;
        let mut sets =
            fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
        sets.retain(|name| name.as_encoded_bytes().starts_with(b"test_data_set_"));
        sets.sort();
        if sets.is_empty() {
            return Err(format!("{}: it has no test_data_set_N folder", folder.display()).into());
        }
        for set in sets {
            // Files beyond the inputs that must be given stand for those that have an initialiser.
            let is_given = |extra: &usize| data_file(&folder.join(&set), "input", required + extra).exists();
            let extra = (0..overridable.len()).take_while(is_given).count();
            if std::mem::replace(&mut overridden, extra) != extra {
                let graph = open()?.overriding(&overridable[..extra])?.into_graph()?;
                runner = Program::compile_with(graph, options.clone())?.runner();
            }
            if let Some(difference) = self.check_set(&folder.join(&set), &mut runner, tolerance)? {
                return Ok(Some(format!("{}, {difference}", set.display())));
            }
        }
        Ok(None)
    }

    fn check_set(&self, set: &Path, runner: &mut Runner, tolerance: Tolerance) -> Result<Option<String>> {
        let load = |role: &str, ports: &[Port]| -> Result<Vec<Datum>> {
            let path = |position: usize| data_file(set, role, position);
            if path(ports.len()).exists() {
                return Err(format!(
                    "{}: the model has only {} {role}s",
                    path(ports.len()).display(),
                    ports.len()
                )
                .into());
            }
            ports
                .iter()
                .enumerate()
                .map(|(position, port)| Ok(load_datum(path(position), Some(port.ty))?))
                .collect()
        };
        let (inputs, expected) =
            (load("input", runner.program().inputs())?, load("output", runner.program().outputs())?);
        let outputs = runner
            .run_in_order(&inputs.iter().map(Into::into).collect::<Vec<_>>(), self.engine.run_options())?;
        for ((name, found), expected) in outputs.iter().zip(&expected) {
            if outline(found) != outline(expected) {
                return Ok(Some(format!(
                    "output {name:?}: expected {}, found {}",
                    outline(expected),
                    outline(found)
                )));
            }
            for (found, expected) in found.arrays().iter().zip(expected.arrays()) {
                let comparison = compare(found, expected, tolerance)?;
                if !comparison.matches() {
                    return Ok(Some(format!("output {name:?}: {comparison}")));
                }
            }
        }
        Ok(None)
    }
}

fn data_file(set: &Path, role: &str, position: usize) -> PathBuf {
    set.join(format!("{role}_{position}.pb"))
}

fn tolerance(path: &Path) -> Result<Tolerance> {
    let settings = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Settings::default()),
        Err(error) => Err(error.to_string()),
        Ok(bytes) => {
            serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| error.to_string())
        }
    };
    let settings: Settings = settings.map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(Tolerance::new(settings.rtol.unwrap_or(1e-3), settings.atol.unwrap_or(1e-7)))
}

/// Everything but the values.
fn outline(datum: &Datum) -> String {
    let tensors: Vec<_> =
        datum.arrays().iter().map(|array| format!("{}{:?}", array.dtype(), array.shape())).collect();
    match datum {
        Datum::Tensor(_) => tensors.concat(),
        Datum::List(_) => format!("the list ({})", tensors.join(", ")),
        Datum::Absent => "nothing".to_owned(),
    }
}
