//! The kernel-argument segment, and the launch description that goes with it.

use super::Selector;
use crate::Mover;
use crate::abi::{Abi, Argument, Formula, Limit, MAX_EXTENT, Operator, Source};
use crate::ir::{DimId, Op, ParamId, ParamKind, Role};
use crate::machine::opcode::{S_LOAD_1, S_LOAD_2, S_LOAD_4, S_LOAD_8};
use crate::machine::{Builder, Inst, Operand, Reg, SGPR0, ScopeId};
use crate::plan::Plan;
use crate::target::WorkgroupId;

/// A tile's offsets stay below this, which is also the offset that makes a buffer access do nothing.
pub(super) const OUT_OF_RANGE: u32 = 0xffff_0000;
/// Words that are loaded on entry. The rest are loaded where they are needed, to spare SGPRs.
const PRELOADED_WORDS: u32 = 40;
/// With more words than this, none is kept across a loop.
const KEPT_WORDS: u32 = 36;

/// What the code asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Key {
    Param(ParamId),
    Extent(DimId),
    /// In bytes: 64 bits along a batch dimension, else 32.
    Stride(ParamId, DimId),
    Divisor(super::grid::Divisor),
    Reciprocal(super::grid::Divisor),
    Workgroups,
    Partials,
    Tickets,
}

