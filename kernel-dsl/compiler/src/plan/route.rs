//! How each operand of a dot gets from memory into the matrix instruction's registers.

use super::Plan;
use crate::Mover;
use crate::analysis::Dot;
use crate::ir::{DimId, Element, Loop, ParamId, ValueId};
use crate::layout::blocked::LINE_BYTES;
use crate::layout::lds::{Access, Deal, LdsLayout, transposed_addresses};
use crate::layout::{Axis, Source, matrix, power_of_two_in};
use crate::target::{Input, Mma, TransposingRead};

/// What a route depends on, among the copies of one dot.
#[derive(PartialEq)]
pub(super) struct Key {
    origin: ValueId,
    dims: [DimId; 3],
    mma: &'static Mma,
    chained: Option<Axis>,
    /// For each transit: its origin, its type, its mover, and whether it is finished.
    sources: [Vec<(ValueId, Element, Mover, bool)>; 2],
}

#[derive(Clone)]
pub(crate) struct Route {
    pub mma: &'static Mma,
    /// Both operands' axis along the contracted dimension.
    pub contraction: Axis,
    /// For each operand, the values that pass through LDS. The rest are made in registers.
    pub transits: [Vec<Transit>; 2],
}

/// A value that passes through LDS, its mover, and whether it is [finished](Transit::finished).
type Passenger = (ValueId, Mover, bool);

/// A tile's passage through LDS.
#[derive(Clone)]
pub(crate) struct Transit {
    pub value: ValueId,
    /// It is the whole operand, masked and rounded, in one plane for each part of the product.
    pub finished: bool,
    pub mover: Mover,
    /// The dimensions of the layout's rows and columns.
    pub dims: [DimId; 2],
    pub layout: LdsLayout,
    /// When staged: the axes, for the same dimensions, in which threads load and write it.
    pub writer: [Axis; 2],
    pub write_bytes: u32,
    /// The read that transposes, and the positions that its lanes address.
    pub transposing: Option<(TransposingRead, [Axis; 2])>,
}

impl Mover {
    /// Whether it reaches LDS without passing through registers.
    pub(crate) fn is_dma(self) -> bool {
        matches!(self, Self::DirectToLds | Self::AsyncCopy | Self::Tdm)
    }
}

/// TDM instructions stay below this, because larger ones are reported to hang.
pub(super) const TDM_BYTES: u32 = 32 << 10;

