//! The arithmetic of vector instructions, by gfx9 mnemonic without its `v_`.

use super::Type::{B32, Bf16, F16, F32, I16, RawF16, U16};
use super::float::{self, double, flush, from_bf16, from_f16, single, to_bf16, to_f16};
use super::lanes::{Context, LaneId, VectorOp, lanewise as op};
use super::scalar::{extract_signed, extract_unsigned, first_bit, first_unlike_sign};
use std::f64::consts::TAU;

pub fn lookup(name: &str) -> Option<VectorOp> {
    let tables =
        [bitwise, integer, single_precision, double_precision, conversion, comparison, sixteen_bit];
    tables.iter().find_map(|table| table(name))
}

/// The form of an integer instruction with `clamp`.
pub fn saturating(name: &str) -> Option<VectorOp> {
    Some(match name {
        "add_u32" => op!((a: u32, b: u32) -> u32 = a.saturating_add(b)),
        "sub_u32" => op!((a: u32, b: u32) -> u32 = a.saturating_sub(b)),
        "subrev_u32" => op!((a: u32, b: u32) -> u32 = b.saturating_sub(a)),
        "add_i32" => op!((a: i32, b: i32) -> i32 = a.saturating_add(b)),
        "sub_i32" => op!((a: i32, b: i32) -> i32 = a.saturating_sub(b)),
        "add_u16" => op!((a: u32, b: u32) -> u32 = (a + b).min(0xffff)).narrowed(B32, U16),
        "sub_u16" => saturating("sub_u32")?.narrowed(B32, U16),
        "add_i16" => {
            op!((a: i32, b: i32) -> i32 = (a + b).clamp(-0x8000, 0x7fff)).narrowed(B32, I16)
        }
        "sub_i16" => {
            op!((a: i32, b: i32) -> i32 = (a - b).clamp(-0x8000, 0x7fff)).narrowed(B32, I16)
        }
        _ => return None,
    })
}

fn bitwise(name: &str) -> Option<VectorOp> {
    Some(match name {
        "mov_b32" | "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32"
        | "accvgpr_read" | "accvgpr_write" => op!((a: u32) -> u32 = a),
        "mov_b64" => op!((a: u64) -> u64 = a),
        "cndmask_b32" => op!((a: u32, b: u32, take_b: bool) -> u32 = if take_b { b } else { a }),
        "not_b32" => op!((a: u32) -> u32 = !a),
        "and_b32" => op!((a: u32, b: u32) -> u32 = a & b),
        "or_b32" => op!((a: u32, b: u32) -> u32 = a | b),
        "xor_b32" => op!((a: u32, b: u32) -> u32 = a ^ b),
        "xnor_b32" => op!((a: u32, b: u32) -> u32 = !(a ^ b)),
        "or3_b32" => op!((a: u32, b: u32, c: u32) -> u32 = a | b | c),
        "xor3_b32" => op!((a: u32, b: u32, c: u32) -> u32 = a ^ b ^ c),
        "and_or_b32" => op!((a: u32, b: u32, c: u32) -> u32 = a & b | c),
        "lshl_or_b32" => op!((a: u32, b: u32, c: u32) -> u32 = a << (b & 31) | c),
        "bitop3_b32" => {
            op!((a: u32, b: u32, c: u32, x: Context) -> u32 = truth_table(x.immediate, a, b, c))
        }
        "bitop2_b32" => {
            op!((a: u32, b: u32, x: Context) -> u32 = truth_table(x.immediate, a, b, 0))
        }
        "lshlrev_b32" => op!((a: u32, b: u32) -> u32 = b << (a & 31)),
        "lshrrev_b32" => op!((a: u32, b: u32) -> u32 = b >> (a & 31)),
        "ashrrev_i32" => op!((a: u32, b: i32) -> i32 = b >> (a & 31)),
        "lshlrev_b64" => op!((a: u32, b: u64) -> u64 = b << (a & 63)),
        "lshrrev_b64" => op!((a: u32, b: u64) -> u64 = b >> (a & 63)),
        "ashrrev_i64" => op!((a: u32, b: i64) -> i64 = b >> (a & 63)),
        "bfe_u32" => {
            op!((a: u32, b: u32, c: u32) -> u32 = extract_unsigned(a.into(), b & 31, c & 31) as u32)
        }
        "bfe_i32" => {
            op!((a: i32, b: u32, c: u32) -> i32 = extract_signed(a.into(), b & 31, c & 31) as i32)
        }
        "bfi_b32" => op!((a: u32, b: u32, c: u32) -> u32 = a & b | !a & c),
        "bfm_b32" => op!((a: u32, b: u32) -> u32 = ((1 << (a & 31)) - 1) << (b & 31)),
        "bfrev_b32" => op!((a: u32) -> u32 = a.reverse_bits()),
        "alignbit_b32" => op!((a: u32, b: u32, c: u32) -> u32 = (join(a, b) >> (c & 31)) as u32),
        "alignbyte_b32" => {
            op!((a: u32, b: u32, c: u32) -> u32 = (join(a, b) >> (8 * (c & 3))) as u32)
        }
        "perm_b32" => op!((a: u32, b: u32, c: u32) -> u32 = {
            let bytes = join(a, b);
            pick(bytes, c) | pick(bytes, c >> 8) << 8 | pick(bytes, c >> 16) << 16 | pick(bytes, c >> 24) << 24
        }),
        "bcnt_u32_b32" => op!((a: u32, b: u32) -> u32 = a.count_ones().wrapping_add(b)),
        "ffbh_u32" | "clz_i32_u32" => op!((a: u32) -> u32 = first_bit(a.leading_zeros(), 32)),
        "ffbl_b32" | "ctz_i32_b32" => op!((a: u32) -> u32 = first_bit(a.trailing_zeros(), 32)),
        "ffbh_i32" | "cls_i32" => op!((a: i32) -> u32 = first_unlike_sign(a)),
        "mbcnt_lo_u32_b32" => {
            op!((a: u32, b: u32, lane: LaneId) -> u32 = (a & below(lane) as u32).count_ones().wrapping_add(b))
        }
        "mbcnt_hi_u32_b32" => {
            op!((a: u32, b: u32, lane: LaneId) -> u32 = (a & (below(lane) >> 32) as u32).count_ones().wrapping_add(b))
        }
        _ => return None,
    })
}

