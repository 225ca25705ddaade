//! Assembly, decoded for the simulator or assembled for a GPU when first needed.

use crate::device::comgr;
use crate::{Result, Target};
use kernel_dsl_sim::{Arch, Program, llvm};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// Assembly, and what devices make of it.
#[derive(Debug)]
pub(crate) struct Code {
    /// Unique in this process.
    pub id: u64,
    pub target: Target,
    pub asm: String,
    pub symbol: String,
    program: OnceLock<Program>,
    object: OnceLock<Vec<u8>>,
}

impl Code {
    pub fn new(target: Target, asm: String, symbol: String) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { id, target, asm, symbol, program: OnceLock::new(), object: OnceLock::new() }
    }

    pub fn arch(&self) -> Result<Arch> {
        Ok(self.target.name().parse()?)
    }

    pub fn program(&self) -> Result<&Program> {
        cached(&self.program, || Ok(Program::parse(&self.asm, &self.symbol)?))
    }

    pub fn object(&self) -> Result<&Vec<u8>> {
        cached(&self.object, || self.assemble())
    }

    /// With ROCm's own assembler, and with LLVM's programs if that is missing or too old.
    fn assemble(&self) -> Result<Vec<u8>> {
        let arch = self.arch()?;
        let comgr =
            || comgr::assemble(&self.asm, self.target).map_err(|cause| format!("comgr: {cause}"));
        let llvm = || llvm::assemble(&self.asm, arch).map_err(|cause| cause.to_string());
        let prefers_llvm = std::env::var_os("KERNEL_DSL_LLVM").is_some_and(|path| !path.is_empty());
        let [first, second]: [&dyn Fn() -> _; 2] =
            if prefers_llvm { [&llvm, &comgr] } else { [&comgr, &llvm] };
        let both = |one| {
            second().map_err(|other| format!("no assembler took `{}`\n{one}\n{other}", self.symbol))
        };
        Ok(first().or_else(both).map_err(kernel_dsl_sim::Error::Llvm)?)
    }
}

fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
