//! What the checks report.

use serde::Serialize;
use std::fmt;

/// The kind of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A register or LDS byte is used before the wait that guarantees it.
    MissingWait,
    /// Two instructions are closer than the hardware allows.
    Hazard,
    /// Two waves touch the same LDS byte, one writes, and nothing orders them.
    LdsRace,
    /// An access lies outside every buffer, or outside the LDS allocation.
    OutOfBounds,
    /// A register lies outside those that the descriptor declares.
    UndeclaredRegister,
    /// A value that was never set reaches memory, an address or a branch.
    UndefinedValue,
    /// The result depends on hardware behaviour about which the sources disagree.
    DisputedBehaviour,
    /// A barrier can never complete.
    Deadlock,
    /// A loop does not end, or a wave runs off the end of the code.
    Runaway,
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MissingWait => "missing wait",
            Self::Hazard => "hazard",
            Self::LdsRace => "LDS race",
            Self::OutOfBounds => "out of bounds",
            Self::UndeclaredRegister => "undeclared register",
            Self::UndefinedValue => "undefined value",
            Self::DisputedBehaviour => "disputed behaviour",
            Self::Deadlock => "deadlock",
            Self::Runaway => "runaway",
        })
    }
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// The code breaks a rule of the ISA.
    Error,
    /// The ISA allows it, but LLVM would pad it or a source doubts it. Shipped kernels have many.
    Note,
}

/// A line of assembly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SourceLine {
    /// Its number, from 1.
    pub line: u32,
    /// The instruction on it.
    pub text: String,
}

/// One fault. However often its first line commits it, it is reported once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// The kind of fault.
    pub kind: FindingKind,
    /// Whether it is an error or a note.
    pub level: Level,
    /// What happened, with the registers, addresses or counts.
    pub message: String,
    /// The instructions involved: the cause first, and last the one at which it showed.
    pub lines: Vec<SourceLine>,
    /// The first workgroup that showed it.
    pub workgroup: [u32; 3],
    /// The wave within that workgroup.
    pub wave: u32,
}

impl Finding {
    /// Whether it is an error, rather than a note.
    pub fn is_error(&self) -> bool {
        self.level == Level::Error
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_error() { "" } else { "note: " })?;
        write!(
            f,
            "{}: {} (workgroup {:?}, wave {})",
            self.kind, self.message, self.workgroup, self.wave
        )?;
        self.lines.iter().try_for_each(|source| write!(f, "\n{:>7} | {}", source.line, source.text))
    }
}
