//! What the macro expands to, and its errors.
#![deny(warnings, missing_docs, unreachable_pub, clippy::pedantic)]

use kernel_dsl::prelude::*;

/// Each case in `ui` gives exactly one error. `TRYBUILD=overwrite` records new messages.
#[test]
fn mistakes() {
    // trybuild builds the macro afresh. Unoptimised, as users have it, that is much quicker.
    let settings = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("../tests/.cargo");
    let profile = "[profile.dev.package.kernel-dsl-compiler]\nopt-level = 0\ndebug = false\n";
    std::fs::create_dir_all(&settings).unwrap();
    std::fs::write(settings.join("config.toml"), profile).unwrap();

    trybuild::TestCases::new().compile_fail("tests/ui/*/*.rs");
    for folder in std::fs::read_dir("tests/ui").unwrap() {
        for file in std::fs::read_dir(folder.unwrap().path()).unwrap() {
            let errors =
                std::fs::read_to_string(file.unwrap().path().with_extension("stderr")).unwrap();
            let headings = errors
                .lines()
                .filter(|line| line.starts_with("error") || line.starts_with("warning"));
            assert!(headings.count() == 1 && !errors.contains("internal error"), "{errors}");
        }
    }
}

macro_rules! scaled {
    ($visibility:vis $name:ident, $element:ty, $targets:expr, $tile:expr, $factor:expr, $($option:meta),*) => {
        paste::paste! {
            /// Scales a matrix in place.
            #[gemm_kernel(target = $targets, tile(M = $tile, N = 2 * $tile), $($option),*)]
            $visibility fn [<scale_ $name>]<M, N>(x: &mut Tensor<$element, (M, N)>) {
                x.store(x.load() * $factor);
            }
        }
    };
}

scaled!(pub half, f16, [gfx950, gfx90a], 16 + 16, 1.0 + 2.0, wave_size = 64);
scaled!(never_used, i32, gfx1100, 32, -2,);

#[test]
fn a_macro_can_write_kernels() {
    assert!(scale_half::ASM.contains("gfx950") && scale_half::ASM_GFX90A.contains("gfx90a"));
    assert_eq!(scale_half::ASM, scale_half::kernel().compiled(Target::Gfx950).unwrap().asm);
    let gpu = Device::simulator(Target::Gfx90a);
    let mut x = gpu.upload(&[f16::from_f32(2.0)], [1, 1]).unwrap();
    scale_half::launch(&gpu, &mut x).unwrap();
    assert_eq!(x.values().unwrap(), [6.0]);
}

#[test]
fn a_kernel_can_stand_in_a_function_and_use_awkward_names() {
    #[kernel_dsl::gemm_kernel(target = gfx942)]
    fn r#exec<N>(device: &Tensor<f64, (N,)>, kernel: f64, r#type: &mut Tensor<f64, (N,)>) {
        //! Inner documentation.
        r#type.store(device.load() + kernel);
    }

    let gpu = Device::simulator(Target::Gfx942);
    let (x, mut y) = (gpu.upload(&[0.5], [1]).unwrap(), gpu.zeros([1]).unwrap());
    exec::launch(&gpu, &x, 2.0, &mut y).unwrap();
    assert_eq!(y.to_vec().unwrap(), [2.5]);
    assert!(exec::kernel().code_object(Target::Gfx942).unwrap().starts_with(b"\x7fELF"));
    assert!(exec::kernel().source().kernel.file.ends_with("expansion.rs"));
}