fn integer(name: &str) -> Option<VectorOp> {
    Some(match name {
        "add_u32" | "add_i32" => op!((a: u32, b: u32) -> u32 = a.wrapping_add(b)),
        "sub_u32" | "sub_i32" => op!((a: u32, b: u32) -> u32 = a.wrapping_sub(b)),
        "subrev_u32" => op!((a: u32, b: u32) -> u32 = b.wrapping_sub(a)),
        "add_co_u32" => op!((a: u32, b: u32) -> (u32, bool) = a.overflowing_add(b)),
        "sub_co_u32" => op!((a: u32, b: u32) -> (u32, bool) = a.overflowing_sub(b)),
        "subrev_co_u32" => op!((a: u32, b: u32) -> (u32, bool) = b.overflowing_sub(a)),
        "addc_co_u32" | "add_co_ci_u32" => {
            op!((a: u32, b: u32, c: bool) -> (u32, bool) = a.carrying_add(b, c))
        }
        "subb_co_u32" | "sub_co_ci_u32" => {
            op!((a: u32, b: u32, c: bool) -> (u32, bool) = a.borrowing_sub(b, c))
        }
        "subbrev_co_u32" | "subrev_co_ci_u32" => {
            op!((a: u32, b: u32, c: bool) -> (u32, bool) = b.borrowing_sub(a, c))
        }
        "add3_u32" => op!((a: u32, b: u32, c: u32) -> u32 = a.wrapping_add(b).wrapping_add(c)),
        "xad_u32" => op!((a: u32, b: u32, c: u32) -> u32 = (a ^ b).wrapping_add(c)),
        "lshl_add_u32" => op!((a: u32, b: u32, c: u32) -> u32 = (a << (b & 31)).wrapping_add(c)),
        "add_lshl_u32" => op!((a: u32, b: u32, c: u32) -> u32 = a.wrapping_add(b) << (c & 31)),
        "lshl_add_u64" => op!((a: u64, b: u32, c: u64) -> u64 = (a << (b & 7)).wrapping_add(c)),
        "add_u64" => op!((a: u64, b: u64) -> u64 = a.wrapping_add(b)),
        "sub_u64" => op!((a: u64, b: u64) -> u64 = a.wrapping_sub(b)),
        "mul_u64" => op!((a: u64, b: u64) -> u64 = a.wrapping_mul(b)),
        "mul_lo_u32" => op!((a: u32, b: u32) -> u32 = a.wrapping_mul(b)),
        "mul_hi_u32" => op!((a: u32, b: u32) -> u32 = ((a as u64 * b as u64) >> 32) as u32),
        "mul_hi_i32" => op!((a: i32, b: i32) -> u32 = ((a as i64 * b as i64) >> 32) as u32),
        "mul_u32_u24" => op!((a: u32, b: u32) -> u32 = product_u24(a, b) as u32),
        "mul_i32_i24" => op!((a: i32, b: i32) -> u32 = product_i24(a, b) as u32),
        "mul_hi_u32_u24" => op!((a: u32, b: u32) -> u32 = (product_u24(a, b) >> 32) as u32),
        "mul_hi_i32_i24" => op!((a: i32, b: i32) -> u32 = (product_i24(a, b) >> 32) as u32),
        "mad_u32_u24" => {
            op!((a: u32, b: u32, c: u32) -> u32 = (product_u24(a, b) as u32).wrapping_add(c))
        }
        "mad_i32_i24" => {
            op!((a: i32, b: i32, c: u32) -> u32 = (product_i24(a, b) as u32).wrapping_add(c))
        }
        "mad_u32" | "mad_i32" => {
            op!((a: u32, b: u32, c: u32) -> u32 = a.wrapping_mul(b).wrapping_add(c))
        }
        "mad_u32_u16" => integer("mad_u32")?.typed(B32, &[U16, U16, B32]),
        "mad_i32_i16" => integer("mad_u32")?.typed(B32, &[I16, I16, B32]),
        "mad_u64_u32" | "mad_co_u64_u32" => {
            op!((a: u32, b: u32, c: u64) -> (u64, bool) = (a as u64 * b as u64).overflowing_add(c))
        }
        "mad_i64_i32" | "mad_co_i64_i32" => op!((a: i32, b: i32, c: i64) -> (i64, bool) = {
            let sum = a as i128 * b as i128 + c as i128;
            (sum as i64, sum < 0)
        }),
        "mad_nc_u64_u32" => VectorOp { has_mask: false, ..integer("mad_u64_u32")? },
        "mad_nc_i64_i32" => VectorOp { has_mask: false, ..integer("mad_i64_i32")? },
        "sad_u32" => op!((a: u32, b: u32, c: u32) -> u32 = a.abs_diff(b).wrapping_add(c)),
        "min_u32" => op!((a: u32, b: u32) -> u32 = a.min(b)),
        "max_u32" => op!((a: u32, b: u32) -> u32 = a.max(b)),
        "min_i32" => op!((a: i32, b: i32) -> i32 = a.min(b)),
        "max_i32" => op!((a: i32, b: i32) -> i32 = a.max(b)),
        "min_u64" => op!((a: u64, b: u64) -> u64 = a.min(b)),
        "max_u64" => op!((a: u64, b: u64) -> u64 = a.max(b)),
        "min_i64" => op!((a: i64, b: i64) -> i64 = a.min(b)),
        "max_i64" => op!((a: i64, b: i64) -> i64 = a.max(b)),
        "min3_u32" => op!((a: u32, b: u32, c: u32) -> u32 = a.min(b).min(c)),
        "max3_u32" => op!((a: u32, b: u32, c: u32) -> u32 = a.max(b).max(c)),
        "med3_u32" => op!((a: u32, b: u32, c: u32) -> u32 = c.clamp(a.min(b), a.max(b))),
        "min3_i32" => op!((a: i32, b: i32, c: i32) -> i32 = a.min(b).min(c)),
        "max3_i32" => op!((a: i32, b: i32, c: i32) -> i32 = a.max(b).max(c)),
        "med3_i32" => op!((a: i32, b: i32, c: i32) -> i32 = c.clamp(a.min(b), a.max(b))),
        "minmax_u32" => op!((a: u32, b: u32, c: u32) -> u32 = a.min(b).max(c)),
        "maxmin_u32" => op!((a: u32, b: u32, c: u32) -> u32 = a.max(b).min(c)),
        "minmax_i32" => op!((a: i32, b: i32, c: i32) -> i32 = a.min(b).max(c)),
        "maxmin_i32" => op!((a: i32, b: i32, c: i32) -> i32 = a.max(b).min(c)),
        "add_min_u32" => op!((a: u32, b: u32, c: u32) -> u32 = a.saturating_add(b).min(c)),
        "add_max_u32" => op!((a: u32, b: u32, c: u32) -> u32 = a.saturating_add(b).max(c)),
        "add_min_i32" => op!((a: i32, b: i32, c: i32) -> i32 = a.saturating_add(b).min(c)),
        "add_max_i32" => op!((a: i32, b: i32, c: i32) -> i32 = a.saturating_add(b).max(c)),
        "dot4_i32_i8" => {
            op!((a: u32, b: u32, c: i32) -> i32 = c.wrapping_add(dot4(a, b, |byte| (byte as i8).into())))
        }
        "dot4_u32_u8" => {
            op!((a: u32, b: u32, c: i32) -> i32 = c.wrapping_add(dot4(a, b, i32::from)))
        }
        _ => return None,
    })
}

