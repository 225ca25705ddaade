//! The address of each lane, and the range checks of buffer instructions.

use super::wave::Wave;
use super::{Executor, for_lanes};
use crate::isa::{Address, Input, Place, ScalarMemory, Transfer};
use crate::program::Registers;
use crate::{Arch, FindingKind, Level};

/// Where the lanes of one access point.
#[derive(Clone)]
pub(crate) struct Lanes {
    pub addresses: [u64; 64],
    /// The bytes that each lane moves. A buffer's range may cut an access short.
    pub lengths: [u8; 64],
    /// The lanes that move any.
    pub active: u64,
}

impl Lanes {
    pub fn new(bytes: u32, active: u64) -> Self {
        Self { addresses: [0; 64], lengths: [bytes as u8; 64], active }
    }

    pub fn common_length(&self) -> Option<u8> {
        (self.lengths == [self.lengths[0]; 64]).then_some(self.lengths[0])
    }
}

/// The fields of a buffer resource.
struct Resource {
    base: u64,
    stride: u64,
    records: u64,
    /// Whether `records` counts strides rather than bytes, for an access with an index.
    is_structured: bool,
}

impl Resource {
    fn read(wave: &Wave, registers: Registers, arch: Arch) -> Result<Self, &'static str> {
        let bits = wave.scalars[registers.indices()]
            .iter()
            .rev()
            .fold(0, |bits, &word| bits << 32 | u128::from(word));
        let field = |first: u32, count: u32| (bits >> first) as u64 & ((1 << count) - 1);
        let (base, stride, records, exotic) = match arch {
            Arch::Gfx1250 => (field(0, 57), field(108, 14), field(57, 45), field(122, 3)),
            _ => (field(0, 48), field(48, 14), field(64, 32), field(63, 1) | field(119, 1)),
        };
        if exotic != 0 {
            return Err("swizzled, scaled and thread-indexed buffer resources are not simulated");
        }
        if matches!(arch, Arch::Gfx1100 | Arch::Gfx1201)
            && field(124, 2) != 3
            && (stride == 0 || field(124, 2) == 2)
        {
            return Err(
                "of the range checks that OOB_SELECT can choose, only 3 is simulated for a buffer without a stride",
            );
        }
        Ok(Self { base, stride, records, is_structured: stride != 0 })
    }

    /// The bytes of an access that lie in range, if each dword must end in range.
    #[inline(always)]
    fn ending_within(&self, offset: u64, bytes: u64) -> u64 {
        let room = self.records.saturating_sub(offset);
        if room >= bytes { bytes } else { room & !3 }
    }

    /// The same, if each dword need only start in range.
    #[inline(always)]
    fn starting_within(&self, offset: u64, bytes: u64) -> u64 {
        self.records.saturating_sub(offset).next_multiple_of(4).min(bytes)
    }
}

/// The lanes of a raw buffer access on which every reading of the range check agrees.
struct Sides {
    inside: u64,
    outside: u64,
    /// The union of the bits of the offsets inside.
    low_bits: u32,
}

impl Sides {
    /// An offset is inside below `inside`, and outside from `outside` on, unless `immediate` wraps it.
    #[inline(always)]
    fn of(offsets: &[u32], inside: u64, outside: u64, immediate: u64) -> Self {
        let [inside, outside] = [inside, outside].map(|end| end.min(u32::MAX.into()) as u32);
        let wrapping = u32::MAX - immediate as u32;
        // A byte for each lane, which a product then gathers into bits: both steps are vectorised.
        let (mut flags, mut low_bits) = ([0u8; 64], 0);
        for (flag, &offset) in flags.iter_mut().zip(offsets) {
            *flag =
                (offset < inside) as u8 | (((offset >= outside) & (offset < wrapping)) as u8) << 1;
            low_bits |= if offset < inside { offset } else { 0 };
        }
        let mask = |bit: u32| {
            flags.as_chunks().0.iter().rfold(0, |mask, eight| {
                let eight = u64::from_le_bytes(*eight) >> bit & 0x0101_0101_0101_0101;
                mask << 8 | eight.wrapping_mul(0x0102_0408_1020_4080) >> 56
            })
        };
        Self { inside: mask(0), outside: mask(1), low_bits }
    }
}

