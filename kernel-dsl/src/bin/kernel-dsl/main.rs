//! The `kernel-dsl` program.

mod build;
mod check;
mod data;
mod dma;
mod export;
mod import;
mod layout;
mod model;
mod report;
mod run;
mod source;
mod subject;
mod tune;

use clap::Parser;
use std::io;
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Compiles, runs, checks and times AMDGPU matrix kernels.
#[derive(Parser)]
#[command(name = "kernel-dsl", version)]
enum Command {
    Build(build::Arguments),
    Check(check::Arguments),
    Run(run::Arguments),
    Model(model::Arguments),
    Report(report::Arguments),
    Tune(tune::Arguments),
    Export(export::Arguments),
    Import(import::Arguments),
    Layout(layout::Arguments),
    Dma(dma::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Build(arguments) => build::run(arguments),
        Command::Check(arguments) => check::run(arguments),
        Command::Model(arguments) => model::run(arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Tune(arguments) => tune::run(arguments),
        Command::Export(arguments) => export::run(arguments),
        Command::Import(arguments) => import::run(arguments),
        Command::Layout(arguments) => layout::run(arguments),
        Command::Dma(arguments) => dma::run(arguments),
        Command::Run(arguments) => run::run(arguments),
    };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` may stop listening; that needs no message.
        if error
            .downcast_ref::<io::Error>()
            .is_none_or(|cause| cause.kind() != io::ErrorKind::BrokenPipe)
        {
            eprintln!("error: {error}");
        }
        ExitCode::from(2)
    })
}
