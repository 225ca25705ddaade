//! The arithmetic of atomic operations, in every address space.

use super::float::{double, flush, from_bf16, from_f16, single, to_bf16, to_f16};

#[derive(Clone, Copy, Debug)]
pub(crate) struct AtomicOp {
    pub dwords: u16,
    pub is_integer: bool,
    /// It adds two 16-bit floats.
    pub is_packed: bool,
    pub compares: bool,
    /// Whether the new value is independent of the old.
    pub exchanges: bool,
    /// The new value, from the old one, the data and the value to compare with, each zero-extended.
    pub run: fn(u64, u64, u64) -> u64,
}

/// Takes names such as `add`, `smin_x2`, `max_u32` and `pk_add_bf16`.
pub fn lookup(name: &str) -> Option<AtomicOp> {
    let (stem, ty) = match name.rsplit_once('_') {
        Some((stem, "x2")) => (stem, "u64"),
        Some(parts) => parts,
        None => (name, "u32"),
    };
    let (stem, ty) = match (stem, ty) {
        ("smin" | "smax", "u32") => (&stem[1..], "i32"),
        ("smin" | "smax", "u64") => (&stem[1..], "i64"),
        ("umin" | "umax", _) => (&stem[1..], ty),
        _ => (stem, ty),
    };
    let is_integer = matches!(ty, "u32" | "i32" | "b32" | "u64" | "i64" | "b64");
    let compares = matches!(stem, "cmpswap" | "cmpst" | "cmpstore");
    let exchanges = matches!(stem, "swap" | "wrxchg" | "storexchg");
    let run: fn(u64, u64, u64) -> u64 = match (stem, ty) {
        ("add", "f32") => |old, x, _| on_f32(old, x, |a, b| a + b),
        ("min", "f32") => |old, x, _| on_f32(old, x, |a, b| single::min(a, b, false)),
        ("max", "f32") => |old, x, _| on_f32(old, x, |a, b| single::max(a, b, false)),
        ("add", "f64") => |old, x, _| (f64::from_bits(old) + f64::from_bits(x)).to_bits(),
        ("min", "f64") => {
            |old, x, _| double::min(f64::from_bits(old), f64::from_bits(x), false).to_bits()
        }
        ("max", "f64") => {
            |old, x, _| double::max(f64::from_bits(old), f64::from_bits(x), false).to_bits()
        }
        ("pk_add", "f16") => |old, x, _| add_halves(old, x, from_f16, to_f16),
        ("pk_add", "bf16") => |old, x, _| add_halves(old, x, from_bf16, to_bf16),
        _ if !is_integer => return None,
        _ if compares => |old, x, expected| if old == expected { x } else { old },
        ("min", "i32") => |old, x, _| (old as i32).min(x as i32) as u64,
        ("max", "i32") => |old, x, _| (old as i32).max(x as i32) as u64,
        ("min", "i64") => |old, x, _| (old as i64).min(x as i64) as u64,
        ("max", "i64") => |old, x, _| (old as i64).max(x as i64) as u64,
        ("min", _) => |old, x, _| old.min(x),
        ("max", _) => |old, x, _| old.max(x),
        _ if exchanges => |_, x, _| x,
        ("add", _) => |old, x, _| old.wrapping_add(x),
        ("sub", _) => |old, x, _| old.wrapping_sub(x),
        ("and", _) => |old, x, _| old & x,
        ("or", _) => |old, x, _| old | x,
        ("xor", _) => |old, x, _| old ^ x,
        ("inc", _) => |old, x, _| if old >= x { 0 } else { old + 1 },
        ("dec", _) => |old, x, _| if old == 0 || old > x { x } else { old - 1 },
        _ => return None,
    };
    Some(AtomicOp {
        dwords: if ty.ends_with("64") { 2 } else { 1 },
        is_integer,
        is_packed: stem == "pk_add",
        compares,
        exchanges,
        run,
    })
}

/// gfx90a's f32 additions in memory flush subnormals, whatever the mode (LLVM's AMDGPU.td).
pub fn add_f32_flushing(old: u64, x: u64, _: u64) -> u64 {
    on_f32(old, x, |a, b| flush(flush(a) + flush(b)))
}

fn on_f32(a: u64, b: u64, operation: fn(f32, f32) -> f32) -> u64 {
    operation(f32::from_bits(a as u32), f32::from_bits(b as u32)).to_bits().into()
}

fn add_halves(a: u64, b: u64, widen: fn(u32) -> f32, narrow: fn(f32) -> u32) -> u64 {
    let sum = |shift: u32| narrow(widen(a as u32 >> shift) + widen(b as u32 >> shift)) << shift;
    (sum(0) | sum(16)).into()
}
