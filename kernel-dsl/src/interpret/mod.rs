//! The IR's CPU interpreter, which is the reference for compiled kernels.
//!
//! A GPU may sum in any order, fuse a multiply with an add, and approximate `exp`. So beside each
//! number the interpreter keeps a radius within which every such execution stays, and these become
//! the tolerances. Tiles are clipped to the extents, so nothing past an edge exists here.

mod bounded;
mod contract;
#[cfg(test)]
mod tests;
mod tile;

pub(crate) use bounded::distance;

use crate::ir::{self, DimId, Op, ParamId, ParamKind, Role, Statement, ValueId};
use crate::launch::Call;
use crate::strides::positions;
use crate::{Argument, Device, Kernel, Options, Result, Target};
use bounded::Bounded;
use std::ops::Range;
use std::rc::Rc;
use tile::Tile;

/// What the interpreter computes for one output, last dimension fastest.
#[derive(Clone, Debug, PartialEq)]
pub struct Expected {
    /// The output's position among the kernel's parameters.
    pub parameter: usize,
    /// Its elements after the launch.
    pub values: Vec<f64>,
    /// How far from each a right kernel can be. Infinite where rounding decides a branch, or
    /// whether a divisor is zero.
    pub tolerances: Vec<f64>,
}

impl Kernel {
    /// Computes on the CPU what a launch would leave in each output, and changes no buffer.
    pub fn interpret(&self, device: &Device, arguments: &[Argument]) -> Result<Vec<Expected>> {
        self.bind(device, arguments)?.interpret(arguments)
    }
}

impl Call<'_> {
    pub(crate) fn interpret(&self, arguments: &[Argument]) -> Result<Vec<Expected>> {
        self.interpret_as(self.ir, &self.build.compiled.options, arguments)
    }

    /// The same for a kernel with the same signature, or with other tiles.
    pub(crate) fn interpret_as(
        &self,
        kernel: &ir::Kernel,
        options: &Options,
        arguments: &[Argument],
    ) -> Result<Vec<Expected>> {
        let read = |argument: &Argument| {
            let values = match *argument {
                Argument::Scalar(element, value) => vec![element.round(value)],
                Argument::Tensor(buffer) => buffer.values()?,
            };
            Ok(values.into_iter().map(Bounded::exact).collect())
        };
        let extents: Vec<usize> = self.extents.iter().map(|&extent| extent as usize).collect();
        let mut machine = Machine {
            kernel,
            options,
            target: self.build.compiled.target,
            spans: extents.iter().map(|&extent| 0..extent).collect(),
            extents,
            memory: arguments.iter().map(read).collect::<Result<_>>()?,
            values: vec![Rc::default(); kernel.values.len()],
            undecided: false,
        };
        if self.request()?.is_some() {
            machine.workgroups(0);
        }
        let outputs = machine.memory.into_iter().enumerate();
        let outputs = outputs.filter(|&(index, _)| self.ir.params[index].kind == ParamKind::Output);
        let expected = |(parameter, data): (usize, Vec<Bounded>)| {
            let (values, tolerances) = data.iter().map(|x| (x.value, x.radius)).unzip();
            Expected { parameter, values, tolerances }
        };
        Ok(outputs.map(expected).collect())
    }
}

struct Machine<'a> {
    kernel: &'a ir::Kernel,
    options: &'a Options,
    target: Target,
    extents: Vec<usize>,
    /// The current tile of each dimension.
    spans: Vec<Range<usize>>,
    /// Each parameter, dense.
    memory: Vec<Vec<Bounded>>,
    values: Vec<Rc<Tile>>,
    /// Whether rounding could have sent this workgroup another way.
    undecided: bool,
}

