//! Sparse 64-bit device memory, shared by the threads of a launch.

use crate::{Error, Result};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

const PAGE: u64 = 1 << 20;
const LOWEST_ADDRESS: u64 = 1 << 40;
const HIGHEST_ADDRESS: u64 = 1 << 47;

/// Device memory: named allocations of exact sizes, with nothing between them.
///
/// An allocation starts as zeros, and takes host memory only where it is written. Allocations lie
/// far apart, so that no 32-bit offset leads from one into another, and each of 512 bytes or more
/// straddles a multiple of 4 GiB, so that a lost carry in address arithmetic shows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    allocations: BTreeMap<u64, Allocation>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Allocation {
    name: String,
    base: u64,
    size: u64,
    pages: Vec<Page>,
}

/// Empty until it is first written.
#[derive(Debug, Default)]
struct Page(RwLock<Vec<u8>>);

impl Page {
    fn read(&self) -> RwLockReadGuard<'_, Vec<u8>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, size: usize) -> RwLockWriteGuard<'_, Vec<u8>> {
        let mut bytes = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if bytes.is_empty() {
            *bytes = vec![0; size];
        }
        bytes
    }
}

impl Clone for Page {
    fn clone(&self) -> Self {
        Self(RwLock::new(self.read().clone()))
    }
}

impl PartialEq for Page {
    fn eq(&self, other: &Self) -> bool {
        let (mine, theirs) = (self.read(), other.read());
        *mine == *theirs || mine.iter().chain(&*theirs).all(|&byte| byte == 0)
    }
}

impl Eq for Page {}

impl Memory {
    /// The largest allocation, in bytes.
    pub const MAX_ALLOCATION: u64 = 1 << 40;

    /// Memory with no allocations.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allocates `size` zero bytes and returns their address, a multiple of 256. Findings use `name`.
    pub fn allocate(&mut self, name: &str, size: u64) -> Result<u64> {
        if size > Self::MAX_ALLOCATION {
            return Err(Error::Memory(format!(
                "buffer `{name}` of {size} bytes is over the simulator's limit of 1 TiB"
            )));
        }
        let alignment = if size >= 8192 { 4096 } else { 256 };
        let below_boundary = (size / 2).min(1 << 31) / alignment * alignment;
        let base = (self.find_gap(size, 1 << 33).map(|boundary| boundary - below_boundary))
            .or_else(|| self.find_gap(size, 1 << 16))
            .ok_or_else(|| Error::Memory(format!("no addresses are left for buffer `{name}`")))?;
        let pages = (0..size.div_ceil(PAGE)).map(|_| Page::default()).collect();
        self.allocations.insert(base, Allocation { name: name.to_owned(), base, size, pages });
        Ok(base)
    }

    /// The first multiple of `margin` that has `size` bytes free, and a margin on each side.
    fn find_gap(&self, size: u64, margin: u64) -> Option<u64> {
        let mut candidate = LOWEST_ADDRESS;
        for allocation in self.allocations.values() {
            if candidate + size + margin <= allocation.base {
                break;
            }
            candidate = (allocation.base + allocation.size + margin).next_multiple_of(margin);
        }
        (candidate + size <= HIGHEST_ADDRESS).then_some(candidate)
    }

    /// Allocates a copy of `bytes` and returns its address.
    pub fn upload(&mut self, name: &str, bytes: &[u8]) -> Result<u64> {
        let address = self.allocate(name, bytes.len() as u64)?;
        self.write(address, bytes)?;
        Ok(address)
    }

    /// Frees the allocation that starts at `address`, if there is one.
    pub fn free(&mut self, address: u64) {
        self.allocations.remove(&address);
    }

    /// Changes the name that findings use for the allocation that holds `address`.
    pub fn rename(&mut self, address: u64, name: &str) {
        if let Some((_, allocation)) = self.allocations.range_mut(..=address).next_back() {
            name.clone_into(&mut allocation.name);
        }
    }

    /// Fills `bytes` from `address` on. They must lie within one allocation.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.reader()
            .read(address, bytes)
            .then_some(())
            .ok_or_else(|| self.refusal(address, bytes.len()))
    }

    /// Copies `bytes` to `address`. They must lie within one allocation.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.writer()
            .write(address, bytes)
            .then_some(())
            .ok_or_else(|| self.refusal(address, bytes.len()))
    }

    fn refusal(&self, address: u64, length: usize) -> Error {
        Error::Memory(format!("cannot copy {}", self.describe(address, length)))
    }

    /// Places a stray access relative to the nearest allocation.
    pub(crate) fn describe(&self, address: u64, length: usize) -> String {
        let distance = |a: &&Allocation| {
            a.base.saturating_sub(address).max(address.saturating_sub(a.base + a.size))
        };
        match self
            .allocations
            .values()
            .min_by_key(distance)
            .filter(|nearest| distance(nearest) <= 1 << 33)
        {
            Some(Allocation { name, base, size, .. }) => {
                format!(
                    "{length} bytes at offset {} of `{name}`, which has {size} bytes",
                    address.wrapping_sub(*base) as i64
                )
            }
            None => format!("{length} bytes at {address:#x}, far from every buffer"),
        }
    }

    fn holding(&self, address: u64, length: usize) -> Option<&Allocation> {
        let (_, allocation) = self.allocations.range(..=address).next_back()?;
        ((address - allocation.base).saturating_add(length as u64) <= allocation.size)
            .then_some(allocation)
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Cursor { memory: self, held: None }
    }

    pub(crate) fn writer(&self) -> Writer<'_> {
        Cursor { memory: self, held: None }
    }
}

