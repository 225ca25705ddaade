//! The scaled conversions, as clang encodes them, against the definitions of the OCP formats.

use kernel_dsl::sim::formats::{Dtype, Fp8};
use kernel_dsl::sim::{Arch, Options};
use kernel_dsl::{bf16, f16};
use kernel_dsl_tests::foreign::{CKernel, bytes};

const ITEMS: usize = 128;

#[derive(Clone, Copy)]
enum Format {
    F32,
    F16,
    Bf16,
    E4M3,
    /// Exponent bits and mantissa bits, with neither infinities nor NaNs.
    Tiny(u32, u32),
}
use Format::{Bf16, E4M3, F16, F32, Tiny};
const FP4: Format = Tiny(2, 1);
const FP6: Format = Tiny(2, 3);
const BF6: Format = Tiny(3, 2);

impl Format {
    fn bits(self) -> u32 {
        match self {
            F32 => 32,
            F16 | Bf16 => 16,
            E4M3 => 8,
            Tiny(exponent, mantissa) => 1 + exponent + mantissa,
        }
    }

    fn value(self, code: u32) -> f32 {
        let Tiny(exponent_bits, mantissa_bits) = self else { return Fp8::E4M3.decode(code as u8) };
        let exponent = (code >> mantissa_bits) as i32 % (1 << exponent_bits);
        let fraction = (code % (1 << mantissa_bits)) as f32 / (1 << mantissa_bits) as f32;
        let bias = (1 << (exponent_bits - 1)) - 1;
        let size = (f32::from(exponent > 0) + fraction) * 2f32.powi(exponent.max(1) - bias);
        if code >> (self.bits() - 1) == 1 { -size } else { size }
    }

    /// The nearest code, and the even one of two.
    fn code(self, value: f32) -> u32 {
        match self {
            F32 => value.to_bits(),
            F16 => f16::from_f32(value).to_bits().into(),
            Bf16 => bf16::from_f32(value).to_bits().into(),
            E4M3 | Tiny(..) => {
                let sign = 1 << (self.bits() - 1);
                let distance =
                    |&code: &u32| ((self.value(code) - value.abs()).abs().to_bits(), code % 2);
                let nearest = (0..sign).min_by_key(distance).unwrap();
                nearest | if value.is_sign_negative() { sign } else { 0 }
            }
        }
    }
}

/// Writes codes one after another from a bit of `words` on.
fn pack(words: &mut [u32], first_bit: u32, format: Format, codes: impl Iterator<Item = u32>) {
    let bits = codes.flat_map(|code| (0..format.bits()).map(move |bit| code >> bit & 1));
    for (at, bit) in (first_bit as usize..).zip(bits) {
        words[at / 32] = words[at / 32] & !(1 << (at % 32)) | bit << (at % 32);
    }
}

