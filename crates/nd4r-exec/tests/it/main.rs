//! Tests of programs, and the table of cases that every op is held to.

#[macro_use]
mod harness;

mod cases;