/// Transcendentals are correctly rounded here, where the hardware is within one unit in the last place.
fn single_precision(name: &str) -> Option<VectorOp> {
    use single::{max, maximum, min, minimum};
    Some(match name {
        "add_f32" => op!((a: f32, b: f32) -> f32 = a + b),
        "sub_f32" => op!((a: f32, b: f32) -> f32 = a - b),
        "subrev_f32" => op!((a: f32, b: f32) -> f32 = b - a),
        "mul_f32" => op!((a: f32, b: f32) -> f32 = a * b),
        "mul_legacy_f32" | "mul_dx9_zero_f32" => {
            op!((a: f32, b: f32) -> f32 = if a == 0.0 || b == 0.0 { 0.0 } else { a * b })
        }
        "fma_f32" | "fmaak_f32" | "fmamk_f32" => {
            op!((a: f32, b: f32, c: f32) -> f32 = a.mul_add(b, c))
        }
        "mad_f32" | "madak_f32" | "madmk_f32" => {
            op!((a: f32, b: f32, c: f32) -> f32 = flush(flush(flush(a) * flush(b)) + flush(c)))
        }
        "min_f32" => op!((a: f32, b: f32, x: Context) -> f32 = min(a, b, x.is_ieee())),
        "max_f32" => op!((a: f32, b: f32, x: Context) -> f32 = max(a, b, x.is_ieee())),
        "min3_f32" => {
            op!((a: f32, b: f32, c: f32, x: Context) -> f32 = min(min(a, b, x.is_ieee()), c, x.is_ieee()))
        }
        "max3_f32" => {
            op!((a: f32, b: f32, c: f32, x: Context) -> f32 = max(max(a, b, x.is_ieee()), c, x.is_ieee()))
        }
        "minmax_f32" => {
            op!((a: f32, b: f32, c: f32, x: Context) -> f32 = max(min(a, b, x.is_ieee()), c, x.is_ieee()))
        }
        "maxmin_f32" => {
            op!((a: f32, b: f32, c: f32, x: Context) -> f32 = min(max(a, b, x.is_ieee()), c, x.is_ieee()))
        }
        "med3_f32" => op!((a: f32, b: f32, c: f32, x: Context) -> f32 = {
            let least = min(a, b, x.is_ieee());
            if a.is_nan() || b.is_nan() || c.is_nan() { min(least, c, x.is_ieee()) } else { maximum(least, minimum(maximum(a, b), c)) }
        }),
        "minimum_f32" => op!((a: f32, b: f32) -> f32 = minimum(a, b)),
        "maximum_f32" => op!((a: f32, b: f32) -> f32 = maximum(a, b)),
        "minimum3_f32" => op!((a: f32, b: f32, c: f32) -> f32 = minimum(minimum(a, b), c)),
        "maximum3_f32" => op!((a: f32, b: f32, c: f32) -> f32 = maximum(maximum(a, b), c)),
        "minimummaximum_f32" => op!((a: f32, b: f32, c: f32) -> f32 = maximum(minimum(a, b), c)),
        "maximumminimum_f32" => op!((a: f32, b: f32, c: f32) -> f32 = minimum(maximum(a, b), c)),
        "floor_f32" => op!((a: f32) -> f32 = a.floor()),
        "ceil_f32" => op!((a: f32) -> f32 = a.ceil()),
        "trunc_f32" => op!((a: f32) -> f32 = a.trunc()),
        "rndne_f32" => op!((a: f32) -> f32 = a.round_ties_even()),
        "fract_f32" => op!((a: f32) -> f32 = single::fract(a)),
        "ldexp_f32" => op!((a: f32, b: i32) -> f32 = float::ldexp(a.into(), b) as f32),
        "frexp_mant_f32" => op!((a: f32) -> f32 = float::frexp(a.into()).0 as f32),
        "frexp_exp_i32_f32" => op!((a: f32) -> i32 = float::frexp(a.into()).1),
        "exp_f32" => op!((a: f32) -> f32 = flush(f64::from(a).exp2() as f32)),
        "log_f32" => op!((a: f32) -> f32 = f64::from(flush(a)).log2() as f32),
        "rcp_f32" | "rcp_iflag_f32" => op!((a: f32) -> f32 = flush(1.0 / flush(a))),
        "rsq_f32" => op!((a: f32) -> f32 = f64::from(flush(a)).sqrt().recip() as f32),
        "sqrt_f32" => op!((a: f32) -> f32 = flush(a).sqrt()),
        "sin_f32" => op!((a: f32) -> f32 = (f64::from(a.fract()) * TAU).sin() as f32),
        "cos_f32" => op!((a: f32) -> f32 = (f64::from(a.fract()) * TAU).cos() as f32),
        "tanh_f32" => op!((a: f32) -> f32 = f64::from(a).tanh() as f32),
        "div_scale_f32" => {
            op!((a: f32, b: f32, c: f32) -> (f32, bool) = single::div_scale(a, b, c))
        }
        "div_fixup_f32" => op!((a: f32, b: f32, c: f32) -> f32 = single::div_fixup(a, b, c)),
        "div_fmas_f32" => {
            op!((a: f32, b: f32, c: f32, scaled: bool) -> f32 = single::div_fmas(a, b, c, scaled))
        }
        "dot2_f32_f16" => op!((a: u32, b: u32, c: f32) -> f32 = dot2(a, b, c, from_f16)),
        "dot2_f32_bf16" => op!((a: u32, b: u32, c: f32) -> f32 = dot2(a, b, c, from_bf16)),
        _ => return None,
    })
}

