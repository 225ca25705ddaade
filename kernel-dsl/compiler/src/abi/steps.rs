//! Several formulas as one list of steps, in which whatever they share is computed once.

use super::{Formula, Operator};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Straight-line arithmetic over numbered slots: first the constants, then the inputs, then the
/// result of each step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steps {
    /// The values of the first slots.
    pub constants: Vec<u64>,
    /// Extents, strides, and what the family chose.
    pub inputs: Vec<Formula>,
    /// Each is an operator and two earlier slots.
    pub steps: Vec<(Operator, u32, u32)>,
    /// The slot of each formula's value.
    pub results: Vec<u32>,
    /// The lengths of the runs of steps that are of one kind, and do not need each other.
    runs: Vec<(Kind, usize)>,
}

/// How a step is computed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    Plain(Operator),
    /// A division by a power of two.
    Shift,
}

/// In the order in which formulas most often have them.
const KINDS: [Kind; 7] = {
    use {Kind::*, Operator::*};
    [Plain(Sub), Plain(Mul), Plain(Div), Shift, Plain(Add), Plain(Max), Plain(Min)]
};

/// Which list a slot is in, and where. Slots get their numbers once the lists' lengths are known.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    Constant(u32),
    Input(u32),
    Step(u32),
}

#[derive(Clone, Default)]
pub(crate) struct StepsBuilder {
    leaves: Steps,
    steps: Vec<(Operator, Slot, Slot)>,
    known: FxHashMap<(Operator, Slot, Slot), Slot>,
}

fn position<T: PartialEq + Clone>(list: &mut Vec<T>, item: &T) -> u32 {
    list.iter().position(|known| known == item).unwrap_or_else(|| {
        list.push(item.clone());
        list.len() - 1
    }) as u32
}

impl StepsBuilder {
    pub fn formula(&mut self, formula: &Formula) -> Slot {
        match formula {
            Formula::Number(n) => Slot::Constant(position(&mut self.leaves.constants, n)),
            Formula::Apply(operator, operands) => {
                let [x, y] = operands.each_ref().map(|operand| self.formula(operand));
                self.step(*operator, x, y)
            }
            input => Slot::Input(position(&mut self.leaves.inputs, input)),
        }
    }

    pub fn step(&mut self, operator: Operator, x: Slot, y: Slot) -> Slot {
        *self.known.entry((operator, x, y)).or_insert_with(|| {
            self.steps.push((operator, x, y));
            Slot::Step(self.steps.len() as u32 - 1)
        })
    }

    pub fn finish(self, results: &[Slot]) -> Steps {
        let Steps { constants, inputs, .. } = &self.leaves;
        let number = |slot: Slot| match slot {
            Slot::Constant(index) => index,
            Slot::Input(index) => index + constants.len() as u32,
            Slot::Step(index) => index + (constants.len() + inputs.len()) as u32,
        };
        let steps = self.steps.iter().map(|&(operator, x, y)| (operator, number(x), number(y)));
        let results: Vec<u32> = results.iter().copied().map(number).collect();
        Steps { steps: steps.collect(), ..self.leaves }.only(&results)
    }
}

impl<'a> FromIterator<&'a Formula> for Steps {
    fn from_iter<I: IntoIterator<Item = &'a Formula>>(formulas: I) -> Self {
        let mut builder = StepsBuilder::default();
        let results = Vec::from_iter(formulas.into_iter().map(|formula| builder.formula(formula)));
        builder.finish(&results)
    }
}

impl Steps {
    /// The steps and constants that these slots need, with those as the results. The steps are sorted into runs.
    pub fn only(&self, results: &[u32]) -> Self {
        let first = self.constants.len() + self.inputs.len();
        let mut is_needed = vec![false; first + self.steps.len()];
        is_needed[self.constants.len()..first].fill(true);
        results.iter().for_each(|&slot| is_needed[slot as usize] = true);
        for (index, &(_, x, y)) in self.steps.iter().enumerate().rev() {
            if is_needed[first + index] {
                (is_needed[x as usize], is_needed[y as usize]) = (true, true);
            }
        }
        let (leaves, steps): (Vec<usize>, Vec<usize>) =
            (0..is_needed.len()).filter(|&slot| is_needed[slot]).partition(|&slot| slot < first);
        let runs = self.in_runs(&steps);
        let order = || runs.iter().flat_map(|run| &run.1);
        let mut places = vec![0; is_needed.len()];
        (0..).zip(leaves.iter().chain(order())).for_each(|(place, &slot)| places[slot] = place);
        let placed = |(operator, x, y)| (operator, places[x as usize], places[y as usize]);
        Self {
            constants: leaves
                .iter()
                .filter_map(|&slot| self.constants.get(slot).copied())
                .collect(),
            inputs: self.inputs.clone(),
            steps: order().map(|slot| placed(self.steps[slot - first])).collect(),
            results: results.iter().map(|&slot| places[slot as usize]).collect(),
            runs: runs.iter().map(|(kind, slots)| (*kind, slots.len())).collect(),
        }
    }