impl Plan<'_> {
    pub fn route(&self, dot: usize) -> &Route {
        self.dots[dot].route.get_or_init(|| self.recall_route(dot))
    }

    fn recall_route(&self, index: usize) -> Route {
        let (kernel, dot, plan) =
            (self.request.facts.kernel, &self.request.facts.dots[index], &self.dots[index]);
        let chained = self.chained_axis(index, plan.mma);
        let sources =
            [0, 1].map(|side| self.sources(dot, side, chained.is_some() && side == plan.across));
        let describe = |&(value, mover, finished): &Passenger| {
            (kernel[value].origin, kernel[value].element, mover, finished)
        };
        let key = Key {
            origin: kernel[dot.id].origin,
            dims: [dot.free[0], dot.free[1], dot.dim],
            mma: plan.mma,
            chained,
            sources: sources.each_ref().map(|side| side.iter().map(describe).collect()),
        };
        let mut known = self.known_routes.borrow_mut();
        let number = known.iter().position(|known| known.0 == key).unwrap_or_else(|| {
            let route = self.find_route(index, key.chained.clone(), &sources);
            known.push((key, route));
            known.len() - 1
        });
        let mut route = known[number].1.clone();
        for (transit, source) in route.transits.iter_mut().flatten().zip(sources.iter().flatten()) {
            transit.value = source.0;
        }
        route
    }

    fn find_route(
        &self,
        index: usize,
        chained: Option<Axis>,
        sources: &[Vec<Passenger>; 2],
    ) -> Route {
        let (dot, plan) = (&self.request.facts.dots[index], &self.dots[index]);
        let mma = plan.mma;
        let write_bytes = self.write_bytes(mma);
        let contraction =
            chained.clone().unwrap_or_else(|| matrix::contraction(mma, self.tile(dot.dim)));
        let all_staged =
            sources.iter().all(|sources| matches!(sources[..], [(_, Mover::Staged, true)]));
        let deal = self.deal(dot, mma, write_bytes).filter(|_| all_staged && chained.is_none());
        let dealt = deal.and_then(|deal| deal.columns_at(&contraction));
        let deal = deal.filter(|_| dealt.is_some());
        let contraction = dealt.unwrap_or(contraction);
        let mut spare = self.spare_lds;
        let transits = [0, 1].map(|side| {
            let reader = [plan.operand[side].clone(), contraction.clone()];
            let transit = |&(value, mover, finished): &Passenger| {
                let bytes = if finished {
                    mma.input.bytes()
                } else {
                    self.request.facts.kernel[value].element.bytes()
                };
                let dims = [dot.free[side], dot.dim];
                let layout = LdsLayout {
                    deal,
                    ..LdsLayout::blocked(self.tile(dims[0]), self.tile(dims[1]), bytes, LINE_BYTES)
                };
                let (writer, write_bytes) = (Default::default(), write_bytes.max(bytes));
                let transit = Transit {
                    value,
                    finished,
                    mover,
                    dims,
                    layout,
                    writer,
                    write_bytes,
                    transposing: None,
                };
                if mover.is_dma() {
                    self.copied(transit, &reader, &mut spare)
                } else {
                    self.staged(transit, &reader, &mut spare)
                }
            };
            sources[side].iter().map(transit).collect()
        });
        Route { mma, contraction, transits }
    }

    /// The contracted axis of an earlier dot's result, if that result can be an operand as it lies.
    fn chained_axis(&self, index: usize, mma: &Mma) -> Option<Axis> {
        let (facts, plan) = (self.request.facts, &self.dots[index]);
        let (dot, operand) = (&facts.dots[index], facts.dots[index].operands[plan.across]);
        let dims = &facts.kernel[operand].dims;
        let mut axes = facts.tile_anchors(operand).then(|| self.layout_of(dims))?;
        let contracted = axes.remove(usize::from(dims[1] == dot.dim));
        let threads: Vec<_> =
            contracted.digits.iter().filter(|digit| digit.source != Source::Register).collect();
        let in_groups = matches!(threads[..], [digit] if digit.source == Source::Lane(mma.size) && digit.size == mma.k_groups);
        (in_groups && axes[0] == plan.operand[plan.across]).then_some(contracted)
    }

    /// What passes through LDS for one operand: the finished operand, or else some of its loads.
    fn sources(&self, dot: &Dot, side: usize, in_registers: bool) -> Vec<Passenger> {
        let (facts, operand) = (self.request.facts, dot.operands[side]);
        let mover = |load: ValueId, tensor: ParamId| match self.choices.movers[tensor.0] {
            _ if facts.is_resident(dot, load)
                && !self.request.options.load.contains_key(&tensor) =>
            {
                Mover::DirectToRegisters
            }
            mover if mover.is_dma() && !facts.is_copyable(load, mover != Mover::DirectToLds) => {
                Mover::Staged
            }
            // Only TDM copes with edges and with misaligned tensors.
            Mover::DirectToLds | Mover::AsyncCopy
                if !facts.loop_of(load).is_some_and(Loop::is_main)
                    || !facts.is_streamed(dot, load) =>
            {
                Mover::Staged
            }
            mover => mover,
        };
        let loads: Vec<_> = facts
            .tile_loads(operand)
            .into_iter()
            .map(|(load, tensor)| (load, mover(load, tensor), false))
            .collect();
        let anchored = facts.tile_anchors(operand);
        if !in_registers
            && (anchored || !loads.is_empty())
            && loads.iter().all(|load| load.1 == Mover::Staged)
        {
            return vec![(operand, Mover::Staged, true)];
        }
        loads.into_iter().filter(|load| load.1 != Mover::DirectToRegisters).collect()
    }

    /// The widest LDS write that does not keep the next matrix instruction waiting.
    fn write_bytes(&self, mma: &Mma) -> u32 {
        let costs = &self.chip.costs;
        let hidden = [16, 8, 4]
            .into_iter()
            .find(|&bytes| costs.issue + costs.lds_write(bytes) <= mma.cycles);
        // A second wave covers for a longer write, unless it is writing too.
        // Narrower writes take more address registers, which a loop that only stands in for copies cannot spare.
        let stands_in = self.choices.movers.iter().any(|mover| mover.is_dma());
        let shared = if self.waves_per_simd == 2 && !stands_in { 8 } else { 16 };
        hidden.map_or(16, |bytes| if self.waves_per_simd == 1 { bytes } else { bytes.max(shared) })
    }

    fn deal(&self, dot: &Dot, mma: &Mma, write_bytes: u32) -> Option<Deal> {
        let bytes = mma.input.bytes();
        let block = LdsLayout::blocked(1, self.tile(dot.dim), bytes, LINE_BYTES).block;
        let vector =
            16 / dot.operands.iter().map(|&operand| self.memory_bytes(operand)).max()?.max(bytes);
        let piece = write_bytes / bytes;
        (piece > 0 && piece < vector && vector < block).then_some(Deal { piece, vector, block })
    }

    /// The size of an operand's elements where it comes from.
    fn memory_bytes(&self, value: ValueId) -> u32 {
        let facts = self.request.facts;
        let source = facts.tile_loads(value).first().map_or(value, |load| load.0);
        facts.kernel[source].element.bytes()
    }

    /// Whether the first tensor that a value comes from is contiguous along `dim`.
    fn runs_along(&self, value: ValueId, dim: DimId) -> bool {
        let facts = self.request.facts;
        facts.tile_loads(value).first().is_some_and(|load| facts.contiguous(load.1) == Some(dim))
    }

    /// The layouts in which threads could load and write a tile, cheapest first.
    fn writers(&self, transit: &Transit) -> Vec<(u32, [Axis; 2])> {
        let (facts, memory_bytes) = (self.request.facts, self.memory_bytes(transit.value));
        let [rows, columns] = transit.dims.map(|dim| self.tile(dim));
        if facts.tile_anchors(transit.value) {
            let mut axes = self.layout_of(&facts.kernel[transit.value].dims);
            axes.rotate_left(usize::from(transit.dims[0] > transit.dims[1]));
            return vec![(0, [axes[0].clone(), axes[1].clone()])];
        }
        if !self.runs_along(transit.value, transit.dims[0]) {
            return self.blocked_candidates([rows, columns], memory_bytes, None);
        }
        // Each K is a row of its own in memory, so threads can take them in the order that LDS has.
        let in_order =
            |k: Axis| transit.layout.deal.and_then(|deal| deal.columns_at(&k)).unwrap_or(k);
        let turned = self.blocked_candidates(
            [columns, rows],
            memory_bytes,
            Some(transit.write_bytes / transit.layout.bytes),
        );
        turned.into_iter().map(|(cost, [k, free])| (cost, [free, in_order(k)])).collect()
    }

    /// A tile that threads write. LDS is contiguous along K, so others are transposed in registers.
    fn staged(&self, transit: Transit, reader: &[Axis; 2], spare: &mut u32) -> Transit {
        let bytes = transit.layout.bytes;
        let read = Access {
            axes: reader.clone(),
            bytes: transit.layout.vector(&reader[1], 16) * bytes,
            write: false,
        };
        let planes = self.memory_bytes(transit.value).div_ceil(bytes).min(2);
        let mut best: Option<(u32, u32, Transit)> = None;
        for (cost, writer) in self.writers(&transit) {
            if best.as_ref().is_some_and(|best| best.0 <= cost) {
                break;
            }
            // Threads past the last row need no mask if there is room for what they write.
            let (mut layout, mut left) = (transit.layout.clone(), *spare);
            self.enlarge(
                &mut layout,
                LdsLayout { rows: writer[0].span(), ..transit.layout.clone() },
                planes,
                &mut left,
            );
            let write_bytes = layout.vector(&writer[1], transit.write_bytes) * bytes;
            let write = Access { axes: writer.clone(), bytes: write_bytes, write: true };
            let conflicts = layout.avoid_conflicts(
                self.chip,
                &[read.clone(), write],
                read.bytes.max(write_bytes),
            );
            // Any conflict is worth a dearer way of loading.
            let cost = if conflicts == 0 { cost } else { cost * 2 + cost * conflicts / 16 };
            if best.as_ref().is_none_or(|best| cost < best.0) {
                best = Some((cost, left, Transit { layout, writer, ..transit.clone() }));
            }
        }
        best.map_or(transit, |(_, left, best)| {
            *spare = left;
            best
        })
    }

    /// Takes the larger layout, if the spare LDS pays for it.
    fn enlarge(&self, layout: &mut LdsLayout, larger: LdsLayout, planes: u32, spare: &mut u32) {
        let extra = larger.size().saturating_sub(layout.size()) * planes * self.choices.lds_buffers;
        if extra <= *spare {
            (*layout, *spare) = (larger, *spare - extra);
        }
    }

    pub(super) fn transposing_read(&self, tensor: ParamId) -> Option<TransposingRead> {
        let bytes = self.request.facts.kernel[tensor].element.bytes();
        self.chip.transposing_reads.iter().copied().find(|read| read.element_bytes == bytes)
    }

    /// A tile that lands in LDS as it lies in memory.
    fn copied(&self, mut transit: Transit, reader: &[Axis; 2], spare: &mut u32) -> Transit {
        let mut reader = reader.clone();
        let tensor = self.request.facts.tile_loads(transit.value)[0].1;
        if self.runs_along(transit.value, transit.dims[0]) {
            transit.dims.reverse();
            reader.reverse();
            transit.transposing = self
                .transposing_read(tensor)
                .and_then(|read| Some((read, transposed_addresses(read, &reader)?)));
        }
        let ([rows, columns], bytes) =
            (transit.dims.map(|dim| self.tile(dim)), transit.layout.bytes);
        if transit.mover == Mover::Tdm {
            transit.layout = self.tdm_layout(rows, columns, bytes, true);
            return transit;
        }
        transit.write_bytes = self.dma_bytes(transit.mover);
        let at_once = self.threads() * transit.write_bytes;
        let with_columns = |columns| {
            let layout = LdsLayout::blocked(rows, columns, bytes, LINE_BYTES);
            // Each instruction fills a whole stretch of LDS, so the rows are rounded up to those.
            let rows_at_once = at_once / layout.pitch;
            LdsLayout { rows: rows.next_multiple_of(rows_at_once), ..layout }
        };
        transit.layout = with_columns(columns);
        // Slabs of a cache line coalesce best, even if the last is partly empty.
        if columns * bytes > LINE_BYTES {
            self.enlarge(
                &mut transit.layout,
                with_columns(columns.next_multiple_of(LINE_BYTES / bytes)),
                1,
                spare,
            );
        }
        let read = match &transit.transposing {
            Some((read, axes)) => Access { axes: axes.clone(), bytes: read.bytes, write: false },
            None => Access {
                bytes: transit.layout.vector(&reader[1], 16) * bytes,
                axes: reader,
                write: false,
            },
        };
        let granule = read.bytes.max(transit.write_bytes);
        transit.layout.avoid_conflicts(self.chip, &[read], granule);
        transit
    }

    /// The bytes that each lane copies at once.
    pub fn dma_bytes(&self, mover: Mover) -> u32 {
        if mover == Mover::DirectToLds { self.chip.direct_to_lds_bytes } else { 16 }
    }

    /// Rows as TDM lays them down, in a whole number of instructions for each wave.
    pub fn tdm_layout(&self, rows: u32, columns: u32, bytes: u32, padded: bool) -> LdsLayout {
        let row_bytes = columns * bytes;
        let can_pad =
            padded && row_bytes == power_of_two_in(row_bytes) && (32..=1024).contains(&row_bytes);
        let rows = rows.next_multiple_of(self.tdm_rows(rows, row_bytes) * self.choices.wave_count);
        LdsLayout::padded(rows, columns, bytes, if can_pad { 16 } else { 0 })
    }

    /// The rows that one TDM instruction moves.
    pub fn tdm_rows(&self, rows: u32, row_bytes: u32) -> u32 {
        let each = rows.div_ceil(self.choices.wave_count);
        each.div_ceil(each.div_ceil((TDM_BYTES - 1) / row_bytes))
    }
}

/// A lane's elements along K that are read together: one step.
pub(crate) fn step_elements(mma: &Mma, per_lane: u32) -> u32 {
    power_of_two_in(per_lane).min(16 / mma.input.bytes()).max(mma.k_per_lane())
}

impl Route {
    pub fn step_elements(&self) -> u32 {
        step_elements(self.mma, self.contraction.len())
    }

    pub fn rounds_to_tf32(&self) -> bool {
        self.mma.input == Input::Tf32
    }
}
