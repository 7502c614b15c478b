//! Products of compressed sparse rows with dense data.
