//! Reading names out of syntax, and saying what was meant by a wrong one.

use crate::place::fail;
use kernel_dsl_compiler::ir::{DimId, Element, Kernel};
use proc_macro2::Ident;
use std::fmt::Display;
use syn::ext::IdentExt;
use syn::{Expr, GenericArgument, PathArguments, Result, Type};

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

/// The types between a segment's angle brackets.
pub(crate) fn type_arguments(arguments: &PathArguments) -> Result<Vec<&Type>> {
    match arguments {
        PathArguments::None => Ok(Vec::new()),
        PathArguments::AngleBracketed(list) => bracketed_types(list),
        PathArguments::Parenthesized(_) => fail(arguments, "expected types in angle brackets"),
    }
}

pub(crate) fn bracketed_types(list: &syn::AngleBracketedGenericArguments) -> Result<Vec<&Type>> {
    let types = list.args.iter().map(|argument| match argument {
        GenericArgument::Type(ty) => Ok(ty),
        _ => fail(argument, "expected an element type or a dimension's name"),
    });
    types.collect()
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
    let distance =
        |choice: &String| strsim::osa_distance(&choice.to_lowercase(), &given.to_lowercase());
    let nearest =
        choices.iter().min_by_key(|choice| (distance(choice), !choice.starts_with(&given)));
    let advice = match nearest.filter(|choice| distance(choice) <= (given.len() + 1) / 3) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None => format!("the choices are {}", listed(&choices)),
    };
    fail(name, format!("unknown {kind} `{given}`; {advice}"))
}

/// The one of `choices` that an expression names.
pub(crate) fn choose<T: Display + Copy>(kind: &str, expr: &Expr, choices: &[T]) -> Result<T> {
    match word(expr) {
        Some(name) => Ok(choices[position(kind, name, choices)?]),
        None => fail(expr, format!("expected a {kind}; the choices are {}", listed(choices))),
    }
}

pub(crate) fn element(ty: &Type) -> Result<Element> {
    match type_name(ty) {
        Some(segment) if segment.arguments.is_none() => {
            Ok(Element::ALL[position("element type", &segment.ident, Element::ALL)?])
        }
        _ => fail(ty, "expected an element type, such as `f32` or `bf16`"),
    }
}

pub(crate) fn dim_named(kernel: &Kernel, name: &Ident) -> Result<DimId> {
    let names: Vec<&str> = kernel.dims.iter().map(|dim| dim.name.as_str()).collect();
    position("dimension", name, &names).map(DimId)
}

pub(crate) fn dim(kernel: &Kernel, ty: &Type) -> Result<DimId> {
    match type_name(ty) {
        Some(segment) => dim_named(kernel, &segment.ident),
        None => fail(ty, "expected a dimension, which is one of the function's generic parameters"),
    }
}

/// The dimensions in `(M, N)`, in the order written.
pub(crate) fn dims(kernel: &Kernel, ty: &Type) -> Result<Vec<DimId>> {
    let Type::Tuple(tuple) = bare_type(ty) else { return Ok(vec![dim(kernel, ty)?]) };
    let mut dims = Vec::new();
    for ty in &tuple.elems {
        let dim = dim(kernel, ty)?;
        if dims.contains(&dim) {
            return fail(ty, format!("dimension `{}` is listed twice", kernel[dim].name));
        }
        dims.push(dim);
    }
    Ok(dims)
}
