//! A block's dependences with their latencies, the edges that keep a plan, and priorities.

use crate::machine::dependence::{Edge, Reason, predecessors};
use crate::machine::{Block, PHYSICAL, Unit};
use crate::synchronise::hazards;
use crate::target::{Chip, Costs};

/// In a steady loop, nothing falls more than this many products behind its time.
const MAX_LAG: usize = 6;

pub(super) struct Graph {
    /// For each instruction, those that follow it and by how many cycles at least.
    pub successors: Vec<Vec<(u32, u32)>>,
    pub pred_counts: Vec<u32>,
    /// Lower goes first.
    pub priorities: Vec<i32>,
    pub loads: Vec<Loads>,
}

impl Graph {
    pub fn new(chip: &Chip, block: &Block, ends_on_product: bool) -> Self {
        let insts = &block.insts;
        let mut preds = predecessors(insts, PHYSICAL as usize);
        let loads = loads(block);
        keep_order(block, &loads, ends_on_product, &mut preds);
        let mut successors = vec![Vec::new(); insts.len()];
        for (node, edges) in preds.iter().enumerate() {
            for edge in edges {
                let first = &insts[edge.from as usize];
                let latency = match (edge.reason, first.unit()) {
                    // A steady loop's loads were timed by the pipeline, across trips.
                    (Reason::Data, Unit::Load) if !block.is_pipelined() => Costs::MEMORY_LATENCY,
                    (Reason::Data, Unit::LdsRead) => Costs::LDS_LATENCY,
                    (Reason::Data, Unit::ScalarLoad) => Costs::SCALAR_LATENCY,
                    (Reason::Order, unit)
                        if unit.is_dma()
                            && insts[node].unit() == Unit::Sync
                            && !block.is_pipelined() =>
                    {
                        Costs::MEMORY_LATENCY
                    }
                    (Reason::Order, _) => 0,
                    _ => (hazards::gap(chip, first, &insts[node]) + 1) * chip.costs.issue,
                };
                successors[edge.from as usize].push((node as u32, latency));
            }
        }
        let mut priorities: Vec<i32> = insts.iter().map(|inst| inst.time).collect();
        if !block.is_pipelined() {
            for node in (0..insts.len()).rev() {
                // Loads that the block does not use itself are still on the way to something.
                let mut height = if insts[node].unit() == Unit::Load || insts[node].unit().is_dma()
                {
                    Costs::MEMORY_LATENCY as i32
                } else {
                    0
                };
                for &(next, latency) in &successors[node] {
                    height = height
                        .max(latency.max(chip.costs.issue) as i32 - priorities[next as usize]);
                }
                priorities[node] = -height;
            }
        }
        Self {
            successors,
            pred_counts: preds.iter().map(|edges| edges.len() as u32).collect(),
            priorities,
            loads,
        }
    }
}

/// Adds the edges that are not dependences but plans.
fn keep_order(block: &Block, loads: &[Loads], ends_on_product: bool, preds: &mut [Vec<Edge>]) {
    let (mut last_lds, mut last_memory, mut last_pinned) = (None, None, None);
    let mut products: Vec<usize> = Vec::new();
    let total = block.insts.iter().filter(|inst| inst.unit() == Unit::Matrix).count();
    // Where arithmetic fills most gaps, letting products run ahead would only pile it up at the end.
    let lag = if block.is_pipelined() && block.is_arithmetic_heavy() { 0 } else { MAX_LAG };
    for (node, inst) in block.insts.iter().enumerate() {
        let unit = inst.unit();
        let mut after = |from: Option<usize>| {
            preds[node].extend(from.map(|from| Edge { from: from as u32, reason: Reason::Order }))
        };
        // Counters retire in order, so an early access would make older results wait for it.
        if unit.is_lds() {
            after(last_lds.replace(node));
        } else if unit.is_vector_memory() {
            after(last_memory.replace(node));
        }
        if inst.pinned {
            after(last_pinned.replace(node));
        }
        if block.is_pipelined()
            && (loads[node].reads_one
                || unit.is_lds()
                || unit.is_vector_memory()
                || matches!(unit, Unit::Sync | Unit::Matrix))
        {
            // What would have shared the last gap with the branch may start a little earlier.
            let early = if ends_on_product && products.len() + 2 >= total && unit != Unit::Matrix {
                2
            } else {
                1
            };
            after(products.len().checked_sub(early).map(|index| products[index]));
        }
        if block.is_pipelined() && unit == Unit::Matrix {
            products.push(node);
            if let Some(lagging) = products.len().checked_sub(lag + 1) {
                let from = lagging.checked_sub(1).map_or(0, |before| products[before] + 1);
                let until = if ends_on_product && products.len() == total {
                    node
                } else {
                    products[lagging]
                };
                (from..until).for_each(|overdue| after(Some(overdue)));
            }
        }
    }
}

/// How an instruction of a steady loop depends on loads, which may be those of the trip before.
#[derive(Clone, Copy, Default)]
pub(super) struct Loads {
    reads_one: bool,
    /// It is the first to need one, or is a barrier.
    pub needs_wait: bool,
}

fn loads(block: &Block) -> Vec<Loads> {
    let mut all = vec![Loads::default(); block.insts.len()];
    if !block.is_pipelined() {
        return all;
    }
    // For each slot the load that wrote it; for each kind of load, the latest known to be done.
    let (mut loaded, mut done, mut issued) = (vec![(0, 0); PHYSICAL as usize], [0; 2], 0);
    for _ in 0..2 {
        for (inst, own) in block.insts.iter().zip(&mut all) {
            *own = Loads { reads_one: false, needs_wait: inst.unit() == Unit::Sync };
            for reg in inst.reads() {
                let (kind, number) = loaded[reg.first as usize];
                own.reads_one |= number > 0;
                own.needs_wait |= number > done[kind];
                done[kind] = done[kind].max(number);
            }
            issued += 1;
            let is_load = matches!(inst.unit(), Unit::Load | Unit::LdsRead);
            for reg in inst.writes() {
                loaded[reg.slots()].fill((
                    usize::from(inst.unit() == Unit::Load),
                    if is_load { issued } else { 0 },
                ));
            }
        }
    }
    all
}
