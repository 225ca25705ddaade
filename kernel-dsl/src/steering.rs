//! Invents contents for the integer tensors that steer a kernel: indices, offsets, lengths and flags.
//!
//! Random numbers there would be out of range, and a check would compare nothing but zeros.

use crate::ir::{self, Binary, DimId, Kernel, Op, ParamId, Statement, ValueId};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

/// What a tensor's elements are to the kernel. Of several uses, the last one listed here counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Steering {
    /// They decide a branch, around this value.
    Flags(i64),
    /// They end or start a loop or a mask over this many positions.
    Lengths(i64),
    /// They are positions below `count`. A store through them needs each to be different.
    Indices { is_direct: bool, is_stored: bool, count: i64 },
    /// Each is read beside the next one, as where a run of this many positions is cut.
    Offsets(i64),
}

/// The most trips that a counted loop is given.
const COUNTED_TRIPS: i64 = 5;

/// The use of each tensor that steers the kernel, at these extents.
pub(crate) fn find(kernel: &Kernel, extents: &[u64]) -> BTreeMap<ParamId, Steering> {
    let mut survey = Survey { kernel, extents, found: BTreeMap::new(), seen: BTreeSet::new() };
    for value in &kernel.values {
        match value.op {
            Op::Load(tensor, ref at) => survey.positions(tensor, at, false),
            Op::Compare(_, x, y) => {
                survey.compared(x, y);
                survey.compared(y, x);
            }
            _ => {}
        }
    }
    ir::visit(&kernel.body, &mut |statement, _| match statement {
        Statement::Store(store) => survey.positions(store.tensor, &store.at, !store.adds),
        Statement::Loop(walk) => {
            let lengths =
                Steering::Lengths(walk.dim().map_or(COUNTED_TRIPS, |dim| survey.extent(dim)));
            walk.from.iter().chain(&walk.until).for_each(|&bound| survey.trace(bound, lengths));
        }
        Statement::If(branch) => survey.trace(branch.condition, Steering::Flags(0)),
        _ => {}
    });
    survey.found
}

struct Survey<'a> {
    kernel: &'a Kernel,
    extents: &'a [u64],
    found: BTreeMap<ParamId, Steering>,
    seen: BTreeSet<(ValueId, Steering)>,
}

impl Survey<'_> {
    fn extent(&self, dim: DimId) -> i64 {
        self.extents[dim.0] as i64
    }

    fn positions(&mut self, tensor: ParamId, at: &[ValueId], is_stored: bool) {
        for (&dim, &position) in self.kernel[tensor].dims.iter().zip(at) {
            self.trace(
                position,
                Steering::Indices { is_direct: true, is_stored, count: self.extent(dim) },
            );
        }
    }

    fn compared(&mut self, position: ValueId, bound: ValueId) {
        if let Op::Index(dim) = self.kernel[position].op {
            self.trace(bound, Steering::Lengths(self.extent(dim)));
        }
    }

    /// Follows a value back to the loads that it comes from.
    fn trace(&mut self, id: ValueId, steering: Steering) {
        let kernel = self.kernel;
        if !self.seen.insert((id, steering)) {
            return;
        }
        let constant = |id| kernel.constant(id).map(|value| value as i64);
        match (&kernel[id].op, steering) {
            (Op::Load(tensor, at), _) if kernel[id].element.is_integer() => {
                let is_neighbour = |position: &ValueId| match kernel[*position].op {
                    Op::Binary(Binary::Add | Binary::Sub, x, y) => {
                        [x, y].map(constant).contains(&Some(1))
                    }
                    _ => false,
                };
                let is_pairwise = kernel.values.iter().any(|other| {
                    matches!(&other.op, Op::Load(same, at) if same == tensor && at.iter().any(is_neighbour))
                });
                let steering = match steering {
                    Steering::Indices { count, .. } if is_pairwise && at.len() == 1 => {
                        Steering::Offsets(count)
                    }
                    other => other,
                };
                let known = self.found.entry(*tensor).or_insert(steering);
                *known = steering.max(*known);
            }
            (Op::Load(..) | Op::Dot(..), _) => {}
            (&Op::Compare(_, x, y), Steering::Flags(_)) => {
                self.trace(x, Steering::Flags(constant(y).unwrap_or(0)));
                self.trace(y, Steering::Flags(constant(x).unwrap_or(0)));
            }
            (&Op::Select(_, x, y), _) => {
                [x, y].into_iter().for_each(|arm| self.trace(arm, steering))
            }
            (&Op::Binary(op, x, y), Steering::Indices { is_stored, count, .. }) => {
                for (operand, other) in [(x, y), (y, x)] {
                    let count = match (op, constant(other).filter(|&factor| factor > 0)) {
                        (Binary::Mul, Some(factor)) => count / factor,
                        (Binary::Div, Some(divisor)) => {
                            count.saturating_mul(divisor).min(i32::MAX.into())
                        }
                        _ => count,
                    };
                    self.trace(operand, Steering::Indices { is_direct: false, is_stored, count });
                }
            }
            (op, _) => op.operands().into_iter().for_each(|operand| self.trace(operand, steering)),
        }
    }
}

