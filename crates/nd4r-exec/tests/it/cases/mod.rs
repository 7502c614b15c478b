//! The table of op cases, by family.

mod products;
mod stages;
mod vision;
mod windows;
