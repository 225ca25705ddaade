//! The simulator as a device.

use super::{Pointee, Request, lock};
use crate::{Error, Result};
use kernel_dsl_sim::{Memory, Options, WaveOrder};
use std::sync::Mutex;

pub(super) struct Simulator {
    memory: Mutex<Memory>,
    wave_order: WaveOrder,
}

impl Simulator {
    pub fn new(wave_order: WaveOrder) -> Self {
        Self { memory: Mutex::default(), wave_order }
    }

    pub fn allocate(&self, bytes: u64) -> Result<u64> {
        Ok(lock(&self.memory).allocate("buffer", bytes)?)
    }

    pub fn free(&self, address: u64) {
        lock(&self.memory).free(address);
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        Ok(lock(&self.memory).read(address, bytes)?)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        Ok(lock(&self.memory).write(address, bytes)?)
    }

    pub fn launch(&self, request: Request) -> Result<()> {
        let (mut memory, mut workspaces) = (lock(&self.memory), Vec::new());
        let result = self.run(request, &mut memory, &mut workspaces);
        workspaces.into_iter().for_each(|address| memory.free(address));
        result
    }

    fn run(&self, request: Request, memory: &mut Memory, workspaces: &mut Vec<u64>) -> Result<()> {
        let Request { code, mut launch, pointers } = request;
        let mut zeroed_spans = Vec::new();
        for pointer in &pointers {
            let address = match pointer.to {
                Pointee::Address(address) => address,
                Pointee::Workspace { bytes, zeroed } => {
                    let address = memory.allocate(pointer.name, bytes)?;
                    workspaces.push(address);
                    if zeroed {
                        zeroed_spans.push((pointer.name, address, bytes));
                    } else {
                        memory.write(address, &vec![crate::launch::GARBAGE; bytes as usize])?;
                    }
                    address
                }
            };
            memory.rename(address, pointer.name);
            pointer.write(address, &mut launch);
        }
        let options = Options { wave_order: self.wave_order, ..Options::default() };
        let findings = kernel_dsl_sim::run(code.program()?, &launch, memory, &options)?.findings;
        if !findings.is_empty() {
            return Err(Error::Findings { kernel: code.symbol.clone(), findings });
        }
        // A GPU uses the same workspace for the next launch.
        for (name, address, bytes) in zeroed_spans {
            let mut left = vec![0; bytes as usize];
            memory.read(address, &mut left)?;
            if left.iter().any(|&byte| byte != 0) {
                return Err(Error::WrongResult(format!("the kernel did not clear `{name}`")));
            }
        }
        Ok(())
    }
}
