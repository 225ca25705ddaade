//! Where kernels run: the simulator, or a GPU through HIP.

#[allow(unsafe_code, reason = "other libraries hand over raw pointers")]
mod foreign;
#[allow(unsafe_code, reason = "this is the boundary with the GPU's runtime")]
mod hip;
mod simulator;

use crate::code::Code;
use crate::error::invalid;
use crate::profile::Recorder;
use crate::{Error, Result, Target};
use foreign::Owner;
use hip::Hip;
pub(crate) use hip::comgr;
use kernel_dsl_sim::capture::Verdict;
use kernel_dsl_sim::{Capture, Launch, WaveOrder};
use simulator::Simulator;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A simulated or a real GPU, and one in-order queue of work on it. Clones share both.
///
/// ```
/// # use kernel_dsl::prelude::*;
/// let gpu = Device::hip(0).unwrap_or_else(|_| Device::simulator(Target::Gfx942));
/// let buffer = gpu.upload(&[1.0_f32, 2.0], [2])?;
/// assert_eq!(buffer.to_vec()?, [1.0, 2.0]);
/// # Ok::<(), kernel_dsl::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    target: Target,
    backend: Arc<Backend>,
    pub(crate) recorder: Arc<Recorder>,
}

enum Backend {
    Simulator(Simulator),
    Hip(Hip),
}

/// Calls the method of whichever back end a device has.
macro_rules! dispatch {
    ($device:expr, $($call:tt)*) => {
        match &*$device.backend {
            Backend::Simulator(simulator) => simulator.$($call)*,
            Backend::Hip(hip) => hip.$($call)*,
        }
    };
}

/// Device memory, which is freed with this unless another library owns it.
#[derive(Debug)]
pub(crate) struct Allocation {
    pub device: Device,
    pub address: u64,
    pub bytes: u64,
    owner: Owner,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match (self.owner, &*self.device.backend) {
            (Owner::Device, _) => dispatch!(self.device, free(self.address)),
            (Owner::Host, Backend::Simulator(simulator)) => {
                simulator.release(self.address, self.bytes)
            }
            _ => {}
        }
    }
}

/// One launch, whose arguments still lack their addresses.
pub(crate) struct Request<'a> {
    pub code: &'a Code,
    pub launch: Launch,
    pub pointers: Vec<Pointer<'a>>,
}

pub(crate) struct Pointer<'a> {
    pub name: &'a str,
    /// Where it goes in the kernel arguments.
    pub offset: usize,
    pub to: Pointee,
}

#[derive(Clone, Copy)]
pub(crate) enum Pointee {
    Address(u64),
    Workspace { bytes: u64, zeroed: bool },
}

impl Pointer<'_> {
    fn write(&self, address: u64, launch: &mut Launch) {
        launch.kernarg[self.offset..][..8].copy_from_slice(&address.to_le_bytes());
    }
}

impl Device {
    /// A simulated GPU with empty memory. A launch on it fails if the simulator's checks find a fault.
    pub fn simulator(target: Target) -> Self {
        Self::simulator_with_order(target, WaveOrder::Forward)
    }

    /// As [`Device::simulator`], with the waves of a workgroup taking turns in the given order.
    pub fn simulator_with_order(target: Target, order: WaveOrder) -> Self {
        Self {
            target,
            backend: Arc::new(Backend::Simulator(Simulator::new(order))),
            recorder: Arc::default(),
        }
    }

    /// The chip.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Whether this is the simulator.
    pub fn is_simulator(&self) -> bool {
        matches!(*self.backend, Backend::Simulator(_))
    }

    /// Waits for every launch so far. Launches on the simulator finish before they return.
    pub fn synchronize(&self) -> Result<()> {
        if self.is_simulator() { Ok(()) } else { self.as_hip("waiting")?.synchronize() }
    }

    /// The time that a real GPU spends on what `work` launches, measured with events.
    ///
    /// The simulator has no clock; ask [`Kernel::model`](crate::Kernel::model) instead.
    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
        self.as_hip("measuring time")?.time(work)
    }

    /// Runs anybody's capture here, and compares its buffers with their expected contents.
    pub fn replay(&self, capture: &Capture) -> Result<Verdict> {
        if capture.target.name() != self.target.name() {
            let (kernel, compiled) = (capture.symbol.clone(), capture.target.to_string());
            return Err(Error::WrongTarget { kernel, compiled, device: self.target });
        }
        let mut allocations = Vec::new();
        for buffer in &capture.buffers {
            let allocation = self.allocate(buffer.data.len() as u64)?;
            self.write(allocation.address, &buffer.data)?;
            allocations.push(allocation);
        }
        let addresses: Vec<u64> = allocations.iter().map(|allocation| allocation.address).collect();
        let code = Code::new(self.target, capture.asm.clone(), capture.symbol.clone());
        let launch = capture.launch_at(&addresses)?;
        let findings = match self.launch(Request { code: &code, launch, pointers: Vec::new() }) {
            Err(Error::Findings { findings, .. }) => findings,
            other => other.map(|()| Vec::new())?,
        };
        let mut comparisons = Vec::new();
        for (buffer, address) in capture.buffers.iter().zip(addresses) {
            let mut after = vec![0; buffer.data.len()];
            self.read(address, &mut after)?;
            comparisons.extend(buffer.compare(&after));
        }
        Ok(Verdict { findings, comparisons, instructions: 0 })
    }

    fn as_hip(&self, purpose: &str) -> Result<&Hip> {
        match &*self.backend {
            Backend::Hip(hip) => Ok(hip),
            Backend::Simulator(_) => {
                invalid(format!("{purpose} needs a real GPU, not the simulator"))
            }
        }
    }

    pub(crate) fn shares_memory_with(&self, other: &Self) -> bool {
        match (&*self.backend, &*other.backend) {
            (Backend::Hip(this), Backend::Hip(other)) => this.ordinal() == other.ordinal(),
            _ => Arc::ptr_eq(&self.backend, &other.backend),
        }
    }

    /// Zeroed memory.
    pub(crate) fn allocate(&self, bytes: u64) -> Result<Allocation> {
        let address = dispatch!(self, allocate(bytes))?;
        Ok(Allocation { device: self.clone(), address, bytes, owner: Owner::Device })
    }

    pub(crate) fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        dispatch!(self, read(address, bytes))
    }

    pub(crate) fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        dispatch!(self, write(address, bytes))
    }

    pub(crate) fn launch(&self, request: Request) -> Result<()> {
        dispatch!(self, launch(request))
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &*self.backend {
            Backend::Simulator(_) => write!(f, "simulated {}", self.target),
            Backend::Hip(hip) => write!(f, "HIP device {} ({})", hip.ordinal(), self.target),
        }
    }
}

/// Nothing that these locks guard is left half-changed by a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
