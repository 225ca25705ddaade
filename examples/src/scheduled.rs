use kernel_dsl::prelude::*;

/// A GEMM whose author orders the steady loop, which has 64 MFMAs.
///
/// In the first sequence, each LDS write is followed by the load that refills its registers. The
/// second, which is independent of it, spreads 8 LDS reads. The compiler places everything else.
#[gemm_kernel(
    target = gfx942,
    tile(M = 128, N = 128, K = 64),
    waves(M = 2, N = 2),
    mma = (16, 16, 16),
    prefetch_global = 2,
    lds_buffers = 2,
    schedule = [
        repeat(8, [mfma(3), ds_write(1), mfma(2), vmem_read(1)]),
        sync(1, [repeat(8, [ds_read(1), mfma(3)])]),
    ]
)]
pub fn matmul_scheduled<M, N, K>(
    a: &Tensor<bf16, (M, K)>,
    b: &Tensor<bf16, (N, K)>,
    d: &mut Tensor<bf16, (M, N)>,
) {
    let mut acc = zeros::<f32, (M, N)>();
    for k in K::tiles() {
        acc += dot::<K>(a.load(k), b.load(k));
    }
    d.store(acc.cast::<bf16>());
}
