//! Checks that each crate depends only on what lies beneath it, and builds alone.
//!
//! A workspace build turns on the features of all crates together, which hides both kinds of mistake.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    Result,
    shell::{Run, cargo},
};

/// Each crate, and those directly beneath it. It may also use what those may.
const LAYERS: [(&str, &[&str]); 15] = [
    ("nd4r-indexing", &[]),
    ("nd4r-types", &[]),
    ("nd4r-memory", &[]),
    ("nd4r-perf", &["nd4r-memory"]),
    ("nd4r-kernels", &["nd4r-indexing", "nd4r-types"]),
    ("nd4r-ops", &["nd4r-kernels", "nd4r-memory"]),
    ("nd4r-array", &["nd4r-ops"]),
    ("nd4r-io", &["nd4r-array"]),
    ("nd4r-graph", &["nd4r-array"]),
    ("nd4r-exec", &["nd4r-graph", "nd4r-perf"]),
    ("nd4r-onnx", &["nd4r-graph"]),
    ("nd4r-gpu", &["nd4r-exec", "nd4r-io"]),
    ("nd4r", &["nd4r-gpu", "nd4r-onnx"]),
    ("nd4r-cli", &["nd4r"]),
    ("nd4r-py", &["nd4r"]),
];

/// What must not be compiled for a crate with these flags, however indirectly.
const ABSENT: [(&str, &[&str]); 5] = [
    ("nd4r-perf --all-features", &["nd4r-indexing", "nd4r-types", "clap"]),
    ("nd4r-io --all-features", &["nd4r-kernels", "nd4r-ops"]),
    ("nd4r-array --no-default-features", &["nd4r-kernels", "nd4r-ops"]),
    ("nd4r --all-features", &["clap", "cc"]),
    ("nd4r-cli", &["cc", "faer", "wgpu"]),
];

pub fn run() -> Result {
    let metadata: Value = serde_json::from_str(&cargo("metadata --no-deps --format-version 1").text()?)?;
    let is_published = |package: &&Value| package["publish"].is_null() || package["name"] == "nd4r-py";
    let published = metadata["packages"].as_array().into_iter().flatten().filter(is_published);
    let mut faults: Vec<_> = published.flat_map(wrong_edges).collect();
    for (selection, forbidden) in ABSENT {
        let tree = cargo(&format!("tree --edges normal,build --prefix none --package {selection}")).text()?;
        let found =
            forbidden.iter().filter(|&&name| tree.lines().any(|line| line.split(' ').next() == Some(name)));
        faults.extend(found.map(|name| format!("{selection} pulls in {name}")));
    }
    if !faults.is_empty() {
        return Err(faults.join("\n").into());
    }
    LAYERS.iter().try_for_each(|(name, _)| {
        cargo(&format!("check --quiet --no-default-features --package {name}")).run()
    })
}

fn wrong_edges(package: &Value) -> Vec<String> {
    let name = package["name"].as_str().unwrap_or_default();
    let Some(allowed) = beneath(name) else { return vec![format!("{name} has no row in LAYERS")] };
    let normal = package["dependencies"].as_array().into_iter().flatten().filter(|it| it["kind"] != "dev");
    let own = normal.filter_map(|it| it["name"].as_str()).filter(|used| used.starts_with("nd4r"));
    // The command and the Python package see only what users see.
    let is_a_user = ["nd4r-cli", "nd4r-py"].contains(&name);
    let wrong = own.filter(|used| !allowed.contains(used) || (is_a_user && *used != "nd4r"));
    wrong.map(|used| format!("{name} must not depend on {used}")).collect()
}

fn beneath(name: &str) -> Option<BTreeSet<&'static str>> {
    let direct = LAYERS.iter().find(|layer| layer.0 == name)?.1;
    Some(direct.iter().flat_map(|&lower| beneath(lower).into_iter().flatten().chain([lower])).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::wrong_edges;

    #[test]
    fn only_edges_that_lead_down_are_allowed() {
        let uses = |name: &str, kind: Option<&str>| json!({ "name": name, "kind": kind });
        let dependencies = [uses("nd4r-types", None), uses("nd4r-onnx", None), uses("nd4r-io", Some("dev"))];
        let faults = wrong_edges(&json!({ "name": "nd4r-exec", "dependencies": dependencies }));
        assert_eq!(faults, ["nd4r-exec must not depend on nd4r-onnx"]);
        assert_eq!(wrong_edges(&json!({ "name": "nd4r-new" })), ["nd4r-new has no row in LAYERS"]);
    }
}
