//! The module's constants, and the constants that generic parameters stand for.

use super::constant::{Constant, Number};
use super::term::{Term, Tile};
use super::types::Type;
use super::{Builder, Frame};
use crate::instances::GenericValue;
use crate::module::Module;
use crate::names::{self, text};
use crate::place::{Place, Places, fail};
use kernel_dsl_compiler::ir::Element;
use proc_macro2::{Group, Literal, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Expr, GenericParam, ItemImpl, Result};

/// One of the values that `instances(..)` lists for a parameter.
pub(crate) fn generic_value(
    parameter: &GenericParam,
    value: &Expr,
    module: &Module,
) -> Result<GenericValue> {
    let mut places = Places::new(Span::call_site(), "");
    let GenericParam::Const(parameter) = parameter else {
        let expected = "expected an element type, such as `f16`";
        let ty = syn::parse2(value.to_token_stream()).or_else(|_| fail(value, expected))?;
        let parsed = typed_arena::Arena::new();
        return match Builder::new(module, &parsed, &mut places).resolve(&ty)? {
            Type::Element(element) if element != Element::Bool => {
                Ok(GenericValue::Element(element))
            }
            _ => fail(value, expected),
        };
    };
    let parsed = typed_arena::Arena::new();
    let mut builder = Builder::new(module, &parsed, &mut places);
    let (ty, constant) = (builder.resolve(&parameter.ty)?, builder.known(value)?);
    builder.conform(&ty, Term::from(constant).at(value.into()))?;
    match constant.number {
        Number::Bool(truth) => Ok(GenericValue::Bool(truth)),
        Number::Integer(number) if let Ok(number) = i64::try_from(number) => {
            Ok(GenericValue::Integer(number))
        }
        _ => fail(&parameter.ty, "a `const` parameter is a `bool` or an integer"),
    }
}

impl<'a> Builder<'a, '_> {
    /// An expression that must be known at compile time.
    pub(super) fn known(&mut self, expr: &'a Expr) -> Result<Constant> {
        let constant = self.operand(expr)?.constant();
        constant.map_or_else(|| fail(expr, "this must be known at compile time"), Ok)
    }

    /// Evaluates the definition of a constant or of a type alias.
    pub(super) fn in_item<T>(
        &mut self,
        name: &str,
        used: Place,
        frame: Frame,
        evaluate: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.open_items.iter().any(|open| open == name) {
            return fail(used, format!("`{name}` is defined in terms of itself"));
        }
        self.open_items.push(name.into());
        let result = self.in_frame(frame, evaluate);
        self.open_items.pop();
        result
    }

    /// The frame of an item, with the generic parameters and `Self` of the `impl` that it is in.
    pub(super) fn item_frame(
        &mut self,
        owner: Option<&'a ItemImpl>,
        self_type: Option<&Type>,
        used: Place,
    ) -> Result<Frame> {
        let mut frame = Frame::default();
        let Some(owner) = owner else { return Ok(frame) };
        for (name, _) in names::generic_parameters(&owner.generics) {
            frame.generics.push((text(name), self.unknown()));
        }
        let declared = self.in_frame(frame.clone(), |builder| builder.resolve(&owner.self_ty))?;
        if let Some(found) = self_type.filter(|found| !self.unify(&declared, found)) {
            let (declared, found) = (self.spell(&declared), self.spell(found));
            return fail(used, format!("this belongs to `{declared}`, not to `{found}`"));
        }
        frame.generics.push(("Self".into(), declared));
        Ok(frame)
    }

    pub(super) fn module_constant(&mut self, name: &str, used: Place) -> Result<Option<Term>> {
        self.associated_constant(name, None, used)
    }

    /// The constant listed under this name, if there is one.
    pub(super) fn associated_constant(
        &mut self,
        name: &str,
        owner: Option<&Type>,
        used: Place,
    ) -> Result<Option<Term>> {
        let Some(&item) = self.module.constants.get(name) else { return Ok(None) };
        if let Some(&constant) = self.constants.get(name) {
            return Ok(Some(constant.into()));
        }
        let frame = self.item_frame(item.owner, owner, used)?;
        let is_generic = frame.generics.len() > 1;
        let term = self.in_item(name, used, frame, |builder| {
            let (ty, value) = (builder.resolve(item.ty)?, builder.expression(item.value)?);
            builder.conform(&ty, value)
        })?;
        // Anything else has emitted IR, which is in scope only here.
        if let (Term::Tile(Tile::Constant(constant)), false) = (&term, is_generic) {
            self.constants.insert(name.into(), *constant);
        }
        Ok(Some(term))
    }

    /// The attribute's arguments, with a number in place of the name of each integer constant.
    pub(super) fn with_constants_written_out(&mut self, tokens: TokenStream) -> TokenStream {
        let written_out = |token| match token {
            TokenTree::Group(group) => {
                let mut new =
                    Group::new(group.delimiter(), self.with_constants_written_out(group.stream()));
                new.set_span(group.span());
                new.into()
            }
            TokenTree::Ident(name) if let Some(number) = self.integer_named(&name) => {
                let mut literal = Literal::i128_unsuffixed(number);
                literal.set_span(name.span());
                literal.into()
            }
            other => other,
        };
        tokens.into_iter().map(written_out).collect::<Vec<TokenTree>>().into_iter().collect()
    }

    fn integer_named(&mut self, name: &proc_macro2::Ident) -> Option<i128> {
        match self.generic(&text(name)) {
            Some(Type::Constant(constant)) => constant.integer(),
            Some(_) => None,
            None => match self.module_constant(&text(name), name.into()) {
                Ok(Some(Term::Tile(Tile::Constant(constant)))) => constant.integer(),
                _ => None,
            },
        }
    }
}
