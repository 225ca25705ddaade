//! Compiles one instance of a kernel, and writes the result as Rust.

use kernel_dsl_compiler::Target;
use kernel_dsl_syntax::{Definition, Places};
use proc_macro2::{Literal, TokenStream};
use quote::quote;

/// An instance, compiled for each of its targets.
pub(crate) struct Embedded {
    /// The text that `ASM` shows for each target.
    pub assembly: Vec<(Target, Literal)>,
    description: Literal,
}

impl Embedded {
    pub fn compile(definition: &Definition, places: &Places) -> syn::Result<Self> {
        let builds =
            definition.compile().map_err(|error| places.error(error.blame, error.message))?;
        let description =
            serde_json::to_string(&(definition, &builds)).expect("plain data serialises");
        let assembly = builds.iter().map(|build| (build.target, raw_string(&build.asm))).collect();
        Ok(Self { assembly, description: raw_string(&description) })
    }

    /// An expression for the `Kernel`, given one for each entry of [`Self::assembly`].
    pub fn kernel(&self, assembly: &[TokenStream]) -> TokenStream {
        let description = &self.description;
        quote!(::kernel_dsl::Kernel::from_expansion(#description, &[#(#assembly),*]))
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
