//! Execution of one workgroup, an instruction at a time.
//!
//! Every instruction takes effect at once. Whether the hardware would have had its result in time
//! is for the checks to say, so a missing wait is found whatever the order of the waves.

mod address;
mod alu;
mod conversion;
mod cross_lane;
mod data;
mod footprint;
mod global;
mod indexing;
mod late;
mod lds;
mod matrix;
mod products;
mod setup;
mod stepper;
mod tensor;
mod transfer;
mod undefined;
mod wave;
mod workgroup;

pub(crate) use address::Lanes;
pub(crate) use footprint::{Footprint, WORD};
pub use setup::Setup;
pub use stepper::{Access, Space, Stepper};
pub(crate) use workgroup::{Pause, Workgroup};

use crate::check::Checks;
use crate::isa::lanes::{Context, Frame};
use crate::isa::{Control, Op};
use crate::program::{Class, Instruction, Registers};
use crate::{Error, FindingKind, Result};
use wave::Wave;

/// Every lane of a wave of any size.
pub(crate) const ALL_LANES: u64 = u64::MAX;

/// How far a wave's clock moves each time that it is read. Nothing else moves it, so runs repeat.
const CLOCK_STEP: u64 = 1000;

/// Runs `$body` for each lane in a mask. Unlike an iterator, it costs little in an unoptimised build.
macro_rules! for_lanes {
    ($lane:ident in $mask:expr => $body:block) => {{
        let mut rest: u64 = $mask;
        while rest != 0 {
            let $lane = rest.trailing_zeros() as usize;
            rest &= rest - 1;
            $body
        }
    }};
}
pub(crate) use for_lanes;

/// Runs `$body` for some lanes of an access, with their length. The usual lengths are constants
/// there, which turns copies into single moves.
macro_rules! for_accesses {
    (($lane:ident, $length:ident) in $lanes:expr, $mask:expr => $body:block) => {
        match $lanes.common_length() {
            Some(16) => $crate::exec::for_lanes!($lane in $mask => { let $length = 16; $body }),
            Some(8) => $crate::exec::for_lanes!($lane in $mask => { let $length = 8; $body }),
            Some(4) => $crate::exec::for_lanes!($lane in $mask => { let $length = 4; $body }),
            Some(2) => $crate::exec::for_lanes!($lane in $mask => { let $length = 2; $body }),
            _ => $crate::exec::for_lanes!($lane in $mask => { let $length = $lanes.lengths[$lane] as usize; $body }),
        }
    };
}
use for_accesses;

/// What the waves of a workgroup share, and working space.
pub(crate) struct Executor<'a> {
    setup: &'a Setup<'a>,
    lds: lds::Lds,
    frames: Box<[Frame; 2]>,
    tiles: matrix::Tiles,
    /// Without checks, only control flow and addresses are wanted: registers start as zeros, and
    /// matrix instructions give zeros.
    checks: Option<Checks<'a>>,
    /// Where the first undefined value that mattered came from.
    first_undefined: Option<u32>,
    /// Where the current instruction's writes to LDS go, if they are to complete late.
    held_back: Option<late::Effects>,
}

impl<'a> Executor<'a> {
    fn new(setup: &'a Setup<'a>, checks: Option<Checks<'a>>) -> Self {
        let arch = setup.program.arch;
        let context = Context { immediate: 0, mode: 0, fp8: arch.fp8_formats() };
        let frame = Frame {
            lanes: arch.wave_size(),
            low: [[0; 64]; 4],
            high: [[0; 64]; 4],
            result: [0; 64],
            result_high: [0; 64],
            mask: 0,
            context,
        };
        let lds = lds::Lds::new(setup.lds_bytes as usize);
        Self {
            setup,
            lds,
            frames: Box::new([frame.clone(), frame]),
            tiles: matrix::Tiles::default(),
            checks,
            first_undefined: None,
            held_back: None,
        }
    }

