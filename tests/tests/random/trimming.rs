//! The other generators' kernels, with a tile that a launch trims.

use crate::{explore, gathering, options, pick, positions, programs, quantised, softmax};
use fastrand::Rng;
use kernel_dsl::Target;

type Generator = fn(&mut Rng, Target) -> String;

fn trimmed(random: &mut Rng, target: Target) -> String {
    let generators: [Generator; 7] = [
        options::product,
        options::product,
        quantised::product,
        positions::product,
        gathering::program,
        programs::program,
        softmax::program,
    ];
    let (text, dim) = (pick(random, &generators)(random, target), pick(random, &["M", "M", "N"]));
    // Small problems would always take the least tile. With `invariant`, `sizes` decides instead.
    let (least, size) = (pick(random, &[1, 16, 16, 32]), 1 << random.u32(5..16));
    let options = format!("min_tile({dim} = {least}), invariant({dim}), sizes({dim} = {size})");
    text.replacen("#[gemm_kernel(", &format!("#[gemm_kernel({options}, "), 1)
}

#[test]
fn every_size_of_a_trimmed_tile_is_right() {
    let share = explore(0..48, trimmed);
    assert!(share > 0.4, "only {share} of the programs compile");
}
