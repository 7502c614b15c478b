//! Python environments for the checks and the peers. Most live in the target folder.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    Result,
    shell::{Run, command, root, target},
};

pub struct Python(PathBuf);

impl Python {
    /// The environment that the checks share.
    pub fn for_checks() -> Result<Self> {
        Self::install("python-checks", "xtask/python/requirements.txt")
    }

    /// Makes the environment `name` from a requirements file, unless it was made from the same text.
    pub fn install(name: &str, requirements: &str) -> Result<Self> {
        Self::install_at(&target().join(name), requirements)
    }

    /// The same in any folder.
    pub fn install_at(folder: &Path, requirements: &str) -> Result<Self> {
        let python = Self(folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" }));
        let (wanted, installed) = (fs::read(root().join(requirements))?, folder.join("installed.txt"));
        if !fs::read(&installed).is_ok_and(|text| text == wanted) {
            command(if cfg!(windows) { "python" } else { "python3" })
                .args(["-m", "venv"])
                .arg(folder)
                .run()?;
            python.command("-m pip install --quiet --requirement").arg(requirements).run()?;
            if String::from_utf8_lossy(&wanted).contains("openvino") {
                python.command("-m pip uninstall --quiet --yes openvino-telemetry").run()?;
            }
            fs::write(installed, wanted)?;
        }
        Ok(python)
    }

    /// `words` are split at spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut command = command(&self.0);
        command.arg("-B").args(words.split_whitespace());
        command.envs([("ORT_DISABLE_TELEMETRY", "1"), ("HF_HUB_DISABLE_TELEMETRY", "1")]);
        command
    }
}
