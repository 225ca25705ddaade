//! What a kernel does, as counts that scale with its tiles and its extents.

use super::machine::{Machine, SIMDS};
use crate::analysis::Facts;
use crate::ir::{
    self, DimId, Element, Kernel, Loop, Op, Over, ParamId, Role, Statement, Unary, ValueId,
};
use crate::{Input, Options, Precision};
use std::collections::{BTreeMap, BTreeSet};

/// Trips assumed for a counted loop whose bounds are not constants.
const UNKNOWN_COUNT: u64 = 8;

pub(super) struct Work<'k> {
    pub kernel: &'k Kernel,
    /// The dimensions along which workgroups have different tiles.
    pub grid: Vec<DimId>,
    heads: Vec<DimId>,
    /// What happens outside every loop, and then in each loop.
    pub phases: Vec<Phase>,
    /// For each tensor, the dimensions along which its accesses differ, and its element's bits.
    pub footprints: BTreeMap<ParamId, (BTreeSet<DimId>, u64)>,
    /// A result's bits must not depend on where its tile is, nor on how many there are.
    pub has_invariants: bool,
}

/// One trip of a loop, without the loops inside it.
#[derive(Default)]
pub(super) struct Phase {
    /// The dimensions of this loop and of those around it.
    pub walks: Vec<DimId>,
    /// Twice the trips for each tile of `walks`. It is 1 under a causal bound.
    pub half_trips: u64,
    /// Its length grows along this dimension of the grid, so the longest takes twice those trips.
    pub uneven_along: Option<DimId>,
    /// It is a loop with no loop inside, so its trips can overlap.
    pub is_innermost: bool,
    pub products: Vec<Product>,
    pub loads: Vec<Access>,
    pub stores: Vec<Access>,
    /// The stores that add atomically.
    pub adds: Vec<Access>,
    pub arithmetic: Vec<Arithmetic>,
    pub reductions: u64,
    /// The dimensions of each of the loop's variables, and the bits of its element.
    pub variables: Vec<(Vec<DimId>, u64)>,
}

impl Phase {
    /// A trip's figure, for each tile of `walks`.
    pub fn repeated(&self, figure: u64) -> u64 {
        figure.saturating_mul(self.half_trips) / 2
    }
}

/// A dot for the matrix unit.
pub(super) struct Product {
    pub free: [DimId; 2],
    pub depth: DimId,
    /// Multiply-adds that a CU does in a cycle.
    pub rate: u64,
    /// The bits of each operand's element, or 0 if the operand stays in registers.
    pub lds_bits: [u64; 2],
    /// The tensor that each operand's elements come from, if one does.
    pub tensors: [Option<ParamId>; 2],
    /// An operand comes from an earlier dot.
    pub is_chained: bool,
}

/// Any other operation. It is done once for each `block` of a tile's elements, in so many cycles for a wave.
pub(super) struct Arithmetic {
    pub dims: Vec<DimId>,
    pub cycles: u64,
    pub block: u64,
}

pub(super) struct Access {
    pub tensor: ParamId,
    pub dims: Vec<DimId>,
    /// The one of them along which addresses are adjacent.
    pub row: Option<DimId>,
    pub bits: u64,
    /// It has one entry for many positions along its rows, as scales do.
    pub is_sparse: bool,
    /// A product takes its elements.
    pub is_operand: bool,
}

/// For each value, the dimensions whose position it depends on, and whether a dot or a tile
/// from memory leads to it.
struct Origins {
    dims: Vec<BTreeSet<DimId>>,
    follows_dot: Vec<bool>,
    is_loaded: Vec<bool>,
    /// The first tensor that gives it a value for each position.
    tensor: Vec<Option<ParamId>>,
    /// It is made from a 4-bit load, whose bytes pass through LDS as they are.
    is_packed: Vec<bool>,
    /// It is constant on blocks, so it is computed too seldom to count.
    is_sparse: Vec<bool>,
    /// The loads that products take their elements from.
    operands: Vec<ValueId>,
}

