//! `nd4r calibrate`.

use std::io::Write;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use nd4r::{
    Cpu,
    exec::calibrate::{Calibration, calibrate, costs_of, profile_path},
    memory::ByteCount,
    ops::cost::Kernel,
};

use crate::{Result, Status};

#[derive(Args)]
pub struct Calibrate {
    /// Threads to measure, beside a single one [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Also print each fitted function, in nanoseconds
    #[arg(long)]
    verbose: bool,
}

/// The steps of the progress bar.
const LENGTH: f64 = 1000.0;

/// A median error above this on held-out points shows that something else was using the machine.
const NOISY: f64 = 0.2;

impl Calibrate {
    pub fn execute(self, out: &mut dyn Write) -> Result<Status> {
        let (path, mut how) = (profile_path()?, Calibration::default());
        how.cpu = self.threads.map_or(Ok(how.cpu), Cpu::new)?;
        // A folder that cannot be made is better found now than after the wait.
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        }
        let style = ProgressStyle::with_template("calibrating {bar:40} {percent:>3}% {elapsed:>4} {msg}")?;
        let bar = ProgressBar::new(LENGTH as u64).with_style(style);
        let profile = calibrate(&how, |progress| {
            bar.set_position((progress.done * LENGTH) as u64);
            bar.set_message(progress.definition.to_owned());
        });
        bar.finish_and_clear();
        let profile = profile?;
        let cache = ByteCount(costs_of(&profile)?.cache_bytes[1] as usize);
        profile.save(&path)?;

        writeln!(out, "{}: {}, {cache} of cache", profile.machine(), how.cpu)?;
        writeln!(out, "{:<18} median error on held-out points", "kernel/threads")?;
        for (name, function) in profile.iter() {
            let formula = if self.verbose { format!("  {function}") } else { String::new() };
            writeln!(out, "{name:<18} {:>4.0}%{formula}", 100.0 * function.held_out_error())?;
        }
        writeln!(out, "measured in {:.0?}, and saved to {}", bar.elapsed(), path.display())?;
        if profile.iter().filter(|(_, function)| function.held_out_error() > NOISY).count()
            > Kernel::ALL.len() / 2
        {
            eprintln!("warning: the times were erratic; calibrate again while the machine is idle");
        }
        Ok(Status::Success)
    }
}
