//! The arguments of `#[gemm_kernel(..)]`.

use crate::names::{self, bare, choose, text, word};
use crate::place::{Places, fail};
use crate::{family, schedule};
use kernel_dsl_compiler::ir::{DimId, Kernel, ParamId, ParamKind};
use kernel_dsl_compiler::{
    ANY_K, Blame, FallbackLoop, MainLoop, Mover, Options, Precision, Target,
};
use proc_macro2::{Ident, TokenStream};
use std::collections::BTreeMap;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{BinOp, Expr, Lit, Result, Token};

/// Each option, and an example of it.
const OPTIONS: [(&str, &str); 22] = [
    ("target", "target = gfx942"),
    ("tile", "tile(M = 128, N = 128)"),
    ("waves", "waves(M = 2, N = 2)"),
    ("mma", "mma = (16, 16, 16)"),
    ("prefetch_global", "prefetch_global = 2"),
    ("prefetch_local", "prefetch_local = 1"),
    ("lds_buffers", "lds_buffers = 2"),
    ("read_ahead", "read_ahead = 1"),
    ("skew", "skew = 1"),
    ("main_loop", "main_loop = unmasked"),
    ("fallback_loop", "fallback_loop = none"),
    ("precision", "precision = bf16x3"),
    ("load", "load(a = staged)"),
    ("store", "store(d = staged)"),
    ("schedule", "schedule = auto"),
    ("vector_width", "vector_width = 4"),
    ("wave_size", "wave_size = 64"),
    ("split_k", "split_k = 4"),
    ("band", "band = 8"),
    ("sizes", "sizes(M = 1..=8192, K = 4096)"),
    ("variants", "variants(M <= 16 => (tile(M = 16)), _ => ())"),
    ("invariant", "invariant(M)"),
];

pub(crate) type List = Punctuated<Expr, Token![,]>;

/// What follows an option's name.
enum Given<'a> {
    Value(&'a Expr),
    Entries(&'a List),
    Nothing,
}

/// The options, and the targets if there are any.
pub(crate) fn parse(
    arguments: TokenStream,
    kernel: &Kernel,
    places: &mut Places,
) -> Result<(Options, Vec<Target>)> {
    crate::check_depth(arguments.clone())?;
    let (mut options, mut targets) = (Options::default(), Vec::new());
    let (arguments, variants) = family::take_variants(arguments, kernel, places)?;
    options.variants = variants;
    for argument in &List::parse_terminated.parse2(arguments)? {
        let (name, given) = match bare(argument) {
            Expr::Assign(assign) => (&*assign.left, Given::Value(&assign.right)),
            Expr::Call(call) => (&*call.func, Given::Entries(&call.args)),
            other => (other, Given::Nothing),
        };
        let Some(name) = word(name) else {
            return fail(argument, "expected an option, such as `target = gfx942`");
        };
        let (option, example) = OPTIONS[names::position("option", name, &OPTIONS.map(|o| o.0))?];
        if places.find(Blame::Option(option)).is_some() {
            return fail(argument, format!("`{option}` is given twice"));
        }
        places.record(Blame::Option(option), argument);
        let mut entries = Entries { option, example, kernel, places };
        match (option, given) {
            ("target", Given::Value(value)) => targets = target_list(value)?,
            ("tile", Given::Entries(list)) => options.tile = entries.by_dim(list, number)?,
            ("waves", Given::Entries(list)) => options.waves = entries.by_dim(list, number)?,
            ("load", Given::Entries(list)) => options.load = entries.by_tensor(list)?,
            ("store", Given::Entries(list)) => options.store = entries.by_tensor(list)?,
            ("mma", Given::Value(value)) => options.mma = Some(shape(value, example)?),
            ("prefetch_global", Given::Value(n)) => options.prefetch_global = Some(number(n)?),
            ("prefetch_local", Given::Value(n)) => options.prefetch_local = Some(number(n)?),
            ("lds_buffers", Given::Value(n)) => options.lds_buffers = Some(number(n)?),
            ("read_ahead", Given::Value(n)) => options.read_ahead = Some(number(n)?),
            ("skew", Given::Value(n)) => options.skew = Some(number(n)?),
            ("main_loop", Given::Value(value)) => {
                options.main_loop = Some(choose("kind of loop", value, MainLoop::ALL)?);
            }
            ("fallback_loop", Given::Value(value)) => {
                options.fallback_loop = Some(choose("kind of loop", value, FallbackLoop::ALL)?);
            }
            ("vector_width", Given::Value(n)) => options.vector_width = Some(number(n)?),
            ("wave_size", Given::Value(n)) => options.wave_size = Some(number(n)?),
            ("sizes", Given::Entries(list)) => {
                options.sizes = entries.by_dim(list, family::range)?
            }
            ("invariant", Given::Entries(list)) => options.invariant = family::dims(list, kernel)?,
            ("split_k", Given::Value(n)) if word(n).is_some_and(|word| word == "auto") => {
                options.splits_at_launch = true;
            }
            ("split_k", Given::Value(n)) => options.split_k = Some(number(n)?),
            ("band", Given::Value(n)) => options.band = Some(number(n)?),
            ("precision", Given::Value(value)) => {
                options.precision = Some(choose("precision", value, Precision::ALL)?);
            }
            ("schedule", Given::Value(value)) => {
                options.schedule = Some(schedule::parse(value, places)?);
            }
            _ => return fail(argument, format!("`{option}` is written as in `{example}`")),
        }
    }
    Ok((options, targets))
}

fn target_list(value: &Expr) -> Result<Vec<Target>> {
    let Expr::Array(array) = bare(value) else {
        return Ok(vec![choose("target", value, Target::ALL)?]);
    };
    if array.elems.is_empty() {
        return fail(value, "list at least one target, as in `[gfx942, gfx950]`");
    }
    let mut targets = Vec::new();
    for name in &array.elems {
        let target = choose("target", name, Target::ALL)?;
        if targets.contains(&target) {
            return fail(name, format!("`{target}` is listed twice"));
        }
        targets.push(target);
    }
    Ok(targets)
}

fn shape(value: &Expr, example: &str) -> Result<[u32; 3]> {
    match bare(value) {
        Expr::Tuple(sides) if sides.elems.len() == 3 => {
            let k = if let Expr::Infer(_) = bare(&sides.elems[2]) {
                ANY_K
            } else {
                number(&sides.elems[2])?
            };
            Ok([number(&sides.elems[0])?, number(&sides.elems[1])?, k])
        }
        _ => fail(value, format!("expected the instruction's M, N and K, as in `{example}`")),
    }
}

/// A whole number, or arithmetic on such, which is what a `macro_rules!` macro can offer.
pub(crate) fn number(expr: &Expr) -> Result<u32> {
    let expected = "expected a whole number written out, such as `2`";
    let value = match bare(expr) {
        Expr::Lit(syn::ExprLit { lit: Lit::Int(int), .. }) => int.base10_parse().ok(),
        Expr::Binary(binary) => {
            let (x, y) = (number(&binary.left)?, number(&binary.right)?);
            match binary.op {
                BinOp::Add(_) => x.checked_add(y),
                BinOp::Sub(_) => x.checked_sub(y),
                BinOp::Mul(_) => x.checked_mul(y),
                BinOp::Div(_) => x.checked_div(y),
                _ => return fail(expr, expected),
            }
        }
        _ => return fail(expr, expected),
    };
    value.map_or_else(|| fail(expr, format!("this is not between 0 and {}", u32::MAX)), Ok)
}

/// Reads the `name = value` entries of one option.
struct Entries<'a> {
    option: &'static str,
    example: &'static str,
    kernel: &'a Kernel,
    places: &'a mut Places,
}

