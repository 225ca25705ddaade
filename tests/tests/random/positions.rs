//! Indexed loads and stores with hostile indices, bounded and merged walks, and counted loops.

use crate::options::movers;
use crate::{explore, pick};
use fastrand::Rng;
use kernel_dsl::Target;

/// Turns a valid index into one that may be negative, past the end, or far enough to wrap an address.
fn spoilt(random: &mut Rng, index: &str) -> String {
    let form = pick(
        random,
        &[
            "@",
            "@",
            "@ * 2 - 5",
            "select(@ % 3 == 0, -1, @)",
            "select(@ % 4 == 1, i32::MAX - @, @)",
            "select(@ % 5 == 2, i32::MIN + @, @)",
            "@ + (@ & 1) * 16777216",
            "@ * 1073741825",
        ],
    );
    form.replace('@', &format!("({index})"))
}

/// A position for each of a dimension's. `table` loads one from a tensor.
fn position(random: &mut Rng, dim: &str, table: &str) -> String {
    let index = format!("index::<{dim}>()");
    match random.u8(..7) {
        0 => format!("{index} + shift - 40"),
        1 => format!("{index} + {}", pick(random, &[-16, -3, 8, i32::MAX - 20])),
        2 => format!("{index} % {} + shift / 8", pick(random, &[8, 16, 48])),
        3 => spoilt(random, &index),
        _ => spoilt(random, table),
    }
}

/// The same, with no two alike, as a store needs.
fn permutation(random: &mut Rng, dim: &str) -> String {
    let form = pick(
        random,
        &["@ + shift - 40", "@ ^ 5", "@ ^ 32", "70 - @", "select(@ % 3 == 0, -1 - @, @)", "@ * 2"],
    );
    form.replace('@', &format!("index::<{dim}>()"))
}

fn bounds(random: &mut Rng) -> &'static str {
    pick(
        random,
        &[
            "",
            "",
            "",
            ".until(shift * 3)",
            ".from(shift - 20)",
            ".from(shift).until(shift + 130)",
            ".until(-shift)",
        ],
    )
}

pub fn product(random: &mut Rng, target: Target) -> String {
    let (ty, block) = (pick(random, &["bf16", "f16", "i8"]), pick(random, &[8, 16, 64, 48]));
    let [a, b] = [["Q, C", "Q, C", "C, Q"], ["X, N, P", "X, P, N", "P, X, N"]]
        .map(|orders| pick(random, &orders));
    let rows = position(random, "M", "rows.load()");
    let mut along_k = || match random.u8(..4) {
        0 | 1 => "index::<K>()".into(),
        2 => format!("({}) * {block} + index::<K>() % {block}", spoilt(random, "pages.load(k)")),
        _ => position(random, "K", "columns.load(k)"),
    };
    let [columns, depths] = [along_k(), along_k()];
    let expert = spoilt(random, "experts.load()");
    let store = match random.u8(..5) {
        0 => format!(
            "at::<S>({}).at::<T>(index::<N>()).store_add",
            position(random, "M", "rows.load()")
        ),
        1 => format!(
            "at::<S>(index::<M>()).at::<T>({}).store_add",
            position(random, "N", "index::<N>() / 2")
        ),
        2 => format!("at::<S>(index::<M>()).at::<T>({}).store", permutation(random, "N")),
        _ => format!("at::<S>({}).at::<T>(index::<N>()).store", permutation(random, "M")),
    };
    let [m, n, k] =
        [[16, 32, 64, 96], [16, 32, 64, 128], [64, 64, 128, 192]].map(|sizes| pick(random, &sizes));
    let mover = format!("load({} = {})", pick(random, &["a", "b"]), pick(random, movers(target)));
    let option = pick(random, &["", "", "", &mover, "split_k = 3", "prefetch_global = 1"]);
    format!(
        "#[gemm_kernel(target = {target}, tile(M = {m}, N = {n}, K = {k}), {option})]
fn program<G, M, N, K, Q, C, X, P, S, T>(a: &Tensor<{ty}, ({a})>, b: &Tensor<{ty}, ({b})>,
    rows: &Tensor<i32, (G, M)>, columns: &Tensor<i32, (K,)>, pages: &Tensor<i32, (G, Per<K, {block}>)>,
    experts: &Tensor<i32, (G,)>, shift: i32, d: &mut Tensor<f32, (G, S, T)>) {{
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles(){} {{
        let x = a.at::<Q>({rows}).at::<C>({columns}).load();
        let y = b.at::<X>({expert}).at::<P>({depths}).load();
        acc += dot::<K>(x, y).cast::<f32>();
    }}
    d.{store}(acc);
}}",
        bounds(random)
    )
}

