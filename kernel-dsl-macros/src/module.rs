//! What a `#[kernels]` module expands to.

use crate::{editor, expand};
use kernel_dsl_syntax::{KernelFunction, Module, kernel_attribute};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Item, ItemMod};

/// The module, with a module for each kernel. Of its other items, the host keeps the `use`s and the
/// public constants and aliases.
pub(crate) fn expand(outer: &ItemMod, items: &[Item]) -> TokenStream {
    let (shared, mut errors) = match Module::new(items) {
        Ok(shared) => (Some(shared), Vec::new()),
        Err(error) => (None, vec![error]),
    };
    let (file, empty) = (outer.ident.span().file(), Module::default());
    let (mut contents, mut warnings) = (TokenStream::new(), editor::uncalled_warnings(items));
    let exported = kernel_dsl_syntax::host_items(items);
    for (index, item) in items.iter().enumerate() {
        match item {
            Item::Fn(function) if let Some((arguments, attribute)) = kernel_attribute(function) => {
                let module = shared.as_ref().unwrap_or(&empty);
                let kernel =
                    KernelFunction { item: function, arguments, attribute, module, file: &file };
                let built = shared
                    .as_ref()
                    .map(|_| expand::module(&kernel, &editor::unused_warnings(item), &quote!()));
                let built = built
                    .and_then(|built| built.map_err(|error| add_once(&mut errors, error)).ok());
                contents.extend(built.unwrap_or_else(|| expand::stub(&kernel, &quote!())));
            }
            Item::Use(_) => {
                contents.extend(quote!(#[allow(unused_imports, clippy::wildcard_imports)] #item))
            }
            _ if exported.contains(&index) => contents.extend(quote!(#[allow(dead_code)] #item)),
            Item::Fn(_) | Item::Impl(_) => warnings.extend(editor::unused_warnings(item)),
            _ => {}
        }
    }
    if !errors.is_empty() {
        warnings = errors.into_iter().map(syn::Error::into_compile_error).collect();
    }
    let ItemMod { attrs, vis, ident, .. } = outer;
    let (attributes, shadow) =
        (attrs.iter().map(|attribute| &attribute.meta), editor::shadow(items));
    quote! {
        #(#[#attributes])*
        #[allow(unexpected_cfgs)]
        #vis mod #ident {
            #[allow(unused_imports)]
            use ::kernel_dsl::prelude::*;
            #shadow
            #contents
            #warnings
        }
    }
}

/// A mistake in a helper is reported for the first kernel that calls it.
fn add_once(errors: &mut Vec<syn::Error>, error: syn::Error) {
    let gist = |error: &syn::Error| {
        (error.span().start(), error.to_string().lines().next().map(String::from))
    };
    if !errors.iter().any(|old| gist(old) == gist(&error)) {
        errors.push(error);
    }
}
