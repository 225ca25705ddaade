//! One launch in a folder: `launch.json`, the assembly, the buffers and their expected contents.

mod files;

use crate::formats::Dtype;
use crate::{Arch, Error, Finding, Launch, Memory, Options, Program, Result};
use serde::Serialize;
use std::fmt;

/// Everything needed to repeat one launch.
#[derive(Clone, Debug, PartialEq)]
pub struct Capture {
    /// The chip.
    pub target: Arch,
    /// Complete assembly: code, kernel descriptor and metadata.
    pub asm: String,
    /// The kernel's name in the assembly.
    pub symbol: String,
    /// The launch, with zeros in `kernarg` where buffer addresses go.
    pub launch: Launch,
    /// The buffers before the launch.
    pub buffers: Vec<Buffer>,
}

/// A buffer of a capture.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    /// Its name in messages.
    pub name: String,
    /// Its element type.
    pub dtype: Dtype,
    /// Its bytes before the launch.
    pub data: Vec<u8>,
    /// Where its address goes in the kernel arguments.
    pub kernarg_offset: usize,
    /// What it should hold afterwards.
    pub expect: Option<Expect>,
}

/// Expected contents. An element passes if `|got - want| <= atol + rtol * |want|`, or both are NaN.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expect {
    /// The whole buffer after the launch.
    pub data: Vec<u8>,
    /// The relative tolerance.
    pub rtol: f64,
    /// The absolute tolerance.
    pub atol: f64,
    /// Each element's own absolute tolerance, in place of those two. Anything passes an infinite one.
    pub tolerances: Option<Vec<f32>>,
}

/// How one buffer compares with what was expected.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The buffer's name.
    pub buffer: String,
    /// Elements compared.
    pub elements: usize,
    /// Elements outside the tolerance.
    pub wrong: usize,
    /// The largest finite difference.
    pub max_error: f64,
    /// The first wrong element.
    pub first_wrong: Option<Mismatch>,
}

/// A wrong element.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Mismatch {
    /// Its position in the buffer, in elements.
    pub index: usize,
    /// What the kernel left there.
    pub got: f64,
    /// What was expected.
    pub want: f64,
}

/// The result of running a capture.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// What the checks found.
    pub findings: Vec<Finding>,
    /// One entry for each buffer that has expected contents.
    pub comparisons: Vec<Comparison>,
    /// Instructions executed, counted once for each wave.
    pub instructions: u64,
}

impl Verdict {
    /// Whether every result is right and no error was found. Notes do not count.
    pub fn passed(&self) -> bool {
        !self.findings.iter().any(Finding::is_error)
            && self.comparisons.iter().all(|comparison| comparison.wrong == 0)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { buffer, elements, wrong, max_error, .. } = self;
        match self.first_wrong {
            None => write!(
                f,
                "`{buffer}`: all {elements} elements as expected, largest error {max_error:.2e}"
            ),
            Some(Mismatch { index, got, want }) => {
                write!(
                    f,
                    "`{buffer}`: {wrong} of {elements} elements are wrong; element {index} is {got}, expected {want}"
                )
            }
        }
    }
}

impl Buffer {
    /// Compares the bytes that a launch left in this buffer with the expected ones, if there are any.
    pub fn compare(&self, after: &[u8]) -> Option<Comparison> {
        let expect = self.expect.as_ref()?;
        let (size, bits) = (self.dtype.size(), self.dtype.bits());
        let elements = expect.data.len() * 8 / bits;
        let mut result = Comparison {
            buffer: self.name.clone(),
            elements,
            wrong: 0,
            max_error: 0.0,
            first_wrong: None,
        };
        for index in 0..elements {
            let bytes = index * bits / 8..index * bits / 8 + size;
            if after.get(bytes.clone()) == expect.data.get(bytes) {
                continue;
            }
            let [got, want] = [after, &expect.data]
                .map(|data| self.dtype.element(data, index).unwrap_or(f64::NAN));
            let own = expect.tolerances.as_ref().and_then(|all| all.get(index).copied());
            if own == Some(f32::INFINITY) {
                continue;
            }
            let error = (got - want).abs();
            if error.is_finite() {
                result.max_error = result.max_error.max(error);
            }
            let tolerance = own.map_or(expect.atol + expect.rtol * want.abs(), f64::from);
            if !(error.is_finite() && error <= tolerance || got.is_nan() && want.is_nan()) {
                result.wrong += 1;
                result.first_wrong.get_or_insert(Mismatch { index, got, want });
            }
        }
        Some(result)
    }
}

impl Capture {
    /// Decodes the kernel.
    pub fn program(&self) -> Result<Program> {
        let program = Program::parse_for(&self.asm, &self.symbol, self.target)?;
        if program.arch != self.target {
            return Err(Error::Program(format!(
                "field `target` is {}, but the assembly is for {}",
                self.target, program.arch
            )));
        }
        Ok(program)
    }

    /// The launch with the address of each buffer, in order, written into its arguments.
    pub fn launch_at(&self, addresses: &[u64]) -> Result<Launch> {
        let mut launch = self.launch.clone();
        for (buffer, address) in self.buffers.iter().zip(addresses) {
            let slot = launch
                .kernarg
                .get_mut(buffer.kernarg_offset..)
                .and_then(|rest| rest.first_chunk_mut());
            *slot.ok_or_else(|| {
                Error::Launch(format!("the address of `{}` lies outside `kernarg`", buffer.name))
            })? = address.to_le_bytes();
        }
        Ok(launch)
    }

    /// Puts the buffers into fresh memory. Returns it, the launch that points at them, and their addresses.
    pub fn instantiate(&self) -> Result<(Memory, Launch, Vec<u64>)> {
        let mut memory = Memory::new();
        let addresses = self
            .buffers
            .iter()
            .map(|buffer| memory.upload(&buffer.name, &buffer.data))
            .collect::<Result<Vec<_>>>()?;
        Ok((memory, self.launch_at(&addresses)?, addresses))
    }

    /// Simulates the launch and compares the buffers with their expected contents.
    pub fn run(&self, options: &Options) -> Result<Verdict> {
        let program = self.program()?;
        let (mut memory, launch, addresses) = self.instantiate()?;
        let outcome = crate::run(&program, &launch, &mut memory, options)?;
        let mut comparisons = Vec::new();
        for (buffer, address) in
            self.buffers.iter().zip(addresses).filter(|(buffer, _)| buffer.expect.is_some())
        {
            let mut after = vec![0; buffer.data.len()];
            memory.read(address, &mut after)?;
            comparisons.extend(buffer.compare(&after));
        }
        Ok(Verdict { findings: outcome.findings, comparisons, instructions: outcome.instructions })
    }
}
