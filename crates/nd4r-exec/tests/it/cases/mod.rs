//! The table of op cases, by family.

mod movement;
mod products;
mod selection;
#[cfg(feature = "fft")]
mod fourier;
mod generate;
#[cfg(feature = "linalg")]
mod linalg;
mod numeric;
mod stages;
mod vision;
mod windows;