impl Entries<'_> {
    fn by_dim<V>(
        &mut self,
        list: &List,
        read: fn(&Expr) -> Result<V>,
    ) -> Result<BTreeMap<DimId, V>> {
        let Self { option, kernel, .. } = *self;
        self.read(list, |name, value| {
            let dim = names::dim_named(kernel, name)?;
            Ok((dim, Blame::Dim(option, dim), read(value)?))
        })
    }

    fn by_tensor(&mut self, list: &List) -> Result<BTreeMap<ParamId, Mover>> {
        let Self { option, kernel, .. } = *self;
        let params: Vec<&str> = kernel.params.iter().map(|param| param.name.as_str()).collect();
        self.read(list, |name, value| {
            let tensor = ParamId(names::position("tensor", name, &params)?);
            match (option, kernel[tensor].kind) {
                (_, ParamKind::Scalar) => fail(name, format!("`{name}` is a scalar, not a tensor")),
                ("store", ParamKind::Input) => {
                    fail(name, format!("`{name}` is an input, so it belongs in `load(..)`"))
                }
                _ => {
                    Ok((tensor, Blame::Tensor(option, tensor), choose("mover", value, Mover::ALL)?))
                }
            }
        })
    }

    fn read<K: Ord, V>(
        &mut self,
        list: &List,
        entry: impl Fn(&Ident, &Expr) -> Result<(K, Blame, V)>,
    ) -> Result<BTreeMap<K, V>> {
        let mut map = BTreeMap::new();
        for item in list {
            let pair = match bare(item) {
                Expr::Assign(assign) => word(&assign.left).zip(Some(&*assign.right)),
                _ => None,
            };
            let Some((name, value)) = pair else {
                return fail(item, format!("expected `name = value`, as in `{}`", self.example));
            };
            let (key, blame, value) = entry(name, value)?;
            if map.insert(key, value).is_some() {
                return fail(item, format!("`{}` is given twice in `{}`", text(name), self.option));
            }
            self.places.record(blame, item);
        }
        Ok(map)
    }
}
