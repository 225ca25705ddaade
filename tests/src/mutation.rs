//! Weakens a kernel's synchronisation one step at a time, to see whether the checks notice.
//!
//! A mutant that draws no finding must be shown harmless by something other than the checks: it is
//! never executed, or it computes the same bits with every load completing as late as it may and
//! the waves in either order. No run can vouch for a no-op, so one must match a known reason.

use kernel_dsl::sim::program::{Class, Counter, Instruction};
use kernel_dsl::sim::{self, Arch, Capture, Launch, Memory, Options, Program, WaveOrder};
use std::collections::BTreeMap;
use std::fmt;

/// What is weakened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// One field of a wait lets one more operation stay in flight.
    Wait,
    /// A barrier is removed.
    Barrier,
    /// A no-op gives one wait state less.
    Nop,
}

/// What became of a mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// The checks found it.
    Reported,
    /// The launch never reaches the instruction.
    NotExecuted,
    /// The same bits come out with the latest completion and either order of waves.
    SameWhenLate,
    /// The no-op separates memory instructions, which matters only when XNACK replays a clause.
    BreaksClause,
    /// The no-op follows a packed instruction, whose `op_sel_hi` LLVM takes for a shifted result.
    PadsPacked,
    /// The no-op lies just after a join of paths, and guards one that this launch does not take.
    GuardsOtherPath,
    /// Triton's LLVM puts a `v_nop` before gfx1250's entry prefetch and first tensor load, where no rule known here asks for one.
    StartsKernel,
    /// The checks are silent, and nothing shows that they are right to be.
    Unexplained,
}

/// One weakened instruction.
#[derive(Clone, Debug)]
pub struct Mutant {
    /// What is weakened.
    pub kind: Kind,
    /// Its line.
    pub line: u32,
    /// The instruction, and what replaces it.
    pub change: [String; 2],
    /// What became of it.
    pub fate: Fate,
}

impl fmt::Display for Mutant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "line {}: `{}` -> `{}`: {:?}",
            self.line, self.change[0], self.change[1], self.fate
        )
    }
}

/// How many mutants of each kind met each fate.
pub fn tally<'a>(mutants: impl IntoIterator<Item = &'a Mutant>) -> BTreeMap<(Kind, Fate), usize> {
    let mut counts = BTreeMap::new();
    mutants
        .into_iter()
        .for_each(|mutant| *counts.entry((mutant.kind, mutant.fate)).or_default() += 1);
    counts
}

/// Tries every mutant of the kernel of some captures, which must all have the same one.
pub fn mutate_captures(captures: &[Capture]) -> Vec<Mutant> {
    let launches: Vec<_> = captures
        .iter()
        .map(|capture| capture.instantiate().map(|(memory, launch, _)| (launch, memory)).unwrap())
        .collect();
    mutate(&captures[0].asm, &captures[0].symbol, &launches)
}

/// Tries every mutant of a kernel on each launch, with copies of its memory. A wait may be needed on
/// one path alone, so the launches should take them all. The kernel must have no finding on any.
pub fn mutate(asm: &str, symbol: &str, launches: &[(Launch, Memory)]) -> Vec<Mutant> {
    let original = Program::parse(asm, symbol).unwrap();
    let edited = |edits: &[(u32, String)]| {
        let mut lines: Vec<_> = asm.lines().collect();
        edits.iter().for_each(|(line, text)| lines[*line as usize - 1] = text);
        Program::parse(&lines.join("\n"), symbol).unwrap()
    };
    let results = |program: &Program, options: Options| -> Option<Vec<Memory>> {
        launches
            .iter()
            .map(|(launch, memory)| silent_run(program, launch, memory, options))
            .collect()
    };
    // One thread keeps the order of the workgroups, on which a split-K workspace depends.
    let plain = Options { threads: 1, ..Options::default() };
    let sound = results(&original, plain).expect("the kernel has a finding before it is mutated");
    let is_silent = |program: &Program| results(program, plain).is_some();

    let mut mutants = Vec::new();
    for (pc, Instruction { line, text, .. }) in original.instructions.iter().enumerate() {
        let mut is_executed = None;
        for (kind, edits) in weakenings(&original, pc) {
            let mutant = edited(&edits);
            let same_when_late = |wave_order| {
                results(&mutant, Options { wave_order, completes_late: true, ..plain }).as_ref()
                    == Some(&sound)
            };
            let fate = match kind {
                _ if !is_silent(&mutant) => Fate::Reported,
                _ if !*is_executed
                    .get_or_insert_with(|| !is_silent(&edited(&[(*line, "s_trap 2".into())]))) =>
                {
                    Fate::NotExecuted
                }
                Kind::Nop => excuse_nop(&original, pc),
                _ if same_when_late(WaveOrder::Forward) && same_when_late(WaveOrder::Reverse) => {
                    Fate::SameWhenLate
                }
                _ => Fate::Unexplained,
            };
            mutants.push(Mutant {
                kind,
                line: *line,
                change: [text.clone(), edits[0].1.clone()],
                fate,
            });
        }
    }
    mutants
}

