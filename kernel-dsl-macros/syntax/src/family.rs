//! The options that describe a family: `sizes`, `variants` and `invariant`.

use crate::attribute::{self, List, number};
use crate::names::{self, bare, word};
use crate::place::{Places, fail};
use kernel_dsl_compiler::ir::{DimId, Kernel};
use kernel_dsl_compiler::{Blame, OptionName, Sizes, Variant};
use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use syn::parse::{ParseStream, Parser};
use syn::{BinOp, Expr, RangeLimits, Result, Token};

/// Each one is compiled, so a long list would make a build crawl.
const MAX_VARIANTS: usize = 32;

/// Splits `variants(..)`, which is not an expression, from the other arguments.
pub(crate) fn take_variants(
    arguments: TokenStream,
    kernel: &Kernel,
    places: &mut Places,
) -> Result<(TokenStream, Vec<Variant>)> {
    let mut tokens: Vec<TokenTree> = arguments.into_iter().collect();
    let found = tokens.windows(2).enumerate().find_map(|(at, pair)| match pair {
        [TokenTree::Ident(name), TokenTree::Group(list)]
            if name == "variants" && list.delimiter() == Delimiter::Parenthesis =>
        {
            Some((at, name.clone(), list.stream()))
        }
        _ => None,
    });
    let Some((at, name, list)) = found else {
        return Ok((tokens.into_iter().collect(), Vec::new()));
    };
    let has_comma =
        matches!(tokens.get(at + 2), Some(TokenTree::Punct(comma)) if comma.as_char() == ',');
    tokens.drain(at..at + 2 + usize::from(has_comma));
    let (rest, again) = take_variants(tokens.into_iter().collect(), kernel, places)?;
    if !again.is_empty() {
        return fail(&name, "`variants` is given twice");
    }
    places.record(Blame::Option(OptionName::Variants), &name);
    Ok((rest, (|input: ParseStream| arms(input, &name, kernel)).parse2(list)?))
}

fn arms(input: ParseStream, name: &Ident, kernel: &Kernel) -> Result<Vec<Variant>> {
    let mut arms: Vec<Variant> = Vec::new();
    while !input.is_empty() {
        let (condition, mut when): (Expr, _) = (input.parse()?, Sizes::new());
        if arms.last().is_some_and(|last| last.when.is_empty()) {
            return fail(&condition, "this variant is never used, as `_` comes before it");
        }
        if arms.len() == MAX_VARIANTS {
            return fail(&condition, format!("a family has at most {MAX_VARIANTS} variants"));
        }
        if !matches!(condition, Expr::Infer(_)) {
            narrow(&mut when, &condition, kernel)?;
        }
        input.parse::<Token![=>]>()?;
        let list = match input.parse()? {
            TokenTree::Group(list) if list.delimiter() == Delimiter::Parenthesis => list,
            other => {
                return fail(&other, "expected options in parentheses, as in `(tile(M = 16))`");
            }
        };
        let (options, targets) =
            attribute::parse(list.stream(), kernel, &mut Places::new(list.span(), ""))?;
        if !targets.is_empty() || options != options.common() {
            return fail(
                list.span(),
                "`target`, `sizes`, `variants` and `invariant` belong outside `variants`",
            );
        }
        arms.push(Variant { when, options });
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    if arms.is_empty() {
        return fail(
            name,
            "list at least one variant, as in `variants(M <= 16 => (tile(M = 16)), _ => ())`",
        );
    }
    Ok(arms)
}

/// Leaves in `when` the extents that also meet a condition.
fn narrow(when: &mut Sizes, condition: &Expr, kernel: &Kernel) -> Result<()> {
    let expected = "expected `_`, or dimensions compared with numbers, as in `M <= 16 && K > 4096`";
    let Expr::Binary(binary) = bare(condition) else { return fail(condition, expected) };
    if matches!(binary.op, BinOp::And(_)) {
        return [&binary.left, &binary.right]
            .into_iter()
            .try_for_each(|side| narrow(when, side, kernel));
    }
    let Some(name) = word(&binary.left) else { return fail(condition, expected) };
    let (dim, bound) = (names::dim_named(kernel, name)?, u64::from(number(&binary.right)?));
    let (first, past) = match binary.op {
        BinOp::Lt(_) => (0, bound),
        BinOp::Le(_) => (0, bound + 1),
        BinOp::Eq(_) => (bound, bound + 1),
        BinOp::Ge(_) => (bound, u64::MAX),
        BinOp::Gt(_) => (bound + 1, u64::MAX),
        _ => return fail(condition, expected),
    };
    let range = when.entry(dim).or_insert(0..=u64::MAX);
    let (first, past) = (first.max(*range.start()), past.min(range.end().saturating_add(1)));
    if first >= past {
        return fail(condition, format!("no extent of `{name}` meets this variant's condition"));
    }
    *range = first..=if past == u64::MAX { past } else { past - 1 };
    Ok(())
}

/// An entry of `sizes`: `4096`, `1..=8192` or `1..8193`.
pub(crate) fn range(value: &Expr) -> Result<RangeInclusive<u64>> {
    let Expr::Range(range) = bare(value) else {
        return number(value).map(|extent| extent.into()..=extent.into());
    };
    let Some(end) = &range.end else {
        return fail(value, "a range of sizes needs an end, as in `1..=8192`");
    };
    let first = u64::from(range.start.as_deref().map_or(Ok(1), number)?);
    let past = u64::from(number(end)?) + u64::from(matches!(range.limits, RangeLimits::Closed(_)));
    if first >= past { fail(value, "this range is empty") } else { Ok(first..=past - 1) }
}

/// The entries of `invariant`.
pub(crate) fn dims(list: &List, kernel: &Kernel) -> Result<BTreeSet<DimId>> {
    let dim = |entry: &Expr| match word(entry) {
        Some(name) => names::dim_named(kernel, name),
        None => fail(entry, "expected a dimension's name, as in `invariant(M)`"),
    };
    list.iter().map(dim).collect()
}
