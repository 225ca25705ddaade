//! `kernel-dsl import`.

use kernel_dsl::import::Library;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

/// Print a solution from a TensileLite library-logic file as a #[gemm_kernel] function
#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file
    file: PathBuf,
    /// The solution's position in the file
    #[arg(long, default_value_t = 0, value_name = "INDEX", group = "choice")]
    solution: usize,
    /// Take the solution that the file gives for the size nearest to this
    #[arg(long, value_name = "MxNxK", value_parser = size, group = "choice")]
    nearest: Option<[u64; 3]>,
    /// Print every solution
    #[arg(long, group = "choice")]
    all: bool,
}

fn size(text: &str) -> Result<[u64; 3], &'static str> {
    let extents = text.split(['x', 'X', ',']).map(|extent| extent.trim().parse().ok());
    let extents = extents.collect::<Option<Vec<u64>>>().and_then(|all| all.try_into().ok());
    extents.ok_or("expected three extents, such as 4096x4096x1024")
}

pub fn run(arguments: Arguments) -> crate::Result<ExitCode> {
    let library = Library::read(&arguments.file)?;
    let first = arguments.nearest.map_or(Ok(arguments.solution), |size| library.nearest(size))?;
    let last = if arguments.all { library.len().saturating_sub(1) } else { first };
    let mut heading = "use kernel_dsl::prelude::*;\n";
    let mut code = ExitCode::SUCCESS;
    for index in first..=last {
        match library.import(index) {
            Ok(imported) => write!(stdout(), "{}\n{imported}", std::mem::take(&mut heading))?,
            Err(error) if first == last => return Err(error.into()),
            Err(error) => {
                eprintln!("error: solution {index}: {error}");
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}
