//! LLVM's assembler, linker and disassembler, run as programs.
//!
//! Each tool is looked for in the folder that `KERNEL_DSL_LLVM` names, then on the `PATH` as
//! `llvm-mc-22` and so on, then in ROCm's `llvm/bin`, then on the `PATH` without a version.

use crate::{Arch, Error, Result};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const VERSION: u32 = 22;
/// A macro can ask the assembler for any amount of work.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const SOURCE: &str = "kernel.s";
const OBJECT: &str = "kernel.o";
const LINKED: &str = "kernel.co";

/// Finds an LLVM program, such as `llvm-mc`, `ld.lld` or `clang`.
pub fn tool(name: &str) -> Result<PathBuf> {
    let file = |name: &str| format!("{name}{}", env::consts::EXE_SUFFIX);
    let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let on_path = |name: String| path.iter().map(move |folder| folder.join(&name));
    let chosen = env::var_os("KERNEL_DSL_LLVM").map(|folder| Path::new(&folder).join(file(name)));
    let rocm = PathBuf::from(env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into()))
        .join("llvm/bin")
        .join(file(name));
    let mut candidates = chosen
        .into_iter()
        .chain(on_path(file(&format!("{name}-{VERSION}"))))
        .chain([rocm])
        .chain(on_path(file(name)));
    candidates.find(|candidate| candidate.is_file()).and_then(|found| std::path::absolute(found).ok()).ok_or_else(|| {
        Error::Llvm(format!(
            "cannot find `{name}`: install LLVM {VERSION} (on Debian, llvm-{VERSION} and lld-{VERSION}) or ROCm, or set KERNEL_DSL_LLVM to the folder that holds it"
        ))
    })
}

/// A temporary folder in which tools run.
struct Workshop(tempfile::TempDir);

impl Workshop {
    fn with(name: &str, contents: &[u8]) -> Result<Self> {
        let folder = tempfile::tempdir().map_err(Error::file(env::temp_dir()))?;
        let path = folder.path().join(name);
        fs::write(&path, contents).map_err(Error::file(path))?;
        Ok(Self(folder))
    }

    fn run<S: AsRef<OsStr>>(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item = S>,
    ) -> Result<String> {
        let program = tool(name)?;
        let [output, messages] = ["output", "messages"].map(|name| self.0.path().join(name));
        let create = |path: &PathBuf| fs::File::create(path).map_err(Error::file(path));
        let mut command = Command::new(&program);
        command
            .args(arguments)
            .current_dir(&self.0)
            .stdin(Stdio::null())
            .stdout(create(&output)?)
            .stderr(create(&messages)?);
        let (mut child, start) = (command.spawn().map_err(Error::file(&program))?, Instant::now());
        let status = loop {
            match child.try_wait().map_err(Error::file(&program))? {
                Some(status) => break status,
                None if start.elapsed() < TIME_LIMIT => thread::sleep(Duration::from_millis(1)),
                None => {
                    child.kill().and_then(|()| child.wait()).map_err(Error::file(&program))?;
                    return Err(Error::Llvm(format!(
                        "{name} was stopped after {} s",
                        TIME_LIMIT.as_secs()
                    )));
                }
            }
        };
        let read = |path: &PathBuf| {
            fs::read(path)
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
                .map_err(Error::file(path))
        };
        if !status.success() {
            return Err(Error::Llvm(format!(
                "{name} failed:\n{}",
                read(&messages)?.lines().take(12).collect::<Vec<_>>().join("\n")
            )));
        }
        read(&output)
    }

    fn assembled(text: &str, arch: Arch, with_lines: bool) -> Result<Self> {
        let workshop = Self::with(SOURCE, text.as_bytes())?;
        // The assembler insists on being told the features that the text's target has.
        let target = crate::syntax::Source::target(text).unwrap_or("");
        let mut features: Vec<_> = [
            ("xnack+", "+xnack"),
            ("xnack-", "-xnack"),
            ("sramecc+", "+sramecc"),
            ("sramecc-", "-sramecc"),
        ]
        .iter()
        .filter_map(|(written, feature)| target.contains(written).then_some(*feature))
        .collect();
        let names_halves = |pair: &[u8]| {
            matches!(pair, [b'0'..=b'9', b'.', b'l' | b'h', b',' | b' ' | b'\r' | b'\n'])
        };
        features.extend(
            (!arch.is_cdna() && text.as_bytes().windows(4).any(names_halves))
                .then_some("+real-true16"),
        );
        let cpu = format!("-mcpu={arch}");
        let common = [&cpu, SOURCE, "-o", OBJECT].into_iter().chain(with_lines.then_some("-g"));
        // Some ROCm packages have only the compiler.
        if tool("llvm-mc").is_err() && tool("clang").is_ok() {
            let features = features
                .iter()
                .flat_map(|feature| ["-Xclangas", "-target-feature", "-Xclangas", feature]);
            workshop
                .run("clang", common.chain(["-c", "--target=amdgcn-amd-amdhsa"]).chain(features))?;
        } else {
            workshop.run(
                "llvm-mc",
                common.chain([
                    "-triple=amdgcn-amd-amdhsa",
                    "-filetype=obj",
                    &format!("-mattr={}", features.join(",")),
                ]),
            )?;
        }
        workshop.run("ld.lld", ["-shared", "--no-undefined", OBJECT, "-o", LINKED])?;
        Ok(workshop)
    }

