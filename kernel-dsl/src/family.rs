//! A kernel's members for one target, and the choice among them.

use crate::abi::{Limit, Steps};
use crate::code::Code;
use crate::{Compiled, Target};
use kernel_dsl_compiler as compiler;
use std::sync::OnceLock;

#[derive(Debug)]
pub(crate) struct Family {
    /// The first is for large problems.
    pub members: Vec<Build>,
    pub costs: Steps,
    pub splits: Steps,
}

#[derive(Debug)]
pub(crate) struct Build {
    pub compiled: Compiled,
    pub code: Code,
    /// Its limits' values, and then its launch formulas.
    steps: OnceLock<Steps>,
}

impl Family {
    pub fn new(compiler::Family { members, costs, splits }: compiler::Family) -> Self {
        let build = |compiled: Compiled| Build {
            code: Code::new(compiled.target, compiled.asm.clone(), compiled.abi.symbol.clone()),
            compiled,
            steps: OnceLock::new(),
        };
        Self { members: members.into_iter().map(build).collect(), costs, splits }
    }

    pub fn target(&self) -> Target {
        self.members[0].compiled.target
    }

    /// The cheapest member whose limits hold, and the values of its launch formulas. If there is
    /// none: the loosest limit that is broken, and its value.
    pub fn choose(
        &self,
        evaluate: impl Fn(&Steps) -> Vec<u64>,
    ) -> Result<(&Build, Vec<u64>), (&Limit, u64)> {
        let (costs, mut broken) = (evaluate(&self.costs), Vec::<(usize, &Limit, u64)>::new());
        loop {
            let untried =
                (0..costs.len()).filter(|&index| broken.iter().all(|each| each.0 != index));
            let Some(index) = untried.min_by_key(|&index| costs[index]) else {
                let loosest =
                    broken.into_iter().max_by_key(|&(index, limit, _)| (limit.max, !index));
                return Err(loosest
                    .map(|(_, limit, value)| (limit, value))
                    .expect("a family has a member"));
            };
            let (member, abi) = (&self.members[index], &self.members[index].compiled.abi);
            let formulas =
                || abi.limits.iter().map(|limit| &limit.value).chain(abi.launch_formulas());
            let mut values = evaluate(member.steps.get_or_init(|| formulas().collect()));
            let limits = abi.limits.iter().zip(values.drain(..abi.limits.len()));
            let Some((limit, value)) = { limits }.find(|(limit, value)| *value > limit.max) else {
                return Ok((member, values));
            };
            broken.push((index, limit, value));
        }
    }
}
