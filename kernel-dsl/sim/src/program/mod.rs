//! A kernel, decoded from assembly text.
#![allow(dead_code)]

mod descriptor;
mod instruction;

pub use descriptor::Descriptor;
pub use instruction::{
    Class, Counter, File, Instruction, MatrixInput, MatrixShape, Registers, Waits,
};

use crate::{Arch, Error, Result};

/// One kernel.
#[derive(Clone, Debug)]
pub struct Program {
    /// The chip that `.amdgcn_target` names.
    pub arch: Arch,
    /// The kernel's name.
    pub symbol: String,
    /// Its descriptor.
    pub descriptor: Descriptor,
    /// Its code, in the order of the text.
    pub instructions: Vec<Instruction>,
    /// The index of the first instruction to run.
    pub entry: u32,
}

impl Program {
    /// Decodes the kernel `symbol` from complete assembly. An empty `symbol` means the only kernel there.
    pub fn parse(_text: &str, _symbol: &str) -> Result<Self> {
        Err(Error::Program("parsing has not landed yet".into()))
    }
}