fn double_precision(name: &str) -> Option<VectorOp> {
    Some(match name {
        "add_f64" => op!((a: f64, b: f64) -> f64 = a + b),
        "mul_f64" => op!((a: f64, b: f64) -> f64 = a * b),
        "fma_f64" | "fmaak_f64" | "fmamk_f64" => {
            op!((a: f64, b: f64, c: f64) -> f64 = a.mul_add(b, c))
        }
        "min_f64" => op!((a: f64, b: f64, x: Context) -> f64 = double::min(a, b, x.is_ieee())),
        "max_f64" => op!((a: f64, b: f64, x: Context) -> f64 = double::max(a, b, x.is_ieee())),
        "minimum_f64" => op!((a: f64, b: f64) -> f64 = double::minimum(a, b)),
        "maximum_f64" => op!((a: f64, b: f64) -> f64 = double::maximum(a, b)),
        "floor_f64" => op!((a: f64) -> f64 = a.floor()),
        "ceil_f64" => op!((a: f64) -> f64 = a.ceil()),
        "trunc_f64" => op!((a: f64) -> f64 = a.trunc()),
        "rndne_f64" => op!((a: f64) -> f64 = a.round_ties_even()),
        "fract_f64" => op!((a: f64) -> f64 = double::fract(a)),
        "ldexp_f64" => op!((a: f64, b: i32) -> f64 = float::ldexp(a, b)),
        "frexp_mant_f64" => op!((a: f64) -> f64 = float::frexp(a).0),
        "frexp_exp_i32_f64" => op!((a: f64) -> i32 = float::frexp(a).1),
        "rcp_f64" => op!((a: f64) -> f64 = estimate(a.recip())),
        "rsq_f64" => op!((a: f64) -> f64 = estimate(a.sqrt().recip())),
        "sqrt_f64" => op!((a: f64) -> f64 = estimate(a.sqrt())),
        "div_scale_f64" => {
            op!((a: f64, b: f64, c: f64) -> (f64, bool) = double::div_scale(a, b, c))
        }
        "div_fixup_f64" => op!((a: f64, b: f64, c: f64) -> f64 = double::div_fixup(a, b, c)),
        "div_fmas_f64" => {
            op!((a: f64, b: f64, c: f64, scaled: bool) -> f64 = double::div_fmas(a, b, c, scaled))
        }
        _ => return None,
    })
}

