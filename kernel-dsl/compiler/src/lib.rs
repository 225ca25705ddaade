//! Typed IR in, AMDGPU assembly out.
