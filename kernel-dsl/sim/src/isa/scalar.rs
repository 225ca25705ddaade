//! The arithmetic of scalar instructions, by gfx9 mnemonic without its `s_`.

use super::Type::{self, B32, B64, F32};
use super::float::{self, from_f16, single, to_f16};

/// The operands, zero-extended. An instruction that updates its destination gets the old value last.
#[derive(Clone, Copy)]
pub(crate) struct Operands {
    pub a: u64,
    pub b: u64,
    pub c: u64,
    pub scc: bool,
}

/// An entry of the scalar table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ScalarOp {
    pub result: Option<Type>,
    pub sources: &'static [Type],
    pub reads_destination: bool,
    pub reads_scc: bool,
    pub scc: Scc,
    /// Stands in for the third operand.
    pub immediate: u32,
    pub run: fn(Operands) -> u64,
}

/// What an instruction does to SCC.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scc {
    Keeps,
    NonZero,
    /// The result had bits above its 32.
    Carry,
    From(fn(Operands) -> bool),
}

impl ScalarOp {
    fn sets(self, scc: Scc) -> Self {
        Self { scc, ..self }
    }

    fn updating(self) -> Self {
        Self { reads_destination: true, ..self }
    }

    fn reading_scc(self) -> Self {
        Self { reads_scc: true, ..self }
    }
}

fn op(result: Type, sources: &'static [Type], run: fn(Operands) -> u64) -> ScalarOp {
    ScalarOp {
        result: Some(result),
        sources,
        reads_destination: false,
        reads_scc: false,
        scc: Scc::Keeps,
        immediate: 0,
        run,
    }
}

fn test(sources: &'static [Type], holds: fn(Operands) -> bool) -> ScalarOp {
    ScalarOp { result: None, ..op(B32, sources, |_| 0).sets(Scc::From(holds)) }
}

const ONE: &[Type] = &[B32];
const TWO: &[Type] = &[B32, B32];
const WIDE_AND_COUNT: &[Type] = &[B64, B32];

pub fn lookup(name: &str) -> Option<ScalarOp> {
    [either_width, integer, floating, comparison, half_precision]
        .iter()
        .find_map(|table| table(name))
}

/// The f32 namesake, between conversions.
fn half_precision(name: &str) -> Option<ScalarOp> {
    let name =
        format!("{}_f32", name.strip_suffix("_f16").filter(|stem| !stem.starts_with("cvt"))?);
    let op = floating(&name).or_else(|| comparison(&name))?;
    Some(ScalarOp {
        result: op.result.map(|_| Type::F16),
        sources: &[Type::F16; 3][..op.sources.len()],
        ..op
    })
}

fn either_width(name: &str) -> Option<ScalarOp> {
    let (stem, ty, one, two): (_, _, &[Type], &[Type]) = match name.rsplit_once('_')? {
        (stem, "b32") => (stem, B32, ONE, TWO),
        (stem, "b64") => (stem, B64, &[B64], &[B64, B64]),
        _ => return None,
    };
    let logic = |run| op(ty, two, run).sets(Scc::NonZero);
    Some(match stem {
        "mov" => op(ty, one, |x| x.a),
        "cmov" => op(ty, one, |x| if x.scc { x.a } else { x.b }).updating().reading_scc(),
        "cselect" => op(ty, two, |x| if x.scc { x.a } else { x.b }).reading_scc(),
        "not" => op(ty, one, |x| !x.a).sets(Scc::NonZero),
        "and" => logic(|x| x.a & x.b),
        "or" => logic(|x| x.a | x.b),
        "xor" => logic(|x| x.a ^ x.b),
        "nand" => logic(|x| !(x.a & x.b)),
        "nor" => logic(|x| !(x.a | x.b)),
        "xnor" => logic(|x| !(x.a ^ x.b)),
        "andn1" | "and_not0" => logic(|x| !x.a & x.b),
        "andn2" | "and_not1" => logic(|x| x.a & !x.b),
        "orn1" | "or_not0" => logic(|x| !x.a | x.b),
        "orn2" | "or_not1" => logic(|x| x.a | !x.b),
        "bcnt1_i32" => op(B32, one, |x| x.a.count_ones().into()).sets(Scc::NonZero),
        "ff1_i32" | "ctz_i32" => op(B32, one, |x| first_bit(x.a.trailing_zeros(), 64).into()),
        _ => return None,
    })
}

