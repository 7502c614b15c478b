//! The table of op cases, by family.

mod movement;
mod products;
mod selection;
mod stages;
mod vision;
mod windows;
