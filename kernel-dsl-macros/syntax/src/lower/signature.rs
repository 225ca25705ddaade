//! The function's name, generic parameters and parameters.

use super::Builder;
use super::constant::{Constant, Number};
use super::term::{Term, Tile, View};
use super::types::{Head, Type};
use crate::instances::{GenericValue, Instance};
use crate::module::Module;
use crate::names::{self, text};
use crate::place::{Place, Places, fail};
use kernel_dsl_compiler::Blame;
use kernel_dsl_compiler::ir::{Dim, DimId, Element, Op, Param, ParamId, ParamKind, Per, Role};
use proc_macro2::Span;
use quote::quote;
use syn::{FnArg, GenericParam, Pat, Result, ReturnType, Signature};

const SCALARS: [Element; 7] = [
    Element::F32,
    Element::F64,
    Element::I32,
    Element::U32,
    Element::I64,
    Element::F16,
    Element::Bf16,
];

/// A parameter of `launch`.
#[derive(Clone, Debug, PartialEq)]
pub struct HostParameter {
    /// Whether it is a scalar, an input or an output.
    pub kind: ParamKind,
    /// The type of the scalar, or of the buffer's elements.
    pub element: HostElement,
}

/// The element type of a parameter of `launch`.
#[derive(Clone, Debug, PartialEq)]
pub enum HostElement {
    /// The same in every instance.
    Fixed(Element),
    /// The generic parameter of this name.
    Generic(String),
}

/// The parameters of `launch`, which is generic over the names in `instance`.
pub(crate) fn host_parameters(
    signature: &Signature,
    instance: &Instance,
    module: &Module,
) -> Result<Vec<HostParameter>> {
    let mut places = Places::new(Span::call_site(), "");
    let parsed = typed_arena::Arena::new();
    let mut builder = Builder::new(module, &parsed, &mut places);
    builder.generics(signature, instance)?;
    for index in 0..builder.frame.generics.len() {
        if let Type::Element(_) = builder.frame.generics[index].1 {
            builder.frame.generics[index].1 = builder.unknown();
        }
    }
    let parameter = |input| {
        let (kind, element, _) = builder.parameter_type(input)?;
        let generic = builder.frame.generics.iter().find(|(_, ty)| *ty == element);
        match (element, generic) {
            (Type::Element(element), _) => {
                Ok(HostParameter { kind, element: HostElement::Fixed(element) })
            }
            (_, Some((name, _))) => {
                Ok(HostParameter { kind, element: HostElement::Generic(name.clone()) })
            }
            _ => fail(input, "expected an element type"),
        }
    };
    signature.inputs.iter().map(parameter).collect()
}

