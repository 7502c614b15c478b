//! `nd4r convert`.

use std::{
    fs::File,
    io::{Read, Write},
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};
use nd4r::{
    array::Csr,
    indexing::Index,
    io::{ByteOrder, Format, npy, npz, raw, safetensors, save_all, write_atomically},
    prelude::*,
};

use crate::{
    Result, Status,
    files::{Arrays, Reading, Source, is_same_file},
};

#[derive(Args)]
pub struct Convert {
    /// NPY, NPZ, safetensors, an ONNX .pb or a picture, which becomes height x width x channels
    input: PathBuf,
    /// The extension chooses the format: npy, npz, safetensors, png, ppm, pgm, pbm, or bin or raw for no header
    output: PathBuf,
    /// Keep this part of each array: what stands between NumPy's brackets, such as '1:, ::-1, None'
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    index: Option<Index>,
    /// Then move the channels to this place, from the other one
    #[arg(long, value_enum)]
    layout: Option<Channels>,
    /// Then fit the picture to an input of --shape, as `run` does
    #[arg(long, value_name = "PRESET", conflicts_with = "layout")]
    preprocess: Option<Preprocess>,
    /// The shape for --preprocess [default: 1, 3 and the preset's size]
    #[arg(long, value_name = "SIZES", value_delimiter = ',', requires = "preprocess")]
    shape: Vec<usize>,
    /// Then convert the elements, as NumPy's astype does
    #[arg(long, value_name = "TYPE")]
    dtype: Option<DType>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args)]
#[command(next_help_heading = "Writing")]
struct Writing {
    /// NPY: the order of the elements [default: as they lie in memory, like np.save]
    #[arg(long, value_enum, ignore_case = true)]
    order: Option<Order>,
    /// NPY and raw weights: put the most significant byte first
    #[arg(long)]
    big_endian: bool,
    /// NPY: the version of the format [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=3))]
    npy_version: Option<u8>,
    /// NPY: add to the first axis of the output instead of replacing it
    #[arg(long, conflicts_with_all = ["order", "big_endian", "npy_version"])]
    append: bool,
    /// NPZ: deflate the members
    #[arg(long)]
    compress: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Channels {
    Nchw,
    Nhwc,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    C,
    F,
}

impl Convert {
    /// Everything is read before anything is written, so the output may be the input.
    pub fn execute(self, out: &mut dyn Write) -> Result<Status> {
        let (output, format) = (&self.output, self.writing.format_for(&self.output)?);
        let Arrays { names, mut source } = self.reading.open(&self.input)?;
        if names.len() != 1 && !format.is_some_and(Format::has_members) {
            let (input, count) = (self.input.display(), names.len());
            return Err(format!(
                "{input} holds {count} arrays and the output takes one: choose it with --member"
            )
            .into());
        }
        let mut metadata = Vec::new();
        if let Source::Archive(archive) = &mut source {
            let keeps_shape = self.index.is_none() && self.layout.is_none() && self.preprocess.is_none();
            if keeps_shape
                && format == Some(Format::Npz)
                && let Some(matrix) = archive.read_sparse()?
            {
                let values = matrix.values().cast(self.dtype.unwrap_or(matrix.dtype()))?;
                let matrix = Csr::from_parts(matrix.shape(), matrix.offsets(), matrix.columns(), &values)?;
                let older = archive.metadata().iter().any(|(key, value)| (&**key, &**value) == npz::SPMATRIX);
                let save = if older { npz::save_spmatrix } else { npz::save_sparse };
                save(output, &matrix, self.writing.compression())?;
                writeln!(out, "{}: sparse {}{:?}", output.display(), matrix.dtype(), matrix.shape())?;
                return Ok(Status::Success);
            }
            if archive.format() == Format::Npy && !self.writing.append && is_same_file(&self.input, output) {
                refuse_further_arrays(&self.input)?;
            }
            metadata = archive.metadata().to_vec();
        }
        let convert = |name: &String| {
            let changed = self.change(source.read(name)?);
            changed.map_err(
                |error| if names.len() > 1 { format!("member {name:?}: {error}").into() } else { error },
            )
        };
        let arrays: Vec<Array> = names.iter().map(convert).collect::<Result<_>>()?;
        let members: Vec<_> =
            names.iter().zip(&arrays).map(|(name, array)| (name.as_str(), &**array)).collect();
        self.writing.save(output, format, &members, &metadata)?;
        match &arrays[..] {
            [array] if self.writing.append => {
                writeln!(out, "{}: appended {:?}", output.display(), array.shape())?
            }
            [array] => writeln!(out, "{}: {}{:?}", output.display(), array.dtype(), array.shape())?,
            _ => writeln!(out, "{}: {} arrays", output.display(), arrays.len())?,
        }
        Ok(Status::Success)
    }

