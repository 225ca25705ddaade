//! The types and functions of the kernel language.
//!
//! A kernel has all of these in scope, with no `use`. They are here to be read, and for
//! rust-analyzer to complete and explain them. Nothing calls them: [`gemm_kernel`](crate::gemm_kernel)
//! compiles a kernel from its text, and its page is the language's manual.
#![allow(unused_variables)]

use std::marker::PhantomData;

fn only_in_kernels() -> ! {
    panic!("the items of `kernel_dsl::language` work only inside a `#[gemm_kernel]` function")
}

/// A block of elements of type `T` with up to two named dimensions, or a scalar if it has none.
///
/// Its dimensions are inferred, so a helper that takes a `Tile<f32>` takes one of any shape, and
/// `Tile<f32>` and `f32` are one type. Operators work element by element: operands are matched by
/// dimension name, and repeated along the dimensions that they lack. Its methods are [`TileMethods`].
pub type Tile<T> = T;

/// A tensor in memory, such as `Tensor<bf16, (M, K)>`. The last dimension is contiguous.
///
/// A kernel takes an input by `&` and an output by `&mut`. On the host it is a [`Buffer`](crate::Buffer).
pub struct Tensor<T, Shape>(PhantomData<(T, Shape)>);

impl<T, Shape> Tensor<T, Shape> {
    /// The tile at the workgroup's position: `t.load()`, `t.load(k)` or `t.load(g, m)`.
    ///
    /// Pass the variable of each loop that walks one of the tensor's dimensions.
    pub fn load(&self, loops: impl Sized) -> Tile<T> {
        only_in_kernels()
    }

    /// Writes a tile of the tensor's type: `t.store(x)`, or `t.store(n, x)` in a loop over one of
    /// its dimensions. The tile is repeated along the dimensions that it lacks.
    pub fn store(&self, loops_and_tile: impl Sized) {
        only_in_kernels()
    }

    /// As [`store`](Self::store), but adds atomically, from every workgroup. It takes `f32`, `i32`,
    /// and 16-bit floats where the chip can. The bits of a float sum may differ between runs.
    pub fn store_add(&self, loops_and_tile: impl Sized) {
        only_in_kernels()
    }

    /// A view whose position along `D` is `index`, and which has the dimensions of `index` in place
    /// of `D`. An index out of range loads 0, and is not stored.
    pub fn at<D>(&self, index: Tile<i32>) -> &Self {
        only_in_kernels()
    }
}

/// In a tensor's shape: one entry for each `BLOCK` positions of `D`, rounded up.
///
/// It loads as a tile over `D`, with each entry repeated. Only a tile that is constant on the blocks
/// can be stored to it.
pub struct Per<D, const BLOCK: i32>(PhantomData<D>);

/// A parameter that gives the extent of a dimension that no tensor has. On the host it is a `usize`.
pub struct Extent<D>(PhantomData<D>);

/// What a kernel can ask of a dimension, which is one of its generic parameters.
pub trait Dimension {
    /// Walks the dimension a tile at a time: `for k in K::tiles()`.
    fn tiles() -> Walk {
        only_in_kernels()
    }

    /// Walks it one position at a time: `for g in G::each()`. No tile then has it.
    fn each() -> Walk {
        only_in_kernels()
    }

    /// The number of its positions.
    fn extent() -> i32 {
        only_in_kernels()
    }

    /// The first position of the current tile.
    fn tile_start() -> i32 {
        only_in_kernels()
    }

    /// One past the last position of the current tile, and at most the extent.
    fn tile_end() -> i32 {
        only_in_kernels()
    }
}

impl<D> Dimension for D {}

/// The trips of a loop over a dimension, in increasing order.
pub struct Walk(());

/// The variable of a loop over a dimension, for [`Tensor::load`] and [`Tensor::store`].
#[derive(Clone, Copy)]
pub struct Position(());

impl Walk {
    /// Leaves out the positions before `start`. They reach no dot, reduction or store.
    pub fn from(self, start: i32) -> Self {
        only_in_kernels()
    }

    /// Leaves out the positions from `end` on, as if the extent were at most that.
    pub fn until(self, end: i32) -> Self {
        only_in_kernels()
    }

    /// Lets the compiler split the walk among waves and workgroups.
    ///
    /// The loop assigns one variable, which may be a tuple or a struct. `function(earlier, later)`
    /// combines its values after two neighbouring ranges, and its initial value must change nothing
    /// when so combined.
    pub fn merge<V>(self, function: impl Fn(V, V) -> V) -> Self {
        only_in_kernels()
    }
}

impl Iterator for Walk {
    type Item = Position;

    fn next(&mut self) -> Option<Position> {
        only_in_kernels()
    }
}

/// A tile of zeros: `zeros::<f32, (M, N)>()`.
pub fn zeros<T, Shape>() -> Tile<T> {
    only_in_kernels()
}

/// A tile of one value: `full::<f32, (M,)>(f32::MIN)`.
pub fn full<T, Shape>(value: T) -> Tile<T> {
    only_in_kernels()
}

/// Each element's position along `D`, from the start of the tensor.
pub fn index<D>() -> Tile<i32> {
    only_in_kernels()
}

/// The sum of products along `D`, on the matrix unit: `dot::<K>(x, y)`.
///
/// The operands have one type, or are any two of fp8 and fp4, or one is narrow and the other `f16`
/// or `bf16`. The sum is `f32`, but `i32` for unscaled integers and `f64` for `f64`.
pub fn dot<D>(x: impl Sized, y: impl Sized) -> Tile<f32> {
    only_in_kernels()
}

