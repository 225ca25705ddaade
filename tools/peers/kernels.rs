//! Our side of the comparison, where the examples have no kernel for a problem.

use kernel_dsl::prelude::*;

/// `b` is contiguous along N.
#[gemm_kernel(target = [gfx942, gfx950])]
pub fn mk_kn<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (K, N)>,
    d: &mut Tensor<bf16, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc.cast::<bf16>());
}

/// `a` is contiguous along M.
#[gemm_kernel(target = [gfx942, gfx950])]
pub fn km_nk<M, N, K>(
    a: &Tensor<bf16, (K, M)>,
    b: &Tensor<bf16, (N, K)>,
    d: &mut Tensor<bf16, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc.cast::<bf16>());
}

/// Neither operand is contiguous along K.
#[gemm_kernel(target = [gfx942, gfx950])]
pub fn km_kn<M, N, K>(
    a: &Tensor<bf16, (K, M)>,
    b: &Tensor<bf16, (K, N)>,
    d: &mut Tensor<bf16, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc.cast::<bf16>());
}

/// Many independent products.
#[gemm_kernel(target = [gfx942, gfx950])]
pub fn batch<B, M, N, K>(
    a: &Tensor<bf16, (B, M, K)>,
    b: &Tensor<bf16, (B, N, K)>,
    d: &mut Tensor<bf16, (B, M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc.cast::<bf16>());
}

/// gfx942's flavour of fp8.
#[gemm_kernel(target = gfx942)]
pub fn fp8_gfx942<M, N, K>(
    a: &Tensor<f8e4m3fnuz, (M, K)>,
    b: &Tensor<f8e4m3fnuz, (N, K)>,
    d: &mut Tensor<bf16, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc.cast::<bf16>());
}

/// gfx950's flavour of fp8.
#[gemm_kernel(target = gfx950)]
pub fn fp8_gfx950<M, N, K>(
    a: &Tensor<f8e4m3, (M, K)>,
    b: &Tensor<f8e4m3, (N, K)>,
    d: &mut Tensor<bf16, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc.cast::<bf16>());
}

/// Signed bytes.
#[gemm_kernel(target = [gfx942, gfx950])]
pub fn bytes<M, N, K>(
    a: &Tensor<i8, (M, K)>,
    b: &Tensor<i8, (N, K)>,
    d: &mut Tensor<i32, (M, N)>,
) {
    let mut acc = zeros::<i32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc);
}
