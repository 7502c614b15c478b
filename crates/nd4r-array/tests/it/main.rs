//! Tests of arrays that need no graph.

mod compare;
mod index;
