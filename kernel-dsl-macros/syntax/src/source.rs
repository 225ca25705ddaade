//! Kernels and options from text, at run time.

use crate::place::Places;
use crate::{Definition, attribute, check_depth};
use kernel_dsl_compiler::{Options, Target, ir};
use proc_macro2::{Span, TokenStream};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};

/// A mistake in source text. It displays with its line, underlined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceError {
    /// What is wrong.
    pub message: String,
    /// The name of the text.
    pub file: String,
    /// The line, counted from 1.
    pub line: usize,
    /// The offending characters of that line, counted from 0.
    pub columns: std::ops::Range<usize>,
    /// That line's text.
    pub text: String,
}

impl SourceError {
    fn new(error: &syn::Error, source: &str, file: &str) -> Self {
        let (start, end) = (error.span().start(), error.span().end());
        let text = source.lines().nth(start.line.saturating_sub(1)).unwrap_or_default();
        let last = if end.line == start.line { end.column } else { text.chars().count() };
        Self {
            message: error.to_string(),
            file: file.into(),
            line: start.line,
            columns: start.column..last,
            text: text.replace('\t', " "),
        }
    }
}

impl std::fmt::Display for SourceError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const SHOWN: usize = 160;
        let Self { message, file, line, columns, text } = self;
        let skipped = columns.start.saturating_sub(SHOWN / 2);
        let text: String = text.chars().skip(skipped).take(SHOWN).collect();
        let indent = " ".repeat(columns.start - skipped);
        let marks = "^".repeat(columns.len().clamp(1, SHOWN / 2));
        write!(f, "{file}:{line}:{}: {message}\n  {text}\n  {indent}{marks}", columns.start + 1)
    }
}

impl std::error::Error for SourceError {}

/// Every `#[gemm_kernel]` function in a Rust file, in order. Macros in it are not expanded.
pub fn parse_source(source: &str, file: &str) -> Result<Vec<Definition>, SourceError> {
    let parse = || {
        let mut finder = Finder(Vec::new());
        finder.visit_file(&syn::parse2(tokens(source)?)?);
        finder.0.into_iter().collect::<syn::Result<Vec<_>>>()
    };
    let mut definitions = parse().map_err(|error| SourceError::new(&error, source, file))?;
    definitions.iter_mut().for_each(|definition| definition.kernel.file = file.into());
    Ok(definitions)
}

/// The options and any targets in text such as `tile(M = 128), lds_buffers = 2`.
pub fn parse_options(
    text: &str,
    kernel: &ir::Kernel,
) -> Result<(Options, Vec<Target>), SourceError> {
    tokens(text)
        .and_then(|tokens| attribute::parse(tokens, kernel, &mut Places::new(Span::call_site())))
        .map_err(|error| SourceError::new(&error, text, "options"))
}

fn tokens(text: &str) -> syn::Result<TokenStream> {
    let tokens: TokenStream = text.parse().map_err(|error: proc_macro2::LexError| {
        syn::Error::new(error.span(), "a bracket or quote is not closed, or this is not Rust")
    })?;
    check_depth(tokens.clone())?;
    Ok(tokens)
}

struct Finder(Vec<syn::Result<Definition>>);

impl Visit<'_> for Finder {
    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        let ours = |attribute: &&syn::Attribute| {
            attribute.path().segments.last().is_some_and(|last| last.ident == "gemm_kernel")
        };
        let Some(attribute) = function.attrs.iter().find(ours) else {
            return visit::visit_item_fn(self, function);
        };
        let arguments = attribute.meta.require_list().map(|list| list.tokens.clone());
        let parsed = crate::parse(arguments.unwrap_or_default(), attribute.span(), function);
        self.0.push(parsed.map(|(definition, _)| definition));
    }
}
