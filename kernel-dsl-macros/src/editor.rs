//! What the expansion holds for the author's sake: warnings, and a copy for rust-analyzer.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::Item;

/// Binds each of the item's unused names again, so that rustc warns of it as it would in Rust.
pub(crate) fn unused_warnings(item: &Item) -> TokenStream {
    let warning = |unused: kernel_dsl_syntax::Unused| {
        let (name, lints) = (unused.name, unused.lints.iter().map(|lint| &lint.meta));
        quote! {
            #(#[#lints])*
            #[allow(non_snake_case, clippy::no_effect_underscore_binding)]
            const _: () = { let #name = 0; };
        }
    };
    kernel_dsl_syntax::unused_names(item).into_iter().map(warning).collect()
}

/// An empty function for each helper that nothing mentions, so that rustc warns that it is never
/// used. Nothing has checked such a helper.
pub(crate) fn uncalled_warnings(items: &[Item]) -> TokenStream {
    let warning = |helper: &syn::ItemFn| {
        let (name, lints) =
            (&helper.sig.ident, helper.attrs.iter().map(|attribute| &attribute.meta));
        let lints =
            lints.filter(|meta| meta.path().is_ident("allow") || meta.path().is_ident("expect"));
        // The warning is for code that the author wrote.
        quote_spanned!(name.span()=> #(#[#lints])* fn #name() {})
    };
    kernel_dsl_syntax::uncalled_helpers(items).into_iter().map(warning).collect()
}

/// A copy of the items that only rust-analyzer sees, with the language's items in scope.
pub(crate) fn shadow(items: &[Item]) -> TokenStream {
    let copies = items.iter().cloned().map(|mut item| {
        if let Item::Fn(function) = &mut item {
            function.attrs.retain(|attribute| !kernel_dsl_syntax::is_kernel_attribute(attribute));
        }
        with_positions_packed(item.into_token_stream())
    });
    quote! {
        #[cfg(rust_analyzer)]
        #[allow(warnings)]
        mod __editor {
            use ::kernel_dsl::{language::*, prelude::*};
            #(#copies)*
        }
    }
}

/// Makes one tuple of the arguments of `.load(..)` and its kin, as Rust's methods take a fixed number.
fn with_positions_packed(tokens: TokenStream) -> TokenStream {
    let mut packed: Vec<TokenTree> = Vec::new();
    for token in tokens {
        let TokenTree::Group(group) = &token else {
            packed.push(token);
            continue;
        };
        let mut contents = with_positions_packed(group.stream());
        if let [.., TokenTree::Punct(dot), TokenTree::Ident(method)] = &packed[..]
            && dot.as_char() == '.'
            && ["load", "store", "store_add"].iter().any(|name| method == name)
            && group.delimiter() == Delimiter::Parenthesis
        {
            contents = quote!((#contents));
        }
        let mut copy = Group::new(group.delimiter(), contents);
        copy.set_span(group.span());
        packed.push(copy.into());
    }
    packed.into_iter().collect()
}