fn integer(name: &str) -> Option<ScalarOp> {
    use Scc::{Carry, From, NonZero};
    Some(match name {
        "add_u32" => op(B32, TWO, |x| x.a + x.b).sets(Carry),
        "sub_u32" => op(B32, TWO, |x| x.a.wrapping_sub(x.b)).sets(Carry),
        "addc_u32" | "add_ci_u32" => {
            op(B32, TWO, |x| x.a + x.b + u64::from(x.scc)).sets(Carry).reading_scc()
        }
        "subb_u32" | "sub_ci_u32" => {
            op(B32, TWO, |x| x.a.wrapping_sub(x.b + u64::from(x.scc))).sets(Carry).reading_scc()
        }
        "add_i32" => {
            op(B32, TWO, |x| x.a + x.b).sets(From(|x| (x.a as i32).overflowing_add(x.b as i32).1))
        }
        "sub_i32" => op(B32, TWO, |x| x.a.wrapping_sub(x.b))
            .sets(From(|x| (x.a as i32).overflowing_sub(x.b as i32).1)),
        "lshl1_add_u32" => op(B32, TWO, |x| (x.a << 1) + x.b).sets(Carry),
        "lshl2_add_u32" => op(B32, TWO, |x| (x.a << 2) + x.b).sets(Carry),
        "lshl3_add_u32" => op(B32, TWO, |x| (x.a << 3) + x.b).sets(Carry),
        "lshl4_add_u32" => op(B32, TWO, |x| (x.a << 4) + x.b).sets(Carry),
        "add_u64" => op(B64, &[B64, B64], |x| x.a.wrapping_add(x.b)),
        "sub_u64" => op(B64, &[B64, B64], |x| x.a.wrapping_sub(x.b)),
        "mul_u64" => op(B64, &[B64, B64], |x| x.a.wrapping_mul(x.b)),
        "mul_i32" => op(B32, TWO, |x| x.a * x.b),
        "mul_hi_u32" => op(B32, TWO, |x| (x.a * x.b) >> 32),
        "mul_hi_i32" => op(B32, TWO, |x| ((signed(x.a) * signed(x.b)) >> 32) as u64),
        "min_u32" => op(B32, TWO, |x| x.a.min(x.b)).sets(From(|x| x.a < x.b)),
        "max_u32" => op(B32, TWO, |x| x.a.max(x.b)).sets(From(|x| x.a >= x.b)),
        "min_i32" => op(B32, TWO, |x| signed(x.a).min(signed(x.b)) as u64)
            .sets(From(|x| signed(x.a) < signed(x.b))),
        "max_i32" => op(B32, TWO, |x| signed(x.a).max(signed(x.b)) as u64)
            .sets(From(|x| signed(x.a) >= signed(x.b))),
        "abs_i32" => op(B32, ONE, |x| signed(x.a).unsigned_abs()).sets(NonZero),
        "absdiff_i32" => {
            op(B32, TWO, |x| signed(x.a.wrapping_sub(x.b)).unsigned_abs()).sets(NonZero)
        }
        "lshl_b32" => op(B32, TWO, |x| x.a << (x.b & 31)).sets(NonZero),
        "lshr_b32" => op(B32, TWO, |x| x.a >> (x.b & 31)).sets(NonZero),
        "ashr_i32" => op(B32, TWO, |x| (signed(x.a) >> (x.b & 31)) as u64).sets(NonZero),
        "lshl_b64" => op(B64, WIDE_AND_COUNT, |x| x.a << (x.b & 63)).sets(NonZero),
        "lshr_b64" => op(B64, WIDE_AND_COUNT, |x| x.a >> (x.b & 63)).sets(NonZero),
        "ashr_i64" => op(B64, WIDE_AND_COUNT, |x| (x.a as i64 >> (x.b & 63)) as u64).sets(NonZero),
        "bfe_u32" => {
            op(B32, TWO, |x| extract_unsigned(x.a, x.b as u32 & 31, width(x.b))).sets(NonZero)
        }
        "bfe_i32" => {
            op(B32, TWO, |x| extract_signed(signed(x.a), x.b as u32 & 31, width(x.b)) as u64)
                .sets(NonZero)
        }
        "bfe_u64" => {
            op(B64, WIDE_AND_COUNT, |x| extract_unsigned(x.a, x.b as u32 & 63, width(x.b)))
                .sets(NonZero)
        }
        "bfe_i64" => op(B64, WIDE_AND_COUNT, |x| {
            extract_signed(x.a as i64, x.b as u32 & 63, width(x.b)) as u64
        })
        .sets(NonZero),
        "bfm_b32" => op(B32, TWO, |x| ((1 << (x.a & 31)) - 1) << (x.b & 31)),
        "bfm_b64" => op(B64, TWO, |x| ((1 << (x.a & 63)) - 1) << (x.b & 63)),
        "brev_b32" => op(B32, ONE, |x| x.a.reverse_bits() >> 32),
        "brev_b64" => op(B64, &[B64], |x| x.a.reverse_bits()),
        "bcnt0_i32_b32" => op(B32, ONE, |x| (x.a as u32).count_zeros().into()).sets(NonZero),
        "bcnt0_i32_b64" => op(B32, &[B64], |x| x.a.count_zeros().into()).sets(NonZero),
        "ff0_i32_b32" => op(B32, ONE, |x| first_bit(x.a.trailing_ones(), 32).into()),
        "ff0_i32_b64" => op(B32, &[B64], |x| first_bit(x.a.trailing_ones(), 64).into()),
        "flbit_i32_b32" | "clz_i32_u32" => {
            op(B32, ONE, |x| first_bit((x.a as u32).leading_zeros(), 32).into())
        }
        "flbit_i32_b64" | "clz_i32_u64" => {
            op(B32, &[B64], |x| first_bit(x.a.leading_zeros(), 64).into())
        }
        "flbit_i32" | "cls_i32" => op(B32, ONE, |x| first_unlike_sign(x.a as i32).into()),
        "sext_i32_i8" => op(B32, ONE, |x| x.a as i8 as u64),
        "sext_i32_i16" | "movk_i32" => op(B32, ONE, |x| x.a as i16 as u64),
        "cmovk_i32" => {
            op(B32, ONE, |x| if x.scc { x.a as i16 as u64 } else { x.b }).updating().reading_scc()
        }
        "mulk_i32" => op(B32, ONE, |x| (x.a as i16 as u64).wrapping_mul(x.b)).updating(),
        "addk_i32" => op(B32, ONE, |x| (x.a as i16 as u64).wrapping_add(x.b))
            .updating()
            .sets(From(|x| (x.b as i32).overflowing_add((x.a as i16).into()).1)),
        "bitset0_b32" => op(B32, ONE, |x| x.b & !(1 << (x.a & 31))).updating(),
        "bitset1_b32" => op(B32, ONE, |x| x.b | 1 << (x.a & 31)).updating(),
        "bitset0_b64" => op(B64, ONE, |x| x.b & !(1 << (x.a & 63))).updating(),
        "bitset1_b64" => op(B64, ONE, |x| x.b | 1 << (x.a & 63)).updating(),
        "bitcmp0_b32" => test(TWO, |x| x.a >> (x.b & 31) & 1 == 0),
        "bitcmp1_b32" => test(TWO, |x| x.a >> (x.b & 31) & 1 == 1),
        "bitcmp0_b64" => test(WIDE_AND_COUNT, |x| x.a >> (x.b & 63) & 1 == 0),
        "bitcmp1_b64" => test(WIDE_AND_COUNT, |x| x.a >> (x.b & 63) & 1 == 1),
        "pack_ll_b32_b16" => op(B32, TWO, |x| x.a & 0xffff | x.b << 16),
        "pack_lh_b32_b16" => op(B32, TWO, |x| x.a & 0xffff | x.b & 0xffff_0000),
        "pack_hl_b32_b16" => op(B32, TWO, |x| x.a >> 16 | x.b << 16),
        "pack_hh_b32_b16" => op(B32, TWO, |x| x.a >> 16 | x.b & 0xffff_0000),
        _ => return None,
    })
}