impl Origins {
    fn of(Facts { kernel, runs, dots, .. }: &Facts) -> Self {
        let is_sparse =
            kernel.value_ids().map(|id| runs.iter().any(|runs| runs[id.0] >= 16)).collect();
        let mut origins = Self {
            dims: Vec::new(),
            follows_dot: Vec::new(),
            is_packed: Vec::new(),
            is_sparse,
            is_loaded: Vec::new(),
            tensor: Vec::new(),
            operands: dots
                .iter()
                .flat_map(|dot| dot.loads.iter().flatten())
                .map(|load| load.0)
                .collect(),
        };
        for value in &kernel.values {
            let operands = value.op.operands();
            let inherited = operands.iter().flat_map(|operand| &origins.dims[operand.0]).copied();
            let dims = inherited.chain(value.op.positioned_dim()).chain(value.dims.clone());
            origins.dims.push(dims.collect());
            let is_packed = operands.iter().any(|operand| origins.is_packed[operand.0]);
            origins.is_packed.push(
                value.element.bits() == 4 && !origins.is_sparse[origins.is_packed.len()]
                    || is_packed,
            );
            let follows = operands.iter().any(|operand| origins.follows_dot[operand.0]);
            origins.follows_dot.push(follows || matches!(value.op, Op::Dot(..) | Op::Joined));
            origins.tensor.push(match value.op {
                _ if origins.is_sparse[origins.tensor.len()] => None,
                Op::Load(tensor, _) => Some(tensor),
                _ => operands.iter().find_map(|operand| origins.tensor[operand.0]),
            });
            let is_loaded = operands.iter().any(|operand| origins.is_loaded[operand.0]);
            origins
                .is_loaded
                .push(is_loaded || matches!(value.op, Op::Load(..)) && !value.dims.is_empty());
        }
        origins
    }

    /// How many of the loops around a value must repeat it.
    fn depth(&self, id: ValueId, loops: &[&Loop]) -> usize {
        let varies = |walk: &&Loop| {
            self.follows_dot[id.0] || walk.dim().is_none_or(|dim| self.dims[id.0].contains(&dim))
        };
        loops.iter().rposition(varies).map_or(0, |index| index + 1)
    }
}

impl<'k> Work<'k> {
    pub fn of(kernel: &'k Kernel, options: &Options, machine: &Machine) -> Self {
        let (precision, has_invariants) = (options.precision, !options.invariant.is_empty());
        let facts = Facts::new(kernel);
        let (origins, all_loops) = (Origins::of(&facts), kernel.loops());
        let outside = Phase { half_trips: 2, ..Phase::default() };
        let grid = kernel.dim_ids().filter(|&dim| kernel[dim].role.is_in_grid()).collect();
        let (phases, footprints) = (vec![outside], BTreeMap::new());
        let heads = kernel.dim_ids().filter(|&dim| facts.is_head(dim)).collect();
        let mut work = Self { kernel, grid, heads, phases, footprints, has_invariants };
        ir::visit(&kernel.body, &mut |statement, around| {
            let loops: Vec<&Loop> = around
                .iter()
                .filter_map(
                    |outer| if let Statement::Loop(walk) = outer { Some(walk) } else { None },
                )
                .collect();
            let phase = |depth: usize| {
                let is_innermost = |walk: &&Loop| {
                    loops[..depth].last().is_some_and(|last| std::ptr::eq(*last, *walk))
                };
                all_loops.iter().position(is_innermost).map_or(0, |index| index + 1)
            };
            match statement {
                Statement::Loop(walk) => work.enter(walk, phase(loops.len()), &origins),
                Statement::Store(store) => {
                    let access = work.access(store.tensor, &store.at, store.value, &origins);
                    let Phase { stores, adds, .. } = &mut work.phases[phase(loops.len())];
                    if store.adds { adds } else { stores }.push(access);
                }
                &Statement::Let(id) if !facts.rescales.contains(&id) => {
                    let depth = origins.depth(id, &loops);
                    let is_streamed = |operand| origins.depth(operand, &loops) == depth;
                    match product(kernel, id, &origins, is_streamed, precision, machine) {
                        Some(product) => {
                            let phase = &mut work.phases[phase(depth)];
                            phase.arithmetic.extend(scaling(&facts, id, machine));
                            phase.products.push(product);
                        }
                        None => work.count(id, phase(depth), &origins, machine),
                    }
                }
                _ => {}
            }
        });
        work
    }

