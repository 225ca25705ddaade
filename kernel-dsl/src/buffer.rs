//! Tensors in a device's memory.

use crate::device::Allocation;
use crate::error::invalid;
use crate::ir::Element;
use crate::number::{bits_at, bytes_for, dtype, set_bits};
use crate::strides::{Footprint, Layout};
use crate::{Device, Number, Result};
use std::borrow::Cow;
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
    /// Shared, so that a launch need not copy it.
    pub(crate) layout: Arc<Layout>,
}

impl Device {
    /// Copies `data`, last dimension fastest, into a new dense buffer.
    pub fn upload<T: Number>(&self, data: &[T], shape: impl AsRef<[usize]>) -> Result<Buffer<T>> {
        check_length(data.len(), &Layout::dense(shape.as_ref())?)?;
        let mut buffer = self.zeros(shape)?;
        buffer.write(data)?;
        Ok(buffer)
    }

    /// A new dense buffer from little-endian bytes, as a model's file holds them. A 4-bit type has
    /// two elements in a byte, the even one in the low half, and each of its rows starts on a byte.
    ///
    /// ```
    /// # use kernel_dsl::prelude::*;
    /// let weights = Device::simulator(Target::Gfx950).upload_bytes::<u4>(&[0x21, 0x43], [1, 4])?;
    /// assert_eq!(weights.to_vec()?, [1, 2, 3, 4].map(u4::from_bits));
    /// # Ok::<(), kernel_dsl::Error>(())
    /// ```
    pub fn upload_bytes<T: Number>(
        &self,
        bytes: &[u8],
        shape: impl AsRef<[usize]>,
    ) -> Result<Buffer<T>> {
        check_bytes(bytes.len(), T::ELEMENT, &Layout::of(T::ELEMENT, shape.as_ref(), 0)?)?;
        let mut buffer = self.zeros(shape)?;
        buffer.write_bytes(bytes)?;
        Ok(buffer)
    }

    /// A new dense buffer of zeros. The simulator spends host memory only on what is written, so
    /// there it may be as large as 1 TiB.
    pub fn zeros<T: Number>(&self, shape: impl AsRef<[usize]>) -> Result<Buffer<T>> {
        self.zeros_of(T::ELEMENT, shape).map(Buffer::new)
    }

    /// As [`Device::zeros`], for a type chosen at run time.
    pub fn zeros_of(&self, element: Element, shape: impl AsRef<[usize]>) -> Result<AnyBuffer> {
        let layout = Layout::of(element, shape.as_ref(), 0)?;
        let allocation = self.allocate(bytes_for(element, layout.span()) as u64)?;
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

/// The bytes of the elements, with nothing between the rows.
fn packed_bytes(element: Element, layout: &Layout) -> usize {
    layout.in_units(element).len() * element.bytes() as usize
}

fn check_bytes(given: usize, element: Element, layout: &Layout) -> Result<()> {
    let (shape, needed) = (&layout.shape, packed_bytes(element, layout));
    if given != needed {
        return invalid(format!(
            "shape {shape:?} of `{element}` takes {needed} bytes, but {given} were given"
        ));
    }
    Ok(())
}

impl<T: Number> Buffer<T> {
    pub(crate) fn new(any: AnyBuffer) -> Self {
        Self { any, element: PhantomData }
    }

    /// Another tensor in the same memory, `offset` elements after this one's first. Strides count
    /// elements. It keeps the memory alive, and must lie within it. For a 4-bit type, the offset and
    /// the strides of rows must be even.
    pub fn view(
        &self,
        offset: usize,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> Result<Self> {
        self.any.view(offset, shape, strides).map(Self::new)
    }

    /// A view of a range of positions along one axis.
    ///
    /// ```
    /// # use kernel_dsl::prelude::*;
    /// let numbers = Device::simulator(Target::Gfx942).upload(&[1, 2, 3, 4, 5, 6], [6])?;
    /// let right = numbers.reshape([2, 3])?.narrow(1, 1..3)?;
    /// assert_eq!(right.to_vec()?, [2, 3, 5, 6]);
    /// assert!(right.reshape([4]).is_err() && right.narrow(0, 1..3).is_err());
    /// # Ok::<(), kernel_dsl::Error>(())
    /// ```
    pub fn narrow(&self, axis: usize, range: std::ops::Range<usize>) -> Result<Self> {
        let mut shape = self.shape().to_vec();
        if range.start > range.end || shape.get(axis).is_none_or(|&extent| range.end > extent) {
            return invalid(format!(
                "shape {shape:?} has no positions {range:?} along axis {axis}"
            ));
        }
        shape[axis] = range.len();
        let offset = if range.is_empty() { 0 } else { range.start * self.strides()[axis] };
        self.view(offset, shape, self.strides())
    }

    /// A view of a dense buffer's elements in another shape.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let (old, new) = (Layout::dense(self.shape())?, Layout::dense(shape.as_ref())?);
        check_length(self.len(), &new)?;
        let mut axes = old.shape.iter().zip(old.strides.iter().zip(self.strides()));
        if axes.any(|(&extent, (dense, own))| extent > 1 && dense != own) {
            return invalid(format!("strides {:?} are not dense, so use `view`", self.strides()));
        }
        self.view(0, new.shape, new.strides)
    }

    /// The elements, last dimension fastest, once earlier launches have finished.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut data = zeroed(self.len())?;
        if T::ELEMENT.bits() == 4 {
            data.as_mut_bytes()
                .iter_mut()
                .zip(self.any.bits()?)
                .for_each(|(byte, bits)| *byte = bits as u8);
        } else {
            self.any.read(data.as_mut_bytes())?;
        }
        Ok(data)
    }

    /// Overwrites the elements, last dimension fastest, and leaves what lies between them.
    pub fn write(&mut self, data: &[T]) -> Result<()> {
        check_length(data.len(), &self.any.layout)?;
        if T::ELEMENT.bits() != 4 {
            return self.any.write_bytes(data.as_bytes());
        }
        let mut bytes = zeroed(self.any.packed_bytes())?;
        for (position, &bits) in self.any.packed_positions().zip(data.as_bytes()) {
            set_bits(T::ELEMENT, &mut bytes, position, bits.into());
        }
        self.any.write_bytes(&bytes)
    }

    /// As [`AnyBuffer::write_bytes`].
    pub fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.any.write_bytes(bytes)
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
        Self {
            address: allocation.address,
            allocation: Arc::new(allocation),
            element,
            layout: layout.into(),
        }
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
        layout.check_rows(self.element, offset)?;
        let room = self.allocation.address + self.allocation.bytes - self.address;
        let needed = offset.saturating_add(layout.span());
        let room = room as usize * 8 / self.element.bits() as usize;
        if needed > room {
            let Layout { shape, strides } = layout;
            return invalid(format!(
                "a view of shape {shape:?} and strides {strides:?} at offset {offset} \
                 needs {needed} elements, but the buffer has {room}"
            ));
        }
        let address = self.address + bytes_for(self.element, offset) as u64;
        Ok(Self {
            allocation: self.allocation.clone(),
            address,
            element: self.element,
            layout: layout.into(),
        })
    }

