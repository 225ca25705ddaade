//! A model of one wave, which issues a graph's instructions as they become ready.

use super::graph::Graph;
use crate::machine::{Block, Inst, Unit};
use crate::target::{Chip, Costs};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

type Queue = BinaryHeap<Reverse<(i32, u32)>>;

const MATRIX: usize = 0;
const VALU: usize = 1;
const OTHER: usize = 2;

pub(super) struct Wave<'a> {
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
    pub fn new(chip: &'a Chip, block: &'a Block, graph: &'a Graph) -> Self {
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

    pub fn run(mut self) -> Vec<usize> {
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
