//! The items of a `#[kernels]` module, which its kernels can use.

use crate::names::{self, text};
use crate::place::fail;
use proc_macro2::{Ident, Span, TokenStream};
use quote::ToTokens;
use std::collections::{BTreeMap, BTreeSet};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Attribute, Block, Expr, ImplItem, Item, ItemFn, ItemImpl, ItemStruct, ItemType};
use syn::{Result, Signature, Type, UseTree};

/// What the kernels of a module share. The default is for a kernel that stands alone.
///
/// An item of an `impl` is listed as `Type::name`.
#[derive(Default)]
pub struct Module<'a> {
    pub(crate) constants: BTreeMap<String, ConstItem<'a>>,
    pub(crate) aliases: BTreeMap<String, &'a ItemType>,
    pub(crate) structs: BTreeMap<String, &'a ItemStruct>,
    pub(crate) helpers: BTreeMap<String, Helper<'a>>,
    /// The full path of each name that a `use` brings in.
    pub(crate) imports: BTreeMap<String, Vec<Ident>>,
    pub(crate) kernels: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct ConstItem<'a> {
    pub ty: &'a Type,
    pub value: &'a Expr,
    pub owner: Option<&'a ItemImpl>,
}

/// A function that is inlined where it is called.
#[derive(Clone, Copy)]
pub(crate) struct Helper<'a> {
    pub signature: &'a Signature,
    pub body: &'a Block,
    pub owner: Option<&'a ItemImpl>,
}

impl<'a> Module<'a> {
    /// Lists the items. Their contents are checked where a kernel uses them.
    pub fn new(items: &'a [Item]) -> Result<Self> {
        let mut module = Self::default();
        for item in items {
            match item {
                Item::Fn(function) if kernel_attribute(function).is_some() => {
                    module.kernels.push(text(&function.sig.ident));
                    continue;
                }
                Item::Fn(ItemFn { sig, block, .. }) => {
                    let helper = Helper { signature: sig, body: block, owner: None };
                    declare(&mut module.helpers, "", &sig.ident, helper)?;
                }
                Item::Const(item) => {
                    let constant = ConstItem { ty: &item.ty, value: &item.expr, owner: None };
                    declare(&mut module.constants, "", &item.ident, constant)?;
                }
                Item::Type(alias) => declare(&mut module.aliases, "", &alias.ident, alias)?,
                Item::Struct(item) => declare(&mut module.structs, "", &item.ident, item)?,
                Item::Impl(item) => module.add_impl(item, items)?,
                Item::Use(item) => module.add_imports(&item.tree, Vec::new()),
                Item::Macro(_) => {
                    let advice = "use a generic helper or `instances(..)`, or write the whole module with the macro";
                    return fail(
                        item,
                        format!("macros are not expanded inside `#[kernels]`; {advice}"),
                    );
                }
                _ => {
                    let kinds = "kernels, functions, `const`s, type aliases, structs and `impl`s";
                    return fail(item, format!("a `#[kernels]` module holds only {kinds}"));
                }
            }
            refuse_cfg(|finder| finder.visit_item(item))?;
        }
        Ok(module)
    }

    fn add_impl(&mut self, block: &'a ItemImpl, items: &[Item]) -> Result<()> {
        if let Some((_, path, _)) = &block.trait_ {
            return fail(path, "kernels have no traits; write these as plain methods");
        }
        let declared = |name: &&Ident| {
            items.iter().any(|item| matches!(item, Item::Struct(item) if item.ident == **name))
        };
        let Some(name) = names::type_name(&block.self_ty).map(|s| &s.ident).filter(declared) else {
            return fail(&block.self_ty, "an `impl` here is for one of this module's structs");
        };
        let (prefix, owner) = (format!("{}::", text(name)), Some(block));
        for item in &block.items {
            match item {
                ImplItem::Fn(method) => {
                    let helper = Helper { signature: &method.sig, body: &method.block, owner };
                    declare(&mut self.helpers, &prefix, &method.sig.ident, helper)?;
                }
                ImplItem::Const(item) => {
                    let constant = ConstItem { ty: &item.ty, value: &item.expr, owner };
                    declare(&mut self.constants, &prefix, &item.ident, constant)?;
                }
                _ => return fail(item, "an `impl` here holds only functions and `const`s"),
            }
        }
        Ok(())
    }

