//! Searches a kernel's options on the timing model.
//!
//! The search starts from the member that a launch would take, and from the tiles that the family's
//! cost formula likes best. It then changes one option at a time in the best configurations so far.
//! Each configuration fixes every tile and the split, so it is a family of one. Whatever else it
//! does not mention is left to the compiler, and one that the compiler refuses is skipped.

mod measure;
mod ranges;
mod space;

use crate::error::invalid;
use crate::{Kernel, Options, Problem, Result, Source, Target};
use kernel_dsl_compiler::in_parallel;
use space::Space;
use std::collections::HashSet;
use std::time::Duration;

/// How to search. The options in the source stay as they are; see [`Source::unpinned`]. So does any
/// tile that the result depends on.
///
/// ```
/// use kernel_dsl::{Source, Target, Tuner};
///
/// let source = Source::parse(
///     "#[gemm_kernel(target = gfx942)]
///      fn f<M, N, K>(a: &Tensor<f16, (M, K)>, b: &Tensor<f16, (N, K)>, d: &mut Tensor<f32, (M, N)>) {
///          let mut acc = zeros::<f32, (M, N)>();
///          for k in K::tiles() { acc += dot::<K>(a.load(k), b.load(k)); }
///          d.store(acc);
///      }",
/// )?;
/// let tuner = Tuner { budget: 6, ..Tuner::default() };
/// let tuning = tuner.run(&source, Target::Gfx942, &["M=16,N=4096,K=1024".parse()?])?;
/// assert!(tuning.best().microseconds <= tuning.untuned_microseconds);
/// println!("{}", tuning.best().kernel.source().attribute());
/// # Ok::<(), kernel_dsl::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Tuner<'a> {
    /// The most configurations to try, the refused ones included.
    pub budget: usize,
    /// Host threads; 0 means one for each core.
    pub threads: usize,
    /// Called from any thread after each configuration.
    pub progress: Option<&'a (dyn Fn() + Sync)>,
}

impl Default for Tuner<'_> {
    fn default() -> Self {
        Self { budget: 200, threads: 0, progress: None }
    }
}

/// What a search found.
#[derive(Debug)]
pub struct Tuning {
    /// The best few configurations, the best first; at least one.
    pub candidates: Vec<Candidate>,
    /// The modelled time with the source's own options.
    pub untuned_microseconds: f64,
    /// Configurations tried.
    pub tried: usize,
    /// Those that were refused, by the compiler or for these sizes.
    pub refused: usize,
    problems: Vec<Problem>,
}

/// One configuration.
#[derive(Debug)]
pub struct Candidate {
    /// The kernel. Its [`Source::attribute`] is what to paste.
    pub kernel: Kernel,
    /// The modelled time, summed over the problems.
    pub microseconds: f64,
    /// The time on a real GPU, after [`Tuning::measure`].
    pub measured: Option<Duration>,
    /// The time, averaged over the model's rival readings.
    score: f64,
    expanded: bool,
}

/// Configurations kept, for their neighbours and for measuring.
const KEPT: usize = 16;

