//! The kernels of the example programs, and what those programs share.

pub mod attention;
pub mod causal;
pub mod data_movers;
pub mod fused;
pub mod linear;
pub mod matmul;
pub mod scaled_fp8;
pub mod scheduled;
pub mod sub_iterations;
pub mod support;