/// gfx12's scalar floating point.
fn floating(name: &str) -> Option<ScalarOp> {
    Some(match name {
        "add_f32" => op(F32, &[F32; 2], |x| bits(real(x.a) + real(x.b))),
        "sub_f32" => op(F32, &[F32; 2], |x| bits(real(x.a) - real(x.b))),
        "mul_f32" => op(F32, &[F32; 2], |x| bits(real(x.a) * real(x.b))),
        "min_f32" => op(F32, &[F32; 2], |x| bits(single::min(real(x.a), real(x.b), false))),
        "max_f32" => op(F32, &[F32; 2], |x| bits(single::max(real(x.a), real(x.b), false))),
        "minimum_f32" => op(F32, &[F32; 2], |x| bits(single::minimum(real(x.a), real(x.b)))),
        "maximum_f32" => op(F32, &[F32; 2], |x| bits(single::maximum(real(x.a), real(x.b)))),
        "fmaak_f32" | "fmamk_f32" => {
            op(F32, &[F32; 3], |x| bits(real(x.a).mul_add(real(x.b), real(x.c))))
        }
        "fmac_f32" => ScalarOp { sources: &[F32; 2], ..floating("fmaak_f32")?.updating() },
        "floor_f32" => op(F32, &[F32], |x| bits(real(x.a).floor())),
        "ceil_f32" => op(F32, &[F32], |x| bits(real(x.a).ceil())),
        "trunc_f32" => op(F32, &[F32], |x| bits(real(x.a).trunc())),
        "rndne_f32" => op(F32, &[F32], |x| bits(real(x.a).round_ties_even())),
        "cvt_f32_u32" => op(F32, ONE, |x| bits(x.a as f32)),
        "cvt_f32_i32" => op(F32, ONE, |x| bits(x.a as i32 as f32)),
        "cvt_u32_f32" => op(B32, &[F32], |x| (real(x.a) as u32).into()),
        "cvt_i32_f32" => op(B32, &[F32], |x| real(x.a) as i32 as u64),
        "cvt_f16_f32" => op(B32, &[F32], |x| to_f16(real(x.a)).into()),
        "cvt_f32_f16" => op(F32, ONE, |x| bits(from_f16(x.a as u32))),
        "cvt_hi_f32_f16" => op(F32, ONE, |x| bits(from_f16(x.a as u32 >> 16))),
        _ => return None,
    })
}

