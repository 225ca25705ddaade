//! gfx1250's Tensor Data Mover, which copies a tile between device memory and LDS.

use super::data::Data;
use super::wave::Wave;
use super::{ALL_LANES, Executor, Lanes};
use crate::check::Touch;
use crate::program::{Class, Registers};

const RANK: usize = 5;

/// The fields of a descriptor. Dimension 0 is the innermost.
pub(super) struct Descriptor {
    lds: u64,
    global: u64,
    element: u64,
    tile: [u64; RANK],
    /// What is left of the tensor, from the tile's origin on.
    extents: [u64; RANK],
    strides: [u64; RANK],
    /// Loads leave `amount` bytes free in LDS after every `interval`.
    padding: Option<(u64, u64)>,
    /// How often to copy, with the steps in LDS and in memory.
    repeats: [u64; 3],
}

impl Descriptor {
    /// Nothing, if the descriptor asks for no copy.
    pub fn read(
        wave: &Wave,
        groups: &[Registers],
        loads: bool,
        lds_bytes: u32,
    ) -> Result<Option<Self>, &'static str> {
        let field = |group: usize, first: usize, count: usize| {
            let words =
                groups.get(group).map_or(&[][..], |registers| &wave.scalars[registers.indices()]);
            let window = words
                .iter()
                .skip(first / 32)
                .take(3)
                .rev()
                .fold(0, |bits, &word| bits << 32 | u128::from(word));
            (window >> (first % 32)) as u64 & ((1 << count) - 1)
        };
        match (field(0, 0, 2), field(0, 126, 2)) {
            (0, _) => return Ok(None),
            (1, 2) => {}
            _ => return Err("the tensor descriptor must have count 0 or 1, and type 2"),
        }
        if field(0, 31, 1) | field(1, 0, 16) | field(1, 18, 1) != 0 {
            return Err(
                "gathering, multicast and LDS barriers of the Tensor Data Mover are not simulated",
            );
        }
        let iterates = field(1, 19, 1) == 1;
        let mut tile = [
            field(1, 112, 16),
            field(1, 128, 16),
            field(1, 144, 16),
            field(2, 112, 16),
            field(3, 80, 16),
        ];
        let mut extents = [
            field(1, 48, 32),
            field(1, 80, 32),
            field(2, 0, 32),
            field(2, 32, 32),
            field(3, 48, 32),
        ];
        let strides = [1, field(1, 160, 48), field(1, 208, 48), field(2, 64, 48), field(3, 0, 48)];
        let repeats = if iterates { [tile[3] + 1, extents[3], strides[3]] } else { [1, 0, 0] };
        let rank = tile[..if iterates { 3 } else { RANK }]
            .iter()
            .rposition(|&size| size != 0)
            .map_or(1, |last| last + 1);
        tile[rank..].fill(1);
        extents[rank..].fill(1);
        let element = 1 << field(1, 16, 2);
        if tile
            .iter()
            .chain(&[element, repeats[0]])
            .fold(1u64, |bytes, &size| bytes.saturating_mul(size))
            > 4 * u64::from(lds_bytes).max(1 << 20)
        {
            return Err("the tensor descriptor's tile is far larger than LDS");
        }
        let padding = (loads && field(1, 20, 1) == 1)
            .then(|| (8 << field(1, 22, 3), 4 * (field(1, 25, 7) + 1)));
        Ok(Some(Self {
            lds: field(0, 32, 32),
            global: field(0, 64, 57),
            element,
            tile,
            extents,
            strides,
            padding,
            repeats,
        }))
    }

    /// Cuts the copy into pieces of at most 16 bytes, and gives them to `visit` as the lanes of an
    /// access to LDS and of one to device memory. What lies outside the tensor is only in the first.
    pub fn for_each_batch(&self, mut visit: impl FnMut(Lanes, Lanes)) {
        let (mut lds, mut global, mut lane) = (Lanes::new(0, 0), Lanes::new(0, 0), 0);
        let (rows, row_bytes) =
            (self.tile[1..].iter().product::<u64>(), self.tile[0] * self.element);
        for row in 0..if row_bytes == 0 { 0 } else { rows * self.repeats[0] } {
            let (repeat, mut rest) = (row / rows, row % rows);
            let dense_start = rest * row_bytes + repeat * self.repeats[1] * self.element;
            let (mut offset, mut inside) =
                (repeat.wrapping_mul(self.repeats[2]), self.extents[0] * self.element);
            for dimension in 1..RANK {
                let coordinate = rest % self.tile[dimension];
                rest /= self.tile[dimension];
                offset = offset.wrapping_add(coordinate.wrapping_mul(self.strides[dimension]));
                inside *= u64::from(coordinate < self.extents[dimension]);
            }
            let mut done = 0;
            while done < row_bytes {
                let dense = dense_start + done;
                let (interval, amount) = self.padding.unwrap_or((u64::MAX, 0));
                let length = (row_bytes - done).min(16).min(interval - dense % interval);
                let in_tensor = inside.saturating_sub(done).min(length);
                (lds.addresses[lane], lds.lengths[lane]) =
                    (self.lds + dense + dense / interval * amount, length as u8);
                (global.addresses[lane], global.lengths[lane]) = (
                    self.global.wrapping_add(offset.wrapping_mul(self.element)).wrapping_add(done),
                    in_tensor as u8,
                );
                lds.active |= 1 << lane;
                global.active |= u64::from(in_tensor > 0) << lane;
                (done, lane) = (done + length, (lane + 1) % 64);
                if lane == 0 {
                    visit(lds.clone(), global.clone());
                    (lds.active, global.active) = (0, 0);
                }
            }
        }
        if lane > 0 {
            visit(lds, global);
        }
    }
}

impl Executor<'_> {
    pub(super) fn tensor(
        &mut self,
        wave: &Wave,
        groups: &[Registers],
        class: Class,
    ) -> Result<(), &'static str> {
        let loads = class == Class::LoadToLds;
        if self.has_defined_address(wave, ALL_LANES)
            && let Some(descriptor) = Descriptor::read(wave, groups, loads, self.setup.lds_bytes)?
        {
            descriptor.for_each_batch(|mut lds, global| {
                let mut data = Data::new();
                if loads {
                    self.read_global(wave, &global, &mut data);
                    self.write_lds(wave, &mut lds, &data, Touch::Write);
                } else {
                    self.read_lds(
                        wave,
                        &mut Lanes { addresses: lds.addresses, ..global.clone() },
                        &mut data,
                        Touch::Read,
                    );
                    self.write_global(wave, &global, &data);
                }
            });
        }
        Ok(())
    }
}
