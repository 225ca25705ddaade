//! The typed IR: a structured SSA program over tiles with named dimensions.
//!
//! Its insides are not stable. It says what one workgroup computes. Two rules hold throughout:
//! - Elementwise operands are matched by dimension name, and broadcast along the ones they lack.
//! - Elements past an extent hold unspecified values. They are never stored, and a dot or a
//!   reduction leaves them out.

mod edit;
mod element;
mod formula;
mod number;
mod op;
mod print;
pub(crate) mod rebuild;
mod statement;
pub(crate) mod verify;

pub use element::Element;
pub use formula::{Formula, Operator};
pub use number::Format;
pub use op::{Binary, Compare, Op, PartsId, Placed, Reduce, Unary, Watch};
use serde::{Deserialize, Serialize};
pub use statement::{
    Carried, If, Loop, LoopForm, Meeting, Merge, Merged, Merger, Over, Pipelining, Statement,
    Store, visit,
};
pub(crate) use statement::{contains, visit_mut};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub usize);
    )*};
}

ids! {
    /// An index into [`Kernel::dims`].
    DimId,
    /// An index into [`Kernel::params`].
    ParamId,
    /// An index into [`Kernel::values`].
    ValueId
}

/// One kernel function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    /// The function's name.
    pub name: String,
    /// The source file that [`Value::line`] counts in.
    pub file: String,
    /// The generic parameters that are dimensions, in order, and each `Per` of the shapes.
    pub dims: Vec<Dim>,
    /// The function's parameters, in order.
    pub params: Vec<Param>,
    /// Every value. Operands come before their users.
    pub values: Vec<Value>,
    /// The statements of the body.
    pub body: Vec<Statement>,
    /// Once the kernel is placed: where the workgroup's tile starts along each dimension of the grid.
    pub starts: Vec<(DimId, ValueId)>,
}

/// A named dimension, whose extent comes from the buffers at launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dim {
    /// The generic parameter's name. For `Per<K, 128>` it is `K_per_128`.
    pub name: String,
    /// How the kernel covers the extent. Set by [`resolve`](crate::resolve).
    pub role: Role,
    /// What it has one entry for, if it is a `Per`.
    pub per: Option<Per>,
}

/// `Per<K, 128>`: one entry for each block of another dimension's positions, rounded up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Per {
    /// The other dimension.
    pub of: DimId,
    /// Positions in a block.
    pub block: u32,
}

/// How a kernel covers a dimension's extent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// One position for each workgroup. No value's type has it.
    Batch,
    /// One tile for each workgroup. Only a share reduces or contracts it.
    Spread,
    /// A loop visits its tiles. Only values inside such a loop have it.
    Walked,
    /// One tile holds the whole extent; a launch with a larger one is refused.
    Whole,
    /// A loop visits its positions one at a time. No value's type has it.
    Stepped,
    /// Tensors are only indexed along it, so it has no tile and no position.
    Bound,
}

impl Role {
    /// Whether tiles have such a dimension.
    pub fn is_tiled(self) -> bool {
        matches!(self, Self::Spread | Self::Walked | Self::Whole)
    }

    /// Whether workgroups differ along such a dimension.
    pub fn is_in_grid(self) -> bool {
        matches!(self, Self::Batch | Self::Spread)
    }
}

/// A parameter of the kernel function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Param {
    /// The parameter's name.
    pub name: String,
    /// The type of the scalar, or of the tensor's elements.
    pub element: Element,
    /// Whether it is a scalar, an input or an output.
    pub kind: ParamKind,
    /// A tensor's dimensions, all different, with the contiguous one last. Empty for a scalar,
    /// and the one dimension for an extent.
    pub dims: Vec<DimId>,
}

/// How a parameter is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParamKind {
    /// An `f32`, `f64`, `i32`, `f16` or `bf16`, by value.
    Scalar,
    /// `&Tensor`.
    Input,
    /// `&mut Tensor`.
    Output,
    /// `Extent<M>`, a `usize` on the host.
    Extent,
}

/// A tile, or a scalar if it has no dimensions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Value {
    /// What computes it.
    pub op: Op,
    /// The type of its elements.
    pub element: Element,
    /// Its dimensions, in increasing order of id.
    pub dims: Vec<DimId>,
    /// Where it is written.
    pub line: Line,
    /// The value that it comes from, in the kernel as the front end numbered it. Errors blame that.
    pub origin: ValueId,
}

/// A line of the source file, or 0 for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    /// The line itself.
    pub own: u32,
    /// If it is in a helper: the line of the kernel's own body that called it.
    pub call: u32,
}

macro_rules! index_by {
    ($($id:ty => $field:ident: $item:ty),*) => {$(
        impl std::ops::Index<$id> for Kernel {
            type Output = $item;
            fn index(&self, id: $id) -> &$item {
                &self.$field[id.0]
            }
        }
    )*};
}

index_by!(DimId => dims: Dim, ParamId => params: Param, ValueId => values: Value);

impl Kernel {
    /// Every dimension.
    pub fn dim_ids(&self) -> impl DoubleEndedIterator<Item = DimId> + use<> {
        (0..self.dims.len()).map(DimId)
    }

    /// Every value, operands before their users.
    pub fn value_ids(&self) -> impl DoubleEndedIterator<Item = ValueId> + use<> {
        (0..self.values.len()).map(ValueId)
    }

    /// Every store, in order.
    pub fn stores(&self) -> Vec<&Store> {
        let mut stores = Vec::new();
        visit(&self.body, &mut |statement, _| {
            if let Statement::Store(store) = statement {
                stores.push(store);
            }
        });
        stores
    }

    /// Every loop, outer ones before those inside them.
    pub fn loops(&self) -> Vec<&Loop> {
        let mut loops = Vec::new();
        visit(&self.body, &mut |statement, _| {
            if let Statement::Loop(inner) = statement {
                loops.push(inner);
            }
        });
        loops
    }

    /// The number that all of a value's elements are, if it is a constant.
    pub fn constant(&self, id: ValueId) -> Option<f64> {
        match self[id].op {
            Op::Constant(bits) => Some(self[id].element.round(f64::from_bits(bits))),
            Op::Broadcast(x) | Op::Full(x, _) => self.constant(x),
            _ => None,
        }
    }

    /// A dot's operand without its scale, and the scale.
    pub(crate) fn unscaled(&self, operand: ValueId) -> (ValueId, Option<ValueId>) {
        match self[operand].op {
            Op::Scaled(x, scale) => (x, Some(scale)),
            _ => (operand, None),
        }
    }

    /// The dimensions over which a value is computed: for a dot or a reduction, those of its terms.
    pub fn term_dims(&self, id: ValueId) -> Vec<DimId> {
        let mut dims = self[id].dims.clone();
        dims.extend(self[id].op.removed_dim());
        dims.sort();
        dims
    }

    /// `(M, N)`.
    pub fn shape(&self, dims: &[DimId]) -> String {
        let names: Vec<&str> = dims.iter().map(|&dim| self[dim].name.as_str()).collect();
        format!("({}{})", names.join(", "), if names.len() == 1 { "," } else { "" })
    }
}
