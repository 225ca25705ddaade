//! Where a tensor's elements lie, relative to its first.

use crate::Result;
use crate::error::invalid;
use crate::ir::Element;
use std::borrow::Cow;

/// Extents and strides, in elements. The last dimension is contiguous.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

/// More elements than any device holds, and few enough that byte counts cannot overflow.
const MAX_ELEMENTS: usize = usize::MAX >> 8;

impl Layout {
    pub fn new(shape: &[usize], strides: &[usize]) -> Result<Self> {
        if shape.len() != strides.len() {
            return invalid(format!("shape {shape:?} and strides {strides:?} differ in length"));
        }
        if shape.last().is_some_and(|&n| n > 1) && strides.last() != Some(&1) {
            return invalid(format!(
                "the last of strides {strides:?} must be 1; for a transposed operand, \
                 swap the dimensions in the kernel's signature"
            ));
        }
        let layout = Self { shape: shape.to_vec(), strides: strides.to_vec() };
        if layout.len().max(layout.span()) > MAX_ELEMENTS {
            return invalid(format!("shape {shape:?} with strides {strides:?} is too large"));
        }
        Ok(layout)
    }

    pub fn dense(shape: &[usize]) -> Result<Self> {
        Self::padded(shape, 0)
    }

    /// Dense, but for `padding` unused elements after each row.
    pub fn padded(shape: &[usize], padding: usize) -> Result<Self> {
        let mut strides = vec![1_usize; shape.len()];
        for axis in (1..shape.len()).rev() {
            let gap = if axis + 1 == shape.len() { padding } else { 0 };
            strides[axis - 1] = strides[axis].saturating_mul(shape[axis].saturating_add(gap));
        }
        Self::new(shape, &strides)
    }

    /// As [`Layout::padded`], with one more element where a row would start in the middle of a byte.
    pub fn of(element: Element, shape: &[usize], padding: usize) -> Result<Self> {
        let is_odd = shape.last().is_some_and(|row| (row ^ padding) % 2 == 1);
        Self::padded(shape, padding.saturating_add((element.bits() == 4 && is_odd).into()))
    }

    /// Refuses a layout in which a row of 4-bit elements starts in the middle of a byte.
    pub fn check_rows(&self, element: Element, offset: usize) -> Result<()> {
        let strides = self.shape.iter().zip(&self.strides).rev().skip(1);
        let odd = strides.filter(|(extent, _)| **extent > 1).find(|(_, stride)| *stride % 2 == 1);
        let culprit = match odd {
            _ if element.bits() != 4 => return Ok(()),
            _ if offset % 2 == 1 => format!("the offset {offset}"),
            Some((_, stride)) => format!("the stride {stride}"),
            None => return Ok(()),
        };
        invalid(format!(
            "{culprit} is odd, but `{element}` has two elements in a byte, and each row starts on one"
        ))
    }

    /// The same memory in whole units: for a 4-bit type in bytes, and otherwise in elements.
    pub fn in_units(&self, element: Element) -> Cow<'_, Self> {
        let mut units = Cow::Borrowed(self);
        if element.bits() == 4 && !self.shape.is_empty() {
            let (Self { shape, strides }, last) = (units.to_mut(), self.shape.len() - 1);
            shape[last] = shape[last].div_ceil(2);
            strides[..last].iter_mut().for_each(|stride| *stride /= 2);
        }
        units
    }

    pub fn len(&self) -> usize {
        self.shape.iter().fold(1, |len, &extent| len.saturating_mul(extent))
    }

    /// The extent and stride of each dimension that has more than one position.
    fn steps(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).filter(|step| step.0 > 1)
    }

    /// Elements from the first to the last.
    pub fn span(&self) -> usize {
        let reach = |span: usize, (n, stride): (usize, usize)| {
            span.saturating_add(stride.saturating_mul(n - 1))
        };
        if self.len() == 0 { 0 } else { self.steps().fold(1, reach) }
    }

    /// The length of the longest contiguous runs, and where each starts.
    pub fn runs(&self) -> (usize, Vec<usize>) {
        if self.len() == 0 {
            return (0, Vec::new());
        }
        let mut steps: Vec<_> = self.steps().collect();
        let mut run = 1;
        while let Some((extent, _)) = steps.pop_if(|&mut (_, stride)| stride == run) {
            run *= extent;
        }
        (run, positions(0, steps))
    }

    /// The position of each element, last dimension fastest.
    pub fn positions(&self) -> Vec<usize> {
        if self.len() == 0 { Vec::new() } else { positions(0, self.steps()) }
    }

    /// False only if every element has a place of its own.
    pub fn may_overlap_itself(&self) -> bool {
        let nested =
            |span, (n, stride): (usize, usize)| (stride >= span).then(|| span + stride * (n - 1));
        // Each launch asks this, and the usual order needs no sorting.
        if self.len() == 0 || self.steps().rev().try_fold(1, nested).is_some() {
            return false;
        }
        let mut steps: Vec<_> = self.steps().collect();
        steps.sort_by_key(|&(_, stride)| stride);
        steps.into_iter().try_fold(1, nested).is_none()
    }
}

