//! The compiler's speed, whole and by pass: `cargo bench -p kernel-dsl-tests --bench compiler`.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use kernel_dsl::Definition;
use kernel_dsl_compiler::{Class, Group, Schedule, compile_observed};
use std::time::{Duration, Instant};

const PASSES: [&str; 9] = [
    "simplify",
    "plan",
    "select",
    "pipeline",
    "verify",
    "allocate",
    "schedule",
    "synchronise",
    "emit",
];

fn definition(source: &str) -> Definition {
    kernel_dsl_syntax::parse_source(source, "bench.rs").unwrap().remove(0)
}

fn matmul([m, n, k]: [u32; 3]) -> Definition {
    let options = format!("target = gfx942, tile(M = {m}, N = {n}, K = {k}), waves(M = 2, N = 2)");
    definition(&include_str!("../../examples/src/matmul.rs").replacen(
        "target = gfx942",
        &options,
        1,
    ))
}

/// The time that one compilation spends in the passes that `counts` accepts, and its instructions.
fn time(definition: &Definition, counts: impl Fn(&str) -> bool) -> (Duration, u64) {
    let mut starts = Vec::new();
    let Definition { kernel, options, targets, .. } = definition;
    let compiled = compile_observed(kernel, options, targets[0], &mut |pass| {
        starts.push((pass, Instant::now()))
    })
    .unwrap();
    starts.push(("", Instant::now()));
    let spans = starts.windows(2).filter(|pair| counts(pair[0].0));
    (spans.map(|pair| pair[1].1 - pair[0].1).sum(), compiled.report.instructions.into())
}

fn bench(
    criterion: &mut Criterion,
    group: &str,
    name: &str,
    definition: &Definition,
    pass: Option<&str>,
) {
    let counts = |other: &str| pass.is_none_or(|pass| pass == other);
    let mut group = criterion.benchmark_group(group);
    group.throughput(Throughput::Elements(time(definition, counts).1));
    group.bench_function(BenchmarkId::from_parameter(name), |bencher| {
        bencher.iter_custom(|runs| (0..runs).map(|_| time(definition, counts).0).sum());
    });
    group.finish();
}

fn compiler(criterion: &mut Criterion) {
    // Instructions in a second should stay level as kernels grow.
    for tile @ [m, n, k] in [[64, 64, 64], [128, 128, 64], [256, 256, 64]] {
        bench(criterion, "whole", &format!("{m}x{n}x{k}"), &matmul(tile), None);
    }
    bench(
        criterion,
        "whole",
        "attention",
        &definition(include_str!("../../examples/src/attention.rs")),
        None,
    );
    let mut large = matmul([256, 256, 64]);
    for pass in PASSES {
        bench(criterion, "pass", pass, &large, Some(pass));
    }
    large.options.schedule =
        Some(Schedule::Groups(vec![Group { classes: vec![Class::Mfma], size: 1, sync: 0 }; 256]));
    bench(criterion, "pass", "256 groups", &large, Some("groups"));
}

criterion_group!(benches, compiler);
criterion_main!(benches);
