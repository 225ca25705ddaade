//! The `#[gemm_kernel]` and `#[kernels]` attributes. Depend on `kernel-dsl`, which re-exports and
//! documents them.

mod editor;
mod embed;
mod expand;
mod module;

use kernel_dsl_syntax::{KernelFunction, Module};
use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::Item;

/// Compiles a function over tiles to AMDGPU assembly, and replaces it with a module of that name.
#[proc_macro_attribute]
pub fn gemm_kernel(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    with_item(item, |item| {
        let Item::Fn(function) = item else {
            return misplaced(item, "`#[gemm_kernel]` belongs on a function");
        };
        let kernel = KernelFunction {
            item: function,
            arguments: arguments.into(),
            attribute: Span::call_site(),
            module: &Module::default(),
            file: &function.sig.ident.span().file(),
        };
        let shadow = editor::shadow(std::slice::from_ref(item));
        match expand::module(&kernel, &editor::unused_warnings(item), &shadow) {
            Ok(module) => module,
            Err(error) => {
                [error.into_compile_error(), expand::stub(&kernel, &shadow)].into_iter().collect()
            }
        }
    })
}

/// Lets the kernels in a module share its constants, types and functions, which are inlined.
#[proc_macro_attribute]
pub fn kernels(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    with_item(item, |item| match item {
        Item::Mod(_) if !arguments.is_empty() => misplaced(
            item,
            "`#[kernels]` takes no arguments; options go in each `#[gemm_kernel(..)]`",
        ),
        Item::Mod(outer) if let Some((_, items)) = &outer.content => module::expand(outer, items),
        _ => misplaced(item, "`#[kernels]` belongs on a module with its items in braces"),
    })
}

fn with_item(
    item: proc_macro::TokenStream,
    expand: impl FnOnce(&Item) -> TokenStream,
) -> proc_macro::TokenStream {
    let parsed = kernel_dsl_syntax::parse_tokens(item.into());
    parsed.map_or_else(syn::Error::into_compile_error, |item| expand(&item)).into()
}

/// The error for an attribute that cannot be applied. Any item but a module stays as it is.
fn misplaced(item: &Item, message: &str) -> TokenStream {
    let error = syn::Error::new(Span::call_site(), message).into_compile_error();
    let kept = Some(item).filter(|item| !matches!(item, Item::Mod(_)));
    quote!(#error #kept)
}
