//! The table of op cases, by family.

mod stages;
mod vision;
