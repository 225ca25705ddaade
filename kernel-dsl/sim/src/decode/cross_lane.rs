//! Moves between lanes.

use super::{Decoder, Slot};
use crate::Arch;
use crate::isa::{CrossLane, Dpp, Op, Type};
use crate::program::{Class, Counter};
use crate::syntax::{Modifier, Parsed};
use std::array::from_fn;

impl Decoder<'_> {
    pub(super) fn cross_lane(&mut self, name: &str) -> Parsed<Option<(Class, Op)>> {
        let op = match name {
            "readlane_b32" | "readfirstlane_b32" => CrossLane::Read {
                to: self.required_scalar_destination(1)?,
                from: self.vector_source(1, Slot::Source(0))?,
                lane: (name == "readlane_b32").then(|| self.scalar_input(Type::B32)).transpose()?,
            },
            "writelane_b32" => {
                let to = self.vector_destination(1)?;
                self.reads.push(to);
                CrossLane::Write {
                    to,
                    from: self.scalar_input(Type::B32)?,
                    lane: self.scalar_input(Type::B32)?,
                }
            }
            "permlane16_swap_b32" | "permlane32_swap_b32" => {
                let row = if name == "permlane16_swap_b32" { 16 } else { 32 };
                self.require(self.arch == Arch::Gfx950 || self.arch == Arch::Gfx1250 && row == 16)?;
                let (first, second) =
                    (self.vector_destination(1)?, self.vector_source(1, Slot::Source(0))?);
                self.reads.push(first);
                self.writes.push(second);
                let _ = (self.flag("bound_ctrl"), self.flag("fi"));
                CrossLane::SwapRows { first, second, row }
            }
            "permlane16_b32" | "permlanex16_b32" => {
                self.require(!self.arch.is_cdna())?;
                let (to, from) =
                    (self.vector_destination(1)?, self.vector_source(1, Slot::Source(0))?);
                let selectors = [self.scalar_input(Type::B32)?, self.scalar_input(Type::B32)?];
                let options = self.bit_list("op_sel", 0)?;
                let other_row = name == "permlanex16_b32";
                CrossLane::Select {
                    to,
                    from,
                    selectors,
                    other_row,
                    reads_inactive: options & 1 != 0,
                    zero_fills: options & 2 != 0,
                }
            }
            "ds_bpermute_b32" | "ds_permute_b32" => CrossLane::Permute {
                to: self.vector_destination(1)?,
                address: self.vector_source(1, Slot::Source(0))?,
                from: self.vector_source(1, Slot::Source(1))?,
                offset: self.number("offset", 0..=0xffff)?.unwrap_or(0) as u32,
                pushes: name == "ds_permute_b32",
            },
            "ds_swizzle_b32" => CrossLane::Swizzle {
                to: self.vector_destination(1)?,
                from: self.vector_source(1, Slot::Source(0))?,
                lanes: Box::new(
                    swizzle(self.modifier("offset"))
                        .ok_or("this swizzle pattern is not simulated")?,
                ),
            },
            _ => return Ok(None),
        };
        let through_lds = name.starts_with("ds_");
        self.counter = through_lds.then_some(Counter::Lds);
        Ok(Some((if through_lds { Class::LdsPermute } else { Class::Valu }, Op::CrossLane(op))))
    }

    /// The data-parallel modifiers of a vector instruction, if it has any.
    pub(super) fn dpp(&mut self) -> Parsed<Option<Dpp>> {
        let is_control = |name: &str| {
            (name.starts_with("row_")
                || name.starts_with("wave_")
                || matches!(name, "quad_perm" | "dpp8"))
                && name != "row_mask"
        };
        let Some(&(name, _)) = self.arguments.modifiers.iter().find(|(name, _)| is_control(name))
        else {
            return Ok(None);
        };
        let control = self.modifier(name);
        let mut from = [None; 64];
        for (lane, from) in (0i64..).zip(&mut from) {
            let (row, column) = (lane & !15, lane & 15);
            let in_row = |column| (0..16).contains(&column).then_some(row + column);
            let source = match (name, &control) {
                ("quad_perm", Some(Modifier::List(list))) if list.len() == 4 => {
                    Some(lane & !3 | list[lane as usize & 3] & 3)
                }
                ("dpp8", Some(Modifier::List(list))) if list.len() == 8 => {
                    Some(lane & !7 | list[lane as usize & 7] & 7)
                }
                (_, &Some(Modifier::Number(n @ 0..32))) => match name {
                    "row_shl" => in_row(column + n),
                    "row_shr" => in_row(column - n),
                    "row_ror" => in_row((column - n) & 15),
                    "row_mirror" => Some(lane ^ 15),
                    "row_half_mirror" => Some(lane ^ 7),
                    "row_xmask" => in_row(column ^ n),
                    "row_share" | "row_newbcast" => in_row(n),
                    "row_bcast" if n == 15 => (lane >= 16).then_some(row - 1),
                    "row_bcast" if n == 31 => (lane >= 32).then_some(31),
                    "wave_shl" => (lane < 63).then_some(lane + 1),
                    "wave_shr" => (lane > 0).then_some(lane - 1),
                    "wave_rol" => Some((lane + 1) & 63),
                    "wave_ror" => Some((lane - 1) & 63),
                    _ => return Err(format!("unknown DPP control `{name}`").into()),
                },
                _ => return Err(format!("`{name}` has a wrong value").into()),
            };
            *from = source.map(|lane| lane as u8);
        }
        let (rows, banks) = (
            self.number("row_mask", 0..=15)?.unwrap_or(15),
            self.number("bank_mask", 0..=15)?.unwrap_or(15),
        );
        let enabled = (0..64).fold(0, |mask, lane| {
            mask | ((rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1) as u64) << lane
        });
        // The assembler sets the bit for `bound_ctrl:0` as well as for `bound_ctrl:1`.
        let zero_fills = self.flag("bound_ctrl") || name == "dpp8";
        Ok(Some(Dpp {
            from,
            enabled,
            zero_fills,
            reads_inactive: self.number("fi", 0..=1)? == Some(1),
        }))
    }
}