impl Executor<'_> {
    /// One side of a transfer. Triton masks a lane of an asynchronous copy by giving it an LDS address far out of range.
    pub(super) fn resolve_side(
        &mut self,
        wave: &Wave,
        transfer: &Transfer,
        address: &Address,
        lanes: &mut Lanes,
    ) -> Result<(), &'static str> {
        const MASKED: u32 = i32::MAX as u32;
        self.resolve(wave, address, lanes)?;
        if let (Place::Memory(Address::Lds { base, .. }), Place::Memory(_))
        | (Place::Memory(_), Place::Memory(Address::Lds { base, .. })) =
            (transfer.from, transfer.to)
        {
            for_lanes!(lane in lanes.active => { lanes.active &= !(u64::from(wave.vectors[base.index()][lane] == MASKED) << lane) });
        }
        Ok(())
    }

    /// Gives the lanes their addresses, and drops those that are out of a buffer's range.
    pub(super) fn resolve(
        &mut self,
        wave: &Wave,
        address: &Address,
        lanes: &mut Lanes,
    ) -> Result<(), &'static str> {
        let (exec, addresses) = (lanes.active, &mut lanes.addresses);
        /// Lanes that are off get an address too, as a loop with no mask is vectorised.
        macro_rules! place {
            (|$lane:ident| $address:expr) => {{
                let (mut $lane, end) = (0, 64 - exec.leading_zeros() as usize);
                while $lane < end {
                    addresses[$lane] = $address;
                    $lane += 1;
                }
            }};
        }
        match *address {
            Address::Lds { base, offset } => {
                let base = &wave.vectors[base.index()];
                place!(|lane| base[lane].wrapping_add(offset) as u64);
            }
            Address::LdsByLane { offset, stride } => {
                let first = (wave.scalar(Registers::M0) as u32).wrapping_add(offset) as u64;
                place!(|lane| first + (lane as u32 * stride) as u64);
            }
            Address::Global { base: None, lane: pair, offset, .. } => {
                let (low, high) = (&wave.vectors[pair.index()], &wave.vectors[pair.index() + 1]);
                place!(|lane| (low[lane] as u64 | (high[lane] as u64) << 32)
                    .wrapping_add_signed(offset));
            }
            Address::Global { base: Some(base), lane: offsets, scale, offset } => {
                let (base, offsets) =
                    (wave.scalar(base).wrapping_add_signed(offset), &wave.vectors[offsets.index()]);
                // The offset is signed on gfx1250 alone.
                let is_signed = self.setup.program.arch == Arch::Gfx1250;
                place!(|lane| {
                    let offset =
                        if is_signed { offsets[lane] as i32 as i64 } else { offsets[lane] as i64 };
                    base.wrapping_add_signed(offset * scale as i64)
                });
            }
            Address::Scratch { base, lane: offsets, scale, offset } => {
                let base = (wave.input(base) as u32).wrapping_add(offset as u32);
                for_lanes!(lane in exec => {
                    let offset = offsets.map_or(0, |offsets| wave.vectors[offsets.index()][lane]);
                    addresses[lane] = base.wrapping_add(offset.wrapping_mul(scale)).into();
                });
            }
            Address::Buffer { resource, index, lane_offset, scalar_offset, offset } => {
                if exec != 0 && wave.first_undefined(resource, exec).is_none() {
                    let resource = Resource::read(wave, resource, self.setup.program.arch)?;
                    self.buffer(
                        wave,
                        &resource,
                        [index, lane_offset],
                        scalar_offset,
                        offset.into(),
                        lanes,
                    );
                }
            }
        }
        Ok(())
    }

    fn buffer(
        &mut self,
        wave: &Wave,
        resource: &Resource,
        vectors: [Option<Registers>; 2],
        scalar: Input,
        immediate: u64,
        lanes: &mut Lanes,
    ) {
        let [indices, offsets] = vectors.map(|registers| {
            registers.map_or(&[0; 64], |registers| &wave.vectors[registers.index()])
        });
        let (scalar, bytes) = (wave.input(scalar), u64::from(lanes.lengths[0]));
        let is_structured = resource.is_structured && vectors[0].is_some();
        // AMD's emulator was changed to count the scalar offset, to match a gfx950 (rocm-systems 10928).
        let is_known_to_count = matches!(self.setup.program.arch, Arch::Gfx950 | Arch::Gfx1250);
        let surely_checked = if is_known_to_count { scalar } else { 0 };
        let (alignment, mut dispute, mut doubt) = (bytes.min(4) - 1, None, None);
        // Only the lanes that are neither plainly inside nor plainly outside need a close look.
        let mut doubtful = lanes.active;
        if vectors[0].is_none() {
            let (base, end) =
                (resource.base + scalar + immediate, 64 - lanes.active.leading_zeros());
            let Sides { inside, outside, low_bits } = Sides::of(
                &offsets[..end as usize],
                resource.records.saturating_sub(scalar + immediate + bytes - 1),
                resource.records.saturating_sub(surely_checked + immediate),
                immediate,
            );
            for (address, &offset) in lanes.addresses.iter_mut().zip(&offsets[..end as usize]) {
                *address = base + offset as u64;
            }
            lanes.active &= !outside;
            let is_aligned = (base | u64::from(low_bits)) & alignment == 0;
            doubtful = lanes.active & if is_aligned { !inside } else { u64::MAX };
        }
        for_lanes!(lane in doubtful => {
            let (index, offset) = (indices[lane] as u64, offsets[lane] as u64 + immediate);
            let address = resource.base + index * resource.stride + scalar + offset;
            lanes.addresses[lane] = address;
            if is_structured && index >= resource.records {
                lanes.active &= !(1 << lane);
                continue;
            }
            if !is_structured && offset + scalar + bytes > resource.records {
                let length = resource.ending_within(offset + scalar, bytes);
                if length != resource.starting_within(offset + scalar, bytes) {
                    dispute = Some((lane, "has a dword that is partly out of the buffer's range, which may read as zero or not"));
                } else if length != resource.starting_within(offset + surely_checked, bytes) {
                    doubt = Some(lane);
                } else if length != resource.starting_within((offset & 0xffff_ffff) + surely_checked, bytes) {
                    dispute = Some((lane, "is out of the buffer's range only if its offset does not wrap at 2^32"));
                }
                if length == 0 {
                    lanes.active &= !(1 << lane);
                    continue;
                }
                lanes.lengths[lane] = length as u8;
            }
            if address & alignment != 0 {
                dispute = Some((lane, "makes a misaligned buffer access, whose low address bits may be dropped"));
            }
        });
        let kind = FindingKind::DisputedBehaviour;
        if let Some((lane, fault)) = dispute {
            self.report(wave, kind, None, || format!("lane {lane} {fault}"));
        }
        if let (Some(lane), Some(checks)) = (doubt, &mut self.checks) {
            checks.report.add_at(Level::Note, kind, None, wave.pc, || {
                format!("lane {lane} is out of the buffer's range only if the scalar offset counts, as it does on gfx950")
            });
        }
    }

    /// The address of a scalar access, and how many of its bytes are in range.
    pub(super) fn resolve_scalar(&self, wave: &Wave, access: &ScalarMemory) -> (u64, usize) {
        let offset = (wave.input(access.scalar_offset) * u64::from(access.scale))
            .wrapping_add_signed(access.offset);
        let bytes = access.bytes();
        let resource = (access.base.count == 4)
            .then(|| Resource::read(wave, access.base, self.setup.program.arch).ok())
            .flatten();
        let (base, length) = match resource {
            Some(resource) => (
                resource.base,
                Resource { records: resource.records * resource.stride.max(1), ..resource }
                    .ending_within(offset, bytes),
            ),
            None => (wave.scalar(access.base), bytes),
        };
        // The hardware drops the low bits.
        (base.wrapping_add(offset) & !(bytes.min(4) - 1), length as usize)
    }
}
