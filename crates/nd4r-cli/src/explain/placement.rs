//! `nd4r explain --device gpu`: where each step runs, and what is transferred. Time on a GPU is not predicted.

use std::io::Write;

use nd4r::{exec::Estimate, memory::ByteCount};
use serde::Serialize;

use crate::Result;

#[derive(Serialize)]
pub struct Placement<'a> {
    device: String,
    /// Weights, inputs, intermediate values and temporaries.
    predicted_device_bytes: usize,
    /// In each run. Weights go once, and are not counted.
    uploaded_bytes: f64,
    downloaded_bytes: f64,
    depends_on_data: Vec<String>,
    /// In running order.
    steps: Vec<Step<'a>>,
    transfers: Vec<Transfer<'a>>,
}

#[derive(Serialize)]
struct Step<'a> {
    node: &'a str,
    shape: &'a [usize],
    on_device: bool,
    calls: f64,
}

#[derive(Serialize)]
struct Transfer<'a> {
    /// The node or the output that needs it.
    node: &'a str,
    to_device: bool,
    before_step: usize,
    bytes: f64,
    calls: f64,
}

impl<'a> Placement<'a> {
    pub fn new(device: String, estimate: &'a Estimate) -> Self {
        let total = |to_device| {
            let transfers = estimate.transfers.iter().filter(|it| it.to_device == to_device);
            transfers.fold(0.0, |total, it| total + it.bytes)
        };
        let steps = estimate.steps.iter();
        let transfers = estimate.transfers.iter().map(|it| Transfer {
            node: &it.node,
            to_device: it.to_device,
            before_step: it.before_step,
            bytes: it.bytes,
            calls: it.calls,
        });
        Self {
            device,
            predicted_device_bytes: estimate.device_bytes,
            uploaded_bytes: total(true),
            downloaded_bytes: total(false),
            depends_on_data: estimate.caveats.iter().map(ToString::to_string).collect(),
            steps: steps
                .map(|it| Step { node: &it.node, shape: &it.shape, on_device: it.on_device, calls: it.calls })
                .collect(),
            transfers: transfers.collect(),
        }
    }

    pub fn print(&self, out: &mut dyn Write) -> Result<()> {
        let size = |bytes: f64| ByteCount(bytes as usize);
        writeln!(out, "{:<9}{:>8}  step", "where", "calls")?;
        for position in 0..=self.steps.len() {
            for it in self.transfers.iter().filter(|it| it.before_step == position) {
                let way = if it.to_device { "upload" } else { "download" };
                writeln!(out, "{way:<9}{:>8}  {} for {}", it.calls, size(it.bytes), it.node)?;
            }
            if let Some(Step { node, shape, on_device, calls }) = self.steps.get(position) {
                writeln!(out, "{:<9}{calls:>8}  {node} {shape:?}", if *on_device { "gpu" } else { "cpu" })?;
            }
        }
        let remote = self.steps.iter().filter(|step| step.on_device).count();
        writeln!(
            out,
            "\nsteps          {remote} on {}, {} on the CPU",
            self.device,
            self.steps.len() - remote
        )?;
        writeln!(
            out,
            "each run       {} up, {} down",
            size(self.uploaded_bytes),
            size(self.downloaded_bytes)
        )?;
        writeln!(out, "device memory  {}", ByteCount(self.predicted_device_bytes))?;
        Ok(self.depends_on_data.iter().try_for_each(|caveat| writeln!(out, "{caveat}"))?)
    }
}
