//! The arguments of `#[gemm_kernel(..)]`.

use crate::names::{self, bare, choose, text, word};
use crate::place::{Places, fail};
use crate::{family, schedule};
use kernel_dsl_compiler::ir::{DimId, Kernel, ParamId, ParamKind};
use kernel_dsl_compiler::{
    ANY_K, Blame, FallbackLoop, MainLoop, Mover, OptionName, Options, Precision, Target,
};
use proc_macro2::{Ident, TokenStream};
use std::collections::BTreeMap;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{BinOp, Expr, Lit, Result, Token};

fn example_of(option: OptionName) -> &'static str {
    match option {
        OptionName::Target => "target = gfx942",
        OptionName::Tile => "tile(M = 128, N = 128)",
        OptionName::MinTile => "min_tile(M = 160)",
        OptionName::Waves => "waves(M = 2, N = 2)",
        OptionName::Mma => "mma = (16, 16, 16)",
        OptionName::PrefetchGlobal => "prefetch_global = 2",
        OptionName::PrefetchLocal => "prefetch_local = 1",
        OptionName::LdsBuffers => "lds_buffers = 2",
        OptionName::ReadAhead => "read_ahead = 1",
        OptionName::Skew => "skew = 1",
        OptionName::MainLoop => "main_loop = unmasked",
        OptionName::FallbackLoop => "fallback_loop = none",
        OptionName::Precision => "precision = bf16x3",
        OptionName::Load => "load(a = staged)",
        OptionName::Store => "store(d = staged)",
        OptionName::Schedule => "schedule = auto",
        OptionName::VectorWidth => "vector_width = 4",
        OptionName::WaveSize => "wave_size = 64",
        OptionName::SplitK => "split_k = 4",
        OptionName::SplitWaves => "split_waves = 4",
        OptionName::Workgroups => "workgroups = 304",
        OptionName::Band => "band = 8",
        OptionName::Sizes => "sizes(M = 1..=8192, K = 4096)",
        OptionName::Variants => "variants(M <= 16 => (tile(M = 16)), _ => ())",
        OptionName::Invariant => "invariant(M)",
    }
}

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
        let known: Vec<&str> = OptionName::ALL.iter().map(|option| option.name()).collect();
        let option = OptionName::ALL[names::position("option", name, &known)?];
        let example = example_of(option);
        if places.find(Blame::Option(option)).is_some() {
            return fail(argument, format!("`{option}` is given twice"));
        }
        places.record(Blame::Option(option), argument);
        let mut entries = Entries { option, example, kernel, places };
        match (option, given) {
            (OptionName::Target, Given::Value(value)) => targets = target_list(value)?,
            (OptionName::Tile, Given::Entries(list)) => {
                options.tile = entries.by_dim(list, number)?
            }
            (OptionName::MinTile, Given::Entries(list)) => {
                options.min_tile = entries.by_dim(list, number)?
            }
            (OptionName::Waves, Given::Entries(list)) => {
                options.waves = entries.by_dim(list, number)?
            }
            (OptionName::Load, Given::Entries(list)) => options.load = entries.by_tensor(list)?,
            (OptionName::Store, Given::Entries(list)) => options.store = entries.by_tensor(list)?,
            (OptionName::Mma, Given::Value(value)) => options.mma = Some(shape(value, example)?),
            (OptionName::PrefetchGlobal, Given::Value(n)) => {
                options.prefetch_global = Some(number(n)?)
            }
            (OptionName::PrefetchLocal, Given::Value(n)) => {
                options.prefetch_local = Some(number(n)?)
            }
            (OptionName::LdsBuffers, Given::Value(n)) => options.lds_buffers = Some(number(n)?),
            (OptionName::ReadAhead, Given::Value(n)) => options.read_ahead = Some(number(n)?),
            (OptionName::Skew, Given::Value(n)) => options.skew = Some(number(n)?),
            (OptionName::MainLoop, Given::Value(value)) => {
                options.main_loop = Some(choose("kind of loop", value, MainLoop::ALL)?);
            }
            (OptionName::FallbackLoop, Given::Value(value)) => {
                options.fallback_loop = Some(choose("kind of loop", value, FallbackLoop::ALL)?);
            }
            (OptionName::VectorWidth, Given::Value(n)) => options.vector_width = Some(number(n)?),
            (OptionName::WaveSize, Given::Value(n)) => options.wave_size = Some(number(n)?),
            (OptionName::Sizes, Given::Entries(list)) => {
                options.sizes = entries.by_dim(list, family::range)?
            }
            (OptionName::Invariant, Given::Entries(list)) => {
                options.invariant = family::dims(list, kernel)?
            }
            (OptionName::SplitK, Given::Value(n)) if word(n).is_some_and(|word| word == "auto") => {
                options.splits_at_launch = true;
            }
            (OptionName::SplitK, Given::Value(n)) => options.split_k = Some(number(n)?),
            (OptionName::SplitWaves, Given::Value(n)) => options.split_waves = Some(number(n)?),
            (OptionName::Workgroups, Given::Value(n)) => options.workgroups = Some(number(n)?),
            (OptionName::Band, Given::Value(n)) => options.band = Some(number(n)?),
            (OptionName::Precision, Given::Value(value)) => {
                options.precision = Some(choose("precision", value, Precision::ALL)?);
            }
            (OptionName::Schedule, Given::Value(value)) => {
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
    option: OptionName,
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
                (OptionName::Store, ParamKind::Input) => {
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