    fn add_imports(&mut self, tree: &UseTree, mut path: Vec<Ident>) {
        let (last, name) = match tree {
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
            UseTree::Glob(_) => return,
            UseTree::Path(step) => {
                path.push(step.ident.clone());
                return self.add_imports(&step.tree, path);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_imports(tree, path.clone()));
            }
        };
        if last != "self" {
            path.push(last.clone());
        }
        let name = if name == "self" { path.last().unwrap_or(name) } else { name };
        self.imports.insert(text(name), path);
    }
}

fn declare<T>(items: &mut BTreeMap<String, T>, prefix: &str, name: &Ident, item: T) -> Result<()> {
    match items.insert(format!("{prefix}{}", text(name)), item) {
        Some(_) => fail(name, format!("`{prefix}{name}` is declared twice")),
        None => Ok(()),
    }
}

/// The indices of the items that the host sees too: the public constants and type aliases, and what
/// they are defined by. One that needs a tile, a struct or a plain helper is for kernels alone.
pub fn host_items(items: &[Item]) -> BTreeSet<usize> {
    let name = |item| match item {
        &Item::Const(syn::ItemConst { ref ident, .. })
        | &Item::Type(ItemType { ref ident, .. })
        | &Item::Struct(ItemStruct { ref ident, .. })
        | &Item::Fn(ItemFn { sig: Signature { ref ident, .. }, .. }) => Some(ident),
        _ => None,
    };
    let needs = |root: usize| {
        let (mut needed, mut pending) = (BTreeSet::from([root]), vec![root]);
        while let Some(index) = pending.pop() {
            match &items[index] {
                Item::Const(_) | Item::Type(_) => {}
                Item::Fn(function) if function.sig.constness.is_some() => {}
                _ => return None,
            }
            for word in names::words(items[index].to_token_stream()) {
                if ["Tile", "Tensor", "Per", "Extent"].iter().any(|own| word == own) {
                    return None;
                }
                let named = (0..items.len()).filter(|&other| name(&items[other]) == Some(&word));
                pending.extend(named.filter(|&other| needed.insert(other)));
            }
        }
        Some(needed)
    };
    let is_public = |&index: &usize| match &items[index] {
        Item::Const(syn::ItemConst { vis, .. }) | Item::Type(ItemType { vis, .. }) => {
            !matches!(vis, syn::Visibility::Inherited)
        }
        _ => false,
    };
    (0..items.len()).filter(is_public).filter_map(needs).flatten().collect()
}

/// Whether this is `#[gemm_kernel]`, by any path.
pub fn is_kernel_attribute(attribute: &Attribute) -> bool {
    attribute.path().segments.last().is_some_and(|last| last.ident == "gemm_kernel")
}

/// The arguments of the function's `#[gemm_kernel]` and where that is, if it has one.
pub fn kernel_attribute(function: &ItemFn) -> Option<(TokenStream, Span)> {
    let attribute = function.attrs.iter().find(|attribute| is_kernel_attribute(attribute))?;
    let arguments = attribute.meta.require_list().map(|list| list.tokens.clone());
    Some((arguments.unwrap_or_default(), attribute.path().span()))
}

/// A macro is given conditional code as it was written, and cannot tell whether it is to be built.
pub(crate) fn refuse_cfg<'a>(visit: impl FnOnce(&mut CfgFinder<'a>)) -> Result<()> {
    let mut finder = CfgFinder(None);
    visit(&mut finder);
    finder.0.map_or(Ok(()), |attribute| {
        let advice =
            "for a part of one, use `if` on a `const` or on a parameter in `instances(..)`";
        fail(attribute, format!("`cfg` applies only to a whole kernel or module; {advice}"))
    })
}

/// The first attribute that is a `cfg`, or a `cfg_attr` that could yield one.
pub(crate) struct CfgFinder<'a>(Option<&'a Attribute>);

impl<'a> Visit<'a> for CfgFinder<'a> {
    fn visit_attribute(&mut self, attribute: &'a Attribute) {
        let path = attribute.path();
        let yields_cfg = path.is_ident("cfg_attr")
            && attribute.meta.require_list().is_ok_and(|list| {
                names::words(list.tokens.clone()).iter().any(|word| word == "cfg")
            });
        if path.is_ident("cfg") || yields_cfg {
            self.0.get_or_insert(attribute);
        }
    }
}
