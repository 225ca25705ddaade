//! Several formulas as one list of steps, in which whatever they share is computed once.

use super::{Formula, Operator};
use crate::ir::{DimId, ParamId};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// Straight-line arithmetic over numbered slots: first the constants, then the inputs, then the
/// result of each step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steps {
    /// The values of the first slots.
    pub constants: Vec<u64>,
    /// Extents and strides.
    pub inputs: Vec<Formula>,
    /// Each is an operator and two earlier slots.
    pub steps: Vec<(Operator, u32, u32)>,
    /// The slot of each formula's value.
    pub results: Vec<u32>,
}

/// Which list a slot is in, and where. Slots get their numbers once the lists' lengths are known.
type Slot = (usize, u32);

#[derive(Default)]
struct Builder {
    leaves: Steps,
    steps: Vec<(Operator, Slot, Slot)>,
    known: HashMap<(Operator, Slot, Slot), Slot>,
}

fn position<T: PartialEq + Clone>(list: &mut Vec<T>, item: &T) -> u32 {
    list.iter().position(|known| known == item).unwrap_or_else(|| {
        list.push(item.clone());
        list.len() - 1
    }) as u32
}

impl Builder {
    fn add(&mut self, formula: &Formula) -> Slot {
        match formula {
            Formula::Number(n) => (0, position(&mut self.leaves.constants, n)),
            Formula::Apply(operator, operands) => {
                let step = (*operator, self.add(&operands[0]), self.add(&operands[1]));
                *self.known.entry(step).or_insert_with(|| {
                    self.steps.push(step);
                    (2, self.steps.len() as u32 - 1)
                })
            }
            input => (1, position(&mut self.leaves.inputs, input)),
        }
    }
}

impl<'a> FromIterator<&'a Formula> for Steps {
    fn from_iter<I: IntoIterator<Item = &'a Formula>>(formulas: I) -> Self {
        let mut builder = Builder::default();
        let results: Vec<Slot> = formulas.into_iter().map(|formula| builder.add(formula)).collect();
        let Builder { leaves, steps, .. } = builder;
        let starts = [0, leaves.constants.len(), leaves.constants.len() + leaves.inputs.len()];
        let number = |(list, index): Slot| starts[list] as u32 + index;
        Self {
            steps: steps
                .into_iter()
                .map(|(operator, x, y)| (operator, number(x), number(y)))
                .collect(),
            results: results.into_iter().map(number).collect(),
            ..leaves
        }
    }
}

impl Steps {
    /// The value of each formula.
    pub fn evaluate(&self, extents: &[u64], stride: &impl Fn(ParamId, DimId) -> u64) -> Vec<u64> {
        let first = self.constants.len() + self.inputs.len();
        let end = first + self.steps.len();
        let mut slots = Vec::with_capacity(end + self.results.len());
        slots.extend_from_slice(&self.constants);
        slots.extend(self.inputs.iter().map(|input| input.evaluate(extents, stride)));
        slots.resize(end, 0);
        for (at, &(operator, x, y)) in (first..end).zip(&self.steps) {
            slots[at] = operator.on(slots[x as usize], slots[y as usize]);
        }
        for &result in &self.results {
            slots.push(slots[result as usize]);
        }
        slots.drain(..end);
        slots
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn formula(random: &mut fastrand::Rng, depth: u32) -> Formula {
        use Operator::*;
        match random.u32(..2 + 2 * depth) {
            0 => Formula::Number(random.u64(..4)),
            1 => Formula::Extent(DimId(random.usize(..2))),
            _ => {
                let operator = [Add, Sub, Mul, Min, Max][random.usize(..5)];
                Formula::Apply(operator, Box::new([(); 2].map(|()| formula(random, depth - 1))))
            }
        }
    }

    #[test]
    fn steps_give_what_their_formulas_do_and_share_the_rest() {
        let (mut random, extents) = (fastrand::Rng::with_seed(1), [7, 1 << 40]);
        for _ in 0..200 {
            let formulas = [(); 3].map(|()| formula(&mut random, 4));
            let steps: Steps = formulas.iter().collect();
            let expected = formulas.each_ref().map(|formula| formula.evaluate(&extents, &|_, _| 0));
            assert_eq!(steps.evaluate(&extents, &|_, _| 0), expected);
            assert_eq!(formulas.iter().chain(&formulas).collect::<Steps>().steps, steps.steps);
        }
    }
}
