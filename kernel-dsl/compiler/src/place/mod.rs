//! Passes that write a plan's decisions into the IR: the grid, the splits of a walk, and the copies
//! of each loop with their bounds and guards. They know the tile, and no instruction.

mod bounds;
mod copies;
mod exact;
mod grid;
mod lagging_maxima;
mod masks;
mod nests;
mod operands;
mod partials;
mod positions;
mod scaled_maxima;
mod split;

pub(crate) use bounds::clamp_bounds;
pub(crate) use copies::copy_loops;
pub(crate) use exact::redo_if_not_finite;
pub(crate) use grid::place_on_grid;
pub(crate) use lagging_maxima::lag_maxima;
pub(crate) use masks::{bound_masks, is_boundable};
pub(crate) use nests::flatten_nests;
pub(crate) use operands::widen_operands;
pub(crate) use partials::keep_in_parts;
pub(crate) use positions::divide_positions;
pub(crate) use scaled_maxima::scale_maxima;
pub(crate) use split::{split_walks, splits_in_one_round_at_launch};

use crate::ir::{Kernel, Loop, Statement};

/// Replaces each loop, the inner ones first, by the statements that `change` makes of it.
fn replace_loops(
    kernel: &mut Kernel,
    change: &mut impl FnMut(&mut Kernel, Loop) -> Vec<Statement>,
) {
    fn within(
        kernel: &mut Kernel,
        body: &mut Vec<Statement>,
        change: &mut impl FnMut(&mut Kernel, Loop) -> Vec<Statement>,
    ) {
        for mut statement in std::mem::take(body) {
            statement.bodies_mut().into_iter().for_each(|inner| within(kernel, inner, change));
            match statement {
                Statement::Loop(inner) => body.extend(change(kernel, inner)),
                other => body.push(other),
            }
        }
    }
    let mut body = kernel.body.clone();
    within(kernel, &mut body, change);
    kernel.body = body;
}
