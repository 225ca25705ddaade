//! The arguments that pick a kernel out of a Rust file.

use kernel_dsl::{Result, Source, Target};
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
    /// The function, if the file has several
    #[arg(long, value_name = "NAME")]
    pub kernel: Option<String>,
    /// The chips, in place of those in the attribute
    #[arg(long, value_delimiter = ',', value_parser = target)]
    pub target: Vec<Target>,
    /// Options that replace those in the attribute, such as 'tile(M = 128), lds_buffers = 2'
    #[arg(long, value_name = "OPTIONS")]
    set: Vec<String>,
    /// Drop the attribute's options, other than `precision` and the tiles that bound an extent
    #[arg(long)]
    fresh: bool,
}

pub fn target(name: &str) -> Result<Target, String> {
    let known = || Target::ALL.iter().map(|target| target.name()).collect::<Vec<_>>().join(", ");
    Target::from_name(&name.trim().to_lowercase())
        .ok_or_else(|| format!("the targets are {}", known()))
}

impl SourceArguments {
    pub fn read(&self) -> Result<Source> {
        self.selection.read(&self.file)
    }
}

impl Selection {
    pub fn read(&self, file: &Path) -> Result<Source> {
        let mut source = Source::read(file, self.kernel.as_deref())?;
        if self.fresh {
            source = source.unpinned();
        }
        if !self.target.is_empty() {
            source.targets.clone_from(&self.target);
        }
        self.set.iter().try_fold(source, |source, options| source.with(options))
    }
}
