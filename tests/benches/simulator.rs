//! The simulator's speed on Triton's kernels, on one thread: `cargo bench -p kernel-dsl-tests --bench simulator`.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use kernel_dsl::sim::{self, Options};
use kernel_dsl_tests::foreign::triton_captures;

const KERNELS: [&str; 5] = [
    "gfx942_bf16_gemm_256x256x64",
    "gfx942_i8_gemm_256x256x64",
    "gfx942_f16_attn_128x64x128",
    "gfx950_bf16_gemm_256x256x64",
    "gfx1250_bf16_tdm_128x128x64",
];

fn simulator(criterion: &mut Criterion) {
    for (name, capture) in triton_captures().iter().filter(|(name, _)| KERNELS.contains(&&**name)) {
        let (program, (mut memory, launch, _)) =
            (capture.program().unwrap(), capture.instantiate().unwrap());
        let mut run = || {
            sim::run(&program, &launch, &mut memory, &Options { threads: 1, ..Options::default() })
                .unwrap()
        };
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Bytes(capture.asm.len() as u64));
        group.bench_function("parse", |bencher| bencher.iter(|| capture.program()));
        group.throughput(Throughput::Elements(run().instructions));
        group.bench_function("run", |bencher| bencher.iter(&mut run));
        group.finish();
    }
}

criterion_group!(benches, simulator);
criterion_main!(benches);
