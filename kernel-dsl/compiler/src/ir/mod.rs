//! The typed IR: a structured SSA program over tiles with named dimensions.
//!
//! It says what one workgroup computes, and nothing about how. Two rules hold throughout:
//! - Elementwise operands are matched by dimension name, and broadcast along the ones they lack.
//! - Elements past an extent hold unspecified values. They are never stored, and a dot or a
//!   reduction leaves them out.

mod element;
mod number;

pub use element::Element;
pub use number::Format;
use serde::{Deserialize, Serialize};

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
    /// The generic parameters, in order.
    pub dims: Vec<Dim>,
    /// The function's parameters, in order.
    pub params: Vec<Param>,
    /// Every value. Operands come before their users.
    pub values: Vec<Value>,
    /// The statements of the body.
    pub body: Vec<Statement>,
}

/// A named dimension, whose extent comes from the buffers at launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dim {
    /// The generic parameter's name.
    pub name: String,
    /// How the kernel covers the extent.
    pub role: Role,
}

/// How a kernel covers a dimension's extent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// One position for each workgroup. No value's type has it.
    Batch,
    /// One tile for each workgroup. Nothing reduces or contracts it.
    Spread,
    /// A loop visits its tiles. Only values inside such a loop have it, and no output does.
    Walked,
    /// One tile holds the whole extent; a launch with a larger one is refused.
    Whole,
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
    /// A tensor's dimensions, all different, with the contiguous one last. Empty for a scalar.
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
    /// The source line that it comes from.
    pub line: u32,
}

/// What computes a value. Operands of one operation have the same element type, except as noted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    /// The bits of an `f64`, converted to the value's element type as by [`Op::Cast`].
    Constant(u64),
    /// A scalar parameter.
    Scalar(ParamId),
    /// The operand, repeated along the dimensions that it lacks.
    Broadcast(ValueId),
    /// Each element's `i32` position along a dimension, counted from the start of the tensor.
    /// A scalar for a batch dimension.
    Index(DimId),
    /// The dimension's extent, an `i32` scalar.
    Extent(DimId),
    /// The position of the current tile's first element, an `i32` scalar.
    TileStart(DimId),
    /// One past the position of the current tile's last element that is within the extent.
    TileEnd(DimId),
    /// The tensor's tile at the positions of the workgroup and of the enclosing loops.
    Load(ParamId),
    /// A function of each element.
    Unary(Unary, ValueId),
    /// A function of each pair of elements.
    Binary(Binary, ValueId, ValueId),
    /// A comparison, which yields `bool`. Only `Ne` holds for a NaN.
    Compare(Compare, ValueId, ValueId),
    /// The second operand where the first, a `bool`, holds; else the third.
    Select(ValueId, ValueId, ValueId),
    /// A conversion between any two element types other than to `bool`. It rounds to nearest even,
    /// and saturates to fp8 and to integers. NaN becomes 0 in an integer.
    Cast(ValueId),
    /// The sum of products along a dimension that both operands have. They may be different fp8 types.
    Dot(DimId, ValueId, ValueId),
    /// Removes a dimension. Types narrower than 32 bits are reduced in 32 bits and rounded once.
    Reduce(Reduce, DimId, ValueId),
    /// Defined by a [`Carried`] or a [`Merge`], not by a [`Statement::Let`].
    Joined,
}

/// Functions of one element. All but `Neg`, `Abs`, `Relu` and `Not` take floats only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Unary {
    Neg,
    Abs,
    /// Of a `bool`.
    Not,
    Exp,
    Exp2,
    Log2,
    Sqrt,
    Rsqrt,
    Tanh,
    Sigmoid,
    /// `max(x, 0)`.
    Relu,
    /// The tanh form: `x/2 · (1 + tanh(√(2/π) · (x + 0.044715 x³)))`.
    Gelu,
    Silu,
}

/// Functions of two elements. Integers wrap. `Min` and `Max` ignore a NaN, as Rust's do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Of floats.
    Div,
    Min,
    Max,
    /// Of `bool`s.
    And,
    /// Of `bool`s.
    Or,
}

/// The comparisons of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// The reductions. Of no elements they give 0, and the type's lowest and highest value (∓∞).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Reduce {
    Sum,
    Max,
    Min,
}

impl Reduce {
    /// The function that combines two elements.
    pub fn binary(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Max => Binary::Max,
            Self::Min => Binary::Min,
        }
    }
}

/// One step of a body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Statement {
    /// Computes a value.
    Let(ValueId),
    /// Writes a tile that has the tensor's element type and all its dimensions but the batch ones.
    /// Workgroups that differ only along dimensions that the tensor lacks leave it to the first.
    Store {
        /// An output.
        tensor: ParamId,
        /// The tile.
        value: ValueId,
        /// The source line.
        line: u32,
    },
    /// A walk over a dimension's tiles.
    Loop(Loop),
    /// A branch that the whole workgroup takes.
    If(If),
}

/// `for k in K::tiles()`, in increasing order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    /// A [`Role::Walked`] dimension that no enclosing loop walks.
    pub dim: DimId,
    /// An `i32` scalar. If it is below the extent, the loop behaves as if the extent were that.
    pub until: Option<ValueId>,
    /// The variables that the body assigns.
    pub carried: Vec<Carried>,
    /// One trip.
    pub body: Vec<Statement>,
}

/// A variable that passes from trip to trip. All four values have the same type.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Carried {
    /// Before the loop.
    pub initial: ValueId,
    /// At the start of a trip; an [`Op::Joined`].
    pub current: ValueId,
    /// At the end of a trip.
    pub next: ValueId,
    /// After the loop; an [`Op::Joined`].
    pub result: ValueId,
}

/// `if` on a scalar.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct If {
    /// A `bool` scalar.
    pub condition: ValueId,
    /// The bodies for true and for false.
    pub arms: [Vec<Statement>; 2],
    /// The variables that either arm assigns.
    pub merges: Vec<Merge>,
}

/// A variable after an `if`. All three values have the same type.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    /// At the end of each arm.
    pub arms: [ValueId; 2],
    /// After the branch; an [`Op::Joined`].
    pub result: ValueId,
}

impl Op {
    /// The values that the operation reads.
    pub fn operands(&self) -> Vec<ValueId> {
        match *self {
            Op::Broadcast(x) | Op::Unary(_, x) | Op::Cast(x) | Op::Reduce(_, _, x) => vec![x],
            Op::Binary(_, x, y) | Op::Compare(_, x, y) | Op::Dot(_, x, y) => vec![x, y],
            Op::Select(condition, x, y) => vec![condition, x, y],
            _ => Vec::new(),
        }
    }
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