/// Keeps the last page locked, as the lanes of one instruction mostly share it. It never holds two.
pub(crate) struct Cursor<'a, Guard> {
    memory: &'a Memory,
    held: Option<(Range<u64>, Guard)>,
}

pub(crate) type Reader<'a> = Cursor<'a, RwLockReadGuard<'a, Vec<u8>>>;
pub(crate) type Writer<'a> = Cursor<'a, RwLockWriteGuard<'a, Vec<u8>>>;

impl<'a, Guard> Cursor<'a, Guard> {
    /// Calls `visit(page, offset in page, part of the access)` for each page of an access, if it is
    /// within one allocation.
    #[inline(always)]
    fn visit(
        &mut self,
        address: u64,
        length: usize,
        lock: impl Fn(&'a Page, usize) -> Guard,
        mut visit: impl FnMut(&mut Guard, usize, Range<usize>),
    ) -> bool {
        if let Some((span, page)) = &mut self.held
            && span.start <= address
            && address < span.end
            && length as u64 <= span.end - address
        {
            visit(page, (address - span.start) as usize, 0..length);
            return true;
        }
        let Some(allocation) = self.memory.holding(address, length) else { return length == 0 };
        let mut done = 0;
        while done < length {
            let offset = address - allocation.base + done as u64;
            let start = offset / PAGE * PAGE;
            let size = PAGE.min(allocation.size - start);
            let part = (length - done).min((start + size - offset) as usize);
            self.held = None;
            let mut page = lock(&allocation.pages[(offset / PAGE) as usize], size as usize);
            visit(&mut page, (offset - start) as usize, done..done + part);
            self.held = Some((allocation.base + start..allocation.base + start + size, page));
            done += part;
        }
        true
    }
}

impl Reader<'_> {
    /// The address and the bytes of the page that was read last, unless it was never written.
    pub fn page(&self) -> Option<(u64, &[u8])> {
        let (span, page) = self.held.as_ref().filter(|(_, page)| !page.is_empty())?;
        Some((span.start, page))
    }

    /// Returns false, and reads nothing, if the bytes are not within one allocation.
    #[inline]
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> bool {
        self.visit(
            address,
            bytes.len(),
            |page, _| page.read(),
            |page, at, part| match page.get(at..at + part.len()) {
                Some(stored) => bytes[part].copy_from_slice(stored),
                None => bytes[part].fill(0),
            },
        )
    }
}

impl Writer<'_> {
    /// Returns false, and writes nothing, if the bytes are not within one allocation.
    #[inline]
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> bool {
        self.update(address, bytes.len(), |stored, part| stored.copy_from_slice(&bytes[part]))
    }

    /// Lets `change` edit the stored bytes, page by page, while no other thread can see them.
    #[inline]
    pub fn update(
        &mut self,
        address: u64,
        length: usize,
        mut change: impl FnMut(&mut [u8], Range<usize>),
    ) -> bool {
        self.visit(address, length, Page::write, |page, at, part| {
            change(&mut page[at..at + part.len()], part)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_allocation_is_sparse_and_exact() {
        let mut memory = Memory::new();
        let size = (9 << 30) + 3;
        let base = memory.allocate("d", size).unwrap();
        memory.write(base + 5 * PAGE - 2, &[1, 2, 3, 4]).unwrap();
        let mut bytes = [9; 6];
        memory.read(base + 5 * PAGE - 3, &mut bytes).unwrap();
        assert_eq!(bytes, [0, 1, 2, 3, 4, 0]);
        memory.read(base + size - 6, &mut bytes).unwrap();
        assert_eq!(bytes, [0; 6]);
        assert!(memory.read(base + size - 5, &mut bytes).unwrap_err().to_string().contains("`d`"));
        assert!(memory.write(base - 1, &[0]).is_err());
    }

    #[test]
    fn freed_addresses_are_reused() {
        let mut memory = Memory::new();
        let first = memory.upload("a", &[1; 100]).unwrap();
        assert_ne!(memory.allocate("empty", 0).unwrap(), first);
        memory.free(first);
        assert!(memory.read(first, &mut [0]).is_err());
        assert_eq!(memory.allocate("b", 100).unwrap(), first);
    }
}