/// The memory after a launch, unless there is a finding.
fn silent_run(
    program: &Program,
    launch: &Launch,
    memory: &Memory,
    options: Options,
) -> Option<Memory> {
    let mut memory = memory.clone();
    sim::run(program, launch, &mut memory, &options).unwrap().findings.is_empty().then_some(memory)
}

/// The ways to weaken an instruction, each as lines and their new text.
fn weakenings(program: &Program, pc: usize) -> Vec<(Kind, Vec<(u32, String)>)> {
    let instruction = &program.instructions[pc];
    let replace = |kind, text: String| (kind, vec![(instruction.line, text)]);
    match instruction.class {
        // Off CDNA, `s_nop` guards nothing that is checked, and `v_nop` does its job.
        Class::Nop(1) if program.arch.is_cdna() => vec![replace(Kind::Nop, String::new())],
        Class::Nop(states) if program.arch.is_cdna() => {
            vec![replace(Kind::Nop, format!("s_nop {}", states - 2))]
        }
        Class::Valu if instruction.mnemonic == "v_nop" => vec![replace(Kind::Nop, String::new())],
        // A barrier is a wait state too.
        Class::Barrier => vec![replace(Kind::Barrier, "s_nop 0".into())],
        Class::BarrierSignal => {
            let wait =
                program.instructions[pc..].iter().find(|later| later.class == Class::BarrierWait);
            vec![(
                Kind::Barrier,
                wait.into_iter()
                    .chain([instruction])
                    .map(|half| (half.line, "s_nop 0".into()))
                    .collect(),
            )]
        }
        Class::Wait(_) => weaker_waits(program.arch, instruction)
            .into_iter()
            .map(|text| replace(Kind::Wait, text))
            .collect(),
        _ => Vec::new(),
    }
}

fn weaker_waits(arch: Arch, instruction: &Instruction) -> Vec<String> {
    let (Class::Wait(waits), mnemonic) = (instruction.class, &instruction.mnemonic) else {
        return Vec::new();
    };
    let limit = |counters: &[Counter]| {
        counters.iter().find_map(|&counter| waits.limit(counter)).unwrap_or(0)
    };
    let (first, lds) = (limit(&Counter::ALL), limit(&[Counter::Lds]));
    let weaker = if mnemonic == "s_waitcnt" {
        let wait = |vector, shared| format!("s_waitcnt vmcnt({vector}) lgkmcnt({shared})");
        [
            (first < 63).then(|| wait(first + 1, lds)),
            (lds < if arch.is_cdna() { 15 } else { 63 }).then(|| wait(first, lds + 1)),
        ]
    } else if mnemonic.ends_with("cnt_dscnt") {
        let wait = |first: u32, lds| format!("{mnemonic} {:#x}", first << 8 | lds);
        [(first < 63).then(|| wait(first + 1, lds)), (lds < 63).then(|| wait(first, lds + 1))]
    } else {
        [
            (first < 63).then(|| {
                format!(
                    "{mnemonic} {}{}",
                    if arch == Arch::Gfx1100 { "null, " } else { "" },
                    first + 1
                )
            }),
            None,
        ]
    };
    weaker.into_iter().flatten().collect()
}

fn excuse_nop(program: &Program, pc: usize) -> Fate {
    let code = &program.instructions;
    let is_memory = |instruction: &Instruction| {
        instruction.counter.is_some_and(|counter| counter != Counter::Lds)
    };
    let is_join = |pc: usize| {
        code.iter().any(|branch| matches!(branch.class, Class::Branch { target: Some(target), .. } if target as usize == pc))
    };
    let states = |pc: usize| if let Class::Nop(states) = code[pc].class { states } else { 1 };
    let mut distance = 0;
    let mut within_reach = (0..=pc).rev().take_while(|&earlier| {
        let is_near = distance < 20;
        distance += states(earlier);
        is_near
    });
    match (pc.checked_sub(1).map(|before| &code[before]), code.get(pc + 1)) {
        (Some(before), Some(after)) if is_memory(before) && is_memory(after) => Fate::BreaksClause,
        (_, Some(after))
            if after.mnemonic == "global_prefetch_b8"
                || code
                    .iter()
                    .position(|instruction| instruction.counter == Some(Counter::Tensor))
                    == Some(pc + 1) =>
        {
            Fate::StartsKernel
        }
        (Some(before), _) if before.mnemonic.starts_with("v_pk_") => Fate::PadsPacked,
        _ if within_reach.any(is_join) => Fate::GuardsOtherPath,
        _ => Fate::Unexplained,
    }
}
