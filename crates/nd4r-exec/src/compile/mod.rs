//! Lowers a graph to flat [`Code`](crate::code::Code).

mod control;
mod liveness;
mod lower;
mod parts;
mod registers;

pub(crate) use lower::lower;
