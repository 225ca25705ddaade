//! Compiles one instance of a kernel, and writes the result as Rust.

use kernel_dsl_compiler::Target;
use kernel_dsl_syntax::{Definition, Places};
use proc_macro2::{Literal, TokenStream};
use quote::quote;

/// An instance, compiled for each of its targets.
pub(crate) struct Embedded {
    /// For each target, the text that `ASM` shows: that of the member for large problems.
    pub assembly: Vec<(Target, Literal)>,
    /// For each target, the text of the family's other members.
    other_members: Vec<Vec<Literal>>,
    description: Literal,
}

impl Embedded {
    pub fn compile(definition: &Definition, places: &Places) -> syn::Result<Self> {
        let families =
            definition.compile().map_err(|error| places.error(error.blame, error.message))?;
        let description =
            serde_json::to_string(&(definition, &families)).expect("plain data serialises");
        let texts = families.iter().map(|family| {
            let (large, others) = (&family.members[0], &family.members[1..]);
            (
                (large.target, raw_string(&large.asm)),
                others.iter().map(|member| raw_string(&member.asm)).collect(),
            )
        });
        let (assembly, other_members) = texts.unzip();
        Ok(Self { assembly, other_members, description: raw_string(&description) })
    }

    /// An expression for the `Kernel`, given one for each entry of [`Self::assembly`].
    pub fn kernel(&self, assembly: &[TokenStream]) -> TokenStream {
        let Self { description, other_members, .. } = self;
        quote!(::kernel_dsl::Kernel::from_expansion(#description, &[#(#assembly #(, #other_members)*),*]))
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
