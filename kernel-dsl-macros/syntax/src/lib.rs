//! The front end of kernel-dsl: Rust syntax in, typed IR out.
//!
//! The `#[gemm_kernel]` macro calls [`KernelFunction::lower`] while a crate builds. [`parse_source`] does the same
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
mod definition;
mod family;
mod instances;
mod lower;
mod module;
mod names;
mod place;
mod scan;
mod schedule;
mod source;
mod tokens;
mod unused;

pub use definition::Definition;
pub use instances::{GenericValue, Instance};
pub use lower::{HostElement, HostParameter};
pub use module::{Module, host_items, is_kernel_attribute, kernel_attribute};
pub use place::Places;
pub use source::{SourceError, SourceKernel, find_kernels, parse_options, parse_source};
pub use tokens::parse_tokens;
pub use unused::{Unused, uncalled_helpers, unused_names};

use kernel_dsl_compiler::Blame;
use kernel_dsl_compiler::OptionName;
use place::fail;
use proc_macro2::{Span, TokenStream};
use syn::visit::Visit;
use tokens::check_depth;

/// A `#[gemm_kernel]` function, as it was written.
pub struct KernelFunction<'a> {
    /// The function.
    pub item: &'a syn::ItemFn,
    /// The arguments of its attribute.
    pub arguments: TokenStream,
    /// What to underline for mistakes that no one argument makes.
    pub attribute: Span,
    /// The items that it can use.
    pub module: &'a Module<'a>,
    /// The name of its file.
    pub file: &'a str,
}

impl KernelFunction<'_> {
    /// Checks and lowers each instance, and stops at the first mistake. An instance's targets are
    /// those that have its types.
    pub fn lower(&self) -> syn::Result<Vec<(Definition, Places)>> {
        let Self { item, attribute, module, file, .. } = *self;
        module::refuse_cfg(|finder| {
            finder.visit_signature(&item.sig);
            finder.visit_block(&item.block);
        })?;
        let split = instances::split(self.arguments.clone(), &item.sig.generics, module)?;
        let (mut lowered, mut listed) = (Vec::new(), Vec::new());
        for instance in split.instances {
            let mut places = Places::new(attribute, file);
            let (kernel, options, mut targets) =
                lower::kernel(item, split.options.clone(), &instance, module, &mut places)
                    .map_err(|error| instance.annotate(error))?;
            if targets.is_empty() {
                return fail(
                    attribute,
                    "a kernel needs a target, as in `#[gemm_kernel(target = gfx942)]`",
                );
            }
            listed.clone_from(&targets);
            targets.retain(|&target| instance.suits(target));
            lowered.push((Definition { kernel, options, targets, instance }, places));
        }
        let is_built = |target: &&_| lowered.iter().any(|(own, _)| own.targets.contains(target));
        if let Some(target) = listed.iter().find(|target| !is_built(target)) {
            let message = format!("every instance has a type that {target} lacks");
            return Err(lowered[0].1.error(Blame::Option(OptionName::Target), message));
        }
        Ok(lowered)
    }

    /// Its instances, which may be sound even if the rest of it is not.
    pub fn instances(&self) -> syn::Result<Vec<Instance>> {
        let generics = &self.item.sig.generics;
        instances::split(self.arguments.clone(), generics, self.module).map(|split| split.instances)
    }

    /// The parameters of its `launch`, which may be sound even if its body is not.
    pub fn host_parameters(&self) -> syn::Result<Vec<HostParameter>> {
        lower::host_parameters(&self.item.sig, &self.instances()?[0], self.module)
    }
}
