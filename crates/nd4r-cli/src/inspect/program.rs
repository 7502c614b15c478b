//! Describes a program file, and checks all of it.

use std::{collections::BTreeMap, io::Write, path::Path};

use nd4r::{Options, ProgramFile, exec::FileSummary, graph::Kind, memory::ByteCount};

use crate::Result;

pub fn describe(out: &mut dyn Write, path: &Path) -> Result<()> {
    let file = ProgramFile::open(path)?;
    let FileSummary { version, bytes, portable_bytes, prepared_bytes, key, .. } = file.summary();
    writeln!(out, "nd4r program file, version {version}, {}", ByteCount(bytes as usize))?;
    writeln!(out, "portable     {} of weights", ByteCount(portable_bytes))?;
    let wanted = ProgramFile::key(&Options::default());
    if let Some(key) = &key {
        writeln!(out, "prepared     {} of weights, for {}", ByteCount(prepared_bytes), key.escape_debug())?;
    }
    match wanted.filter(|wanted| key.as_ref() != Some(wanted)) {
        None => writeln!(out, "start        fast: the prepared part suits this machine")?,
        Some(wanted) => writeln!(
            out,
            "start        slow: nothing is prepared for {wanted}, so each load compiles; `nd4r compile` renews the file"
        )?,
    }
    file.verify()?;
    writeln!(out, "checksums    all match")?;
    let (graph, mut counts) = (nd4r::load_graph(path)?, BTreeMap::new());
    graph.inputs().iter().try_for_each(|port| writeln!(out, "input        {port}"))?;
    graph.outputs().iter().try_for_each(|port| writeln!(out, "output       {port}"))?;
    graph.for_each_node(|node| {
        let name = if let Kind::Op(op) = &node.kind { op.name().to_owned() } else { node.label() };
        *counts.entry(name).or_insert(0usize) += 1;
    });
    let ops: Vec<_> = counts.iter().map(|(name, count)| format!("{count} {name}")).collect();
    Ok(writeln!(out, "nodes        {}", ops.join(", "))?)
}
