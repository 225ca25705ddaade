//! The list scheduler: a dependence graph and a model of one wave in, an order out.
//!
//! Matrix instructions issue whenever their pipe is free, and the rest fill the gaps. In a steady
//! loop the pipeline's times are the priorities, and extra edges keep memory traffic at its pace;
//! elsewhere the longest path to the end of the block goes first.

use crate::machine::dependence::{Edge, Reason, predecessors};
use crate::machine::{Block, Inst, PHYSICAL, Reg, Unit};
use crate::plan::Plan;
use crate::synchronise::hazards;
use crate::target::{Chip, Costs};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// In a steady loop, nothing falls more than this many products behind its time.
const MAX_LAG: usize = 6;

impl Costs {
    /// The cycles for which an instruction keeps its wave, or its wave's VALU, from issuing another.
    pub(crate) fn occupancy(&self, inst: &Inst) -> u32 {
        let masking = (inst.length() - 1) * self.issue;
        match inst.unit() {
            Unit::Copy => 0,
            // The wave resumes a turn after the last one arrives.
            Unit::Sync => 2 * self.issue,
            Unit::Trans => self.transcendental,
            Unit::LdsWrite => {
                self.lds_write(inst.stored_data().map_or(0, |data| data.width() * 4)) + masking
            }
            _ => self.issue + masking,
        }
    }
}

pub(crate) fn schedule(plan: &Plan, block: &mut Block) {
    let branch = block.insts.pop_if(|inst| inst.unit() == Unit::Branch);
    let ends_on_product =
        block.steady && plan.waves_per_simd == 1 && end_on_product(&mut block.insts);
    if block.insts.len() > 2 {
        let graph = Graph::new(plan.chip, block, ends_on_product);
        let order = Wave::new(plan.chip, block, &graph).run();
        let mut insts: Vec<Option<Inst>> = block.insts.drain(..).map(Some).collect();
        block.insts.extend(order.into_iter().filter_map(|node| insts[node].take()));
    }
    if block.steady && plan.choices.wave_count > Chip::SIMDS && block.is_arithmetic_heavy() {
        keep_waves_abreast(block);
    }
    block.insts.extend(branch);
}

/// Moves a trip's last product to its end, if nothing needs it sooner, to cover the branch.
fn end_on_product(insts: &mut [Inst]) -> bool {
    let Some(last) = insts.iter().rposition(|inst| inst.unit() == Unit::Matrix) else {
        return false;
    };
    let meet = |x: &[Reg], y: &[Reg]| x.iter().any(|x| y.iter().any(|&y| x.overlaps(y)));
    let product = &insts[last];
    let needs = |inst: &Inst| {
        meet(inst.regs(), product.writes())
            || meet(inst.writes(), product.reads())
            || inst.pinned && product.pinned
    };
    let is_free = !insts[last + 1..].iter().any(needs);
    if is_free {
        insts[last..].rotate_left(1);
    }
    is_free
}

/// Keeps the waves of one SIMD abreast. Hardware favours the oldest, which then idles at the barrier
/// while the other runs alone. So a wave's priority falls as it nears the next barrier.
fn keep_waves_abreast(block: &mut Block) {
    let count = block.insts.len();
    let barriers: Vec<usize> =
        (0..count).filter(|&index| block.insts[index].unit() == Unit::Sync).collect();
    let mut changes = Vec::new();
    for (number, &barrier) in barriers.iter().enumerate() {
        let length = barriers.get(number + 1).map_or(barriers[0] + count, |&next| next) - barrier;
        for (priority, left) in
            [(3, length), (2, length * 2 / 5), (1, length * 3 / 20), (0, length / 20)]
        {
            changes.push(((barrier + length - left.max(1)) % count + 1, priority));
        }
    }
    changes.sort_by_key(|&(place, priority)| (Reverse(place), priority));
    for (place, priority) in changes {
        block.insts.insert(place, Inst::control(format!("s_setprio {priority}")));
    }
}

struct Graph {
    /// For each instruction, those that follow it and by how many cycles at least.
    successors: Vec<Vec<(u32, u32)>>,
    pred_counts: Vec<u32>,
    /// Lower goes first.
    priorities: Vec<i32>,
    loads: Vec<Loads>,
}