fn conversion(name: &str) -> Option<VectorOp> {
    let copy = || op!((a: u32) -> u32 = a);
    let op = match name {
        "cvt_f32_i32" => op!((a: i32) -> f32 = a as f32),
        "cvt_f32_u32" => op!((a: u32) -> f32 = a as f32),
        "cvt_i32_f32" => op!((a: f32) -> i32 = a as i32),
        "cvt_u32_f32" => op!((a: f32) -> u32 = a as u32),
        "cvt_flr_i32_f32" | "cvt_floor_i32_f32" => op!((a: f32) -> i32 = a.floor() as i32),
        "cvt_rpi_i32_f32" | "cvt_nearest_i32_f32" => op!((a: f32) -> i32 = (f64::from(a) + 0.5).floor() as i32),
        "cvt_f64_i32" => op!((a: i32) -> f64 = a.into()),
        "cvt_f64_u32" => op!((a: u32) -> f64 = a.into()),
        "cvt_i32_f64" => op!((a: f64) -> i32 = a as i32),
        "cvt_u32_f64" => op!((a: f64) -> u32 = a as u32),
        "cvt_f64_f32" => op!((a: f32) -> f64 = a.into()),
        "cvt_f32_f64" => op!((a: f64) -> f32 = a as f32),
        "cvt_f16_f32" => copy().typed(F16, &[F32]),
        "cvt_f32_f16" => copy().typed(F32, &[F16]),
        "cvt_f32_bf16" => op!((a: u32) -> f32 = from_bf16(a)).typed(F32, &[RawF16]),
        "cvt_u32_u16" => copy().typed(B32, &[U16]),
        "cvt_i32_i16" => copy().typed(B32, &[I16]),
        "cvt_f16_u16" => conversion("cvt_f32_u32")?.typed(F16, &[U16]),
        "cvt_f16_i16" => conversion("cvt_f32_i32")?.typed(F16, &[I16]),
        "cvt_u16_f16" => op!((a: f32) -> u32 = (a as u16).into()).typed(U16, &[F16]),
        "cvt_i16_f16" => op!((a: f32) -> i32 = (a as i16).into()).typed(I16, &[F16]),
        "cvt_f32_ubyte0" | "cvt_f32_ubyte1" | "cvt_f32_ubyte2" | "cvt_f32_ubyte3" => VectorOp {
            immediate: 8 * u32::from(name.as_bytes()[13] - b'0'),
            ..op!((a: u32, x: Context) -> f32 = ((a >> x.immediate) as u8).into())
        },
        "pack_b32_f16" => op!((a: u32, b: u32) -> u32 = a & 0xffff | b << 16).typed(B32, &[RawF16, RawF16]),
        "cvt_pk_f16_f32" => op!((a: f32, b: f32) -> u32 = to_f16(a) | to_f16(b) << 16),
        "cvt_pk_bf16_f32" => op!((a: f32, b: f32) -> u32 = to_bf16(a) | to_bf16(b) << 16),
        "cvt_pkrtz_f16_f32" | "cvt_pk_rtz_f16_f32" => {
            op!((a: f32, b: f32) -> u32 = float::to_f16_toward_zero(a) | float::to_f16_toward_zero(b) << 16)
        }
        "cvt_pk_u16_u32" => op!((a: u32, b: u32) -> u32 = a.min(0xffff) | b.min(0xffff) << 16),
        "cvt_pk_i16_i32" => op!((a: i32, b: i32) -> i32 = a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16),
        "cvt_pk_u8_f32" => op!((a: f32, b: u32, c: u32) -> u32 = c & !(0xff << (8 * (b & 3))) | (a.round_ties_even() as u8 as u32) << (8 * (b & 3))),
        "ashr_pk_i8_i32" => op!((a: i32, b: i32, c: u32) -> i32 = (a >> (c & 31)).clamp(-128, 127) & 0xff | (b >> (c & 31)).clamp(-128, 127) << 8).typed(U16, &[B32; 3]),
        "ashr_pk_u8_i32" => op!((a: i32, b: i32, c: u32) -> i32 = (a >> (c & 31)).clamp(0, 255) | (b >> (c & 31)).clamp(0, 255) << 8).typed(U16, &[B32; 3]),
        "cvt_f32_fp8" | "cvt_f32_bf8" => op!((a: u32, x: Context) -> f32 = from_fp8(a, x)),
        "cvt_pk_f32_fp8" | "cvt_pk_f32_bf8" => {
            op!((a: u32, x: Context) -> u64 = join(from_fp8(a >> 8, x).to_bits(), from_fp8(a, x).to_bits())).narrowed(B32, U16)
        }
        "cvt_pk_fp8_f32" | "cvt_pk_bf8_f32" => op!((a: f32, b: f32, x: Context) -> u32 = to_fp8(a, x) | to_fp8(b, x) << 8).narrowed(B32, U16),
        "cvt_f16_fp8" | "cvt_f16_bf8" => conversion("cvt_f32_fp8")?.typed(F16, &[B32]),
        "cvt_pk_f16_fp8" | "cvt_pk_f16_bf8" => {
            op!((a: u32, x: Context) -> u32 = to_f16(from_fp8(a, x)) | to_f16(from_fp8(a >> 8, x)) << 16).typed(B32, &[U16])
        }
        "cvt_pk_fp8_f16" | "cvt_pk_bf8_f16" => {
            op!((a: u32, x: Context) -> u32 = to_fp8(from_f16(a), x) | to_fp8(from_f16(a >> 16), x) << 8).typed(U16, &[B32])
        }
        "cvt_off_f32_i4" => op!((a: i32) -> f32 = (a << 28 >> 28) as f32 / 16.0),
        _ => return None,
    };
    Some(if name.contains("bf8") { VectorOp { immediate: 1, ..op } } else { op })
}

