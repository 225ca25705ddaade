//! What the compiler made of a kernel.

use crate::{Abi, Group, Options, Target};
use serde::{Deserialize, Serialize};

/// A kernel compiled for one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compiled {
    /// The chip that it runs on.
    pub target: Target,
    /// Code, kernel descriptor and metadata. Not serialised: an expansion holds it as a literal.
    #[serde(skip)]
    pub asm: String,
    /// How to launch it. The exported JSON is the stable form of this.
    #[doc(hidden)]
    pub abi: Abi,
    /// The options with every choice filled in. `tile` has every dimension but the batch ones.
    #[doc(hidden)]
    pub options: Options,
    /// Its resources, and the shape of its steady loop.
    pub report: Report,
}

/// A kernel's resources, and the shape of its steady loop.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Vector registers for each lane.
    pub vgprs: u32,
    /// Accumulation registers for each lane.
    pub agprs: u32,
    /// Scalar registers.
    pub sgprs: u32,
    /// LDS for each workgroup.
    pub lds_bytes: u32,
    /// Instructions in the whole kernel.
    pub instructions: u32,
    /// One entry for each pipelined loop.
    pub loops: Vec<LoopReport>,
    /// Where it is slower than it could be.
    pub notes: Vec<Note>,
}

/// Something that costs speed, and the reason for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// The line of the source file.
    pub line: u32,
    /// One lower-case sentence.
    pub text: String,
}

/// One trip of a steady loop. An MFMA index counts the MFMAs that issue before an instruction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoopReport {
    /// Matrix instructions.
    pub mfmas: u32,
    /// The parts into which a K tile that is one MFMA deep was cut; 0 if it was not.
    pub sub_iterations: u32,
    /// The MFMA index of each barrier.
    pub barriers: Vec<u32>,
    /// The MFMA indices of the first and the last write to LDS.
    pub local_writes: Option<[u32; 2]>,
    /// Each requested group, and how many instructions it received.
    pub groups: Vec<(Group, u32)>,
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { vgprs, agprs, sgprs, lds_bytes, instructions, loops, notes } = self;
        write!(f, "{vgprs} VGPRs, {agprs} AGPRs, {sgprs} SGPRs, ")?;
        write!(f, "{lds_bytes} bytes of LDS, {instructions} instructions")?;
        for steady in loops {
            write!(f, "\nsteady loop: {} MFMAs", steady.mfmas)?;
            if steady.sub_iterations > 0 {
                write!(f, " in {} sub-iterations", steady.sub_iterations)?;
            }
            write!(f, "; barriers at MFMA {:?}", steady.barriers)?;
            if let Some([first, last]) = steady.local_writes {
                write!(f, "; local writes from MFMA {first} to {last}")?;
            }
            for (index, (group, achieved)) in steady.groups.iter().enumerate() {
                write!(
                    f,
                    "\n  group {index}, sync {}: requested {group}, achieved {achieved}",
                    group.sync
                )?;
            }
        }
        notes.iter().try_for_each(|Note { line, text }| write!(f, "\nnote, line {line}: {text}"))
    }
}