    /// The value of each element, last dimension fastest.
    pub fn values(&self) -> Result<Vec<f64>> {
        let dtype = dtype(self.element);
        Ok(self.bits()?.map(|bits| dtype.decode(&bits.to_le_bytes())).collect())
    }

    /// The elements as little-endian bytes, in the form that [`Device::upload_bytes`] takes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = zeroed(self.packed_bytes())?;
        self.read(&mut bytes)?;
        Ok(bytes)
    }

    /// The bits of each element, last dimension fastest.
    pub(crate) fn bits(&self) -> Result<impl Iterator<Item = u64>> {
        let (element, bytes) = (self.element, self.to_bytes()?);
        Ok(self.packed_positions().map(move |position| bits_at(element, &bytes, position)))
    }

    fn packed_bytes(&self) -> usize {
        packed_bytes(self.element, &self.layout)
    }

    /// The length of the rows, if each ends in the middle of a byte.
    fn odd_row(&self) -> Option<usize> {
        Some(*self.shape().last().unwrap_or(&1))
            .filter(|row| self.element.bits() == 4 && row % 2 == 1)
    }

    /// Where each element lies in [`Self::to_bytes`].
    fn packed_positions(&self) -> impl Iterator<Item = usize> + use<> {
        let odd_row = self.odd_row();
        (0..self.len()).map(move |index| index + odd_row.map_or(0, |row| index / row))
    }

    /// Overwrites the elements with little-endian bytes, in the form that [`Device::upload_bytes`] takes.
    pub fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        check_bytes(bytes.len(), self.element, &self.layout)?;
        let mut bytes = Cow::Borrowed(bytes);
        if let Some(row) = self.odd_row() {
            // The other half of a row's last byte may be an element of another view.
            let (old, bytes) = (self.to_bytes()?, bytes.to_mut());
            for last in (row / 2..bytes.len()).step_by(row.div_ceil(2)) {
                bytes[last] = bytes[last] & 0x0f | old[last] & 0xf0;
            }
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
        let mut bytes = vec![0; bytes_for(self.element, self.layout.span())];
        self.allocation.device.read(self.address, &mut bytes)?;
        Ok(bytes)
    }

    /// The bytes in a contiguous run, and the address of each.
    fn runs(&self) -> (usize, impl Iterator<Item = u64>) {
        let (run, starts) = self.layout.in_units(self.element).runs();
        let addresses = starts.into_iter().map(|start| self.address + (start * self.size()) as u64);
        (run.max(1) * self.size(), addresses)
    }

    pub(crate) fn size(&self) -> usize {
        self.element.bytes() as usize
    }

    pub(crate) fn footprint(&self) -> Footprint<'_> {
        Footprint {
            address: self.address,
            element_bytes: self.size() as u64,
            layout: self.layout.in_units(self.element),
        }
    }
}
