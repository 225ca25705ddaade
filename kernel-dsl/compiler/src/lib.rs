//! Typed IR in, AMDGPU assembly out.

pub mod dma;
