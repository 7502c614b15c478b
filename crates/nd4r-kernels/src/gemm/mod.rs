//! Matrix products. One core serves matmul, direct convolution and Winograd convolution.
//!
//! The left operand is read where it lies, a few rows at a time, so it may be a sliding window over an image.
//! The right operand is read as *panels*: columns in groups of one cache line, each group contiguous along
//! the depth. That form is the same for every instruction set, so packed weights can be stored.
//!
//! ```
//! use nd4r_indexing::Layout;
//! use nd4r_kernels::{Cpu, gemm::{Epilogue, Matrix, Product, Right}};
//! use nd4r_types::DType;
//!
//! let (a, b, mut c) = ([1f32, 2., 3., 4.], [5f32, 6.], [0f32; 2]);
//! let left = Matrix::of(&Layout::contiguous(&[2, 2])?, 0, 1);
//! let right = Matrix::of(&Layout::contiguous(&[2, 1])?, 1, 0);
//! let product = Product::new(&Cpu::serial(), DType::F32, left, Right::Strided(right));
//! let (a, b, out) = (bytemuck::cast_slice(&a), bytemuck::cast_slice(&b), bytemuck::cast_slice_mut(&mut c));
//! product.run(a, b, out, &Epilogue::default(), &mut vec![0; product.scratch(0)]);
//! assert_eq!(c, [17., 39.]);
//! # Ok::<(), nd4r_indexing::Error>(())
//! ```

mod attention;
mod blocks;
mod dots;
mod driver;
mod epilogue;
mod integer;
mod list;
mod matrix;
mod pack;
mod plain;
mod plan;
mod quads;
mod small;
mod tile;

pub use attention::{Attention, Blank, Operands};
pub use blocks::{BlockProduct, Blocks};
pub(crate) use dots::inner;
pub(crate) use driver::Source;
pub use epilogue::{Activation, Addend, Clamp, Epilogue};
pub(crate) use epilogue::{load_part, store_part};
pub use integer::{Codes, Filters, IntegerProduct, Meaning};
pub use matrix::{Axes, Matrix};
pub use pack::{pack, packed_bytes};
pub(crate) use plan::Target;
pub use plan::{Product, Right, work_nanos};
pub use small::Small;
pub(crate) use tile::{Real, Rows, load, prefetch, store};

/// The width of a panel in bytes.
pub(crate) const LINE: usize = 64;

/// The most bytes of a row that a tile spans, and that are packed at once.
const GROUP: usize = 4 * LINE;

/// The most rows in a tile. With two vectors to a row that fills 16 registers, and with four it fills 32.
const TILE_ROWS: usize = 6;
