//! What the expansion holds for the author's sake: warnings, and a copy for rust-analyzer.

use proc_macro2::TokenStream;
use quote::quote;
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

pub(crate) fn shadow(_items: &[Item]) -> TokenStream {
    quote!()
}
