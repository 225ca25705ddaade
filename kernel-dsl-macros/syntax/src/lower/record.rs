//! Tuples and structs, and the patterns that take them apart.

use super::term::{Operand, Placed, Record, Term};
use super::types::{Head, Type};
use super::{Builder, Frame};
use crate::names::{self, text};
use crate::place::{Place, fail};
use syn::{ItemStruct, Member, Pat, Result};

/// The most terms in one tuple or struct, with those nested in it.
const MAX_SIZE: usize = 256;

/// `top` and `total`, or `0` and `1`.
fn field_names(item: &ItemStruct) -> Vec<String> {
    let name =
        |(index, field): (usize, &syn::Field)| field.ident.as_ref().map_or(index.to_string(), text);
    item.fields.iter().enumerate().map(name).collect()
}

fn position(fields: &[String], member: &Member) -> Result<usize> {
    match member {
        Member::Named(name) => names::position("field", name, fields),
        Member::Unnamed(index) => {
            match fields.iter().position(|name| *name == index.index.to_string()) {
                Some(position) => Ok(position),
                None => fail(
                    member,
                    format!(
                        "unknown field `{}`; the choices are {}",
                        index.index,
                        names::listed(fields)
                    ),
                ),
            }
        }
    }
}

pub(super) fn record(
    declared: Option<(String, Vec<Type>)>,
    fields: Vec<Term>,
    place: Place,
) -> Result<Term> {
    let term = Term::Record(Record { declared, fields });
    if term.size() > MAX_SIZE {
        return fail(place, format!("this has more than {MAX_SIZE} parts"));
    }
    Ok(term)
}

