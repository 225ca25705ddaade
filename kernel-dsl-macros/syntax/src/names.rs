//! Reading names out of syntax, and saying what was meant by a wrong one.

use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{DimId, Kernel};
use proc_macro2::{Ident, TokenStream, TokenTree};
use std::fmt::Display;
use syn::ext::IdentExt;
use syn::{BinOp, Expr, GenericArgument, GenericParam, Generics, PathArguments, Result, Type};

/// The name without any `r#`.
pub(crate) fn text(name: &Ident) -> String {
    name.unraw().to_string()
}

/// The expression inside any parentheses, and the invisible ones that `macro_rules!` adds.
pub(crate) fn bare(mut expr: &Expr) -> &Expr {
    loop {
        match expr {
            Expr::Group(group) => expr = &group.expr,
            Expr::Paren(paren) => expr = &paren.expr,
            _ => return expr,
        }
    }
}

/// As [`bare`], for a type.
pub(crate) fn bare_type(mut ty: &Type) -> &Type {
    loop {
        match ty {
            Type::Group(group) => ty = &group.elem,
            Type::Paren(paren) => ty = &paren.elem,
            _ => return ty,
        }
    }
}

/// The name that an expression consists of.
pub(crate) fn word(expr: &Expr) -> Option<&Ident> {
    match bare(expr) {
        Expr::Path(path) => path.path.get_ident(),
        _ => None,
    }
}

/// The last segment of a type's path.
pub(crate) fn type_name(ty: &Type) -> Option<&syn::PathSegment> {
    match bare_type(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

/// The arguments between a segment's angle brackets, without lifetimes.
pub(crate) fn generic_arguments(arguments: &PathArguments) -> Result<Vec<&GenericArgument>> {
    match arguments {
        PathArguments::None => Ok(Vec::new()),
        PathArguments::AngleBracketed(list) => Ok(bracketed(list)),
        PathArguments::Parenthesized(_) => fail(arguments, "expected types in angle brackets"),
    }
}

pub(crate) fn bracketed(list: &syn::AngleBracketedGenericArguments) -> Vec<&GenericArgument> {
    list.args.iter().filter(|argument| !matches!(argument, GenericArgument::Lifetime(_))).collect()
}

/// The generic parameters that are not lifetimes, with their names.
pub(crate) fn generic_parameters(
    generics: &Generics,
) -> impl Iterator<Item = (&Ident, &GenericParam)> {
    generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(ty) => Some((&ty.ident, parameter)),
        GenericParam::Const(constant) => Some((&constant.ident, parameter)),
        GenericParam::Lifetime(_) => None,
    })
}

/// Every name among some tokens, in order.
pub(crate) fn words(tokens: TokenStream) -> Vec<Ident> {
    let inside = |token| match token {
        TokenTree::Ident(word) => vec![word],
        TokenTree::Group(group) => words(group.stream()),
        TokenTree::Punct(_) | TokenTree::Literal(_) => Vec::new(),
    };
    tokens.into_iter().flat_map(inside).collect()
}

/// Whether it is `+=` or one of its kin.
pub(crate) fn is_assignment(op: &BinOp) -> bool {
    use BinOp::*;
    matches!(
        op,
        AddAssign(_)
            | SubAssign(_)
            | MulAssign(_)
            | DivAssign(_)
            | RemAssign(_)
            | BitXorAssign(_)
            | BitAndAssign(_)
            | BitOrAssign(_)
            | ShlAssign(_)
            | ShrAssign(_)
    )
}

/// "`a`, `b` and `c`".
pub(crate) fn listed(names: &[impl Display]) -> String {
    let mut quoted: Vec<String> = names.iter().map(|name| format!("`{name}`")).collect();
    match quoted.pop() {
        Some(last) if !quoted.is_empty() => format!("{} and {last}", quoted.join(", ")),
        last => last.unwrap_or_else(|| "none".into()),
    }
}

/// The position of `name` among `choices`, or an error that suggests the nearest.
pub(crate) fn position(kind: &str, name: &Ident, choices: &[impl Display]) -> Result<usize> {
    let given = text(name);
    let choices: Vec<String> = choices.iter().map(ToString::to_string).collect();
    if let Some(position) = choices.iter().position(|choice| *choice == given) {
        return Ok(position);
    }
    Err(unknown(kind, name, &choices))
}

/// The error for a name that is none of `choices`.
pub(crate) fn unknown(kind: &str, name: &Ident, choices: &[impl Display]) -> syn::Error {
    let given = text(name);
    let choices: Vec<String> = choices.iter().map(ToString::to_string).collect();
    let lower = given.to_lowercase();
    let distance = |choice: &String| strsim::osa_distance(&choice.to_lowercase(), &lower);
    // Short words that start differently are other words, such as `sin` and `min`, not slips.
    let is_slip = |choice: &&String| {
        distance(choice) <= (given.len() + 1) / 3
            && (given.len() > 3 || choice.to_lowercase().chars().next() == lower.chars().next())
    };
    let nearest = choices
        .iter()
        .filter(is_slip)
        .min_by_key(|choice| (distance(choice), !choice.starts_with(&given)));
    let advice = match nearest {
        Some(choice) => format!("did you mean `{choice}`?"),
        None => format!("the choices are {}", listed(&choices)),
    };
    Place::from(name).error(format!("unknown {kind} `{given}`; {advice}"))
}

/// The one of `choices` that an expression names.
pub(crate) fn choose<T: Display + Copy>(kind: &str, expr: &Expr, choices: &[T]) -> Result<T> {
    match word(expr) {
        Some(name) => Ok(choices[position(kind, name, choices)?]),
        None => fail(expr, format!("expected a {kind}; the choices are {}", listed(choices))),
    }
}

pub(crate) fn dim_named(kernel: &Kernel, name: &Ident) -> Result<DimId> {
    let names: Vec<&str> = kernel.dims.iter().map(|dim| dim.name.as_str()).collect();
    position("dimension", name, &names).map(DimId)
}
