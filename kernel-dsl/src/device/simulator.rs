//! The simulator as a device.

use super::foreign::{HostRanges, Owner};
use super::{Pointee, Request, lock};
use crate::error::invalid;
use crate::{Error, Result};
use kernel_dsl_sim::{Memory, Options, WaveOrder};
use std::sync::Mutex;

pub(super) struct Simulator {
    memory: Mutex<Memory>,
    host: Mutex<HostRanges>,
    wave_order: WaveOrder,
}

impl Simulator {
    pub fn new(wave_order: WaveOrder) -> Self {
        Self { memory: Mutex::default(), host: Mutex::default(), wave_order }
    }

    pub fn allocate(&self, bytes: u64) -> Result<u64> {
        Ok(lock(&self.memory).allocate("buffer", bytes)?)
    }

    pub fn free(&self, address: u64) {
        lock(&self.memory).free(address);
    }

    /// Takes a wrapped range for simulated memory if it starts there, and otherwise for the host's.
    pub fn adopt(&self, address: u64, bytes: u64) -> Result<Owner> {
        let is_simulated = |address| lock(&self.memory).read(address, &mut [0]).is_ok();
        let end = address.saturating_add(bytes);
        if !is_simulated(address) {
            lock(&self.host).lend(address..end);
            return Ok(Owner::Host);
        }
        if bytes > 0 && !is_simulated(end - 1) {
            return invalid(format!(
                "{bytes} bytes at {address:#x} reach past the end of their buffer"
            ));
        }
        Ok(Owner::Other)
    }

    pub fn release(&self, address: u64, bytes: u64) {
        lock(&self.host).take_back(address..address.saturating_add(bytes));
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        if lock(&self.host).read(address, bytes) {
            return Ok(());
        }
        Ok(lock(&self.memory).read(address, bytes)?)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        if lock(&self.host).write(address, bytes) {
            return Ok(());
        }
        Ok(lock(&self.memory).write(address, bytes)?)
    }

    pub fn launch(&self, request: Request) -> Result<()> {
        let (mut memory, mut temporaries) = (lock(&self.memory), Vec::new());
        let result = self.run(request, &mut memory, &mut temporaries);
        temporaries.into_iter().for_each(|address| memory.free(address));
        result
    }

    fn run(&self, request: Request, memory: &mut Memory, temporaries: &mut Vec<u64>) -> Result<()> {
        let Request { code, mut launch, pointers } = request;
        let (host, mut zeroed_spans, mut copies) = (lock(&self.host), Vec::new(), Vec::new());
        for pointer in &pointers {
            let address = match pointer.to {
                Pointee::Address(address) => match host.room(address) {
                    None => address,
                    Some(bytes) => {
                        // The copy is as misaligned as the original, so the kernel takes the same path.
                        let (mut before, skew) = (vec![0; bytes], address % 16);
                        host.read(address, &mut before);
                        let copy = memory.allocate(pointer.name, skew + bytes as u64)?;
                        temporaries.push(copy);
                        memory.write(copy + skew, &before)?;
                        copies.push((address, copy + skew, before));
                        copy + skew
                    }
                },
                Pointee::Workspace { bytes, zeroed } => {
                    let address = memory.allocate(pointer.name, bytes)?;
                    temporaries.push(address);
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
        for (address, copy, before) in copies {
            let mut after = vec![0; before.len()];
            memory.read(copy, &mut after)?;
            // Between a view's rows may lie another output, or memory that is not ours to write.
            for at in (0..after.len()).filter(|&at| after[at] != before[at]) {
                host.write(address + at as u64, &after[at..=at]);
            }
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
