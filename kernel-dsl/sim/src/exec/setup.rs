//! What all the workgroups of a launch share, checked as a GPU's runtime would check it.

use crate::check::Suspects;
use crate::isa::{Control, Op};
use crate::program::{File, Instruction, Registers};
use crate::{Error, Launch, Memory, Program, Result};

/// Where the dispatch packet lies. The kernel arguments follow it, and both are below every allocation.
pub(super) const DISPATCH_ADDRESS: u64 = 1 << 36;
const DISPATCH_BYTES: usize = 64;
pub(super) const KERNARG_ADDRESS: u64 = DISPATCH_ADDRESS + DISPATCH_BYTES as u64;

const MAX_WORK_ITEMS: u64 = 1024;
const MAX_SCRATCH: u32 = 1 << 17;

/// A program, a launch of it that has been found valid, and the memory that it runs on.
pub struct Setup<'a> {
    pub(crate) program: &'a Program,
    pub(crate) launch: &'a Launch,
    pub(crate) memory: &'a Memory,
    pub(crate) waves: usize,
    pub(crate) lds_bytes: u32,
    pub(crate) suspects: Suspects,
    /// How many VGPRs and AGPRs the code reaches.
    pub(super) used_registers: [usize; 2],
    /// The dispatch packet, then the kernel arguments.
    constants: Vec<u8>,
}

pub(super) fn check_mode(mode: u32) -> Result<(), &'static str> {
    if mode & 15 == 0 { Ok(()) } else { Err("only rounding to nearest even is simulated") }
}

impl<'a> Setup<'a> {
    /// Refuses a launch that a GPU would refuse.
    pub fn new(program: &'a Program, launch: &'a Launch, memory: &'a Memory) -> Result<Self> {
        let (descriptor, arch, Launch { grid, block, dynamic_lds, kernarg }) =
            (&program.descriptor, program.arch, launch);
        let refuse = |message: String| Err(Error::Launch(message));
        let work_items =
            block.iter().fold(1u64, |product, &extent| product.saturating_mul(extent.into()));
        if !(1..=MAX_WORK_ITEMS).contains(&work_items) {
            return refuse(format!(
                "`block` is {block:?}, but a workgroup has from 1 to {MAX_WORK_ITEMS} work-items"
            ));
        }
        let extents: Option<Vec<u32>> =
            grid.iter().zip(block).map(|(groups, items)| groups.checked_mul(*items)).collect();
        let Some(extents) = extents.filter(|_| launch.workgroups() <= u32::MAX.into()) else {
            return refuse(format!(
                "`grid` is {grid:?}, but the limit is 2^32 - 1 workgroups, and as many work-items on each axis"
            ));
        };
        if arch.is_gfx12() && grid[1].max(grid[2]) > 1 << 16 {
            return refuse(format!(
                "`grid` is {grid:?}, but {arch} has 16-bit workgroup ids on y and z"
            ));
        }
        let lds_bytes = descriptor.lds_bytes.saturating_add(*dynamic_lds);
        if lds_bytes > arch.max_lds() {
            let (fixed, most) = (descriptor.lds_bytes, arch.max_lds());
            return refuse(format!(
                "{fixed} bytes of LDS in the descriptor and {dynamic_lds} in `dynamic_lds` are more than the {most} of {arch}"
            ));
        }
        if kernarg.len() < descriptor.kernarg_bytes as usize {
            return refuse(format!(
                "`kernarg` has {} bytes, but the kernel takes {}",
                kernarg.len(),
                descriptor.kernarg_bytes
            ));
        }
        if descriptor.scratch_bytes > MAX_SCRATCH {
            return refuse(format!(
                "{} bytes of scratch for each lane are over the limit of {MAX_SCRATCH}",
                descriptor.scratch_bytes
            ));
        }
        let waves = (work_items as usize).div_ceil(arch.wave_size());
        if arch.is_cdna()
            && waves.div_ceil(4) as u32 * descriptor.next_free_vgpr.next_multiple_of(8) > 512
        {
            return refuse(format!(
                "`block` makes {waves} waves, which do not fit a CU with {} vector registers each",
                descriptor.next_free_vgpr
            ));
        }
        check_mode(descriptor.mode).map_err(|reason| Error::Launch(reason.into()))?;

        let mut constants = vec![0, 0, 3, 0];
        constants
            .extend(block.iter().chain(&[0]).flat_map(|&extent| (extent as u16).to_le_bytes()));
        constants.extend(
            extents
                .iter()
                .chain(&[descriptor.scratch_bytes, lds_bytes])
                .flat_map(|word| word.to_le_bytes()),
        );
        constants.extend([0, KERNARG_ADDRESS, 0, 0].iter().flat_map(|word| word.to_le_bytes()));
        constants.extend(kernarg);

        let touched = || {
            program
                .instructions
                .iter()
                .flat_map(|instruction| instruction.reads.iter().chain(&instruction.writes))
        };
        let reach = |file| {
            touched()
                .filter(|registers| registers.file == file)
                .map(|registers| Registers::end(*registers))
                .max()
        };
        let is_indexing = |instruction: &Instruction| match &instruction.op {
            Op::Vector(vector) => vector.indexed != 0,
            op => matches!(op, Op::Control(Control::Index(_))),
        };
        let indexable = program
            .instructions
            .iter()
            .any(is_indexing)
            .then_some(descriptor.vgprs().min(if arch.is_cdna() { 256 } else { 1024 }) as u16);
        let used_registers = [
            reach(File::Vector).max(indexable).unwrap_or(0).max(1),
            reach(File::Accumulator).unwrap_or(0),
        ]
        .map(usize::from);
        Ok(Self {
            program,
            launch,
            memory,
            waves,
            lds_bytes,
            suspects: Suspects::default(),
            used_registers,
            constants,
        })
    }

    /// Reads the code object's constants, the dispatch packet or the kernel arguments, and returns
    /// how many of the bytes exist.
    ///
    /// Compilers round a load up past the last argument, so the rest of its cache line may be read.
    pub(super) fn read_constants(&self, address: u64, bytes: &mut [u8]) -> Option<usize> {
        let (base, data) = match &self.program.constant_data {
            (base, data) if address < DISPATCH_ADDRESS => (*base, data),
            _ => (DISPATCH_ADDRESS, &self.constants),
        };
        let start = usize::try_from(address.checked_sub(base)?).ok()?;
        if start.checked_add(bytes.len())? > data.len().next_multiple_of(64) {
            return None;
        }
        let stored = data.get(start..).unwrap_or_default();
        let length = stored.len().min(bytes.len());
        bytes[..length].copy_from_slice(&stored[..length]);
        Some(length)
    }

    /// Places a stray access.
    pub(super) fn describe(&self, address: u64, length: usize) -> String {
        match address.wrapping_sub(KERNARG_ADDRESS) as i64 {
            offset @ -0x10_0000..0x10_0000 => {
                format!(
                    "{length} bytes at offset {offset} of the kernel arguments, which are {} read-only bytes",
                    self.launch.kernarg.len()
                )
            }
            _ => self.memory.describe(address, length),
        }
    }
}
