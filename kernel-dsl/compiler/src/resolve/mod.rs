//! From a typed kernel to one with roles: how each dimension is covered, and so which dimensions
//! each tile has. It looks at live code alone, so an unused value changes nothing.

mod roles;
mod shapes;
mod variation;

use crate::Options;
use crate::error::Result;
use crate::ir::Kernel;
use crate::ir::rebuild::{live_values, without_dead_code};
use variation::Variation;

/// Gives a kernel's dimensions their roles, and its values and stores their shapes.
///
/// A front end need only list the dimensions of its `Broadcast`s; the rest are inferred, and values
/// are repeated where a variable or a store has more. Resolving the result again, with any options,
/// gives what resolving the original would. Errors blame [`origin`](crate::ir::Value::origin)s.
pub fn resolve(kernel: &Kernel, options: &Options) -> Result<Kernel> {
    let mut kernel = without_dead_code(kernel);
    let (live, variation) = (live_values(&kernel, false), Variation::of(&kernel));
    let roles = roles::decide(&kernel, options, &live, &variation)?;
    kernel.dims.iter_mut().zip(roles).for_each(|(dim, role)| dim.role = role);
    shapes::assign(&mut kernel, &variation);
    shapes::check(&kernel, &live, &variation)?;
    shapes::broadcast_to_fit(&mut kernel);
    Ok(without_dead_code(&kernel))
}
