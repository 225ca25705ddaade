//! Runs a short loop and the loop around it as one, so that the pipeline fills only once.
//!
//! The flat loop walks as many extents of the inner dimension as the outer loop has trips. It takes
//! all of the work or none, and the nest stays for the launches that it turns down.

use super::grid::Grid;
use super::replace_loops;
use crate::Mover;
use crate::abi::Formula;
use crate::analysis::{Facts, obstacle};
use crate::ir::{
    Binary, Carried, Compare, DimId, Element, Kernel, Loop, LoopForm, Op, Over, Pipelining, Placed,
    Statement, ValueId,
};
use crate::plan::Plan;

/// Beyond this many tiles a fill costs less than finding both positions on every trip.
const MOST_TILES: u32 = 16;
/// With no more outer trips than this, no position wraps.
const MOST_TRIPS: u32 = 1 << 14;

pub(crate) fn flatten_nests(kernel: &mut Kernel, plan: &Plan) {
    let (choices, before) = (&plan.choices, kernel.clone());
    let moves_boxes =
        choices.movers.iter().any(|mover| matches!(mover, Mover::Tdm | Mover::AsyncCopy));
    // Like the fallback, it is a copy that is given up if registers are short.
    if before.loops().len() < 2
        || choices.second_loop <= Some(0)
        || moves_boxes
        || plan.request.options.schedule.is_some()
    {
        return;
    }
    let facts = Facts::new(&before);
    replace_loops(kernel, &mut |kernel, mut outer| {
        let flat = inner_dim(&facts, &outer).map(|dim| flatten(kernel, plan, &mut outer, dim));
        flat.into_iter().chain([outer]).map(Statement::Loop).collect()
    });
}

/// If all that a loop does is to run one that walks whole tensors: the dimension of that.
fn inner_dim(facts: &Facts, outer: &Loop) -> Option<DimId> {
    let (kernel, (Statement::Loop(inner), lets)) = (facts.kernel, outer.body.split_last()?) else {
        return None;
    };
    let (Over::Tiles(dim), Over::Each(_) | Over::Range(_)) = (inner.over, outer.over) else {
        return None;
    };
    let is_cheap = |statement: &Statement| match *statement {
        Statement::Let(id) => !facts.is_anchor(id) && kernel[id].dims.len() < 2,
        _ => false,
    };
    let passes_through = |own: &Carried| {
        facts.uses[own.current.0] == 1
            && inner
                .carried
                .iter()
                .any(|other| (other.initial, other.result) == (own.current, own.next))
    };
    let [from, until] = inner.bounds();
    let has_position = |&id: &ValueId| kernel[id].op == Op::Index(dim);
    let is_plain = |id: ValueId| match &kernel[id].op {
        Op::Load(tensor, at) => at
            .iter()
            .zip(&kernel[*tensor].dims)
            .all(|(index, &along)| !has_position(index) || along == dim),
        Op::TileStart(own) | Op::TileEnd(own) => *own != dim,
        op => !op.operands().iter().any(has_position),
    };
    let is_perfect = lets.iter().all(is_cheap)
        && outer.form == LoopForm::Plain
        && outer.carried.len() == inner.carried.len()
        && outer.carried.iter().all(passes_through)
        && kernel.constant(from) == Some(0.0)
        && kernel[until].op == Op::Extent(dim)
        && obstacle(facts, inner).is_none()
        && inner
            .body
            .iter()
            .all(|statement| matches!(*statement, Statement::Let(id) if is_plain(id)));
    is_perfect.then_some(dim)
}

/// The flat loop. The nest is made to start from its results, and to run only if it did not.
fn flatten(kernel: &mut Kernel, plan: &Plan, outer: &mut Loop, dim: DimId) -> Loop {
    let (mut copy, [from, until], size) =
        (kernel.copy_of_loop(outer), outer.bounds(), plan.tile(dim));
    let own = copy.definitions();
    let Some(Statement::Loop(mut flat)) = copy.body.pop() else { unreachable!("it is a nest") };
    let position = kernel.add(Op::TileStart(dim), Element::I32, from);
    let name = format!("{}_walked", kernel[dim].name);
    let [trip, start] =
        Grid::new(kernel, plan, flat.line).divide(position, &name, Formula::Extent(dim));
    let counter = kernel.binary(Binary::Add, from, trip);
    for id in own {
        match kernel[id].op {
            Op::Index(own) if own == dim => {
                kernel.values[id.0].op = Op::Placed(Placed::Position(dim, start))
            }
            Op::Index(own) | Op::TileStart(own) if Some(own) == copy.dim() => {
                kernel.replace(id, counter)
            }
            Op::TileEnd(own) if Some(own) == copy.dim() => {
                let end = kernel.binary_by(Binary::Add, counter, 1);
                kernel.replace(id, end)
            }
            _ if Some(id) == copy.counter() => kernel.replace(id, counter),
            _ => {}
        }
    }
    for (nested, copied) in outer.carried.iter_mut().zip(&copy.carried) {
        for carried in flat.carried.iter_mut().filter(|carried| carried.initial == copied.current) {
            carried.initial = std::mem::replace(&mut nested.initial, carried.result);
        }
    }
    let ([zero, extent], trips) = (flat.bounds(), kernel.binary(Binary::Sub, until, from));
    let (rest, mut end) =
        (kernel.binary_by(Binary::Rem, extent, size), kernel.binary(Binary::Mul, trips, extent));
    for (x, bound) in [(rest, 1), (extent, MOST_TILES * size + 1), (trips, MOST_TRIPS)] {
        let bound = kernel.integer(bound, x);
        let holds = kernel.add(Op::Placed(Placed::Below(x, bound)), Element::Bool, x);
        end = kernel.select(holds, end, zero);
    }
    let (has_trips, stop) = (kernel.compare(Compare::Lt, from, until), kernel.joined_like(end));
    let has_run = kernel.compare(Compare::Ne, stop, zero);
    outer.from = Some(kernel.select(has_run, until, from));
    copy.body.append(&mut flat.body);
    let form = LoopForm::Pipelined(Pipelining {
        is_main: true,
        unmasked_from: None,
        unmasked_until: None,
        stop,
    });
    Loop { until: Some(kernel.select(has_trips, end, zero)), body: copy.body, form, ..flat }
}

#[cfg(test)]
mod tests {
    use crate::testing::{gemm_function, placed};

    fn is_flattened(trip: &str) -> bool {
        let nest = gemm_function(trip)
            .replace("for k in", "for t in 0..9 { for k in")
            .replace("o.store", "} o.store");
        placed("nests", "tile(M = 64, N = 64)", &nest).contains("position<K>")
    }

    #[test]
    fn only_a_nest_whose_inner_position_just_addresses_is_flattened() {
        assert!(is_flattened("acc += dot::<K>(p.at::<M>(index::<M>() + t).load(k), b);"));
        assert!(!is_flattened("acc += dot::<K>(a * (index::<K>() + t).cast::<f16>(), b);"));
    }
}
