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

/// An order in which neighbours mostly have the same operator, and do not wait for each other.
fn in_runs(steps: &[(Operator, Slot, Slot)]) -> Vec<usize> {
    let mut depths: Vec<u32> = Vec::with_capacity(steps.len());
    for &(_, x, y) in steps {
        let depth = |(list, index): Slot| if list == 2 { depths[index as usize] + 1 } else { 0 };
        depths.push(depth(x).max(depth(y)));
    }
    let mut order = Vec::from_iter(0..steps.len());
    order.sort_by_key(|&step| (depths[step], steps[step].0 as u8));
    order
}

impl<'a> FromIterator<&'a Formula> for Steps {
    fn from_iter<I: IntoIterator<Item = &'a Formula>>(formulas: I) -> Self {
        let mut builder = Builder::default();
        let results: Vec<Slot> = formulas.into_iter().map(|formula| builder.add(formula)).collect();
        let Builder { leaves, steps, .. } = builder;
        let starts = [0, leaves.constants.len(), leaves.constants.len() + leaves.inputs.len()];
        let order = in_runs(&steps);
        let mut places = vec![0; steps.len()];
        (0..).zip(&order).for_each(|(place, &step)| places[step] = place);
        let number = |(list, index): Slot| {
            starts[list] as u32 + if list == 2 { places[index as usize] } else { index }
        };
        let renumbered = |(operator, x, y)| (operator, number(x), number(y));
        Self {
            steps: order.iter().map(|&step| renumbered(steps[step])).collect(),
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
        let mut run = Run { slots: &mut slots, at: first, steps: &self.steps };
        while let Some(&(operator, ..)) = run.steps.first() {
            match operator {
                Operator::Add => run.advance(Operator::Add),
                Operator::Sub => run.advance(Operator::Sub),
                Operator::Mul => run.advance(Operator::Mul),
                Operator::Div => run.advance(Operator::Div),
                Operator::Min => run.advance(Operator::Min),
                Operator::Max => run.advance(Operator::Max),
            }
        }
        for &result in &self.results {
            slots.push(slots[result as usize]);
        }
        slots.drain(..end);
        slots
    }
}

/// The steps that are left, and the slot of the first.
struct Run<'a> {
    slots: &'a mut [u64],
    at: usize,
    steps: &'a [(Operator, u32, u32)],
}

impl Run<'_> {
    /// Does the next steps that have this operator. Each launch does hundreds, and a loop for each
    /// operator spares them a jump each.
    #[inline(always)]
    fn advance(&mut self, operator: Operator) {
        while let [(own, x, y), rest @ ..] = self.steps
            && *own == operator
        {
            self.slots[self.at] = operator.on(self.slots[*x as usize], self.slots[*y as usize]);
            (self.at, self.steps) = (self.at + 1, rest);
        }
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