impl Machine<'_> {
    fn tiles(&self, dim: DimId, end: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let tile = self.options.tile.get(&dim).map_or(1, |&tile| tile.max(1) as usize);
        (0..end).step_by(tile).map(move |start| start..end.min(start + tile))
    }

    /// Runs the body at every position along this dimension and the later ones.
    fn workgroups(&mut self, dim: usize) {
        match self.kernel.dims.get(dim).map(|dim| dim.role) {
            None => {
                self.undecided = false;
                self.block(&self.kernel.body);
            }
            Some(Role::Batch | Role::Spread) if self.extents[dim] > 0 => {
                for span in self.tiles(DimId(dim), self.extents[dim]) {
                    self.spans[dim] = span;
                    self.workgroups(dim + 1);
                }
            }
            Some(_) => self.workgroups(dim + 1),
        }
    }

    fn block(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Let(id) => self.values[id.0] = Rc::new(self.evaluate(*id)),
                Statement::Store(store) => self.store(store.tensor, store.value),
                Statement::Debug { .. } => {}
                Statement::Loop(walk) => self.walk(walk),
                Statement::If(branch) => {
                    let arm = usize::from(self.decide(branch.condition) == 0.0);
                    self.block(&branch.arms[arm]);
                    self.copy(branch.merges.iter().map(|merge| (merge.result, merge.arms[arm])));
                }
            }
        }
    }

    fn walk(&mut self, walk: &ir::Loop) {
        let until = walk.until.map_or(usize::MAX, |end| self.decide(end) as usize);
        self.copy(walk.carried.iter().map(|carried| (carried.current, carried.initial)));
        for span in self.tiles(walk.dim().unwrap(), self.extents[walk.dim().unwrap().0].min(until))
        {
            self.spans[walk.dim().unwrap().0] = span;
            self.block(&walk.body);
            self.copy(walk.carried.iter().map(|carried| (carried.current, carried.next)));
        }
        self.copy(walk.carried.iter().map(|carried| (carried.result, carried.current)));
    }

    /// Assigns to each first value the second, all at once.
    fn copy(&mut self, pairs: impl Iterator<Item = (ValueId, ValueId)>) {
        let moved: Vec<_> = pairs.map(|(to, from)| (to, self.values[from.0].clone())).collect();
        moved.into_iter().for_each(|(to, tile)| self.values[to.0] = tile);
    }

    /// The value of a scalar that steers the workgroup.
    fn decide(&mut self, scalar: ValueId) -> f64 {
        let Bounded { value, radius } = self.values[scalar.0].data[0];
        self.undecided |= radius > 0.0;
        value
    }

    /// Where the elements of a tensor's current tile lie, in the order of `dims`.
    fn window(&self, tensor: ParamId, dims: &[DimId]) -> Vec<usize> {
        let own = &self.kernel[tensor].dims;
        let stride = |dim| tile::stride(own, dim, |dim| self.extents[dim.0]);
        let first = own.iter().map(|&dim| self.spans[dim.0].start * stride(dim)).sum();
        positions(first, dims.iter().map(|&dim| (self.size(dim), stride(dim))))
    }

    fn size(&self, dim: DimId) -> usize {
        self.spans[dim.0].len()
    }

    fn store(&mut self, tensor: ParamId, value: ValueId) {
        let repeats = self.kernel.dims.iter().enumerate().any(|(index, dim)| {
            matches!(dim.role, Role::Batch | Role::Spread)
                && self.spans[index].start > 0
                && !self.kernel[tensor].dims.contains(&DimId(index))
        });
        if repeats || self.memory[tensor.0].is_empty() {
            return;
        }
        let tile = &self.values[value.0];
        for (position, &element) in self.window(tensor, &tile.dims).into_iter().zip(&tile.data) {
            let element = if self.undecided { element.unbounded() } else { element };
            self.memory[tensor.0][position] = element;
        }
    }

    fn evaluate(&self, id: ValueId) -> Tile {
        let ir::Value { op, element, dims, .. } = &self.kernel[id];
        let (element, number) = (*element, |n: usize| Bounded::exact(n as f64));
        let spread = |operand: ValueId| self.arranged(operand, dims);
        let data = match *op {
            Op::Constant(bits) => vec![Bounded::exact(element.round(f64::from_bits(bits)))],
            Op::Scalar(param) => self.memory[param.0].clone(),
            Op::Broadcast(x) | Op::Full(x, _) => spread(x).into_owned(),
            Op::Index(dim) if !dims.is_empty() => self.spans[dim.0].clone().map(number).collect(),
            Op::Index(dim) | Op::TileStart(dim) => vec![number(self.spans[dim.0].start)],
            Op::TileEnd(dim) => vec![number(self.spans[dim.0].end)],
            Op::Extent(dim) => vec![number(self.extents[dim.0])],
            Op::Load(tensor, _) => {
                // An empty batch dimension leaves nothing to read.
                let read = |position: usize| self.memory[tensor.0].get(position).copied();
                self.window(tensor, dims)
                    .into_iter()
                    .map(|at| read(at).unwrap_or_default())
                    .collect()
            }
            Op::Unary(op, x) => spread(x).iter().map(|x| x.unary(op, element)).collect(),
            Op::Cast(x) => spread(x).iter().map(|x| x.cast(element)).collect(),
            Op::Binary(op, x, y) => {
                let terms = self.terms(x).max(self.terms(y));
                let fused = [x, y].iter().any(|&x| self.may_fuse(x));
                let pairs = |(x, &y): (&Bounded, &Bounded)| match op {
                    ir::Binary::Sub if terms == 0 && x.is_same_as(y) => x.cancelled(element, fused),
                    _ => x.binary(op, y, element, terms),
                };
                spread(x).iter().zip(&*spread(y)).map(pairs).collect()
            }
            Op::Compare(op, x, y) => {
                spread(x).iter().zip(&*spread(y)).map(|(x, &y)| x.compare(op, y)).collect()
            }
            Op::Select(condition, x, y) => {
                let (condition, x, y) = (spread(condition), spread(x), spread(y));
                (0..x.len()).map(|at| condition[at].select(x[at], y[at])).collect()
            }
            Op::Dot(dim, x, y) => return self.dot(dim, x, y),
            Op::Reduce(op, dim, x) => self.reduce(op, dim, x, dims),
            _ => unreachable!("no statement computes a joined value"),
        };
        Tile { dims: dims.clone(), data }
    }

    /// How many terms a value sums. A GPU may add each of them straight to an accumulator.
    fn terms(&self, value: ValueId) -> usize {
        match self.kernel[value].op {
            Op::Dot(dim, ..) | Op::Reduce(ir::Reduce::Sum, dim, _) => self.size(dim),
            // A split walk adds up a variable's terms in another order.
            Op::Joined if self.options.split_k > Some(1) => 2,
            _ => 0,
        }
    }

    /// Whether a GPU may use a value without rounding it first.
    fn may_fuse(&self, value: ValueId) -> bool {
        matches!(self.kernel[value].op, Op::Binary(ir::Binary::Mul, ..))
    }
}
