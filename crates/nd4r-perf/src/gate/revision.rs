//! Builds a suite with Cargo, as it is now and as it was in another revision.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use super::Build;
use crate::{Error, Result, error::in_file, store};

/// Variables by which a git hook would point our commands at the user's own index and files.
const GIT_PLACES: [&str; 3] = ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"];
const PREFIX: &str = "nd4r-perf-";

/// The bench, binary or example target that holds a suite.
#[derive(Clone, Debug)]
pub struct Target {
    /// A folder in its workspace.
    pub folder: PathBuf,
    /// Its package's name.
    pub package: String,
    /// Its name. Hyphens and underscores are alike.
    pub name: String,
    /// The features to build it with, as Cargo's `--features` takes them.
    pub features: String,
}

/// A revision, checked out in a temporary folder and built. The worktree is removed when this is dropped.
#[derive(Debug)]
pub struct Worktree {
    build: Build,
    _checkout: Checkout,
}

#[derive(Debug)]
struct Checkout {
    repository: PathBuf,
    folder: TempDir,
    /// Keeps other gates out of the build folder, and names the worktree in case this process is killed.
    lock: File,
}

impl Target {
    /// A target in the workspace of the current folder, with its default features.
    pub fn new(package: impl Into<String>, name: impl Into<String>) -> Self {
        Self { folder: ".".into(), package: package.into(), name: name.into(), features: String::new() }
    }

    /// Builds the files as they are now, in Cargo's `bench` profile.
    pub fn build(&self) -> Result<Build> {
        self.build_in("the working tree", &self.folder, None)
    }

    /// Builds `revision` in the same way. The user's files, index and branches are not touched. What is
    /// built goes to `nd4r-perf/base` in the target folder, so dependencies are built only once.
    pub fn build_revision(&self, revision: &str) -> Result<Worktree> {
        let workspace = metadata(&self.folder)?;
        let folder = |key: &str| PathBuf::from(workspace[key].as_str().unwrap_or_default());
        let root = folder("workspace_root");
        let spec = format!("{revision}^{{commit}}");
        let below = git(&root, "rev-parse --show-prefix", &[])?;
        let commit = git(&root, "rev-parse --quiet --verify --end-of-options", &[spec.as_ref()])
            .map_err(|_| Error::Failed(format!("{revision:?} is not a commit of {}", root.display())))?;

        let base = folder("target_directory").join("nd4r-perf/base");
        let checkout = Checkout::new(&root, &commit, &base)?;
        let old_root = checkout.tree().join(below);
        if !old_root.join("Cargo.toml").exists() {
            return Err(self.absent_from(revision));
        }
        // Where the lock file is not committed, both sides should still get the same dependencies.
        if root.join("Cargo.lock").exists() && !old_root.join("Cargo.lock").exists() {
            fs::copy(root.join("Cargo.lock"), old_root.join("Cargo.lock"))?;
        }
        let build = self.build_in(revision, &old_root, Some(&base))?;
        Ok(Worktree { build, _checkout: checkout })
    }

    fn absent_from(&self, label: &str) -> Error {
        Error::Failed(format!(
            "{label} has no benchmark target {:?} in the package {}",
            self.name, self.package
        ))
    }

    fn build_in(&self, label: &str, folder: &Path, target_folder: Option<&Path>) -> Result<Build> {
        let (workspace, absent) = (metadata(folder)?, || self.absent_from(label));
        let package =
            items(&workspace["packages"]).find(|it| it["name"] == self.package).ok_or_else(absent)?;
        let folder =
            package["manifest_path"].as_str().and_then(|it| Path::new(it).parent()).ok_or_else(absent)?;
        let named = |kind: &'static str| {
            let names = items(&package["targets"])
                .filter(|it| it["kind"][0] == kind)
                .filter_map(|it| it["name"].as_str());
            names.map(|name| (kind, name)).find(|it| it.1.replace('-', "_") == self.name.replace('-', "_"))
        };
        let (kind, name) = ["bench", "bin", "example"].into_iter().find_map(named).ok_or_else(absent)?;

        let mut command = cargo(folder, "build --profile bench --message-format json-render-diagnostics");
        command.args(["--package", &self.package, &format!("--{kind}"), name, "--features", &self.features]);
        if let Some(folder) = target_folder {
            command.envs([("CARGO_TARGET_DIR", folder), ("CARGO_BUILD_BUILD_DIR", folder)]);
        }
        let printed = output(command.stderr(Stdio::inherit()), &format!("build {label}"))?;
        let mut messages = printed.lines().filter_map(|line| store::parse::<Value>(line).ok());
        let made = messages.rfind(|it| it["target"]["name"] == name && it["target"]["kind"][0] == kind);
        let program = made.as_ref().and_then(|it| it["executable"].as_str()).ok_or_else(absent)?;
        Ok(Build { folder: folder.into(), ..Build::new(label, program) })
    }
}

impl Worktree {
    /// The revision's binary, which runs in its package's folder in the worktree.
    pub fn build(&self) -> &Build {
        &self.build
    }
}

impl Checkout {
    fn new(repository: &Path, commit: &str, base: &Path) -> Result<Self> {
        let (mut lock, mut left_behind) = (in_file(base, || lock(base))?, String::new());
        lock.read_to_string(&mut left_behind)?;
        if Path::new(&left_behind).file_name().is_some_and(|it| it.to_string_lossy().starts_with(PREFIX)) {
            remove_worktree(repository, Path::new(&left_behind));
        }
        // Inside the repository, Cargo would apply today's workspace and settings to the old files.
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir()?;
        lock.set_len(0)?;
        lock.rewind()?;
        write!(lock, "{}", folder.path().display())?;
        let checkout = Self { repository: repository.into(), folder, lock };
        let add = "-c core.hooksPath=/dev/null worktree add --quiet --detach";
        git(repository, add, &[checkout.tree().as_ref(), commit.as_ref()])?;
        Ok(checkout)
    }

    fn tree(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        remove_worktree(&self.repository, self.tree());
        let _ = self.lock.set_len(0);
    }
}

fn lock(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder)?;
    let file =
        File::options().read(true).write(true).create(true).truncate(false).open(folder.join("worktree"))?;
    if file.try_lock().is_err() {
        eprintln!("waiting for another gate to finish with {}", folder.display());
        file.lock()?;
    }
    Ok(file)
}

/// Git refuses any folder that is not one of this repository's worktrees.
fn remove_worktree(repository: &Path, tree: &Path) {
    let _ = git(repository, "worktree remove --force --force", &[tree.as_ref()]);
}

fn git(folder: &Path, words: &str, more: &[&OsStr]) -> Result<String> {
    let mut command = Command::new("git");
    GIT_PLACES.iter().for_each(|name| _ = command.env_remove(name));
    output(command.current_dir(folder).args(words.split(' ')).args(more), &format!("run git {words}"))
}

fn cargo(folder: &Path, words: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(folder).args(words.split(' '));
    command
}

fn metadata(folder: &Path) -> Result<Value> {
    store::parse(&output(&mut cargo(folder, "metadata --no-deps --format-version 1"), "read the workspace")?)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn output(command: &mut Command, purpose: &str) -> Result<String> {
    let cannot = |cause: &dyn std::fmt::Display| Error::Failed(format!("cannot {purpose}: {cause}"));
    let done = command.output().map_err(|error| cannot(&error))?;
    match String::from_utf8_lossy(&done.stderr).trim() {
        _ if done.status.success() => Ok(String::from_utf8_lossy(&done.stdout).trim_end().into()),
        "" => Err(cannot(&done.status)),
        complaint => Err(cannot(&complaint)),
    }
}