    fn enter(&mut self, walk: &Loop, outer: usize, origins: &Origins) {
        self.phases[outer].is_innermost = false;
        let (kernel, outer) = (self.kernel, &self.phases[outer]);
        let bounds = walk.from.iter().chain(&walk.until);
        let mut followed = bounds.flat_map(|bound| &origins.dims[bound.0]).copied();
        let uneven_along = followed.find(|&dim| kernel[dim].role == Role::Spread);
        let half_trips = match (walk.over, [walk.from, walk.until].map(|end| kernel.constant(end?)))
        {
            (Over::Range(_), [Some(from), Some(until)]) => {
                outer.half_trips.saturating_mul((until - from) as u64)
            }
            (Over::Range(_), _) => outer.half_trips.saturating_mul(UNKNOWN_COUNT),
            _ if uneven_along.is_some() => outer.half_trips.div_ceil(2),
            _ => outer.half_trips,
        };
        let variables = walk.carried.iter().map(|carried| &kernel[carried.current]);
        self.phases.push(Phase {
            walks: outer.walks.iter().copied().chain(walk.dim()).collect(),
            half_trips,
            uneven_along,
            is_innermost: true,
            variables: variables
                .map(|value| (value.dims.clone(), value.element.bits().max(32).into()))
                .collect(),
            ..Phase::default()
        });
    }

    fn access(
        &mut self,
        tensor: ParamId,
        at: &[ValueId],
        value: ValueId,
        origins: &Origins,
    ) -> Access {
        let kernel = self.kernel;
        let is_plain = |position: &&ValueId| !origins.is_loaded[position.0];
        // A `Per` has one entry for many positions, which is too little to count, but for its cache lines.
        let is_sparse = |dim: &DimId| {
            kernel[tensor].dims.iter().any(|&own| kernel[own].per.is_some_and(|per| per.of == *dim))
        };
        let varied = at.iter().flat_map(|position| &origins.dims[position.0]).copied();
        let bits = kernel[tensor].element.bits().into();
        self.footprints.insert(tensor, (varied.filter(|dim| !is_sparse(dim)).collect(), bits));
        let has_sparse_rows = at.last().is_some_and(|last| origins.is_sparse[last.0]);
        Access {
            tensor,
            dims: kernel[value].dims.iter().copied().filter(|dim| !is_sparse(dim)).collect(),
            row: at.last().filter(is_plain).and_then(|last| kernel[*last].dims.last().copied()),
            bits,
            is_sparse: has_sparse_rows,
            is_operand: origins.operands.contains(&value),
        }
    }

    fn count(&mut self, id: ValueId, phase: usize, origins: &Origins, machine: &Machine) {
        let ([plain, transcendental], op) = (machine.issue, &self.kernel[id].op);
        let cycles = match op {
            Op::Load(tensor, at) => {
                let access = self.access(*tensor, at, id, origins);
                return self.phases[phase].loads.push(access);
            }
            Op::Unary(Unary::Neg | Unary::Abs | Unary::Not | Unary::Relu, _) => plain,
            Op::Unary(Unary::Exp2 | Unary::Log2, _) => transcendental,
            Op::Unary(..) => 2 * (transcendental + plain),
            Op::Dot(..) | Op::Reduce(..) | Op::ReducePer(..) | Op::Cumsum(..) => {
                self.phases[phase].reductions += 1;
                plain
            }
            _ if origins.is_sparse[id.0] => return,
            Op::Scaled(..)
                if origins.is_packed[id.0] && !machine.target.chip().scales_conversions =>
            {
                3 * plain
            }
            Op::Binary(ir::Binary::Div | ir::Binary::Rem, ..) => 2 * (transcendental + plain),
            Op::Binary(..) | Op::Compare(..) | Op::Select(..) | Op::Cast(_) => plain,
            _ => return,
        };
        // The matrix instruction adds to its accumulator by itself.
        let is_product = |operand: &ValueId| is_matrix_product(self.kernel, *operand);
        if !(matches!(op, Op::Binary(ir::Binary::Add, ..)) && op.operands().iter().any(is_product))
        {
            let dims = self.kernel.term_dims(id);
            self.phases[phase].arithmetic.push(Arithmetic { dims, cycles, block: 1 });
        }
    }