impl<'a> Builder<'a, '_> {
    pub(super) fn field_names(&self, record: &Record) -> Vec<String> {
        match &record.declared {
            Some((name, _)) => field_names(self.module.structs[name]),
            None => (0..record.fields.len()).map(|index| index.to_string()).collect(),
        }
    }

    pub(super) fn field_index(&self, term: &Term, member: &Member, place: Place) -> Result<usize> {
        match term {
            Term::Record(record) => position(&self.field_names(record), member),
            Term::Tile(_) => fail(
                place,
                "a tile's elements cannot be picked out; use `select` with `index::<N>()`",
            ),
            other => fail(place, format!("{} has no fields", self.describe(other))),
        }
    }

    pub(super) fn field(&self, term: Term, member: &Member, place: Place) -> Result<Term> {
        let index = self.field_index(&self.dereferenced(term.clone()), member, place)?;
        Ok(self.fields(term).swap_remove(index))
    }

    /// A record's fields, or references to those of a borrowed record.
    fn fields(&self, term: Term) -> Vec<Term> {
        match (self.dereferenced(term.clone()), term) {
            (Term::Record(record), Term::Reference(slot)) => {
                let borrowed = |(index, field)| match field {
                    Term::View(_) | Term::Reference(_) => field,
                    _ => Term::Reference(slot.field(index)),
                };
                record.fields.into_iter().enumerate().map(borrowed).collect()
            }
            (Term::Record(record), _) => record.fields,
            _ => Vec::new(),
        }
    }

    pub(super) fn tuple_fields(
        &self,
        placed: &Placed,
        count: usize,
        pattern: Place,
    ) -> Result<Vec<Term>> {
        match self.dereferenced(placed.term.clone()) {
            Term::Record(Record { declared: None, fields }) if fields.len() == count => {
                Ok(self.fields(placed.term.clone()))
            }
            other => fail(
                pattern,
                format!("this takes a tuple of {count}, but is given {}", self.describe(&other)),
            ),
        }
    }

    /// The struct that a path such as `Self` or `Pair::<f32>` names, with its generic arguments.
    pub(super) fn named_struct(
        &mut self,
        path: &'a syn::Path,
    ) -> Result<(&'a ItemStruct, Vec<Type>)> {
        match self.path_type(path)? {
            Type::Applied(Head::Struct(name), arguments) => {
                Ok((self.module.structs[&name], arguments))
            }
            other => {
                fail(path, format!("`{}` is not one of this module's structs", self.spell(&other)))
            }
        }
    }

    /// `Name { field: .., ..rest }`.
    pub(super) fn struct_literal(
        &mut self,
        literal: &'a syn::ExprStruct,
        place: Place,
    ) -> Result<Term> {
        let (item, arguments) = self.named_struct(&literal.path)?;
        let names = field_names(item);
        let mut given = vec![None; names.len()];
        for field in &literal.fields {
            let index = position(&names, &field.member)?;
            if given[index].replace(self.expression(&field.expr)?).is_some() {
                return fail(&field.member, format!("`{}` is given twice", names[index]));
            }
        }
        if let Some(rest) = &literal.rest {
            let rest = self.expression(rest)?;
            let ty = Type::Applied(Head::Struct(text(&item.ident)), arguments.clone());
            let others = self.conform(&ty, rest.clone())?;
            for (field, other) in given.iter_mut().zip(self.fields(others)) {
                field.get_or_insert(other.at(rest.place));
            }
        }
        if let Some(missing) = given.iter().position(Option::is_none) {
            return fail(&literal.path, format!("the field `{}` is missing", names[missing]));
        }
        self.construct(item, arguments, given.into_iter().flatten().collect(), place)
    }

    /// A struct with these fields, in the order of their declaration.
    pub(super) fn construct(
        &mut self,
        item: &'a ItemStruct,
        arguments: Vec<Type>,
        fields: Vec<Placed>,
        place: Place,
    ) -> Result<Term> {
        if fields.len() != item.fields.len() {
            return fail(place, format!("`{}` has {} fields", item.ident, item.fields.len()));
        }
        let names = names::generic_parameters(&item.generics).map(|(name, _)| text(name));
        let frame = Frame { generics: names.zip(arguments.clone()).collect(), names: Vec::new() };
        let types = self.in_frame(frame, |builder| {
            item.fields.iter().map(|field| builder.resolve(&field.ty)).collect::<Result<Vec<_>>>()
        })?;
        let fields = self.conform_all(&types, fields)?;
        record(Some((text(&item.ident), arguments)), fields, place)
    }

    /// Declares the names in a pattern.
    pub(super) fn bind(&mut self, pattern: &'a Pat, placed: Placed) -> Result<()> {
        let place = placed.place;
        let parts: Vec<(&Pat, Term)> = match pattern {
            Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none() => {
                let mutable = name.mutability.is_some();
                let term = if mutable { self.with_default_types(placed)? } else { placed.term };
                self.declare(text(&name.ident), term, mutable);
                return Ok(());
            }
            Pat::Wild(_) => return Ok(()),
            Pat::Paren(inner) => vec![(&inner.pat, placed.term)],
            Pat::Reference(inner) => vec![(&inner.pat, self.dereferenced(placed.term))],
            Pat::Type(typed) => {
                let ty = self.resolve(&typed.ty)?;
                vec![(&typed.pat, self.conform(&ty, placed)?)]
            }
            Pat::Tuple(tuple) => tuple
                .elems
                .iter()
                .zip(self.tuple_fields(&placed, tuple.elems.len(), pattern.into())?)
                .collect(),
            Pat::TupleStruct(tuple) => {
                let (_, fields) = self.struct_fields(&tuple.path, placed)?;
                if fields.len() != tuple.elems.len() {
                    return fail(pattern, format!("this struct has {} fields", fields.len()));
                }
                tuple.elems.iter().zip(fields).collect()
            }
            Pat::Struct(listed) => {
                let (item, fields) = self.struct_fields(&listed.path, placed)?;
                let names = field_names(item);
                let part = |field: &'a syn::FieldPat| {
                    Ok((&*field.pat, fields[position(&names, &field.member)?].clone()))
                };
                listed.fields.iter().map(part).collect::<Result<_>>()?
            }
            _ => return fail(pattern, "a pattern here is a name, `_`, a tuple or a struct"),
        };
        parts.into_iter().try_for_each(|(pattern, term)| self.bind(pattern, term.at(place)))
    }

    fn struct_fields(
        &mut self,
        path: &'a syn::Path,
        placed: Placed,
    ) -> Result<(&'a ItemStruct, Vec<Term>)> {
        let (item, arguments) = self.named_struct(path)?;
        let ty = Type::Applied(Head::Struct(text(&item.ident)), arguments);
        self.conform(&ty, placed.clone())?;
        Ok((item, self.fields(placed.term)))
    }

    /// The term with each literal in it made an `f32` or an `i32`.
    pub(super) fn with_default_types(&self, Placed { term, place }: Placed) -> Result<Term> {
        Ok(match term {
            Term::Tile(tile) => {
                let operand = Operand { tile, place };
                self.checked(operand, self.common_element(&[operand]))?.into()
            }
            Term::Record(Record { declared, fields }) => {
                let fields =
                    fields.into_iter().map(|field| self.with_default_types(field.at(place)));
                Term::Record(Record { declared, fields: fields.collect::<Result<_>>()? })
            }
            other => other,
        })
    }
}
