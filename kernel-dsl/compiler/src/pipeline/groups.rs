//! Scheduling groups: the author's own order for a steady loop.
//!
//! Each group takes the first instructions of its classes that are still free. Whatever those
//! depend on is placed before them, so the result is always a legal order, found in one pass.

use crate::error::{Blame, Error, Result};
use crate::machine::dependence::{Edge, Reason, predecessors};
use crate::machine::{Inst, Unit};
use crate::target::Encoding;
use crate::{Class, Group, Preset, Schedule};

/// Reorders a trip, and returns each group with the number of instructions that it received.
pub(crate) fn apply(
    schedule: &Schedule,
    trip: &mut Vec<Inst>,
    slots: usize,
    encoding: Encoding,
) -> Result<Vec<(Group, u32)>> {
    let (groups, strict) = match schedule {
        Schedule::Groups(groups) => (groups.clone(), true),
        Schedule::Preset(preset) => (preset_groups(*preset, trip), false),
    };
    let mut syncs: Vec<u32> = groups.iter().map(|group| group.sync).collect();
    syncs.sort_unstable();
    syncs.dedup();
    let branch = trip.pop_if(|inst| inst.unit() == Unit::Branch);
    let mut graph = predecessors(trip, slots);
    let mut order: Vec<usize> = (0..trip.len()).collect();
    let mut achieved = vec![0; groups.len()];
    for sync in syncs {
        let sequence: Vec<(usize, &Group)> =
            groups.iter().enumerate().filter(|group| group.1.sync == sync).collect();
        let mut placer = Placer::new(trip, &graph, &order, &sequence);
        for &(index, group) in &sequence {
            achieved[index] = placer.fill(index, group, strict);
            if strict && achieved[index] < group.size {
                return Err(placer.unmet(index, &groups, achieved[index], encoding));
            }
        }
        let (next, members) = placer.finish();
        order = next;
        // Later sequences, and the scheduler, must keep this one.
        for pair in members.windows(2) {
            graph[pair[1]].push(Edge { from: pair[0] as u32, reason: Reason::Order });
        }
        members.into_iter().for_each(|member| trip[member].pinned = true);
    }
    let times: Vec<i32> = trip.iter().map(|inst| inst.time).collect();
    *trip = order.into_iter().map(|index| trip[index].clone()).collect();
    trip.iter_mut().zip(times).for_each(|(inst, time)| inst.time = time);
    trip.extend(branch);
    Ok(groups.into_iter().zip(achieved).collect())
}

/// The groups that stand for one of LLVM's strategies in this trip.
fn preset_groups(preset: Preset, trip: &[Inst]) -> Vec<Group> {
    use Class::*;
    let count =
        |insts: &[Inst], class| insts.iter().filter(|inst| inst.is_in(class)).count() as u32;
    // The products that come before a class's first instruction lead the sequence.
    let from_first = |class| {
        let lead =
            count(&trip[..trip.iter().position(|inst| inst.is_in(class)).unwrap_or(0)], Mfma);
        (vec![(Mfma, lead)], count(trip, Mfma) - lead, count(trip, class))
    };
    let alternate = |class, size: Option<u32>| {
        let (lead, products, others) = from_first(class);
        let size = size.unwrap_or(others.div_ceil(products.max(1)));
        [
            lead,
            [(class, size), (Mfma, 1)].repeat(others.div_ceil(size.max(1)).min(products) as usize),
        ]
        .concat()
    };
    let groups = match preset {
        Preset::Auto => Vec::new(),
        Preset::SmallGemm => alternate(Ds, Some(2)),
        Preset::MfmaExp => alternate(Trans, None),
        Preset::MfmaExpSimple => alternate(Trans, Some(1)),
        Preset::SmallGemmSingleWave => {
            let memory = trip.iter().filter_map(|inst| {
                [DsRead, DsWrite, VmemRead].into_iter().find(|&class| inst.is_in(class))
            });
            memory.flat_map(|class| [(class, 1), (Mfma, u32::from(class != VmemRead))]).collect()
        }
    };
    groups
        .into_iter()
        .filter(|group| group.1 > 0)
        .map(|(class, size)| Group { classes: vec![class], size, sync: 0 })
        .collect()
}

struct Placer<'a> {
    trip: &'a [Inst],
    graph: &'a [Vec<Edge>],
    /// The order so far, which this sequence changes as little as it can.
    before: &'a [usize],
    /// Whether some group of the sequence could take each instruction.
    wanted: Vec<bool>,
    placed: Vec<bool>,
    /// For what was placed only because another needed it: that one, why, and the group being filled.
    pulled_by: Vec<Option<(usize, Reason, usize)>>,
    order: Vec<usize>,
    members: Vec<usize>,
    /// For each set of classes, how far the search for free instructions has come.
    cursors: Vec<(&'a [Class], usize)>,
    /// How far the instructions that no group wants have been placed.
    passed: usize,
}

