//! Row-wise kernels, which the `defaults` benchmark compiles at run time.

#[gemm_kernel(target = gfx942)]
fn rms_norm<M, N>(x: &Tensor<bf16, (M, N)>, gain: &Tensor<bf16, (N,)>, y: &mut Tensor<bf16, (M, N)>) {
    let mut squares = zeros::<f32, (M,)>();
    for n in N::tiles() {
        let x = x.load(n).cast::<f32>();
        squares += (x * x).sum_over::<N>();
    }
    let factor = (squares / N::extent().cast::<f32>() + 1e-5).rsqrt();
    for n in N::tiles() {
        y.store(n, (x.load(n).cast::<f32>() * factor * gain.load(n).cast::<f32>()).cast::<bf16>());
    }
}

#[gemm_kernel(target = gfx942)]
fn silu_mul<M, N>(g: &Tensor<bf16, (M, N)>, u: &Tensor<bf16, (M, N)>, y: &mut Tensor<bf16, (M, N)>) {
    y.store((g.load().cast::<f32>().silu() * u.load().cast::<f32>()).cast::<bf16>());
}

#[gemm_kernel(target = gfx942)]
fn argmax<M, N>(x: &Tensor<f32, (M, N)>, y: &mut Tensor<i32, (M,)>) {
    let mut best = full::<f32, (M,)>(f32::NEG_INFINITY);
    let mut at = zeros::<i32, (M,)>();
    for n in N::tiles() {
        let x = x.load(n);
        let top = x.max_over::<N>();
        at = select(top > best, select(x == top, index::<N>(), i32::MAX).min_over::<N>(), at);
        best = best.max(top);
    }
    y.store(at);
}

#[gemm_kernel(target = gfx942)]
fn column_sums<M, N>(x: &Tensor<bf16, (M, N)>, y: &mut Tensor<f32, (N,)>) {
    let mut sums = zeros::<f32, (N,)>();
    for m in M::tiles() {
        sums += x.load(m).cast::<f32>().sum_over::<M>();
    }
    y.store(sums);
}
