//! Other ways to write the same thing. On finite numbers each keeps every bit, but for the sign of a
//! zero and the order of a sum.

use quote::ToTokens;
use syn::{BinOp, Expr, Stmt, parse_quote};

/// Each gives the other spelling, if it applies.
#[derive(Clone, Copy)]
pub enum Identity {
    OfExpression(fn(&Expr) -> Option<Expr>),
    OfStatement(fn(&Stmt) -> Option<Vec<Stmt>>),
    /// Of a statement in the body of a loop over the given dimension.
    InLoop(fn(&Stmt, &syn::Ident) -> Option<Vec<Stmt>>),
}

macro_rules! named {
    ($($kind:ident: $($function:ident)*;)*) => {
        &[$($((stringify!($function), Identity::$kind($function)),)*)*]
    };
}

pub const IDENTITIES: &[(&str, Identity)] = named! {
    OfExpression: commuted added_negation mirrored_comparison negated_comparison compared_difference
        strict_comparison swapped_select added_mask conditional_mask two_factors doubly_negated times_one
        plain_assignment subtracted_negation explicit_bounds explicit_position;
    OfStatement: unused_zeros through_a_variable;
    InLoop: unused_sum invariant_branch invariant_guard;
};

fn mentions(code: &impl ToTokens, word: &str) -> bool {
    code.to_token_stream()
        .to_string()
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .any(|own| own == word)
}

fn binary(expr: &Expr) -> Option<(&Expr, BinOp, &Expr)> {
    let Expr::Binary(binary) = expr else { return None };
    Some((&binary.left, binary.op, &binary.right))
}

/// The function and the arguments of a call of `name`.
fn call<'a>(expr: &'a Expr, name: &str) -> Option<(&'a Expr, Vec<&'a Expr>)> {
    let Expr::Call(call) = expr else { return None };
    let Expr::Path(path) = &*call.func else { return None };
    (path.path.segments.last()?.ident == name).then(|| (&*call.func, call.args.iter().collect()))
}

/// A comparison of positions as `low <= high`, or as `low < high` if the flag is set.
fn ordered(expr: &Expr) -> Option<(&Expr, &Expr, bool)> {
    match binary(expr).filter(|_| mentions(expr, "index") || mentions(expr, "age"))? {
        (low, BinOp::Le(_), high) | (high, BinOp::Ge(_), low) => Some((low, high, false)),
        (low, BinOp::Lt(_), high) | (high, BinOp::Gt(_), low) => Some((low, high, true)),
        _ => None,
    }
}

/// The condition and the scores of `select(condition, scores, f32::NEG_INFINITY)`.
fn mask(expr: &Expr) -> Option<(&Expr, &Expr)> {
    let (_, arguments) = call(expr, "select")?;
    mentions(arguments[2], "NEG_INFINITY").then(|| (arguments[0], arguments[1]))
}

/// The two sides of `acc += dot(..)`.
fn accumulation(expr: &Expr) -> Option<(&Expr, &Expr)> {
    let (sum, op, term) = binary(expr)?;
    (matches!(op, BinOp::AddAssign(_)) && mentions(term, "dot")).then_some((sum, term))
}

