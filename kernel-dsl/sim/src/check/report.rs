//! Collects findings, once for each kind and cause: a load that lacks its wait is one finding, however many use it.

use crate::{Finding, FindingKind, Level, Program, SourceLine};
use std::collections::BTreeMap;

/// More faults of one kind than this have a few causes behind them.
const MAX_OF_A_KIND: usize = 25;

pub(crate) struct Report<'a> {
    pub program: &'a Program,
    /// Who is running.
    pub workgroup: [u32; 3],
    pub wave: usize,
    found: BTreeMap<(Level, u32, FindingKind), Finding>,
    counts: BTreeMap<(Level, FindingKind), usize>,
}

impl<'a> Report<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self {
            program,
            workgroup: [0; 3],
            wave: 0,
            found: BTreeMap::new(),
            counts: BTreeMap::new(),
        }
    }

    /// Whether such a finding would be recorded.
    pub fn has_room(&self, level: Level, kind: FindingKind, cause: u32) -> bool {
        let has_room = self.counts.get(&(level, kind)).is_none_or(|&count| count < MAX_OF_A_KIND);
        has_room && !self.found.contains_key(&(level, cause, kind))
    }

    /// Records an error of the instruction at `pc`, and of an earlier one that caused it.
    pub fn add(
        &mut self,
        kind: FindingKind,
        cause: Option<u32>,
        pc: u32,
        message: impl FnOnce() -> String,
    ) {
        self.add_at(Level::Error, kind, cause, pc, message);
    }

    #[cold]
    pub fn add_at(
        &mut self,
        level: Level,
        kind: FindingKind,
        cause: Option<u32>,
        pc: u32,
        message: impl FnOnce() -> String,
    ) {
        if self.has_room(level, kind, cause.unwrap_or(pc)) {
            *self.counts.entry((level, kind)).or_default() += 1;
            let involved = cause
                .filter(|&cause| cause != pc)
                .into_iter()
                .chain([pc])
                .filter_map(|pc| self.program.instructions.get(pc as usize));
            let lines = involved
                .map(|instruction| SourceLine {
                    line: instruction.line,
                    text: instruction.text.clone(),
                })
                .collect();
            self.found.insert(
                (level, cause.unwrap_or(pc), kind),
                Finding {
                    kind,
                    level,
                    message: message(),
                    lines,
                    workgroup: self.workgroup,
                    wave: self.wave as u32,
                },
            );
        }
    }

    /// Takes another report's findings. Of two alike, the earlier workgroup's stays, whichever thread ran it.
    pub fn absorb(&mut self, other: &mut Self) {
        let order =
            |finding: &Finding| (finding.workgroup[2], finding.workgroup[1], finding.workgroup[0]);
        for (key, finding) in std::mem::take(&mut other.found) {
            if self.found.get(&key).is_none_or(|known| order(&finding) < order(known)) {
                self.found.insert(key, finding);
            }
        }
    }

    pub fn into_findings(self) -> Vec<Finding> {
        let mut counts = BTreeMap::new();
        let is_listed = |finding: &Finding| {
            *counts
                .entry((finding.level, finding.kind))
                .and_modify(|count| *count += 1)
                .or_insert(1)
                <= MAX_OF_A_KIND
        };
        self.found.into_values().filter(is_listed).collect()
    }
}
