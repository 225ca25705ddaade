//! Plans the tile transfers of a bf16 matmul on an AIE array: host memory to a memory tile, on to a
//! core tile, and the f32 result back.
//!
//! `cargo run -p kernel-dsl-examples --example aie_matmul`

use kernel_dsl::dma::{Engine, Error, Pattern, legalise_with_loops};

/// The whole product.
const M: u64 = 512;
const N: u64 = 512;
const K: u64 = 2048;
/// What one core multiplies at a time.
const TILE: [u64; 3] = [32, 32, 64];
/// What one of its instructions multiplies.
const BLOCK: [u64; 3] = [4, 4, 8];

/// Row-major data, visited as `[rows / r][r][columns / c][c]` and stored block by block, with the
/// blocks of a column together. That is the order in which the core's vector unit reads them.
fn blocked(rows: u64, columns: u64, r: u64, c: u64) -> Result<Pattern, Error> {
    Pattern::new(&[rows / r, r, columns / c, c], &[r * c, c, rows * c, 1])
}

fn main() -> Result<(), Error> {
    let ([m, n, k], [block_m, block_n, block_k]) = (TILE, BLOCK);
    let (shim, memory, core) = (Engine::AIE_SHIM, Engine::AIE_MEMORY, Engine::AIE_CORE);
    let transfers = [
        // One row of A's tiles, sent again for each tile of the result's row.
        ("read A", shim, 2, Pattern::new(&[N / n, K / k, m, k], &[0, k, K, 1])?),
        ("read B", shim, 2, Pattern::new(&[N / n, K / k, k, n], &[n, k * N, N, 1])?),
        ("stage A", memory, 2, Pattern::new(&[K / k, m, k], &[m * k, k, 1])?),
        ("stage B", memory, 2, Pattern::new(&[K / k, k, n], &[k * n, n, 1])?),
        ("pack A", core, 2, blocked(m, k, block_m, block_k)?),
        ("pack B", core, 2, blocked(k, n, block_k, block_n)?),
        ("unpack D", core, 4, blocked(m, n, block_m, block_n)?),
        ("write D", shim, 4, Pattern::new(&[M / m, N / n, m, n], &[m * N, n, N, 1])?),
    ];
    println!("{M}x{N}x{K} in tiles of {m}x{n}x{k}");
    for (name, engine, element_bytes, wanted) in transfers {
        let transfer = legalise_with_loops(&wanted, element_bytes, &engine)?;
        assert!(transfer.addresses().eq(wanted.addresses()));
        println!("{name:9} on {:10} {wanted}\n{:20}-> {transfer}", engine.name, "");
    }
    Ok(())
}
