//! The IR that the front end gives, and its behaviour on damaged text.

use kernel_dsl_compiler::ir::{Kernel, Op, Role, Statement};
use kernel_dsl_syntax::{parse_options, parse_source};

const ATTENTION: &str = "
#[gemm_kernel(target = [gfx942, gfx950], tile(D = 2 * 64, E = 128),
    schedule = [ds_read(2), repeat(2, [mfma(2), valu | salu(1)]), sync(1, [trans(3)])])]
fn attention<H, M, N, D, E>(q: &Tensor<bf16, (H, M, D)>, k: &Tensor<bf16, (H, N, D)>,
    v: &Tensor<bf16, (H, N, E)>, scale: f32, o: &mut Tensor<bf16, (H, M, E)>) {
    let q = q.load();
    let mut total = zeros::<f32, (M,)>();
    let mut acc = full::<f32, (M, E)>(-0.0);
    for n in N::tiles().until(M::tile_end()) {
        let scores = dot::<D>(q, k.load(n)) * if scale > 0.0 { scale } else { 1.0 / 8.0 };
        let weights = select(index::<N>() <= index::<M>() && !false, scores, f32::MIN).exp2();
        total += weights.sum_over::<N>();
        if N::tile_start() == 0 { acc = 1.0; }
        acc += dot::<N>(weights.cast::<bf16>(), v.load(n));
    }
    o.store((acc / total).cast::<bf16>());
}";

fn kernel(source: &str) -> Kernel {
    parse_source(source, "test.rs").unwrap_or_else(|error| panic!("{error}")).remove(0).kernel
}

fn roles(options: &str, parameters: &str, body: &str) -> Vec<Role> {
    let source = format!(
        "#[gemm_kernel(target = gfx942, {options})] fn f<B, M, N>({parameters}) {{ {body} }}"
    );
    kernel(&source).dims.iter().map(|dim| dim.role).collect()
}

#[test]
fn roles_follow_from_the_body() {
    use Role::{Batch, Spread, Walked, Whole};
    let attention: Vec<Role> = kernel(ATTENTION).dims.iter().map(|dim| dim.role).collect();
    assert_eq!(attention, [Batch, Spread, Walked, Whole, Spread]);
    let x = "x: &mut Tensor<f32, (B, M, N)>";
    assert_eq!(roles("", x, "x.store(x.load().exp());"), [Batch, Spread, Spread]);
    assert_eq!(roles("tile(B = 2)", x, "x.store(x.load());"), [Spread, Batch, Spread]);
    assert_eq!(roles("", x, "x.store(x.load().max_over::<N>());"), [Batch, Spread, Whole]);
    assert_eq!(roles("", x, "x.store(zeros::<f32, (N,)>());"), [Batch, Spread, Spread]);
    assert_eq!(roles("", x, "x.store(zeros::<f32, (B, M, N)>());"), [Batch, Spread, Spread]);
    let counted = format!("{x}, count: &mut Tensor<f32, (B, M)>");
    assert_eq!(roles("", &counted, "x.store(1.0); count.store(count.load() + 1.0);")[2], Whole);
}

