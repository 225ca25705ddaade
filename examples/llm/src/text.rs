//! From prompts to tokens, and from new tokens to the standard output.

use crate::batch::Sequence;
use crate::checkpoint::Config;
use anyhow::{Result, anyhow, ensure};
use std::io::Write;
use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions, Override, Tokenizer};

/// A prompt's tokens, if the model knows them and has room for `new` more.
pub fn encode(
    tokenizer: &Tokenizer,
    config: &Config,
    prompt: &str,
    new: usize,
) -> Result<Vec<u32>> {
    let mut whole = EncodeOptions::default();
    (whole.padding, whole.truncation) = (Override::Off, Override::Off);
    let encodings = tokenizer.encode(prompt, &whole).wait().map_err(|cause| anyhow!(cause))?;
    let tokens = encodings[0].ids().to_vec();
    let (length, &Config { context, vocabulary, .. }) = (tokens.len(), config);
    ensure!(length > 0, "it has no tokens, so there is nothing to continue");
    ensure!(
        length + new <= context,
        "its {length} tokens and {new} new ones do not fit the model's context of {context}"
    );
    ensure!(
        tokens.iter().all(|&token| (token as usize) < vocabulary),
        "tokenizer.json gives it a token outside the model's vocabulary of {vocabulary}"
    );
    Ok(tokens)
}

/// Prints each continuation and a newline, in the prompts' order. The first that is unfinished
/// streams, and the later ones wait for it.
pub struct Printer<'a> {
    tokenizer: &'a Tokenizer,
    /// How many sequences are out in full.
    finished: usize,
    /// The next one's decoder, and how many of its tokens that has seen.
    current: Option<(DecodeStream, usize)>,
}

impl<'a> Printer<'a> {
    pub fn new(tokenizer: &'a Tokenizer) -> Self {
        Self { tokenizer, finished: 0, current: None }
    }

    pub fn print_news(&mut self, sequences: &[Sequence]) -> Result<()> {
        let mut out = std::io::stdout().lock();
        for Sequence { tokens, prompt_length, is_finished, .. } in &sequences[self.finished..] {
            let (stream, seen) = self.current.get_or_insert_with(|| {
                let (prompt, options) =
                    (tokens[..*prompt_length].to_vec(), DecodeOptions::default());
                (DecodeStream::new(self.tokenizer.clone(), prompt, options), *prompt_length)
            });
            for &token in &tokens[std::mem::replace(seen, tokens.len())..] {
                let text = stream.step(&[token]).map_err(|cause| anyhow!(cause))?;
                write!(out, "{}", text.unwrap_or_default())?;
            }
            if !is_finished {
                break;
            }
            writeln!(out)?;
            (self.finished, self.current) = (self.finished + 1, None);
        }
        Ok(out.flush()?)
    }
}
