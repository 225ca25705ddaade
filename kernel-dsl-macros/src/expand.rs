//! The module that takes a kernel function's place.

use kernel_dsl_compiler::ir::{Element, Param, ParamKind};
use kernel_dsl_compiler::{Compiled, Family, Target};
use kernel_dsl_syntax::Definition;
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{format_ident, quote};
use syn::{FnArg, ItemFn};

pub(crate) fn module(
    function: &ItemFn,
    definition: &Definition,
    families: &[Family],
) -> TokenStream {
    let builds: Vec<&Compiled> = families.iter().map(|family| &family.members[0]).collect();
    let constants = builds.iter().map(|build| constant(build.target)).collect::<Vec<_>>();
    let first = &constants[0];
    let asm = raw_string(&builds[0].asm);
    let others = builds[1..].iter().map(|build| raw_string(&build.asm));
    let texts = std::iter::once(quote!(ASM)).chain(others.map(|text| quote!(#text)));
    let docs =
        builds.iter().map(|build| format!(" The assembly for large problems on {}.", build.target));
    let first_doc = format!(" The assembly for the first target, as in [`{first}`].");
    let description =
        serde_json::to_string(&(definition, families)).expect("plain data serialises");
    let description = raw_string(&description);
    let assembly = families.iter().zip(&constants).map(|(family, large)| {
        let others = family.members[1..].iter().map(|member| raw_string(&member.asm));
        quote!(#large #(, #others)*)
    });

    let names: Vec<&syn::Pat> = function.sig.inputs.iter().filter_map(pattern).collect();
    let types = definition.kernel.params.iter().map(parameter_type);
    // Hygiene keeps this apart from a parameter of the same name.
    let device = Ident::new("device", Span::mixed_site());
    wrap(
        function,
        quote! {
            #[doc = #first_doc]
            pub const ASM: &str = #asm;
            #(#[doc = #docs] pub const #constants: &str = #texts;)*

            /// The kernel's IR, its reports and its assembly for each target.
            pub fn kernel() -> &'static ::kernel_dsl::Kernel {
                static KERNEL: ::std::sync::LazyLock<::kernel_dsl::Kernel> =
                    ::std::sync::LazyLock::new(|| {
                        ::kernel_dsl::Kernel::from_expansion(#description, &[#(#assembly),*])
                    });
                &KERNEL
            }

            /// Runs the kernel. The buffers' shapes give the extents of its dimensions.
            pub fn launch(
                #device: &::kernel_dsl::Device,
                #(#names: #types),*
            ) -> ::kernel_dsl::Result<()> {
                self::kernel().launch(#device, &[#(::kernel_dsl::Argument::from(#names)),*])
            }
        },
    )
}

/// The error, and a module of the right shape so that the kernel's users raise no more.
pub(crate) fn stub(function: &ItemFn, error: syn::Error) -> TokenStream {
    let constants = Target::ALL.iter().map(|&target| constant(target));
    let types: Vec<TokenStream> = match kernel_dsl_syntax::parameters(&function.sig) {
        Ok(params) => params.iter().map(parameter_type).collect(),
        Err(_) => vec![quote!(impl ::std::marker::Sized); function.sig.inputs.len()],
    };
    let items = quote! {
        pub const ASM: &str = "";
        #(pub const #constants: &str = "";)*
        pub fn kernel() -> &'static ::kernel_dsl::Kernel {
            ::std::unreachable!()
        }
        pub fn launch(_: &::kernel_dsl::Device, #(_: #types),*) -> ::kernel_dsl::Result<()> {
            ::std::unreachable!()
        }
    };
    let (error, module) = (error.into_compile_error(), wrap(function, items));
    quote!(#error #[allow(missing_docs)] #module)
}

/// The error for the attribute on something other than a function, which stays as it is.
pub(crate) fn misplaced(item: &syn::Item) -> TokenStream {
    let error = syn::Error::new(Span::call_site(), "`#[gemm_kernel]` belongs on a function");
    let error = error.into_compile_error();
    quote!(#error #item)
}

/// A module with the function's name, visibility and attributes.
fn wrap(function: &ItemFn, items: TokenStream) -> TokenStream {
    let ItemFn { attrs, vis, sig, .. } = function;
    let (name, attributes) = (&sig.ident, attrs.iter().map(|attribute| &attribute.meta));
    quote! {
        #(#[#attributes])*
        #[allow(dead_code, unreachable_pub, clippy::too_many_arguments, clippy::used_underscore_binding)]
        #vis mod #name { #items }
    }
}

fn constant(target: Target) -> Ident {
    format_ident!("ASM_{}", target.name().to_uppercase())
}

fn pattern(input: &FnArg) -> Option<&syn::Pat> {
    match input {
        FnArg::Typed(typed) => Some(&typed.pat),
        FnArg::Receiver(_) => None,
    }
}

fn parameter_type(param: &Param) -> TokenStream {
    let name = format_ident!("{}", param.element.name());
    let element = match param.element {
        Element::I8 | Element::I32 | Element::F32 | Element::F64 => quote!(#name),
        _ => quote!(::kernel_dsl::#name),
    };
    match param.kind {
        ParamKind::Scalar => element,
        ParamKind::Extent => quote!(usize),
        ParamKind::Input => quote!(&::kernel_dsl::Buffer<#element>),
        ParamKind::Output => quote!(&mut ::kernel_dsl::Buffer<#element>),
    }
}

/// A literal that keeps its line breaks, so that `cargo expand` shows the text as it is.
fn raw_string(text: &str) -> Literal {
    let mut fence = String::from("#");
    while text.contains(&format!("\"{fence}")) {
        fence.push('#');
    }
    format!("r{fence}\"{text}\"{fence}").parse().unwrap_or_else(|_| Literal::string(text))
}