fn comparison(name: &str) -> Option<ScalarOp> {
    fn accepts<T: PartialOrd>(a: T, b: T, x: Operands) -> bool {
        float::outcome(a.partial_cmp(&b)) & x.c as u32 != 0
    }
    let (stem, rest) = name.split_once('_')?;
    let (predicate, ty) = rest.split_once('_')?;
    let op = match (stem, ty) {
        ("cmp", "u32") => test(TWO, |x| accepts(x.a, x.b, x)),
        ("cmp", "u64") => test(&[B64, B64], |x| accepts(x.a, x.b, x)),
        ("cmp", "i32") => test(TWO, |x| accepts(x.a as i32, x.b as i32, x)),
        ("cmp", "f32") => test(&[F32; 2], |x| accepts(real(x.a), real(x.b), x)),
        ("cmpk", "u32") => test(TWO, |x| accepts(x.a, x.b & 0xffff, x)),
        ("cmpk", "i32") => test(TWO, |x| accepts(x.a as i32, (x.b as i16).into(), x)),
        _ => return None,
    };
    Some(ScalarOp { immediate: float::accepted_outcomes(predicate)?, ..op })
}

fn signed(value: u64) -> i64 {
    (value as i32).into()
}

fn real(value: u64) -> f32 {
    f32::from_bits(value as u32)
}

fn bits(value: f32) -> u64 {
    value.to_bits().into()
}

fn width(control: u64) -> u32 {
    (control as u32 >> 16 & 127).min(64)
}

#[inline(always)]
pub fn extract_unsigned(value: u64, offset: u32, width: u32) -> u64 {
    if width == 0 { 0 } else { value >> offset << (64 - width) >> (64 - width) }
}

#[inline(always)]
pub fn extract_signed(value: i64, offset: u32, width: u32) -> i64 {
    if width == 0 { 0 } else { value >> offset << (64 - width) >> (64 - width) }
}

/// A search for a bit gives -1 if it passes all `bits` of them.
pub fn first_bit(position: u32, bits: u32) -> u32 {
    if position == bits { u32::MAX } else { position }
}

pub fn first_unlike_sign(value: i32) -> u32 {
    first_bit((value ^ (value >> 31)).leading_zeros(), 32)
}
