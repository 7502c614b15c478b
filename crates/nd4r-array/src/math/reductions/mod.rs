//! Reductions, scans and normalisations.