impl<'a> Placer<'a> {
    fn new(
        trip: &'a [Inst],
        graph: &'a [Vec<Edge>],
        before: &'a [usize],
        sequence: &[(usize, &Group)],
    ) -> Self {
        let named: Vec<Class> = Class::ALL
            .iter()
            .copied()
            .filter(|class| sequence.iter().any(|group| group.1.classes.contains(class)))
            .collect();
        let wanted = trip.iter().map(|inst| named.iter().any(|&class| inst.is_in(class))).collect();
        let (placed, pulled_by) = (vec![false; trip.len()], vec![None; trip.len()]);
        Self {
            trip,
            graph,
            before,
            wanted,
            placed,
            pulled_by,
            order: Vec::new(),
            members: Vec::new(),
            cursors: Vec::new(),
            passed: 0,
        }
    }

    /// Fills a group. A lenient one stays short rather than take instructions away from later groups.
    fn fill(&mut self, index: usize, group: &'a Group, strict: bool) -> u32 {
        let known = self.cursors.iter().position(|cursor| cursor.0 == group.classes);
        let cursor = known.unwrap_or_else(|| {
            self.cursors.push((&group.classes, 0));
            self.cursors.len() - 1
        });
        let mut taken = 0;
        while let Some(&next) =
            self.before.get(self.cursors[cursor].1).filter(|_| taken < group.size)
        {
            if !self.placed[next] && group.classes.iter().any(|&class| self.trip[next].is_in(class))
            {
                if !self.place(next, index, strict) {
                    break;
                }
                self.members.push(next);
                taken += 1;
            }
            self.cursors[cursor].1 += 1;
        }
        self.catch_up();
        taken
    }

    /// Places an instruction after all that it depends on.
    fn place(&mut self, node: usize, group: usize, may_pull: bool) -> bool {
        let mut path = vec![(node, 0)];
        while let Some((node, next)) = path.pop() {
            let Some(edge) = self.graph[node].get(next) else {
                self.placed[node] = true;
                self.order.push(node);
                continue;
            };
            path.push((node, next + 1));
            let from = edge.from as usize;
            if !self.placed[from] {
                if self.wanted[from] && !may_pull {
                    return false;
                }
                self.pulled_by[from] = Some((node, edge.reason, group));
                path.push((from, 0));
            }
        }
        true
    }

    /// Lets the instructions that no group wants keep pace with the others.
    fn catch_up(&mut self) {
        while let Some(&next) =
            self.before.get(self.passed).filter(|_| self.passed < self.order.len())
        {
            if !self.placed[next]
                && !self.wanted[next]
                && self.graph[next].iter().all(|edge| self.placed[edge.from as usize])
            {
                self.placed[next] = true;
                self.order.push(next);
            }
            self.passed += 1;
        }
    }

    /// The new order, and in it the instructions of the sequence's classes.
    fn finish(mut self) -> (Vec<usize>, Vec<usize>) {
        let end = self.order.len();
        self.order.extend(self.before.iter().filter(|&&node| !self.placed[node]));
        let wanted = |node: &usize| self.wanted[*node];
        let pinned = self.order[..end]
            .iter()
            .copied()
            .filter(wanted)
            .chain(self.order[end..].iter().copied().filter(wanted))
            .collect();
        (self.order, pinned)
    }

    fn unmet(&self, index: usize, groups: &[Group], achieved: u32, encoding: Encoding) -> Error {
        let group = &groups[index];
        let describe = |node: usize| {
            let inst = &self.trip[node];
            let name = match (inst.matrix(), inst.unit()) {
                (Some(product), _) => product.mma.mnemonic(product.operands),
                (_, Unit::Sync) => "s_barrier".into(),
                _ => inst.op.name(encoding).into(),
            };
            if inst.line.own == 0 {
                format!("`{name}`")
            } else {
                format!("`{name}` of line {}", inst.line.own)
            }
        };
        let matches =
            |node: &usize| group.classes.iter().any(|&class| self.trip[*node].is_in(class));
        let pulled =
            self.order.iter().copied().filter(matches).filter(|node| !self.members.contains(node));
        let blocked = pulled.into_iter().find_map(|node| Some((node, self.pulled_by[node]?)));
        let cause = match blocked {
            Some((node, (by, reason, earlier))) => {
                let why = match reason {
                    Reason::Data => "reads its result",
                    Reason::Reuse => "overwrites a register that it uses",
                    Reason::Order => "is ordered after it by a barrier or by another sync id",
                };
                format!(
                    "{} must come before group {earlier}, `{}`, because {} {why}",
                    describe(node),
                    groups[earlier],
                    describe(by)
                )
            }
            None => format!(
                "a trip has only {} such instructions",
                (0..self.trip.len()).filter(matches).count()
            ),
        };
        Error {
            blame: Blame::Group(index),
            message: format!(
                "group {index}, `{group}`, gets {achieved} of its {}: {cause}",
                group.size
            ),
        }
    }
}
