//! Resizing, sampling and boxes.

use super::Rows;

pub(super) const ROWS: Rows = &[];
