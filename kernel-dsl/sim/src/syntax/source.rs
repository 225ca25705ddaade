//! A whole file: comments, labels, directives and statements. It also reads `llvm-objdump` listings.

use super::expression::{Symbols, evaluate, split_word};
use super::{Arguments, Parsed, Problem};
use crate::Result;
use std::collections::HashMap;
use std::ops::Range;

/// One instruction, not yet decoded.
#[derive(Debug)]
pub(crate) struct Statement<'a> {
    pub line: u32,
    pub text: &'a str,
    /// The comment lines above it and the comment after it.
    pub comment: String,
    /// Its address, which only a disassembly gives.
    pub address: Option<u64>,
    pub mnemonic: &'a str,
    /// The text after the mnemonic.
    pub tail: &'a str,
    pub arguments: Parsed<Arguments<'a>>,
    /// The instruction after `::`.
    pub dual: Option<(&'a str, Parsed<Arguments<'a>>)>,
    /// Whether it is aligned to 256 bytes.
    pub aligned: bool,
}

/// An `.amdhsa_kernel` block.
#[derive(Debug)]
pub(crate) struct Kernel<'a> {
    pub name: &'a str,
    pub fields: HashMap<String, u32>,
}

#[derive(Debug, Default)]
pub(crate) struct Source<'a> {
    pub kernels: Vec<Kernel<'a>>,
    pub statements: Vec<Statement<'a>>,
    /// The statement that each label stands before.
    pub labels: HashMap<&'a str, usize>,
    /// The address and the bytes of the read-only data, as our own disassembly lists them.
    pub constant_data: (u64, Vec<u8>),
    /// The statement before which a function's `.size` stands.
    ends: HashMap<&'a str, usize>,
    symbols: Symbols<'a>,
    comment: String,
    aligned: bool,
    in_data: bool,
}