/// The rules that the IR's documentation states.
fn check(kernel: &Kernel, body: &[Statement], visible: &mut Vec<usize>) {
    let same_type = |ids: &[kernel_dsl_compiler::ir::ValueId]| {
        let types: Vec<_> = ids.iter().map(|&id| (kernel[id].element, &kernel[id].dims)).collect();
        assert!(types.windows(2).all(|pair| pair[0] == pair[1]), "{types:?}");
    };
    for statement in body {
        match statement {
            Statement::Let(id) => {
                let value = &kernel[*id];
                assert!(value.op != Op::Joined && value.dims.is_sorted());
                assert!(value.dims.iter().all(|&dim| kernel[dim].role != Role::Batch));
                assert!(value.op.operands().iter().all(|operand| visible.contains(&operand.0)));
                visible.push(id.0);
            }
            Statement::Debug { .. } | Statement::Exit => {}
            Statement::Store(kernel_dsl_compiler::ir::Store { tensor, value, .. }) => {
                let dims = kernel[*tensor].dims.iter().filter(|&&d| kernel[d].role != Role::Batch);
                assert_eq!(dims.count(), kernel[*value].dims.len());
                assert!(visible.contains(&value.0));
            }
            Statement::Loop(walk) => {
                let mut inside = visible.clone();
                inside.extend(walk.carried.iter().map(|carried| carried.current.0));
                check(kernel, &walk.body, &mut inside);
                for c in &walk.carried {
                    same_type(&[c.initial, c.current, c.next, c.result]);
                    assert!(visible.contains(&c.initial.0) && inside.contains(&c.next.0));
                    visible.push(c.result.0);
                }
            }
            Statement::If(branch) => {
                for (side, arm) in branch.arms.iter().enumerate() {
                    let mut inside = visible.clone();
                    check(kernel, arm, &mut inside);
                    assert!(branch.merges.iter().all(|merge| inside.contains(&merge.arms[side].0)));
                }
                for merge in &branch.merges {
                    same_type(&[merge.arms[0], merge.arms[1], merge.result]);
                    visible.push(merge.result.0);
                }
            }
        }
    }
}

#[test]
fn damaged_text_gives_an_error_or_sound_ir() {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let letters: Vec<char> = ATTENTION.chars().collect();
    let runs = letters.chunk_by(|&a, &b| is_word(a) && is_word(b) || a == ' ' && b == ' ');
    let pieces: Vec<String> = runs.map(|run| run.iter().collect()).collect();
    let words: Vec<&String> = pieces.iter().filter(|piece| piece.starts_with(is_word)).collect();
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..1500 {
        let mut damaged: Vec<&str> = pieces.iter().map(String::as_str).collect();
        let at = random.usize(..pieces.len());
        damaged[at] = match random.u8(..4) {
            0 => "",
            _ if pieces[at].starts_with(is_word) => words[random.usize(..words.len())],
            _ => &pieces[random.usize(..pieces.len())],
        };
        match parse_source(&damaged.concat(), "test.rs") {
            Ok(found) => found.iter().for_each(|definition| {
                check(&definition.kernel, &definition.kernel.body, &mut Vec::new());
                accepted += 1;
            }),
            Err(error) => assert!(error.line > 0 && !error.message.is_empty(), "{error}"),
        }
    }
    assert!((100..1200).contains(&accepted), "{accepted}");
}

#[test]
fn options_read_back_from_their_spelling() {
    let found = parse_source(ATTENTION, "test.rs").unwrap().remove(0);
    let spelled = found.options.spelled(&found.kernel).join(", ");
    assert!(spelled.contains("tile(D = 128, E = 128)") && spelled.contains("sync(1, [trans(3)])"));
    assert_eq!(parse_options(&spelled, &found.kernel).unwrap().0, found.options);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    assert_eq!(kernel(&format!("\u{feff}{}", ATTENTION.replace('\n', "\r\n"))), kernel(ATTENTION));
}

#[test]
fn deep_expressions_are_read_or_refused_without_overflowing_the_stack() {
    let parse = |expression: String| {
        let body = format!("{{ let x = d.load(); d.store({expression}); }}");
        parse_source(
            &format!("#[gemm_kernel(target = gfx942)] fn f<N>(d: &mut Tensor<f32, N>) {body}"),
            "",
        )
    };
    let shapes = [
        ("(", ")"),
        ("-", ""),
        ("x + ", ""),
        ("", ".abs()"),
        ("{", "}"),
        ("if true { x } else ", ""),
    ];
    for (before, after) in shapes {
        let nested = |n: usize| parse(format!("{}{{ x }}{}", before.repeat(n), after.repeat(n)));
        assert!(nested(20).is_ok(), "{before}");
        assert!(nested(10_000).unwrap_err().message.contains("too deep"), "{before}");
        assert!((1..40).take_while(|n| nested(n * 10).is_ok()).count() < 39);
    }
}
