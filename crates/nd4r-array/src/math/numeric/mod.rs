//! Generated tensors, linear algebra, Fourier transforms and calculus.

mod generate;

pub use generate::Fills;
