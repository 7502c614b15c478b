//! Reshaping, joining and rearranging.
