//! Runs other programs from the top of the workspace.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use crate::Result;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

/// Where Cargo builds.
pub fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub fn binary(profile: &str, name: &str) -> PathBuf {
    target().join(profile).join(name).with_extension(env::consts::EXE_EXTENSION)
}

pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    command
}

/// `words` are split at spaces.
pub fn cargo(words: &str) -> Command {
    let mut command = command(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(words.split_whitespace());
    command
}

pub trait Run {
    /// Fails unless the command succeeds. Reports its time on standard error.
    fn run(&mut self) -> Result;

    /// The same, quietly, and gives what it printed.
    fn text(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result {
        let (start, line) = (Instant::now(), line(self));
        let status = self.status().map_err(|error| format!("cannot start {line}: {error}"))?;
        eprintln!("xtask: {:.0?} for {line}", start.elapsed());
        if status.success() { Ok(()) } else { Err(format!("{line} failed: {status}").into()) }
    }

    fn text(&mut self) -> Result<String> {
        let line = line(self);
        match self
            .stderr(Stdio::inherit())
            .output()
            .map_err(|error| format!("cannot start {line}: {error}"))?
        {
            output if output.status.success() => Ok(String::from_utf8(output.stdout)?),
            output => Err(format!("{line} failed: {}", output.status).into()),
        }
    }
}

fn line(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    [program].into_iter().chain(command.get_args()).map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
}
