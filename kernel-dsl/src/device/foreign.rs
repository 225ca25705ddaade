//! Buffers over memory that another library owns.

use super::{Allocation, Backend, Device};
use crate::error::invalid;
use crate::strides::Layout;
use crate::{AnyBuffer, Buffer, Number, Result};
use std::ops::Range;

impl Device {
    /// A buffer in memory that another library owns. It is never freed from here.
    ///
    /// On a GPU, `pointer` is a device address. The simulator takes an address in one of its own
    /// buffers, or one in the host's memory, so that the same glue can be tested without a GPU.
    ///
    /// # Safety
    /// Every byte from the first element to the last must be such memory for as long as the buffer
    /// or a view of it is used, and other work on it must be ordered with this device's.
    pub unsafe fn wrap<T: Number>(
        &self,
        pointer: *mut T,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> Result<Buffer<T>> {
        let layout = Layout::new(shape.as_ref(), strides.as_ref())?;
        layout.check_rows(T::ELEMENT, 0)?;
        if !pointer.is_aligned() || pointer.is_null() && layout.len() > 0 {
            return invalid(format!("{pointer:?} is not the address of a `{}`", T::ELEMENT));
        }
        let (address, bytes) =
            (pointer as u64, crate::number::bytes_for(T::ELEMENT, layout.span()) as u64);
        let owner = match &*self.backend {
            Backend::Simulator(simulator) => simulator.adopt(address, bytes)?,
            Backend::Hip(_) => Owner::Other,
        };
        let memory = Allocation { device: self.clone(), address, bytes, owner };
        Ok(Buffer::new(AnyBuffer::new(memory, T::ELEMENT, layout)))
    }
}

/// Whose memory an [`Allocation`] is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Owner {
    Device,
    /// Device memory that something else frees.
    Other,
    /// The host's memory, lent to the simulator.
    Host,
}

/// The ranges of the host's memory that are lent to a simulator.
#[derive(Default)]
pub(super) struct HostRanges(Vec<Range<u64>>);

impl HostRanges {
    /// Only [`Device::wrap`] may call this, as its caller vouches for the range.
    pub fn lend(&mut self, range: Range<u64>) {
        self.0.push(range);
    }

    pub fn take_back(&mut self, range: Range<u64>) {
        if let Some(index) = self.0.iter().position(|lent| *lent == range) {
            self.0.swap_remove(index);
        }
    }

    /// How many lent bytes there are from `address` on, if it is lent.
    pub fn room(&self, address: u64) -> Option<usize> {
        let holding = self.0.iter().filter(|range| range.contains(&address));
        holding.map(|range| (range.end - address) as usize).max()
    }

    /// Whether the bytes are lent, and were read.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> bool {
        let is_lent = self.room(address) >= Some(bytes.len());
        if is_lent {
            // SAFETY: the range is lent, so the caller of `wrap` keeps it valid and unchanged.
            unsafe { std::ptr::copy(address as *const u8, bytes.as_mut_ptr(), bytes.len()) };
        }
        is_lent
    }

    /// Whether the bytes are lent, and were written.
    pub fn write(&self, address: u64, bytes: &[u8]) -> bool {
        let is_lent = self.room(address) >= Some(bytes.len());
        if is_lent {
            // SAFETY: the range is lent, so the caller of `wrap` keeps it valid and unused.
            unsafe { std::ptr::copy(bytes.as_ptr(), address as *mut u8, bytes.len()) };
        }
        is_lent
    }
}