impl Tuner<'_> {
    /// Finds the options with the least modelled time, summed over the problems.
    pub fn run(&self, source: &Source, target: Target, problems: &[Problem]) -> Result<Tuning> {
        if problems.is_empty() {
            return invalid("tuning needs at least one problem size");
        }
        let untuned = source.on(target).compile()?;
        self.search(&untuned, &untuned.with_fixed_result(target)?, problems)
    }

    /// `fixed` has the options that every configuration keeps.
    fn search(&self, untuned: &Kernel, fixed: &Source, problems: &[Problem]) -> Result<Tuning> {
        let untuned_times @ (untuned_microseconds, _) = time(untuned, problems)?;
        let space = Space::new(untuned, fixed, problems)?;
        let mut tuning = Tuning {
            untuned_microseconds,
            tried: 0,
            refused: 0,
            problems: problems.to_vec(),
            candidates: Vec::new(),
        };
        let (mut asked, mut modelled) = (HashSet::new(), HashSet::new());
        let spelled = |options: &Options| options.spelled(&fixed.kernel);
        let mut batch = space.seeds(self.budget.div_ceil(4))?;
        loop {
            let sources: Vec<Source> = (batch.iter())
                .map(|options| fixed.with_options(options.overlaid(&fixed.options)))
                .filter(|changed| asked.insert(spelled(&changed.options)))
                .take(self.budget.max(1) - tuning.tried)
                .collect();
            tuning.tried += sources.len();
            let mut compiled = Vec::new();
            for kernel in in_parallel(&sources, self.threads, Source::try_compile) {
                tuning.refused += usize::from(kernel.is_err());
                match kernel {
                    Ok(kernel) if modelled.insert(spelled(chosen(&kernel))) => {
                        compiled.push(kernel)
                    }
                    _ => self.advance(),
                }
            }
            let times = in_parallel(&compiled, self.threads, |kernel| {
                let times = time(kernel, problems);
                self.advance();
                times
            });
            for (kernel, times) in compiled.into_iter().zip(times) {
                tuning.refused += usize::from(times.is_err());
                tuning.candidates.extend(times.map(|times| Candidate::new(kernel, times)));
            }
            // The first seed is what a launch takes today. A safer bet must not be slower than that.
            let is_slower = |candidate: &Candidate| candidate.microseconds > untuned_microseconds;
            tuning
                .candidates
                .sort_by(|a, b| is_slower(a).cmp(&is_slower(b)).then(a.score.total_cmp(&b.score)));
            // Near-copies of the best would crowd out other tiles, and use up the budget.
            let mut shapes = HashSet::new();
            tuning.candidates.retain(|candidate| {
                let Options { tile, split_k, waves, .. } = chosen(&candidate.kernel).clone();
                shapes.insert((tile, split_k, waves))
            });
            tuning.candidates.truncate(KEPT);

            let next = tuning.candidates.iter_mut().find(|candidate| !candidate.expanded);
            let Some(next) = next.filter(|_| tuning.tried < self.budget) else { break };
            next.expanded = true;
            batch = space.neighbours(&next.kernel.source().options, chosen(&next.kernel));
        }
        // No one configuration need match a whole family over several problems.
        if tuning.candidates.first().is_none_or(|best| best.microseconds > untuned_microseconds) {
            tuning.candidates.insert(0, Candidate::new(untuned.source().compile()?, untuned_times));
        }
        Ok(tuning)
    }

    fn advance(&self) {
        if let Some(progress) = self.progress {
            progress();
        }
    }
}

/// Every option of a kernel that has one target.
fn chosen(kernel: &Kernel) -> &Options {
    &kernel.first_build().options
}

/// The modelled time, and its average over the readings, in which the usual one counts for half.
fn time(kernel: &Kernel, problems: &[Problem]) -> Result<(f64, f64)> {
    problems.iter().try_fold((0.0, 0.0), |(time, score), problem| {
        let timings = kernel.model_readings(kernel.first_build().target, problem)?;
        let [usual, rivals @ ..] = timings.map(|timing| timing.microseconds);
        Ok((time + usual, score + usual.midpoint(rivals.iter().sum::<f64>() / rivals.len() as f64)))
    })
}

impl Candidate {
    fn new(kernel: Kernel, (microseconds, score): (f64, f64)) -> Self {
        // An option must earn its place: below this, the compiler's own choice is as good a bet.
        let options = kernel.source().options.spelled(&kernel.source().kernel).len();
        let score = score * (1.0 + 0.001 * options as f64);
        Self { kernel, microseconds, measured: None, score, expanded: false }
    }
}

impl Tuning {
    /// The best configuration.
    pub fn best(&self) -> &Candidate {
        &self.candidates[0]
    }
}