fn commuted(expr: &Expr) -> Option<Expr> {
    if let Some((dot, operands)) = call(expr, "dot") {
        let (x, y) = (operands[0], operands[1]);
        return Some(parse_quote!(#dot(#y, #x)));
    }
    if let Expr::MethodCall(syn::ExprMethodCall { receiver, method, args, .. }) = expr {
        return (method == "max" || method == "min")
            .then(|| parse_quote!(#method(#args, #receiver)));
    }
    let (x, op, y) = binary(expr)?;
    matches!(op, BinOp::Add(_) | BinOp::Mul(_) | BinOp::And(_) | BinOp::Eq(_))
        .then(|| parse_quote!(((#y) #op (#x))))
}

fn added_negation(expr: &Expr) -> Option<Expr> {
    let (x, op, y) = binary(expr)?;
    matches!(op, BinOp::Sub(_)).then(|| parse_quote!((-(#y) + (#x))))
}

fn mirrored_comparison(expr: &Expr) -> Option<Expr> {
    let (low, high, is_strict) = ordered(expr)?;
    Some(if is_strict {
        parse_quote!(((#high) > (#low)))
    } else {
        parse_quote!(((#high) >= (#low)))
    })
}

fn negated_comparison(expr: &Expr) -> Option<Expr> {
    let (low, high, is_strict) = ordered(expr)?;
    Some(if is_strict {
        parse_quote!(!((#low) >= (#high)))
    } else {
        parse_quote!(!((#low) > (#high)))
    })
}

fn compared_difference(expr: &Expr) -> Option<Expr> {
    let (low, high, is_strict) = ordered(expr)?;
    let least = syn::Index::from(usize::from(is_strict));
    Some(parse_quote!(((#high) - (#low) >= #least)))
}

fn strict_comparison(expr: &Expr) -> Option<Expr> {
    let (low, high, is_strict) = ordered(expr)?;
    (!is_strict).then(|| parse_quote!(((#low) < (#high) + 1)))
}

fn swapped_select(expr: &Expr) -> Option<Expr> {
    let (_, arguments) = call(expr, "select")?;
    let (condition, x, y) = (arguments[0], arguments[1], arguments[2]);
    Some(parse_quote!(select(!(#condition), #y, #x)))
}

fn added_mask(expr: &Expr) -> Option<Expr> {
    let (condition, scores) = mask(expr)?;
    Some(parse_quote!(((#scores) + select(#condition, 0.0, f32::NEG_INFINITY))))
}

/// A causal mask changes only the tiles that the diagonal crosses.
fn conditional_mask(expr: &Expr) -> Option<Expr> {
    let (_, scores) = mask(expr).filter(|(condition, _)| mentions(condition, "M"))?;
    Some(parse_quote!((if N::tile_end() > M::tile_start() { #expr } else { #scores })))
}

fn two_factors(expr: &Expr) -> Option<Expr> {
    let (x, op, factor) = binary(expr)?;
    (matches!(op, BinOp::Mul(_)) && mentions(factor, "scale"))
        .then(|| parse_quote!(((#x) * ((#factor) * 0.5) * 2.0)))
}

fn doubly_negated(expr: &Expr) -> Option<Expr> {
    call(expr, "dot").map(|_| parse_quote!((-(-#expr))))
}

fn times_one(expr: &Expr) -> Option<Expr> {
    call(expr, "dot").map(|_| parse_quote!((#expr * 1.0)))
}

fn plain_assignment(expr: &Expr) -> Option<Expr> {
    accumulation(expr).map(|(sum, term)| parse_quote!(#sum = (#term) + #sum))
}

fn subtracted_negation(expr: &Expr) -> Option<Expr> {
    accumulation(expr).map(|(sum, term)| parse_quote!(#sum -= -(#term)))
}

/// The dimension that a loop's range walks.
pub fn walked(range: &Expr) -> Option<&syn::Ident> {
    match range {
        Expr::MethodCall(call) => walked(&call.receiver),
        _ => match call(range, "tiles")?.0 {
            Expr::Path(path) => Some(&path.path.segments[0].ident),
            _ => None,
        },
    }
}

fn explicit_bounds(expr: &Expr) -> Option<Expr> {
    let Expr::ForLoop(syn::ExprForLoop { pat, expr: range, body, .. }) = expr else { return None };
    let dim = walked(range)?;
    let from = (!mentions(range, "from")).then(|| quote::quote!(.from(0)));
    let until = (!mentions(range, "until")).then(|| quote::quote!(.until(#dim::extent())));
    Some(parse_quote!(for #pat in #range #from #until #body))
}

/// `t.load(k)` is at the position `index::<K>()`.
fn explicit_position(expr: &Expr) -> Option<Expr> {
    let Expr::MethodCall(syn::ExprMethodCall { receiver, method, args, .. }) = expr else {
        return None;
    };
    let is_plain = method == "load" && args.len() == 1 && matches!(**receiver, Expr::Path(_));
    let dim: syn::Ident =
        syn::parse_str(&args.to_token_stream().to_string().to_uppercase()).ok()?;
    is_plain.then(|| parse_quote!(#receiver.at::<#dim>(index::<#dim>()).load()))
}

/// It names a batch dimension if the kernel has one, as if that were to be spread.
fn unused_zeros(statement: &Stmt) -> Option<Vec<Stmt>> {
    let Stmt::Expr(Expr::ForLoop(walk), _) = statement else { return None };
    let dim = walked(&walk.expr)?;
    let unused = match mentions(&walk.body, "scale") {
        true => parse_quote!(let _unused = zeros::<f32, (H, E)>();),
        false => parse_quote!(let _unused = zeros::<f32, (#dim,)>();),
    };
    Some(vec![unused, statement.clone()])
}

fn through_a_variable(statement: &Stmt) -> Option<Vec<Stmt>> {
    let Stmt::Expr(expr, _) = statement else { return None };
    let (sum, term) = accumulation(expr)?;
    Some(parse_quote!(let mut next = #sum; next += #term; #sum = next;))
}

fn unused_sum(statement: &Stmt, dim: &syn::Ident) -> Option<Vec<Stmt>> {
    let Stmt::Expr(expr, _) = statement else { return None };
    let (sum, _) = accumulation(expr)?;
    let sums = quote::quote!(#sum * index::<#dim>().cast::<f32>().sum_over::<#dim>());
    Some(parse_quote!(#statement let _unused = #sums;))
}

/// The extents that are modelled are even.
fn invariant_branch(statement: &Stmt, dim: &syn::Ident) -> Option<Vec<Stmt>> {
    let Stmt::Expr(expr, _) = statement else { return None };
    let (sum, term) = accumulation(expr)?;
    Some(parse_quote!(if #dim::extent() % 2 == 0 { #statement } else { #sum -= #term; }))
}

fn invariant_guard(statement: &Stmt, dim: &syn::Ident) -> Option<Vec<Stmt>> {
    let Stmt::Expr(_, Some(_)) = statement else { return None };
    Some(parse_quote!(if #dim::extent() > 0 { #statement }))
}
