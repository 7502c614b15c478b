//! Reads a file of any format, recognised by its content.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use nd4r_array::{Array, Csr};
use nd4r_indexing::Shape;
use nd4r_types::DType;

use crate::{
    Format, Result,
    error::{ensure, fault, in_file},
    picture,
    source::Input,
};

/// Reads the one array in a file. A picture becomes `[height, width, channels]`, and a sparse matrix dense.
pub fn load(path: impl AsRef<Path>) -> Result<Array> {
    Archive::open(path)?.read_only_member()
}

/// Reads every array in a file, in order, with its name. The array in an NPY file or a picture is named
/// after the file.
pub fn load_all(path: impl AsRef<Path>) -> Result<Vec<(String, Array)>> {
    Archive::open(path)?.read_all()
}

/// Reads the one array in the bytes of a file.
///
/// ```
/// let picture = nd4r_io::decode(b"P2 3 1 255  0 128 255")?;
/// assert_eq!(picture.shape(), [1, 3, 1]);
/// # Ok::<(), nd4r_io::Error>(())
/// ```
pub fn decode(bytes: &[u8]) -> Result<Array> {
    Archive::from_bytes(bytes)?.read_only_member()
}

/// An open file of any format, as a list of named arrays that are read on request. A member that cannot be
/// read does not stop the others.
///
/// ```
/// use nd4r_array::Array;
/// use nd4r_io::{Archive, Format};
///
/// let (weight, bias) = (Array::from_vec(vec![1.0f32; 6], &[2, 3])?, Array::from_vec(vec![7, 8], &[2])?);
/// let bytes = nd4r_io::encode(Format::Npz, &[("weight", &weight), ("bias", &bias)])?;
///
/// let mut archive = Archive::from_bytes(&bytes)?;
/// assert_eq!(archive.names(), ["weight", "bias"]);
/// assert_eq!(archive.describe("weight")?.shape[..], [2, 3]);
/// assert_eq!(archive.read("bias")?, bias);
/// # Ok::<(), nd4r_io::Error>(())
/// ```
pub struct Archive<'a> {
    path: Option<PathBuf>,
    format: Format,
    contents: Contents<'a>,
}

/// What a header says of an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// The type that the array is read as.
    pub dtype: DType,
    /// The shape that it is read as.
    pub shape: Shape,
    /// What is notable about how it is stored, such as "big-endian" or "progressive".
    pub notes: Vec<String>,
}

pub(crate) struct Contents<'a> {
    pub names: Vec<String>,
    /// Whether the names are the file's own.
    pub named: bool,
    pub metadata: Vec<(String, String)>,
    pub members: Box<dyn Members + Send + 'a>,
}

impl<'a> Contents<'a> {
    pub(crate) fn one(name: &str, member: impl Members + Send + 'a) -> Self {
        Self { names: vec![name.to_owned()], named: false, metadata: Vec::new(), members: Box::new(member) }
    }
}

/// The arrays of one file, by their places among its names.
pub(crate) trait Members {
    fn describe(&mut self, index: usize) -> Result<Description>;
    fn read(&mut self, index: usize) -> Result<Array>;

    fn read_sparse(&mut self) -> Result<Option<Csr>> {
        Ok(None)
    }
}

impl<'a> Archive<'a> {
    /// Opens a file and reads its list of members.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        in_file(path, || Self::new(Input::open(path)?, Some(path)))
    }

    /// Opens the bytes of a file. If its format has no names, the array is called `array`.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        Self::new(Input::borrowed(bytes), None)
    }

    fn new(mut input: Input<'a>, path: Option<&Path>) -> Result<Self> {
        let format = Format::require(input.start(Format::SIGNATURE_LEN)?.as_ref())?;
        let name = path.and_then(Path::file_stem).map_or("array".into(), |stem| stem.to_string_lossy());
        let contents = match format {
            #[cfg(feature = "npy")]
            Format::Npy => Contents::one(&name, crate::npy::Member(input)),
            #[cfg(feature = "npz")]
            Format::Npz => crate::npz::open(input, &name)?,
            #[cfg(feature = "safetensors")]
            Format::Safetensors => crate::safetensors::open(input)?,
            _ if format.is_picture() => Contents::one(&name, picture::Member(input)),
            _ => return Err(format.left_out()),
        };
        Ok(Self { path: path.map(Path::to_owned), format, contents })
    }

    /// The format of the file.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The names of the arrays, in the file's order.
    pub fn names(&self) -> &[String] {
        &self.contents.names
    }

    /// Whether the names are in the file. If not, its one array is named after it.
    pub fn has_names(&self) -> bool {
        self.contents.named
    }

    /// The pairs of text that a safetensors file may carry, or the class of a sparse matrix.
    pub fn metadata(&self) -> &[(String, String)] {
        &self.contents.metadata
    }

    /// Reads the header of one array, and none of its elements.
    pub fn describe(&mut self, name: &str) -> Result<Description> {
        self.with_member(self.find(name)?, |members, index| members.describe(index))
    }

    /// Reads one array.
    pub fn read(&mut self, name: &str) -> Result<Array> {
        self.read_at(self.find(name)?)
    }

    /// Reads every array, in order.
    pub fn read_all(&mut self) -> Result<Vec<(String, Array)>> {
        (0..self.names().len()).map(|index| Ok((self.names()[index].clone(), self.read_at(index)?))).collect()
    }

    /// Reads the array of a file that holds exactly one.
    pub fn read_only_member(&mut self) -> Result<Array> {
        in_file(self.path.as_deref(), || {
            ensure!(self.names().len() == 1, Unsupported, "expected one array, found {}", self.listing());
            Ok(())
        })?;
        self.read_at(0)
    }

    /// Reads SciPy's sparse matrix as such, from any of its formats. `None` if the file holds something else.
    pub fn read_sparse(&mut self) -> Result<Option<Csr>> {
        in_file(self.path.as_deref(), || self.contents.members.read_sparse())
    }

    fn read_at(&mut self, index: usize) -> Result<Array> {
        self.with_member(index, |members, index| members.read(index))
    }

    /// The last of equal names wins, as it does in NumPy.
    fn find(&self, name: &str) -> Result<usize> {
        let missing = || fault!(Unsupported, "there is no member {name:?} among {}", self.listing());
        in_file(self.path.as_deref(), || {
            self.names().iter().rposition(|known| known == name).ok_or_else(missing)
        })
    }

    fn with_member<T>(&mut self, index: usize, work: fn(&mut dyn Members, usize) -> Result<T>) -> Result<T> {
        in_file(self.path.as_deref(), || match work(&mut *self.contents.members, index) {
            Err(error) if self.contents.named => Err(error.in_member(&self.contents.names[index])),
            outcome => outcome,
        })
    }

    fn listing(&self) -> String {
        const SHOWN: usize = 8;
        match self.names() {
            [] => "none".to_owned(),
            names if names.len() > SHOWN => format!("{}, starting with {:?}", names.len(), &names[..SHOWN]),
            names => format!("{names:?}"),
        }
    }
}

impl fmt::Debug for Archive<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Archive({}, {:?})", self.format, self.names())
    }
}
