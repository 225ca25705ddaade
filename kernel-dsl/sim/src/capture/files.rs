//! A capture on disk.

use super::{Buffer, Capture, Expect};
use crate::formats::Dtype;
use crate::syntax::decode_hex;
use crate::{Error, Launch, Result};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Write};
use std::fs;
use std::path::{Path, PathBuf};

const MANIFEST: &str = "launch.json";
const FORMAT: u32 = 1;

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tolerances: Option<PathBuf>,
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
                if field == "." || field == "?" {
                    "(top level)"
                } else {
                    field.trim_start_matches('.')
                },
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

    fn tolerances(&self, field: &str, file: &Path, elements: u64) -> Result<Vec<f32>> {
        let (size, bytes) = self.file(field, file, 4 * elements)?;
        if size != 4 * elements {
            let message =
                format!("has {size} bytes, but needs an f32 for each of {elements} elements");
            return Err(self.damaged(field, message));
        }
        let tolerances: Vec<f32> =
            bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        match tolerances.iter().position(|tolerance| tolerance.is_nan() || *tolerance < 0.0) {
            Some(index) => Err(self.damaged(field, format!("element {index} is negative or NaN"))),
            None => Ok(tolerances),
        }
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
        let limit = match dtype {
            _ if !self.shapes_only => u64::MAX,
            // These may hold lengths and page tables, which steer the kernel.
            Dtype::I32 | Dtype::U32 | Dtype::I64 => 256 << 20,
            _ => 1 << 20,
        };
        let (size, data) = self.file(&field("file"), file, limit)?;
        if !size.is_multiple_of(dtype.size() as u64) {
            let message =
                format!("{size} bytes are not a whole number of {}-byte elements", dtype.size());
            return Err(self.damaged(&field("file"), message));
        }
        let expect = expect.as_ref().filter(|_| !self.shapes_only).map(
            |&ExpectEntry { ref file, rtol, atol, ref tolerances }| {
                let (expected_size, wanted) = self.file(&field("expect.file"), file, size)?;
                if expected_size != size {
                    let message = format!("has {expected_size} bytes, but the buffer has {size}");
                    return Err(self.damaged(&field("expect.file"), message));
                }
                let elements = size * 8 / dtype.bits() as u64;
                let read =
                    |file: &PathBuf| self.tolerances(&field("expect.tolerances"), file, elements);
                let tolerances = tolerances.as_ref().map(read).transpose()?;
                match [("expect.rtol", rtol), ("expect.atol", atol)]
                    .iter()
                    .find(|(_, tolerance)| *tolerance < 0.0)
                {
                    Some((name, _)) => Err(self.damaged(&field(name), "must not be negative")),
                    None => Ok(Expect { data: wanted, rtol, atol, tolerances }),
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

impl Capture {
    /// Reads a capture, given its folder or its `launch.json`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Loader::new(path.as_ref(), false).capture().map(|(capture, _)| capture)
    }

    /// Reads a capture without its expected contents, and with no data for buffers over 1 MiB, or
    /// over 256 MiB if they hold 32-bit or 64-bit integers. Also gives the size of each buffer.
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
            let expect = expect.as_ref().map(|&Expect { ref data, rtol, atol, ref tolerances }| {
                let file = write(format!("{index}-{plain}.expect.bin"), data)?;
                let tolerances = tolerances.as_ref().map(|all| {
                    let bytes: Vec<u8> = all.iter().flat_map(|each| each.to_le_bytes()).collect();
                    write(format!("{index}-{plain}.tolerances.bin"), &bytes)
                });
                Ok::<_, Error>(ExpectEntry {
                    file,
                    rtol,
                    atol,
                    tolerances: tolerances.transpose()?,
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
}
