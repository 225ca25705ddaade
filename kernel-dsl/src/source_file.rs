//! Kernels from Rust text, at run time.

use crate::error::invalid;
use crate::kernel::{listed, read_text};
use crate::{Result, Source, Target};
use std::path::Path;

/// Every instance of one kernel. A kernel without `instances(..)` has one.
///
/// ```
/// use kernel_dsl::{Instances, Target};
///
/// let instances = Instances::parse(
///     "#[gemm_kernel(target = [gfx942, gfx950], instances(F8 = [f8e4m3fnuz, f8e4m3]))]
///      fn narrow<F8, N>(x: &Tensor<f32, (N,)>, y: &mut Tensor<F8, (N,)>) {
///          y.store(x.load().cast::<F8>());
///      }",
/// )?;
/// assert_eq!(instances.first_for(Target::Gfx950)?.instance.to_string(), "F8=f8e4m3");
/// assert_eq!(instances.with("F8=f8e4m3fnuz")?.first().targets, [Target::Gfx942]);
/// # Ok::<(), kernel_dsl::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Instances(Vec<Source>);

impl Source {
    /// The largest file that [`Source::read`] takes.
    pub const MAX_FILE_BYTES: u64 = 16 << 20;

    /// The only `#[gemm_kernel]` function in some Rust text; of its [`Instances`], the first.
    pub fn parse(text: &str) -> Result<Self> {
        Instances::parse(text).map(|instances| instances.first())
    }

    /// The kernel with this name in a Rust file, or the only one there; of its [`Instances`], the
    /// first. Macros are not expanded.
    pub fn read(path: impl AsRef<Path>, name: Option<&str>) -> Result<Self> {
        Instances::read(path, name).map(|instances| instances.first())
    }
}

impl Instances {
    /// Those of the only `#[gemm_kernel]` function in some Rust text.
    pub fn parse(text: &str) -> Result<Self> {
        Self::find(text, "source", None)
    }

    /// Those of the kernel with this name, such as `append` or `serving::append`, in a Rust file,
    /// or of the only one there. No other function in the file is checked.
    pub fn read(path: impl AsRef<Path>, name: Option<&str>) -> Result<Self> {
        let path = path.as_ref();
        Self::find(&read_text(path, Source::MAX_FILE_BYTES)?, &path.to_string_lossy(), name)
    }

    fn find(text: &str, file: &str, name: Option<&str>) -> Result<Self> {
        let mut found = kernel_dsl_syntax::find_kernels(text, file)?;
        if found.is_empty() {
            return invalid(format!("{file} has no `#[gemm_kernel]` function outside macros"));
        }
        let names = listed(found.iter().map(|kernel| kernel.path()));
        if let Some(name) = name {
            let is_exact = found.iter().any(|kernel| kernel.path() == name);
            found.retain(
                |kernel| if is_exact { kernel.path() == name } else { kernel.is_named(name) },
            );
        }
        match (&found[..], name) {
            ([only], _) => Ok(Self(only.parse()?.into_iter().map(Source).collect())),
            ([], Some(name)) => invalid(format!("{file} has no kernel `{name}`; it has {names}")),
            _ => invalid(format!("{file} has several kernels, so name one: {names}")),
        }
    }

    /// Each instance, with those of the attribute's targets that have its types.
    pub fn all(&self) -> &[Source] {
        &self.0
    }

    /// Those in which parameters have the given values, as in `T=f16,CAUSAL=true`.
    pub fn with(&self, values: &str) -> Result<Self> {
        let (kernel, mut kept) = (&self.0[0].kernel.name, self.0.clone());
        for pair in values.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            if self.0[0].instance.0.is_empty() {
                return invalid(format!(
                    "`{kernel}` has no `instances(..)`, so `{pair}` chooses nothing"
                ));
            }
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let matches = |(own, given): &(String, crate::GenericValue)| {
                own.eq_ignore_ascii_case(name.trim())
                    && given.to_string().eq_ignore_ascii_case(value.trim())
            };
            kept.retain(|source| source.instance.0.iter().any(matches));
            if kept.is_empty() {
                return invalid(format!(
                    "`{kernel}` has no instance with `{}`; it has {}",
                    values.trim(),
                    self.listed()
                ));
            }
        }
        Ok(Self(kept))
    }

    /// The first that one of the attribute's targets has.
    pub fn first(&self) -> Source {
        self.0.iter().find(|source| !source.targets.is_empty()).unwrap_or(&self.0[0]).clone()
    }

    /// The first whose types a target has, for just that target.
    pub fn first_for(&self, target: Target) -> Result<Source> {
        match self.0.iter().find(|source| source.instance.suits(target)) {
            Some(source) => Ok(source.on(target)),
            None => invalid(format!(
                "{target} lacks a type of `{}` with {}",
                self.0[0].kernel.name,
                self.listed()
            )),
        }
    }

    /// The targets that one of them is for, in the attribute's order.
    pub fn targets(&self) -> Vec<Target> {
        let mut targets: Vec<Target> = Vec::new();
        for &target in self.0.iter().flat_map(|source| &source.targets) {
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
        targets
    }

    fn listed(&self) -> String {
        self.0.iter().map(|source| source.instance.to_string()).collect::<Vec<_>>().join(" or ")
    }
}
