//! Gathers, scatters and masks.
