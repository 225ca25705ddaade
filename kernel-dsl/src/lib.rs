//! Matrix kernels as short Rust functions.
