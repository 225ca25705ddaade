//! An example is as fast however it is spelt.

use crate::identities::{IDENTITIES, Identity, walked};
use crate::{pick, seeds};
use fastrand::Rng;
use kernel_dsl::Target;
use kernel_dsl_tests::{ONE_MEMBER, kernel_in, root};
use quote::ToTokens;
use std::collections::{BTreeMap, BTreeSet};
use syn::visit_mut::{self, VisitMut};

const SLACK: f64 = 1.03;
/// A branch at run time makes a second copy of a loop, which can cost a tight kernel its best tile.
const SLACK_WITH_BRANCH: f64 = 1.15;
const TARGETS: [Target; 2] = [Target::Gfx942, Target::Gfx950];

/// A file, a kernel in it, and a problem.
type Example = [&'static str; 3];

const CUBE: &str = "M=4096,N=4096,K=4096";
const HEADS: &str = "H=32,M=4096,N=4096,D=128,E=128";
const MATMUL: Example = ["matmul", "matmul", CUBE];
const ATTENTION: Example = ["attention", "attention", HEADS];
const CAUSAL: Example = ["causal", "causal_attention", HEADS];
const EXAMPLES: &[Example] = &[
    MATMUL,
    ATTENTION,
    CAUSAL,
    ["linear", "linear_gelu", CUBE],
    ["fused", "swiglu", CUBE],
    ["fused", "gemm", "B=4,M=2048,N=2048,K=2048"],
    ["convolution", "convolution", "B=64,H=56,W=56,P=3136,C=256,F=256,T=9"],
    ["quantised", "mxfp4_weights", CUBE],
    ["serving", "rms_norm", "M=8192,N=8192"],
    [
        "serving",
        "paged_decode",
        "B=64,H=8,G=4,N=4096,P=16384,S=16,D=128,E=128,lengths=4096,table=0",
    ],
    ["backward", "attention_backward", "H=8,G=4,M=4096,N=4096,D=128,E=128"],
];

fn text_of([file, ..]: Example) -> String {
    std::fs::read_to_string(root().join(format!("examples/src/{file}.rs"))).unwrap()
}

/// Compares spellings with their examples, each of which it models once.
#[derive(Default)]
struct Judge {
    bases: BTreeMap<(Example, Target), f64>,
    failures: Vec<String>,
}

impl Judge {
    fn compare(
        &mut self,
        example @ [_, name, size]: Example,
        target: Target,
        text: &str,
        what: &str,
        slack: f64,
    ) {
        let time = |text: &str| {
            let kernel = kernel_in(text, name).on(target).with(ONE_MEMBER)?.compile()?;
            kernel.model(target, &size.parse()?).map(|timing| timing.microseconds)
        };
        let base = *self
            .bases
            .entry((example, target))
            .or_insert_with(|| time(&text_of(example)).unwrap());
        let outcome = match time(text) {
            Ok(own) if own <= base * slack => return,
            Ok(own) => format!("{own:.1} µs, not {base:.1}"),
            Err(error) => error.to_string(),
        };
        let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("spelling-{name}-{}.rs", self.failures.len()));
        std::fs::write(&path, text).unwrap();
        self.failures
            .push(format!("{name} on {target}, {what}: {outcome}; see {}", path.display()));
    }

    fn finish(self) {
        assert!(self.failures.is_empty(), "\n{}", self.failures.join("\n"));
    }
}

