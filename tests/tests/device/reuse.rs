//! Helpers, structs, constants and instances, through the macro and from text.

use crate::{assert_values, compile, small};
use kernel_dsl::Source;
use kernel_dsl::prelude::*;
use kernel_dsl_tests::{devices, filled};

const ROWS: usize = 5;
const COLUMNS: usize = 70;

fn row(index: usize) -> impl Iterator<Item = f64> {
    (0..COLUMNS).map(move |column| small(index * COLUMNS + column))
}

/// Checks a body that stores one number for each row of `x`, given the items and `s = 2`.
fn assert_rows(items: &str, body: &str, want: impl Fn(usize) -> f64) {
    let text = format!(
        "#[kernels] mod shared {{ {items}
            #[gemm_kernel(target = gfx942, tile(N = 32), variants(_ => ()))]
            fn f<M, N>(x: &Tensor<f32, (M, N)>, s: f32, y: &mut Tensor<f32, (M,)>) {{ {body} }}
        }}"
    );
    let source = Source::parse(&text).unwrap_or_else(|error| panic!("{error}"));
    for device in devices() {
        let (x, mut y) =
            (filled::<f32>(&device, &[ROWS, COLUMNS], small), device.zeros::<f32>([ROWS]).unwrap());
        let arguments = [(&x).into(), 2.0_f32.into(), (&mut y).into()];
        compile(&device, &source, "").verify(&device, &arguments).unwrap();
        assert_values(&device, &y, &want);
    }
}

#[test]
fn a_loop_carries_what_its_helpers_assign() {
    let items = "
        struct Moments<T> { count: i32, sums: (Tile<T>, Tile<T>) }
        impl<T> Moments<T> {
            const START: i32 = 100;
            fn new(zero: Tile<T>) -> Self { Self { count: Self::START, sums: (zero, zero) } }
            fn push<N>(&mut self, x: Tile<T>) {
                add(&mut self.sums.0, x.sum_over::<N>());
                if N::tile_start() > 0 { self.sums.1 += (x * x).sum_over::<N>(); }
                self.count += 1;
            }
        }
        fn add<T>(total: &mut Tile<T>, term: Tile<T>) { *total += term; }";
    let body = "
        let mut moments = Moments::new(zeros::<f32, (M,)>());
        for n in N::tiles() { moments.push::<N>(x.load(n)); }
        let Moments { count, sums: (first, second) } = moments;
        y.store(first + 8.0 * second + count.cast::<f32>());";
    assert_rows(items, body, |i| {
        row(i).sum::<f64>() + 8.0 * row(i).skip(32).map(|x| x * x).sum::<f64>() + 103.0
    });
}

#[test]
fn helpers_take_tensors_and_functions_and_can_return_early() {
    let items = "
        type Rows<T, M, N> = Tensor<T, (M, N)>;
        const HALF: f32 = 1.0 / SIZE as f32;
        const SIZE: usize = 1 << 1;
        fn total<T, R, C>(x: &Rows<T, R, C>, each: impl Fn(Tile<T>) -> Tile<T>) -> Tile<T> {
            let mut sum = zeros::<T, (R,)>();
            for c in C::tiles() { sum += each(x.load(c)).sum_over::<C>(); }
            sum
        }
        fn signed(x: Tile<f32>, by: f32) -> (Tile<f32>, f32) {
            if by < 0.0 { return (-x, 0.0); }
            (x, by)
        }";
    let body = "
        let (mut a, mut b) = signed(total(x, |x| x * HALF * s), -s);
        (a, b) = (b + signed(total(x, abs), s).0, a);
        if s == 3.0 { return; }
        y.store(4.0 * a + b);";
    assert_rows(items, body, |i| 4.0 * row(i).map(f64::abs).sum::<f64>() - row(i).sum::<f64>());
}

#[kernels]
mod scaling {
    pub const OFFSET: i32 = STEP * 3;
    const STEP: i32 = 2;

    fn shifted<const NEGATE: bool, T>(x: Tile<T>) -> Tile<T> {
        (if NEGATE { -x } else { x }) + OFFSET.cast::<T>()
    }

    #[gemm_kernel(
        target = [gfx942, gfx950],
        instances(WIDTH = [64, 128], NEGATE = [false, true], T = [f16, i32]),
        tile(N = WIDTH),
        variants(_ => ())
    )]
    pub fn shift<T, const NEGATE: bool, const WIDTH: usize, N>(by: T, x: &mut Tensor<T, (N,)>) {
        x.store(shifted::<NEGATE, _>(x.load()) * by + (WIDTH as i32).cast::<T>());
    }

    #[gemm_kernel(target = [gfx942, gfx950], instances(F8 = [f8e4m3fnuz, f8e4m3]), variants(_ => ()))]
    pub fn largest<F8, N>(x: &mut Tensor<F8, (N,)>) {
        x.store(F8::MAX);
    }
}

#[test]
fn launch_is_generic_over_the_instances() {
    fn shifted<T: Number, const NEGATE: bool, const WIDTH: usize>(gpu: &Device) -> f64 {
        let mut x = gpu.upload(&[T::nearest(1.0)], [1]).unwrap();
        scaling::shift::launch::<T, NEGATE, WIDTH>(gpu, T::nearest(2.0), &mut x).unwrap();
        x.values().unwrap()[0]
    }
    let gpu = Device::simulator(Target::Gfx950);
    assert_eq!(scaling::OFFSET, 6);
    assert_eq!([shifted::<f16, false, 64>(&gpu), shifted::<i32, true, 128>(&gpu)], [78.0, 138.0]);
    let options = &scaling::shift::kernel::<i32, true, 128>().source().options;
    assert!(options.tile.values().eq(&[128]));
}

#[test]
fn an_instance_is_built_for_the_targets_that_have_its_types() {
    assert!(
        scaling::largest::ASM.contains("gfx942") && scaling::largest::ASM_GFX950.contains("gfx950")
    );
    let gpu = Device::simulator(Target::Gfx950);
    let (mut own, mut other) =
        (gpu.zeros::<f8e4m3>([3]).unwrap(), gpu.zeros::<f8e4m3fnuz>([3]).unwrap());
    scaling::largest::launch(&gpu, &mut own).unwrap();
    assert_eq!(own.values().unwrap(), [448.0; 3]);
    let refusal = scaling::largest::launch(&gpu, &mut other).unwrap_err().to_string();
    assert!(refusal.contains("compiled for gfx942"), "{refusal}");
}