    fn listing(&self, arch: Arch, with_lines: bool) -> Result<String> {
        let cpu = format!("--mcpu={arch}");
        let code = self.run(
            "llvm-objdump",
            ["-d", "--show-all-symbols", &cpu, LINKED]
                .into_iter()
                .chain(with_lines.then_some("-l")),
        )?;
        let symbols = self.run("llvm-objdump", ["-t", LINKED])?;
        let names: Vec<_> = symbols
            .lines()
            .filter_map(|line| line.split_whitespace().last())
            .filter(|name| name.ends_with(".kd"))
            .collect();
        // Without a symbol table, everything in the section is tried.
        let only = (!names.is_empty() && names.len() <= 64)
            .then(|| format!("--disassemble-symbols={}", names.join(",")));
        let data = self.run(
            "llvm-objdump",
            ["-D", "-j", ".rodata", &cpu, LINKED].into_iter().chain(only.as_deref()),
        )?;
        let mut text = format!(".amdgcn_target \"amdgcn-amd-amdhsa--{arch}\"\n");
        text.extend(
            code.lines().skip_while(|line| !line.ends_with(">:")).flat_map(|line| [line, "\n"]),
        );
        let dump = self.run("llvm-objdump", ["-s", "-j", ".rodata", LINKED])?;
        if code.contains("pc_b64") || code.contains("pc_i64") {
            // The code can find its constant tables. A row is an address, four words, and the same as letters.
            let rows = dump.lines().filter_map(|row| row.strip_prefix(' ')?.split("  ").next());
            text.extend(rows.map(|row| format!(".constant_data {row}\n")));
        }
        let mut address = 0;
        for line in data.lines() {
            // A descriptor records neither whether VCC is reserved nor, after gfx9, how many SGPRs are used.
            match line.split_whitespace().next().unwrap_or("") {
                ".amdhsa_reserve_vcc" | ".amdhsa_user_sgpr_count" => {}
                ".amdhsa_next_free_sgpr" if !arch.is_cdna() => {
                    text.push_str("\t.amdhsa_next_free_sgpr 106\n")
                }
                ".end_amdhsa_kernel" => {
                    text.extend(
                        user_sgpr_count(&dump, address, arch)
                            .map(|count| format!("\t.amdhsa_user_sgpr_count {count}\n")),
                    );
                    text.extend([line, "\n"]);
                }
                word if word.starts_with(".amdhsa_") => text.extend([line, "\n"]),
                word if line.ends_with(">:") => {
                    address = u64::from_str_radix(word, 16).unwrap_or(0)
                }
                _ => {}
            }
        }
        Ok(text)
    }
}

/// The disassembler leaves this field out, so it is read from a hex dump: byte 52 of the descriptor, from bit 1.
fn user_sgpr_count(dump: &str, descriptor: u64, arch: Arch) -> Option<u8> {
    let mut rows = dump.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let row = rows.find(|row| {
        row.first().and_then(|address| u64::from_str_radix(address, 16).ok())
            == descriptor.checked_add(48)
    })?;
    Some(
        u8::from_str_radix(row.get(2)?.get(..2)?, 16).ok()? >> 1
            & if arch == Arch::Gfx1250 { 63 } else { 31 },
    )
}

/// Assembles and links complete assembly into a code object that a GPU runtime can load.
pub fn assemble(text: &str, arch: Arch) -> Result<Vec<u8>> {
    let workshop = Workshop::assembled(text, arch, false)?;
    let path = workshop.0.path().join(LINKED);
    fs::read(&path).map_err(Error::file(path))
}

/// The chip that a code object is for.
pub fn arch_of(code_object: &[u8]) -> Result<Arch> {
    const AMDGPU: [u8; 2] = [224, 0];
    if !code_object.starts_with(b"\x7fELF")
        || code_object.len() < 64
        || code_object[18..20] != AMDGPU
    {
        return Err(Error::Llvm("not an AMDGPU code object".into()));
    }
    match code_object[48] {
        0x3f => Ok(Arch::Gfx90a),
        0x4c => Ok(Arch::Gfx942),
        0x4f => Ok(Arch::Gfx950),
        0x41 => Ok(Arch::Gfx1100),
        0x4e => Ok(Arch::Gfx1201),
        0x49 => Ok(Arch::Gfx1250),
        machine => Err(Error::UnknownTarget(format!("ELF machine {machine:#x}"))),
    }
}

/// The target, the code and the descriptors of a code object, as text that
/// [`Program::parse`](crate::Program::parse) takes.
pub fn disassemble(code_object: &[u8]) -> Result<String> {
    Workshop::with(LINKED, code_object)?.listing(arch_of(code_object)?, false)
}

/// Expands macros by assembling and disassembling. Also gives the line of `text` behind each line of the result.
pub(crate) fn expand(text: &str, arch: Arch) -> Result<(String, Vec<u32>)> {
    if [".include", ".incbin"]
        .iter()
        .any(|directive| text.lines().any(|line| line.trim_start().starts_with(directive)))
    {
        return Err(Error::Program(
            "the assembly must be complete in one file, with no `.include` or `.incbin`".into(),
        ));
    }
    let listing = Workshop::assembled(text, arch, true)?.listing(arch, true)?;
    let mut current = 1;
    let lines = listing.lines().map(|line| {
        let marker =
            line.strip_prefix("; ").and_then(|marker| marker.rsplit_once(':')?.1.parse().ok());
        current = marker.unwrap_or(current);
        current
    });
    let lines = lines.collect();
    Ok((listing, lines))
}
