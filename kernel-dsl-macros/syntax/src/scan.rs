//! Finds the kernels in a file's tokens. Nothing else in the file is parsed, so nothing else in it
//! can be the reason for a refusal.

use crate::names::text;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

/// A `#[gemm_kernel]` function.
pub(crate) struct Found {
    /// The names of the modules around it, and last its own.
    pub path: Vec<String>,
    /// The function, from that attribute on.
    pub function: TokenStream,
    /// The items of the `#[kernels]` module that it stands in.
    pub module: Option<Group>,
}

impl Found {
    /// Whether `name` is its own, as in `append` or `serving::append`.
    pub fn is_named(&self, name: &str) -> bool {
        self.path.ends_with(&name.split("::").map(|part| part.trim().into()).collect::<Vec<_>>())
    }
}

/// Every kernel outside macros, in order.
pub(crate) fn kernels(file: TokenStream) -> Vec<Found> {
    /// Deeper brackets are not searched, which keeps the paths short.
    const DEEPEST: usize = 64;

    let mut found = Vec::new();
    search(file, &mut Vec::new(), None, DEEPEST, &mut found);
    found
}

fn search(
    tokens: TokenStream,
    path: &mut Vec<String>,
    module: Option<&Group>,
    room: usize,
    found: &mut Vec<Found>,
) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let (mut kernel_start, mut shares_items) = (None, false);
    for (at, token) in tokens.iter().enumerate() {
        let TokenTree::Group(group) = token else { continue };
        let before = &tokens[..at];
        match (before, group.delimiter()) {
            ([.., TokenTree::Punct(hash)], Delimiter::Bracket) if hash.as_char() == '#' => {
                match attribute_name(group).as_deref() {
                    Some("gemm_kernel") => kernel_start = kernel_start.or(Some(at - 1)),
                    Some("kernels") => shares_items = true,
                    _ => {}
                }
            }
            (_, Delimiter::Brace) if kernel_start.is_some() => {
                let function = &tokens[kernel_start.take().unwrap_or(at)..=at];
                let name = function.windows(2).find_map(|pair| named("fn", pair));
                found.extend(name.map(|name| Found {
                    path: [&path[..], &[name]].concat(),
                    function: function.iter().cloned().collect(),
                    module: module.cloned(),
                }));
            }
            _ if room == 0 || is_macro(before) => {}
            _ => {
                let (outer, name) = (path.len(), named("mod", before));
                let module = (name.is_some() && std::mem::take(&mut shares_items)).then_some(group);
                path.extend(name);
                search(group.stream(), path, module, room - 1, found);
                path.truncate(outer);
            }
        }
    }
}

/// The name, if the tokens end in `keyword name`.
fn named(keyword: &str, tokens: &[TokenTree]) -> Option<String> {
    match tokens {
        [.., TokenTree::Ident(word), TokenTree::Ident(name)] if word == keyword => Some(text(name)),
        _ => None,
    }
}

/// Whether the tokens end in `name!` or `macro_rules! name`.
fn is_macro(tokens: &[TokenTree]) -> bool {
    use TokenTree::{Ident, Punct};
    match tokens {
        [.., Ident(_), Punct(bang)] => bang.as_char() == '!',
        [.., Ident(word), Punct(_), Ident(_)] => word == "macro_rules",
        _ => false,
    }
}

/// The last segment of the attribute's path.
fn attribute_name(brackets: &Group) -> Option<String> {
    let path = brackets.stream().into_iter().map_while(|token| match token {
        TokenTree::Ident(name) => Some(Some(text(&name))),
        TokenTree::Punct(punct) if punct.as_char() == ':' => Some(None),
        _ => None,
    });
    path.last().flatten()
}
