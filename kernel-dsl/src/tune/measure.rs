//! Times kernels on a real GPU.

use super::Tuning;
use crate::check::Seeded;
use crate::{Device, Inputs, Kernel, Problem, Result};
use std::time::Duration;

impl Tuning {
    /// Keeps the best `count` configurations, times them on a real GPU, and orders them by that.
    pub fn measure(&mut self, device: &Device, count: usize) -> Result<()> {
        self.candidates.truncate(count.max(1));
        for candidate in &mut self.candidates {
            let times =
                self.problems.iter().map(|problem| candidate.kernel.measure(device, problem));
            candidate.measured = Some(times.sum::<Result<Duration>>()?);
        }
        self.candidates.sort_by_key(|candidate| candidate.measured);
        Ok(())
    }
}

impl Kernel {
    /// The time of one launch on a real GPU: the median of 5 runs of 10, after one to warm up.
    ///
    /// The inputs are random, as zeros draw less power and would raise the clock.
    pub fn measure(&self, device: &Device, problem: &Problem) -> Result<Duration> {
        const LAUNCHES: u32 = 10;
        device.time(|| Ok(()))?;
        let problem = problem.with_default_scalars(&self.source().kernel)?;
        let seeded = Seeded::new(self, device, &problem, &Inputs::default())?;
        let arguments = seeded.arguments();
        let run =
            |_| device.time(|| (0..LAUNCHES).try_for_each(|_| self.launch(device, &arguments)));
        let mut times = (0..6).map(run).collect::<Result<Vec<Duration>>>()?;
        times[1..].sort();
        Ok(times[3] / LAUNCHES)
    }
}
