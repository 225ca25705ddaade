//! Each way in which the compiler places a kernel that only particular sizes reach.

use crate::{assert_right, case};
use kernel_dsl::{Source, Target};
use kernel_dsl_tests::{ONE_MEMBER, root};

fn example(file: &str, kernel: &str) -> Source {
    Source::read(root().join(format!("examples/src/{file}.rs")), Some(kernel)).unwrap()
}

fn parsed(function: &str) -> Source {
    Source::parse(&format!("#[gemm_kernel(target = gfx942)] {function}")).unwrap()
}

#[test]
fn a_nest_is_right_whether_or_not_it_runs_flat() {
    for target in [Target::Gfx942, Target::Gfx950, Target::Gfx1201] {
        for channels in [0, 32, 96, 100] {
            let size = format!("B=2,H=5,W=7,P=35,C={channels},F=20,T=9");
            assert_right(
                &example("convolution", "convolution"),
                target,
                "tile(P = 32, F = 32, C = 32)",
                &size,
            );
        }
    }
}

#[test]
fn a_copied_tile_is_read_along_both_dimensions() {
    let source = parsed(
        "fn twice<M, N, D>(q: &Tensor<f16, (M, D)>, x: &Tensor<f16, (N, D)>, o: &mut Tensor<f32, (M, D)>) {
            let mut acc = zeros::<f32, (M, D)>();
            for n in N::tiles() {
                let x = x.load(n);
                acc += dot::<N>(dot::<D>(q.load(), x).cast::<f16>(), x);
            }
            o.store(acc);
        }",
    );
    for (target, waves) in
        [(Target::Gfx950, "M = 4"), (Target::Gfx950, "M = 1, D = 4"), (Target::Gfx1250, "M = 4")]
    {
        let options =
            format!("tile(M = 64, N = 32, D = 128), waves({waves}), lds_buffers = 3, {ONE_MEMBER}");
        assert_right(&source, target, &options, "M=70,N=200,D=128");
        let kernel = source.on(target).with(&options).unwrap().compile().unwrap();
        let (one, two) = (3 * 32 * 128 * 2, 2 * 3 * 32 * 128 * 2);
        assert!(
            (one..two).contains(&kernel.compiled(target).unwrap().report.lds_bytes),
            "{target}, {waves}"
        );
    }
}

#[test]
fn a_walk_with_a_cut_start_can_start_again() {
    let source = parsed(
        "fn top<M, N>(x: &Tensor<f32, (M, N)>, c: f32, first: i32, o: &mut Tensor<f32, (M,)>) {
            let (mut top, mut total) = (full::<f32, (M,)>(f32::MIN), zeros::<f32, (M,)>());
            for n in N::tiles().from(first) {
                let x = x.load(n) * c;
                let next = top.max(x.max_over::<N>());
                total = total * (top - next).exp2() + (x - next).exp2().sum_over::<N>();
                top = next;
            }
            o.store(top + total.log2());
        }",
    );
    for scalars in ["c=1,first=5", "c=1000,first=5", "c=1000,first=64", "c=-1,first=70"] {
        assert_right(
            &source,
            Target::Gfx942,
            "tile(M = 8, N = 64)",
            &format!("M=9,N=300,{scalars}"),
        );
    }
}

#[test]
fn splits_that_could_disagree_on_a_branch_are_refused() {
    let refusal = case("split_branch").compile().unwrap_err().to_string();
    assert!(refusal.contains("under an `if`"), "{refusal}");
}

#[test]
fn a_branch_stays_if_both_of_its_results_do_not_fit() {
    let source = Source::read(root().join("tests/programs/if_in_loop.rs"), None).unwrap();
    let options = "tile(M = 256, N = 256, K = 64), waves(M = 2, N = 4), mma = (16, 16, 16)";
    assert_right(&source, Target::Gfx942, options, "M=20,N=20,K=200,s=64");
}
