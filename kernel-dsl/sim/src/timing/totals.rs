//! What the workgroups of a launch do in all, and how far their bytes travel.

use super::Buffer;
use super::cost::{self, Op};
use super::flow::Flow;
use super::pipes::Reach;
use super::record::Trace;
use super::summary::Traffic;
use crate::Program;
use crate::program::Class;

/// The bytes that are read from one buffer and new to their workgroup, and those written to it.
#[derive(Clone, Copy, Debug, Default)]
struct Usage {
    read: f64,
    written: f64,
    /// Whether a workgroup writes it after reading it, as it does a tensor that it updates in place.
    is_updated: bool,
    is_atomic: bool,
}

/// What one workgroup, or many, does in all.
#[derive(Clone, Debug, Default)]
pub(super) struct Totals {
    pub flops: f64,
    pub matrix_cycles: f64,
    /// The part of `matrix_cycles` that is in 32x32 instructions.
    pub wide_matrix_cycles: f64,
    pub valu_cycles: f64,
    pub conflicts: f64,
    pub lds_bytes: f64,
    pub l2_bytes: f64,
    pub aliased_bytes: f64,
    pub atomic_bytes: f64,
    buffers: Vec<Usage>,
}

impl Totals {
    pub fn new(buffers: usize) -> Self {
        Self { buffers: vec![Usage::default(); buffers + 1], ..Self::default() }
    }

    /// Counts `copies` more of a workgroup.
    pub fn add(&mut self, program: &Program, flow: &Flow, trace: &Trace, copies: f64) {
        let mut is_read_first = vec![None; self.buffers.len()];
        for (step, weight) in trace.waves.iter().flat_map(|wave| wave.weighted(flow)) {
            let times = |count: u16| f64::from(count) * weight * copies;
            let instruction = &program.instructions[step.pc as usize];
            match flow.ops[step.pc as usize] {
                Op::Matrix { cycles, .. } => {
                    self.matrix_cycles += times(cycles as u16);
                    self.flops += cost::flops(instruction) as f64 * times(1);
                    if matches!(instruction.class, Class::Matrix(shape) if shape.m > 16) {
                        self.wide_matrix_cycles += times(cycles as u16);
                    }
                }
                Op::Valu { cycles, .. } => self.valu_cycles += times(cycles as u16),
                Op::Lds { .. } => {
                    self.lds_bytes += times(step.bytes);
                    self.conflicts += times(step.conflicts);
                }
                Op::Vector { writes, to_lds, is_atomic } if step.bytes > 0 => {
                    self.lds_bytes += times(if to_lds { step.bytes } else { 0 });
                    self.l2_bytes += times(step.l2_bytes);
                    self.aliased_bytes += times(step.aliased_bytes);
                    self.atomic_bytes += times(if is_atomic { step.l2_bytes } else { 0 });
                    let usage = &mut self.buffers[step.buffer as usize];
                    let was_read = *is_read_first[step.buffer as usize].get_or_insert(!writes);
                    usage.is_updated |= writes && was_read;
                    usage.is_atomic |= is_atomic;
                    *if writes { &mut usage.written } else { &mut usage.read } +=
                        times(step.far_bytes);
                }
                _ => {}
            }
        }
    }

    /// How far each buffer's reads and writes go, and the launch's traffic, given the share of each buffer's
    /// reads that miss L2. HBM is read once for each byte.
    pub fn traffic(&self, misses: &[f64], buffers: &[Buffer]) -> (Vec<[Reach; 2]>, Traffic) {
        let mut traffic = Traffic { lds: self.lds_bytes, l2: self.l2_bytes, ..Traffic::default() };
        let reach = |(index, &fabric): (usize, &f64)| {
            let size = buffers.get(index).map_or(0.0, |buffer| buffer.bytes as f64);
            let Usage { read, written, is_updated, is_atomic } = self.buffers[index];
            // What the launch wrote itself is still in the last-level cache.
            let is_handed_over = written > 0.0 && !is_updated;
            let from_hbm = if is_handed_over { 0.0 } else { size.min(read * fabric) };
            let to_hbm = size.min(written);
            traffic.fabric += read * fabric + written;
            traffic.hbm += from_hbm.max(if is_atomic { to_hbm } else { 0.0 }) + to_hbm;
            // A burst of stores drains no faster than HBM takes it (Aiter: its GEMMs with a short K).
            let writes = Reach { fabric: 1.0, hbm: to_hbm / written.max(1.0) };
            [Reach { fabric, hbm: from_hbm / read.max(1.0) }, writes]
        };
        (misses.iter().enumerate().map(reach).collect(), traffic)
    }
}
