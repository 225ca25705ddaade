//! Types as they are written, and the inference of a helper's generic parameters.

use super::constant::{Constant, Number};
use super::term::{Placed, Record, Term, Tile};
use super::{Builder, Frame};
use crate::names::{self, bare_type, text};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{DimId, Element, ParamKind};
use proc_macro2::Ident;
use syn::{GenericArgument, Generics, Result};

/// A type, or another generic argument. A tile's type is that of its elements, so `Tile<f32>` and
/// `f32` are the same.
#[derive(Clone, PartialEq)]
pub(super) enum Type {
    Element(Element),
    Dim(DimId),
    Constant(Constant),
    /// `usize`, or another integer type that only constants have.
    Count,
    Applied(Head, Vec<Type>),
    /// An index into [`Builder::inferred`].
    Unknown(usize),
    /// That of a function or of a loop's variable, which is not checked.
    Opaque,
}

#[derive(Clone, PartialEq)]
pub(super) enum Head {
    Tuple,
    Struct(String),
    /// Of an element type and a tuple of dimensions.
    Tensor,
    /// Of a dimension and a constant.
    Per,
    /// Of a dimension.
    Extent,
    Shared,
    Mutable,
}

const COUNTS: [&str; 5] = ["usize", "isize", "u16", "i16", "u64"];

const MAX_BLOCK: i128 = 1 << 30;

fn count(number: u32) -> Type {
    Type::Constant(Constant::literal(Number::Integer(number.into())))
}

/// `(a, b)` or `(a,)`.
fn tuple(parts: impl Iterator<Item = String>) -> String {
    let parts: Vec<String> = parts.collect();
    format!("({}{})", parts.join(", "), if parts.len() == 1 { "," } else { "" })
}

