//! Starts a benchmark binary and talks to it.

use std::{
    ffi::OsString,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;

use super::serve::{MARK, Request};
use crate::{Error, Result, store};

/// How to start a program that [serves](super::Suite::serve) a suite.
#[derive(Clone, Debug)]
pub struct Build {
    /// What messages and the report call it.
    pub label: String,
    /// The binary.
    pub program: PathBuf,
    /// Its arguments. One more follows them, which it should ignore.
    pub args: Vec<OsString>,
    /// The folder that it runs in.
    pub folder: PathBuf,
}

impl Build {
    /// A binary whose `main` comes from [`main!`](crate::main), to be run in the current folder.
    pub fn new(label: impl Into<String>, program: impl Into<PathBuf>) -> Self {
        Self {
            label: label.into(),
            program: program.into(),
            args: vec!["--serve".into()],
            folder: ".".into(),
        }
    }
}

/// A running build, which ends when this is dropped.
pub struct Worker<'a> {
    build: &'a Build,
    child: Child,
    replies: Receiver<String>,
    timeout: Duration,
}

impl<'a> Worker<'a> {
    /// A process's arguments lie at the start of its heap, so their length decides how all later data meets
    /// the cache lines, which can be worth 6%. Therefore they depend on `round`, and not on the build's path.
    pub fn start(build: &'a Build, round: usize, timeout: Duration) -> Result<Self> {
        let Build { program, args, folder, .. } = build;
        let cannot = |error| Error::Failed(format!("cannot start {}: {error}", program.display()));
        let mut command = Command::new(std::path::absolute(program).map_err(cannot)?);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::arg0(&mut command, "nd4r-perf-worker");
        command.args(args).arg("_".repeat(1 + 16 * (round * 37 % 256)));
        command.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().map_err(cannot)?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, replies) = mpsc::channel();
        // A pipe cannot be read with a time limit, and a channel can.
        thread::spawn(move || {
            let reply = |line: Vec<u8>| Some(String::from_utf8_lossy(&line).split_once(MARK)?.1.to_owned());
            output.split(b'\n').map_while(Result::ok).filter_map(reply).try_for_each(|json| sender.send(json))
        });
        Ok(Self { build, child, replies, timeout })
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        let line = serde_json::to_string(request).map_err(std::io::Error::from)? + "\n";
        // If it has ended, its exit status below says more than a broken pipe.
        let _ = self.child.stdin.as_mut().map(|input| input.write_all(line.as_bytes()));
        let reply = match self.replies.recv_timeout(self.timeout) {
            Ok(json) => {
                store::parse(&json).unwrap_or_else(|error| Err(format!("its reply is unreadable: {error}")))
            }
            Err(RecvTimeoutError::Timeout) => Err(format!("it did not answer within {:?}", self.timeout)),
            Err(RecvTimeoutError::Disconnected) => {
                Err(format!("it ended without an answer ({})", self.end()))
            }
        };
        reply.map_err(|cause| Error::Failed(format!("in {}, {cause}", self.build.label)))
    }

    /// Gives it a moment to drop what it prepared, which may be files.
    fn end(&mut self) -> String {
        const GRACE: Duration = Duration::from_secs(1);
        drop(self.child.stdin.take());
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < GRACE {
            thread::sleep(Duration::from_micros(200));
        }
        let _ = self.child.kill();
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        self.end();
    }
}
