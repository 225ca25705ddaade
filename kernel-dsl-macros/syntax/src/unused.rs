//! Finds the parameters, variables and helpers that nothing uses.
//!
//! It looks at the syntax alone, so that a name which only some instances read counts as read.

use crate::names::{self, text};
use proc_macro2::Ident;
use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Expr, FnArg, Item, ItemFn, Signature, Visibility};

/// A name that is bound and never read.
pub struct Unused<'a> {
    /// Where it is bound.
    pub name: &'a Ident,
    /// The `allow`s and their kin on the functions and statements around it.
    pub lints: Vec<&'a Attribute>,
}

/// The unused names in a function, or in each function of an `impl`.
pub fn unused_names(item: &Item) -> Vec<Unused<'_>> {
    let mut survey = Survey::default();
    survey.visit_item(item);
    survey.unused.sort_by_key(|unused| unused.name.span().start());
    survey.unused
}

/// The private functions of a module whose names appear nowhere else in it.
pub fn uncalled_helpers(items: &[Item]) -> Vec<&ItemFn> {
    let words: Vec<Ident> =
        items.iter().flat_map(|item| names::words(item.to_token_stream())).collect();
    let helpers = items.iter().filter_map(|item| match item {
        Item::Fn(function) if crate::kernel_attribute(function).is_none() => Some(function),
        _ => None,
    });
    let is_uncalled =
        |helper: &&ItemFn| words.iter().filter(|&word| *word == helper.sig.ident).count() == 1;
    helpers
        .filter(|helper| matches!(helper.vis, Visibility::Inherited))
        .filter(is_uncalled)
        .collect()
}

#[derive(Default)]
struct Survey<'a> {
    /// Each name in scope, the innermost last, and whether it has been read.
    scope: Vec<(Unused<'a>, bool)>,
    lints: Vec<&'a Attribute>,
    unused: Vec<Unused<'a>>,
}

impl<'a> Survey<'a> {
    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let outer = self.scope.len();
        visit(self);
        let unread = self.scope.drain(outer..).filter(|(_, read)| !read).map(|(name, _)| name);
        self.unused.extend(unread.filter(|unused| !text(unused.name).starts_with('_')));
    }

    fn under(&mut self, attributes: &'a [Attribute], visit: impl FnOnce(&mut Self)) {
        let outer = self.lints.len();
        let levels = ["allow", "expect", "warn", "deny"];
        let is_lint = |attribute: &&Attribute| levels.iter().any(|l| attribute.path().is_ident(l));
        self.lints.extend(attributes.iter().filter(is_lint));
        visit(self);
        self.lints.truncate(outer);
    }

    fn function(&mut self, attributes: &'a [Attribute], signature: &'a Signature, body: &'a Block) {
        self.under(attributes, |survey| {
            survey.scoped(|survey| {
                for input in &signature.inputs {
                    // An `Extent` has done its work by being there.
                    if let FnArg::Typed(input) = input
                        && names::type_name(&input.ty).is_none_or(|ty| ty.ident != "Extent")
                    {
                        survey.under(&input.attrs, |survey| survey.visit_pat(&input.pat));
                    }
                }
                survey.visit_block(body);
            });
        });
    }

    fn read(&mut self, name: &Ident) {
        let name = text(name);
        if let Some(entry) = self.scope.iter_mut().rfind(|(bound, _)| text(bound.name) == name) {
            entry.1 = true;
        }
    }
}

impl<'a> Visit<'a> for Survey<'a> {
    fn visit_item_fn(&mut self, function: &'a syn::ItemFn) {
        self.function(&function.attrs, &function.sig, &function.block);
    }

    fn visit_impl_item_fn(&mut self, function: &'a syn::ImplItemFn) {
        self.function(&function.attrs, &function.sig, &function.block);
    }

    fn visit_item_impl(&mut self, item: &'a syn::ItemImpl) {
        self.under(&item.attrs, |survey| visit::visit_item_impl(survey, item));
    }

    fn visit_block(&mut self, block: &'a Block) {
        self.scoped(|survey| visit::visit_block(survey, block));
    }

    fn visit_local(&mut self, local: &'a syn::Local) {
        self.under(&local.attrs, |survey| {
            local.init.iter().for_each(|init| survey.visit_expr(&init.expr));
            survey.visit_pat(&local.pat);
        });
    }

    fn visit_pat_ident(&mut self, pattern: &'a syn::PatIdent) {
        self.scope.push((Unused { name: &pattern.ident, lints: self.lints.clone() }, false));
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Path(path) => path.path.get_ident().into_iter().for_each(|name| self.read(name)),
            Expr::Macro(call) => self.visit_macro(&call.mac),
            Expr::Closure(_) => self.scoped(|survey| visit::visit_expr(survey, expr)),
            // The variable of a loop over tiles may serve only to say that there is a loop.
            Expr::ForLoop(walk) => {
                self.visit_expr(&walk.expr);
                self.scoped(|survey| {
                    let outer = survey.scope.len();
                    survey.visit_pat(&walk.pat);
                    survey.scope[outer..].iter_mut().for_each(|(_, read)| *read = true);
                    survey.visit_block(&walk.body);
                });
            }
            // Assigning to a variable does not read it, so a sum that is never stored is found.
            Expr::Assign(assign) if names::word(&assign.left).is_some() => {
                self.visit_expr(&assign.right)
            }
            Expr::Binary(binary)
                if names::is_assignment(&binary.op) && names::word(&binary.left).is_some() =>
            {
                self.visit_expr(&binary.right);
            }
            _ => visit::visit_expr(self, expr),
        }
    }

    fn visit_macro(&mut self, call: &'a syn::Macro) {
        names::words(call.tokens.clone()).iter().for_each(|word| self.read(word));
    }
}
