//! Makes each 4-bit tensor one of bytes, so that nothing that addresses memory meets half a byte.
//!
//! Its last dimension becomes a `Per<.., 2>`. A load takes a [`Placed::Nibble`] of each byte, and a
//! store writes [`Placed::Pair`]s.

use crate::abi::{Abi, Formula};
use crate::error::{Blame, Result, refuse};
use crate::ir::{
    Binary, Compare, Dim, DimId, Element, If, Kernel, Op, ParamId, Per, Placed, Role, Statement,
    Store, ValueId,
};

fn is_packed(kernel: &Kernel, tensor: ParamId) -> bool {
    kernel[tensor].element.bits() == 4
}

/// The dimension of the tile that lies along an access's rows, if the access takes them as they are.
fn row_dim(kernel: &Kernel, tensor: ParamId, at: &[ValueId]) -> Option<DimId> {
    let (&dim, (&last, others)) = (kernel[tensor].dims.last()?, at.split_last()?);
    let is_alone = others.iter().all(|&other| !kernel[other].dims.contains(&dim));
    (kernel[last].op == Op::Index(dim) && kernel[dim].role.is_tiled() && is_alone).then_some(dim)
}

/// Refuses the stores that would have two threads write the halves of one byte.
pub(crate) fn check_packed_stores(kernel: &Kernel) -> Result<()> {
    for store in kernel.stores() {
        let param = &kernel[store.tensor];
        if is_packed(kernel, store.tensor) && row_dim(kernel, store.tensor, &store.at).is_none() {
            let message = format!(
                "two `{}`s share each byte of `{}`, so a store must write tiles of its last dimension, in place; store bytes to a `u8` tensor instead",
                param.element, param.name
            );
            return refuse(Blame::Param(store.tensor), message);
        }
    }
    Ok(())
}

pub(crate) fn pack_nibbles(kernel: &mut Kernel) {
    if !kernel.params.iter().any(|param| param.element.bits() == 4) {
        return;
    }
    for id in kernel.value_ids() {
        if let Op::Load(tensor, at) = kernel[id].op.clone()
            && is_packed(kernel, tensor)
        {
            kernel.values[id.0].op = nibble_of_load(kernel, id, tensor, at);
        }
    }
    let mut body = kernel.body.clone();
    pack_stores(kernel, &mut body, &mut Vec::new());
    kernel.body = body;
    for tensor in (0..kernel.params.len())
        .map(ParamId)
        .filter(|&id| is_packed(kernel, id))
        .collect::<Vec<_>>()
    {
        if let Some(last) = kernel.params[tensor.0].dims.pop() {
            let bytes = bytes_dim(kernel, last);
            kernel.params[tensor.0].dims.push(bytes);
        }
        kernel.params[tensor.0].element = Element::U8;
    }
}

/// The dimension that has one position for each two of `dim`.
fn bytes_dim(kernel: &mut Kernel, dim: DimId) -> DimId {
    let per = Some(Per { of: dim, block: 2 });
    kernel.dim_ids().find(|&known| kernel[known].per == per).unwrap_or_else(|| {
        let name = format!("{}_per_2", kernel[dim].name);
        kernel.dims.push(Dim { name, role: Role::Bound, per });
        DimId(kernel.dims.len() - 1)
    })
}

fn nibble_of_load(kernel: &mut Kernel, id: ValueId, tensor: ParamId, mut at: Vec<ValueId>) -> Op {
    let (Some(position), Some(&dim)) = (at.pop(), kernel[tensor].dims.last()) else {
        let byte = kernel.add(Op::Load(tensor, at), Element::U8, id);
        return Op::Placed(Placed::Nibble(byte, kernel.integer(0, id)));
    };
    let mut index = kernel.binary_by(Binary::Div, position, 2);
    if kernel[position].op != Op::Index(dim) {
        // Halving would bring -1, and an odd extent, into range.
        let (extent, none) =
            (kernel.add(Op::Extent(dim), Element::I32, id), kernel.integer(-1, id));
        let is_inside = kernel.add(Op::Placed(Placed::Below(position, extent)), Element::Bool, id);
        index = kernel.select(is_inside, index, none);
    }
    at.push(index);
    Op::Placed(Placed::Nibble(kernel.add(Op::Load(tensor, at), Element::U8, id), position))
}

