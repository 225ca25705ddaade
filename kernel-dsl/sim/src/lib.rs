//! Runs, checks and times AMDGPU assembly.
