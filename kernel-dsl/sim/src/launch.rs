//! Runs the workgroups of a launch on the host's threads.

use crate::check::{Report, Watchdog, undeclared_registers};
use crate::exec::{Pause, Setup, Workgroup};
use crate::{Finding, Memory, Program, Result};
use std::collections::VecDeque;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;

/// How many workgroups a thread keeps alive when they seem to be waiting for one another.
const MAX_RESIDENT: usize = 64;
/// The work that a workgroup spends reading old memory before it seems to be waiting.
const PATIENCE: u64 = 1 << 16;

/// Asking takes longer than a small launch does.
static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// The shape and the arguments of one launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Workgroups on each axis.
    pub grid: [u32; 3],
    /// Work-items of a workgroup on each axis.
    pub block: [u32; 3],
    /// Bytes of LDS on top of the descriptor's fixed size.
    pub dynamic_lds: u32,
    /// The whole kernel-argument segment.
    pub kernarg: Vec<u8>,
}

impl Launch {
    /// How many workgroups it has.
    pub fn workgroups(&self) -> u64 {
        self.grid.iter().fold(1u64, |product, &extent| product.saturating_mul(extent.into()))
    }
}

/// The order in which a workgroup's waves take turns. A sound kernel gives the same bits under both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WaveOrder {
    /// Wave 0 first.
    #[default]
    Forward,
    /// The last wave first.
    Reverse,
}

/// How to simulate.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Host threads; 0 means one for each core.
    pub threads: usize,
    /// The order of waves between barriers.
    pub wave_order: WaveOrder,
    /// Whether each load and LDS write takes effect only when a wait demands it, rather than at once.
    /// A sound kernel gives the same bits, and one that lacks a wait shows what it could compute.
    pub completes_late: bool,
    /// How much work, in scalar instructions, makes a workgroup a runaway. Its first 2^22 do not count,
    /// nor 1024 for each 64 bytes of memory that it touches for the first time.
    pub loop_limit: u64,
    /// Called from any thread after each workgroup, with the number finished.
    pub progress: Option<&'a (dyn Fn(u64) + Sync)>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            threads: 0,
            wave_order: WaveOrder::Forward,
            completes_late: false,
            loop_limit: 1 << 24,
            progress: None,
        }
    }
}

/// What a launch came to.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The faults found, errors first and then in the order of their lines, and at most 25 of each
    /// kind and level. A sound kernel has none.
    pub findings: Vec<Finding>,
    /// Instructions executed, counted once for each wave.
    pub instructions: u64,
}

/// Executes a launch with every check on.
///
/// Faults of the kernel come back as findings, and the launch goes on after them, unless it can
/// never end. An error means that it could not be simulated.
pub fn run(
    program: &Program,
    launch: &Launch,
    memory: &mut Memory,
    options: &Options,
) -> Result<Outcome> {
    let setup = Setup::new(program, launch, memory)?;
    let mut report = Report::new(program);
    undeclared_registers(program, &mut report);
    let dispatcher = Dispatcher {
        setup: &setup,
        options,
        next: 0.into(),
        finished: 0.into(),
        working: 0.into(),
        is_aborted: false.into(),
    };
    let threads = match options.threads {
        _ if launch.workgroups() < 2 => 1,
        0 => *CORES,
        chosen => chosen.min(1024),
    };
    let results = thread::scope(|scope| {
        let helpers: Vec<_> = (1..launch.workgroups().min(threads as u64))
            .map(|_| scope.spawn(|| dispatcher.work()))
            .collect();
        let own = dispatcher.work();
        let joined = helpers
            .into_iter()
            .map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        joined.chain([own]).collect::<Vec<_>>()
    });
    let mut instructions = 0;
    for result in results {
        for mut workgroup in result? {
            report.absorb(&mut workgroup.checks().report);
            instructions += workgroup.instructions;
        }
    }
    Ok(Outcome { findings: report.into_findings(), instructions })
}

/// Hands out workgroups in order, x fastest.
struct Dispatcher<'a> {
    setup: &'a Setup<'a>,
    options: &'a Options<'a>,
    next: AtomicU64,
    finished: AtomicU64,
    /// How many threads are running a workgroup that is not waiting. While any is, waiting is no runaway.
    working: AtomicU64,
    is_aborted: AtomicBool,
}

impl<'a> Dispatcher<'a> {
    fn take(&self) -> Option<[u32; 3]> {
        let (index, [width, height, _]) =
            (self.next.fetch_add(1, Relaxed), self.setup.launch.grid.map(u64::from));
        (index < self.setup.launch.workgroups()).then(|| {
            [index % width, index / width % height, index / width / height].map(|id| id as u32)
        })
    }

    /// Runs workgroups until none is left. Returns their places, which hold the findings.
    fn work(&self) -> Result<Vec<Workgroup<'a>>> {
        let (mut resident, mut spare) = (VecDeque::new(), Vec::new());
        let mut watchdog = Watchdog::default();
        while !self.is_aborted.load(Relaxed) {
            if let Some(id) = (resident.len() < MAX_RESIDENT).then(|| self.take()).flatten() {
                let mut workgroup =
                    spare.pop().unwrap_or_else(|| Workgroup::new(self.setup, self.options));
                workgroup.start(id);
                resident.push_front(workgroup);
            }
            let Some(mut workgroup) = resident.pop_front() else { break };
            match self
                .run_while_useful(&mut workgroup, &mut watchdog)
                .inspect_err(|_| self.is_aborted.store(true, Relaxed))?
            {
                Pause::Busy => resident.push_back(workgroup),
                Pause::Stuck => {
                    self.is_aborted.store(true, Relaxed);
                    spare.push(workgroup);
                }
                Pause::Finished => {
                    watchdog = Watchdog::default();

                    let finished = self.finished.fetch_add(1, Relaxed) + 1;
                    self.options.progress.inspect(|progress| progress(finished));
                    spare.push(workgroup);
                }
            }
        }
        spare.extend(resident);
        Ok(spare)
    }

    /// Runs a workgroup until it stops, or seems to be waiting for another.
    fn run_while_useful(
        &self,
        workgroup: &mut Workgroup,
        watchdog: &mut Watchdog,
    ) -> Result<Pause> {
        let mut polling = 0;
        while polling < PATIENCE && !self.is_aborted.load(Relaxed) {
            let working = u64::from(!workgroup.checks().progress.is_polling());
            self.working.fetch_add(working, Relaxed);
            let pause = workgroup.advance();
            self.working.fetch_sub(working, Relaxed);
            let (pause, activity) = (pause?, workgroup.checks().progress.take());
            if pause != Pause::Busy {
                return Ok(pause);
            }
            polling = if activity.is_polling { polling + activity.work } else { 0 };
            let is_excused = activity.is_polling && self.working.load(Relaxed) > 0;
            if !is_excused && watchdog.charge(&activity) > self.options.loop_limit {
                workgroup.report_runaway();
                return Ok(Pause::Stuck);
            }
        }
        Ok(Pause::Busy)
    }
}
