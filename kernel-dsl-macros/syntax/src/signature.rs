//! The function's name, dimensions and parameters.

use crate::names::{self, bare_type, text};
use crate::place::{Places, fail};
use kernel_dsl_compiler::Blame;
use kernel_dsl_compiler::ir::{Dim, DimId, Element, Kernel, Param, ParamId, ParamKind, Role};
use quote::quote;
use syn::{FnArg, GenericParam, Pat, Result, ReturnType, Signature, Type};

const SCALARS: [Element; 5] =
    [Element::F32, Element::F64, Element::I32, Element::F16, Element::Bf16];

/// A kernel with no body yet, whose dimensions are all [`Role::Whole`].
pub(crate) fn parse(signature: &Signature, places: &mut Places) -> Result<Kernel> {
    let Signature { constness, asyncness, unsafety, abi, ident, generics, .. } = signature;
    let qualifiers = quote!(#constness #asyncness #unsafety #abi);
    if !qualifiers.is_empty() {
        return fail(&qualifiers, "a kernel is a plain `fn`");
    }
    if let ReturnType::Type(_, ty) = &signature.output {
        return fail(ty, "a kernel returns nothing; store its result in a `&mut Tensor`");
    }
    if let Some(clause) = &generics.where_clause {
        return fail(clause, "dimensions take no bounds");
    }
    if !text(ident).is_ascii() {
        return fail(ident, "a kernel's name is a symbol in the assembly, so it must be ASCII");
    }
    let mut kernel = Kernel {
        name: text(ident),
        file: ident.span().file(),
        dims: Vec::new(),
        params: Vec::new(),
        values: Vec::new(),
        body: Vec::new(),
    };
    for generic in &generics.params {
        let name = match generic {
            GenericParam::Type(dim) if dim.bounds.is_empty() && dim.default.is_none() => {
                text(&dim.ident)
            }
            _ => return fail(generic, "a generic parameter names a dimension: write `<M, N>`"),
        };
        if kernel.dims.iter().any(|dim| dim.name == name) {
            return fail(generic, format!("dimension `{name}` is declared twice"));
        }
        kernel.dims.push(Dim { name, role: Role::Whole, per: None });
    }
    for input in &signature.inputs {
        let param = parameter(&kernel, input)?;
        places.record(Blame::Param(ParamId(kernel.params.len())), input);
        kernel.params.push(param);
    }
    for (index, generic) in generics.params.iter().enumerate() {
        if !kernel.params.iter().any(|param| param.dims.contains(&DimId(index))) {
            let name = &kernel.dims[index].name;
            return fail(generic, format!("no tensor has `{name}`, so nothing gives its extent"));
        }
    }
    if !kernel.params.iter().any(|param| param.kind == ParamKind::Output) {
        return fail(ident, "a kernel needs an output: a parameter of type `&mut Tensor<..>`");
    }
    Ok(kernel)
}

fn parameter(kernel: &Kernel, input: &FnArg) -> Result<Param> {
    let FnArg::Typed(typed) = input else { return fail(input, "a kernel takes no `self`") };
    let name = match &*typed.pat {
        Pat::Ident(pat) if pat.by_ref.is_none() && pat.subpat.is_none() => {
            if let Some(keyword) = &pat.mutability {
                return fail(keyword, "a parameter cannot be assigned; copy it with `let mut`");
            }
            text(&pat.ident)
        }
        pat => return fail(pat, "a kernel's parameter needs a plain name"),
    };
    if kernel.params.iter().any(|param| param.name == name) {
        return fail(&typed.pat, format!("parameter `{name}` is declared twice"));
    }
    let expected = "expected `&Tensor<T, (M, N)>`, `&mut Tensor<T, (M, N)>` or a scalar type";
    let tensor = |ty| names::type_name(ty).filter(|segment| segment.ident == "Tensor");
    let Type::Reference(reference) = bare_type(&typed.ty) else {
        if tensor(&typed.ty).is_some() {
            return fail(&typed.ty, expected);
        }
        return match names::element(&typed.ty) {
            Ok(element) if SCALARS.contains(&element) => {
                Ok(Param { name, element, kind: ParamKind::Scalar, dims: Vec::new() })
            }
            _ => fail(&typed.ty, format!("the scalar types are {}", names::listed(&SCALARS))),
        };
    };
    let Some(segment) = tensor(&reference.elem) else { return fail(&typed.ty, expected) };
    let [element_type, shape] = names::type_arguments(&segment.arguments)?[..] else {
        return fail(&typed.ty, expected);
    };
    let element = names::element(element_type)?;
    if element == Element::Bool {
        return fail(element_type, "a tensor cannot hold `bool`; use `i8`, and compare it with 0");
    }
    let kind = if reference.mutability.is_some() { ParamKind::Output } else { ParamKind::Input };
    Ok(Param { name, element, kind, dims: names::dims(kernel, shape)? })
}
