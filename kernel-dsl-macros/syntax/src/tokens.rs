//! From tokens to syntax trees.

use crate::place::fail;
use proc_macro2::{Delimiter, Literal, TokenStream, TokenTree};
use std::fmt::Display;

/// Each operator in a chain is a level of the syntax tree.
const LEVELS: usize = 200;
/// A bracket takes more stack than an operator.
const LEVELS_PER_BRACKET: usize = 6;

/// Parses an item, or the items of a module.
pub fn parse_tokens<T: syn::parse::Parse>(tokens: TokenStream) -> syn::Result<T> {
    check_depth(tokens.clone())?;
    syn::parse2(tokens.clone()).map_err(|error| match number_in_shape(tokens) {
        Some(number) => syn::Error::new(number.span(), number_for_dimension(&number)),
        None => error,
    })
}

pub(crate) fn number_for_dimension(number: &impl Display) -> String {
    format!(
        "a shape lists dimensions by name, and their extents come at launch; \
         name this one, say `D`, and write `tile(D = {number})` if one tile is to hold it all"
    )
}

/// The `128` of `Tensor<f32, (M, 128)>` or `zeros::<f32, (M, 128)>`, which is not even Rust.
fn number_in_shape(tokens: TokenStream) -> Option<Literal> {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let is = |token: Option<&TokenTree>, c| matches!(token, Some(TokenTree::Punct(p)) if p.as_char() == c);
    tokens.iter().enumerate().find_map(|(at, token)| {
        let TokenTree::Group(group) = token else { return None };
        if at == 0 || !is(tokens.get(at - 1), ',') || !is(tokens.get(at + 1), '>') {
            return number_in_shape(group.stream());
        }
        let parts: Vec<TokenTree> = group.stream().into_iter().collect();
        parts.iter().enumerate().find_map(|(at, part)| match part {
            TokenTree::Literal(number) if !is(parts.get(at + 1), '>') => Some(number.clone()),
            _ => None,
        })
    })
}

/// Refuses tokens that nest so deeply that parsing them could overflow the stack.
pub(crate) fn check_depth(tokens: TokenStream) -> syn::Result<()> {
    let is_any = |word: &proc_macro2::Ident, words: &[&str]| words.iter().any(|own| word == own);
    let mut pending = vec![(tokens, 0)];
    while let Some((tokens, outer)) = pending.pop() {
        let (mut depth, mut after_block) = (outer, false);
        for token in tokens {
            match &token {
                TokenTree::Group(group) => {
                    pending.push((group.stream(), depth + LEVELS_PER_BRACKET));
                }
                TokenTree::Punct(punct) if ",;#".contains(punct.as_char()) => depth = outer,
                TokenTree::Punct(punct) if !":>".contains(punct.as_char()) => depth += 1,
                TokenTree::Ident(word) => {
                    // Any other word after a block starts a new statement or item.
                    if after_block && !is_any(word, &["else", "as", "in"]) {
                        depth = outer;
                    }
                    let nesting = ["if", "return", "for", "while", "match", "break", "as"];
                    depth += usize::from(is_any(word, &nesting));
                }
                _ => {}
            }
            after_block =
                matches!(&token, TokenTree::Group(g) if g.delimiter() == Delimiter::Brace);
            if depth > LEVELS {
                return fail(
                    token.span(),
                    "this expression is too long or too deep; split it with `let`",
                );
            }
        }
    }
    Ok(())
}
