//! Reductions, scans and normalisations along an axis.