fn comparison(name: &str) -> Option<VectorOp> {
    let (predicate, ty) = name.strip_prefix("cmp_")?.split_once('_')?;
    if predicate == "class" {
        let op = match ty {
            "f16" => op!((a: u32, b: u32) -> bool = float::class(a.into(), 5, 10) & b != 0)
                .narrowed(B32, RawF16),
            "f32" => op!((a: u32, b: u32) -> bool = float::class(a.into(), 8, 23) & b != 0),
            "f64" => op!((a: f64, b: u32) -> bool = float::class(a.to_bits(), 11, 52) & b != 0),
            _ => return None,
        };
        return Some(op);
    }
    macro_rules! compare {
        ($ty:ty) => { op!((a: $ty, b: $ty, x: Context) -> bool = float::outcome(a.partial_cmp(&b)) & x.immediate != 0) };
    }
    let op = match ty {
        "u32" | "u16" => compare!(u32),
        "i32" | "i16" => compare!(i32),
        "f32" | "f16" => compare!(f32),
        "u64" => compare!(u64),
        "i64" => compare!(i64),
        "f64" => compare!(f64),
        _ => return None,
    };
    Some(VectorOp { immediate: float::accepted_outcomes(predicate)?, ..narrow(op, ty) })
}

/// Most 16-bit instructions are their 32-bit namesakes on narrower operands.
fn sixteen_bit(name: &str) -> Option<VectorOp> {
    let (stem, ty) = name
        .rsplit_once('_')
        .filter(|(_, ty)| matches!(*ty, "f16" | "bf16" | "u16" | "i16" | "b16"))?;
    let op = match name {
        "lshlrev_b16" => op!((a: u32, b: u32) -> u32 = b << (a & 15)),
        "lshrrev_b16" => op!((a: u32, b: u32) -> u32 = b >> (a & 15)),
        "ashrrev_i16" => op!((a: u32, b: i32) -> i32 = b >> (a & 15)),
        "fma_f16" | "fma_bf16" | "fmaak_f16" | "fmamk_f16" => {
            op!((a: f32, b: f32, c: f32) -> f32 = float::round_to_odd(f64::from(a).mul_add(b.into(), c.into())))
        }
        "ldexp_f16" => return Some(single_precision("ldexp_f32")?.typed(F16, &[F16, I16])),
        "frexp_exp_i16_f16" => {
            return Some(single_precision("frexp_exp_i32_f32")?.typed(I16, &[F16]));
        }
        _ if stem.contains(['1', '8']) || stem.starts_with("cvt") || stem == "sad" => return None,
        _ => [bitwise, integer, single_precision]
            .iter()
            .find_map(|table| table(&format!("{stem}_{}32", &ty[ty.len() - 3..][..1])))?,
    };
    Some(narrow(op, ty))
}

