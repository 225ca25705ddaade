//! The registers of one wave, and which of their bits have been given a value.

use super::setup::{DISPATCH_ADDRESS, KERNARG_ADDRESS};
use super::{ALL_LANES, Setup};
use crate::isa::{Address, Input, Row};
use crate::program::{Registers, UserSgprs};

pub(crate) const SCALAR_REGISTERS: usize = Registers::SCC.first as usize + 1;
const ACCUMULATORS: usize = 256;
/// The last word of the scratch resource. Its `add_tid` bit sets it apart from any other that is simulated.
const SCRATCH_RESOURCE: u32 = 0x00ea_4fac;

/// The undefined part of a register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Undefined {
    /// For a scalar register, its undefined bits. For a vector register, the lanes with an undefined byte.
    pub any: u64,
    /// For each byte of a vector register, the lanes in which it is undefined.
    pub bytes: [u64; 4],
    /// The instruction that first read the undefined value, if one has.
    pub origin: Option<u32>,
}

impl Undefined {
    pub const NONE: Self = Self { any: 0, bytes: [0; 4], origin: None };
    const ALL: Self = Self { any: ALL_LANES, bytes: [ALL_LANES; 4], origin: None };

    pub fn new(bytes: [u64; 4], origin: Option<u32>) -> Self {
        Self { any: bytes[0] | bytes[1] | bytes[2] | bytes[3], bytes, origin }
    }

    #[inline(always)]
    pub fn define(&mut self, lanes: u64) {
        if self.any & lanes != 0 {
            let [a, b, c, d] = self.bytes;
            *self = Self::new([a & !lanes, b & !lanes, c & !lanes, d & !lanes], self.origin);
        }
    }

    /// A bit for each undefined byte of a lane.
    pub fn of_lane(&self, lane: usize) -> u32 {
        (0..4).fold(0, |bits, byte| bits | (self.bytes[byte] >> lane & 1) << byte) as u32
    }
}

pub(super) struct Wave {
    pub id: usize,
    pub pc: u32,
    pub mode: u32,
    pub clock: u64,
    pub skips_vectors: bool,
    /// The operands of vector instructions that M0 moves.
    pub indexed: u8,
    /// A bit for each lane that the wave has.
    pub lanes: u64,
    pub scalars: [u32; SCALAR_REGISTERS],
    pub vectors: Vec<Row>,
    pub undefined_scalars: Vec<Undefined>,
    pub undefined_vectors: Vec<Undefined>,
    /// The private memory of one lane after another. It holds nothing where it is undefined.
    pub scratch: Vec<Option<u8>>,
}

impl Wave {
    /// A wave with every register a defined zero.
    pub fn new(setup: &Setup, id: usize) -> Self {
        let [vgprs, agprs] = setup.used_registers;
        let rows = if agprs > 0 { ACCUMULATORS + agprs } else { vgprs };
        let wave_size = setup.program.arch.wave_size();
        Self {
            id,
            pc: 0,
            mode: 0,
            clock: 0,
            skips_vectors: false,
            indexed: 0,
            lanes: ALL_LANES >> (64 - wave_size),
            scalars: [0; SCALAR_REGISTERS],
            vectors: vec![[0; 64]; rows],
            undefined_scalars: vec![Undefined::NONE; SCALAR_REGISTERS],
            undefined_vectors: vec![Undefined::NONE; rows],
            scratch: vec![Some(0); setup.program.descriptor.scratch_bytes as usize * wave_size],
        }
    }

    /// Makes every register undefined, with bits that are NaN in most formats.
    pub fn poison(&mut self, setup: &Setup) {
        let [vgprs, agprs] = setup.used_registers;
        for rows in [0..vgprs, self.vectors.len() - agprs..self.vectors.len()] {
            self.vectors[rows.clone()].fill([u32::MAX; 64]);
            self.undefined_vectors[rows].fill(Undefined::ALL);
        }
        self.scalars.fill(u32::MAX);
        self.scalars[Registers::SCC.index()] = 1;
        self.undefined_scalars.fill(Undefined { any: u32::MAX.into(), ..Undefined::ALL });
        self.undefined_scalars[Registers::SCC.index()].any = 1;
        self.scratch.fill(None);
    }

