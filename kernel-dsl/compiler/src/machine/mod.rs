//! The machine IR: instructions on virtual or physical registers, in basic blocks.

mod arithmetic;
mod atomics;
mod builder;
pub(crate) mod dependence;
mod inst;
pub(crate) mod opcode;
mod register;
#[cfg(test)]
pub(crate) mod testing;
mod trip;

pub(crate) use builder::{Builder, ScopeId, Test};
pub(crate) use inst::{Detail, Drain, Inst, Label, MatrixUse, Region, Unmasked};
pub(crate) use opcode::Unit;
pub(crate) use register::*;
pub(crate) use trip::{Stream, Trip};

/// A kernel's code.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub blocks: Vec<Block>,
    pub registers: Registers,
}

/// Instructions that run from first to last. Only the last one may branch.
#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    pub label: Option<Label>,
    /// What starts here, for the reader.
    pub title: &'static str,
    pub insts: Vec<Inst>,
    pub kind: BlockKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum BlockKind {
    #[default]
    Straight,
    /// The top of a loop whose iterations do not overlap.
    PlainLoop,
    /// One whole iteration of a pipelined loop, whose instructions have times. Of the pipelined
    /// copies of a source loop, the main one is the first and the fastest.
    Pipelined { is_main: bool },
}

impl Block {
    /// Whether vector arithmetic fills most of the gaps between its matrix instructions.
    pub fn is_arithmetic_heavy(&self) -> bool {
        let valu = self.insts.iter().filter(|inst| inst.unit().is_valu()).count() as u32;
        valu * 8
            > self.insts.iter().filter_map(Inst::matrix).map(|product| product.mma.cycles).sum()
    }

    pub fn is_main_loop(&self) -> bool {
        self.kind == BlockKind::Pipelined { is_main: true }
    }

    pub fn is_pipelined(&self) -> bool {
        matches!(self.kind, BlockKind::Pipelined { .. })
    }
}

impl Function {
    fn from_stream(stream: Vec<Inst>, registers: Registers) -> Self {
        let mut blocks = Vec::new();
        let mut block = Block::default();
        for inst in stream {
            if let Detail::Start(label, kind) = inst.detail {
                let next = Block { label: Some(label), title: inst.note, insts: Vec::new(), kind };
                blocks.push(std::mem::replace(&mut block, next));
                continue;
            }
            let ends_block = inst.unit() == Unit::Branch;
            block.insts.push(inst);
            if ends_block {
                blocks.push(std::mem::take(&mut block));
            }
        }
        blocks.retain(|block| block.label.is_some() || !block.insts.is_empty());
        Self { blocks, registers }
    }

    /// For each block, those that can run next.
    pub fn successors(&self) -> Vec<Vec<usize>> {
        let mut labelled = vec![0; self.blocks.len()];
        for (index, block) in self.blocks.iter().enumerate() {
            if let Some(Label(label)) = block.label {
                labelled.resize(labelled.len().max(label as usize + 1), 0);
                labelled[label as usize] = index;
            }
        }
        let exits = |(index, block): (usize, &Block)| match block.insts.last() {
            Some(last) if last.unit() == Unit::Branch => match last.detail {
                Detail::Label(Label(label)) if last.op == opcode::S_BRANCH => {
                    vec![labelled[label as usize]]
                }
                Detail::Label(Label(label)) => vec![index + 1, labelled[label as usize]],
                _ => Vec::new(),
            },
            _ => vec![index + 1],
        };
        self.blocks.iter().enumerate().map(exits).collect()
    }
}
