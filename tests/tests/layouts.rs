//! The public fragment layouts, against the simulator's matrix instructions and Triton's order.

use kernel_dsl::Element;
use kernel_dsl::Target;
use kernel_dsl::layout::{FragmentLayout, Input, Matrix, Mma};
use kernel_dsl::sim::capture::{Buffer, Expect};
use kernel_dsl::sim::formats::Dtype;
use kernel_dsl::sim::{Arch, Capture, Launch, Options};
use kernel_dsl_tests::foreign::encode;

fn every_instruction() -> impl Iterator<Item = (Target, &'static Mma)> {
    Target::ALL
        .iter()
        .flat_map(|&target| target.matrix_instructions().iter().map(move |mma| (target, mma)))
}

/// A wave's registers, lane by lane, holding `value(row, column)` where the layout says.
fn registers(
    layout: &FragmentLayout,
    lanes: u32,
    dtype: Dtype,
    value: impl Fn(u32, u32) -> i32,
) -> Vec<u8> {
    let size = dtype.size();
    let per_lane = layout.elements_per_lane() as usize * size;
    let mut bytes = vec![0xff; lanes as usize * per_lane];
    for (index, places) in (0..).zip(layout.locations()) {
        let element = encode(&[value(index / layout.shape()[1], index % layout.shape()[1])], dtype);
        for place in places {
            let at = place.lane as usize * per_lane + (4 * place.register + place.bit / 8) as usize;
            bytes[at..at + size].copy_from_slice(&element);
        }
    }
    bytes
}

/// Loads `operand` registers of A and of B, multiplies 2 x 2 x 2 fragments in Triton's order, and
/// stores `sums` registers.
fn kernel(arch: Arch, mnemonic: &str, operand: usize, sums: usize, transposed: bool) -> String {
    let (load, store, scalar, wait) = match arch {
        _ if arch.is_cdna() => {
            ("global_load_dword", "global_store_dword", "s_load_dwordx8", "s_waitcnt 0")
        }
        Arch::Gfx1100 => ("global_load_b32", "global_store_b32", "s_load_b256", "s_waitcnt 0"),
        _ => (
            "global_load_b32",
            "global_store_b32",
            "s_load_b256",
            "s_wait_kmcnt 0\ns_wait_loadcnt 0",
        ),
    };
    let pause = if arch.is_cdna() { "s_nop 15\n".repeat(2) } else { "v_nop\n".repeat(9) };
    let mut text = format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--{arch}\"\nkernel:\n{scalar} s[8:15], s[0:1], 0\n{wait}\n"
    );
    text += &format!("v_mul_u32_u24 v1, {}, v0\nv_mul_u32_u24 v2, {}, v0\n", 4 * operand, 4 * sums);
    let (a, b, d) = (4, 4 + operand, 4 + 2 * operand);
    for index in 0..operand {
        text += &format!("{load} v{}, v1, s[8:9] offset:{}\n", a + index, 4 * index);
        text += &format!("{load} v{}, v1, s[10:11] offset:{}\n", b + index, 4 * index);
    }
    text.extend((0..sums).map(|index| format!("v_mov_b32 v{}, 0\n", d + index)));
    text += &format!("{wait}\n{pause}");
    let fragment = |first: usize, all: usize, number: usize| {
        format!("v[{}:{}]", first + number * all / 4, first + (number + 1) * all / 4 - 1)
    };
    for [m, n, k] in (0..8).map(|step| [step / 4, step / 2 % 2, step % 2]) {
        let (x, y) = (fragment(a, operand, 2 * m + k), fragment(b, operand, 2 * n + k));
        let ((x, y), sum) =
            (if transposed { (y, x) } else { (x, y) }, fragment(d, sums, 2 * m + n));
        text += &format!("{mnemonic} {sum}, {x}, {y}, {sum}\n{pause}");
    }
    text.extend(
        (0..sums)
            .map(|index| format!("{store} v2, v{}, s[12:13] offset:{}\n", d + index, 4 * index)),
    );
    text + "s_endpgm\n.amdhsa_kernel kernel\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n"
        + if arch.is_cdna() { ".amdhsa_accum_offset 256\n" } else { "" }
        + ".amdhsa_next_free_vgpr 256\n.amdhsa_next_free_sgpr 16\n.end_amdhsa_kernel\n"
}