/// `bounds` has the dimension, `from` and `until` of each loop around the body.
fn pack_stores(
    kernel: &mut Kernel,
    body: &mut [Statement],
    bounds: &mut Vec<(Option<DimId>, [Option<ValueId>; 2])>,
) {
    for statement in body {
        let outer = bounds.len();
        match statement {
            Statement::Store(store) if is_packed(kernel, store.tensor) => {
                let dim =
                    row_dim(kernel, store.tensor, &store.at).expect("other stores are refused");
                let own =
                    bounds.iter().find(|walk| walk.0 == Some(dim)).map_or([None; 2], |walk| walk.1);
                *statement = store_of_pairs(kernel, store.clone(), dim, own);
                continue;
            }
            Statement::Loop(inner) => bounds.push((inner.dim(), [inner.from, inner.until])),
            _ => {}
        }
        statement.bodies_mut().into_iter().for_each(|inner| pack_stores(kernel, inner, bounds));
        bounds.truncate(outer);
    }
}

/// If a row starts or ends in the middle of a byte, the other half is read and written back.
fn store_of_pairs(
    kernel: &mut Kernel,
    mut store: Store,
    dim: DimId,
    [from, until]: [Option<ValueId>; 2],
) -> Statement {
    let (like, last) = (store.value, store.at.len() - 1);
    store.at[last] = kernel.binary_by(Binary::Div, store.at[last], 2);
    store.value = kernel.add(Op::Placed(Placed::Pair(dim, like)), Element::U8, like);

    let extent = kernel.add(Op::Extent(dim), Element::I32, like);
    let ends = from
        .into_iter()
        .chain(until)
        .fold(extent, |bits, end| kernel.binary(Binary::Or, bits, end));
    let (odd, zero) = (kernel.binary_by(Binary::And, ends, 1), kernel.integer(0, like));
    let condition = kernel.compare(Compare::Eq, odd, zero);

    let (low, end) = (
        kernel.binary_by(Binary::Mul, store.at[last], 2),
        kernel.add(Op::TileEnd(dim), Element::I32, like),
    );
    let high = kernel.binary_by(Binary::Add, low, 1);
    let old = kernel.add(Op::Load(store.tensor, store.at.clone()), Element::U8, like);
    let changed = kernel.binary(Binary::Xor, old, store.value);
    let mut merged = old;
    for (how, x, y, half) in
        [(Compare::Le, from.unwrap_or(zero), low, 0x0f), (Compare::Lt, high, end, 0xf0)]
    {
        let (is_inside, flipped) =
            (kernel.compare(how, x, y), kernel.binary_by(Binary::And, changed, half));
        let updated = kernel.binary(Binary::Xor, merged, flipped);
        merged = kernel.select(is_inside, updated, merged);
    }
    let careful = Store { value: merged, ..store.clone() };
    let arms = [store, careful].map(|store| vec![Statement::Store(store)]);
    Statement::If(If { condition, arms, merges: Vec::new() })
}

/// Restates a launch's formulas for `written`, the kernel before [`pack_nibbles`] made it `packed`.
pub(crate) fn count_nibbles(abi: &mut Abi, written: &Kernel, packed: &Kernel) {
    let in_bytes = |formula: &Formula| match *formula {
        Formula::Stride(tensor, _) if is_packed(written, tensor) => Some(formula.clone() / 2),
        Formula::Extent(dim) if dim.0 >= written.dims.len() => {
            packed[dim].per.map(|per| (Formula::Extent(per.of) + 1) / 2)
        }
        _ => None,
    };
    abi.formulas_mut().for_each(|formula| formula.substitute(&in_bytes));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rewrite::simplify;
    use crate::testing::{body_of, parse};

    fn kernel(body: &str) -> Kernel {
        let function = format!(
            "fn test<M, N>(p: &Tensor<u4, (M, N)>, i: i32, o: &mut Tensor<u4, (M, N)>) {{ {body} }}"
        );
        simplify(&parse("", &function).0)
    }

    fn packed(body: &str) -> String {
        let mut kernel = kernel(body);
        pack_nibbles(&mut kernel);
        assert!(kernel.params.iter().all(|param| param.element.bits() > 4));
        body_of(&simplify(&kernel))
    }

    #[test]
    fn only_an_index_is_checked_before_it_is_halved() {
        assert!(!packed("o.store(p.load());").contains("below"));
        assert!(packed("o.store(p.at::<N>(index::<N>() + i).load());").contains("below"));
    }

    #[test]
    fn only_a_row_that_is_cut_is_read_back() {
        let text = packed("o.store(p.load());");
        let (whole, cut) = text.split_once("else").unwrap();
        assert_eq!([whole, cut].map(|arm| arm.matches("load o").count()), [0, 1], "{text}");
    }

    #[test]
    fn a_store_to_half_a_byte_is_refused() {
        assert!(
            check_packed_stores(&kernel("o.at::<M>(index::<M>() + i).store(p.load());")).is_ok()
        );
        let refusal = check_packed_stores(&kernel("o.at::<N>(index::<N>() + i).store(p.load());"));
        assert!(refusal.unwrap_err().message.contains("share each byte of `o`"));
    }
}
