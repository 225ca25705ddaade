//! The ways out of the simulator: HIP, exported files, captures, and imported solutions.

mod captures;
mod checking;
mod export;
mod family;
mod hip;
mod import;
mod options;
mod tuning;

#[path = "../../../examples/src/fused.rs"]
mod fused;
#[path = "../../../examples/src/matmul.rs"]
mod matmul;
