//! Fits a pattern to an engine: fold without limits, then cut the result into the engine's slots.
//!
//! Dimensions are never reordered, because their order is the layout on the other side. The cut
//! is a search over divisors that takes back a poor first split, so whether a pattern fits does
//! not depend on how it was spelt. It tries the caller's own boundaries first, then the largest.

use std::collections::HashSet;
use std::fmt;

use super::{Dim, Engine, Error, Pattern, Slot, ZeroStride};

/// A pattern that an engine can run. Everything counts elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// The first element.
    pub base: u64,
    /// What software loops over, issuing one descriptor per element. Usually has no dimensions.
    pub loops: Pattern,
    /// What one descriptor walks. Its offsets are zero.
    pub pattern: Pattern,
}

impl Transfer {
    /// Every element's index, in the order moved.
    pub fn addresses(&self) -> impl Iterator<Item = u64> + '_ {
        let run = move |start| self.pattern.addresses().map(move |at| self.base + start + at);
        self.loops.addresses().flat_map(run)
    }
}

impl fmt::Display for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "base {}, {}", self.base, self.pattern)?;
        if !self.loops.dims.is_empty() {
            write!(f, "; {} descriptors, over {}", self.loops.elements(), self.loops)?;
        }
        Ok(())
    }
}

/// Rewrites `pattern` as one descriptor of `engine`, with the same sequence of addresses.
pub fn legalise(pattern: &Pattern, element_bytes: u32, engine: &Engine) -> Result<Transfer, Error> {
    Fitter::new(element_bytes, engine)?.run(pattern, false)
}

/// Like [`legalise`], but outer dimensions that do not fit become a loop of descriptors.
pub fn legalise_with_loops(
    pattern: &Pattern,
    element_bytes: u32,
    engine: &Engine,
) -> Result<Transfer, Error> {
    Fitter::new(element_bytes, engine)?.run(pattern, true)
}

/// A dimension, with the index of the caller's dimension to blame for it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Run {
    size: u64,
    stride: u64,
    clipped: bool,
    dim: usize,
}

/// Drops unit dimensions and merges linear ones. The result is innermost first and never empty.
fn fold(pattern: &Pattern) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for (dim, &Dim { size, stride, clipped, .. }) in pattern.dims.iter().enumerate().rev() {
        match runs.last_mut() {
            _ if size == 1 && !clipped => {}
            Some(inner) if !clipped && !inner.clipped && inner.size * inner.stride == stride => {
                inner.size *= size;
            }
            _ => runs.push(Run { size, stride, clipped, dim }),
        }
    }
    if runs.is_empty() {
        let dim = pattern.dims.len().saturating_sub(1);
        runs.push(Run { size: 1, stride: 1, clipped: false, dim });
    }
    runs
}

fn to_pattern(runs: &[Run]) -> Pattern {
    let dim =
        |run: &Run| Dim { offset: 0, size: run.size, stride: run.stride, clipped: run.clipped };
    Pattern { dims: runs.iter().rev().map(dim).collect() }
}

struct Fitter<'a> {
    engine: &'a Engine,
    slots: Vec<Slot>,
    element_bytes: u64,
    word_bytes: u64,
    /// The caller's strides, where splits are tried first.
    boundaries: Vec<u64>,
    /// States of the search that are known to fail: the slot, and the run that must start there.
    dead_ends: HashSet<(usize, Run)>,
}

impl<'a> Fitter<'a> {
    /// Splits try inner sizes up to this, which is more than any size register holds.
    const MAX_INNER: u64 = 1 << 16;

    fn new(element_bytes: u32, engine: &'a Engine) -> Result<Self, Error> {
        if !matches!(element_bytes, 1 | 2 | 4 | 8) {
            return Err(Error::ElementSize { bytes: element_bytes });
        }
        Ok(Self {
            engine,
            slots: engine.slots().collect(),
            element_bytes: element_bytes.into(),
            word_bytes: engine.word_bytes.unwrap_or(element_bytes).max(1).into(),
            boundaries: Vec::new(),
            dead_ends: HashSet::new(),
        })
    }

