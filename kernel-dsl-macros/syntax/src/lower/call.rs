//! Calls, and the inlining of helpers and closures.

use super::term::{Placed, Record, Term};
use super::types::{Head, Type};
use super::{Builder, Frame, builtin};
use crate::module::Helper;
use crate::names::{self, bare, text};
use crate::place::{Call, Place, fail};
use proc_macro2::Ident;
use std::rc::Rc;
use syn::punctuated::Punctuated;
use syn::{Expr, FnArg, GenericArgument, GenericParam, Result, ReturnType, Token};

/// Something that can be called.
#[derive(Clone)]
pub(super) enum Function<'a> {
    /// One of the language's own, with its generic arguments and the frame that they are in.
    Builtin(&'a Ident, Vec<&'a GenericArgument>, Frame),
    /// A helper, with its generic arguments and those of its `impl` in a frame.
    Helper(String, Helper<'a>, Frame),
    /// A closure, with the names that it sees.
    Closure(&'a syn::ExprClosure, Frame),
    /// A tuple struct's name.
    Constructor(&'a syn::ItemStruct, Vec<Type>),
}

impl<'a> Builder<'a, '_> {
    pub(super) fn function_call(&mut self, call: &'a syn::ExprCall, place: Place) -> Result<Term> {
        let function = match bare(&call.func) {
            Expr::Path(path) if !self.names_a_function(&call.func)? => {
                let segments: Vec<_> = path.path.segments.iter().collect();
                if let [owner, property] = segments[..]
                    && self
                        .generic(&text(&owner.ident))
                        .is_some_and(|ty| matches!(ty, Type::Dim(_) | Type::Unknown(_)))
                {
                    let ty = self.segment_type(owner)?;
                    return self.property(self.as_dim(&ty, owner)?, &property.ident, call, place);
                }
                self.function_named(&path.path)?
            }
            other => {
                let callee = self.expression(other)?;
                self.as_function(&callee)?
            }
        };
        let arguments = self.arguments(&call.args)?;
        self.call(function, arguments, place)
    }

    /// Whether the expression is a variable that holds a function.
    fn names_a_function(&self, expr: &Expr) -> Result<bool> {
        Ok(self
            .target(expr)?
            .is_some_and(|(slot, _)| matches!(self.read(&slot), Term::Function(_))))
    }

    pub(super) fn arguments(
        &mut self,
        list: &'a Punctuated<Expr, Token![,]>,
    ) -> Result<Vec<Placed>> {
        list.iter().map(|argument| self.expression(argument)).collect()
    }

    pub(super) fn as_function(&self, placed: &Placed) -> Result<Function<'a>> {
        match self.dereferenced(placed.term.clone()) {
            Term::Function(index) => Ok(self.functions[index].clone()),
            other => {
                fail(placed.place, format!("expected a function, found {}", self.describe(&other)))
            }
        }
    }

    pub(super) fn function_term(&mut self, function: Function<'a>) -> Term {
        self.functions.push(function);
        Term::Function(self.functions.len() - 1)
    }

    /// `helper::<N>`, `Softmax::merge` or `max`.
    pub(super) fn function_named(&mut self, path: &'a syn::Path) -> Result<Function<'a>> {
        let mut segments = path.segments.iter().rev().filter(|segment| segment.ident != "self");
        let (Some(last), owner, None) = (segments.next(), segments.next(), segments.next()) else {
            return fail(path, OUTSIDE);
        };
        let (name, given) = (text(&last.ident), names::generic_arguments(&last.arguments)?);
        if let Some(owner) = owner {
            if ["super", "crate", "std", "core"].iter().any(|outside| owner.ident == outside) {
                return fail(path, OUTSIDE);
            }
            let ty = match self.generic(&text(&owner.ident)) {
                None if owner.ident == "Tile" => Type::Opaque,
                _ => self.segment_type(owner)?,
            };
            if let Type::Applied(Head::Struct(owner), _) = &ty {
                return self.method_named(owner, &ty, &last.ident, &given);
            }
            if let Type::Element(element) = ty
                && name == "from_bits"
            {
                let frame = Frame {
                    generics: vec![("Self".into(), Type::Element(element))],
                    names: Vec::new(),
                };
                return Ok(Function::Builtin(&last.ident, given, frame));
            }
        } else if let Some(&helper) = self.module.helpers.get(&name) {
            return self.instantiate(name, helper, None, &last.ident, &given);
        } else if name == "Self" || self.module.structs.contains_key(&name) {
            let (item, arguments) = self.named_struct(path)?;
            return Ok(Function::Constructor(item, arguments));
        } else if self.module.kernels.contains(&name) {
            return fail(
                path,
                format!(
                    "`{name}` is a kernel, which only the host can launch; move the shared part into a helper"
                ),
            );
        }
        let helpers = self.module.helpers.keys().filter(|name| !name.contains("::"));
        builtin::check_name(&last.ident, helpers.map(String::as_str))?;
        let generics = if given.is_empty() { Vec::new() } else { self.frame.generics.clone() };
        Ok(Function::Builtin(&last.ident, given, Frame { generics, names: Vec::new() }))
    }

    fn method_named(
        &mut self,
        owner: &str,
        ty: &Type,
        name: &Ident,
        given: &[&'a GenericArgument],
    ) -> Result<Function<'a>> {
        let prefix = format!("{owner}::");
        let listed = format!("{prefix}{}", text(name));
        let Some(&helper) = self.module.helpers.get(&listed) else {
            let methods: Vec<&str> =
                self.module.helpers.keys().filter_map(|name| name.strip_prefix(&prefix)).collect();
            return Err(names::unknown("method", name, &methods));
        };
        self.instantiate(listed, helper, Some(ty), name, given)
    }

    fn instantiate(
        &mut self,
        listed: String,
        helper: Helper<'a>,
        owner: Option<&Type>,
        name: &Ident,
        given: &[&'a GenericArgument],
    ) -> Result<Function<'a>> {
        let generics = &helper.signature.generics;
        let mut frame = self.item_frame(helper.owner, owner, name.into())?;
        let arguments = self.arguments_for(generics, given, name)?;
        for (index, ((own, parameter), mut argument)) in
            names::generic_parameters(generics).zip(arguments).enumerate()
        {
            match (parameter, &argument) {
                (GenericParam::Const(parameter), &Type::Constant(constant)) => {
                    argument = self.typed_parameter(parameter, constant, given[index].into())?;
                }
                (GenericParam::Const(_), Type::Unknown(_)) => {}
                (GenericParam::Const(_), _) => {
                    return fail(given[index], format!("`{own}` takes a constant"));
                }
                (_, Type::Constant(_)) => {
                    return fail(given[index], format!("`{own}` takes a type or a dimension"));
                }
                _ => {}
            }
            frame.generics.push((text(own), argument));
        }
        Ok(Function::Helper(listed, helper, frame))
    }

    pub(super) fn method_call(
        &mut self,
        call: &'a syn::ExprMethodCall,
        place: Place,
    ) -> Result<Term> {
        let given = call.turbofish.as_ref().map_or(Vec::new(), names::bracketed);
        let mut receiver = self.expression(&call.receiver)?;
        let function = match self.dereferenced(receiver.term.clone()) {
            term if call.method == "clone" && call.args.is_empty() => return Ok(term),
            Term::View(view) => return self.view_method(view, call, &given, place),
            term @ Term::Record(Record { declared: Some(_), .. }) => {
                let ty = self.type_of(&term);
                let Type::Applied(Head::Struct(owner), _) = &ty else {
                    unreachable!("it is declared")
                };
                self.method_named(owner, &ty, &call.method, &given)?
            }
            _ => {
                builtin::check_name(&call.method, std::iter::empty())?;
                let arguments = [vec![receiver], self.arguments(&call.args)?].concat();
                return self.builtin(&call.method, &given, &arguments, place);
            }
        };
        if let Function::Helper(name, helper, _) = &function {
            match helper.signature.receiver() {
                None => {
                    return fail(
                        &call.method,
                        format!("`{name}` takes no `self`; call it as `{name}(..)`"),
                    );
                }
                Some(own) if !matches!(&*own.ty, syn::Type::Reference(ty) if ty.mutability.is_some()) =>
                    {}
                Some(_) if self.slot(&call.receiver)?.is_some() => {
                    receiver.term = self.borrow(&call.receiver)?
                }
                Some(_) => receiver.term = self.borrow_temporary(receiver.clone())?,
            }
        }
        let arguments = [vec![receiver], self.arguments(&call.args)?].concat();
        self.call(function, arguments, place)
    }

    pub(super) fn call(
        &mut self,
        function: Function<'a>,
        arguments: Vec<Placed>,
        place: Place,
    ) -> Result<Term> {
        match function {
            Function::Builtin(name, given, frame) => {
                self.in_frame(frame, |builder| builder.builtin(name, &given, &arguments, place))
            }
            Function::Constructor(item, generics) => {
                self.construct(item, generics, arguments, place)
            }
            Function::Helper(name, helper, frame) => {
                self.in_frame(frame, |builder| builder.inline(name, helper, arguments, place))
            }
            Function::Closure(closure, frame) => {
                check_count("this closure", closure.inputs.len(), arguments.len(), place)?;
                self.in_frame(frame, |builder| {
                    for (pattern, argument) in closure.inputs.iter().zip(arguments) {
                        builder.bind(pattern, argument)?;
                    }
                    let result = builder.tail_expression(&closure.body)?;
                    match &closure.output {
                        ReturnType::Default => Ok(result.term),
                        ReturnType::Type(_, ty) => {
                            builder.resolve(ty).and_then(|ty| builder.conform(&ty, result))
                        }
                    }
                })
            }
        }
    }

    fn inline(
        &mut self,
        name: String,
        helper: Helper<'a>,
        arguments: Vec<Placed>,
        place: Place,
    ) -> Result<Term> {
        if self.call.iter().flat_map(|call| call.chain()).any(|call| call.helper == name) {
            return fail(
                place,
                format!(
                    "`{name}` calls itself, but helpers are inlined and so cannot recurse; use a loop"
                ),
            );
        }
        let Helper { signature, body, .. } = helper;
        check_count(&format!("`{name}`"), signature.inputs.len(), arguments.len(), place)?;
        let call = Rc::new(Call { helper: name, place, outer: self.call.clone() });
        let types = self.within(&call, |builder| {
            let declared = signature.inputs.iter().map(|input| match input {
                FnArg::Receiver(receiver) => builder.resolve(&receiver.ty),
                FnArg::Typed(typed) => builder.resolve(&typed.ty),
            });
            declared.collect::<Result<Vec<_>>>()
        })?;
        // A wrong argument is the caller's mistake.
        let arguments = self.conform_all(&types, arguments)?;
        self.within(&call, |builder| {
            for (input, argument) in signature.inputs.iter().zip(arguments) {
                match input {
                    FnArg::Receiver(own) => builder.declare(
                        "self".into(),
                        argument,
                        own.mutability.is_some() && own.reference.is_none(),
                    ),
                    FnArg::Typed(typed) => builder.bind(&typed.pat, argument.at(input.into()))?,
                }
            }
            let result = builder.function_body(&body.stmts, body.into())?;
            match &signature.output {
                ReturnType::Type(_, ty) => {
                    builder.resolve(ty).and_then(|ty| builder.conform(&ty, result))
                }
                ReturnType::Default if result.term.is_nothing() => Ok(result.term),
                ReturnType::Default => {
                    let found = builder.describe(&result.term);
                    fail(
                        result.place,
                        format!(
                            "this is {found}, but `{}` declares no result; add one with `->`",
                            signature.ident
                        ),
                    )
                }
            }
        })
    }

    /// Evaluates part of a helper, whose errors then name the call too.
    fn within<T>(
        &mut self,
        call: &Rc<Call>,
        evaluate: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.call = Some(call.clone());
        let result = evaluate(self);
        self.call.clone_from(&call.outer);
        result.map_err(|error| call.annotate(error, self.places.file()))
    }
}

const OUTSIDE: &str = "a kernel can call only the language's functions and the helpers in its own `#[kernels]` module";

fn check_count(function: &str, taken: usize, given: usize, place: Place) -> Result<()> {
    if taken != given {
        let noun = if taken == 1 { "argument" } else { "arguments" };
        return fail(place, format!("{function} takes {taken} {noun}, but is given {given}"));
    }
    Ok(())
}
