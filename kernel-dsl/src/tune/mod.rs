//! Searches a kernel's options on the timing model.
//!
//! The search starts from the compiler's defaults and from tiles that fill the chip well. It then
//! changes one option at a time in the best configurations so far. Whatever a configuration does
//! not mention is left to the compiler, and one that the compiler refuses is skipped.

mod space;

use crate::check::Seeded;
use crate::error::invalid;
use crate::sim::timing::Timing;
use crate::{Device, Inputs, Kernel, Options, Problem, Result, Source, Target};
use space::Space;
use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::time::Duration;

/// How to search. The options in the source stay as they are; see [`Source::unpinned`].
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
    /// The best few configurations, fastest first; at least one.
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
    /// The model's time, raised a little to break ties.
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
        let source = source.on(target);
        let untuned = evaluate(source.compile()?, problems)?;
        let space = Space::new(&untuned.kernel, problems)?;
        let mut tuning = Tuning {
            untuned_microseconds: untuned.microseconds,
            tried: 1,
            refused: 0,
            problems: problems.to_vec(),
            candidates: Vec::new(),
        };
        let hasher = RandomState::new();
        let identity = |kernel: &Kernel| hasher.hash_one(format!("{:?}", chosen(kernel)));
        let mut asked = HashSet::from([source.options.spelled(&source.kernel)]);
        let mut modelled = HashSet::from([identity(&untuned.kernel)]);
        tuning.candidates.push(untuned);
        self.advance();

        let mut batch = space.seeds(self.budget.div_ceil(5));
        loop {
            let sources: Vec<Source> = (batch.iter())
                .map(|options| {
                    let mut changed = source.clone();
                    changed.options = options.overlaid(&source.options);
                    changed
                })
                .filter(|changed| asked.insert(changed.options.spelled(&source.kernel)))
                .take(self.budget.saturating_sub(tuning.tried))
                .collect();
            tuning.tried += sources.len();
            let mut compiled = Vec::new();
            for kernel in self.map(sources, |source| source.try_compile()) {
                tuning.refused += usize::from(kernel.is_err());
                match kernel {
                    Ok(kernel) if modelled.insert(identity(&kernel)) => compiled.push(kernel),
                    _ => self.advance(),
                }
            }
            let evaluated = self.map(compiled, |kernel| {
                let candidate = evaluate(kernel, problems);
                self.advance();
                candidate
            });
            tuning.refused += evaluated.iter().filter(|candidate| candidate.is_err()).count();
            tuning.candidates.extend(evaluated.into_iter().flatten());
            tuning.candidates.sort_by(|a, b| a.score.total_cmp(&b.score));
            // Near-copies of the best would crowd out other tiles, and use up the budget.
            let mut shapes = HashSet::new();
            tuning.candidates.retain(|candidate| {
                let Options { tile, split_k, waves, .. } = chosen(&candidate.kernel).clone();
                shapes.insert((tile, split_k, waves))
            });
            tuning.candidates.truncate(KEPT);

            let next = tuning.candidates.iter_mut().find(|candidate| !candidate.expanded);
            let Some(next) = next.filter(|_| tuning.tried < self.budget) else { return Ok(tuning) };
            next.expanded = true;
            batch = space.neighbours(&next.kernel.source().options, chosen(&next.kernel));
        }
    }

    fn advance(&self) {
        if let Some(progress) = self.progress {
            progress();
        }
    }

    /// Applies `work` to each item on the threads, and keeps the order.
    fn map<T: Send, U: Send>(&self, items: Vec<T>, work: impl Fn(T) -> U + Sync) -> Vec<U> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = if self.threads == 0 { cores } else { self.threads }.min(items.len());
        let queue = Mutex::new(items.into_iter().enumerate().collect::<VecDeque<_>>());
        let take = || queue.lock().ok()?.pop_front();
        let drain = || {
            std::iter::from_fn(take).map(|(index, item)| (index, work(item))).collect::<Vec<_>>()
        };
        let mut results: Vec<(usize, U)> = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(drain)).collect();
            let joined = workers.into_iter().map(|worker| worker.join());
            joined
                .flat_map(|part| part.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        results.sort_by_key(|&(index, _)| index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

/// Every option of a kernel that has one target.
fn chosen(kernel: &Kernel) -> &Options {
    &kernel.first_build().options
}

fn evaluate(kernel: Kernel, problems: &[Problem]) -> Result<Candidate> {
    let target = kernel.first_build().target;
    let timings =
        problems.iter().map(|problem| kernel.model(target, problem)).collect::<Result<Vec<_>>>()?;
    let microseconds: f64 = timings.iter().map(|timing| timing.microseconds).sum();
    let conflicts = timings.iter().any(|timing| timing.workgroup.bank_conflict_cycles > 0.0);
    // 32x32 instructions draw more power, and power sets the clock, so they lose a tie. So do bank conflicts.
    let wide = chosen(&kernel).mma.is_some_and(|[m, ..]| m > 16);
    // Traffic draws power too: doubling it must gain about a percent.
    let doublings =
        |bytes: fn(&Timing) -> f64| timings.iter().map(bytes).sum::<f64>().max(1.0).log2();
    let traffic = doublings(|timing| timing.traffic.l2)
        + doublings(|timing| timing.traffic.l2 + timing.traffic.lds);
    // An option must also earn its place: below this, the compiler's own choice is as good a bet.
    let options = kernel.source().options.spelled(&kernel.source().kernel).len();
    let score = microseconds
        * (0.007 * traffic).exp()
        * (1.0 + 0.005 * f64::from(wide) + 0.01 * f64::from(conflicts) + 0.001 * options as f64);
    Ok(Candidate { kernel, microseconds, measured: None, score, expanded: false })
}

impl Tuning {
    /// The fastest configuration.
    pub fn best(&self) -> &Candidate {
        &self.candidates[0]
    }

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