    fn change(&self, mut array: Array) -> Result<Array> {
        if let Some(index) = &self.index {
            array = array.get(index)?.into_array()?;
        }
        array = match self.layout {
            Some(Channels::Nchw) => array.moveaxis(-1, -3)?,
            Some(Channels::Nhwc) => array.moveaxis(-3, -1)?,
            None => array,
        };
        if let Some(preprocess) = self.preprocess {
            let shape = if self.shape.is_empty() {
                vec![None; 4]
            } else {
                self.shape.iter().copied().map(Some).collect()
            };
            array = preprocess.apply(&array, shape)?.0;
        }
        Ok(array.cast(self.dtype.unwrap_or(array.dtype()))?)
    }
}

/// `np.save` can add one array after another to an open file. Only the first is read.
fn refuse_further_arrays(path: &Path) -> Result<()> {
    const LONGEST_HEADER: u64 = 1 << 20;
    let (file, mut start) = (File::open(path)?, Vec::new());
    (&file).take(LONGEST_HEADER).read_to_end(&mut start)?;
    let (header, len) = npy::Header::parse(&start)?;
    match file.metadata()?.len().saturating_sub((len + header.data_len()?) as u64) {
        0 => Ok(()),
        more => Err(format!(
            "{}: {more} bytes follow its first array, and would be lost; choose another output",
            path.display()
        )
        .into()),
    }
}

impl Writing {
    /// `None` stands for raw weights. Refuses options that the format has no use for.
    fn format_for(&self, path: &Path) -> Result<Option<Format>> {
        let is_raw = path
            .extension()
            .is_some_and(|own| ["bin", "raw"].iter().any(|raw| own.eq_ignore_ascii_case(raw)));
        let format = Format::from_extension(path);
        let complaint = match format {
            None if !is_raw => "the extension must be npy, npz, safetensors, png, ppm, pgm, pbm, bin or raw",
            _ if self.compress && format != Some(Format::Npz) => "--compress is for NPZ",
            Some(Format::Npy) => return Ok(format),
            _ if self.order.is_some() || self.npy_version.is_some() || self.append => {
                "--order, --npy-version and --append are for NPY"
            }
            Some(_) if self.big_endian => "--big-endian is for NPY and raw weights",
            _ => return Ok(format),
        };
        Err(format!("{}: {complaint}", path.display()).into())
    }

    fn compression(&self) -> npz::Compression {
        if self.compress { npz::Compression::Deflated } else { npz::Compression::Stored }
    }

    fn save(
        &self,
        path: &Path,
        format: Option<Format>,
        members: &[(&str, &ArrayView<'_>)],
        metadata: &[(String, String)],
    ) -> nd4r::io::Result<()> {
        let byte_order = if self.big_endian { ByteOrder::Big } else { ByteOrder::Little };
        match format {
            None => raw::save(path, members[0].1, byte_order),
            Some(Format::Npy) if self.append => npy::append(path, members[0].1),
            Some(Format::Npy) => {
                let (array, natural) = (members[0].1, npy::Header::of(members[0].1));
                let order = match self.order {
                    Some(Order::C) => npy::Order::C,
                    Some(Order::F) => npy::Order::Fortran,
                    None => natural.order,
                };
                let header =
                    npy::Header { byte_order, order, version: self.npy_version.unwrap_or(1), ..natural };
                write_atomically(path, |file| npy::write_with(file, array, &header))
            }
            Some(Format::Npz) => npz::save(path, members, self.compression()),
            Some(Format::Safetensors) => {
                let metadata: Vec<_> = metadata.iter().map(|(key, value)| (&**key, &**value)).collect();
                write_atomically(path, |file| safetensors::write(file, members, &metadata))
            }
            Some(_) => save_all(path, members),
        }
    }
}
