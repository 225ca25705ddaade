//! Checks finished machine code against the code that went into register allocation.
//!
//! No check shares logic with the pass whose work it checks: they share only the instructions'
//! declarations of what they read and write. Each holds on every path through the blocks, whether
//! or not a launch can take it.

mod counters;
mod lds;
mod operands;
mod registers;
#[cfg(test)]
mod tests;
mod waits;

use crate::allocate::Usage;
use crate::error::{Blame, Error, Result};
use crate::machine::{Function, Inst};
use crate::target::Chip;
pub(crate) use registers::Dataflow;

/// What is wrong with an instruction.
struct Fault<'f> {
    inst: &'f Inst,
    /// Continues a sentence whose subject is the instruction.
    problem: String,
}

type Checked<'f, T = ()> = std::result::Result<T, Fault<'f>>;

fn fault<T>(inst: &Inst, problem: impl Into<String>) -> Checked<'_, T> {
    Err(Fault { inst, problem: problem.into() })
}

/// `intended` was recorded from the same function, just before register allocation.
pub(crate) fn verify(
    chip: &Chip,
    intended: &Dataflow,
    function: &Function,
    usage: Usage,
) -> Result<()> {
    let successors = function.successors();
    let checked = registers::check(intended, function, &successors)
        .and_then(|()| operands::check(chip, function, usage))
        .and_then(|()| waits::check(chip, function, &successors))
        .and_then(|()| lds::check(chip, function, &successors));
    checked.map_err(|Fault { inst, problem }| Error {
        blame: Blame::Compiler,
        message: format!(
            "internal error in kernel-dsl, please report it: `{}` for line {} {problem}",
            inst.op.name(chip.encoding),
            inst.line.own
        ),
    })
}

fn predecessors(successors: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut predecessors = vec![Vec::new(); successors.len()];
    for (block, next) in successors.iter().enumerate() {
        next.iter().for_each(|&next| predecessors[next].push(block));
    }
    predecessors
}
