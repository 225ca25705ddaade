//! The module that takes a kernel function's place.

use crate::embed::Embedded;
use kernel_dsl_compiler::Target;
use kernel_dsl_compiler::ir::{Element, ParamKind};
use kernel_dsl_syntax::{
    GenericValue, HostElement, HostParameter, Instance, KernelFunction, is_kernel_attribute,
};
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{FnArg, GenericParam, ItemFn};

/// Compiles the kernel. `warnings` and `shadow` are further items for its module.
pub(crate) fn module(
    function: &KernelFunction,
    warnings: &TokenStream,
    shadow: &TokenStream,
) -> syn::Result<TokenStream> {
    let mut built = Vec::new();
    for (definition, places) in function.lower()? {
        if !definition.targets.is_empty() {
            let embedded = Embedded::compile(&definition, &places);
            built.push((
                embedded.map_err(|error| definition.instance.annotate(error))?,
                definition.instance,
            ));
        }
    }
    let instances: Vec<&Instance> = built.iter().map(|(_, instance)| instance).collect();
    let generics = Generics::new(function.item, instances[0]);
    let (constants, kernels) = assembly(built.iter().map(|(embedded, _)| embedded));
    let (count, choice) = (kernels.len(), generics.choice(function.item, &instances));

    let names: Vec<&syn::Pat> = function.item.sig.inputs.iter().filter_map(pattern).collect();
    let parameters = function.host_parameters()?;
    let types = parameters.iter().map(parameter_type);
    // Hygiene keeps this apart from a parameter of the same name.
    let device = Ident::new("device", Span::mixed_site());
    let Generics { declared, named, .. } = &generics;
    Ok(wrap(
        function.item,
        quote! {
            #constants

            /// The kernel's IR, its reports and its assembly for each target.
            pub fn kernel<#(#declared),*>() -> &'static ::kernel_dsl::Kernel {
                static __KERNELS: [::std::sync::LazyLock<::kernel_dsl::Kernel>; #count] =
                    [#(::std::sync::LazyLock::new(|| #kernels)),*];
                &__KERNELS[#choice]
            }

            /// Runs the kernel. The buffers' shapes give the extents of its dimensions.
            pub fn launch<#(#declared),*>(
                #device: &::kernel_dsl::Device,
                #(#names: #types),*
            ) -> ::kernel_dsl::Result<()> {
                self::kernel::<#(#named),*>()
                    .launch(#device, &[#(::kernel_dsl::Argument::from(#names)),*])
            }

            #warnings
            #shadow
        },
    ))
}

/// The `ASM` constants, and an expression for each instance's `Kernel`. No text appears twice.
fn assembly<'a>(instances: impl Iterator<Item = &'a Embedded>) -> (TokenStream, Vec<TokenStream>) {
    let (mut constants, mut kernels, mut named) = (TokenStream::new(), Vec::new(), Vec::new());
    for instance in instances {
        let mut texts = Vec::new();
        for (target, literal) in &instance.assembly {
            let (name, mut text) = (constant(*target), quote!(#literal));
            if named.is_empty() {
                let doc = format!(" The assembly for the first target, as in [`{name}`].");
                constants.extend(quote!(#[doc = #doc] pub const ASM: &str = #text;));
                text = quote!(ASM);
            }
            if !named.contains(target) {
                let doc = format!(
                    " The assembly for large problems on {target}; with `instances`, that of the first which it has."
                );
                constants.extend(quote!(#[doc = #doc] pub const #name: &str = #text;));
                named.push(*target);
                text = quote!(#name);
            }
            texts.push(text);
        }
        kernels.push(instance.kernel(&texts));
    }
    (constants, kernels)
}

/// The generic parameters of `launch`.
struct Generics {
    declared: Vec<TokenStream>,
    named: Vec<Ident>,
}

impl Generics {
    fn new(function: &ItemFn, instance: &Instance) -> Self {
        let is_listed = |name: &Ident| instance.0.iter().any(|(own, _)| name.unraw() == own);
        let listed = function.sig.generics.params.iter().filter_map(|parameter| match parameter {
            GenericParam::Type(syn::TypeParam { ident, .. }) if is_listed(ident) => {
                Some((quote!(#ident: ::kernel_dsl::Number), ident.clone()))
            }
            GenericParam::Const(syn::ConstParam { ident, ty, .. }) if is_listed(ident) => {
                Some((quote!(const #ident: #ty), ident.clone()))
            }
            _ => None,
        });
        let (declared, named) = listed.unzip();
        Self { declared, named }
    }

    /// The index of the instance that the parameters name. Naming none fails the caller's build.
    fn choice(&self, function: &ItemFn, instances: &[&Instance]) -> TokenStream {
        if self.named.is_empty() {
            return quote!(0);
        }
        let tests = instances.iter().map(|instance| {
            let tests = self.named.iter().zip(&instance.0).map(|(name, (_, value))| match *value {
                GenericValue::Element(element) => {
                    let element = element_type(element);
                    quote!(#name::ELEMENT as u32 == <#element as ::kernel_dsl::Number>::ELEMENT as u32)
                }
                GenericValue::Bool(true) => quote!(#name),
                GenericValue::Bool(false) => quote!(!#name),
                GenericValue::Integer(number) => {
                    let number = Literal::i64_unsuffixed(number);
                    quote!(#name == #number)
                }
            });
            quote!(#(#tests)&&*)
        });
        let listed: Vec<String> = instances.iter().map(ToString::to_string).collect();
        let message = format!(
            "`{}` has no such instance; it has {}",
            function.sig.ident,
            listed.join(" or ")
        );
        let indices = 0..instances.len();
        quote!(const { #(if #tests { #indices } else)* { ::std::panic!(#message) } })
    }
}

/// A module of the right shape for a kernel with a mistake, so that its users raise no more errors.
pub(crate) fn stub(function: &KernelFunction, shadow: &TokenStream) -> TokenStream {
    let constants = Target::ALL.iter().map(|&target| constant(target));
    let instance = function.instances().map(|mut all| all.remove(0)).unwrap_or_default();
    let declared = Generics::new(function.item, &instance).declared;
    let types: Vec<TokenStream> = match function.host_parameters() {
        Ok(parameters) => parameters.iter().map(parameter_type).collect(),
        Err(_) => vec![quote!(impl ::std::marker::Sized); function.item.sig.inputs.len()],
    };
    let items = quote! {
        pub const ASM: &str = "";
        #(pub const #constants: &str = "";)*
        pub fn kernel<#(#declared),*>() -> &'static ::kernel_dsl::Kernel {
            ::std::unreachable!()
        }
        pub fn launch<#(#declared),*>(_: &::kernel_dsl::Device, #(_: #types),*) -> ::kernel_dsl::Result<()> {
            ::std::unreachable!()
        }
        #shadow
    };
    let module = wrap(function.item, items);
    quote!(#[allow(missing_docs)] #module)
}

/// A module with the function's name, visibility and attributes.
fn wrap(function: &ItemFn, items: TokenStream) -> TokenStream {
    let ItemFn { attrs, vis, sig, .. } = function;
    let others = attrs.iter().filter(|attribute| !is_kernel_attribute(attribute));
    let (name, attributes) = (&sig.ident, others.map(|attribute| &attribute.meta));
    quote! {
        #(#[#attributes])*
        #[allow(dead_code, unreachable_pub, unexpected_cfgs, clippy::too_many_arguments, clippy::used_underscore_binding)]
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

fn element_type(element: Element) -> TokenStream {
    let name = format_ident!("{}", element.name());
    match element.name() {
        "bool" | "i8" | "u8" | "i32" | "u32" | "i64" | "f32" | "f64" => quote!(#name),
        _ => quote!(::kernel_dsl::#name),
    }
}

fn parameter_type(parameter: &HostParameter) -> TokenStream {
    let element = match &parameter.element {
        HostElement::Fixed(element) => element_type(*element),
        HostElement::Generic(name) => {
            let name = format_ident!("{name}");
            quote!(#name)
        }
    };
    match parameter.kind {
        ParamKind::Scalar => element,
        ParamKind::Extent => quote!(usize),
        ParamKind::Input => quote!(&::kernel_dsl::Buffer<#element>),
        ParamKind::Output => quote!(&mut ::kernel_dsl::Buffer<#element>),
    }
}