/// `first` plus every combination of steps, each an extent and a stride, the last fastest.
pub(crate) fn positions(
    first: usize,
    steps: impl IntoIterator<Item = (usize, usize)>,
) -> Vec<usize> {
    steps.into_iter().fold(vec![first], |outer, (extent, stride)| {
        let mut inner = Vec::with_capacity(outer.len() * extent);
        outer.iter().for_each(|start| inner.extend((0..extent).map(|i| start + i * stride)));
        inner
    })
}

/// A layout at an address.
pub(crate) struct Footprint<'a> {
    pub address: u64,
    pub element_bytes: u64,
    pub layout: Cow<'a, Layout>,
}

impl Footprint<'_> {
    /// False only if the two share no byte. Column blocks of one matrix are told apart.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let end = |x: &Self| x.address.saturating_add(x.layout.span() as u64 * x.element_bytes);
        if self.address.max(other.address) >= end(self).min(end(other)) {
            return false;
        }
        let apart = |period: u64| {
            let gap = (other.address % period + period - self.address % period) % period;
            self.width(period) <= gap && gap + other.width(period) <= period
        };
        !self.steps().chain(other.steps()).any(|(_, period)| period > 0 && apart(period))
    }

    fn steps(&self) -> impl Iterator<Item = (u64, u64)> {
        self.layout.steps().map(move |(n, stride)| (n as u64, stride as u64 * self.element_bytes))
    }

    /// How many bytes it covers once addresses are taken modulo `period`.
    fn width(&self, period: u64) -> u64 {
        self.steps().map(|(n, stride)| (n - 1) * (stride % period)).sum::<u64>()
            + self.element_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn no_overlap_is_missed() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut told_apart = 0;
        for _ in 0..20_000 {
            let [(a, x), (b, y)] = [(); 2].map(|()| {
                let shape = [random.usize(0..3), random.usize(1..4), random.usize(1..4)];
                let strides = [8 * random.usize(..6), random.usize(..10), 1];
                (random.usize(..12), Layout::new(&shape, &strides).unwrap())
            });
            let cells = |first, layout: &Layout| -> HashSet<usize> {
                layout.positions().iter().map(|position| first + position).collect()
            };
            let at = |first, layout| Footprint {
                address: 2 * first as u64,
                element_bytes: 2,
                layout: Cow::Borrowed(layout),
            };
            assert!(x.may_overlap_itself() || cells(a, &x).len() == x.len());
            if !at(a, &x).may_overlap(&at(b, &y)) {
                assert!(cells(a, &x).is_disjoint(&cells(b, &y)));
                told_apart += usize::from(a.max(b) < (a + x.span()).min(b + y.span()));
            }
            let (run, starts) = x.runs();
            assert!(starts.iter().flat_map(|&start| start..start + run).eq(x.positions()));
        }
        assert!(told_apart > 100, "{told_apart}");
    }
}
