//! `kernel-dsl build`.

use crate::data::DataArguments;
use crate::source::SourceArguments;
use clap::builder::PossibleValuesParser;
use kernel_dsl::{Compiled, Problem};
use kernel_dsl_compiler::ir_passes;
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
    /// Print the IR after this pass in place of the assembly
    #[arg(long, value_name = "PASS", value_parser = PossibleValuesParser::new(ir_passes()))]
    dump_after: Option<String>,
}

pub fn run(arguments: Arguments) -> crate::Result<ExitCode> {
    for source in arguments.source.read_each()? {
        let target = source.targets[0];
        // The IR is most wanted of a kernel that is refused.
        if let (Some(pass), []) = (&arguments.dump_after, &arguments.size[..]) {
            write!(stdout(), "{}", source.dump_after(target, pass)?)?;
            continue;
        }
        let kernel = source.compile()?;
        let show = |member: &Compiled| {
            match &arguments.dump_after {
                Some(pass) => {
                    write!(stdout(), "{}", kernel.source_of(member).dump_after(target, pass)?)?
                }
                None => write!(stdout(), "{}", member.asm)?,
            }
            eprintln!("{}\n{}", kernel.source_of(member).attribute(), member.report);
            crate::Result::Ok(())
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