    /// Sets the registers that the descriptor asks the hardware to set.
    pub fn start(&mut self, setup: &Setup, workgroup: [u32; 3]) {
        let (program, descriptor) = (setup.program, &setup.program.descriptor);
        (self.pc, self.mode, self.skips_vectors, self.indexed) =
            (program.entry, descriptor.mode, false, 0);
        self.clock = 0;
        if program.arch.is_gfx12() {
            // There is no IEEE mode, and a signalling NaN loses to a number.
            self.mode &= !(1 << 9);
        }
        let mut next = 0;
        for &sgprs in &descriptor.user_sgprs {
            let registers = Registers::scalar(next, sgprs.count() as u16);
            match sgprs {
                UserSgprs::ScratchResource => {
                    for (index, word) in (0..).zip([0, 0, u32::MAX, SCRATCH_RESOURCE]) {
                        self.define_scalar(registers.nth(index), word.into());
                    }
                }
                UserSgprs::DispatchPointer => self.define_scalar(registers, DISPATCH_ADDRESS),
                UserSgprs::KernargPointer => self.define_scalar(registers, KERNARG_ADDRESS),
                UserSgprs::Preloaded { first, count } => {
                    let (words, _) = setup.launch.kernarg.as_chunks();
                    for (index, word) in (0..count as u16).zip(words.iter().skip(first as usize)) {
                        self.define_scalar(registers.nth(index), u32::from_le_bytes(*word).into());
                    }
                }
                UserSgprs::Opaque(_) => {}
            }
            next = registers.end();
        }
        if program.arch.is_gfx12() {
            let [x, y, z] = workgroup;
            let has_y_or_z = descriptor.workgroup_ids[1] || descriptor.workgroup_ids[2];
            for (index, value) in [(6, 0), (8, (self.id as u32) << 25), (9, x)]
                .into_iter()
                .chain(has_y_or_z.then_some((7, y | z << 16)))
            {
                self.define_scalar(Registers::TTMP.nth(index), value.into());
            }
        } else {
            let ids = workgroup
                .into_iter()
                .zip(descriptor.workgroup_ids)
                .chain([(0, descriptor.has_scratch_offset)])
                .filter(|(_, enabled)| *enabled);
            for (register, (id, _)) in (descriptor.user_sgpr_count as u16..).zip(ids) {
                self.define_scalar(Registers::scalar(register, 1), id.into());
            }
        }

        let ([width, height, depth], wave_size) =
            (setup.launch.block, program.arch.wave_size() as u32);
        let first = self.id as u32 * wave_size;
        let active = (width * height * depth - first).min(wave_size);
        self.define_scalar(Registers::EXEC, ALL_LANES >> (64 - active));
        let enabled = (1 << (10 * (descriptor.workitem_axes.min(2) + 1))) - 1;
        for (item, id) in (first..).zip(&mut self.vectors[0]) {
            *id = enabled
                & if height * depth == 1 {
                    item & 1023
                } else {
                    (item % width) | (item / width % height) << 10 | (item / width / height) << 20
                };
        }
        self.undefined_vectors[0] = Undefined::NONE;
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.scalar(Registers::EXEC) & self.lanes
    }

    /// One scalar register, or the first two.
    #[inline(always)]
    pub fn scalar(&self, registers: Registers) -> u64 {
        let index = registers.first as usize;
        self.scalars[index] as u64
            | if registers.count > 1 { (self.scalars[index + 1] as u64) << 32 } else { 0 }
    }

    #[inline(always)]
    pub fn input(&self, input: Input) -> u64 {
        match input {
            Input::Registers(registers) => self.scalar(registers),
            Input::Constant(value) => value,
        }
    }

    /// Sets one scalar register or two, and leaves it to the caller to say whether they are defined.
    #[inline(always)]
    pub fn set_scalar(&mut self, registers: Registers, value: u64) {
        self.scalars[registers.first as usize] = value as u32;
        if registers.count > 1 {
            self.scalars[registers.first as usize + 1] = (value >> 32) as u32;
        }
    }

    pub fn define_scalar(&mut self, registers: Registers, value: u64) {
        self.set_scalar(registers, value);
        self.define(registers, ALL_LANES);
    }

    /// Notes that scalar registers, or some lanes of vector registers, now hold a value.
    #[inline]
    pub fn define(&mut self, registers: Registers, lanes: u64) {
        let (mut index, end) = (registers.index(), registers.index() + registers.count as usize);
        while index < end {
            if registers.is_scalar() {
                self.undefined_scalars[index].any = 0;
            } else {
                self.undefined_vectors[index].define(lanes);
            }
            index += 1;
        }
    }

    /// The first of these registers that is undefined in any of `lanes`, or in any bit if it is scalar.
    #[inline]
    pub fn first_undefined(
        &self,
        registers: Registers,
        lanes: u64,
    ) -> Option<(Registers, Option<u32>)> {
        let (all, lanes): (&[Undefined], _) = if registers.is_scalar() {
            (&self.undefined_scalars, ALL_LANES)
        } else {
            (&self.undefined_vectors, lanes & self.lanes)
        };
        let (first, mut offset) = (registers.index(), 0);
        while offset < registers.count {
            let undefined = &all[first + offset as usize];
            if undefined.any & lanes != 0 {
                return Some((registers.nth(offset), undefined.origin));
            }
            offset += 1;
        }
        None
    }

    /// Turns an access through the scratch resource into one to scratch.
    #[inline]
    pub fn effective(&self, address: Address) -> Address {
        match address {
            Address::Buffer { resource, lane_offset, scalar_offset, offset, .. }
                if self.scalars[resource.index() + 3] == SCRATCH_RESOURCE =>
            {
                // The scalar offset counts the bytes of all 64 lanes.
                Address::Scratch {
                    base: Input::Constant(self.input(scalar_offset) / 64),
                    lane: lane_offset,
                    scale: 1,
                    offset: offset.into(),
                }
            }
            _ => address,
        }
    }

    /// Copies the lanes in `mask` into a vector register.
    #[inline]
    pub fn write(&mut self, index: usize, values: &Row, mask: u64) {
        let row = &mut self.vectors[index];
        if mask == self.lanes {
            *row = *values;
        } else {
            super::for_lanes!(lane in mask => { row[lane] = values[lane] });
        }
    }
}
