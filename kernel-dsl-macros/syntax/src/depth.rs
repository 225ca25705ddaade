//! Keeps deep nesting away from the parser, which recurses.

use crate::place::fail;
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Each operator in a chain is a level of the syntax tree.
const LEVELS: usize = 200;
/// A bracket takes more stack than an operator.
const LEVELS_PER_BRACKET: usize = 6;

/// Refuses tokens that nest so deeply that parsing them could overflow the stack.
pub fn check_depth(tokens: TokenStream) -> syn::Result<()> {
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
