//! What depends on where a statement stands: the entry, branch targets, and the upper bits of VGPR numbers.

use super::{Descriptor, UserSgprs};
use crate::Arch;
use crate::syntax::{Source, Statement, Value};
use std::ops::Range;

/// A gfx9 kernel that preloads arguments starts 256 bytes in, past a prologue for older firmware.
pub(super) fn entry(statements: &[Statement], descriptor: &Descriptor, arch: Arch) -> u32 {
    let preloads = arch.is_cdna()
        && descriptor.user_sgprs.iter().any(|sgprs| matches!(sgprs, UserSgprs::Preloaded { .. }));
    let after_prologue = (0..=64).zip(statements).skip(1).find(|(_, statement)| statement.aligned);
    after_prologue.filter(|_| preloads).map_or(0, |(index, _)| index)
}

fn is_branch(statement: &Statement) -> bool {
    is(statement, "s_branch")
        || statement.mnemonic.get(..9).is_some_and(|start| start.eq_ignore_ascii_case("s_cbranch"))
}

fn is(statement: &Statement, mnemonic: &str) -> bool {
    statement.mnemonic.eq_ignore_ascii_case(mnemonic)
}

fn first_integer(statement: &Statement) -> Option<i64> {
    match statement.arguments.as_ref().ok()?.operands.first()?.value {
        Value::Integer(value) => Some(value),
        _ => None,
    }
}

/// For each statement of a function, the index within it of the one that it branches to.
pub(super) fn branch_targets(source: &Source, function: Range<usize>) -> Vec<Option<u32>> {
    let statements = &source.statements[function.clone()];
    let target = |statement: &Statement| match source.labels.get(statement.tail) {
        Some(&index) => {
            (function.start..=function.end).contains(&index).then(|| index - function.start)
        }
        None => {
            let address = statement
                .address?
                .checked_add_signed(4 + 4 * i64::from(first_integer(statement)? as i16))?;
            statements.binary_search_by_key(&Some(address), |statement| statement.address).ok()
        }
    };
    statements
        .iter()
        .map(|statement| {
            is_branch(statement).then(|| target(statement)).flatten().map(|index| index as u32)
        })
        .collect()
}

/// The setting of `s_set_vgpr_msb` at each statement, or nothing where two paths disagree.
pub(super) fn vgpr_msb_settings(
    statements: &[Statement],
    targets: &[Option<u32>],
) -> Vec<Option<u8>> {
    let mut settings: Vec<Option<Option<u8>>> = vec![None; statements.len()];
    let mut pending = vec![(0, Some(0))];
    while let Some((index, incoming)) = pending.pop() {
        let Some(known) = settings.get_mut(index) else { continue };
        let merged = if known.is_none_or(|known| known == incoming) { incoming } else { None };
        if known.replace(merged) == Some(merged) {
            continue;
        }
        let statement = &statements[index];
        let outgoing = if is(statement, "s_set_vgpr_msb") {
            Some(first_integer(statement).unwrap_or(0) as u8)
        } else {
            merged
        };
        pending.extend(targets[index].map(|target| (target as usize, outgoing)));
        if !is(statement, "s_branch") && !is(statement, "s_endpgm") {
            pending.push((index + 1, outgoing));
        }
    }
    settings.into_iter().map(|setting| setting.unwrap_or(Some(0))).collect()
}
