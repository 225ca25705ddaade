//! The front end of kernel-dsl: Rust syntax in, typed IR out.
//!
//! The `#[gemm_kernel]` macro calls [`parse`] while a crate builds. [`parse_source`] does the same
//! for text at run time.
//!
//! ```
//! let source = "
//!     #[gemm_kernel(target = gfx942)]
//!     fn double<N>(x: &Tensor<f32, (N,)>, y: &mut Tensor<f32, (N,)>) {
//!         y.store(x.load() * 2.0);
//!     }";
//! let kernels = kernel_dsl_syntax::parse_source(source, "double.rs")?;
//! assert_eq!(kernels[0].kernel.name, "double");
//! # Ok::<(), kernel_dsl_syntax::SourceError>(())
//! ```

mod attribute;
mod body;
mod family;
mod names;
mod place;
mod roles;
mod schedule;
mod signature;
mod source;

pub use place::Places;
pub use source::{SourceError, parse_options, parse_source};

use kernel_dsl_compiler::{
    Blame, Compiled, Error, Family, Options, Target, compile, ir, try_compile,
};
use place::{Place, fail};
use proc_macro2::{Span, TokenStream, TokenTree};
use serde::{Deserialize, Serialize};

/// What a `#[gemm_kernel]` function says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// The function.
    pub kernel: ir::Kernel,
    /// The options that its author gave.
    pub options: Options,
    /// The chips to compile it for; at least one.
    pub targets: Vec<Target>,
}

impl Definition {
    /// Compiles the kernel for each of its targets. With several, an error names the one at fault.
    pub fn compile(&self) -> Result<Vec<Family>, Error> {
        self.targets.iter().map(|&target| self.compile_for(target, compile)).collect()
    }

    /// The same, but quicker to refuse, as it does not search for a nearby value that works.
    pub fn try_compile(&self) -> Result<Vec<Family>, Error> {
        self.targets.iter().map(|&target| self.compile_for(target, try_compile)).collect()
    }

    fn compile_for(
        &self,
        target: Target,
        back_end: fn(&ir::Kernel, &Options, Target) -> Result<Compiled, Error>,
    ) -> Result<Family, Error> {
        let mut error = match std::panic::catch_unwind(|| {
            Family::compile(&self.kernel, &self.options, target, back_end)
        }) {
            Ok(Ok(family)) => return Ok(family),
            Ok(Err(error)) => error,
            Err(panic) => {
                let cause = panic.downcast_ref::<String>().map(String::as_str);
                let cause = cause.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
                let message = format!("internal error in kernel-dsl, please report it: {cause}");
                Error { blame: Blame::Option("target"), message }
            }
        };
        if self.targets.len() > 1 && !error.message.contains(target.name()) {
            error.message = format!("on {target}, {}", error.message);
        }
        Err(error)
    }
}

/// Checks a function and the arguments of its attribute, and stops at the first mistake.
///
/// `attribute` is underlined for mistakes that no one argument makes.
pub fn parse(
    arguments: TokenStream,
    attribute: Span,
    function: &syn::ItemFn,
) -> syn::Result<(Definition, Places)> {
    let mut places = Places::new(attribute);
    let mut kernel = signature::parse(&function.sig, &mut places)?;
    let (options, targets) = attribute::parse(arguments, &kernel, &mut places)?;
    if targets.is_empty() {
        return fail(attribute, "a kernel needs a target, as in `#[gemm_kernel(target = gfx942)]`");
    }
    roles::assign(&mut kernel, &options, &function.block);
    body::lower(&mut kernel, &function.block, &mut places)?;
    let kernel = kernel_dsl_compiler::resolve(&kernel, &options)
        .map_err(|error| places.error(error.blame, error.message))?;
    Ok((Definition { kernel, options, targets }, places))
}

/// A kernel's parameters, which may be sound even if its attribute or its body is not.
pub fn parameters(signature: &syn::Signature) -> syn::Result<Vec<ir::Param>> {
    signature::parse(signature, &mut Places::new(Span::call_site())).map(|kernel| kernel.params)
}

/// Refuses tokens that nest so deeply that parsing them could overflow the stack.
pub fn check_depth(tokens: TokenStream) -> syn::Result<()> {
    /// Each operator in a chain is a level of the syntax tree. A bracket takes more stack.
    const LEVELS: usize = 200;
    const LEVELS_PER_BRACKET: usize = 6;

    let mut pending = vec![(tokens, 0)];
    while let Some((tokens, outer)) = pending.pop() {
        let mut depth = outer;
        for token in tokens {
            match &token {
                TokenTree::Group(group) => {
                    pending.push((group.stream(), depth + LEVELS_PER_BRACKET));
                }
                TokenTree::Punct(punct) if ",;#".contains(punct.as_char()) => depth = outer,
                TokenTree::Punct(punct) if !":>".contains(punct.as_char()) => depth += 1,
                TokenTree::Ident(word) if word == "fn" => depth = outer,
                TokenTree::Ident(word) if word == "if" || word == "return" => depth += 1,
                _ => {}
            }
            if depth > LEVELS {
                let message = "this expression is too long or too deep; split it with `let`";
                return fail(Place::from(token.span()), message);
            }
        }
    }
    Ok(())
}
