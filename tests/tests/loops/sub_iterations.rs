//! Prefetch when the K tile is one instruction deep.

use crate::{CUBE, assert_right, k_contiguous, report, steady};
use kernel_dsl::Target;
use kernel_dsl_tests::example;

#[test]
fn quadrants_are_named_reported_and_faster() {
    let source = example("sub_iterations", "sgemm_bf16x3");
    let (with, without) =
        (source.compile().unwrap(), source.with("prefetch_local = 0").unwrap().compile().unwrap());
    let (trip, asm) = (report(&with), &with.compiled(Target::Gfx950).unwrap().asm);
    assert_eq!((trip.mfmas, trip.sub_iterations, report(&without).sub_iterations), (192, 4, 0));
    assert!((0..4).all(|part| asm.contains(&format!("; sub-iteration {part}\n"))));
    // The next tile is published while the last quadrant still has products to cover its reads.
    assert!(matches!(trip.barriers[..], [144..192]), "{trip:?}");
    assert!(trip.local_writes.is_some());
    let [with, without] = [with, without].map(|kernel| steady(&kernel, CUBE).matrix_use);
    assert!(with > 0.95 && with > without + 0.05, "{with} and {without}");
}

#[test]
fn any_wave_tile_buffering_mover_and_precision() {
    // Waves' tiles of 7x5, 8x3, 1x8 and 4x1 fragments.
    for (m, n, [down, across], parts) in
        [(224, 160, [2, 2], 4), (256, 96, [2, 2], 4), (64, 128, [4, 1], 2), (64, 64, [1, 4], 2)]
    {
        for buffers in
            ["lds_buffers = 1", "lds_buffers = 2", "load(a = direct_to_lds, b = direct_to_lds)"]
        {
            for (input, precision) in [("bf16", ""), ("f32", "precision = bf16x3")] {
                let shape =
                    format!("tile(M = {m}, N = {n}, K = 32), waves(M = {down}, N = {across})");
                let attribute = format!(
                    "target = gfx950, {shape}, mma = (16, 16, 32), prefetch_local = 1, {buffers}, {precision}"
                );
                let kernel = k_contiguous(&attribute, input).compile().unwrap();
                assert_eq!(report(&kernel).sub_iterations, parts, "{attribute}");
                assert_right(&kernel, &format!("M={m},N={},K=168", n - 3));
            }
        }
    }
}
