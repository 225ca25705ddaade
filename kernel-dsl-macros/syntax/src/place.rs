//! Where in the source each part of a kernel came from.

use kernel_dsl_compiler::Blame;
use kernel_dsl_compiler::OptionName;
use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote};
use std::fmt::Display;
use std::rc::Rc;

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

    pub fn line(self) -> u32 {
        self.first.start().line as u32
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

/// A call of a helper that is being inlined.
#[derive(Debug)]
pub(crate) struct Call {
    pub helper: String,
    pub place: Place,
    /// The call of the helper that this one stands in.
    pub outer: Option<Rc<Call>>,
}

impl Call {
    /// This call and those around it, the innermost first.
    pub fn chain(&self) -> impl Iterator<Item = &Call> {
        std::iter::successors(Some(self), |call| call.outer.as_deref())
    }

    /// Adds this call to an error in the helper. A macro's error can underline only one place.
    pub fn annotate(&self, error: syn::Error, file: &str) -> syn::Error {
        let Self { helper, place, .. } = self;
        let start = place.first.start();
        let (line, column) = (start.line, start.column + 1);
        reworded(&error, format!("{error}\nin `{helper}`, called at {file}:{line}:{column}"))
    }
}

/// The same tokens underlined, with another message.
pub(crate) fn reworded(error: &syn::Error, message: impl Display) -> syn::Error {
    // These tokens begin and end with the error's spans, which it gives out in no other way.
    Place::from(&error.to_compile_error()).error(message)
}

/// The tokens behind everything that the compiler can blame.
#[derive(Debug)]
pub struct Places {
    attribute: Span,
    file: String,
    known: Vec<(Blame, Place)>,
    /// Where each value is computed, and the call that led there.
    pub(crate) values: Vec<(Place, Option<Rc<Call>>)>,
}

impl Places {
    pub(crate) fn new(attribute: Span, file: &str) -> Self {
        Self { attribute, file: file.into(), known: Vec::new(), values: Vec::new() }
    }

    pub(crate) fn file(&self) -> &str {
        &self.file
    }

    pub(crate) fn record(&mut self, blame: Blame, place: impl Into<Place>) {
        self.known.push((blame, place.into()));
    }

    pub(crate) fn find(&self, blame: Blame) -> Option<Place> {
        self.known.iter().find(|(known, _)| *known == blame).map(|&(_, place)| place)
    }

    /// An error at a place that `call` led to.
    pub(crate) fn error_within(
        &self,
        place: Place,
        call: Option<&Call>,
        message: impl Display,
    ) -> syn::Error {
        let calls = call.into_iter().flat_map(Call::chain);
        calls.fold(place.error(message), |error, call| call.annotate(error, &self.file))
    }

    /// An error that underlines the blamed tokens, or what is nearest if the author left them out.
    pub fn error(&self, blame: Blame, message: impl Display) -> syn::Error {
        let wider = match blame {
            Blame::Value(value) if value.0 < self.values.len() => {
                let (place, call) = &self.values[value.0];
                return self.error_within(*place, call.as_deref(), message);
            }
            Blame::Dim(option, _) => Blame::Option(option),
            Blame::Tensor(_, tensor) => Blame::Param(tensor),
            Blame::Group(_) => Blame::Option(OptionName::Schedule),
            _ => blame,
        };
        self.find(blame).or(self.find(wider)).unwrap_or(self.attribute.into()).error(message)
    }
}