impl<'a> Source<'a> {
    /// Takes text that has been through [`Source::blank_block_comments`].
    pub fn parse(text: &'a str) -> Result<Self> {
        let mut source = Self::default();
        let mut in_metadata = false;
        for (line, whole) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let (code, comment) = split_comment(whole);
            if in_metadata || code == ".amdgpu_metadata" {
                in_metadata = code != ".end_amdgpu_metadata";
            } else {
                source.line(line, code, comment).map_err(|problem| problem.at(line, code))?;
            }
        }
        Ok(source)
    }

    /// The processor that `.amdgcn_target` names.
    pub fn target(text: &str) -> Option<&str> {
        let triple = text
            .lines()
            .find_map(|line| {
                line.trim_start_matches(['\u{feff}', ' ', '\t']).strip_prefix(".amdgcn_target")
            })?
            .split('"')
            .nth(1)?;
        Some(triple.find("gfx").map_or(triple, |at| &triple[at..]))
    }

    /// Replaces each `/* */` comment by a space, and keeps its line breaks.
    pub fn blank_block_comments(text: &str) -> String {
        let (mut result, mut rest) = (String::with_capacity(text.len()), text);
        while let Some((before, after)) = rest.split_once("/*") {
            result.push_str(before);
            let line = &result[result.rfind('\n').map_or(0, |at| at + 1)..];
            if line.contains(';')
                || line.contains("//")
                || line.contains('"')
                || line.trim_start().starts_with('#')
            {
                let (remainder, next) = after.split_at(after.find('\n').unwrap_or(after.len()));
                result.extend(["/*", remainder]);
                rest = next;
            } else {
                let (comment, next) = after.split_once("*/").unwrap_or((after, ""));
                result.push(' ');
                result.extend(comment.matches('\n'));
                rest = next;
            }
        }
        result + rest
    }

    /// The statements of the function that starts at the label `name`.
    pub fn function(&self, name: &str) -> Option<Range<usize>> {
        let start = *self.labels.get(name)?;
        let others = self.kernels.iter().filter_map(|kernel| self.labels.get(kernel.name));
        let end = others.chain(self.ends.get(name)).copied().filter(|&end| end > start).min();
        Some(start..end.unwrap_or(self.statements.len()))
    }

    fn line(&mut self, line: u32, mut code: &'a str, comment: &str) -> Parsed<()> {
        let address = comment
            .split_once(": ")
            .filter(|(digits, _)| digits.len() == 12)
            .and_then(|(digits, _)| u64::from_str_radix(digits, 16).ok());
        if address.is_none() && !comment.is_empty() {
            self.comment.extend([if self.comment.is_empty() { "" } else { "\n" }, comment]);
        }
        if let Some((_, label)) =
            code.strip_suffix(">:").and_then(|heading| heading.split_once('<'))
        {
            self.labels.insert(label, self.statements.len());
            return Ok(());
        }
        if code == "..."
            || code.starts_with("Disassembly of section")
            || code.ends_with("file format elf64-amdgpu")
        {
            return Ok(());
        }
        loop {
            let (word, tail) = split_word(code);
            let tail = tail.trim_ascii_start();
            match (word.as_bytes(), tail.as_bytes()) {
                ([], []) => return Ok(()),
                ([], _) => return Err("expected an instruction, a label or a directive".into()),
                ([b'0'..=b'9', ..], [b':', ..]) => {
                    return Err(Problem::NeedsAssembler("a numbered label".into()));
                }
                (_, [b':', ..]) => {
                    if self.labels.insert(word, self.statements.len()).is_some() {
                        return Err(format!("the label `{word}` is defined twice").into());
                    }
                    code = tail[1..].trim_ascii_start();
                    continue;
                }
                (_, [b'=', ..]) => self.define(word, &tail[1..]),
                ([b'.', ..], _) if !is_data(word) => return self.directive(word, tail),
                _ if self.in_data && is_data(word) => {}
                _ => self.statement(line, code, address),
            }
            return Ok(());
        }
    }

    fn statement(&mut self, line: u32, text: &'a str, address: Option<u64>) {
        let (first, second) =
            text.split_once("::").map_or((text, None), |(first, second)| (first, Some(second)));
        let (mnemonic, tail) = split_word(first);
        let dual = second.map(|second| split_word(second.trim_ascii_start()));
        self.statements.push(Statement {
            line,
            text,
            comment: std::mem::take(&mut self.comment),
            address,
            mnemonic,
            tail: tail.trim_ascii(),
            arguments: Arguments::parse(tail, &self.symbols),
            dual: dual.map(|(mnemonic, tail)| (mnemonic, Arguments::parse(tail, &self.symbols))),
            aligned: std::mem::take(&mut self.aligned)
                || address.is_some_and(|address| address % 256 == 0),
        });
    }

    /// A symbol whose value is out of reach matters only if something uses it.
    fn define(&mut self, name: &'a str, value: &str) {
        match evaluate(value, &self.symbols) {
            Ok(value) => self.symbols.insert(name, value),
            Err(_) => self.symbols.remove(name),
        };
    }

    fn directive(&mut self, name: &str, tail: &'a str) -> Parsed<()> {
        let (first, second) =
            tail.split_once(',').map_or((tail, ""), |(first, second)| (first.trim_ascii(), second));
        match name {
            ".set" | ".equ" | ".equiv" => self.define(first, second),
            ".amdhsa_kernel" => self.kernels.push(Kernel { name: tail, fields: HashMap::new() }),
            ".constant_data" => {
                let row = tail.split_once(' ').and_then(|(address, bytes)| {
                    u64::from_str_radix(address, 16).ok().zip(super::decode_hex(bytes))
                });
                let (address, bytes) =
                    row.ok_or("expected an address and bytes, in hexadecimal")?;
                if self.constant_data.1.is_empty() {
                    self.constant_data.0 = address;
                }
                self.constant_data.1.extend(bytes);
            }
            ".text" => self.in_data = false,
            ".data" | ".rodata" | ".bss" => self.in_data = true,
            ".section" => self.in_data = !first.trim_matches('"').starts_with(".text"),
            ".p2align" | ".p2alignl" => self.aligned |= first == "8" && !self.in_data,
            ".size" => drop(self.ends.insert(first, self.statements.len())),
            ".include" | ".incbin" => {
                return Err("the assembly must be complete in one file".into());
            }
            ".macro" | ".rept" | ".irp" | ".irpc" => {
                return Err(Problem::NeedsAssembler(format!("`{name}`")));
            }
            _ if name.starts_with(".if") => {
                return Err(Problem::NeedsAssembler(format!("`{name}`")));
            }
            ".amdhsa_code_object_version" | ".amdhsa_inst_pref_size" => {}
            _ => {
                if let Some((field, kernel)) =
                    name.strip_prefix(".amdhsa_").zip(self.kernels.last_mut())
                {
                    let value = u32::try_from(evaluate(tail, &self.symbols)?)
                        .map_err(|_| "the value is out of range")?;
                    kernel.fields.insert(field.to_owned(), value);
                }
            }
        }
        Ok(())
    }
}

fn is_data(directive: &str) -> bool {
    const DATA: &str = ".long .byte .short .quad .int .word .hword .octa .value .2byte .4byte .8byte \
                        .fill .space .skip .zero .org .float .single .double .ascii .asciz .string \
                        .sleb128 .uleb128 .dc .dcb .ds";
    // `.dc.l` and its like give a size after a second dot.
    let name = directive.rsplit_once('.').map(|pair| pair.0).filter(|stem| !stem.is_empty());
    let name = name.unwrap_or(directive);
    DATA.split(' ').any(|data| data.eq_ignore_ascii_case(name))
}

fn split_comment(line: &str) -> (&str, &str) {
    let line = line.trim_ascii();
    let (bytes, mut at) = (line.as_bytes(), 0);
    while at < bytes.len() {
        match bytes[at] {
            b';' => break,
            b'#' if at == 0 => break,
            b'/' if bytes.get(at + 1) == Some(&b'/') => break,
            _ => at += 1,
        }
    }
    (line[..at].trim_ascii(), line[at..].trim_start_matches([';', '/', '#']).trim_ascii())
}
