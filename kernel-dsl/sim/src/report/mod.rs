//! The schedule report: why a kernel's matrix pipe is idle, as a short text or as one HTML file.

mod html;
mod listing;
mod text;

use crate::timing::{self, Buffer, Chip, Slot, Timeline, Timing};
use crate::{Launch, Program, Result};
use listing::Row;
use std::ops::Range;

/// The most waves that a report draws.
const WAVES: usize = 16;

/// A modelled launch, with the timeline of a CU that runs a typical workgroup.
///
/// Its `Display` is the short text, and [`Report::html`] is the page.
pub struct Report {
    symbol: String,
    /// What was launched, such as its sizes and options.
    caption: String,
    timing: Timing,
    /// One for each instruction.
    rows: Vec<Row>,
    waves: Vec<Timeline>,
    /// The vector registers that the descriptor asks for.
    registers: u32,
    /// The cycles of one steady trip of the first wave.
    trip: Option<Range<u64>>,
}

impl Report {
    /// Models a launch as [`timing::model`] does. `asm`, the program's text, gives the comments.
    pub fn new(
        program: &Program,
        asm: &str,
        launch: &Launch,
        buffers: &[Buffer],
        chip: &Chip,
    ) -> Result<Self> {
        let (timing, mut waves, pressure) = timing::schedule(program, launch, buffers, chip)?;
        waves.retain(|wave| wave.group < timing.resident as usize);
        waves.truncate(WAVES);
        let rows = listing::rows(program, asm, &pressure);
        let trip = timing.steady.as_ref().and_then(|steady| {
            let lines = steady.lines[0]..=steady.lines[1];
            let in_loop =
                |slot: &&Slot| slot.steady && lines.contains(&rows[slot.pc as usize].line);
            let first = waves[0].slots.iter().find(in_loop)?;
            let again = waves[0]
                .slots
                .iter()
                .find(|slot| slot.pc == first.pc && slot.issued > first.issued)?;
            Some(first.issued..again.issued)
        });
        let (symbol, registers) = (program.symbol.clone(), program.descriptor.next_free_vgpr);
        let caption = format!("grid {:?} of {:?} work-items", launch.grid, launch.block);
        Ok(Self { symbol, caption, timing, rows, waves, registers, trip })
    }

    /// The same, with a line that says what was launched in place of the grid.
    pub fn with_caption(self, caption: String) -> Self {
        Self { caption, ..self }
    }

    /// The Rust file and line that each instruction is blamed on, in the program's order.
    pub fn sources(&self) -> impl Iterator<Item = Option<(&str, u32)>> {
        self.rows.iter().map(|row| row.source.as_ref().map(|(file, line)| (&**file, *line)))
    }

    /// The figures behind the report.
    pub fn timing(&self) -> &Timing {
        &self.timing
    }
}
