//! Turns a typed expression on one lane into an operation on a whole wave.

use super::{Row, Type};
use crate::formats::Fp8;

/// The operands and results of one vector operation. 64-bit values have an upper row too.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub lanes: usize,
    pub low: [Row; 4],
    pub high: [Row; 4],
    pub result: Row,
    pub result_high: Row,
    pub mask: u64,
    pub context: Context,
}

/// What an operation may depend on, apart from its operands.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context {
    pub immediate: u32,
    pub mode: u32,
    pub fp8: [Fp8; 2],
}

impl Context {
    /// Whether `min` and `max` turn a signalling NaN into a quiet one, rather than ignoring it.
    pub fn is_ieee(self) -> bool {
        self.mode & 1 << 9 != 0
    }

    /// Whether overflow in f16 and fp8 gives the largest finite value.
    pub fn saturates(self) -> bool {
        saturates(self.mode)
    }
}

/// [`Context::saturates`], given the MODE register.
pub(crate) fn saturates(mode: u32) -> bool {
    mode & 1 << 23 != 0
}

/// The number of the lane.
pub(crate) struct LaneId(pub u32);

/// A parameter of a lane's expression. Those with no type are not operands, and come last.
pub(crate) trait Parameter {
    const TYPE: Option<Type>;
    fn get(frame: &Frame, slot: usize, lane: usize) -> Self;
}

pub(crate) trait Output {
    const TYPE: Option<Type>;
    const HAS_MASK: bool = false;
    fn put(self, frame: &mut Frame, lane: usize);
}

macro_rules! operand_type {
    ($rust:ty, $ty:ident, 32, $from:expr, $to:expr) => {
        impl Parameter for $rust {
            const TYPE: Option<Type> = Some(Type::$ty);
            #[inline(always)]
            fn get(frame: &Frame, slot: usize, lane: usize) -> Self {
                $from(frame.low[slot][lane])
            }
        }
        impl Output for $rust {
            const TYPE: Option<Type> = Some(Type::$ty);
            #[inline(always)]
            fn put(self, frame: &mut Frame, lane: usize) {
                frame.result[lane] = $to(self);
            }
        }
    };
    ($rust:ty, $ty:ident, 64, $from:expr, $to:expr) => {
        impl Parameter for $rust {
            const TYPE: Option<Type> = Some(Type::$ty);
            #[inline(always)]
            fn get(frame: &Frame, slot: usize, lane: usize) -> Self {
                $from(frame.low[slot][lane] as u64 | (frame.high[slot][lane] as u64) << 32)
            }
        }
        impl Output for $rust {
            const TYPE: Option<Type> = Some(Type::$ty);
            #[inline(always)]
            fn put(self, frame: &mut Frame, lane: usize) {
                let bits: u64 = $to(self);
                (frame.result[lane], frame.result_high[lane]) = (bits as u32, (bits >> 32) as u32);
            }
        }
    };
}

operand_type!(u32, B32, 32, std::convert::identity, std::convert::identity);
operand_type!(i32, B32, 32, u32::cast_signed, i32::cast_unsigned);
operand_type!(f32, F32, 32, f32::from_bits, f32::to_bits);
operand_type!(u64, B64, 64, std::convert::identity, std::convert::identity);
operand_type!(i64, B64, 64, u64::cast_signed, i64::cast_unsigned);
operand_type!(f64, F64, 64, f64::from_bits, f64::to_bits);

impl Parameter for bool {
    const TYPE: Option<Type> = Some(Type::Mask);
    #[inline(always)]
    fn get(frame: &Frame, slot: usize, lane: usize) -> Self {
        u64::get(frame, slot, 0) >> lane & 1 == 1
    }
}

impl Parameter for LaneId {
    const TYPE: Option<Type> = None;
    #[inline(always)]
    fn get(_: &Frame, _: usize, lane: usize) -> Self {
        Self(lane as u32)
    }
}

impl Parameter for Context {
    const TYPE: Option<Type> = None;
    #[inline(always)]
    fn get(frame: &Frame, _: usize, _: usize) -> Self {
        frame.context
    }
}

impl Output for bool {
    const TYPE: Option<Type> = None;
    const HAS_MASK: bool = true;
    #[inline(always)]
    fn put(self, frame: &mut Frame, lane: usize) {
        frame.mask |= (self as u64) << lane;
    }
}

impl<T: Output> Output for (T, bool) {
    const TYPE: Option<Type> = T::TYPE;
    const HAS_MASK: bool = true;
    #[inline(always)]
    fn put(self, frame: &mut Frame, lane: usize) {
        self.0.put(frame, lane);
        self.1.put(frame, lane);
    }
}

/// An entry of the vector table.
#[derive(Clone, Debug)]
pub(crate) struct VectorOp {
    pub sources: Vec<Type>,
    pub result: Option<Type>,
    pub has_mask: bool,
    pub immediate: u32,
    pub run: fn(&mut Frame),
}

impl VectorOp {
    /// The same arithmetic on operands of other types.
    pub fn typed(self, result: Type, sources: &[Type]) -> Self {
        Self { result: Some(result), sources: sources.to_vec(), ..self }
    }

    /// The same arithmetic with every `from` operand replaced.
    pub fn narrowed(self, from: Type, to: Type) -> Self {
        let replace = |ty| if ty == from { to } else { ty };
        Self {
            result: self.result.map(replace),
            sources: self.sources.iter().copied().map(replace).collect(),
            ..self
        }
    }
}

/// Makes a [`VectorOp`] of `(a: u32, b: f32) -> f32 = expression`.
macro_rules! lanewise {
    (($($name:tt: $ty:ty),*) -> $result:ty = $body:expr) => {{
        use $crate::isa::lanes::{Output, Parameter, VectorOp};
        VectorOp {
            sources: [$(<$ty as Parameter>::TYPE),*].into_iter().flatten().collect(),
            result: <$result as Output>::TYPE,
            has_mask: <$result as Output>::HAS_MASK,
            immediate: 0,
            run: |frame| {
                // `while`, as an unoptimised `for` would cost more than most operations.
                let (mut lane, lanes) = (0, frame.lanes.min(64));
                while lane < lanes {
                    let mut slot = 0;
                    $(
                        slot += 1;
                        let $name = <$ty as Parameter>::get(frame, slot - 1, lane);
                    )*
                    let result: $result = $body;
                    result.put(frame, lane);
                    lane += 1;
                }
            },
        }
    }};
}
pub(crate) use lanewise;
