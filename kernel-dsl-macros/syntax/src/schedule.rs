//! `schedule = mfma_exp` and `schedule = [ds_read(2), repeat(8, [mfma(2), valu | salu(1)])]`.

use crate::attribute::number;
use crate::names::{bare, choose, word};
use crate::place::{Place, Places, fail};
use kernel_dsl_compiler::{Blame, Class, Group, MAX_GROUPS, Preset, Schedule};
use syn::{BinOp, Expr, Result};

pub(crate) fn parse(value: &Expr, places: &mut Places) -> Result<Schedule> {
    if !matches!(bare(value), Expr::Array(_)) {
        return choose("schedule", value, Preset::ALL).map(Schedule::Preset);
    }
    let (groups, sources): (Vec<Group>, Vec<Place>) = list(value, 0)?.into_iter().unzip();
    for (index, place) in sources.into_iter().enumerate() {
        places.record(Blame::Group(index), place);
    }
    Ok(Schedule::Groups(groups))
}

fn list(value: &Expr, sync: u32) -> Result<Vec<(Group, Place)>> {
    let items = match bare(value) {
        Expr::Array(array) if !array.elems.is_empty() => &array.elems,
        _ => return fail(value, "expected a list of groups, such as `[mfma(2), ds_read(1)]`"),
    };
    let mut groups = Vec::new();
    for item in items {
        let (times, more) = entry(item, sync)?;
        let total = groups.len() as u64 + u64::from(times) * more.len() as u64;
        if total > MAX_GROUPS as u64 {
            return fail(item, format!("this makes {total} groups, and the most is {MAX_GROUPS}"));
        }
        (0..times).for_each(|_| groups.extend_from_slice(&more));
    }
    Ok(groups)
}

/// The groups of one entry of a list, and how often they repeat.
fn entry(item: &Expr, sync: u32) -> Result<(u32, Vec<(Group, Place)>)> {
    if let Expr::Call(call) = bare(item)
        && let Some(name) = word(&call.func).filter(|&name| name == "repeat" || name == "sync")
    {
        let [count, inner] = call.args.iter().collect::<Vec<_>>()[..] else {
            return fail(item, format!("write `{name}(2, [mfma(1), ds_read(1)])`"));
        };
        return if name == "sync" {
            Ok((1, list(inner, number(count)?)?))
        } else {
            Ok((positive(count)?, list(inner, sync)?))
        };
    }
    let mut classes = Vec::new();
    let Some(size) = alternatives(item, &mut classes)? else {
        return fail(item, "a group needs a size, as in `mfma(2)` or `valu | salu(4)`");
    };
    Ok((1, vec![(Group { classes, size, sync }, item.into())]))
}

/// Collects the classes of `valu | salu(4)`, and gives the size that follows the last.
fn alternatives(expr: &Expr, classes: &mut Vec<Class>) -> Result<Option<u32>> {
    match bare(expr) {
        Expr::Binary(binary) if matches!(binary.op, BinOp::BitOr(_)) => {
            if alternatives(&binary.left, classes)?.is_some() {
                return fail(&binary.left, "the size follows the last class: `valu | salu(4)`");
            }
            alternatives(&binary.right, classes)
        }
        Expr::Call(call) if call.args.len() == 1 => {
            alternatives(&call.func, classes)?;
            positive(&call.args[0]).map(Some)
        }
        Expr::Call(_) => fail(expr, "a group takes one size, as in `mfma(2)`"),
        name => {
            classes.push(choose("class", name, Class::ALL)?);
            Ok(None)
        }
    }
}

fn positive(expr: &Expr) -> Result<u32> {
    match number(expr)? {
        0 => fail(expr, "this must be at least 1"),
        count => Ok(count),
    }
}
