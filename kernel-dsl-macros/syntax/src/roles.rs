//! Decides how each dimension is covered.
//!
//! Batch dimensions are in no value's type, so this comes before typing, from a survey of the
//! syntax. Whatever the survey cannot read is a mistake that typing then reports.

use crate::names::{self, text, word};
use kernel_dsl_compiler::Options;
use kernel_dsl_compiler::ir::{DimId, Kernel, Param, ParamKind, Role};
use std::collections::BTreeSet;
use syn::visit::{self, Visit};

pub(crate) fn assign(kernel: &mut Kernel, options: &Options, body: &syn::Block) {
    let mut survey = Survey { kernel, found: Found::default() };
    survey.visit_block(body);
    let Found { walked, removed, accumulated, outer, loaded } = survey.found;
    let outputs: Vec<&Param> =
        kernel.params.iter().filter(|param| param.kind == ParamKind::Output).collect();
    let role = |dim: DimId| {
        let stored = outputs.iter().any(|output| output.dims.contains(&dim));
        // Workgroups that differ only along `dim` would race to update such an output.
        let shared = |output: &&Param| loaded.contains(&output.name) && !output.dims.contains(&dim);
        let tiled = match &accumulated {
            Some(dims) => dims.contains(&dim) && !outer.contains(&dim),
            None => outputs.iter().any(|out| out.dims.iter().rev().take(2).any(|&d| d == dim)),
        };
        if !stored && walked.contains(&dim) {
            Role::Walked
        } else if !stored || removed.contains(&dim) || outputs.iter().any(shared) {
            Role::Whole
        } else if tiled || options.tile.get(&dim).is_some_and(|&tile| tile > 1) {
            Role::Spread
        } else {
            Role::Batch
        }
    };
    let roles: Vec<Role> = (0..kernel.dims.len()).map(DimId).map(role).collect();
    kernel.dims.iter_mut().zip(roles).for_each(|(dim, role)| dim.role = role);
}

#[derive(Default)]
struct Found {
    walked: BTreeSet<DimId>,
    /// Reduced or contracted.
    removed: BTreeSet<DimId>,
    /// Named by a `zeros` or a `full`, if the kernel has one.
    accumulated: Option<BTreeSet<DimId>>,
    /// Named by one of those before two others. Tiles are matrices, so its tile would be 1.
    outer: BTreeSet<DimId>,
    loaded: BTreeSet<String>,
}

struct Survey<'a> {
    kernel: &'a Kernel,
    found: Found,
}

impl Survey<'_> {
    fn last_argument(&self, types: syn::Result<Vec<&syn::Type>>) -> Vec<DimId> {
        let last = types.ok().and_then(|mut types| types.pop());
        last.and_then(|ty| names::dims(self.kernel, ty).ok()).unwrap_or_default()
    }

    fn note_call(&mut self, name: &str, dims: Vec<DimId>) {
        match name {
            "zeros" | "full" => {
                self.found.outer.extend(dims.iter().rev().skip(2));
                self.found.accumulated.get_or_insert_default().extend(dims);
            }
            "dot" | "sum_over" | "max_over" | "min_over" => self.found.removed.extend(dims),
            _ => {}
        }
    }
}

impl Visit<'_> for Survey<'_> {
    fn visit_expr_path(&mut self, path: &syn::ExprPath) {
        match path.path.segments.iter().collect::<Vec<_>>()[..] {
            [dim, method] if method.ident == "tiles" => {
                self.found.walked.extend(names::dim_named(self.kernel, &dim.ident));
            }
            [function] if !function.arguments.is_none() => {
                let dims = self.last_argument(names::type_arguments(&function.arguments));
                self.note_call(&text(&function.ident), dims);
            }
            _ => {}
        }
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if let Some(list) = &call.turbofish {
            self.note_call(&text(&call.method), self.last_argument(names::bracketed_types(list)));
        }
        if call.method == "load" {
            self.found.loaded.extend(word(&call.receiver).map(text));
        }
        visit::visit_expr_method_call(self, call);
    }
}
