//! Where in the source each part of a kernel came from.

use kernel_dsl_compiler::Blame;
use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote};
use std::fmt::Display;

/// A run of tokens. Stable Rust cannot join spans, so it keeps both ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    first: Span,
    last: Span,
}

impl Place {
    pub fn error(self, message: impl Display) -> syn::Error {
        let [first, last] = [self.first, self.last].map(|span| Ident::new("end", span));
        syn::Error::new_spanned(quote!(#first #last), message)
    }

    pub fn line(self) -> kernel_dsl_compiler::ir::Line {
        kernel_dsl_compiler::ir::Line { own: self.first.start().line as u32, call: 0 }
    }
}

impl From<Span> for Place {
    fn from(span: Span) -> Self {
        Self { first: span, last: span }
    }
}

impl<T: ToTokens> From<&T> for Place {
    fn from(syntax: &T) -> Self {
        let mut spans = syntax.to_token_stream().into_iter().map(|token| token.span());
        let first = spans.next().unwrap_or_else(Span::call_site);
        Self { first, last: spans.last().unwrap_or(first) }
    }
}

pub(crate) fn fail<T>(place: impl Into<Place>, message: impl Display) -> syn::Result<T> {
    Err(place.into().error(message))
}

/// The tokens behind everything that the compiler can blame.
#[derive(Debug)]
pub struct Places {
    attribute: Span,
    known: Vec<(Blame, Place)>,
}

impl Places {
    pub(crate) fn new(attribute: Span) -> Self {
        Self { attribute, known: Vec::new() }
    }

    pub(crate) fn record(&mut self, blame: Blame, place: impl Into<Place>) {
        self.known.push((blame, place.into()));
    }

    pub(crate) fn find(&self, blame: Blame) -> Option<Place> {
        self.known.iter().find(|(known, _)| *known == blame).map(|&(_, place)| place)
    }

    /// An error that underlines the blamed tokens, or what is nearest if the author left them out.
    pub fn error(&self, blame: Blame, message: impl Display) -> syn::Error {
        let wider = match blame {
            Blame::Dim(option, _) => Blame::Option(option),
            Blame::Tensor(_, tensor) => Blame::Param(tensor),
            Blame::Group(_) => Blame::Option("schedule"),
            _ => blame,
        };
        self.find(blame).or(self.find(wider)).unwrap_or(self.attribute.into()).error(message)
    }
}