impl<'a> Builder<'a, '_> {
    pub(super) fn resolve(&mut self, ty: &'a syn::Type) -> Result<Type> {
        self.step(ty.into(), |builder| match bare_type(ty) {
            syn::Type::Path(path) if path.qself.is_none() => builder.path_type(&path.path),
            syn::Type::Tuple(tuple) => {
                let parts = tuple.elems.iter().map(|part| builder.resolve(part));
                Ok(Type::Applied(Head::Tuple, parts.collect::<Result<_>>()?))
            }
            syn::Type::Reference(reference) => {
                let head =
                    if reference.mutability.is_some() { Head::Mutable } else { Head::Shared };
                Ok(Type::Applied(head, vec![builder.resolve(&reference.elem)?]))
            }
            syn::Type::Infer(_) => Ok(builder.unknown()),
            syn::Type::ImplTrait(_) | syn::Type::BareFn(_) => Ok(Type::Opaque),
            _ => fail(ty, "a kernel has no such type"),
        })
    }

    pub(super) fn generic_argument(&mut self, argument: &'a GenericArgument) -> Result<Type> {
        match argument {
            GenericArgument::Type(ty) => self.resolve(ty),
            GenericArgument::Const(expr) => self.known(expr).map(Type::Constant),
            _ => fail(argument, "expected a type, a dimension or a constant"),
        }
    }

    pub(super) fn path_type(&mut self, path: &'a syn::Path) -> Result<Type> {
        match path.segments.last() {
            Some(segment) => self.segment_type(segment),
            None => fail(path, "expected a type"),
        }
    }

    pub(super) fn segment_type(&mut self, segment: &'a syn::PathSegment) -> Result<Type> {
        let (name, given) = (text(&segment.ident), names::generic_arguments(&segment.arguments)?);
        if let Some(item) = self.module.structs.get(&name) {
            return Ok(Type::Applied(
                Head::Struct(name),
                self.arguments_for(&item.generics, &given, &segment.ident)?,
            ));
        }
        if let Some(alias) =
            self.module.aliases.get(&name).filter(|_| self.generic(&name).is_none())
        {
            let arguments = self.arguments_for(&alias.generics, &given, &segment.ident)?;
            let names = names::generic_parameters(&alias.generics).map(|(name, _)| text(name));
            let frame = Frame { generics: names.zip(arguments).collect(), names: Vec::new() };
            return self
                .in_item(&name, segment.into(), frame, |builder| builder.resolve(&alias.ty));
        }
        match (name.as_str(), &given[..]) {
            ("Tile", [element]) => self.element_argument(element),
            ("Tile", _) => fail(segment, "`Tile` takes only an element type, as in `Tile<f32>`"),
            ("Tensor", [element, shape]) => Ok(Type::Applied(
                Head::Tensor,
                vec![self.element_argument(element)?, self.shape_argument(shape)?],
            )),
            ("Tensor", _) => fail(segment, "`Tensor` is written as in `Tensor<f32, (M, N)>`"),
            ("Per", [dim, block]) => self.per(dim, block),
            ("Per", _) => fail(segment, "`Per` is written as in `Per<K, 128>`"),
            ("Extent", [dim]) => Ok(Type::Applied(Head::Extent, vec![Type::Dim(self.dim(dim)?)])),
            ("Extent", _) => fail(segment, "`Extent` is written as in `Extent<M>`"),
            (_, []) => self.plain_type(&segment.ident),
            _ => {
                self.plain_type(&segment.ident)?;
                fail(&segment.arguments, format!("`{name}` takes no generic arguments"))
            }
        }
    }

    fn per(&mut self, dim: &'a GenericArgument, block: &'a GenericArgument) -> Result<Type> {
        let mut parts = vec![self.generic_argument(dim)?, self.generic_argument(block)?];
        if !matches!(parts[0], Type::Unknown(_)) {
            self.as_dim(&parts[0], dim)?;
        }
        if !matches!(parts[1], Type::Unknown(_)) {
            parts[1] = count(self.block_size(block)?);
        }
        Ok(Type::Applied(Head::Per, parts))
    }

    /// The `128` of `Per<K, 128>` or of `max_per::<K, 128>`.
    pub(super) fn block_size(&mut self, argument: &'a GenericArgument) -> Result<u32> {
        match self.generic_argument(argument)? {
            Type::Constant(constant) if let Some(size @ 1..=MAX_BLOCK) = constant.integer() => {
                Ok(size as u32)
            }
            other => Err(self.misplaced_type(
                &other,
                argument,
                &format!("a block's size, from 1 to {MAX_BLOCK}"),
            )),
        }
    }

    /// A dimension of a tensor, as it is written.
    pub(super) fn dim_type(&self, dim: DimId) -> Type {
        match self.kernel[dim].per {
            Some(per) => Type::Applied(Head::Per, vec![Type::Dim(per.of), count(per.block)]),
            None => Type::Dim(dim),
        }
    }

    /// What one of the current function's generic parameters stands for.
    pub(super) fn generic(&self, name: &str) -> Option<Type> {
        self.frame
            .generics
            .iter()
            .rfind(|(own, _)| own == name)
            .map(|(_, ty)| self.known_so_far(ty))
    }

    fn plain_type(&mut self, name: &Ident) -> Result<Type> {
        let given = text(name);
        if let Some(ty) = self.generic(&given).or(Element::from_name(&given).map(Type::Element)) {
            return Ok(ty);
        }
        if COUNTS.contains(&given.as_str()) {
            return Ok(Type::Count);
        }
        if let Some(Term::Tile(Tile::Constant(constant))) =
            self.module_constant(&given, name.into())?
        {
            return Ok(Type::Constant(constant));
        }
        // By Rust's conventions, the case says what was meant.
        if given.starts_with(char::is_lowercase) {
            return Err(names::unknown("element type", name, Element::ALL));
        }
        let generics = self.frame.generics.iter().map(|(name, _)| name);
        let items = self.module.structs.keys().chain(self.module.aliases.keys());
        let known: Vec<&String> =
            generics.chain(items).chain(self.module.constants.keys()).collect();
        let only_dims = known.len() == self.kernel.dims.len();
        Err(names::unknown(
            if only_dims && given.len() <= 2 { "dimension" } else { "type" },
            name,
            &known,
        ))
    }

    /// The generic arguments of an item. With none given, all are to be inferred.
    pub(super) fn arguments_for(
        &mut self,
        generics: &Generics,
        given: &[&'a GenericArgument],
        name: &Ident,
    ) -> Result<Vec<Type>> {
        let parameters: Vec<String> =
            names::generic_parameters(generics).map(|(name, _)| text(name)).collect();
        if given.is_empty() {
            return Ok(parameters.iter().map(|_| self.unknown()).collect());
        }
        if given.len() != parameters.len() {
            return fail(
                name,
                match &parameters[..] {
                    [] => format!("`{name}` takes no generic arguments"),
                    _ => format!(
                        "`{name}` takes the generic arguments `<{}>`; write `_` for one to infer",
                        parameters.join(", ")
                    ),
                },
            );
        }
        given.iter().map(|argument| self.generic_argument(argument)).collect()
    }

    fn element_argument(&mut self, argument: &'a GenericArgument) -> Result<Type> {
        match self.generic_argument(argument)? {
            ty @ (Type::Element(_) | Type::Unknown(_)) => Ok(ty),
            other => Err(self.misplaced_type(
                &other,
                argument,
                "an element type, such as `f32` or `bf16`",
            )),
        }
    }

    /// A tuple of dimensions, of which one needs no brackets.
    fn shape_argument(&mut self, argument: &'a GenericArgument) -> Result<Type> {
        let shape = match self.generic_argument(argument)? {
            Type::Applied(Head::Tuple, dims) => dims,
            only => vec![only],
        };
        let written = match argument {
            GenericArgument::Type(syn::Type::Tuple(tuple)) => {
                tuple.elems.iter().map(Place::from).collect()
            }
            _ => vec![argument.into(); shape.len()],
        };
        for (index, (dim, place)) in shape.iter().zip(written).enumerate() {
            if let Type::Constant(_) = dim {
                return fail(place, crate::tokens::number_for_dimension(&self.spell(dim)));
            }
            if !matches!(dim, Type::Dim(_) | Type::Unknown(_) | Type::Applied(Head::Per, _)) {
                return fail(place, format!("expected a dimension, found `{}`", self.spell(dim)));
            }
            if shape[..index].contains(dim) {
                return fail(place, format!("dimension `{}` is listed twice", self.spell(dim)));
            }
        }
        Ok(Type::Applied(Head::Tuple, shape))
    }

    pub(super) fn element(&mut self, argument: &'a GenericArgument) -> Result<Element> {
        match self.element_argument(argument)? {
            Type::Element(element) => Ok(element),
            other => Err(self.misplaced_type(&other, argument, "an element type")),
        }
    }

    pub(super) fn dim(&mut self, argument: &'a GenericArgument) -> Result<DimId> {
        let ty = self.generic_argument(argument)?;
        self.as_dim(&ty, argument)
    }

    pub(super) fn as_dim(&self, ty: &Type, syntax: &impl quote::ToTokens) -> Result<DimId> {
        match ty {
            Type::Dim(dim) => Ok(*dim),
            other => Err(self.misplaced_type(other, syntax, "a dimension")),
        }
    }

    /// The dimensions in `(M, N)`, in the order written.
    pub(super) fn dims(&mut self, argument: &'a GenericArgument) -> Result<Vec<DimId>> {
        match self.shape_argument(argument)? {
            Type::Applied(_, shape) => shape.iter().map(|dim| self.as_dim(dim, argument)).collect(),
            _ => unreachable!("a shape is a tuple"),
        }
    }

    pub(super) fn misplaced_type(
        &self,
        found: &Type,
        syntax: &impl quote::ToTokens,
        expected: &str,
    ) -> syn::Error {
        let written = syntax.to_token_stream();
        Place::from(syntax).error(match found {
            Type::Unknown(_) => format!("nothing in the call says what `{written}` is; give it, as in `helper::<{written}>(..)`"),
            Type::Applied(Head::Per, _) => format!("expected {expected}; `Per` belongs only in the shape of a tensor"),
            Type::Dim(_) if self.call.is_none() && expected.contains("type") => {
                format!("expected {expected}, but `{written}` is a dimension; for a type, list it as in `instances({written} = [f16, bf16])`")
            }
            _ => format!("expected {expected}, found `{}`", self.spell(found)),
        })
    }

    pub(super) fn unknown(&mut self) -> Type {
        self.inferred.push(None);
        Type::Unknown(self.inferred.len() - 1)
    }

    /// The type, or what it has been inferred to be.
    pub(super) fn known_so_far(&self, ty: &Type) -> Type {
        let mut ty = ty;
        while let Type::Unknown(index) = ty
            && let Some(inferred) = &self.inferred[*index]
        {
            ty = inferred;
        }
        ty.clone()
    }

    /// Makes two types equal by inference, if they can be.
    pub(super) fn unify(&mut self, x: &Type, y: &Type) -> bool {
        match (self.known_so_far(x), self.known_so_far(y)) {
            (x, y) if x == y => true,
            (Type::Unknown(index), other) | (other, Type::Unknown(index)) => {
                let is_finite = !self.mentions(&other, index);
                self.inferred[index] = Some(other).filter(|_| is_finite);
                is_finite
            }
            (Type::Constant(x), Type::Constant(y)) => x.number == y.number,
            (Type::Applied(head, xs), Type::Applied(other, ys)) => {
                head == other
                    && xs.len() == ys.len()
                    && xs.iter().zip(&ys).all(|(x, y)| self.unify(x, y))
            }
            _ => false,
        }
    }

    fn mentions(&self, ty: &Type, unknown: usize) -> bool {
        match self.known_so_far(ty) {
            Type::Applied(_, parts) => parts.iter().any(|part| self.mentions(part, unknown)),
            other => other == Type::Unknown(unknown),
        }
    }

    pub(super) fn type_of(&self, term: &Term) -> Type {
        match term {
            Term::Tile(Tile::Constant(constant)) => Type::Element(constant.default_element()),
            Term::Tile(tile) => self.element_of(*tile).map_or(Type::Opaque, Type::Element),
            Term::Scaled(value) => Type::Element(self.kernel[*value].element),
            Term::View(view) => {
                let param = &self.kernel[view.tensor];
                let shape = Type::Applied(Head::Tuple, self.view_shape(view));
                let tensor = Type::Applied(Head::Tensor, vec![Type::Element(param.element), shape]);
                Type::Applied(
                    if param.kind == ParamKind::Output { Head::Mutable } else { Head::Shared },
                    vec![tensor],
                )
            }
            Term::Record(Record { declared: Some((name, arguments)), .. }) => {
                Type::Applied(Head::Struct(name.clone()), arguments.clone())
            }
            Term::Record(tuple) => Type::Applied(
                Head::Tuple,
                tuple.fields.iter().map(|field| self.type_of(field)).collect(),
            ),
            Term::Reference(_) => Type::Applied(Head::Mutable, vec![Type::Opaque]),
            Term::Position(_) | Term::Function(_) => Type::Opaque,
        }
    }

    /// Checks terms against types. Literals come last, so that they take what the others infer.
    pub(super) fn conform_all(&mut self, types: &[Type], terms: Vec<Placed>) -> Result<Vec<Term>> {
        let is_literal = |placed: &Placed| matches!(placed.term, Term::Tile(Tile::Constant(x)) if x.element.is_none());
        let mut order: Vec<usize> = (0..terms.len()).collect();
        order.sort_by_key(|&index| is_literal(&terms[index]));
        let mut checked = vec![Term::nothing(); terms.len()];
        for index in order {
            checked[index] = self.conform(&types[index], terms[index].clone())?;
        }
        Ok(checked)
    }

    /// The term, which must be of the given type. Its literals become so.
    pub(super) fn conform(&mut self, ty: &Type, placed: Placed) -> Result<Term> {
        let (ty, place) = (self.known_so_far(ty), placed.place);
        let term = self.dereferenced(placed.term.clone());
        let fits = match (&ty, &term) {
            (Type::Opaque, _) => return Ok(placed.term),
            (Type::Element(_), Term::Scaled(_)) => self.unify(&ty, &self.type_of(&term)),
            (Type::Applied(Head::Extent, _), _) => {
                return self.conform(&Type::Element(Element::I32), placed);
            }
            (Type::Element(element), _) => {
                return Ok(self.checked(self.as_operand(&placed)?, *element)?.into());
            }
            (Type::Count, Term::Tile(Tile::Constant(x))) if x.integer().is_some() => {
                return Ok(Constant { element: None, ..*x }.into());
            }
            (Type::Count, _) => {
                return fail(place, "a `usize` must be a constant; a kernel counts in `i32`");
            }
            (Type::Unknown(_), _) => {
                let term = self.with_default_types(placed)?;
                self.unify(&ty, &self.type_of(&term));
                return Ok(term);
            }
            (
                Type::Applied(Head::Tuple, types),
                Term::Record(Record { declared: None, fields }),
            ) if types.len() == fields.len() => {
                let fields = self.conform_all(
                    types,
                    fields.iter().map(|field| field.clone().at(place)).collect(),
                )?;
                return Ok(Term::Record(Record { declared: None, fields }));
            }
            (Type::Applied(head @ (Head::Shared | Head::Mutable), inner), Term::View(_)) => {
                let Type::Applied(own, tensor) = self.type_of(&term) else {
                    unreachable!("a view is a reference")
                };
                (*head == Head::Shared || own == Head::Mutable) && self.unify(&inner[0], &tensor[0])
            }
            (Type::Applied(Head::Shared, inner), _) => {
                return self.conform(&inner[0], term.at(place));
            }
            (Type::Applied(Head::Mutable, inner), _) => {
                let checked = self.conform(&inner[0], term.at(place))?;
                return match placed.term {
                    reference @ Term::Reference(_) => Ok(reference),
                    _ => fail(
                        place,
                        format!("expected a reference to {}; add `&mut`", self.describe(&checked)),
                    ),
                };
            }
            _ => self.unify(&ty, &self.type_of(&term)),
        };
        if !fits {
            return fail(
                place,
                format!("expected `{}`, found {}", self.spell(&ty), self.describe(&term)),
            );
        }
        Ok(term)
    }

    /// The type as it would be written.
    pub(super) fn spell(&self, ty: &Type) -> String {
        match self.known_so_far(ty) {
            Type::Element(element) => element.to_string(),
            Type::Dim(dim) => self.kernel[dim].name.clone(),
            Type::Constant(constant) => match constant.number {
                Number::Bool(truth) => truth.to_string(),
                Number::Integer(number) => number.to_string(),
                Number::Float(number) => format!("{number:?}"),
            },
            Type::Count => "usize".into(),
            Type::Unknown(_) | Type::Opaque => "_".into(),
            Type::Applied(head, parts) => {
                let parts = parts.iter().map(|part| self.spell(part));
                let listed = || parts.clone().collect::<Vec<_>>().join(", ");
                match head {
                    Head::Tuple => tuple(parts),
                    Head::Struct(name) if parts.len() == 0 => name,
                    Head::Struct(name) => format!("{name}<{}>", listed()),
                    Head::Tensor => format!("Tensor<{}>", listed()),
                    Head::Per => format!("Per<{}>", listed()),
                    Head::Extent => format!("Extent<{}>", listed()),
                    Head::Shared => format!("&{}", listed()),
                    Head::Mutable => format!("&mut {}", listed()),
                }
            }
        }
    }
}
