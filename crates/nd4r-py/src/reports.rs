//! Ports, estimates and profiles as JSON, from which the Python half makes its data classes.

use nd4r::{
    Dim,
    exec::{Estimate, FrameEstimate, Profile, StepEstimate},
    graph::Port,
};
use serde_json::{Value, json};

pub fn ports(ports: &[Port]) -> String {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => json!(size),
        Dim::Free(name) => json!(name),
    };
    let port = |Port { name, ty, dims, .. }: &Port| {
        json!({
            "name": name,
            "dtype": ty.dtype.name(),
            "shape": dims.as_ref().map(|dims| Value::from_iter(dims.iter().map(dim))),
            "is_sequence": ty.list,
            "is_optional": ty.optional,
        })
    };
    Value::from_iter(ports.iter().map(port)).to_string()
}

pub fn estimate(estimate: &Estimate) -> String {
    let step = |StepEstimate { node, shape, bytes, scratch, calls, cost, .. }: &StepEstimate| {
        json!({
            "node": node,
            "shape": shape,
            "calls": calls,
            "time_ms": cost.nanos / 1e6,
            "output_bytes": bytes,
            "scratch_bytes": scratch,
        })
    };
    let frame = |FrameEstimate { name, cycles, is_exact, cycle, .. }: &FrameEstimate| json!({ "name": name, "cycles": cycles, "is_exact": is_exact, "cycle_ms": cycle.nanos / 1e6 });
    let report = json!({
        "time_ms": estimate.cost.nanos / 1e6,
        "flops": estimate.cost.flops,
        "is_calibrated": estimate.is_calibrated,
        "peak_bytes": estimate.peak_bytes(),
        "weights": estimate.weights,
        "inputs": estimate.inputs,
        "activations": estimate.activations,
        "scratch": estimate.scratch,
        "steps": Value::from_iter(estimate.steps.iter().map(step)),
        "frames": Value::from_iter(estimate.frames.iter().map(frame)),
        "caveats": Value::from_iter(estimate.caveats.iter().map(ToString::to_string)),
        "table": estimate.to_string(),
    });
    report.to_string()
}

pub fn profile(profile: &Profile) -> String {
    let mut report = json!(profile);
    report["table"] = profile.to_string().into();
    report.to_string()
}
