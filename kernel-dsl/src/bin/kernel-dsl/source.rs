//! The arguments that pick a kernel out of a Rust file.

use kernel_dsl::{Error, Instances, Result, Source, Target};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct SourceArguments {
    /// A Rust file with a #[gemm_kernel] function
    file: PathBuf,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
pub struct Selection {
    /// The function, if the file has several, such as append or serving::append
    #[arg(long, value_name = "NAME")]
    pub kernel: Option<String>,
    /// Values from `instances(..)`, such as T=f16,CAUSAL=true; by default, the first that the target has
    #[arg(long, value_name = "NAME=VALUE")]
    instance: Vec<String>,
    /// The chips, in place of those in the attribute
    #[arg(long, value_delimiter = ',')]
    pub target: Vec<Target>,
    /// Options that replace those in the attribute, such as 'tile(M = 128), lds_buffers = 2'
    #[arg(long, value_name = "OPTIONS")]
    set: Vec<String>,
    /// Drop the attribute's options, other than those that change the result or bound an extent
    #[arg(long)]
    fresh: bool,
}

impl SourceArguments {
    pub fn read_each(&self) -> Result<Vec<Source>> {
        self.selection.read_each(&self.file)
    }
}

impl Selection {
    /// The kernel for each target, of which there is at least one.
    pub fn read_each(&self, file: &Path) -> Result<Vec<Source>> {
        let instances =
            Instances::read(file, self.kernel.as_deref())?.with(&self.instance.join(","))?;
        let mut targets =
            if self.target.is_empty() { instances.targets() } else { self.target.clone() };
        // The options can name targets too.
        let first = instances.first();
        for options in &self.set {
            let named = kernel_dsl_syntax::parse_options(options, &first.kernel)?.1;
            if !named.is_empty() {
                targets = named;
            }
        }
        if targets.is_empty() {
            return Err(Error::Invalid(
                "none of the attribute's targets has that instance's types; give --target".into(),
            ));
        }
        let on = |target| Ok(self.adjusted(instances.first_for(target)?)?.on(target));
        targets.into_iter().map(on).collect()
    }

    fn adjusted(&self, source: Source) -> Result<Source> {
        let source = if self.fresh { source.unpinned() } else { source };
        self.set.iter().try_fold(source, |source, options| source.with(options))
    }
}
