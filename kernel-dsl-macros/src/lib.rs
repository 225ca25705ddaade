//! The `#[gemm_kernel]` attribute.