impl Steering {
    /// Mostly ordinary values, with the edge cases that serving code meets among the later ones.
    pub fn contents(self, length: usize, random: &mut Rng) -> Vec<i64> {
        match self {
            Self::Flags(around) => {
                let steps =
                    [1, 0, -1].into_iter().chain(std::iter::repeat_with(|| random.i64(-1..=2)));
                steps.map(|step| around.saturating_add(step)).take(length).collect()
            }
            Self::Lengths(most) => {
                let edges = [most - most / 8, most, 0, most.min(1), most.min(17)];
                edges
                    .into_iter()
                    .chain(std::iter::repeat_with(|| random.i64(0..=most)))
                    .take(length)
                    .collect()
            }
            Self::Offsets(end) => {
                let mut cuts: Vec<i64> = [0, end]
                    .into_iter()
                    .chain(std::iter::repeat_with(|| random.i64(0..=end)))
                    .take(length)
                    .collect();
                cuts.sort();
                cuts
            }
            Self::Indices { is_stored, count, .. } => {
                // Different positions, spread over the whole range.
                let spacing = (count / length.max(1) as i64).max(1);
                let mut valid: Vec<i64> = (0..count.min(length as i64))
                    .map(|n| n * spacing + random.i64(0..spacing))
                    .collect();
                let rest = |_| if is_stored || count == 0 { -1 } else { random.i64(0..count) };
                valid.extend((valid.len()..length).map(rest).collect::<Vec<_>>());
                random.shuffle(&mut valid);
                let strays = [-1, count, i32::MAX.into()].into_iter().cycle();
                valid
                    .iter_mut()
                    .skip(5)
                    .step_by(16)
                    .zip(strays)
                    .for_each(|(index, stray)| *index = stray);
                valid
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Steering::*;
    use super::*;
    use crate::Source;

    #[test]
    fn each_integer_tensor_gets_contents_for_its_use() {
        let text = "#[gemm_kernel(target = gfx942)]
            fn f<B, N, P, C, Q>(x: &Tensor<f32, (P,)>, table: &Tensor<i32, (B, N)>, lengths: &Tensor<i32, (B,)>,
                starts: &Tensor<i32, (C,)>, modes: &Tensor<i32, (B,)>, plain: &Tensor<i32, (B,)>, y: &mut Tensor<f32, (Q,)>) {
                let mut sum = plain.load().cast::<f32>();
                for n in N::tiles().until(lengths.load()) {
                    sum += x.at::<P>(table.load(n) * 4).load().sum_over::<N>();
                }
                if modes.load() == 7 {
                    y.at::<Q>(starts.at::<C>(index::<B>() + 1).load()).store(sum);
                }
            }";
        let found = find(&Source::parse(text).unwrap().kernel, &[3, 50, 400, 4, 90]);
        let pages = Indices { is_direct: false, is_stored: false, count: 100 };
        let expected = [(1, pages), (2, Lengths(50)), (3, Offsets(90)), (4, Flags(7))];
        assert_eq!(found, expected.map(|(index, steering)| (ParamId(index), steering)).into());
    }

    #[test]
    fn indices_that_are_stored_through_differ_and_are_mostly_in_range() {
        let mut random = Rng::with_seed(1);
        for (count, length) in [(1000, 64), (64, 64), (50, 64)] {
            let all =
                Indices { is_direct: true, is_stored: true, count }.contents(length, &mut random);
            let valid: Vec<i64> =
                all.into_iter().filter(|index| (0..count).contains(index)).collect();
            assert!((44..length).contains(&valid.len()));
            assert_eq!(BTreeSet::from_iter(&valid).len(), valid.len());
        }
    }
}
