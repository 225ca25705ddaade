//! Statements to instructions: checks the operands, and notes the registers that each one touches.

mod control;
mod conversion;
mod cross_lane;
mod matrix;
mod memory;
mod operands;
mod unknown;
mod vector;

pub(crate) use matrix::Layouts;

use crate::Arch;
use crate::isa::{Input, Op, ScalarInstruction, scalar};
use crate::program::{Class, Counter, Instruction, Registers};
use crate::syntax::{Arguments, Parsed, Problem, Statement};

/// Modifiers that choose a cache policy, and change no value.
const CACHE_POLICY: [&str; 11] =
    ["glc", "slc", "dlc", "sc0", "sc1", "nt", "nv", "th", "scope", "noglc", "noslc"];

/// What decoding needs to know about a statement's surroundings.
pub(crate) struct Context<'a> {
    pub arch: Arch,
    /// The setting of `s_set_vgpr_msb`, unless it depends on the path taken.
    pub vgpr_msb: Option<u8>,
    /// The instruction that the statement's operand names, if it is a label.
    pub target: Option<u32>,
    pub layouts: &'a mut Layouts,
    /// Whether to keep an instruction that cannot be decoded.
    pub lenient: bool,
}

/// The fields of `s_set_vgpr_msb`.
#[derive(Clone, Copy)]
enum Slot {
    Source(usize),
    Destination,
}

struct Decoder<'a> {
    arch: Arch,
    vgpr_msb: Option<u8>,
    mnemonic: &'a str,
    arguments: Arguments<'a>,
    /// The next operand to take.
    position: usize,
    counter: Option<Counter>,
    reads: Vec<Registers>,
    address_reads: Vec<Registers>,
    writes: Vec<Registers>,
}

pub(crate) fn decode(statement: &Statement, mut context: Context) -> Parsed<Instruction> {
    let lower_case = statement.mnemonic.to_ascii_lowercase();
    let mnemonic = ["_dpp", "_sdwa", "_e32", "_e64"]
        .iter()
        .fold(&*lower_case, |name, suffix| name.strip_suffix(suffix).unwrap_or(name));
    let new_decoder = |context: &Context| Decoder {
        arch: context.arch,
        vgpr_msb: context.vgpr_msb,
        mnemonic,
        arguments: statement.arguments.clone().unwrap_or_default(),
        position: 0,
        counter: None,
        reads: Vec::new(),
        address_reads: Vec::new(),
        writes: Vec::new(),
    };
    let mut decoder = new_decoder(&context);
    let (class, op) = match decoder.instruction(statement, &mut context) {
        Err(Problem::Invalid(reason)) if context.lenient || mnemonic.starts_with('.') => {
            decoder = new_decoder(&context);
            (decoder.guess().ok_or_else(|| reason.clone())?, Op::Unknown(reason))
        }
        decoded => decoded?,
    };
    Ok(Instruction {
        line: statement.line,
        text: statement.text.to_owned(),
        comment: statement.comment.clone(),
        mnemonic: mnemonic.to_owned(),
        class,
        counter: decoder.counter,
        reads: decoder.reads,
        address_reads: decoder.address_reads,
        writes: decoder.writes,
        address: statement.address,
        writes_through: decoder.arguments.modifiers.iter().any(|(name, _)| *name == "sc1"),
        op,
    })
}

/// Drops the parts of an RDNA mnemonic that its gfx9 namesake lacks.
fn gfx9_name(name: &str) -> String {
    let name = name.replace("_num_", "_");
    if name.starts_with("mad_") { name } else { name.replace("_nc_", "_") }
}

impl<'a> Decoder<'a> {
    fn instruction(
        &mut self,
        statement: &Statement<'a>,
        context: &mut Context,
    ) -> Parsed<(Class, Op)> {
        let (unit, name) = self.mnemonic.split_once('_').ok_or_else(|| self.unknown())?;
        if let Some(decoded) = self.without_operands(statement, context.target)? {
            return Ok(decoded);
        }
        let decoded = match unit {
            "s" if name.contains("load_")
                || name.starts_with("store_")
                || name.starts_with("atomic_") =>
            {
                self.scalar_memory(name)
            }
            "s" => self.control(name, statement).transpose().unwrap_or_else(|| self.scalar(name)),
            "v" if ["mfma_", "smfmac_", "wmma_"].iter().any(|stem| name.starts_with(stem)) => {
                self.matrix(name, context.layouts)
            }
            "v" if let Some(form) = name.strip_prefix("cvt_scale") => self.scaled_conversion(form),
            "v" => {
                self.cross_lane(name).transpose().unwrap_or_else(|| self.vector(name, statement))
            }
            "ds" => self.cross_lane(self.mnemonic).transpose().unwrap_or_else(|| self.lds(name)),
            "buffer" | "global" | "flat" | "scratch" => self.vector_memory(unit, name),
            "tensor" => self.tensor(name),
            _ => Err(self.unknown()),
        };
        // An unknown mnemonic is the better message, but it is looked up before any operand is missed.
        match (&statement.arguments, decoded) {
            (Err(problem), decoded) if self.position > 0 || decoded.is_ok() => Err(problem.clone()),
            (_, decoded) => decoded.and_then(|decoded| self.finish().map(|()| decoded)),
        }
    }

    fn scalar(&mut self, name: &str) -> Parsed<(Class, Op)> {
        let saves_exec = name.contains("_saveexec");
        let name = gfx9_name(name).replace("_co_", "_").replace("_saveexec", "");
        let op = scalar::lookup(&name)
            .filter(|op| !saves_exec || op.sources.len() == 2)
            .ok_or_else(|| self.unknown())?;
        let destination =
            op.result.map(|ty| self.scalar_destination(self.dwords(ty))).transpose()?.flatten();
        let mut inputs = [Input::Constant(op.immediate.into()); 3];
        for (index, &ty) in op.sources.iter().enumerate() {
            inputs[index] = if saves_exec && index == 1 {
                let exec = Registers::scalar(Registers::EXEC.first, self.dwords(ty));
                self.writes.push(exec);
                self.read(exec)
            } else {
                self.scalar_input(ty)?
            };
        }
        if let Some(old) = destination.filter(|_| op.reads_destination) {
            inputs[op.sources.len()] = self.read(old);
        }
        self.reads.extend(op.reads_scc.then_some(Registers::SCC));
        self.writes.extend((!matches!(op.scc, scalar::Scc::Keeps)).then_some(Registers::SCC));
        Ok((Class::Salu, Op::Scalar(ScalarInstruction { op, destination, inputs, saves_exec })))
    }

    fn unknown(&self) -> Problem {
        if self.mnemonic.starts_with('.') {
            return "data among the instructions cannot be executed".into();
        }
        format!("unknown instruction `{}` for {}", self.mnemonic, self.arch).into()
    }

    /// Refuses the instruction unless the chip has it.
    fn require(&self, available: bool) -> Parsed<()> {
        if available { Ok(()) } else { Err(self.unknown()) }
    }

    /// Refuses whatever was written and not understood.
    fn finish(&self) -> Parsed<()> {
        if self.position < self.arguments.operands.len() {
            return Err(format!("`{}` takes {} operands here", self.mnemonic, self.position).into());
        }
        match self.arguments.modifiers.iter().find(|(name, _)| !CACHE_POLICY.contains(name)) {
            Some((name, _)) => {
                Err(format!("the modifier `{name}` is not simulated on this instruction").into())
            }
            None => Ok(()),
        }
    }
}