pub(super) struct Arguments {
    segment: Reg,
    /// The workgroup's number.
    pub workgroup: Operand,
    fields: Vec<(Key, Argument)>,
    loaded: Vec<Option<(Reg, ScopeId)>>,
    /// Bytes of partial sums for each workgroup.
    pub partial_bytes: u32,
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<T: Into<Formula>> std::ops::$trait<T> for Formula {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.apply(Operator::$trait, other.into())
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl From<u32> for Formula {
    fn from(n: u32) -> Self {
        Self::Number(n.into())
    }
}

impl Formula {
    fn apply(self, operator: Operator, other: Self) -> Self {
        match (operator, &self, &other) {
            (Operator::Mul | Operator::Div, _, Self::Number(1))
            | (Operator::Add | Operator::Sub, _, Self::Number(0)) => self,
            (Operator::Mul, Self::Number(1), _) => other,
            _ => Self::Apply(operator, Box::new([self, other])),
        }
    }

    pub(super) fn at_most(self, other: impl Into<Self>) -> Self {
        self.apply(Operator::Min, other.into())
    }

    pub(super) fn at_least(self, other: u32) -> Self {
        self.apply(Operator::Max, other.into())
    }
}

fn fields(plan: &Plan) -> Vec<(Key, String, u32, Source)> {
    let kernel = plan.request.facts.kernel;
    let mut fields = Vec::new();
    for (index, param) in kernel.params.iter().enumerate() {
        let id = ParamId(index);
        fields.push(match param.kind {
            ParamKind::Scalar => (
                Key::Param(id),
                param.name.clone(),
                param.element.bytes().max(4),
                Source::Scalar(id),
            ),
            _ => (Key::Param(id), param.name.clone(), 8, Source::Pointer(id)),
        });
        for &dim in param.dims.iter().rev().skip(1) {
            let bytes = if kernel[dim].role == Role::Batch { 8 } else { 4 };
            let stride = Source::Computed(Formula::Stride(id, dim) * param.element.bytes());
            fields.push((
                Key::Stride(id, dim),
                format!("{}_bytes_along_{}", param.name, kernel[dim].name),
                bytes,
                stride,
            ));
        }
    }
    for dim in plan.request.dims() {
        fields.push((
            Key::Extent(dim),
            kernel[dim].name.clone(),
            4,
            Source::Computed(Formula::Extent(dim)),
        ));
    }
    fields.push((
        Key::Workgroups,
        "workgroups".into(),
        4,
        Source::Computed(super::grid::workgroups(plan)),
    ));
    for (divisor, name, value) in super::grid::divisors(plan) {
        let reciprocal = Formula::from(u32::MAX) / value.clone().at_least(1);
        fields.push((
            Key::Reciprocal(divisor),
            format!("{name}_reciprocal"),
            4,
            Source::Computed(reciprocal),
        ));
        fields.push((Key::Divisor(divisor), name, 4, Source::Computed(value)));
    }
    if plan.request.splits() > 1 {
        fields.push((
            Key::Partials,
            "partial_sums".into(),
            8,
            Source::Workspace { bytes: super::grid::partial_sums(plan), zeroed: false },
        ));
        fields.push((
            Key::Tickets,
            "arrivals".into(),
            8,
            Source::Workspace { bytes: super::grid::partial_sums(plan) * 4, zeroed: true },
        ));
    }
    // Wide fields first, so that none needs padding.
    fields.sort_by_key(|field| std::cmp::Reverse(field.2));
    fields
}

fn load(b: &mut Builder, segment: Reg, offset: u32, words: u32) -> Reg {
    let reg = b.sgprs(words);
    let op = [S_LOAD_1, S_LOAD_2, S_LOAD_4, S_LOAD_8][words.ilog2() as usize];
    b.push(Inst::new(op, &[reg.into(), segment.into(), offset.into()]).noted("arguments"));
    reg
}

impl Arguments {
    pub fn new(plan: &Plan, b: &mut Builder) -> Self {
        let segment = b.input(SGPR0, 2, true);
        let workgroup = match plan.chip.workgroup_id {
            WorkgroupId::Named(name) => b.duplicate(Operand::Text(name)),
            WorkgroupId::AfterUserSgprs(count) => b.input(SGPR0 + count, 1, true),
        };
        let mut end = 0;
        let place = |(key, name, bytes, source)| {
            end += bytes;
            (key, Argument { name, offset: end - bytes, bytes, source })
        };
        let fields: Vec<(Key, Argument)> = fields(plan).into_iter().map(place).collect();
        let mut loaded = vec![None; fields.len()];
        let (mut word, words) = (0, (end / 4).min(PRELOADED_WORDS));
        while word < words {
            let reg = load(b, segment, word * 4, 1 << (words - word).min(8).ilog2());
            for (slot, (_, field)) in loaded.iter_mut().zip(&fields) {
                if (word..word + reg.width()).contains(&(field.offset / 4)) {
                    *slot = Some((reg.part(field.offset / 4 - word, field.bytes / 4), b.scope()));
                }
            }
            word += reg.width();
        }
        Self { segment, workgroup: workgroup.into(), fields, loaded, partial_bytes: 0 }
    }

    /// Lets a long list be loaded again when next needed, rather than hold SGPRs meanwhile.
    pub fn release(&mut self) {
        if self.fields.iter().map(|field| field.1.bytes / 4).sum::<u32>() > KEPT_WORDS {
            self.loaded.fill(None);
        }
    }

    pub fn abi(&self, plan: &Plan) -> Abi {
        let mut arguments: Vec<Argument> =
            self.fields.iter().map(|field| field.1.clone()).collect();
        for argument in &mut arguments {
            if let Source::Workspace { bytes, zeroed: false } = &mut argument.source {
                *bytes = bytes.clone() * self.partial_bytes.max(16);
            }
        }
        Abi {
            symbol: crate::emit::symbol(&plan.request.facts.kernel.name),
            block: plan.threads(),
            grid: [super::grid::workgroups(plan), 1.into(), 1.into()],
            kernarg_bytes: arguments.iter().map(|argument| argument.bytes).sum(),
            arguments,
            limits: limits(plan),
        }
    }
}

fn limits(plan: &Plan) -> Vec<Limit> {
    let (facts, kernel) = (plan.request.facts, plan.request.facts.kernel);
    let mut limits = Vec::new();
    let mut limit = |what: String, value, max: u64, advice: String| {
        limits.push(Limit { what, value, max, advice })
    };
    for dim in plan.request.dims() {
        let Some(tensor) = kernel.params.iter().find(|param| param.dims.contains(&dim)) else {
            continue;
        };
        let (name, extent) = (&kernel[dim].name, Formula::Extent(dim));
        let what = format!("the extent of `{name}` in `{}`", tensor.name);
        match kernel[dim].role {
            Role::Whole => limit(
                what,
                extent,
                plan.tile(dim).into(),
                format!("it must fit in one tile; raise `tile({name} = ..)`"),
            ),
            _ => limit(what, extent, MAX_EXTENT, "positions are `i32`".into()),
        }
        if kernel[dim].role == Role::Batch && super::grid::some_output_lacks(plan, dim) {
            let missing = Formula::from(1) - Formula::Extent(dim).at_most(1);
            let advice = "an output without that dimension is computed from the first batch".into();
            limit(
                format!("the shortfall from one batch along `{name}` in `{}`", tensor.name),
                missing,
                0,
                advice,
            );
        }
    }
    for (index, param) in kernel.params.iter().enumerate() {
        let id = ParamId(index);
        let tiled = param.dims.iter().copied().filter(|&dim| kernel[dim].role != Role::Batch);
        let reach = |dim| match facts.contiguous(id) == Some(dim) {
            true => Formula::from(plan.tile(dim)),
            false => {
                (Formula::Extent(dim).at_most(plan.tile(dim)).at_least(1) - 1)
                    * Formula::Stride(id, dim)
            }
        };
        let Some(span) = tiled
            .map(reach)
            .reduce(|x, y| x + y)
            .filter(|span| !matches!(span, Formula::Number(_)))
        else {
            continue;
        };
        let unbounded = facts
            .live()
            .any(|value| matches!(kernel[value].op, Op::Load(tensor, _) if tensor == id))
            || plan.request.options.store.get(&id) == Some(&Mover::AsyncCopy);
        let max = if unbounded && plan.chip.signed_global_offsets {
            OUT_OF_RANGE / 2
        } else {
            OUT_OF_RANGE
        };
        let advice =
            "offsets within a tile have 32 bits; use a smaller tile or a smaller stride".into();
        limit(
            format!("the span in bytes of one tile of `{}`", param.name),
            span * param.element.bytes(),
            (max - 16).into(),
            advice,
        );
    }
    let most = u32::MAX / plan.threads();
    limit(
        "the number of workgroups".into(),
        super::grid::workgroups(plan),
        most.into(),
        "a grid has fewer than 2^32 work-items; launch it in parts".into(),
    );
    limits
}

impl Selector<'_> {
    pub(super) fn argument(&mut self, key: Key) -> Reg {
        let arguments = &mut self.arguments;
        let index = arguments
            .fields
            .iter()
            .position(|field| field.0 == key)
            .expect("every key has a field");
        match arguments.loaded[index] {
            Some((reg, scope)) if self.b.is_open(scope) => reg,
            _ => {
                let field = &arguments.fields[index].1;
                let reg = load(&mut self.b, arguments.segment, field.offset, field.bytes / 4);
                arguments.loaded[index] = Some((reg, self.b.scope()));
                reg
            }
        }
    }

    pub(super) fn extent(&mut self, dim: DimId) -> Operand {
        self.argument(Key::Extent(dim)).into()
    }

    /// The low word of a tensor's stride along a dimension, in bytes.
    pub(super) fn stride(&mut self, tensor: ParamId, dim: DimId) -> Operand {
        match self.facts.contiguous(tensor) == Some(dim) {
            true => self.kernel[tensor].element.bytes().into(),
            false => self.argument(Key::Stride(tensor, dim)).word(0).into(),
        }
    }
}
