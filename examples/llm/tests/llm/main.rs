//! The program, on tiny seeded checkpoints. Nothing here reaches the Hub.

mod logits;
mod refusals;
mod tiny;

use std::path::Path;
use std::process::Command;

fn llm(checkpoint: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llm"));
    command.arg("--model").arg(checkpoint);
    command
}
