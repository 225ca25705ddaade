//! The sequences that are being continued, their pages of the cache, and the indices that tell the
//! kernels of both.

use crate::kernels::llama;
use anyhow::Result;
use kernel_dsl::prelude::*;

pub const PAGE: usize = llama::PAGE as usize;

pub struct Sequence {
    /// The prompt, and what has followed it.
    pub tokens: Vec<u32>,
    pub prompt_length: usize,
    pub is_finished: bool,
    /// How many of the tokens have their keys and values in the cache.
    cached: usize,
    pages: Vec<usize>,
}

pub struct Batch {
    pub sequences: Vec<Sequence>,
    /// Pages are handed out in order, as sequences grow into them.
    pages_taken: usize,
}

/// One pass through the model, for the tokens of unfinished sequences that are not in the cache.
/// Those are packed, a row for each.
pub struct Step {
    /// For each row.
    pub tokens: Buffer<i32>,
    pub positions: Buffer<i32>,
    pub slots: Buffer<i32>,
    /// For each sequence.
    pub table: Buffer<i32>,
    pub lengths: Buffer<i32>,
    /// In the first pass, where a sequence may have several rows.
    pub prompts: Option<Prompts>,
}

pub struct Prompts {
    pub first_rows: Buffer<i32>,
    pub last_rows: Buffer<i32>,
    pub longest: usize,
}

impl Batch {
    pub fn new(prompts: Vec<Vec<u32>>) -> Self {
        let start = |tokens: Vec<u32>| Sequence {
            prompt_length: tokens.len(),
            tokens,
            is_finished: false,
            cached: 0,
            pages: Vec::new(),
        };
        Self { sequences: prompts.into_iter().map(start).collect(), pages_taken: 0 }
    }

    /// The rows of the first pass, which is the largest.
    pub fn prompt_tokens(&self) -> usize {
        self.sequences.iter().map(|sequence| sequence.prompt_length).sum()
    }

    /// The most pages that are taken, if each sequence grows by `tokens`.
    pub fn pages_for(&self, tokens: usize) -> usize {
        self.sequences.iter().map(|sequence| (sequence.prompt_length + tokens).div_ceil(PAGE)).sum()
    }

    /// Gives the new tokens their slots. It is `None` once every sequence has finished.
    pub fn next_step(&mut self, gpu: &Device) -> Result<Option<Step>> {
        let mut running: Vec<_> =
            self.sequences.iter_mut().filter(|own| !own.is_finished).collect();
        let Some(longest) = running.iter().map(|own| own.tokens.len()).max() else {
            return Ok(None);
        };
        let (is_first, width) = (self.pages_taken == 0, longest.div_ceil(PAGE));
        let [mut tokens, mut positions, mut slots] = [const { Vec::new() }; 3];
        let [mut table, mut lengths, mut first_rows, mut last_rows] = [const { Vec::new() }; 4];
        for sequence in &mut running {
            first_rows.push(tokens.len());
            for position in sequence.cached..sequence.tokens.len() {
                if position % PAGE == 0 {
                    sequence.pages.push(self.pages_taken);
                    self.pages_taken += 1;
                }
                tokens.push(sequence.tokens[position] as usize);
                positions.push(position);
                slots.push(sequence.pages[position / PAGE] * PAGE + position % PAGE);
            }
            sequence.cached = sequence.tokens.len();
            last_rows.push(tokens.len() - 1);
            lengths.push(sequence.tokens.len());
            table.extend(&sequence.pages);
            table.resize(lengths.len() * width, 0);
        }
        let upload = |numbers: &[usize]| -> Result<Buffer<i32>> {
            let narrowed: Result<Vec<i32>, _> = numbers.iter().map(|&n| n.try_into()).collect();
            Ok(gpu.upload(&narrowed?, [numbers.len()])?)
        };
        let prompts = || -> Result<_> {
            Ok(Prompts {
                first_rows: upload(&first_rows)?,
                last_rows: upload(&last_rows)?,
                longest,
            })
        };
        Ok(Some(Step {
            tokens: upload(&tokens)?,
            positions: upload(&positions)?,
            slots: upload(&slots)?,
            table: upload(&table)?.reshape([running.len(), width])?,
            lengths: upload(&lengths)?,
            prompts: is_first.then(prompts).transpose()?,
        }))
    }
}
