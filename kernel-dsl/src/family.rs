//! A kernel's members for one target, and the choice among them.

use crate::abi::{Formula, Limit};
use crate::code::Code;
use crate::{Compiled, Target};
use kernel_dsl_compiler as compiler;

#[derive(Debug)]
pub(crate) struct Family {
    /// The first is for large problems.
    pub members: Vec<Build>,
}

#[derive(Debug)]
pub(crate) struct Build {
    pub compiled: Compiled,
    pub code: Code,
    pub cost: Formula,
}

impl Family {
    pub fn new(compiler::Family { members, costs }: compiler::Family) -> Self {
        let build = |(compiled, cost): (Compiled, Formula)| Build {
            code: Code::new(compiled.target, compiled.asm.clone(), compiled.abi.symbol.clone()),
            compiled,
            cost,
        };
        Self { members: members.into_iter().zip(costs).map(build).collect() }
    }

    pub fn target(&self) -> Target {
        self.members[0].compiled.target
    }

    /// The cheapest member whose limits hold, or else the loosest limit that is broken.
    pub fn choose(&self, evaluate: impl Fn(&Formula) -> u64) -> Result<&Build, &Limit> {
        let mut members: Vec<&Build> = self.members.iter().collect();
        members.sort_by_cached_key(|member| evaluate(&member.cost));
        let mut broken = Vec::new();
        for member in members {
            match member.compiled.abi.limits.iter().find(|limit| evaluate(&limit.value) > limit.max)
            {
                Some(limit) => broken.push(limit),
                None => return Ok(member),
            }
        }
        Err(broken.into_iter().max_by_key(|limit| limit.max).expect("a family has a member"))
    }
}
