use kernel_dsl::prelude::*;

#[gemm_kernel(target = gfx942)]
struct Kernel;

fn main() {
    let _ = Kernel;
}