    /// Executes the instruction at the wave's program counter, and moves that on.
    fn step(&mut self, wave: &mut Wave, instruction: &Instruction) -> Result<()> {
        let mut next = wave.pc + 1;
        match &instruction.op {
            Op::Scalar(_) => self.arithmetic(wave, instruction),
            Op::ScalarMemory(access) => self.scalar_memory(wave, access),
            Op::Control(control) => next = self.control(wave, instruction, control)?,
            Op::Unknown(reason) => return Err(refusal(instruction, reason)),
            Op::None => {
                if let Class::Branch { target: Some(target), .. } = instruction.class {
                    next = target;
                }
            }
            _ if wave.skips_vectors => {}
            Op::Vector(_) | Op::CrossLane(_) | Op::Conversion(_) => {
                self.arithmetic(wave, instruction)
            }
            Op::Matrix(matrix) => self.matrix(wave, matrix),
            Op::Transfers(transfers) => {
                self.transfers(wave, transfers).map_err(|reason| refusal(instruction, reason))?
            }
            Op::Atomic(atomic) => {
                self.atomic(wave, atomic).map_err(|reason| refusal(instruction, reason))?
            }
            Op::Tensor(groups) => self
                .tensor(wave, groups, instruction.class)
                .map_err(|reason| refusal(instruction, reason))?,
        }
        wave.pc = next;
        Ok(())
    }

    /// Returns the next program counter.
    fn control(
        &mut self,
        wave: &mut Wave,
        instruction: &Instruction,
        control: &Control,
    ) -> Result<u32> {
        for &registers in &instruction.reads {
            self.require_defined(wave, registers, ALL_LANES, "decides a branch or a mode");
        }
        let instructions = &self.setup.program.instructions;
        match *control {
            Control::BranchIf { registers, if_zero } => {
                if let Class::Branch { target: Some(target), .. } = instruction.class
                    && (wave.scalar(registers) == 0) == if_zero
                {
                    return Ok(target);
                }
            }
            Control::Call { saves, to } => {
                let to = to.map(|registers| wave.scalar(registers));
                if let Some(registers) = saves {
                    wave.define_scalar(registers, instruction.address.unwrap_or(0) + 4);
                }
                if let Some(address) = to {
                    let found = instructions
                        .binary_search_by_key(&Some(address), |instruction| instruction.address);
                    return found.map(|index| index as u32).map_err(|_| refusal(instruction, "it jumps out of the kernel, and calls to other functions are not simulated"));
                }
            }
            Control::SetMode { field, value } => {
                wave.mode = wave.mode & !field.mask()
                    | (wave.input(value) as u32) << field.shift & field.mask();
                setup::check_mode(wave.mode).map_err(|reason| refusal(instruction, reason))?;
            }
            Control::GetMode { to, field } => {
                wave.define_scalar(to, field.map_or(0, |field| field.extract(wave.mode)).into())
            }
            Control::SkipVectors { value, bit } => {
                wave.skips_vectors = wave.input(value) >> (wave.input(bit) & 31) & 1 == 1
            }
            Control::Index(None) => wave.indexed = 0,
            Control::Index(Some((index, operands))) => {
                wave.define_scalar(
                    Registers::M0,
                    wave.scalar(Registers::M0) & !0xf0ff
                        | wave.input(index) & 0xff
                        | u64::from(operands) << 12,
                );
                wave.indexed = operands;
            }
            Control::Clock(to) => {
                wave.clock += CLOCK_STEP;
                wave.define_scalar(to, wave.clock);
            }
            Control::WaitAlu(_) | Control::ExpertScheduling(_) => {}
            Control::Trap => {
                self.report(wave, FindingKind::Runaway, None, || "the wave reached a trap".into())
            }
        }
        Ok(wave.pc + 1)
    }

    /// Reports a fault of the current instruction, and of an earlier one that caused it.
    fn report(
        &mut self,
        wave: &Wave,
        kind: FindingKind,
        cause: Option<u32>,
        message: impl FnOnce() -> String,
    ) {
        if let Some(checks) = &mut self.checks {
            checks.report.add(kind, cause, wave.pc, message);
        }
    }
}

fn refusal(instruction: &Instruction, reason: &str) -> Error {
    Error::Assembly {
        line: instruction.line,
        text: instruction.text.clone(),
        message: reason.to_owned(),
    }
}
