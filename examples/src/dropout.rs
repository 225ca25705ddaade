use kernel_dsl::prelude::*;

/// Dropout whose mask is a hash of the seed and the position, so that the backward pass can make
/// it again, and no tile size changes it.
#[kernels]
pub mod dropout {
    /// MurmurHash3's finaliser, in which every bit of the input changes about half of the output's.
    fn mix(mut bits: Tile<u32>) -> Tile<u32> {
        stir(&mut bits, 16, 0x85eb_ca6b);
        stir(&mut bits, 13, 0xc2b2_ae35);
        bits ^ (bits >> 16)
    }

    fn stir(bits: &mut Tile<u32>, shift: u32, factor: u32) {
        *bits = (*bits ^ (*bits >> shift)).wrapping_mul(factor);
    }

    /// A number from 0 up to 1 for each element.
    fn uniform<M, N>(seed: u32) -> Tile<f32> {
        let bits = mix(mix(seed ^ index::<M>().to_bits()) ^ index::<N>().to_bits());
        (bits >> 8).cast::<f32>() / (1 << 24) as f32
    }

    /// Zeroes each element with probability `rate`, and scales the rest up to keep the mean.
    #[gemm_kernel(target = [gfx942, gfx950])]
    pub fn in_place<M, N>(seed: u32, rate: f32, x: &mut Tensor<bf16, (M, N)>) {
        let kept = x.load().cast::<f32>() * (1.0 / (1.0 - rate));
        x.store(select(uniform::<M, N>(seed) < rate, 0.0, kept).cast::<bf16>());
    }
}
