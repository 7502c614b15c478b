//! The table of op cases, by family.

mod attention;
mod elementwise;
mod forest;
mod fourier;
mod general;
mod generate;
mod linalg;
mod movement;
mod numeric;
mod order;
mod products;
mod quantize;
mod reduction;
mod remainders;
mod sampling;
mod selection;
pub mod stages;
mod vision;
mod windows;
