"""The Triton peers, with the hints that Triton's AMD back end needs."""

# mypy: disallow-untyped-decorators=False

import triton
import triton.language as tl
from triton.language import constexpr, tensor
from triton.language.extra import libdevice

LOG2_E = constexpr(1.4426950408889634)  # so that exp2 can stand in for exp


@triton.jit
def tile_origin(M: tensor, N: tensor, BM: constexpr, BN: constexpr,
                DIES: constexpr) -> tuple[tensor, ...]:  # fmt: skip
    """This workgroup's first row and column, in an order that is kind to each die's L2 cache."""
    down, across = tl.cdiv(M, BM), tl.cdiv(N, BN)
    # Workgroups are dealt to the dies in turn. Renumber them so that each die gets one run.
    die, turn, tiles = tl.program_id(0) % DIES, tl.program_id(0) // DIES, down * across
    tile = die * (tiles // DIES) + tl.minimum(die, tiles % DIES) + turn
    # Walk bands that are four tiles high, column by column.
    top, step = tile // (4 * across) * 4, tile % (4 * across)
    height = tl.minimum(down - top, 4)
    row, column = top + step % height, step // height
    tl.assume(row >= 0)
    tl.assume(column >= 0)
    return row * BM, column * BN


@triton.jit
def gemm(a: tensor, b: tensor, up: tensor, bias: tensor, d: tensor, M: tensor, N: tensor, K: tensor,
         lda: tensor, ldb: tensor, ldd: tensor, a_batch: tensor, b_batch: tensor, BM: constexpr,
         BN: constexpr, BK: constexpr, DIES: constexpr, A_K_CONTIGUOUS: constexpr,
         B_K_CONTIGUOUS: constexpr, PRECISION: constexpr, EDGE_MN: constexpr, EDGE_K: constexpr,
         MANY_TRIPS: constexpr) -> None:  # fmt: skip
    """d = a @ b; gelu(a @ b + bias) if there is a bias; silu(a @ b) * (a @ up + bias) with both.

    With batch strides, the grid's second axis picks a product of a batch, or a slice of a split K.
    """
    tl.assume(lda > 0)
    tl.assume(ldb > 0)
    tl.assume(ldd > 0)
    if a_batch is not None:
        tl.assume(a_batch > 0)
        tl.assume(b_batch > 0)
        a += tl.program_id(1) * a_batch
        b += tl.program_id(1) * b_batch
        d += tl.program_id(1) * M * ldd
    row, column = tile_origin(M, N, BM, BN, DIES)
    m, n, k = row + tl.arange(0, BM), column + tl.arange(0, BN), tl.arange(0, BK)
    # Rows and columns past the edge wrap around, which keeps their masks out of the loop.
    m_in, n_in = (m % M, n % N) if EDGE_MN else (m, n)
    a_k, a_m = (1, lda) if A_K_CONTIGUOUS else (lda, 1)
    b_k, b_n = (1, ldb) if B_K_CONTIGUOUS else (ldb, 1)
    # The offsets stay fixed and the bases move, so the loop's address arithmetic is all scalar.
    a_at = m_in[:, None] * a_m + k[None, :] * a_k
    b_at = k[:, None] * b_k + n_in[None, :] * b_n

    acc = tl.zeros((BM, BN), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    acc_up = acc
    trips = K // BK
    if MANY_TRIPS:  # lets the pipeliner drop the guards on its first and last stages
        tl.assume(trips > 3)
    for _ in range(trips):
        x = tl.load(a + a_at)
        acc = tl.dot(x, tl.load(b + b_at), acc, PRECISION, out_dtype=acc.dtype)
        if up is not None:
            acc_up = tl.dot(x, tl.load(up + b_at), acc_up, PRECISION)
            up += BK * b_k
        a += BK * a_k
        b += BK * b_k
    if EDGE_K:
        tl.static_assert(up is None)
        left = k < K % BK
        x, y = tl.load(a + a_at, left[None, :], 0.0), tl.load(b + b_at, left[:, None], 0.0)
        acc = tl.dot(x, y, acc, PRECISION, out_dtype=acc.dtype)

    if up is not None:
        silu = libdevice.fast_dividef(acc, 1 + tl.exp2(acc * -1.442695))
        acc = silu * (acc_up + tl.load(bias + n_in)[None, :])
    elif bias is not None:  # the tanh form of gelu, as one exponential and one reciprocal
        acc += tl.load(bias + n_in)[None, :]
        acc = libdevice.fast_dividef(acc, 1 + tl.exp2(acc * (-2.3022082 - 0.10294324 * acc * acc)))
    inside = (m[:, None] < M) & (n[None, :] < N) if EDGE_MN else None
    tl.store(d + (m[:, None] * ldd + n[None, :]), acc.to(d.dtype.element_ty), inside)


@triton.jit
def slice_origin(M: tensor, N: tensor, K: tensor, BM: constexpr, BN: constexpr, BK: constexpr,
                 DIES: constexpr, SPLITS: constexpr, MANY_TRIPS: constexpr,
                 EDGE_M: constexpr) -> tuple[tensor, ...]:  # fmt: skip
    """For the quantised products: the rows to read, the first column, and this split's first trip."""
    tl.assume(K > (3 * BK * SPLITS if MANY_TRIPS else 0))
    row, column = tile_origin(M, N, BM, BN, DIES)
    m = row + tl.arange(0, BM)
    first = tl.program_id(1) * (K // BK // SPLITS) if SPLITS > 1 else 0
    return m, m % M if EDGE_M else m, column, first


@triton.jit
def store_slice(d: tensor, acc: tensor, m: tensor, n: tensor, M: tensor, N: tensor,
                EDGE_M: constexpr) -> None:  # fmt: skip
    at = (tl.program_id(1) * M + m[:, None]) * N + n[None, :]
    tl.store(d + at, acc.to(d.dtype.element_ty), m[:, None] < M if EDGE_M else None)


@triton.jit
def gemm_scaled(a: tensor, a_scales: tensor, b: tensor, b_scales: tensor, d: tensor, M: tensor,
                N: tensor, K: tensor, BM: constexpr, BN: constexpr, BK: constexpr, DIES: constexpr,
                A: constexpr, B: constexpr, B_K_CONTIGUOUS: constexpr, SPLITS: constexpr,
                MANY_TRIPS: constexpr, EDGE_M: constexpr) -> None:  # fmt: skip
    """d = a @ b in MX formats, with an E8M0 scale for each 32 along K. A bf16 `a` has none."""
    A_PACK: constexpr = 2 if A == "e2m1" else 1
    B_PACK: constexpr = 2 if B == "e2m1" else 1
    rows, m, column, first = slice_origin(M, N, K, BM, BN, BK, DIES, SPLITS, MANY_TRIPS, EDGE_M)
    n, block = column + tl.arange(0, BN), first * (BK // 32) + tl.arange(0, BK // 32)[None, :]
    a_row, b_row = tl.multiple_of(K // A_PACK, 16), tl.multiple_of(K // B_PACK, 16)
    a_at = m[:, None] * a_row + tl.arange(0, BK // A_PACK)[None, :]
    if B_K_CONTIGUOUS:
        b_at, b_step = n[None, :] * b_row + tl.arange(0, BK // B_PACK)[:, None], BK // B_PACK
    else:
        b_row = tl.multiple_of(N // B_PACK, 16)
        across = column // B_PACK + tl.arange(0, BN // B_PACK)
        b_at, b_step = tl.arange(0, BK)[:, None] * b_row + across[None, :], BK * b_row
    blocks = tl.multiple_of(K // 32, BK // 32)
    a_scale_at, b_scale_at = m[:, None] * blocks + block, n[:, None] * blocks + block
    acc = tl.zeros((BM, BN), tl.float32)
    a += first * (BK // A_PACK)
    b += first * b_step
    for _ in range(K // BK // SPLITS):
        a_scale = None
        if a_scales is not None:
            a_scale = tl.load(a_scales + a_scale_at)
            a_scales += BK // 32
        acc = tl.dot_scaled(tl.load(a + a_at), a_scale, A, tl.load(b + b_at),
                            tl.load(b_scales + b_scale_at), B, acc, fast_math=True,
                            rhs_k_pack=B_K_CONTIGUOUS)  # fmt: skip
        a += BK // A_PACK
        b += b_step
        b_scales += BK // 32
    store_slice(d, acc, rows, n, M, N, EDGE_M)


@triton.jit
def gemm_block_scaled(a: tensor, a_scales: tensor, b: tensor, b_scales: tensor, d: tensor,
                      M: tensor, N: tensor, K: tensor, BM: constexpr, BN: constexpr, BK: constexpr,
                      DIES: constexpr, SPLITS: constexpr, MANY_TRIPS: constexpr,
                      EDGE_M: constexpr) -> None:  # fmt: skip
    """DeepSeek's fp8 product: an f32 scale for each 1x128 of `a` and each 128x128 of `b`."""
    tl.static_assert(BK == 128)
    rows, m, column, first = slice_origin(M, N, K, BM, BN, BK, DIES, SPLITS, MANY_TRIPS, EDGE_M)
    n, k = column + tl.arange(0, BN), first * BK + tl.arange(0, BK)
    a_at, b_at, trips = m[:, None] * K + k[None, :], n[None, :] * K + k[:, None], K // BK
    acc = tl.zeros((BM, BN), tl.float32)
    for trip in range(first, first + trips // SPLITS):
        scale = tl.load(a_scales + trip + m * trips)[:, None]
        if BN <= 128:
            scale *= tl.load(b_scales + trip + column // 128 * trips)
        else:
            scale *= tl.load(b_scales + trip + n // 128 * trips)[None, :]
        acc += tl.dot(tl.load(a + a_at), tl.load(b + b_at)) * scale
        a += BK
        b += BK
    store_slice(d, acc, rows, n, M, N, EDGE_M)


@triton.jit
def gemm_int4(a: tensor, b: tensor, b_zeros: tensor, b_scales: tensor, d: tensor, M: tensor,
              N: tensor, K: tensor, BM: constexpr, BN: constexpr, BK: constexpr, DIES: constexpr,
              SPLITS: constexpr, MANY_TRIPS: constexpr, EDGE_M: constexpr) -> None:  # fmt: skip
    """`b` has 4 bits, with a zero point and a scale for each 128 along K."""
    tl.static_assert(BK <= 128)
    rows, m, column, first = slice_origin(M, N, K, BM, BN, BK, DIES, SPLITS, MANY_TRIPS, EDGE_M)
    n = column + tl.arange(0, BN)
    a_at = m[:, None] * K + tl.arange(0, BK)[None, :]
    b_at = n[:, None] * tl.multiple_of(K // 2, 16) + tl.arange(0, BK // 2)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for trip in range(first, first + K // BK // SPLITS):
        pairs, group = tl.load(b + trip * (BK // 2) + b_at), n[:, None] * (K // 128)
        zero = tl.load(b_zeros + trip * BK // 128 + group).to(tl.float16)
        weights = tl.interleave(pairs & 15, pairs >> 4).to(tl.float16) - zero
        weights *= tl.load(b_scales + trip * BK // 128 + group)
        acc = tl.dot(tl.load(a + trip * BK + a_at), weights.T, acc)
    store_slice(d, acc, rows, n, M, N, EDGE_M)


@triton.jit
def add_slices(slices: tensor, d: tensor, COUNT: constexpr, SIZE: constexpr,
               BLOCK: constexpr) -> None:  # fmt: skip
    """The second launch of a split K: d = the sum of COUNT slices, a power of two."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    parts = tl.load(slices + tl.arange(0, COUNT)[:, None] * SIZE + at[None, :])
    tl.store(d + at, tl.sum(parts, 0).to(d.dtype.element_ty))


@triton.jit
def gemm_tdm(a: tensor, b: tensor, d: tensor, M: tensor, N: tensor, K: tensor, lda: tensor,
             ldb: tensor, ldd: tensor, BM: constexpr, BN: constexpr, BK: constexpr, DIES: constexpr,
             MANY_TRIPS: constexpr) -> None:  # fmt: skip
    """d = a @ b through tensor descriptors, which handle the edges. Both are k-contiguous."""
    row, column = tile_origin(M, N, BM, BN, DIES)
    a_tiles = tl.make_tensor_descriptor(a, (M, K), (lda, 1), (BM, BK))
    b_tiles = tl.make_tensor_descriptor(b, (N, K), (ldb, 1), (BN, BK))
    d_tiles = tl.make_tensor_descriptor(d, (M, N), (ldd, 1), (BM, BN))
    acc = tl.zeros((BM, BN), tl.float32)
    trips = tl.cdiv(K, BK)
    if MANY_TRIPS:
        tl.assume(trips > 3)
    for trip in range(trips):
        acc = tl.dot(a_tiles.load((row, trip * BK)), b_tiles.load((column, trip * BK)).T, acc)
    d_tiles.store((row, column), acc.to(d.dtype.element_ty))


@triton.jit
def fold(state: tl.tuple, scores: tensor, values: tensor, scale: tensor) -> tuple[tensor, ...]:
    """Fold a tile of keys into each row's running maximum, sum of weights and output."""
    top, total, acc = state
    new_top = tl.maximum(top, tl.max(scores, 1) * scale)
    weights, decay = tl.exp2(scores * scale - new_top[:, None]), tl.exp2(top - new_top)
    total = total * decay + tl.sum(weights, 1)
    return new_top, total, tl.dot(weights.to(values.dtype), values, acc * decay[:, None])


@triton.jit
def attend(state: tl.tuple, queries: tensor, rotary: tensor, k: tensor, v: tensor, m: tensor,
           first: tensor, end: tensor, scale: tensor, BN: constexpr, D: constexpr, E: constexpr,
           MASK: constexpr) -> tl.tuple:  # fmt: skip
    """Fold in the keys first..end. `rotary` is the part of the queries past their first E."""
    n, e = tl.arange(0, BN), tl.arange(0, E)
    k_at, v_at = n[None, :] * D + e[:, None], n[:, None] * E + e[None, :]
    k += first * D
    v += first * E
    for key in range(first, end, BN):
        scores = tl.dot(queries, tl.load(k + k_at))
        if D > E:
            rest = n[None, :] * D + E + tl.arange(0, D - E)[:, None]
            scores = tl.dot(rotary, tl.load(k + rest), scores)
        if MASK:
            scores = tl.where(key + n[None, :] <= m[:, None], scores, float("-inf"))
        state = fold(state, scores, tl.load(v + v_at), scale)
        k += BN * D
        v += BN * E
    return state


@triton.jit
def attention(q: tensor, k: tensor, v: tensor, o: tensor, M: tensor, N: tensor, scale: tensor,
              BM: constexpr, BN: constexpr, D: constexpr, E: constexpr, CAUSAL: constexpr,
              HEADS_FIRST: constexpr, MANY_TRIPS: constexpr) -> None:  # fmt: skip
    """o = softmax(scale * q @ k.T) @ v for each head: M queries and N keys, in whole tiles."""
    tl.assume(M > 0)
    tl.assume(N > (3 * BN if MANY_TRIPS else 0))
    if HEADS_FIRST:  # keeps each head on one die, and starts the longest causal rows first
        row, head = M - BM - tl.program_id(1) * BM, tl.program_id(0)
        tl.assume(row >= 0)
    else:
        row, head = tl.program_id(0) * BM, tl.program_id(1)
    m = row + tl.arange(0, BM)
    rows, e = (head * M + m)[:, None], tl.arange(0, E)[None, :]
    queries = tl.load(q + (rows * D + e))
    rotary = tl.load(q + (rows * D + E + tl.arange(0, D - E)[None, :])) if D > E else queries
    k += head * N * D
    v += head * N * E
    scale *= LOG2_E
    zero = tl.zeros((BM,), tl.float32)
    state = (zero - float("inf"), zero, tl.zeros((BM, E), tl.float32))
    state = attend(state, queries, rotary, k, v, m, 0, row if CAUSAL else N, scale, BN, D, E, False)
    if CAUSAL:  # only the tiles on the diagonal pay for a mask
        state = attend(state, queries, rotary, k, v, m, row, row + BM, scale, BN, D, E, True)
    _, total, acc = state
    tl.store(o + (rows * E + e), (acc * (1 / total)[:, None]).to(o.dtype.element_ty))
