//! `instances(T = [f16, bf16], CAUSAL = [false, true])`.

use crate::attribute::List;
use crate::lower;
use crate::module::Module;
use crate::names::{self, bare, text, word};
use crate::place::{fail, reworded};
use kernel_dsl_compiler::Target;
use kernel_dsl_compiler::ir::Element;
use proc_macro2::TokenStream;
use quote::quote;
use serde::{Deserialize, Serialize};
use std::fmt;
use syn::parse::Parser;
use syn::{Expr, GenericParam, Generics, Result};

/// Each instance is compiled for each target while the crate builds.
const MAX_INSTANCES: usize = 64;

/// The value of one generic parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GenericValue {
    /// An element type.
    Element(Element),
    /// That of a `const NAME: bool`.
    Bool(bool),
    /// That of a `const` of an integer type.
    Integer(i64),
}

/// A value for each parameter that `instances(..)` lists, in the order of the function's generic
/// parameters. It displays as `T=f16,CAUSAL=true`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance(pub Vec<(String, GenericValue)>);

impl Instance {
    /// Whether the target has all its element types.
    pub fn suits(&self, target: Target) -> bool {
        self.0.iter().all(|(_, value)| match value {
            GenericValue::Element(element) => target.has_element(*element),
            GenericValue::Bool(_) | GenericValue::Integer(_) => true,
        })
    }

    /// Adds to an error which instance it is in, if the kernel has instances.
    pub fn annotate(&self, error: syn::Error) -> syn::Error {
        if self.0.is_empty() {
            error
        } else {
            reworded(&error, format!("{error}\nin the instance {self}"))
        }
    }

    pub(crate) fn value(&self, name: &str) -> Option<GenericValue> {
        self.0.iter().find(|(own, _)| own == name).map(|&(_, value)| value)
    }
}

impl fmt::Display for GenericValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Element(element) => element.fmt(f),
            Self::Bool(truth) => truth.fmt(f),
            Self::Integer(number) => number.fmt(f),
        }
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        f.write_str(&pairs.join(","))
    }
}

/// The attribute's arguments, with `instances(..)` taken out of them.
pub(crate) struct Split {
    /// Every combination, the last parameter's values changing fastest. There is at least one.
    pub instances: Vec<Instance>,
    pub options: TokenStream,
}

pub(crate) fn split(arguments: TokenStream, generics: &Generics, module: &Module) -> Result<Split> {
    crate::check_depth(arguments.clone())?;
    // Other options need not be expressions, so only this one is parsed here.
    let tokens: Vec<_> = arguments.into_iter().collect();
    let is_comma =
        |token: &_| matches!(token, proc_macro2::TokenTree::Punct(p) if p.as_char() == ',');
    let (mut written, mut options) = (None, TokenStream::new());
    for argument in tokens.split_inclusive(is_comma) {
        let argument: TokenStream = argument.iter().cloned().collect();
        if names::words(argument.clone()).first().is_none_or(|first| first != "instances") {
            options.extend(argument);
        } else if let Some(expr) = List::parse_terminated.parse2(argument)?.into_iter().next() {
            if written.is_some() {
                return fail(&expr, "`instances` is given twice");
            }
            written = Some(expr);
        }
    }
    let mut instances = vec![Instance::default()];
    let lists = written.as_ref().map_or(Ok(Vec::new()), |expr| lists(expr, generics, module))?;
    for (name, values) in lists {
        if instances.len() * values.len() > MAX_INSTANCES {
            return fail(
                &quote!(#written),
                format!("this makes more than {MAX_INSTANCES} instances"),
            );
        }
        let extended = |instance: &Instance, value| {
            Instance([instance.0.clone(), vec![(name.clone(), value)]].concat())
        };
        instances = instances
            .iter()
            .flat_map(|old| values.iter().map(|&value| extended(old, value)))
            .collect();
    }
    Ok(Split { instances, options })
}

/// Each listed parameter with its values, in the order of `generics`.
fn lists(
    written: &Expr,
    generics: &Generics,
    module: &Module,
) -> Result<Vec<(String, Vec<GenericValue>)>> {
    const FORM: &str =
        "`instances` is written as in `instances(T = [f16, bf16], CAUSAL = [false, true])`";
    let Expr::Call(call) = bare(written) else { return fail(written, FORM) };
    let parameters: Vec<(String, &GenericParam)> = names::generic_parameters(generics)
        .map(|(name, parameter)| (text(name), parameter))
        .collect();
    let known: Vec<&String> = parameters.iter().map(|(name, _)| name).collect();
    let mut lists = vec![Vec::new(); parameters.len()];
    for entry in &call.args {
        let Expr::Assign(assign) = bare(entry) else { return fail(entry, FORM) };
        let Some(name) = word(&assign.left) else { return fail(entry, FORM) };
        let index = names::position("generic parameter", name, &known)?;
        if !lists[index].is_empty() {
            return fail(entry, format!("`{name}` is given twice in `instances`"));
        }
        let values = match bare(&assign.right) {
            Expr::Array(array) if array.elems.is_empty() => {
                return fail(array, "list at least one value");
            }
            Expr::Array(array) => array.elems.iter().collect(),
            only => vec![only],
        };
        for expr in values.into_iter().take(MAX_INSTANCES + 1) {
            let value = lower::generic_value(parameters[index].1, expr, module)?;
            if lists[index].contains(&value) {
                return fail(expr, format!("`{value}` is listed twice"));
            }
            lists[index].push(value);
        }
    }
    let named = known.into_iter().cloned().zip(lists);
    Ok(named.filter(|(_, values)| !values.is_empty()).collect())
}
