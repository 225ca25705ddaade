//! `dbg!`, the one macro that a kernel can use.

use super::Builder;
use super::record::record;
use super::term::{Placed, Term};
use crate::attribute::List;
use crate::place::fail;
use kernel_dsl_compiler::ir::Statement;
use quote::ToTokens;
use syn::visit::Visit;
use syn::{Expr, Result};

impl<'a> Builder<'a, '_> {
    /// As in Rust, it yields its argument, or a tuple of several.
    pub(super) fn macro_call(&mut self, call: &'a syn::Macro) -> Result<Term> {
        if call.path.segments.last().is_none_or(|name| name.ident != "dbg") {
            return fail(call, "the only macro that a kernel can use is `dbg!`");
        }
        let mut yielded = Vec::new();
        for argument in call.parse_body_with(List::parse_terminated)? {
            let argument: &'a Expr = self.parsed.alloc(argument);
            crate::module::refuse_cfg(|finder| finder.visit_expr(argument))?;
            let placed = self.expression(argument)?;
            self.debug(&placed, tidied(&argument.to_token_stream().to_string()))?;
            yielded.push(placed.term);
        }
        match yielded.len() {
            0 => fail(call, "`dbg!` takes the tiles to print, as in `dbg!(x)`"),
            1 => Ok(yielded.remove(0)),
            _ => record(None, yielded, call.into()),
        }
    }

    fn debug(&mut self, placed: &Placed, text: String) -> Result<()> {
        if let Term::Record(record) = self.dereferenced(placed.term.clone()) {
            let mut fields = self.field_names(&record).into_iter().zip(record.fields);
            return fields.try_for_each(|(name, field)| {
                self.debug(&field.at(placed.place), format!("{text}.{name}"))
            });
        }
        let (value, line) = (self.settled(self.as_operand(placed)?)?, self.line(placed.place));
        self.statements.push(Statement::Debug { value, text, line });
        Ok(())
    }
}

/// Takes out the spaces that printing tokens puts in, as in `x . max_over :: < N > ()`.
fn tidied(text: &str) -> String {
    let pairs = [(" :: < ", "::<"), (" > (", ">("), (" :: ", "::"), (" . ", "."), (" ,", ",")];
    let text =
        pairs.iter().fold(text.to_string(), |text, (loose, tight)| text.replace(loose, tight));
    let mut words = text.split(" (");
    let first = words.next().unwrap_or_default().to_string();
    words.fold(first, |text, word| {
        let is_call = text.ends_with(|last: char| last.is_alphanumeric() || last == '_');
        format!("{text}{}({word}", if is_call { "" } else { " " })
    })
}
