//! Tensors in a device's memory.

use crate::device::Allocation;
use crate::error::invalid;
use crate::ir::Element;
use crate::number::dtype;
use crate::strides::{Footprint, Layout};
use crate::{Device, Number, Result};
use std::marker::PhantomData;
use std::sync::Arc;
use zerocopy::IntoBytes;

/// A tensor in a device's memory, with a shape and strides. Its last dimension is contiguous.
///
/// ```
/// # use kernel_dsl::prelude::*;
/// let gpu = Device::simulator(Target::Gfx942);
/// let matrix = gpu.upload(&[1, 2, 3, 4, 5, 6], [2, 3])?;
/// let mut right = matrix.view(1, [2, 2], [3, 1])?;
/// assert_eq!(right.to_vec()?, [2, 3, 5, 6]);
/// right.write(&[0; 4])?;
/// assert_eq!(matrix.to_vec()?, [1, 0, 0, 4, 0, 0]);
/// # Ok::<(), kernel_dsl::Error>(())
/// ```
#[derive(Debug)]
pub struct Buffer<T> {
    any: AnyBuffer,
    element: PhantomData<T>,
}

/// A [`Buffer`] whose element type is known only at run time.
#[derive(Debug)]
pub struct AnyBuffer {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) address: u64,
    pub(crate) element: Element,
    pub(crate) layout: Layout,
}

impl Device {
    /// Copies `data`, last dimension fastest, into a new dense buffer.
    pub fn upload<T: Number>(&self, data: &[T], shape: impl AsRef<[usize]>) -> Result<Buffer<T>> {
        check_length(data.len(), &Layout::dense(shape.as_ref())?)?;
        let mut buffer = self.zeros(shape)?;
        buffer.write(data)?;
        Ok(buffer)
    }

    /// A new dense buffer of zeros. The simulator spends host memory only on what is written, so
    /// there it may be as large as 1 TiB.
    pub fn zeros<T: Number>(&self, shape: impl AsRef<[usize]>) -> Result<Buffer<T>> {
        self.zeros_of(T::ELEMENT, shape).map(Buffer::new)
    }

    /// As [`Device::zeros`], for a type chosen at run time.
    pub fn zeros_of(&self, element: Element, shape: impl AsRef<[usize]>) -> Result<AnyBuffer> {
        let layout = Layout::dense(shape.as_ref())?;
        let allocation = self.allocate(layout.span() as u64 * u64::from(element.bytes()))?;
        Ok(AnyBuffer::new(allocation, element, layout))
    }
}

fn check_length(length: usize, layout: &Layout) -> Result<()> {
    let (shape, elements) = (&layout.shape, layout.len());
    if length != elements {
        return invalid(format!(
            "shape {shape:?} has {elements} elements, but {length} were given"
        ));
    }
    Ok(())
}

impl<T: Number> Buffer<T> {
    pub(crate) fn new(any: AnyBuffer) -> Self {
        Self { any, element: PhantomData }
    }

    /// Another tensor in the same memory, `offset` elements after this one's first. Strides count
    /// elements. It keeps the memory alive, and must lie within it.
    pub fn view(
        &self,
        offset: usize,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> Result<Self> {
        self.any.view(offset, shape, strides).map(Self::new)
    }

    /// The elements, last dimension fastest, once earlier launches have finished.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut data = zeroed(self.len())?;
        self.any.read(data.as_mut_bytes())?;
        Ok(data)
    }

    /// Overwrites the elements, last dimension fastest, and leaves what lies between them.
    pub fn write(&mut self, data: &[T]) -> Result<()> {
        check_length(data.len(), &self.any.layout)?;
        self.any.write_bytes(data.as_bytes())
    }
}

fn zeroed<T: Number>(length: usize) -> Result<Vec<T>> {
    T::new_vec_zeroed(length)
        .or_else(|_| invalid(format!("the host has no room for {length} elements")))
}

impl<T> std::ops::Deref for Buffer<T> {
    type Target = AnyBuffer;

    fn deref(&self) -> &AnyBuffer {
        &self.any
    }
}

impl AnyBuffer {
    pub(crate) fn new(allocation: Allocation, element: Element, layout: Layout) -> Self {
        Self { address: allocation.address, allocation: Arc::new(allocation), element, layout }
    }

    /// The type of its elements.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The extent of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The distance between neighbours along each dimension, in elements.
    pub fn strides(&self) -> &[usize] {
        &self.layout.strides
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether some extent is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device address of the first element, for other libraries.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// As [`Buffer::view`].
    pub fn view(
        &self,
        offset: usize,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> Result<Self> {
        let layout = Layout::new(shape.as_ref(), strides.as_ref())?;
        let room = self.allocation.address + self.allocation.bytes - self.address;
        let (needed, room) = (offset.saturating_add(layout.span()), room as usize / self.size());
        if needed > room {
            let Layout { shape, strides } = layout;
            return invalid(format!(
                "a view of shape {shape:?} and strides {strides:?} at offset {offset} \
                 needs {needed} elements, but the buffer has {room}"
            ));
        }
        let address = self.address + (offset * self.size()) as u64;
        Ok(Self { allocation: self.allocation.clone(), address, element: self.element, layout })
    }

    /// The value of each element, last dimension fastest.
    pub fn values(&self) -> Result<Vec<f64>> {
        let mut bytes: Vec<i8> = zeroed(self.len() * self.size())?;
        self.read(bytes.as_mut_bytes())?;
        let dtype = dtype(self.element);
        Ok(bytes.as_bytes().chunks(self.size()).map(|element| dtype.decode(element)).collect())
    }

    /// Overwrites the elements with little-endian bytes, last dimension fastest.
    pub fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        let (given, needed) = (bytes.len(), self.len() * self.size());
        if given != needed {
            return invalid(format!("the buffer takes {needed} bytes, but {given} were given"));
        }
        let (run, addresses) = self.runs();
        let mut runs = addresses.zip(bytes.chunks(run));
        runs.try_for_each(|(address, run)| self.allocation.device.write(address, run))
    }

    fn read(&self, bytes: &mut [u8]) -> Result<()> {
        let (run, addresses) = self.runs();
        let mut runs = addresses.zip(bytes.chunks_mut(run));
        runs.try_for_each(|(address, run)| self.allocation.device.read(address, run))
    }

    /// Every byte from the first element to the last.
    pub(crate) fn read_span(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.layout.span() * self.size()];
        self.allocation.device.read(self.address, &mut bytes)?;
        Ok(bytes)
    }

    /// The bytes in a contiguous run, and the address of each.
    fn runs(&self) -> (usize, impl Iterator<Item = u64>) {
        let (run, starts) = self.layout.runs();
        let addresses = starts.into_iter().map(|start| self.address + (start * self.size()) as u64);
        (run.max(1) * self.size(), addresses)
    }

    pub(crate) fn size(&self) -> usize {
        self.element.bytes() as usize
    }

    pub(crate) fn footprint(&self) -> Footprint<'_> {
        Footprint { address: self.address, element_bytes: self.size() as u64, layout: &self.layout }
    }
}