impl Graph {
    fn new(chip: &Chip, block: &Block, ends_on_product: bool) -> Self {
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
                    (Reason::Data, Unit::Load) if !block.steady => Costs::MEMORY_LATENCY,
                    (Reason::Data, Unit::LdsRead) => Costs::LDS_LATENCY,
                    (Reason::Data, Unit::ScalarLoad) => Costs::SCALAR_LATENCY,
                    (Reason::Order, unit)
                        if unit.is_dma() && insts[node].unit() == Unit::Sync && !block.steady =>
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
        if !block.steady {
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
    let lag = if block.steady && block.is_arithmetic_heavy() { 0 } else { MAX_LAG };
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
        if block.steady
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
        if block.steady && unit == Unit::Matrix {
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
struct Loads {
    reads_one: bool,
    /// It is the first to need one, or is a barrier.
    needs_wait: bool,
}

fn loads(block: &Block) -> Vec<Loads> {
    let mut all = vec![Loads::default(); block.insts.len()];
    if !block.steady {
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

type Queue = BinaryHeap<Reverse<(i32, u32)>>;

const MATRIX: usize = 0;
const VALU: usize = 1;
const OTHER: usize = 2;

struct Wave<'a> {
    costs: &'a Costs,
    insts: &'a [Inst],
    graph: &'a Graph,
    unmet: Vec<u32>,
    ready_at: Vec<u32>,
    /// By the cycle at which their operands arrive.
    waiting: Queue,
    /// By kind, then by priority.
    ready: [Queue; 3],
    now: u32,
    matrix_free: u32,
    valu_free: u32,
}

impl<'a> Wave<'a> {
    fn new(chip: &'a Chip, block: &'a Block, graph: &'a Graph) -> Self {
        let count = block.insts.len();
        Self {
            costs: &chip.costs,
            insts: &block.insts,
            graph,

            unmet: graph.pred_counts.clone(),
            ready_at: vec![0; count],
            waiting: (0..count as u32)
                .filter(|&node| graph.pred_counts[node as usize] == 0)
                .map(|node| Reverse((0, node)))
                .collect(),
            ready: Default::default(),
            now: 0,
            matrix_free: 0,
            valu_free: 0,
        }
    }

    fn run(mut self) -> Vec<usize> {
        let mut order = Vec::with_capacity(self.insts.len());
        while order.len() < self.insts.len() {
            while let Some(&Reverse((cycle, node))) = self.waiting.peek() {
                let unit = self.insts[node as usize].unit();
                let idle = self.ready[MATRIX].is_empty()
                    && self.ready[VALU].is_empty()
                    && self.ready[OTHER].is_empty();
                if cycle as u32 > self.now && !idle {
                    break;
                }
                self.now = self.now.max(cycle as u32);
                self.waiting.pop();
                let kind = if unit == Unit::Matrix {
                    MATRIX
                } else if unit.is_valu() {
                    VALU
                } else {
                    OTHER
                };
                self.ready[kind].push(Reverse((self.graph.priorities[node as usize], node)));
            }
            let kind = self.pick();
            if let Some(Reverse((_, node))) = self.ready[kind].pop() {
                self.issue(kind, node as usize);
                order.push(node as usize);
            }
        }
        order
    }

    fn wait_slot(&self, node: usize) -> u32 {
        if self.graph.loads[node].needs_wait { self.costs.issue } else { 0 }
    }

    fn start(&self, kind: usize, node: usize) -> u32 {
        let earliest = self.now + self.wait_slot(node);
        match kind {
            MATRIX => earliest.max(self.matrix_free).max(self.valu_free),
            VALU => earliest.max(self.valu_free),
            _ => earliest,
        }
    }

    /// The queue to take from: a filler that ends before the next product can start, else that product.
    fn pick(&self) -> usize {
        let top = |kind: usize| {
            self.ready[kind].peek().map(|&Reverse((priority, node))| (priority, node as usize))
        };
        let product = top(MATRIX);
        let deadline =
            product.map_or(u32::MAX, |(_, node)| self.start(MATRIX, node) - self.wait_slot(node));
        // What is too long for any gap costs least at the start of one.
        let gap_is_empty = product.is_some_and(|(_, node)| {
            self.insts[node].matrix().is_some_and(|product| {
                self.matrix_free + self.costs.issue >= self.now + product.mma.cycles
            })
        });
        let mut best = None;
        for kind in [VALU, OTHER] {
            let Some((priority, node)) = top(kind) else { continue };
            let (start, length) = (self.start(kind, node), self.costs.occupancy(&self.insts[node]));
            let overdue = product.is_some_and(|product| priority < product.0);
            let never_fits = self.now + length > deadline
                && gap_is_empty
                && overdue
                && !self.graph.loads[product.map_or(0, |product| product.1)].needs_wait;
            // Only within a gap does the slot that a wait takes count against an instruction.
            let delay = if product.is_some() {
                start
            } else {
                start.max(self.now + self.wait_slot(node)) - self.wait_slot(node)
            };
            if (start + length <= deadline || never_fits)
                && best.is_none_or(|best| (delay, priority, kind) < best)
            {
                best = Some((delay, priority, kind));
            }
        }
        best.map_or(MATRIX, |best| best.2)
    }

    fn issue(&mut self, kind: usize, node: usize) {
        let (inst, start) = (&self.insts[node], self.start(kind, node));
        let end = start + self.costs.occupancy(inst);
        self.now = if kind == VALU { start + self.costs.issue } else { end };
        if let Some(product) = inst.matrix() {
            (self.matrix_free, self.valu_free) =
                (start + product.mma.cycles, start + self.costs.valu_shut_out);
        } else if kind == VALU {
            self.valu_free = end;
        }
        for &(next, latency) in &self.graph.successors[node] {
            let next = next as usize;
            self.ready_at[next] = self.ready_at[next].max(start + latency);
            self.unmet[next] -= 1;
            if self.unmet[next] == 0 {
                self.waiting.push(Reverse((self.ready_at[next] as i32, next as u32)));
            }
        }
    }
}
