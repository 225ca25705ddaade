//! Attention at its edges.

use crate::{NAN, assert_values, compile, small};
use kernel_dsl::Kernel;
use kernel_dsl::prelude::*;
use kernel_dsl_tests::{devices, example, filled};

/// 5 queries over `keys` keys, which `junk` follows in memory.
fn attend(device: &Device, kernel: &Kernel, keys: usize, junk: f64) -> Buffer<bf16> {
    let followed = |shift| {
        let value = |index| if index < keys * 128 { small(index + shift) } else { junk };
        filled::<bf16>(device, &[256, 128], value).view(0, [1, keys, 128], [0, 128, 1]).unwrap()
    };
    let (q, k, v) = (filled::<bf16>(device, &[1, 5, 128], small), followed(1), followed(2));
    let mut o = filled::<bf16>(device, &[1, 5, 128], NAN);
    let arguments = [(&q).into(), (&k).into(), (&v).into(), 0.03_f32.into(), (&mut o).into()];
    assert_eq!(kernel.verify(device, &arguments).unwrap().unbounded, 0);
    o
}

#[test]
fn no_keys_give_zeros_and_junk_past_the_keys_is_ignored() {
    for device in devices() {
        let kernel = compile(&device, &example("attention", "attention"), "");
        assert_values(&device, &attend(&device, &kernel, 0, f64::NAN), |_| 0.0);
        let clean = attend(&device, &kernel, 13, 0.0).values().unwrap();
        assert!(clean.iter().all(|value| value.is_finite()));
        assert_values(&device, &attend(&device, &kernel, 13, f64::NAN), |index| clean[index]);
    }
}

#[test]
fn a_query_with_every_key_masked_gives_zeros() {
    let strict = include_str!("../../../examples/src/causal.rs").replace("<= index", "< index");
    let source = kernel_dsl_tests::kernel_in(&strict, "causal_attention");
    for device in devices() {
        let o = attend(&device, &compile(&device, &source, ""), 13, f64::NAN);
        assert_values(&device, &o.view(0, [128], [1]).unwrap(), |_| 0.0);
        // The second query sees only the first key.
        assert_values(&device, &o.view(128, [128], [1]).unwrap(), |index| small(index + 2));
    }
}

/// The compiler moves the scale across the maximum, which is only simple for a positive one.
#[test]
fn the_scale_may_be_negative_or_zero() {
    for device in devices() {
        for (file, name) in [("attention", "attention"), ("causal", "causal_attention")] {
            let kernel = compile(&device, &example(file, name), "");
            for scale in [-0.2, 0.0] {
                let problem = format!("H=1,M=20,N=150,D=128,E=16,scale={scale}").parse().unwrap();
                let checked = kernel.check(&device, &problem, &Default::default());
                assert_eq!(
                    checked
                        .unwrap_or_else(|error| panic!("{device:?}, {name}, {scale}: {error}"))
                        .unbounded,
                    0
                );
            }
        }
    }
}