fn narrow(op: VectorOp, ty: &str) -> VectorOp {
    match ty {
        "f16" => op.narrowed(F32, F16),
        "bf16" => op.narrowed(F32, Bf16),
        "i16" => op.narrowed(B32, I16),
        "u16" | "b16" => op.narrowed(B32, U16),
        _ => op,
    }
}

#[inline(always)]
fn join(high: u32, low: u32) -> u64 {
    (high as u64) << 32 | low as u64
}

fn below(lane: LaneId) -> u64 {
    (1 << lane.0) - 1
}

/// The byte of `v_perm` that the low byte of `selector` asks for.
#[inline(always)]
fn pick(bytes: u64, selector: u32) -> u32 {
    match selector & 0xff {
        index @ 0..8 => (bytes >> (8 * index)) as u32 & 0xff,
        sign @ 8..12 => (bytes >> (16 * (sign - 8) + 15) & 1) as u32 * 0xff,
        12 => 0,
        _ => 0xff,
    }
}

fn truth_table(table: u32, a: u32, b: u32, c: u32) -> u32 {
    let literal = |value: u32, is_set: u32| if is_set != 0 { value } else { !value };
    (0..8)
        .filter(|row| table >> row & 1 == 1)
        .fold(0, |sum, row| sum | literal(a, row & 4) & literal(b, row & 2) & literal(c, row & 1))
}

