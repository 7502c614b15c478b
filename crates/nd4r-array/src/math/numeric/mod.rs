//! Linear algebra, Fourier transforms and calculus.
