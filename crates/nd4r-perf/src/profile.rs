//! A machine's cost functions, kept in a file.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    CostFunction, Error, Machine, Result,
    store::{self, Stored},
};

/// Cost functions by name, and the machine that they were measured on.
///
/// ```no_run
/// use nd4r_perf::Profile;
///
/// if let Some(profile) = Profile::load_default("my-tool")? {
///     println!("{:?}", profile.get("sum").map(|cost| cost.predict(&[1e6])));
/// }
/// # Ok::<(), nd4r_perf::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    machine: Machine,
    costs: BTreeMap<String, CostFunction>,
}

impl Stored for Profile {
    const KIND: &'static str = "profile";
    const FORMAT: u32 = 1;
}

impl Default for Profile {
    fn default() -> Self {
        Self::new(Machine::current().clone())
    }
}

impl Profile {
    /// An empty profile of `machine`. The default is one of this machine.
    pub fn new(machine: Machine) -> Self {
        Self { machine, costs: BTreeMap::new() }
    }

    /// Where its costs were measured.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// Adds or replaces the cost function of this name.
    pub fn insert(&mut self, name: impl Into<String>, cost: CostFunction) {
        self.costs.insert(name.into(), cost);
    }

    /// The cost function of this name.
    pub fn get(&self, name: &str) -> Option<&CostFunction> {
        self.costs.get(name)
    }

    /// The cost functions, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &CostFunction)> {
        self.costs.iter().map(|(name, cost)| (name.as_str(), cost))
    }

    /// Writes a new file and renames it to `path`, whose folder is made if need be.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        store::save(path.as_ref(), self)
    }

    /// Reads a profile of this machine.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        store::load(path.as_ref(), |profile: &Self| profile.machine.check_is_current())
    }

    /// Reads a profile of any machine.
    pub fn load_any(path: impl AsRef<Path>) -> Result<Self> {
        store::load(path.as_ref(), |_| Ok(()))
    }

    /// Reads the profile at [`Profile::default_path`], if there is a file there.
    pub fn load_default(application: &str) -> Result<Option<Self>> {
        // Most processes find no folder, and need not ask the system what machine this is.
        let folder = cache_folder().map(|cache| cache.join(application)).filter(|folder| folder.is_dir());
        folder.map(file_in).filter(|path| path.exists()).map(Self::load).transpose()
    }

    /// This machine's file in the folder `application` of the user's cache folder: `XDG_CACHE_HOME` if that
    /// is set, or else `~/.cache`, `~/Library/Caches` on macOS and `LOCALAPPDATA` on Windows.
    pub fn default_path(application: &str) -> Result<PathBuf> {
        let unknown =
            || Error::Failed("there is no cache folder: set XDG_CACHE_HOME to an absolute path".into());
        Ok(file_in(cache_folder().ok_or_else(unknown)?.join(application)))
    }
}

fn file_in(folder: PathBuf) -> PathBuf {
    folder.join(format!("profile-{}.json", Machine::current().key()))
}

fn cache_folder() -> Option<PathBuf> {
    let named = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    named("XDG_CACHE_HOME").or_else(|| match env::consts::OS {
        "windows" => named("LOCALAPPDATA"),
        "macos" => Some(env::home_dir()?.join("Library/Caches")),
        _ => Some(env::home_dir()?.join(".cache")),
    })
}
