//! Data that one workgroup hands to another through memory, as split-K kernels do.
//!
//! A workgroup signals with an integer atomic. Each earlier store must have reached memory that all
//! workgroups share by then, or it becomes a suspect, and a load of it by another workgroup is a
//! finding. The rules are those of LLVM's memory model for a release at agent scope: the store must
//! have been waited for, and on chips with an L2 for each chiplet, written through or written back.

use super::Report;
use super::waits::{Counts, Ticket};
use crate::exec::{Lanes, for_lanes};
use crate::isa::Op;
use crate::program::{Class, Instruction};
use crate::{Arch, FindingKind, Level, Program};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

/// The most stores that are remembered, by a workgroup and as suspects.
const MAX_STORES: usize = 4096;

/// A store or a write-back, and when it was issued.
#[derive(Clone, Copy)]
pub(super) struct Issued {
    pub wave: usize,
    pub pc: u32,
    pub ticket: Ticket,
    /// How many barriers had opened, and how many stores the workgroup had made.
    pub phase: u64,
    pub stores: u64,
}

struct Store {
    issued: Issued,
    lanes: Lanes,
    bounds: Range<u64>,
}

struct Suspect {
    store: Arc<Store>,
    workgroup: [u32; 3],
    signal_line: u32,
    lack: &'static str,
}

/// The suspects of a launch. A sound kernel has none for long.
#[derive(Default)]
pub(crate) struct Suspects(RwLock<VecDeque<Suspect>>);

pub(super) struct Handover<'a> {
    program: &'a Program,
    suspects: &'a Suspects,
    /// The workgroup's stores that no signal has published yet, and its write-backs since the first of them.
    stores: VecDeque<Arc<Store>>,
    write_backs: Vec<Issued>,
    pub store_count: u64,
}

pub(super) fn is_signal(instruction: &Instruction) -> bool {
    matches!(&instruction.op, Op::Atomic(atomic) if atomic.op.is_integer && !atomic.address.is_lds())
}

fn spans(lanes: &Lanes) -> Vec<Range<u64>> {
    let mut spans = Vec::new();
    for_lanes!(lane in lanes.active => { spans.push(lanes.addresses[lane]..lanes.addresses[lane].saturating_add(lanes.lengths[lane].into())) });
    spans
}

fn bounds(spans: &[Range<u64>]) -> Range<u64> {
    spans.iter().map(|span| span.start).min().unwrap_or(0)
        ..spans.iter().map(|span| span.end).max().unwrap_or(0)
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl<'a> Handover<'a> {
    /// Nothing, for a kernel that never signals.
    pub fn new(program: &'a Program, suspects: &'a Suspects) -> Option<Self> {
        program.instructions.iter().any(is_signal).then(|| Self {
            program,
            suspects,
            stores: VecDeque::new(),
            write_backs: Vec::new(),
            store_count: 0,
        })
    }

    pub fn start(&mut self) {
        self.stores.clear();
        self.write_backs.clear();
    }

    pub fn store(&mut self, issued: Issued, lanes: &Lanes) {
        if self.stores.len() == MAX_STORES {
            self.stores.pop_front();
        }
        self.store_count += 1;
        self.stores.push_back(Arc::new(Store {
            issued,
            lanes: lanes.clone(),
            bounds: bounds(&spans(lanes)),
        }));
    }

    pub fn write_back(&mut self, issued: Issued) {
        self.write_backs.retain(|earlier| {
            (earlier.wave, earlier.stores, earlier.phase)
                != (issued.wave, issued.stores, issued.phase)
        });
        self.write_backs.extend((!self.stores.is_empty()).then_some(issued));
    }

    /// `known(wave)` is what that wave has completed, as far as the signalling one can tell.
    pub fn signal<'c>(
        &mut self,
        workgroup: [u32; 3],
        pc: u32,
        phase: u64,
        known: impl Fn(usize) -> &'c Counts,
    ) {
        let arch = self.program.arch;
        let is_complete = |issued: &Issued| issued.ticket.is_within(known(issued.wave));
        let lack = |store: &Issued| {
            // One CU's accesses stay in order, so a write-back covers the stores of other waves before a barrier.
            let covers = |back: &&Issued| {
                if back.wave == store.wave {
                    back.stores > store.stores
                } else {
                    back.phase > store.phase
                }
            };
            let needs_write_back = matches!(arch, Arch::Gfx942 | Arch::Gfx950)
                && !self.program.instructions[store.pc as usize].writes_through;
            match self.write_backs.iter().filter(covers).map(is_complete).max() {
                Some(true) => None,
                None if needs_write_back => {
                    Some("has neither `sc1` nor a `buffer_wbl2` to take it out of its chiplet's L2")
                }
                _ if !needs_write_back
                    && (is_complete(store) || arch == Arch::Gfx90a && store.phase < phase) =>
                {
                    None
                }
                _ => Some("has not been waited for"),
            }
        };
        let mut suspects = self.suspects.0.write().unwrap_or_else(PoisonError::into_inner);
        suspects.retain(|suspect| suspect.workgroup != workgroup);
        let signal_line = self.program.instructions[pc as usize].line;
        self.stores.retain(|store| {
            lack(&store.issued)
                .map(|lack| {
                    suspects.push_back(Suspect {
                        store: store.clone(),
                        workgroup,
                        signal_line,
                        lack,
                    })
                })
                .is_some()
        });
        let excess = suspects.len().saturating_sub(MAX_STORES);
        suspects.drain(..excess);
        if self.stores.is_empty() {
            self.write_backs.clear();
        }
    }

    pub fn load(&self, pc: u32, lanes: &Lanes, report: &mut Report) {
        let suspects = self.suspects.0.read().unwrap_or_else(PoisonError::into_inner);
        if suspects.is_empty() {
            return;
        }
        let loaded = spans(lanes);
        let reach = bounds(&loaded);
        for Suspect { store, workgroup, signal_line, lack } in
            suspects.iter().filter(|suspect| overlap(&suspect.store.bounds, &reach))
        {
            let (kind, cause) = (FindingKind::MissingWait, Some(store.issued.pc));
            if *workgroup != report.workgroup
                && report.has_room(Level::Error, kind, store.issued.pc)
                && spans(&store.lanes)
                    .iter()
                    .any(|stored| loaded.iter().any(|span| overlap(span, stored)))
            {
                report.add(kind, cause, pc, || format!("the wave reads what workgroup {workgroup:?} stored, but at its atomic on line {signal_line} that store {lack}"));
            }
        }
    }
}

pub(super) fn is_write_back(instruction: &Instruction) -> bool {
    instruction.class == Class::Cache && instruction.mnemonic == "buffer_wbl2"
}
