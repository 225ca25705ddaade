//! Passes that give a kernel one form however it is spelt. They need no target and no plan.
//!
//! Each keeps the kernel's results, within the freedom that the language gives a GPU: sums may be
//! taken in any order, and the sign of a zero sum is not fixed.

mod accumulate;
mod bounds;
mod branches;
mod integers;
mod nibbles;
mod scales;
mod simplify;
mod vector_dots;

pub(crate) use accumulate::accumulate;
pub(crate) use bounds::drop_idle_bounds;
pub(crate) use branches::{branches_to_selects, unswitch, unswitch_nests};
pub(crate) use integers::sum_of;
pub(crate) use nibbles::{check_packed_stores, count_nibbles, pack_nibbles};
pub(crate) use scales::{fuse_zero_points, simplify_scales};
pub(crate) use simplify::simplify;
pub(crate) use vector_dots::dots_to_sums;

use crate::ir::{Kernel, Statement, visit_mut};

/// Leaves out each `dbg!`, which only the interpreter prints.
pub(crate) fn drop_debug(kernel: &mut Kernel) {
    let keep =
        |body: &mut Vec<Statement>| body.retain(|inner| !matches!(inner, Statement::Debug { .. }));
    visit_mut(&mut kernel.body, &mut |statement| statement.bodies_mut().into_iter().for_each(keep));
    keep(&mut kernel.body);
}
