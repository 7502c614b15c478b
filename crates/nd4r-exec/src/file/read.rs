//! Reads the sections of an open program file, and makes graphs of them.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use nd4r_array::Array;
use nd4r_graph::Graph;
use nd4r_memory::{Buffer, Foreign, Storage};
use nd4r_ops::{Cpu, Registry};

use super::{
    error::{Result, intact},
    format::{ALIGNMENT, Header, Index, Part, Section},
    source::{Share, Source},
};

/// Constants this small are checked whenever they are read, since they may be shapes, axes or indices.
const ALWAYS_CHECKED: usize = 64 << 10;

/// A file whose header, index and graphs match their checksums.
pub(super) struct Reader<'a> {
    source: Source<'a>,
    pub(super) header: Header,
    pub(super) index: Index,
    /// Of each section.
    starts: Vec<u64>,
}

/// How weights are allocated.
#[derive(Clone, Copy)]
pub(super) enum Placement {
    /// In one buffer, whose huge pages are the fastest to fill.
    Together,
    /// Each in its own, so that packing can free them one by one.
    Apart,
}

impl<'a> Reader<'a> {
    pub(super) fn new(source: Source<'a>) -> Result<Self> {
        let header = read_header(&source)?;
        let mut bytes = Buffer::zeroed((header.index().end - header.index().start) as usize)?;
        source.read(header.index().start, &mut bytes)?;
        let (index, starts) = Index::decode(&bytes, &header)?;
        let reader = Self { source, header, index, starts };
        reader.index.parts().try_for_each(|part| reader.verify(part.graph))?;
        Ok(reader)
    }

    /// Reads a section a little at a time, for its checksum.
    pub(super) fn verify(&self, section: usize) -> Result<()> {
        let len = self.index.sections[section].padded_len();
        let (mut checksum, mut window) = (crc32fast::Hasher::new(), vec![0; len.min(256 << 10)]);
        for done in (0..len).step_by(window.len().max(1)) {
            window.truncate(len - done);
            self.source.read(self.starts[section] + done as u64, &mut window)?;
            checksum.update(&window);
        }
        self.compare(section, checksum.finalize())
    }

    /// The bytes of a part's constants.
    pub(super) fn weight_bytes(&self, part: &Part) -> usize {
        weights(part).into_iter().map(|section| self.index.sections[section].len).sum()
    }

    pub(super) fn graph(
        &self,
        part: &Part,
        placement: Placement,
        registry: &Registry,
        cpu: &Cpu,
    ) -> Result<Graph> {
        let shares = self.load(&Vec::from_iter(weights(part)), placement, cpu)?;
        let structure = self.load(&[part.graph], Placement::Apart, cpu)?;
        for (&section, share) in
            shares.iter().filter(|it| it.1.range.len() <= ALWAYS_CHECKED).chain(&structure)
        {
            self.compare(section, Section::of(share.bytes()).checksum)?;
        }
        // Large weights are not checked, and a file that is copied over this one starts with its header.
        intact!(read_header(&self.source)? == self.header, "the file changed while it was read");
        let mut constants = Vec::with_capacity(part.constants.len());
        for tensor in &part.constants {
            let share = shares[&tensor.section].clone();
            let (dtype, layout) = tensor.describe(share.range.len())?;
            constants.push(Array::from_storage(Storage::Foreign(Box::new(share)), dtype, layout)?);
        }
        Ok(Graph::decode(structure[&part.graph].bytes(), constants, registry)?)
    }

    fn load(&self, sections: &[usize], placement: Placement, cpu: &Cpu) -> Result<HashMap<usize, Share>> {
        let share = |storage: &Arc<Storage>, section: usize, start: usize| {
            let range = start..start + self.index.sections[section].len;
            (section, Share { storage: storage.clone(), range })
        };
        if let Source::Adopted(storage) = &self.source
            && storage.bytes().as_ptr().addr().is_multiple_of(ALIGNMENT)
        {
            return Ok(sections.iter().map(|&it| share(storage, it, self.starts[it] as usize)).collect());
        }
        let groups = sections.chunks(match placement {
            Placement::Together => sections.len().max(1),
            Placement::Apart => 1,
        });
        let room = |section: &usize| self.index.sections[*section].padded_len();
        let buffers = groups.clone().map(|group| Buffer::zeroed(group.iter().map(room).sum()));
        let (mut buffers, mut reads) = (buffers.collect::<Result<Vec<_>, _>>()?, Vec::new());
        for (group, buffer) in groups.clone().zip(&mut buffers) {
            let mut rest = &mut buffer[..];
            for section in group {
                let target = rest.split_off_mut(..room(section)).expect("the buffer has room for all");
                reads.push((self.starts[*section], target));
            }
        }
        self.source.read_all(reads, cpu)?;
        let mut shares = HashMap::new();
        for (group, buffer) in groups.zip(buffers) {
            let (storage, mut start) = (Arc::new(buffer.into()), 0);
            for section in group {
                shares.extend([share(&storage, *section, start)]);
                start += room(section);
            }
        }
        Ok(shares)
    }

    fn compare(&self, section: usize, found: u32) -> Result<()> {
        let (Section { len, checksum }, start) = (self.index.sections[section], self.starts[section]);
        let what = if self.index.parts().any(|part| part.graph == section) { "graph" } else { "weights" };
        intact!(found == checksum, "the {len} bytes of {what} at byte {start} do not match their checksum");
        Ok(())
    }
}

fn weights(part: &Part) -> BTreeSet<usize> {
    part.constants.iter().map(|tensor| tensor.section).collect()
}

fn read_header(source: &Source<'_>) -> Result<Header> {
    let len = source.len()?;
    let start = &mut [0; Header::LEN][..len.min(Header::LEN as u64) as usize];
    source.read(0, start)?;
    Header::decode(start, len)
}
