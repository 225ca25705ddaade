//! What the example programs share.
//!
//! The other files in this folder hold their kernels. Each program includes its own with `#[path]`,
//! so that building one does not compile the kernels of all.

pub mod support;

/// No program launches these, but they must build.
#[cfg(test)]
mod data_movers;
