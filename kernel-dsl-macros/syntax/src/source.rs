//! Kernels and options from text, at run time.

use crate::place::Places;
use crate::scan::{self, Found};
use crate::{Definition, KernelFunction, Module, attribute, kernel_attribute, parse_tokens};
use kernel_dsl_compiler::{Options, Target, ir};
use proc_macro2::{Span, TokenStream};

/// A mistake in source text. It displays with its line, underlined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceError {
    /// What is wrong. Further lines name the calls and the instance that led there.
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
        let mut lines = message.lines();
        let (first, column) = (lines.next().unwrap_or_default(), columns.start + 1);
        write!(f, "{file}:{line}:{column}: {first}\n  {text}\n  {indent}{marks}")?;
        lines.try_for_each(|note| write!(f, "\n  {note}"))
    }
}

impl std::error::Error for SourceError {}

/// A `#[gemm_kernel]` function that has been found in some text, and not yet checked.
pub struct SourceKernel<'a> {
    found: Found,
    source: &'a str,
    file: &'a str,
}

impl SourceKernel<'_> {
    /// Its name, after those of the modules around it: `serving::append`.
    pub fn path(&self) -> String {
        self.found.path.join("::")
    }

    /// Whether `name` is its path, or the end of that.
    pub fn is_named(&self, name: &str) -> bool {
        self.found.is_named(name)
    }

    /// Checks and lowers each of its instances.
    pub fn parse(&self) -> Result<Vec<Definition>, SourceError> {
        self.lower().map_err(|error| SourceError::new(&error, self.source, self.file))
    }

    fn lower(&self) -> syn::Result<Vec<Definition>> {
        let Found { function, module, .. } = &self.found;
        let shared = module.as_ref().map(|items| items.stream()).unwrap_or_default();
        let item: syn::ItemFn = parse_tokens(function.clone())?;
        let shared: syn::File = parse_tokens(shared)?;
        let (arguments, attribute) =
            kernel_attribute(&item).expect("it starts with that attribute");
        let module = &Module::new(&shared.items)?;
        let lowered = KernelFunction { item: &item, arguments, attribute, module, file: self.file }
            .lower()?;
        Ok(lowered.into_iter().map(|(definition, _)| definition).collect())
    }
}

/// Every `#[gemm_kernel]` function in a Rust file, in order. Macros in it are not expanded.
pub fn find_kernels<'a>(
    source: &'a str,
    file: &'a str,
) -> Result<Vec<SourceKernel<'a>>, SourceError> {
    let tokens = tokens(source).map_err(|error| SourceError::new(&error, source, file))?;
    Ok(scan::kernels(tokens)
        .into_iter()
        .map(|found| SourceKernel { found, source, file })
        .collect())
}

/// Every instance of every kernel in a Rust file, in order.
pub fn parse_source(source: &str, file: &str) -> Result<Vec<Definition>, SourceError> {
    let kernels = find_kernels(source, file)?;
    Ok(kernels.iter().map(SourceKernel::parse).collect::<Result<Vec<_>, _>>()?.concat())
}

/// The options and any targets in text such as `tile(M = 128), lds_buffers = 2`.
pub fn parse_options(
    text: &str,
    kernel: &ir::Kernel,
) -> Result<(Options, Vec<Target>), SourceError> {
    tokens(text)
        .and_then(|tokens| {
            attribute::parse(tokens, kernel, &mut Places::new(Span::call_site(), ""))
        })
        .map_err(|error| SourceError::new(&error, text, "options"))
}

fn tokens(text: &str) -> syn::Result<TokenStream> {
    text.parse().map_err(|error: proc_macro2::LexError| {
        syn::Error::new(error.span(), "a bracket or quote is not closed, or this is not Rust")
    })
}
