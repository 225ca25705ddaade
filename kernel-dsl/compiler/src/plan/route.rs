//! How each operand of a dot gets from memory into the matrix instruction's registers.

use super::{Contraction, Plan, Scaling};
use crate::Mover;
use crate::analysis::Dot;
use crate::ir::{DimId, Element, Loop, Op, ParamId, ValueId};
use crate::layout::blocked::LINE_BYTES;
use crate::layout::lds::{Access, Deal, LdsLayout, transposed_addresses};
use crate::layout::{Axis, Source, power_of_two_in};
use crate::target::{Mma, TransposingRead};

/// What a route depends on, among the copies of one dot.
#[derive(PartialEq)]
pub(super) struct Key {
    origin: ValueId,
    dims: [DimId; 3],
    mma: &'static Mma,
    scaling: Scaling,
    chained: Option<Axis>,
    /// For each transit: its origin, its type, its mover, and what it is.
    sources: [Vec<(ValueId, Element, Mover, Cargo)>; 2],
}

#[derive(Clone)]
pub(crate) struct Route {
    pub contraction: Contraction,
    /// Each operand's axis along the contracted dimension.
    pub axes: [Axis; 2],
    /// The layout in which each operand's scale is needed: its own dimension, then the contracted one.
    pub scale_axes: [[Axis; 2]; 2],
    /// For each operand, the values that pass through LDS. The rest are made in registers.
    pub transits: [Vec<Transit>; 2],
}

/// What of an operand passes through LDS.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cargo {
    /// All of it, masked and rounded, in one plane for each part of the product.
    Finished,
    /// A load that it is made from.
    Load,
    /// A load that its scale is made from.
    Scale,
}

type Passenger = (ValueId, Mover, Cargo);

