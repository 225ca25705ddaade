//! `kernel-dsl build`.

use crate::data::DataArguments;
use crate::source::SourceArguments;
use kernel_dsl::{Compiled, Problem};
use std::io::{Write, stdout};
use std::process::ExitCode;

/// Compile a kernel from a Rust file: assembly to standard output, the report to standard error
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: SourceArguments,
    /// Print the member for a launch of this size, such as M=16,N=4096,K=4096, and model it; may be repeated
    #[arg(long)]
    size: Vec<Problem>,
    #[command(flatten)]
    data: DataArguments,
}

pub fn run(arguments: Arguments) -> crate::Result<ExitCode> {
    for source in arguments.source.read_each()? {
        let (kernel, target) = (source.compile()?, source.targets[0]);
        let show = |member: &Compiled| {
            write!(stdout(), "{}", member.asm)?;
            eprintln!("{}\n{}", kernel.source_of(member).attribute(), member.report);
            std::io::Result::Ok(())
        };
        if arguments.size.is_empty() {
            let members = kernel.members(target)?;
            show(members[0])?;
            for (index, member) in members.iter().enumerate().skip(1) {
                eprintln!("member {index}: {}", kernel.source_of(member).options());
            }
        }
        let mut shown = Vec::new();
        for problem in &arguments.size {
            let member = kernel.member(target, problem)?;
            if !shown.contains(&member) {
                show(member)?;
                shown.push(member);
            }
            eprintln!("{problem}\n{}", kernel.model(target, &arguments.data.fill(problem)?)?);
        }
    }
    Ok(ExitCode::SUCCESS)
}