impl<'a> Builder<'a, '_> {
    /// Declares the kernel's dimensions and parameters.
    pub(super) fn signature(
        &mut self,
        signature: &'a Signature,
        instance: &Instance,
    ) -> Result<()> {
        let Signature { constness, asyncness, unsafety, abi, ident, .. } = signature;
        let qualifiers = quote!(#constness #asyncness #unsafety #abi);
        if !qualifiers.is_empty() {
            return fail(&qualifiers, "a kernel is a plain `fn`");
        }
        if let ReturnType::Type(_, ty) = &signature.output {
            return fail(ty, "a kernel returns nothing; store its result in a `&mut Tensor`");
        }
        if !text(ident).is_ascii() {
            return fail(ident, "a kernel's name is a symbol in the assembly, so it must be ASCII");
        }
        self.kernel.name = text(ident);
        let dims = self.generics(signature, instance)?;
        signature.inputs.iter().try_for_each(|input| self.parameter(input))?;
        for (index, place) in dims.into_iter().enumerate() {
            if !self
                .kernel
                .params
                .iter()
                .any(|param| param.dims.iter().any(|&dim| self.base_dim(dim) == DimId(index)))
            {
                let name = &self.kernel.dims[index].name;
                return fail(
                    place,
                    format!(
                        "no tensor has `{name}`, so nothing gives its extent; add a parameter of type `Extent<{name}>`"
                    ),
                );
            }
        }
        if !self.kernel.params.iter().any(|param| param.kind == ParamKind::Output) {
            return fail(ident, "a kernel needs an output: a parameter of type `&mut Tensor<..>`");
        }
        Ok(())
    }

    /// Binds the generic parameters, and gives where each dimension is declared.
    fn generics(&mut self, signature: &'a Signature, instance: &Instance) -> Result<Vec<Place>> {
        if let Some(clause) = &signature.generics.where_clause {
            return fail(clause, "a kernel's generic parameters take no `where`");
        }
        if let Some(lifetime) = signature.generics.lifetimes().next() {
            return fail(lifetime, "a kernel needs no lifetimes");
        }
        let mut dims = Vec::new();
        for (name, parameter) in names::generic_parameters(&signature.generics) {
            let name = text(name);
            if self.generic(&name).is_some() {
                return fail(parameter, format!("`{name}` is declared twice"));
            }
            let ty = match (parameter, instance.value(&name)) {
                (_, Some(GenericValue::Element(element))) => Type::Element(element),
                (_, Some(GenericValue::Bool(truth))) => Type::Constant(Constant::truth(truth)),
                (GenericParam::Const(own), Some(GenericValue::Integer(number))) => self
                    .typed_parameter(
                        own,
                        Constant::literal(Number::Integer(number.into())),
                        own.into(),
                    )?,
                (GenericParam::Const(own), _) => {
                    let is_bool = names::type_name(&own.ty).is_some_and(|ty| ty.ident == "bool");
                    let values = if is_bool { "false, true" } else { "16, 32" };
                    return fail(
                        own,
                        format!(
                            "`{name}` needs its values listed in the attribute, as in `instances({name} = [{values}])`"
                        ),
                    );
                }
                (GenericParam::Type(dim), _) if dim.bounds.is_empty() && dim.default.is_none() => {
                    dims.push(parameter.into());
                    self.kernel.dims.push(Dim { name: name.clone(), role: Role::Whole, per: None });
                    Type::Dim(DimId(dims.len() - 1))
                }
                _ => {
                    let advice = format!(
                        "for an element type, list it as in `instances({name} = [f16, bf16])`"
                    );
                    return fail(parameter, format!("a dimension takes no bounds; {advice}"));
                }
            };
            self.frame.generics.push((name, ty));
        }
        Ok(dims)
    }

    /// The value of a `const` parameter, in the type that it declares.
    pub(super) fn typed_parameter(
        &mut self,
        parameter: &'a syn::ConstParam,
        value: Constant,
        place: Place,
    ) -> Result<Type> {
        let ty = self.resolve(&parameter.ty)?;
        match self.conform(&ty, Term::from(value).at(place))? {
            Term::Tile(Tile::Constant(constant)) => Ok(Type::Constant(constant)),
            _ => unreachable!("a constant stays one"),
        }
    }

    fn parameter(&mut self, input: &'a FnArg) -> Result<()> {
        let (kind, element, shape) = self.parameter_type(input)?;
        let FnArg::Typed(typed) = input else { unreachable!("`self` has no type") };
        let name = match &*typed.pat {
            Pat::Ident(pat) if pat.by_ref.is_none() && pat.subpat.is_none() => {
                if let Some(keyword) = &pat.mutability {
                    return fail(keyword, "a parameter cannot be assigned; copy it with `let mut`");
                }
                text(&pat.ident)
            }
            pat => return fail(pat, "a kernel's parameter needs a plain name"),
        };
        if self.kernel.params.iter().any(|param| param.name == name) {
            return fail(&typed.pat, format!("parameter `{name}` is declared twice"));
        }
        let element = match (kind, element) {
            (ParamKind::Scalar, Type::Element(element)) if SCALARS.contains(&element) => element,
            (ParamKind::Scalar, _) => {
                return fail(
                    &typed.ty,
                    format!("the scalar types are {}", names::listed(&SCALARS)),
                );
            }
            (_, Type::Element(Element::Bool)) => {
                return fail(
                    &typed.ty,
                    "a tensor cannot hold `bool`; use `i8`, and compare it with 0",
                );
            }
            (_, Type::Element(element)) => element,
            _ => return fail(&typed.ty, "a kernel's parameter needs its element type written out"),
        };
        let dims =
            shape.iter().map(|dim| self.tensor_dim(dim, &typed.ty)).collect::<Result<_>>()?;
        let id = ParamId(self.kernel.params.len());
        self.places.record(Blame::Param(id), input);
        self.kernel.params.push(Param { name: name.clone(), element, kind, dims });
        let term = match kind {
            ParamKind::Scalar => Term::Tile(Tile::Scalar(id)),
            ParamKind::Input | ParamKind::Output => {
                Term::View(View { tensor: id, bound: vec![None; shape.len()] })
            }
            ParamKind::Extent => {
                self.derive(Op::Extent(self.kernel[id].dims[0]), element, input.into()).into()
            }
        };
        self.declare(name, term, false);
        Ok(())
    }

    /// One of a parameter's dimensions. A `Per` is declared by its first use.
    fn tensor_dim(&mut self, ty: &Type, syntax: &syn::Type) -> Result<DimId> {
        let Type::Applied(Head::Per, parts) = ty else { return self.as_dim(ty, syntax) };
        let (of, Type::Constant(Constant { number: Number::Integer(block), .. })) =
            (self.as_dim(&parts[0], syntax)?, &parts[1])
        else {
            return fail(syntax, "a kernel's parameter needs its block size written out");
        };
        let per = Some(Per { of, block: *block as u32 });
        if let Some(known) = self.kernel.dims.iter().position(|dim| dim.per == per) {
            return Ok(DimId(known));
        }
        let name = format!("{}_per_{block}", self.kernel[of].name);
        if self.generic(&name).is_some() {
            return fail(
                syntax,
                format!("`{name}` is the name that this `Per` gets; rename that dimension"),
            );
        }
        self.kernel.dims.push(Dim { name, role: Role::Whole, per });
        Ok(DimId(self.kernel.dims.len() - 1))
    }

    /// How a parameter is passed, its element type and its shape.
    fn parameter_type(&mut self, input: &'a FnArg) -> Result<(ParamKind, Type, Vec<Type>)> {
        let FnArg::Typed(typed) = input else { return fail(input, "a kernel takes no `self`") };
        let expected = "expected `&Tensor<T, (M, N)>`, `&mut Tensor<T, (M, N)>` or a scalar type";
        let (kind, referent) = match self.resolve(&typed.ty)? {
            Type::Applied(Head::Shared, referent) => (ParamKind::Input, referent),
            Type::Applied(Head::Mutable, referent) => (ParamKind::Output, referent),
            Type::Applied(Head::Tensor, _) => return fail(&typed.ty, expected),
            Type::Applied(Head::Extent, dim) => {
                return Ok((ParamKind::Extent, Type::Element(Element::I32), dim));
            }
            dim @ Type::Dim(_) => {
                return Err(self.misplaced_type(&dim, &typed.ty, "a scalar type"));
            }
            scalar => return Ok((ParamKind::Scalar, scalar, Vec::new())),
        };
        match &referent[..] {
            [Type::Applied(Head::Tensor, parts)]
                if let [element, Type::Applied(_, shape)] = &parts[..] =>
            {
                Ok((kind, element.clone(), shape.clone()))
            }
            _ => fail(&typed.ty, expected),
        }
    }
}
