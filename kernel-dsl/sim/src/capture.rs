//! One launch in a folder: `launch.json`, the assembly, the buffers and their expected contents.

use crate::formats::Dtype;
use crate::{Arch, Error, Finding, Launch, Memory, Options, Program, Result};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Write};
use std::fs;
use std::path::{Path, PathBuf};

const MANIFEST: &str = "launch.json";
const FORMAT: u32 = 1;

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
#[derive(Clone, Debug, PartialEq)]
pub struct Expect {
    /// The whole buffer after the launch.
    pub data: Vec<u8>,
    /// The relative tolerance.
    pub rtol: f64,
    /// The absolute tolerance.
    pub atol: f64,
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
    /// Whether every result is right and nothing was found.
    pub fn passed(&self) -> bool {
        self.findings.is_empty() && self.comparisons.iter().all(|comparison| comparison.wrong == 0)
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
        let size = self.dtype.size();
        let elements = expect.data.len() / size;
        let mut result = Comparison {
            buffer: self.name.clone(),
            elements,
            wrong: 0,
            max_error: 0.0,
            first_wrong: None,
        };
        for (index, wanted) in expect.data.chunks_exact(size).enumerate() {
            let stored = after.get(index * size..(index + 1) * size);
            if stored == Some(wanted) {
                continue;
            }
            let (got, want) = (
                stored.map_or(f64::NAN, |bytes| self.dtype.decode(bytes)),
                self.dtype.decode(wanted),
            );
            let error = (got - want).abs();
            if error.is_finite() {
                result.max_error = result.max_error.max(error);
            }
            let close = error.is_finite() && error <= expect.atol + expect.rtol * want.abs();
            if !(close || got.is_nan() && want.is_nan()) {
                result.wrong += 1;
                result.first_wrong.get_or_insert(Mismatch { index, got, want });
            }
        }
        Some(result)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct BufferEntry {
    name: String,
    dtype: Dtype,
    file: PathBuf,
    kernarg_offset: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    expect: Option<ExpectEntry>,
}

#[derive(Serialize, Deserialize)]
struct ExpectEntry {
    file: PathBuf,
    rtol: f64,
    atol: f64,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    target: String,
    asm: PathBuf,
    symbol: String,
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_lds: u32,
    kernarg: String,
    buffers: Vec<BufferEntry>,
}

/// Reads the files that one `launch.json` names, and blames its fields.
struct Loader {
    manifest: PathBuf,
    /// Whether to leave out large buffers and all expected contents.
    shapes_only: bool,
}

impl Loader {
    fn damaged(&self, field: &str, message: impl ToString) -> Error {
        Error::Capture {
            path: self.manifest.clone(),
            field: field.to_owned(),
            message: message.to_string(),
        }
    }

    fn new(path: &Path, shapes_only: bool) -> Self {
        Self {
            manifest: if path.is_dir() { path.join(MANIFEST) } else { path.to_owned() },
            shapes_only,
        }
    }

    /// A file's size, and its contents unless it is larger than `limit`.
    fn file(&self, field: &str, name: &Path, limit: u64) -> Result<(u64, Vec<u8>)> {
        let path = self.manifest.parent().unwrap_or(Path::new("")).join(name);
        let unreadable = |cause: &dyn fmt::Display| {
            self.damaged(field, format!("cannot read {}: {cause}", path.display()))
        };
        let metadata = fs::metadata(&path).map_err(|cause| unreadable(&cause))?;
        // A device or a pipe could be read for ever.
        if !metadata.is_file() {
            return Err(unreadable(&"not a regular file"));
        }
        let contents = if metadata.len() > limit {
            Vec::new()
        } else {
            fs::read(&path).map_err(|cause| unreadable(&cause))?
        };
        Ok((metadata.len(), contents))
    }

    fn capture(&self) -> Result<(Capture, Vec<u64>)> {
        let text = fs::read_to_string(&self.manifest).map_err(Error::file(&self.manifest))?;
        let mut json = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        let manifest: Manifest = serde_path_to_error::deserialize(&mut json).map_err(|error| {
            let (path, message) = (error.path().to_string(), error.inner().to_string());
            let missing =
                message.strip_prefix("missing field `").and_then(|rest| rest.split('`').next());
            let field = missing.map_or(path.clone(), |name| format!("{path}.{name}"));
            self.damaged(
                if field == "." { "(top level)" } else { field.trim_start_matches('.') },
                &message,
            )
        })?;
        json.end().map_err(|cause| self.damaged("(top level)", cause))?;
        if manifest.format != FORMAT {
            return Err(self.damaged(
                "format",
                format!("is {}, but only format {FORMAT} is known", manifest.format),
            ));
        }
        let target = manifest.target.parse().map_err(|cause| self.damaged("target", cause))?;
        let asm = String::from_utf8(self.file("asm", &manifest.asm, u64::MAX)?.1)
            .map_err(|cause| self.damaged("asm", cause))?;
        let kernarg = decode_hex(&manifest.kernarg)
            .ok_or_else(|| self.damaged("kernarg", "must be pairs of hexadecimal digits"))?;
        let buffers = (0..manifest.buffers.len())
            .map(|index| self.buffer(&manifest.buffers, index, kernarg.len()));
        let (buffers, sizes) = buffers.collect::<Result<_>>()?;
        let launch = Launch {
            grid: manifest.grid,
            block: manifest.block,
            dynamic_lds: manifest.dynamic_lds,
            kernarg,
        };
        Ok((Capture { target, asm, symbol: manifest.symbol, launch, buffers }, sizes))
    }

    fn buffer(
        &self,
        entries: &[BufferEntry],
        index: usize,
        kernarg_size: usize,
    ) -> Result<(Buffer, u64)> {
        let BufferEntry { name, dtype, file, kernarg_offset, expect } = &entries[index];
        let field = |name: &str| format!("buffers[{index}].{name}");
        if kernarg_offset.saturating_add(8) > kernarg_size {
            let message = format!(
                "an address at {kernarg_offset} does not fit the {kernarg_size} bytes of `kernarg`"
            );
            return Err(self.damaged(&field("kernarg_offset"), message));
        }
        if let Some(other) =
            entries[..index].iter().find(|other| other.kernarg_offset.abs_diff(*kernarg_offset) < 8)
        {
            return Err(self.damaged(
                &field("kernarg_offset"),
                format!("overlaps the address of `{}`", other.name),
            ));
        }
        let (size, data) =
            self.file(&field("file"), file, if self.shapes_only { 1 << 20 } else { u64::MAX })?;
        if !size.is_multiple_of(dtype.size() as u64) {
            let message =
                format!("{size} bytes are not a whole number of {}-byte elements", dtype.size());
            return Err(self.damaged(&field("file"), message));
        }
        let expect = expect.as_ref().filter(|_| !self.shapes_only).map(
            |&ExpectEntry { ref file, rtol, atol }| {
                let (expected_size, wanted) = self.file(&field("expect.file"), file, size)?;
                if expected_size != size {
                    let message = format!("has {expected_size} bytes, but the buffer has {size}");
                    return Err(self.damaged(&field("expect.file"), message));
                }
                match [("expect.rtol", rtol), ("expect.atol", atol)]
                    .iter()
                    .find(|(_, tolerance)| *tolerance < 0.0)
                {
                    Some((name, _)) => Err(self.damaged(&field(name), "must not be negative")),
                    None => Ok(Expect { data: wanted, rtol, atol }),
                }
            },
        );
        let expect = expect.transpose()?;
        Ok((
            Buffer {
                name: name.clone(),
                dtype: *dtype,
                data,
                kernarg_offset: *kernarg_offset,
                expect,
            },
            size,
        ))
    }
}

fn decode_hex(text: &str) -> Option<Vec<u8>> {
    let digits: Vec<u32> = text
        .chars()
        .filter(|c| !c.is_whitespace())
        .map(|c| c.to_digit(16))
        .collect::<Option<_>>()?;
    digits
        .len()
        .is_multiple_of(2)
        .then(|| digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect())
}

impl Capture {
    /// Reads a capture, given its folder or its `launch.json`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Loader::new(path.as_ref(), false).capture().map(|(capture, _)| capture)
    }

    /// Reads a capture without its expected contents, and with no data for buffers over 1 MiB.
    /// Also gives the size of each buffer.
    pub fn load_shapes(path: impl AsRef<Path>) -> Result<(Self, Vec<u64>)> {
        Loader::new(path.as_ref(), true).capture()
    }

    /// Writes the capture into `folder`, which is created if need be.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        fs::create_dir_all(folder).map_err(Error::file(folder))?;
        let write = |name: String, bytes: &[u8]| {
            fs::write(folder.join(&name), bytes)
                .map_err(Error::file(folder.join(&name)))
                .map(|()| PathBuf::from(name))
        };
        let mut buffers = Vec::new();
        for (index, Buffer { name, dtype, data, kernarg_offset, expect }) in
            self.buffers.iter().enumerate()
        {
            let plain: String =
                name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(64).collect();
            let expect = expect.as_ref().map(|&Expect { ref data, rtol, atol }| {
                write(format!("{index}-{plain}.expect.bin"), data).map(|file| ExpectEntry {
                    file,
                    rtol,
                    atol,
                })
            });
            let (file, expect) =
                (write(format!("{index}-{plain}.bin"), data)?, expect.transpose()?);
            buffers.push(BufferEntry {
                name: name.clone(),
                dtype: *dtype,
                file,
                kernarg_offset: *kernarg_offset,
                expect,
            });
        }
        let Launch { grid, block, dynamic_lds, .. } = self.launch;
        let kernarg = self.launch.kernarg.iter().fold(String::new(), |mut hex, byte| {
            let _ = write!(hex, "{byte:02x}");
            hex
        });
        let (target, symbol) = (self.target.to_string(), self.symbol.clone());
        let asm = write("kernel.s".into(), self.asm.as_bytes())?;
        let manifest = Manifest {
            format: FORMAT,
            target,
            asm,
            symbol,
            grid,
            block,
            dynamic_lds,
            kernarg,
            buffers,
        };
        let json = serde_json::to_vec_pretty(&manifest)
            .map_err(|cause| Error::file(folder)(cause.into()))?;
        write(MANIFEST.into(), &json).map(drop)
    }

    /// Decodes the kernel.
    pub fn program(&self) -> Result<Program> {
        let program = Program::parse(&self.asm, &self.symbol)?;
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
