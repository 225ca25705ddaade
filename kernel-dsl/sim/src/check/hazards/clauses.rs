//! Runs of memory instructions on CDNA. With XNACK on, a fault replays the whole run, so none of it
//! may overwrite a register that an earlier part of it reads.

use super::is_vector_memory;
use crate::check::Report;
use crate::program::{Class, Instruction};
use crate::{FindingKind, Level, Program};

pub(super) fn check(program: &Program, executed: &[u32], report: &mut Report) {
    let level = match (program.arch.is_cdna(), program.xnack) {
        (false, _) | (_, Some(false)) => return,
        (_, Some(true)) => Level::Error,
        (_, None) => Level::Note,
    };
    let at = |pc: u32| &program.instructions[pc as usize];
    let unit = |each: &Instruction| (each.class == Class::ScalarLoad, is_vector_memory(each));
    let same_clause =
        |&a: &u32, &b: &u32| unit(at(a)) == unit(at(b)) && unit(at(a)) != (false, false);
    for clause in executed.chunk_by(same_clause).filter(|clause| clause.len() > 1) {
        for (index, &writer) in clause.iter().enumerate().skip(1) {
            let overwritten = |&reader: &u32| {
                let mut sources = at(reader).address_reads.iter();
                let source =
                    sources.find(|source| at(writer).writes.iter().any(|w| w.overlaps(**source)));
                Some((reader, *source?))
            };
            if let Some((reader, source)) = clause[..index].iter().find_map(overwritten) {
                report.add_at(level, FindingKind::Hazard, Some(reader), writer, || {
                    format!("{source} is overwritten in a run of memory instructions that XNACK would replay from it")
                });
            }
        }
    }
}
