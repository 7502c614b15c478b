//! A folder to run the command in.

use std::{fs, path::PathBuf, process::Command};

use nd4r::Array;
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    /// With `x` saved as `x.npy`.
    pub fn holding(x: &Array) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.save("x.npy", x);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn save(&self, name: &str, array: &Array) {
        nd4r::save(self.path(name), array).unwrap();
    }

    pub fn load(&self, name: &str) -> Array {
        nd4r::load(self.path(name)).unwrap()
    }

    /// Checks the exit status. Gives the errors if there are any, and otherwise the results.
    #[track_caller]
    pub fn run(&self, arguments: &str, status: i32) -> String {
        self.run_through(Command::new(env!("CARGO_BIN_EXE_nd4r")), arguments, status)
    }

    /// The same through a command that passes the arguments on.
    #[track_caller]
    pub fn run_through(&self, mut command: Command, arguments: &str, status: i32) -> String {
        command.env("XDG_CACHE_HOME", self.path("cache"));
        let output = command.current_dir(&self.0).args(arguments.split(' ')).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}: {output:?}");
        // Only `verify` gives status 2 for what it reports among its results.
        let failed = status == 2 && !arguments.starts_with("verify");
        String::from_utf8(if failed { output.stderr } else { output.stdout }).unwrap()
    }

    #[track_caller]
    pub fn expect(&self, arguments: &str, status: i32, words: &str) {
        let text = self.run(arguments, status);
        assert!(text.contains(words), "{arguments}: expected {words:?}, found\n{text}");
    }
}