/// `x` where the condition holds, and `y` elsewhere. Both are always computed.
pub fn select<T>(condition: Tile<bool>, x: Tile<T>, y: Tile<T>) -> Tile<T> {
    only_in_kernels()
}

/// The lesser of each pair, ignoring a NaN. It is also written `x.min(y)`.
pub fn min<T>(x: Tile<T>, y: Tile<T>) -> Tile<T> {
    only_in_kernels()
}

/// The greater of each pair, ignoring a NaN. It is also written `x.max(y)`.
pub fn max<T>(x: Tile<T>, y: Tile<T>) -> Tile<T> {
    only_in_kernels()
}

/// `x`, but at least `low` and at most `high`. A NaN stays one. It is also written `x.clamp(low, high)`.
pub fn clamp<T>(x: Tile<T>, low: Tile<T>, high: Tile<T>) -> Tile<T> {
    only_in_kernels()
}

macro_rules! methods {
    ($($(#[$doc:meta])* fn $name:ident $([$($generics:tt)*])? ($($parameters:tt)*) -> $result:ty;)*) => {$(
        $(#[$doc])*
        fn $name $(<$($generics)*>)? ($($parameters)*) -> $result {
            only_in_kernels()
        }
    )*};
}

/// The methods of a [`Tile`]. Each can also be called as a function, as in `exp2(x)`.
pub trait TileMethods: Sized {
    methods! {
        /// Converts to `T`. It rounds to nearest even, and saturates to integers and to floats of 8
        /// bits or fewer. To `e8m0`, it rounds the magnitude up.
        fn cast[T](self) -> Tile<T>;
        /// The bits, as a `u8` for up to 8 of them, a `u32` for 16 or 32, and an `i64` for 64.
        fn to_bits(self) -> Tile<u32>;
        /// The number with these bits, as in `f32::from_bits(x)`. Of a wider integer, the low bits count.
        fn from_bits(bits: impl Sized) -> Self;
        /// An operand for [`dot`]: this times `scale`, with no rounding in between. The scale is an
        /// `e8m0` or a float, and is constant on blocks of the contracted dimension.
        fn scaled(self, scale: impl Sized) -> Self;

        /// The sum along `D`, which the result lacks. Of no elements it is 0.
        fn sum_over[D](self) -> Self;
        /// The maximum along `D`, which the result lacks. Of no elements it is −∞.
        fn max_over[D](self) -> Self;
        /// The minimum along `D`, which the result lacks. Of no elements it is +∞.
        fn min_over[D](self) -> Self;
        /// The running sum along the tile of `D`, with each element in its own.
        fn cumsum_over[D](self) -> Self;
        /// Each element becomes the sum of its block of `BLOCK` positions along `D`.
        fn sum_per[D, const BLOCK: i32](self) -> Self;
        /// Each element becomes the maximum of its block of `BLOCK` positions along `D`.
        fn max_per[D, const BLOCK: i32](self) -> Self;
        /// Each element becomes the minimum of its block of `BLOCK` positions along `D`.
        fn min_per[D, const BLOCK: i32](self) -> Self;

        /// The magnitude.
        fn abs(self) -> Self;
        /// The largest whole number that is not above it.
        fn floor(self) -> Self;
        /// The nearest whole number. Halves go away from zero.
        fn round(self) -> Self;
        /// The same as `+`, which wraps.
        fn wrapping_add(self, other: Self) -> Self;
        /// The same as `-`, which wraps.
        fn wrapping_sub(self, other: Self) -> Self;
        /// The same as `*`, which wraps.
        fn wrapping_mul(self, other: Self) -> Self;

        /// eˣ.
        fn exp(self) -> Self;
        /// 2ˣ, which is one instruction.
        fn exp2(self) -> Self;
        /// The natural logarithm.
        fn ln(self) -> Self;
        /// The logarithm in base 2.
        fn log2(self) -> Self;
        /// The square root.
        fn sqrt(self) -> Self;
        /// 1 / √x.
        fn rsqrt(self) -> Self;
        /// The sine of an angle in radians.
        fn sin(self) -> Self;
        /// The cosine of an angle in radians.
        fn cos(self) -> Self;
        /// The error function.
        fn erf(self) -> Self;
        /// The hyperbolic tangent.
        fn tanh(self) -> Self;
        /// 1 / (1 + e⁻ˣ).
        fn sigmoid(self) -> Self;
        /// `max(x, 0)`.
        fn relu(self) -> Self;
        /// GELU in its tanh form, `x/2 · (1 + tanh(√(2/π) · (x + 0.044715 x³)))`.
        fn gelu(self) -> Self;
        /// `x · sigmoid(x)`.
        fn silu(self) -> Self;
    }
}

impl<T> TileMethods for T {}

#[cfg(test)]
mod tests {
    use crate::Source;

    #[test]
    fn every_function_of_the_language_is_an_item_here() {
        let text =
            "#[gemm_kernel(target = gfx942)] fn f<N>(x: &mut Tensor<f32, N>) { unheard_of(); }";
        let error = Source::parse(text).unwrap_err().to_string();
        let choices = error.lines().next().unwrap().split_once("the choices are").unwrap().1;
        let names: Vec<&str> = choices.split('`').skip(1).step_by(2).collect();
        assert!(names.len() > 40, "{error}");
        for name in names {
            let is_declared =
                |next| include_str!("language.rs").contains(&format!("fn {name}{next}"));
            assert!(['(', '<', '['].into_iter().any(is_declared), "{name}");
        }
    }
}
