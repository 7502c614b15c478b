//! A frame for small programs: set up, run, and tear down whatever happens.

use std::{
    ffi::OsString,
    io::{self, Write},
    panic::{self, AssertUnwindSafe},
    process::ExitCode,
};

/// The result of a stage, with an error of any type. A message converts with `into`.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// A program in three stages.
///
/// ```
/// use std::{ffi::OsString, process::ExitCode};
///
/// use nd4r::example::{Example, Outcome};
///
/// struct Ones(nd4r::Array);
///
/// impl Example for Ones {
///     fn set_up(arguments: &[OsString]) -> Outcome<Self> {
///         Ok(Self(nd4r::Array::from_vec(vec![1; arguments.len()], &[arguments.len()])?))
///     }
///
///     fn run(&mut self) -> Outcome {
///         Ok(println!("{}", self.0))
///     }
/// }
///
/// fn main() -> ExitCode {
///     Ones::main()
/// }
/// ```
pub trait Example: Sized {
    /// Reads the arguments, which leave out the program's name, and gets what the run needs.
    fn set_up(arguments: &[OsString]) -> Outcome<Self>;

    /// Does the work.
    fn run(&mut self) -> Outcome;

    /// Cleans up. It follows every run, even one that fails or panics.
    fn tear_down(self) -> Outcome {
        Ok(())
    }

    /// Goes through the stages. If both the run and the tearing down fail, the error tells of both.
    fn execute(arguments: &[OsString]) -> Outcome {
        let mut example = Self::set_up(arguments)?;
        let ran = panic::catch_unwind(AssertUnwindSafe(|| example.run()));
        let torn_down = example.tear_down();
        match (ran.unwrap_or_else(|payload| panic::resume_unwind(payload)), torn_down) {
            (Err(first), Err(second)) => Err(format!("{first}; and then, tearing down: {second}").into()),
            (ran, torn_down) => ran.and(torn_down),
        }
    }

    /// Executes with the process's arguments. An error becomes a message and exit status 2.
    fn main() -> ExitCode {
        let Err(error) = Self::execute(&std::env::args_os().skip(1).collect::<Vec<_>>()) else {
            return ExitCode::SUCCESS;
        };
        // There is nowhere left to report a failure of this.
        let _ = writeln!(io::stderr(), "error: {error}");
        ExitCode::from(2)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    thread_local!(static TORN_DOWN: Cell<bool> = const { Cell::new(false) });

    /// Fails in the stages that its arguments name.
    struct Faulty(Vec<OsString>);

    impl Faulty {
        fn stage(&self, name: &str) -> Outcome {
            if self.0.contains(&name.into()) { Err(name.into()) } else { Ok(()) }
        }
    }

    impl Example for Faulty {
        fn set_up(arguments: &[OsString]) -> Outcome<Self> {
            let example = Self(arguments.to_vec());
            example.stage("set up").map(|()| example)
        }

        fn run(&mut self) -> Outcome {
            self.stage("panic").unwrap();
            self.stage("run")
        }

        fn tear_down(self) -> Outcome {
            TORN_DOWN.set(true);
            self.stage("tear down")
        }
    }

    #[test]
    fn every_run_is_torn_down() {
        let execute = |faults: &[&str]| {
            let outcome = Faulty::execute(&faults.iter().map(OsString::from).collect::<Vec<_>>());
            (outcome.map_or_else(|error| error.to_string(), |()| "ok".into()), TORN_DOWN.take())
        };
        assert_eq!(execute(&[]), ("ok".into(), true));
        assert_eq!(execute(&["set up"]), ("set up".into(), false));
        assert_eq!(execute(&["run"]), ("run".into(), true));
        assert_eq!(execute(&["run", "tear down"]), ("run; and then, tearing down: tear down".into(), true));
        assert!(panic::catch_unwind(|| execute(&["panic"])).is_err() && TORN_DOWN.take());
    }
}
