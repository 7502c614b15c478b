//! Writes a program file while its graph is compiled.

use std::{
    collections::HashMap,
    io::{self, Seek, SeekFrom, Write},
};

use nd4r_graph::Graph;

use super::{
    ProgramFile,
    error::Result,
    format::{Header, Index, Part, Prepared, Section, Tensor, padding},
};
use crate::{Options, Program};

pub(super) trait Output: Write + Seek {}

impl<T: Write + Seek> Output for T {}

/// The portable part is written before compiling, which can then free each weight as it packs it.
pub(super) fn write(output: &mut dyn Output, graph: Graph, options: Options) -> Result<Program> {
    if graph.is_packed() {
        return Err(
            nd4r_ops::invalid!("a compiled graph is not portable; save the one that it came from").into()
        );
    }
    let mut writer = Writer::begin(output)?;
    let portable = writer.part(&graph)?;
    let key = ProgramFile::key(&options);
    let program = Program::compile_with(graph, options)?;
    let prepared =
        key.map(|key| writer.part(program.graph()).map(|part| Prepared { key, part })).transpose()?;
    writer.finish(portable, prepared)?;
    Ok(program)
}

/// The index says that there is no portable part by naming the prepared one in its place.
pub(super) fn write_prepared(output: &mut dyn Output, program: &Program) -> Result<()> {
    let mut writer = Writer::begin(output)?;
    let (key, part) = (ProgramFile::key_for(program.cpu()), writer.part(program.graph())?);
    Ok(writer.finish(part.clone(), Some(Prepared { key, part }))?)
}

struct Writer<'a> {
    output: &'a mut dyn Output,
    start: u64,
    sections: Vec<Section>,
    /// The section of each weight, by its address: holding the weight itself would keep it alive. The checksum
    /// tells it from another that took its place in memory.
    written: HashMap<(usize, Section), usize>,
}

impl<'a> Writer<'a> {
    fn begin(output: &'a mut dyn Output) -> io::Result<Self> {
        let start = output.stream_position()?;
        output.write_all(&[0; Header::LEN])?;
        Ok(Self { output, start, sections: Vec::new(), written: HashMap::new() })
    }

    fn finish(self, portable: Part, prepared: Option<Prepared>) -> io::Result<()> {
        let Self { output, start, sections, .. } = self;
        let index = Index { sections, portable, prepared }.encode();
        let header = Header::new(output.stream_position()? - start, &index);
        output.write_all(&index)?;
        output.seek(SeekFrom::Start(start))?;
        output.write_all(&header.encode())?;
        output.seek(SeekFrom::Start(start + header.index().end))?;
        output.flush()
    }

    fn part(&mut self, graph: &Graph) -> Result<Part> {
        let (structure, arrays) = graph.encode()?;
        let graph = self.append(&structure, Section::of(&structure))?;
        let mut constants = Vec::with_capacity(arrays.len());
        for array in arrays {
            let dense = if array.layout().is_dense() { array.clone() } else { array.to_contiguous()? };
            let (bytes, section) = (dense.bytes(), Section::of(dense.bytes()));
            let identity = (bytes.as_ptr().addr(), section);
            let section = match self.written.get(&identity) {
                Some(&known) => known,
                None => self.append(bytes, section)?,
            };
            self.written.insert(identity, section);
            let (shape, order) = (dense.shape().to_vec(), dense.layout().order().to_vec());
            constants.push(Tensor { section, dtype: dense.dtype().name().to_owned(), shape, order });
        }
        Ok(Part { graph, constants })
    }

    fn append(&mut self, bytes: &[u8], section: Section) -> io::Result<usize> {
        self.output.write_all(bytes)?;
        self.output.write_all(padding(bytes.len()))?;
        self.sections.push(section);
        Ok(self.sections.len() - 1)
    }
}