    pub fn products(&self) -> impl Iterator<Item = &Product> {
        self.phases.iter().flat_map(|phase| &phase.products)
    }

    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.phases
            .iter()
            .flat_map(|phase| phase.loads.iter().chain(&phase.stores).chain(&phase.adds))
    }

    pub fn multiplies(&self) -> bool {
        self.products().next().is_some()
    }

    /// Whether one product's result feeds another, as in attention.
    pub fn is_chained(&self) -> bool {
        self.products().any(|product| product.is_chained)
    }

    /// See [`Facts::is_head`].
    pub fn is_head(&self, dim: DimId) -> bool {
        self.heads.contains(&dim)
    }

    /// Whether some tile's rows run along a dimension.
    pub fn is_row(&self, dim: DimId) -> bool {
        self.accesses().any(|access| {
            access.row == Some(dim) && (access.dims.len() > 1 || self.is_one_dimensional())
        })
    }

    fn is_one_dimensional(&self) -> bool {
        self.accesses().all(|access| access.dims.len() < 2)
    }
}

/// The arithmetic that scales a dot's sums block by block, where no instruction does.
fn scaling(facts: &Facts, id: ValueId, machine: &Machine) -> Option<Arithmetic> {
    let dot = facts.dots.iter().find(|dot| dot.id == id && dot.block > 0)?;
    let element = |&id: &ValueId| facts.kernel[id].element;
    let is_native = !machine.target.chip().scaled_matrix.is_empty()
        && dot.scales.iter().flatten().all(|scale| element(scale) == Element::E8M0);
    // A wider operand takes its scale as it is widened.
    let are_narrow = dot.operands.iter().all(|operand| element(operand).bits() <= 8);
    let dims = vec![dot.free[0], dot.free[1], dot.dim];
    let arithmetic = Arithmetic { dims, cycles: machine.issue[0], block: dot.block.into() };
    (are_narrow && !is_native).then_some(arithmetic)
}

fn is_matrix_product(kernel: &Kernel, id: ValueId) -> bool {
    let is_matrix = |id: ValueId| kernel[id].dims.len() == 2;
    matches!(kernel[id].op, Op::Dot(_, x, y) if [id, x, y].into_iter().all(is_matrix))
}

fn product(
    kernel: &Kernel,
    id: ValueId,
    origins: &Origins,
    is_streamed: impl Fn(ValueId) -> bool,
    precision: Option<Precision>,
    machine: &Machine,
) -> Option<Product> {
    let Op::Dot(depth, x, y) = kernel[id].op else { return None };
    let widest = [x, y]
        .map(|operand| kernel[operand].element)
        .into_iter()
        .max_by_key(|element| element.bits())?;
    let (input, passes) = match (widest, precision) {
        _ if !is_matrix_product(kernel, id) => return None,
        (Element::F64, _) => (Input::F64, 1),
        (Element::F32, Some(Precision::Tf32)) => (Input::Tf32, 1),
        (Element::F32, Some(Precision::Bf16x3)) => (Input::Bf16, 3),
        (Element::F32, _) => (Input::F32, 1),
        _ if widest.bits() == 16 => (Input::Bf16, 1),
        _ => (Input::I8, 1),
    };
    let instructions = machine.target.matrix_instructions().iter().filter(|mma| mma.input == input);
    let rate = instructions.map(|mma| mma.size * mma.size * mma.k / mma.cycles).max().unwrap_or(1);
    let is_4_bit = widest == Element::F4E2M1 && !machine.target.chip().scaled_matrix.is_empty();
    let own =
        |operand: ValueId| kernel[operand].dims[usize::from(kernel[operand].dims[0] == depth)];
    let is_staged = |operand: ValueId| is_streamed(operand) && !origins.follows_dot[operand.0];
    Some(Product {
        free: [x, y].map(own),
        depth,
        rate: (u64::from(rate) * SIMDS * if is_4_bit { 2 } else { 1 } / passes).max(1),
        lds_bits: [x, y].map(|operand| match () {
            _ if !is_staged(operand) => 0,
            _ if origins.is_packed[operand.0] => 4,
            _ => kernel[operand].element.bits().into(),
        }),
        tensors: [x, y].map(|operand| origins.tensor[operand.0].filter(|_| is_staged(operand))),
        is_chained: origins.follows_dot[x.0] || origins.follows_dot[y.0],
    })
}