#[test]
fn products_gather_and_scatter_whatever_the_indices() {
    let share = explore(0..36, product);
    assert!(share > 0.7, "only {share} of the programs compile");
}

/// Rows that are reduced, rewritten and added up inside a walk, with a loop of another kind around or in it.
fn rows(random: &mut Rng, target: Target) -> String {
    let input = pick(random, &["f32", "bf16", "i8", "u8", "u32", "i64"]);
    let output = pick(random, &["f32", "bf16", "f16", "i32"]);
    let load = |random: &mut Rng, row: &str| {
        let column = if random.bool() {
            "index::<N>()".into()
        } else {
            position(random, "N", "columns.load(n)")
        };
        format!("x.at::<Q>({row}).at::<C>({column}).load().cast::<f32>().tanh()")
    };
    let row = position(random, "M", "rows.load()");
    let tile = match random.u8(..4) {
        0 => format!(
            "let mut t = {}; for i in 0..{} {{ t += {}; }}",
            load(random, &row),
            pick(random, &["3", "shift % 4"]),
            load(random, "index::<M>() + i")
        ),
        1 => format!(
            "let mut t = {}; for g in G::each() {{ t = t * 0.5 + weights.load(g); }}",
            load(random, &row)
        ),
        _ => format!("let t = {};", load(random, &row)),
    };
    let tile = format!("{tile} let t = t + zeros::<f32, (M, N)>();");
    let (merge, update) = pick(
        random,
        &[
            ("", "s += t.sum_over::<N>();"),
            (".merge(|p, q| p + q)", "s += t.sum_over::<N>();"),
            (".merge(|p, q| p.max(q))", "s = s.max(t.abs().max_over::<N>());"),
            ("", "s = s * 0.5 + t.cumsum_over::<N>().min_over::<N>();"),
        ],
    );
    let stored = format!("(t * 20.0).cast::<{output}>()");
    let (store, option) = match random.u8(..5) {
        0 => (format!("y.at::<S>(index::<M>()).store(n, {stored});"), ""),
        1 => (format!("y.at::<S>({}).store(n, {stored});", permutation(random, "M")), ""),
        2 => (
            format!("y.at::<S>({}).store_add(n, {stored});", position(random, "M", "rows.load()")),
            "",
        ),
        _ => (
            String::new(),
            if merge.is_empty() || tile.contains("for ") {
                ""
            } else {
                pick(
                    random,
                    &[
                        "split_k = 2",
                        "split_k = 5",
                        "split_waves = 4",
                        "split_waves = 3, split_k = 2, workgroups = 3",
                    ],
                )
            },
        ),
    };
    let y = if store.is_empty() { "" } else { "mut " };
    let [m, n] = [[1, 4, 16, 24], [32, 64, 96, 256]].map(|sizes| pick(random, &sizes));
    format!(
        "#[gemm_kernel(target = {target}, tile(M = {m}, N = {n}), {option})]
fn program<G, M, N, Q, C, S>(x: &Tensor<{input}, (Q, C)>, rows: &Tensor<i32, (M,)>, columns: &Tensor<i32, (N,)>,
    weights: &Tensor<f32, (G,)>, shift: i32, y: &{y}Tensor<{output}, (S, N)>, totals: &mut Tensor<f32, (M,)>) {{
    let mut s = zeros::<f32, (M,)>();
    for n in N::tiles(){}{merge} {{
        {tile}
        {update}
        {store}
    }}
    totals.store(s);
}}",
        bounds(random)
    )
}

#[test]
fn loops_of_every_kind_load_and_store_rows() {
    let share = explore(0..36, rows);
    assert!(share > 0.7, "only {share} of the programs compile");
}
