//! What tells one machine's figures from another's.

use std::{env::consts, fmt, sync::LazyLock};

use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, System};

use crate::{Error, Result};

/// A kind of machine. It has no host name, so that containers on the same hardware share their figures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    /// The processor's name.
    pub cpu: String,
    /// Its logical cores, whether or not this process may use them all.
    pub cores: usize,
    /// Its architecture.
    pub arch: String,
    /// The operating system.
    pub os: String,
}

impl Machine {
    /// The machine that this process runs on.
    pub fn current() -> &'static Self {
        static CURRENT: LazyLock<Machine> = LazyLock::new(|| {
            let mut system = System::new().ok();
            system.iter_mut().for_each(|system| system.refresh_cpu_list(CpuRefreshKind::nothing()));
            let cpus = system.as_ref().map_or(&[][..], System::cpus);
            let brand = cpus.first().map(|cpu| cpu.brand().trim()).filter(|brand| !brand.is_empty());
            let (arch, os) = (consts::ARCH.into(), consts::OS.into());
            Machine { cpu: brand.unwrap_or("unknown").into(), cores: cpus.len(), arch, os }
        });
        &CURRENT
    }

    /// Lower-case letters, digits and hyphens, for a file name.
    pub(crate) fn key(&self) -> String {
        let text = format!("{} {} {} {}", self.os, self.arch, self.cpu, self.cores).to_ascii_lowercase();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        Vec::from_iter(words).join("-")
    }

    pub(crate) fn check_is_current(&self) -> Result<()> {
        match Self::current() {
            here if here == self => Ok(()),
            here => Err(Error::OtherMachine { found: self.clone().into(), here: here.clone().into() }),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({} cores, {}, {})", self.cpu, self.cores, self.arch, self.os)
    }
}
