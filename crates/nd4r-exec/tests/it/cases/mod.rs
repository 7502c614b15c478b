//! The table of op cases, by family.

#[cfg(feature = "fft")]
mod elementwise;
mod fourier;
mod generate;
#[cfg(feature = "linalg")]
mod linalg;
mod movement;
mod numeric;
mod products;
mod remainders;
mod selection;
mod stages;
mod vision;
mod windows;