/// The lane that each lane of a `ds_swizzle` reads.
fn swizzle(offset: Option<Modifier>) -> Option<[u8; 64]> {
    let masks = |and: u8, or: u8, xor: u8| {
        from_fn(|lane| lane as u8 & 32 | (lane as u8 & and | or) & 31 ^ xor & 31)
    };
    let quads = |selectors: [u8; 4]| from_fn(|lane| lane as u8 & !3 | selectors[lane & 3] & 3);
    let arguments = match offset.unwrap_or(Modifier::Number(0)) {
        Modifier::Number(bits @ 0..0x8000) => {
            return Some(masks(bits as u8, (bits >> 5) as u8, (bits >> 10) as u8));
        }
        Modifier::Number(bits @ 0x8000..0xc000) => {
            return Some(quads(from_fn(|index| (bits >> (2 * index)) as u8)));
        }
        Modifier::Call(arguments) => arguments,
        _ => return None,
    };
    let number = |index: usize| arguments.get(index)?.parse::<u8>().ok();
    Some(match *arguments.first()? {
        "QUAD_PERM" => quads([number(1)?, number(2)?, number(3)?, number(4)?]),
        "SWAP" => masks(31, 0, number(1)?),
        "REVERSE" => masks(31, 0, number(1)?.checked_sub(1)?),
        "BROADCAST" => masks(number(1)?.wrapping_neg(), number(2)?, 0),
        "BITMASK_PERM" => {
            let pattern = arguments.get(1)?.trim_matches('"');
            let bits = |letters: &str| {
                pattern
                    .chars()
                    .fold(0, |bits: u8, letter| bits << 1 | u8::from(letters.contains(letter)))
            };
            masks(bits("pi"), bits("1"), bits("i"))
        }
        _ => return None,
    })
}
