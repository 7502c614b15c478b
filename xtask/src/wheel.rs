//! Builds the Python package, and tests it as it is installed in a new environment outside the checkout.

use std::{env, fs, thread};

use crate::{
    Result,
    python::Python,
    shell::{Run, command, root},
};

pub fn check() -> Result {
    if command("java").arg("-version").output().is_err() && env::var_os("JAVA_HOME").is_none() {
        return Err(
            "the tests of nd4r.spark need Java 17 or 21, such as Debian's default-jre-headless".into()
        );
    }
    let (folder, package) = (tempfile::tempdir()?, root().join("crates/nd4r-py"));
    let wheels = folder.path().join("wheels");
    let install = || {
        let python = Python::install_at(&folder.path().join("env"), "crates/nd4r-py/tests/requirements.txt");
        python.map_err(|error| error.to_string())
    };
    // Spark is a large download, so the wheel is built meanwhile.
    let python = thread::scope(|scope| -> Result<_> {
        let installing = scope.spawn(install);
        let build = "-m maturin build --profile dev --compression-method stored --out";
        Python::for_checks()?.command(build).arg(&wheels).current_dir(&package).run()?;
        Ok(installing.join().expect("installing does not panic")?)
    })?;
    let wheel = fs::read_dir(wheels)?.next().ok_or("maturin made no wheel")??.path();
    python.command("-m pip install --quiet --no-index").arg(wheel).run()?;

    // The user's profile is kept out, since it could steer the engine.
    let mut pytest = python.command("-m pytest --quiet -p no:cacheprovider");
    pytest.arg(package.join("tests")).current_dir(&folder).env("XDG_CACHE_HOME", folder.path()).run()
}
