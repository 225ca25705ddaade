//! A checked kernel, ready to compile.

use crate::Instance;
use kernel_dsl_compiler::{
    Blame, Compiled, Error, Family, OptionName, Options, Target, compile, ir, try_compile,
};
use serde::{Deserialize, Serialize};

/// What a `#[gemm_kernel]` function says, for one of its instances.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// The function, in an IR that changes from release to release.
    #[doc(hidden)]
    pub kernel: ir::Kernel,
    /// The options that its author gave. Their stable form is the attribute's text.
    #[doc(hidden)]
    pub options: Options,
    /// The chips to compile it for; at least one.
    pub targets: Vec<Target>,
    /// The values of the generic parameters that `instances(..)` lists, if it is given.
    pub instance: Instance,
}

#[doc(hidden)]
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
                Error { blame: Blame::Option(OptionName::Target), message }
            }
        };
        if self.targets.len() > 1 && !error.message.contains(target.name()) {
            error.message = format!("on {target}, {}", error.message);
        }
        Err(error)
    }
}
