//! Indexing, gathers and scatters.