#[test]
fn matrices_laid_out_so_multiply_rightly_on_the_simulator() {
    for ((target, mma), transposed) in
        every_instruction().flat_map(|each| [(each, false), (each, true)])
    {
        let (arch, lanes) = (target.name().parse().unwrap(), target.wave_size());
        let (input, sum) = match mma.input {
            Input::F64 => (Dtype::F64, Dtype::F64),
            Input::F32 | Input::Tf32 => (Dtype::F32, Dtype::F32),
            Input::F16 => (Dtype::F16, Dtype::F32),
            Input::Bf16 => (Dtype::Bf16, Dtype::F32),
            Input::I8 => (Dtype::I8, Dtype::I32),
            Input::Fp8 if arch == Arch::Gfx942 => (Dtype::F8E4M3Fnuz, Dtype::F32),
            Input::Fp8 => (Dtype::F8E4M3, Dtype::F32),
        };
        let a = |m: u32, k: u32| fastrand::Rng::with_seed((m << 16 | k).into()).i32(0..8);
        let b = |k: u32, n: u32| a(n + 100, k);
        let d = |m, n| (0..2 * mma.k).map(|k| a(m, k) * b(k, n)).sum();
        let layout = |matrix| FragmentLayout::new(target, mma, matrix, [2, 2], transposed);
        let (a, b) = (
            registers(&layout(Matrix::A), lanes, input, a),
            registers(&layout(Matrix::B), lanes, input, b),
        );
        let d = registers(&layout(Matrix::D), lanes, sum, d);

        let mnemonic = mma.mnemonic([Element::F8E4M3; 2]);
        let [operand, sums] = [&a, &d].map(|bytes| bytes.len() / 4 / lanes as usize);
        let buffer = |kernarg_offset, data| Buffer {
            name: "tile".into(),
            dtype: Dtype::U8,
            data,
            kernarg_offset,
            expect: None,
        };
        let result = Buffer {
            expect: Some(Expect { data: d.clone(), rtol: 0.0, atol: 0.0, tolerances: None }),
            ..buffer(16, vec![0; d.len()])
        };
        let capture = Capture {
            target: arch,
            asm: kernel(arch, &mnemonic, operand, sums, transposed),
            symbol: "kernel".into(),
            launch: Launch {
                grid: [1; 3],
                block: [lanes, 1, 1],
                dynamic_lds: 0,
                kernarg: vec![0; 32],
            },
            buffers: vec![buffer(0, a), buffer(8, b), result],
        };
        let verdict = capture
            .run(&Options::default())
            .unwrap_or_else(|error| panic!("{mnemonic} on {target}: {error}"));
        assert!(verdict.passed(), "{mnemonic} on {target}, transposed {transposed}: {verdict:?}");
    }
}

/// Triton's `RepOrder`: accumulators row-major, transposed or not, and operands with K fastest.
#[test]
fn fragments_fill_the_registers_in_tritons_order() {
    let row_major = [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [1, 2]];
    let column_major = [[0, 0], [1, 0], [0, 1], [1, 1], [0, 2], [1, 2]];
    for ((target, mma), transposed) in
        every_instruction().flat_map(|each| [(each, false), (each, true)])
    {
        for (matrix, order) in
            [(Matrix::A, row_major), (Matrix::B, column_major), (Matrix::D, row_major)]
        {
            let layout = FragmentLayout::new(target, mma, matrix, [2, 3], transposed);
            let ([rows, columns], per_fragment) = (layout.shape(), layout.elements_per_lane() / 6);
            let corners =
                [0, 1, 2, 3, 4, 5].map(|fragment| layout.element(0, fragment * per_fragment));
            assert_eq!(corners, order.map(|[row, column]| [row * rows / 2, column * columns / 3]));
        }
    }
}