    fn run(mut self, pattern: &Pattern, may_loop: bool) -> Result<Transfer, Error> {
        let mut runs = fold(pattern);
        self.boundaries = pattern.strides();
        // An element wider than a word is itself a run of words, which takes the innermost slot.
        let contiguous = self.engine.contiguous || self.element_bytes > self.word_bytes;
        if contiguous && runs[0].stride != 1 {
            runs.insert(0, Run { size: 1, stride: 1, clipped: false, dim: runs[0].dim });
        }
        self.check_alignment(pattern, &runs)?;
        if let Some(run) = runs.iter().find(|run| run.clipped && !self.engine.clips) {
            return Err(Error::Clipping { engine: self.engine.name, dim: run.dim });
        }
        let mut kept = runs.len();
        loop {
            self.dead_ends.clear();
            match self.place(0, runs[0], &runs[1..kept]) {
                Ok(placed) => {
                    let loops = to_pattern(&runs[kept..]);
                    return Ok(Transfer {
                        base: pattern.base(),
                        loops,
                        pattern: to_pattern(&placed),
                    });
                }
                Err(_) if may_loop && kept > 1 && !runs[kept - 1].clipped => kept -= 1,
                Err(error) => return Err(error),
            }
        }
    }

    /// Elements narrower than a word must come in whole, aligned words.
    fn check_alignment(&self, pattern: &Pattern, runs: &[Run]) -> Result<(), Error> {
        let check = |dim, what, elements: u64| {
            let (engine, bytes) = (self.engine.name, elements * self.element_bytes);
            if bytes.is_multiple_of(self.word_bytes) {
                return Ok(());
            }
            Err(Error::Unaligned { engine, dim, what, bytes, unit: self.word_bytes as u32 })
        };
        let inner = runs[0];
        check(inner.dim, "a contiguous run", if inner.stride == 1 { inner.size } else { 1 })?;
        runs[1..].iter().try_for_each(|run| check(run.dim, "a stride", run.stride))?;
        if (pattern.base() * self.element_bytes).is_multiple_of(self.word_bytes) {
            return Ok(());
        }
        let mut dims = pattern.dims.iter().enumerate();
        dims.try_for_each(|(index, dim)| check(index, "an offset", dim.offset * dim.stride))
    }

    fn words_to_elements(&self, words: u64) -> u64 {
        words.saturating_mul(self.word_bytes) / self.element_bytes
    }

    /// The hardware counts the innermost size in words and its tool chain in elements: obey both.
    fn max_size(&self, slot: usize) -> u64 {
        let limit = self.slots[slot].max_size;
        if slot == 0 { limit.min(self.words_to_elements(limit)) } else { limit }
    }

    /// Fills the slots from `slot` outwards with `run` and then `outer`. Of several failures, it
    /// reports the first.
    fn place(&mut self, slot: usize, run: Run, outer: &[Run]) -> Result<Vec<Run>, Error> {
        let (engine, dim, size) = (self.engine.name, run.dim, run.size);
        let Some(limits) = self.slots.get(slot) else {
            return Err(Error::TooManyDims { engine, dim, size, limit: self.slots.len() });
        };
        let limit = self.words_to_elements(limits.max_stride);
        if run.stride > limit {
            return Err(Error::Stride { engine, dim, stride: run.stride, limit });
        }
        let lone_repeat = run.stride == 0 && self.engine.zero_stride == ZeroStride::Outermost;
        if lone_repeat && !outer.is_empty() {
            return Err(Error::ZeroStride { engine, dim });
        }
        let limit = self.max_size(slot);
        if size <= limit {
            let placed = match outer {
                [] => Vec::new(),
                [next, rest @ ..] => self.place(slot + 1, *next, rest)?,
            };
            return Ok([vec![run], placed].concat());
        }
        let too_large = Error::Size { engine, dim, size, limit };
        if run.clipped || lone_repeat || slot + 1 == self.slots.len() {
            return Err(too_large);
        }
        let mut failure = None;
        let divisors = (2..=limit.min(Self::MAX_INNER)).rev().filter(|&n| size.is_multiple_of(n));
        let (familiar, other): (Vec<_>, Vec<_>) =
            divisors.partition(|inner| self.boundaries.contains(&(run.stride * inner)));
        for inner in familiar.into_iter().chain(other) {
            let rest = Run { size: size / inner, stride: run.stride * inner, ..run };
            let aligned = (rest.stride * self.element_bytes).is_multiple_of(self.word_bytes);
            if !aligned || !self.dead_ends.insert((slot + 1, rest)) {
                continue;
            }
            match self.place(slot + 1, rest, outer) {
                Ok(placed) => return Ok([vec![Run { size: inner, ..run }], placed].concat()),
                // A piece of this run that will not fit is no news to the caller: name the whole.
                Err(Error::Size { dim: at, .. } | Error::Stride { dim: at, .. }) if at == dim => {}
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.unwrap_or(too_large))
    }
}