#[inline(always)]
fn product_u24(a: u32, b: u32) -> u64 {
    (a & 0xff_ffff) as u64 * (b & 0xff_ffff) as u64
}

#[inline(always)]
fn product_i24(a: i32, b: i32) -> i64 {
    (a << 8 >> 8) as i64 * (b << 8 >> 8) as i64
}

fn dot2(a: u32, b: u32, c: f32, widen: fn(u32) -> f32) -> f32 {
    let product = |shift: u32| f64::from(widen(a >> shift)) * f64::from(widen(b >> shift));
    (product(0) + product(16) + f64::from(c)) as f32
}

fn dot4(a: u32, b: u32, widen: fn(u8) -> i32) -> i32 {
    a.to_le_bytes().into_iter().zip(b.to_le_bytes()).map(|(a, b)| widen(a) * widen(b)).sum()
}

/// The f64 transcendentals are good to 2^29 units in the last place, and need refining.
fn estimate(exact: f64) -> f64 {
    if exact.is_normal() { f64::from_bits(exact.to_bits() & !((1 << 28) - 1)) } else { exact }
}

fn from_fp8(byte: u32, context: Context) -> f32 {
    context.fp8[context.immediate as usize].decode(byte as u8)
}

fn to_fp8(value: f32, context: Context) -> u32 {
    float::to_fp8(value, context.fp8[context.immediate as usize], context.saturates())
}
