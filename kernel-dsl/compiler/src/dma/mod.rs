//! Strided transfers: access patterns, DMA engines as data, and one legaliser for them all.
//!
//! A [`Pattern`] says which elements move and in which order. An [`Engine`] says what one
//! descriptor can express. [`legalise`] rewrites the first to fit the second without changing the
//! sequence of addresses, or says which dimension breaks which limit.
//!
//! ```
//! use kernel_dsl_compiler::dma::{Engine, Pattern, legalise};
//!
//! // Four dimensions, for a tile that can walk three.
//! let blocked = Pattern::new(&[8, 8, 8, 4], &[32, 4, 256, 1])?;
//! let transfer = legalise(&blocked, 2, &Engine::AIE_CORE)?;
//! assert_eq!(transfer.pattern.sizes(), [64, 8, 4]);
//! assert_eq!(transfer.pattern.strides(), [4, 256, 1]);
//! assert!(transfer.addresses().eq(blocked.addresses()));
//! # Ok::<(), kernel_dsl_compiler::dma::Error>(())
//! ```

mod engine;
mod error;
mod legalise;
mod pattern;
pub mod tdm;
#[cfg(test)]
mod tests;

pub use engine::{Engine, Slot, ZeroStride};
pub use error::Error;
pub use legalise::{Transfer, legalise, legalise_with_loops};
pub use pattern::{Dim, Pattern};