    /// Sorts the slots of some steps into few runs. The kinds take turns, and each step goes in the first
    /// turn of its kind that follows those of its operands.
    fn in_runs(&self, slots: &[usize]) -> Vec<(Kind, Vec<usize>)> {
        let first = self.constants.len() + self.inputs.len();
        let (mut earliest, mut turns) = (vec![0; first + self.steps.len()], BTreeMap::new());
        for &slot in slots {
            let (operator, x, y) = self.steps[slot - first];
            let kind = match (operator, self.constants.get(y as usize)) {
                (Operator::Div, Some(divisor)) if divisor.is_power_of_two() => Kind::Shift,
                _ => Kind::Plain(operator),
            };
            let own = KINDS.iter().position(|&each| each == kind).expect("every kind is listed");
            let ready = usize::max(earliest[x as usize], earliest[y as usize]);
            let turn = ready + (own + KINDS.len() - ready % KINDS.len()) % KINDS.len();
            earliest[slot] = turn + 1;
            turns.entry(turn).or_insert((kind, Vec::new())).1.push(slot);
        }
        turns.into_values().collect()
    }

    /// Puts the value of every slot in `slots`, which it lengthens as needed.
    pub fn evaluate(&self, input: impl Fn(&Formula) -> u64, slots: &mut Vec<u64>) {
        use {Kind::*, Operator::*};
        let (mut known, mut steps) = (self.constants.len() + self.inputs.len(), &self.steps[..]);
        slots.resize(slots.len().max(known + steps.len()), 0);
        let (constants, inputs) = slots.split_at_mut(self.constants.len());
        constants.copy_from_slice(&self.constants);
        inputs.iter_mut().zip(&self.inputs).for_each(|(slot, leaf)| *slot = input(leaf));
        for &(kind, length) in &self.runs {
            let ((run, rest), (earlier, later)) =
                (steps.split_at(length), slots.split_at_mut(known));
            match kind {
                Plain(Add) => apply(run, earlier, later, |x, y| Add.on(x, y)),
                Plain(Sub) => apply(run, earlier, later, |x, y| Sub.on(x, y)),
                Plain(Mul) => apply(run, earlier, later, |x, y| Mul.on(x, y)),
                Plain(Div) => apply(run, earlier, later, |x, y| Div.on(x, y)),
                Plain(Min) => apply(run, earlier, later, |x, y| Min.on(x, y)),
                Plain(Max) => apply(run, earlier, later, |x, y| Max.on(x, y)),
                Shift => apply(run, earlier, later, |x, y| x >> y.trailing_zeros()),
            }
            (known, steps) = (known + length, rest);
        }
    }
}

/// A launch does a thousand steps, and a loop for each kind spares them a jump each.
#[inline(always)]
fn apply(
    run: &[(Operator, u32, u32)],
    earlier: &[u64],
    results: &mut [u64],
    operation: impl Fn(u64, u64) -> u64,
) {
    for (result, &(_, x, y)) in results.iter_mut().zip(run) {
        *result = operation(earlier[x as usize], earlier[y as usize]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::DimId;

    fn formula(random: &mut fastrand::Rng, depth: u32) -> Formula {
        use Operator::*;
        match random.u32(..2 + 2 * depth) {
            0 => Formula::Number(random.u64(..4)),
            1 => Formula::Extent(DimId(random.usize(..2))),
            _ => {
                let [x, y] = [(); 2].map(|()| formula(random, depth - 1));
                match [Add, Sub, Mul, Min, Max, Div][random.usize(..6)] {
                    Div => Formula::Apply(Div, Box::new([x, Formula::Number(random.u64(1..9))])),
                    operator => Formula::Apply(operator, Box::new([x, y])),
                }
            }
        }
    }

    #[test]
    fn steps_give_what_their_formulas_do_and_share_the_rest() {
        let mut random = fastrand::Rng::with_seed(1);
        let input = |leaf: &Formula| if *leaf == Formula::Extent(DimId(0)) { 7 } else { 1 << 40 };
        let results = |steps: &Steps| {
            let mut slots = Vec::new();
            steps.evaluate(input, &mut slots);
            Vec::from_iter(steps.results.iter().map(|&slot| slots[slot as usize]))
        };
        for _ in 0..200 {
            let formulas = [(); 3].map(|()| formula(&mut random, 4));
            let steps: Steps = formulas.iter().collect();
            let expected = formulas.each_ref().map(|formula| formula.evaluate(&input));
            assert_eq!(results(&steps), expected);
            assert_eq!(results(&steps.only(&steps.results[2..])), expected[2..]);
            assert_eq!(formulas.iter().chain(&formulas).collect::<Steps>().steps, steps.steps);
        }
    }
}