/// A tile's passage through LDS.
#[derive(Clone)]
pub(crate) struct Transit {
    pub value: ValueId,
    pub cargo: Cargo,
    pub mover: Mover,
    /// The dimensions of the layout's rows and columns.
    pub dims: [DimId; 2],
    /// The positions along each that share an entry. The layout and the writer count entries.
    pub blocks: [u32; 2],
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
        let contraction = self.request.contraction(dot, plan.mma, self.tile(dot.dim));
        let chained =
            self.chained_axis(index, plan.mma).filter(|_| contraction.scaling == Scaling::None);
        let sources = [0, 1].map(|side| self.sources(index, side, &contraction, chained.as_ref()));
        let describe = |&(value, mover, cargo): &Passenger| {
            (kernel[value].origin, kernel[value].element, mover, cargo)
        };
        let key = Key {
            origin: kernel[dot.id].origin,
            dims: [dot.free[0], dot.free[1], dot.dim],
            mma: plan.mma,
            scaling: contraction.scaling,
            chained,
            sources: sources.each_ref().map(|side| side.iter().map(describe).collect()),
        };
        let mut known = self.known_routes.borrow_mut();
        let number = known.iter().position(|known| known.0 == key).unwrap_or_else(|| {
            let route = self.find_route(index, contraction, key.chained.clone(), &sources);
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
        contraction: Contraction,
        chained: Option<Axis>,
        sources: &[Vec<Passenger>; 2],
    ) -> Route {
        let (dot, plan) = (&self.request.facts.dots[index], &self.dots[index]);
        let write_bytes = self.write_bytes(plan.mma);
        let axes = [0, 1].map(|side| chained.clone().unwrap_or_else(|| contraction.axis(side)));
        let is_finished = |source: &Passenger| source.2 == Cargo::Finished;
        let may_deal = sources.iter().all(|sources| sources.iter().any(is_finished))
            && chained.is_none()
            // All the copies of a loop read one tile, so they must agree on its layout.
            && !(0..2).any(|side| self.choices.holds(self.request.facts, dot, side))
            && contraction.scaling != Scaling::InInstruction;
        let deal = self
            .deal(dot, plan.mma, write_bytes)
            .filter(|deal| may_deal && deal.block <= contraction.block());
        let dealt = deal.and_then(|deal| deal.columns_at(&axes[0]));
        let deal = deal.filter(|_| dealt.is_some());
        let axes = dealt.map_or(axes, |axis| [axis.clone(), axis]);
        let scale_axes = [0, 1].map(|side| self.scale_axes(index, side, &contraction));
        let mut spare = self.spare_lds;
        let transits = [0, 1].map(|side| {
            let (dims, operand_axes) =
                ([dot.free[side], dot.dim], [plan.operand[side].clone(), axes[side].clone()]);
            let transit = |&(value, mover, cargo): &Passenger| {
                let (bytes, blocks, deal) = match cargo {
                    Cargo::Finished => (plan.mma.input.bytes(), [1; 2], deal),
                    _ => (
                        self.request.facts.kernel[value].element.bytes(),
                        self.blocks(value, dims),
                        None,
                    ),
                };
                let reader = if cargo == Cargo::Scale { &scale_axes[side] } else { &operand_axes };
                let reader =
                    self.entries(reader, dims, blocks).expect("other loads stay in registers");
                let [rows, columns] = [0, 1].map(|side| self.tile(dims[side]) / blocks[side]);
                let transit = Transit {
                    value,
                    cargo,
                    mover,
                    dims,
                    blocks,
                    layout: LdsLayout {
                        deal,
                        ..LdsLayout::blocked(rows, columns, bytes, LINE_BYTES)
                    },
                    writer: Default::default(),
                    write_bytes: write_bytes.max(bytes),
                    transposing: None,
                };
                if mover.is_dma() {
                    self.copied(transit, index, &reader, &mut spare)
                } else {
                    self.staged(transit, &reader, &mut spare)
                }
            };
            sources[side].iter().map(transit).collect()
        });
        Route { contraction, axes, scale_axes, transits }
    }

    fn scale_axes(&self, index: usize, side: usize, contraction: &Contraction) -> [Axis; 2] {
        let plan = &self.dots[index];
        let own = if contraction.scaling == Scaling::InInstruction {
            &plan.operand
        } else {
            &plan.result
        };
        [own[side].clone(), contraction.scale_axis()]
    }

    fn blocks(&self, load: ValueId, dims: [DimId; 2]) -> [u32; 2] {
        dims.map(|dim| self.request.facts.access(load).block(dim))
    }

    /// A layout, counted in a load's entries, if the tile and the layout keep its blocks whole.
    fn entries(&self, axes: &[Axis; 2], dims: [DimId; 2], blocks: [u32; 2]) -> Option<[Axis; 2]> {
        let along = |side: usize| match blocks[side] {
            1 => Some(axes[side].clone()),
            block => {
                axes[side].entries(block).filter(|_| self.tile(dims[side]).is_multiple_of(block))
            }
        };
        Some([along(0)?, along(1)?])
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
    fn sources(
        &self,
        index: usize,
        side: usize,
        contraction: &Contraction,
        chained: Option<&Axis>,
    ) -> Vec<Passenger> {
        let (facts, plan) = (self.request.facts, &self.dots[index]);
        let (dot, in_registers) = (&facts.dots[index], chained.is_some() && side == plan.across);
        let (operand, dims) = (dot.operands[side], [dot.free[side], dot.dim]);
        let mover = |load: ValueId, tensor: ParamId| match self.choices.movers[tensor.0] {
            Mover::HeldInLds => Mover::Staged,
            _ if facts.is_resident(dot, load) && !self.routed_residents.contains(&tensor) => {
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
        let passengers =
            |loads: &[(ValueId, ParamId)], cargo, reader: &[Axis; 2]| -> Vec<Passenger> {
                let suits = |&(load, mover, _): &Passenger| {
                    let blocks = self.blocks(load, dims);
                    // A scale that many rows share is one line of memory, which needs no help.
                    let has_rows = !facts.is_sparse(load) || blocks[0] == 1 && blocks[1] > 1;
                    mover != Mover::DirectToRegisters
                        && has_rows
                        && self.entries(reader, dims, blocks).is_some()
                };
                loads
                    .iter()
                    .map(|&(load, tensor)| (load, mover(load, tensor), cargo))
                    .filter(suits)
                    .collect()
            };
        let (loads, shape) = (&dot.loads[side], &facts.kernel[operand].dims);
        // Packed bytes cross LDS as they are, and each wave widens the ones that it multiplies.
        let is_made_first =
            facts.tile_anchors(operand) || !loads.is_empty() && !facts.is_packed(dot, side);
        let mut sources = if !in_registers
            && is_made_first
            && loads.iter().all(|&(load, tensor)| mover(load, tensor) == Mover::Staged)
        {
            vec![(operand, Mover::Staged, Cargo::Finished)]
        } else {
            let reader = [
                plan.operand[side].clone(),
                chained.cloned().unwrap_or_else(|| contraction.axis(side)),
            ];
            passengers(
                &[&loads[..], &facts.sparse_loads(operand, shape)].concat(),
                Cargo::Load,
                &reader,
            )
        };
        if let Some(scale) = dot.scales[side] {
            sources.extend(passengers(
                &facts.sparse_loads(scale, shape),
                Cargo::Scale,
                &self.scale_axes(index, side, contraction),
            ));
        }
        sources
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

    /// The load that decides how threads fetch a value.
    fn first_load(&self, value: ValueId) -> Option<(ValueId, ParamId)> {
        match self.request.facts.kernel[value].op {
            Op::Load(tensor, _) if !self.request.facts.pinned[value.0] => Some((value, tensor)),
            _ => self.request.facts.tile_loads(value).first().copied(),
        }
    }

    /// The size of an operand's elements where it comes from.
    fn memory_bytes(&self, value: ValueId) -> u32 {
        let source = self.first_load(value).map_or(value, |load| load.0);
        self.request.facts.kernel[source].element.bytes()
    }

    /// Whether the first tensor that a value comes from is contiguous along `dim`.
    fn runs_along(&self, value: ValueId, dim: DimId) -> bool {
        self.first_load(value)
            .is_some_and(|load| self.request.facts.contiguous(load.1) == Some(dim))
    }

    /// The layouts in which threads could load and write a tile, cheapest first.
    fn writers(&self, transit: &Transit) -> Vec<(u32, [Axis; 2])> {
        let (facts, memory_bytes) = (self.request.facts, self.memory_bytes(transit.value));
        let [rows, columns] = [transit.layout.rows, transit.layout.columns];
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
        // Each thread unpacks whole bytes.
        let load = self.first_load(transit.value).filter(|_| transit.cargo == Cargo::Finished);
        let block = load.map_or(1, |load| facts.access(load.0).row_block(transit.dims[0]).min(2));
        let turned = self.blocked_candidates(
            [columns, rows / block],
            memory_bytes,
            Some(transit.write_bytes / transit.layout.bytes),
        );
        turned
            .into_iter()
            .map(|(cost, [k, free])| (cost, [free.filled(block), in_order(k)]))
            .collect()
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
    fn copied(
        &self,
        mut transit: Transit,
        dot: usize,
        reader: &[Axis; 2],
        spare: &mut u32,
    ) -> Transit {
        let facts = self.request.facts;
        let tensor = facts.access(transit.value).tensor;
        if self.runs_along(transit.value, transit.dims[0]) {
            transit.dims.reverse();
            transit.blocks.reverse();
        }
        // Every dot that reads this tile must find the same layout for it, so that they can share it.
        let in_memory_order = |index: usize, mut axes: [Axis; 2]| {
            let is_turned = facts.dots[index].dim == transit.dims[0];
            axes.rotate_left(is_turned.into());
            let read =
                self.transposing_read(tensor).filter(|_| is_turned && transit.blocks == [1; 2]);
            (read.and_then(|read| Some((read, transposed_addresses(read, &axes)?))), axes)
        };
        let reader_of = |index: usize| {
            let side = (0..2).find(|&side| {
                transit.blocks == [1; 2] && {
                    facts.dots[index].loads[side].iter().any(|load| load.0 == transit.value)
                }
            })?;
            let (plan, depth) = (&self.dots[index], self.tile(facts.dots[index].dim));
            let contraction = self.chained_axis(index, plan.mma).unwrap_or_else(|| {
                self.request.contraction(&facts.dots[index], plan.mma, depth).axis(side)
            });
            Some(in_memory_order(index, [plan.operand[side].clone(), contraction]))
        };
        let own = in_memory_order(dot, reader.clone());
        let mut readers: Vec<_> = (0..facts.dots.len())
            .filter_map(|index| if index == dot { Some(own.clone()) } else { reader_of(index) })
            .collect();
        readers.dedup_by(|x, y| x.1 == y.1);
        transit.transposing = own.0;
        let ([rows, columns], bytes) = (
            [0, 1].map(|side| self.tile(transit.dims[side]) / transit.blocks[side]),
            transit.layout.bytes,
        );
        if transit.mover == Mover::Tdm {
            transit.layout = self.tdm_layout(rows, columns, bytes, true);
            return transit;
        }
        transit.write_bytes = self.dma_bytes(transit.mover);
        let at_once = self.threads() * transit.write_bytes;
        let with_columns = |columns| LdsLayout::in_stretches(rows, columns, bytes, at_once);
        transit.layout = with_columns(columns);
        // Slabs of a cache line coalesce best, even if the last is partly empty.
        if columns * bytes > LINE_BYTES && readers.len() == 1 {
            self.enlarge(
                &mut transit.layout,
                with_columns(columns.next_multiple_of(LINE_BYTES / bytes)),
                1,
                spare,
            );
        }
        let access = |(transposing, axes): (Option<(TransposingRead, [Axis; 2])>, [Axis; 2])| {
            match transposing {
                Some((read, axes)) => Access { axes, bytes: read.bytes, write: false },
                None => Access {
                    bytes: transit.layout.vector(&axes[1], 16) * bytes,
                    axes,
                    write: false,
                },
            }
        };
        let reads: Vec<Access> = readers.into_iter().map(access).collect();
        let granule = reads.iter().map(|read| read.bytes).fold(transit.write_bytes, u32::max);
        transit.layout.avoid_conflicts(self.chip, &reads, granule);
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