/// The C types of the operand and the result, the call, the formats, how many values, and the bits
/// at which they start in the operand and in the result. Bits that stay are all ones.
type Case = (&'static str, &'static str, &'static str, [Format; 2], u32, [u32; 2]);

#[rustfmt::skip]
const GFX950: [Case; 14] = [
    ("u32", "VECTOR(f32,2)", "CVT(scalef32_pk_f32_fp4)(x,SCALE,1)", [FP4, F32], 2, [8, 0]),
    ("u32", "VECTOR(f16,2)", "CVT(scalef32_pk_f16_fp4)(x,SCALE,2)", [FP4, F16], 2, [16, 0]),
    ("u32", "VECTOR(__bf16,2)", "CVT(scalef32_pk_bf16_fp4)(x,SCALE,3)", [FP4, Bf16], 2, [24, 0]),
    ("u32", "VECTOR(__bf16,2)", "CVT(scalef32_pk_bf16_fp8)(x,SCALE,1)", [E4M3, Bf16], 2, [16, 0]),
    ("u32", "f32", "CVT(scalef32_f32_fp8)(x,SCALE,1)", [E4M3, F32], 1, [8, 0]),
    ("u32", "VECTOR(f16,2)", "CVT(scalef32_f16_fp8)(WITH(RESULT,-1),x,SCALE,2,1)", [E4M3, F16], 1, [16, 16]),
    ("VECTOR(f32,2)", "u32", "CVT(scalef32_pk_fp4_f32)(-1,x.x,x.y,SCALE,1)", [F32, FP4], 2, [0, 8]),
    ("VECTOR(__bf16,2)", "u32", "CVT(scalef32_pk_fp4_bf16)(-1,x,SCALE,2)", [Bf16, FP4], 2, [0, 16]),
    ("VECTOR(f16,2)", "VECTOR(i16,2)", "CVT(scalef32_pk_fp8_f16)(WITH(RESULT,-1),x,SCALE,1)", [F16, E4M3], 2, [0, 16]),
    ("VECTOR(f32,2)", "VECTOR(i16,2)", "CVT(scalef32_pk_fp8_f32)(WITH(RESULT,-1),x.x,x.y,SCALE,1)", [F32, E4M3], 2, [0, 16]),
    ("VECTOR(u32,6)", "VECTOR(f32,32)", "CVT(scalef32_pk32_f32_fp6)(x,SCALE)", [FP6, F32], 32, [0, 0]),
    ("VECTOR(u32,6)", "VECTOR(f16,32)", "CVT(scalef32_pk32_f16_bf6)(x,SCALE)", [BF6, F16], 32, [0, 0]),
    ("VECTOR(__bf16,32)", "VECTOR(u32,6)", "CVT(scalef32_pk32_bf6_bf16)(x,SCALE)", [Bf16, BF6], 32, [0, 0]),
    ("VECTOR(f32,32)", "VECTOR(u32,6)", "CVT(scalef32_2xpk16_fp6_f32)(x.even,x.odd,SCALE)", [F32, FP6], 32, [0, 0]),
];

#[rustfmt::skip]
const GFX1250: [Case; 6] = [
    ("u32", "VECTOR(f32,8)", "CVT(scale_pk8_f32_fp4)(x,(scale>>23)*257,0)", [FP4, F32], 8, [0, 0]),
    ("VECTOR(u32,2)", "VECTOR(f16,8)", "CVT(scale_pk8_f16_fp8)(x,scale>>23,0)", [E4M3, F16], 8, [0, 0]),
    ("VECTOR(u32,3)", "VECTOR(__bf16,16)", "CVT(scale_pk16_bf16_fp6)(x,(scale>>23)*257,0)", [FP6, Bf16], 16, [0, 0]),
    ("VECTOR(f32,8)", "u32", "CVT(scalef32_pk8_fp4_f32)(x,SCALE)", [F32, FP4], 8, [0, 0]),
    ("VECTOR(__bf16,8)", "VECTOR(u32,2)", "CVT(scalef32_pk8_fp8_bf16)(x,SCALE)", [Bf16, E4M3], 8, [0, 0]),
    ("VECTOR(f16,16)", "VECTOR(u32,3)", "CVT(scalef32_pk16_bf6_f16)(x,SCALE)", [F16, BF6], 16, [0, 0]),
];

#[test]
fn scaled_conversions_give_the_values_of_the_ocp_formats() {
    let mut random = fastrand::Rng::with_seed(5);
    let cases = GFX950.map(|case| (Arch::Gfx950, case)).into_iter();
    for (target, case) in cases.chain(GFX1250.map(|case| (Arch::Gfx1250, case))) {
        let (operand, result, call, [from, to], count, [from_bit, to_bit]) = case;
        let words = (count * to.bits()).div_ceil(32) as usize;
        let (mut operands, mut results) =
            (vec![u32::MAX; 32 * ITEMS], vec![u32::MAX; words * ITEMS]);
        // Lanes 16 apart have one scale, for gfx1250 widens by the lower one's.
        let scales: Vec<f32> = (0..ITEMS).map(|item| 2f32.powi(item as i32 % 16 % 7 - 3)).collect();
        for (item, scale) in scales.iter().enumerate() {
            let mut pair = |_| {
                if from.bits() < to.bits() {
                    let code = random.u32(..1 << from.bits());
                    let code = if from.value(code).is_nan() { 0 } else { code };
                    (code, to.code(from.value(code) * scale))
                } else {
                    // Sixteenths meet every tie, and values up to 16 saturate the narrowest formats.
                    let value = (random.i32(-128..128) << random.u32(..2)) as f32 / 16.0;
                    (from.code(value * scale), to.code(value))
                }
            };
            let (codes, converted): (Vec<u32>, Vec<u32>) = (0..count).map(&mut pair).unzip();
            pack(&mut operands[32 * item..], from_bit, from, codes.into_iter());
            pack(&mut results[words * item..], to_bit, to, converted.into_iter());
        }
        let scales: Vec<u32> = scales.iter().map(|scale| scale.to_bits()).collect();
        let defines = [
            ("OPERAND", operand),
            ("RESULT", result),
            ("CONVERT", call),
            ("WORDS", &words.to_string()),
        ];
        let kernel = CKernel {
            file: "conversions.c",
            defines: &defines.map(|(name, value)| format!("{name}={value}")),
            grid: [ITEMS as u32 / 64, 1],
            block: 64,
            inputs: &[&bytes(&operands), &bytes(&scales)],
            expected: (Dtype::I32, &bytes(&results)),
            scalars: &[],
        };
        let verdict = kernel.capture(target).run(&Options::default()).unwrap();
        assert!(verdict.passed(), "{call}: {verdict:?}");
    }
}
