//! A kernel, decoded from assembly text.

mod descriptor;
mod instruction;
mod layout;

pub use descriptor::Descriptor;
pub(crate) use descriptor::UserSgprs;
pub use instruction::{
    Class, Counter, File, Instruction, MatrixInput, MatrixShape, Registers, Waits,
};

use crate::decode::{Context, Layouts, decode};
use crate::syntax::Source;
use crate::{Arch, Error, Result, llvm};

/// The longest text that is read, in bytes.
const MAX_TEXT: usize = 256 << 20;

/// One kernel.
#[derive(Clone, Debug)]
pub struct Program {
    /// The chip that `.amdgcn_target` names.
    pub arch: Arch,
    /// The kernel's name.
    pub symbol: String,
    /// Its descriptor.
    pub descriptor: Descriptor,
    /// Its code, in the order of the text.
    pub instructions: Vec<Instruction>,
    /// The index of the first instruction to run.
    pub entry: u32,
    /// The address and the bytes of the code object's read-only data, if the code can reach it.
    pub(crate) constant_data: (u64, Vec<u8>),
    /// Whether a faulting access is replayed, if the target says `xnack+` or `xnack-`.
    pub(crate) xnack: Option<bool>,
}

/// How forgiving to be.
#[derive(Clone, Copy)]
struct Reading {
    lenient: bool,
    default_arch: Option<Arch>,
}

impl Program {
    /// Decodes the kernel `symbol` from complete assembly. An empty `symbol` means the only kernel there.
    ///
    /// Labels, symbols and expressions are read here. Text with macros, conditionals or computed
    /// jumps goes through LLVM's assembler, which must then be installed.
    pub fn parse(text: &str, symbol: &str) -> Result<Self> {
        Self::read(text, symbol, Reading { lenient: false, default_arch: None })
    }

    /// Like [`Program::parse`], for text that may lack an `.amdgcn_target`.
    pub fn parse_for(text: &str, symbol: &str, arch: Arch) -> Result<Self> {
        Self::read(text, symbol, Reading { lenient: false, default_arch: Some(arch) })
    }

    /// Like [`Program::parse`], but it starts no other program, and gives [`Error::NeedsAssembler`] instead.
    pub fn parse_without_llvm(text: &str, symbol: &str) -> Result<Self> {
        Self::read_directly(text, symbol, Reading { lenient: false, default_arch: None })
    }

    /// Like [`Program::parse`], for looking at code rather than running it.
    ///
    /// An instruction that the simulator does not know is kept, with its class and its registers
    /// guessed, and is an error only if it is executed. The text may lack a descriptor, and a target
    /// if `default_arch` gives one.
    pub fn parse_lenient(text: &str, symbol: &str, default_arch: Option<Arch>) -> Result<Self> {
        Self::read(text, symbol, Reading { lenient: true, default_arch })
    }

    fn read(text: &str, symbol: &str, reading: Reading) -> Result<Self> {
        if text.len() > MAX_TEXT {
            return Err(Error::Program(format!(
                "the assembly has {} bytes; the limit is 256 MiB",
                text.len()
            )));
        }
        match Self::read_directly(text, symbol, reading) {
            Err(need @ Error::NeedsAssembler { .. }) => {
                let arch = Source::target(text)
                    .map(str::parse)
                    .transpose()?
                    .or(reading.default_arch)
                    .ok_or_else(no_target)?;
                let (listing, lines) = llvm::expand(text, arch)
                    .map_err(|cause| Error::Llvm(format!("{need}: {cause}")))?;
                let original = |line: u32| lines.get(line as usize - 1).copied().unwrap_or(line);
                let mut program = Self::read_directly(&listing, symbol, reading).map_err(
                    |error| match error {
                        Error::Assembly { line, text, message } => {
                            Error::Assembly { line: original(line), text, message }
                        }
                        other => other,
                    },
                )?;
                for instruction in &mut program.instructions {
                    instruction.line = original(instruction.line);
                    instruction.comment.clear();
                }
                Ok(program)
            }
            result => result,
        }
    }

    fn read_directly(
        text: &str,
        symbol: &str,
        Reading { lenient, default_arch }: Reading,
    ) -> Result<Self> {
        let text = Source::blank_block_comments(text);
        let source = Source::parse(&text)?;
        let arch = Source::target(&text)
            .map(str::parse)
            .transpose()?
            .or(default_arch)
            .ok_or_else(no_target)?;
        let kernel = match &source.kernels[..] {
            [only] if symbol.is_empty() => Some(only),
            kernels => kernels.iter().find(|kernel| kernel.name == symbol),
        };
        let (symbol, descriptor, range) = match kernel {
            Some(kernel) => {
                (kernel.name, Descriptor::new(&kernel.fields, arch)?, source.function(kernel.name))
            }
            None if lenient && source.kernels.is_empty() => {
                let range = if symbol.is_empty() {
                    Some(0..source.statements.len())
                } else {
                    source.function(symbol)
                };
                (symbol, Descriptor::default(), range)
            }
            None => return Err(no_kernel(&source, symbol)),
        };
        let range = range
            .filter(|range| !range.is_empty())
            .ok_or_else(|| Error::Program(format!("no code follows a label `{symbol}:`")))?;
        let statements = &source.statements[range.clone()];
        let targets = layout::branch_targets(&source, range);
        let settings = layout::vgpr_msb_settings(statements, &targets);
        let mut layouts = Layouts::default();
        let instructions =
            statements.iter().zip(targets).zip(settings).map(|((statement, target), vgpr_msb)| {
                let context = Context { arch, vgpr_msb, target, layouts: &mut layouts, lenient };
                decode(statement, context)
                    .map_err(|problem| problem.at(statement.line, statement.text))
            });
        let instructions = instructions.collect::<Result<_>>()?;
        Ok(Self {
            arch,
            symbol: symbol.to_owned(),
            entry: layout::entry(statements, &descriptor, arch),
            descriptor,
            instructions,
            constant_data: source.constant_data.clone(),
            xnack: Source::target(&text)
                .and_then(|target| target.split_once("xnack"))
                .map(|(_, rest)| rest.starts_with('+')),
        })
    }
}

fn no_target() -> Error {
    Error::Program("the assembly has no `.amdgcn_target` directive".into())
}

fn no_kernel(source: &Source, symbol: &str) -> Error {
    let names: Vec<_> =
        source.kernels.iter().take(8).map(|kernel| format!("`{}`", kernel.name)).collect();
    Error::Program(match (names.join(", "), symbol) {
        (names, _) if names.is_empty() => "the assembly has no `.amdhsa_kernel` descriptor".into(),
        (names, "") => format!(
            "the assembly has {} kernels, so name one, such as {names}",
            source.kernels.len()
        ),
        (names, _) => {
            format!("the assembly has no kernel with the symbol `{symbol}`; it has {names}")
        }
    })
}
