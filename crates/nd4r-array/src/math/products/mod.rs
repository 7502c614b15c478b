//! Matrix and tensor products.