#[test]
fn spellings_that_people_use_are_as_fast() {
    let mask = "select(index::<N>() <= index::<M>(), scores, f32::NEG_INFINITY)";
    let product = "acc += dot::<K>(a.load(k), b.load(k));";
    let mut judge = Judge::default();
    for (example, from, to) in [
        (CAUSAL, "index::<N>() <= index::<M>()", "index::<M>() - index::<N>() >= 0"),
        (CAUSAL, mask, "scores + select(index::<N>() <= index::<M>(), 0.0, f32::NEG_INFINITY)"),
        (
            CAUSAL,
            mask,
            &format!("if N::tile_end() > M::tile_start() {{ {mask} }} else {{ scores }}"),
        ),
        (ATTENTION, "* scale;", "* scale * std::f32::consts::LOG2_E;"),
        (ATTENTION, "let q = q.load();", "let (q, _unused) = (q.load(), zeros::<f32, (H, E)>());"),
        (
            ATTENTION,
            "let new_top",
            "let scores = if scale > 9.0 { scores.tanh() } else { scores }; let new_top",
        ),
        (MATMUL, "acc += dot", "acc -= dot"),
        (MATMUL, product, &format!("if M::extent() > 1 {{ {product} }}")),
        (MATMUL, "d.store(acc.cast", "let _unused = acc.sum_over::<N>(); d.store(acc.cast"),
    ] {
        let text = text_of(example);
        assert!(text.contains(from), "{from}");
        TARGETS
            .iter()
            .for_each(|&target| judge.compare(example, target, &text.replace(from, to), to, SLACK));
    }
    judge.finish();
}

/// Applies one identity at most of the places where it can.
struct Respeller<'a> {
    identity: Identity,
    random: &'a mut Rng,
    /// The dimension of the loop whose body comes next.
    walked: Option<syn::Ident>,
}

impl VisitMut for Respeller<'_> {
    fn visit_expr_mut(&mut self, expr: &mut syn::Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if let Identity::OfExpression(respell) = self.identity
            && let Some(other) = respell(expr).filter(|_| self.random.u8(..4) > 0)
        {
            *expr = other;
        }
    }

    fn visit_expr_for_loop_mut(&mut self, walk: &mut syn::ExprForLoop) {
        self.visit_expr_mut(&mut walk.expr);
        self.walked = walked(&walk.expr).cloned();
        self.visit_block_mut(&mut walk.body);
    }

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        let walked = self.walked.take();
        visit_mut::visit_block_mut(self, block);
        for statement in std::mem::take(&mut block.stmts) {
            let other = match (self.identity, &walked) {
                (Identity::OfStatement(respell), _) => respell(&statement),
                (Identity::InLoop(respell), Some(dim)) => respell(&statement, dim),
                _ => None,
            };
            block
                .stmts
                .extend(other.filter(|_| self.random.u8(..4) > 0).unwrap_or(vec![statement]));
        }
    }
}

/// The example after a few identities, and their names.
fn respell(example @ [_, name, _]: Example, random: &mut Rng) -> (String, Vec<&'static str>) {
    let mut file = syn::parse_file(&text_of(example)).unwrap();
    let (mut used, wanted) = (Vec::new(), random.usize(2..=5));
    keep_one_kernel(&mut file.items, name);
    while used.len() < wanted {
        let ((name, identity), before) =
            (pick(random, IDENTITIES), file.to_token_stream().to_string());
        Respeller { identity, random, walked: None }.visit_file_mut(&mut file);
        used.extend((file.to_token_stream().to_string() != before).then_some(name));
    }
    (file.to_token_stream().to_string(), used)
}

fn keep_one_kernel(items: &mut Vec<syn::Item>, name: &str) {
    items.retain_mut(|item| match item {
        syn::Item::Fn(function) => {
            function.sig.ident == name
                || !function.attrs.iter().any(kernel_dsl_syntax::is_kernel_attribute)
        }
        syn::Item::Mod(syn::ItemMod { content: Some((_, inner)), .. }) => {
            keep_one_kernel(inner, name);
            true
        }
        _ => true,
    });
}

#[test]
fn random_spellings_are_as_fast() {
    let (mut judge, mut tried) = (Judge::default(), BTreeSet::new());
    for seed in seeds(0..4 * EXAMPLES.len() as u64) {
        let (example, round) =
            (EXAMPLES[seed as usize % EXAMPLES.len()], seed as usize / EXAMPLES.len());
        let (text, used) = respell(example, &mut Rng::with_seed(seed));
        let has_branch = used.iter().any(|name| name.starts_with("invariant_"));
        let slack = if has_branch { SLACK_WITH_BRANCH } else { SLACK };
        let what = format!("seed {seed}, {}", used.join(", "));
        judge.compare(example, TARGETS[round % 2], &text, &what, slack);
        tried.extend(used);
    }
    judge.finish();
    assert!(tried.len() > IDENTITIES.len() * 3 / 4, "only {tried:?} applied");
}
