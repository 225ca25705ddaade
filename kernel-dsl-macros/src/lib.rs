//! The `#[gemm_kernel]` attribute. Depend on `kernel-dsl`, which re-exports and documents it.

mod expand;

use kernel_dsl_compiler::Family;
use kernel_dsl_syntax::{Definition, Places};
use proc_macro2::{Span, TokenStream};

/// Compiles a function over tiles to AMDGPU assembly, and replaces it with a module of that name.
#[proc_macro_attribute]
pub fn gemm_kernel(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    let function = match kernel_dsl_syntax::check_depth(item.clone()).map(|()| syn::parse2(item)) {
        Ok(Ok(syn::Item::Fn(function))) => function,
        Ok(Ok(other)) => return expand::misplaced(&other).into(),
        Ok(Err(error)) | Err(error) => return error.into_compile_error().into(),
    };
    let expansion = kernel_dsl_syntax::parse(arguments.into(), Span::call_site(), &function)
        .and_then(|(definition, places)| {
            Ok(expand::module(&function, &definition, &compile(&definition, &places)?))
        });
    expansion.unwrap_or_else(|error| expand::stub(&function, error)).into()
}

fn compile(definition: &Definition, places: &Places) -> syn::Result<Vec<Family>> {
    definition.compile().map_err(|error| places.error(error.blame, error.message))
}
