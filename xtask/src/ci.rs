//! The checks that a change must pass.

use std::env;

use crate::{
    Result, bench, conformance,
    python::Python,
    shell::{Run, binary, cargo, command, target},
    tidy, wheel,
};

type Part = fn() -> Result;

const PARTS: [(&str, Part); 6] = [
    ("lint", lint),
    ("test", test),
    ("gpu", gpu),
    ("counts", counts),
    ("python", python),
    ("wheel", wheel::check),
];

pub fn run(chosen: &[&str]) -> Result {
    if let Some(unknown) = chosen.iter().find(|&&name| PARTS.iter().all(|part| part.0 != name)) {
        return Err(
            format!("there is no part {unknown:?}; the parts are {:?}", PARTS.map(|part| part.0)).into()
        );
    }
    PARTS.iter().filter(|part| chosen.is_empty() || chosen.contains(&part.0)).try_for_each(|part| part.1())
}

fn lint() -> Result {
    cargo("fmt --all --check").run()?;
    cargo("fmt --check --manifest-path xtask/fuzz/Cargo.toml").run()?;
    cargo("fmt --check --manifest-path benches/peers/rten/Cargo.toml").run()?;
    cargo("clippy --locked --workspace --all-features --all-targets -- -D warnings").run()?;
    cargo("clippy --locked --workspace --all-features --test gpu -- -D warnings").run()?;
    cargo("doc --locked --workspace --all-features --no-deps").env("RUSTDOCFLAGS", "-D warnings").run()?;
    tidy::run()
}

/// The README's test command, and then the examples that it has built. Each checks its own result.
fn test() -> Result {
    cargo("test --workspace --all-features").run()?;
    let example = |name| command(binary("debug/examples", name));
    ["custom_op", "heat", "nbody"].into_iter().try_for_each(|name| example(name).text().map(drop))?;
    example("detect").arg(target().join("detected.png")).run()
}

/// The tests that need an adapter. Without one they are skipped, except in CI.
fn gpu() -> Result {
    let tests = || cargo("test --workspace --all-features --test gpu");
    tests().arg("--no-run").run()?;
    if tests().args(["--", "--exact", "an_adapter_is_found"]).run().is_ok() {
        return tests().run();
    }
    if env::var_os("CI").is_some() {
        return Err("the GPU tests need an adapter, such as Debian's mesa-vulkan-drivers".into());
    }
    eprintln!("xtask: SKIPPED the GPU tests: no adapter can be opened");
    Ok(())
}

/// The performance gate that needs no clock.
fn counts() -> Result {
    build_binaries()?;
    bench::counts(&mut command(binary("debug", "counts")))
}

/// With the same targets and features as the tests, nothing beneath is built again.
fn build_binaries() -> Result {
    cargo("build --workspace --all-features --bins --tests").run()
}

/// Lints the Python sources, and checks nd4r against NumPy, Pillow and ONNX's own tests.
fn python() -> Result {
    let python = Python::for_checks()?;
    for tool in ["ruff check", "ruff format --check", "mypy"] {
        python.command("-m").args(tool.split(' ')).run()?;
    }
    build_binaries()?;
    let scripts = [
        ("numpy_cases", "nd4r-numpy-check"),
        ("file_matrix", "nd4r"),
        ("onnx_cases", "nd4r"),
        ("quantized_cases", "nd4r"),
    ];
    for (script, program) in scripts {
        python.command(&format!("xtask/python/{script}.py")).arg(binary("debug", program)).run()?;
    }
    conformance::judge(&python, &["--check"])
}
