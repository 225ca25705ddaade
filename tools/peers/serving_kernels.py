"""The Triton peers for serving and training, in the manner of vLLM's and AITER's."""

# mypy: disallow-untyped-decorators=False

import triton
import triton.language as tl
from triton.language import constexpr, tensor
from triton.language.extra import libdevice

from triton_kernels import LOG2_E, fold, tile_origin


@triton.jit
def paged_attention(q: tensor, k: tensor, v: tensor, table: tensor, lengths: tensor, o: tensor,
                    log_totals: tensor, M: tensor, N: tensor, scale: tensor, BM: constexpr,
                    BN: constexpr, D: constexpr, E: constexpr, H: constexpr, G: constexpr,
                    PAGE: constexpr, SPLITS: constexpr, CAUSAL: constexpr) -> None:  # fmt: skip
    """The newest M tokens of each sequence attend to its pages. A row is a token and one of the G
    query heads of a key head. With no `v`, the values are the first E of each key."""
    tiles = tl.cdiv(M * G, BM)
    sequence, head, split = tl.program_id(0) // H, tl.program_id(0) % H, tl.program_id(2)
    tile = tiles - 1 - tl.program_id(1)  # the longest first
    r, e, n = tile * BM + tl.arange(0, BM), tl.arange(0, E), tl.arange(0, BN)
    rows = ((sequence * M + r // G % M) * H + head) * G + r % G
    queries = tl.load(q + rows[:, None] * D + e[None, :])
    if D > E:
        rest = E + tl.arange(0, D - E)
        rotary = tl.load(q + rows[:, None] * D + rest[None, :])
    length = tl.load(lengths + sequence)
    last = length - M + r // G if CAUSAL else length - 1 + 0 * r
    share = tl.cdiv(length, SPLITS * BN) * BN
    end = tl.minimum(tl.max(last, 0) + 1, (split + 1) * share)
    table += sequence * (N // PAGE)
    zero = tl.zeros((BM,), tl.float32)
    state = (zero - float("inf"), zero, tl.zeros((BM, E), tl.float32))
    for first in range(split * share, end, BN):
        at = ((tl.load(table + (first + n) // PAGE) * PAGE + n % PAGE) * H + head) * D
        keys = tl.load(k + at[:, None] + e[None, :])
        scores = tl.dot(queries, keys.T)
        if D > E:
            scores = tl.dot(rotary, tl.load(k + at[None, :] + rest[:, None]), scores)
        scores = tl.where(first + n[None, :] <= last[:, None], scores, float("-inf"))
        values = keys if v is None else tl.load(v + at[:, None] + e[None, :])
        state = fold(state, scores, values, scale * LOG2_E)
    top, total, acc = state
    rows, inside = rows * SPLITS + split, r < M * G
    result = (acc * (1 / total)[:, None]).to(o.dtype.element_ty)
    tl.store(o + rows[:, None] * E + e[None, :], result, inside[:, None])
    if SPLITS > 1:
        tl.store(log_totals + rows, top + tl.log2(total), inside)


@triton.jit
def merge_splits(parts: tensor, log_totals: tensor, o: tensor, SPLITS: constexpr,
                 E: constexpr) -> None:  # fmt: skip
    """The second launch of a split attention: one row, from the weighted mean of its parts."""
    splits, e = tl.program_id(0) * SPLITS + tl.arange(0, SPLITS), tl.arange(0, E)
    logs = tl.load(log_totals + splits)
    weights = tl.exp2(logs - tl.max(logs, 0))
    mean = tl.sum(tl.load(parts + splits[:, None] * E + e[None, :]) * weights[:, None], 0)
    tl.store(o + tl.program_id(0) * E + e, (mean / tl.sum(weights, 0)).to(o.dtype.element_ty))


@triton.jit
def attention_backward(q: tensor, k: tensor, v: tensor, d_o: tensor, log_total: tensor,
                       delta: tensor, dq: tensor, dk: tensor, dv: tensor, M: tensor, N: tensor,
                       scale: tensor, BM: constexpr, BN: constexpr,
                       D: constexpr) -> None:  # fmt: skip
    """Five products. A workgroup owns BN keys, and adds its share of `dq` with atomics."""
    tl.assume(M > BM)
    head, d, m = tl.program_id(0), tl.arange(0, D), tl.arange(0, BM)
    own = (head * N + tl.program_id(1) * BN + tl.arange(0, BN))[:, None] * D + d[None, :]
    keys, values = tl.load(k + own), tl.load(v + own)
    for_k, for_v = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    at = m[:, None] * D + d[None, :]
    for row in range(head * M, head * M + M, BM):
        queries, d_out = tl.load(q + row * D + at), tl.load(d_o + row * D + at)
        logs = tl.load(log_total + row + m) * LOG2_E
        weights = tl.exp2(tl.dot(keys, queries.T) * (scale * LOG2_E) - logs[None, :])
        for_v = tl.dot(weights.to(keys.dtype), d_out, for_v)
        d_weights = tl.dot(values, d_out.T) - tl.load(delta + row + m)[None, :]
        d_scores = (weights * d_weights).to(keys.dtype)
        for_k = tl.dot(d_scores, queries, for_k)
        tl.atomic_add(dq + row * D + at, tl.dot(d_scores.T, keys) * scale, sem="relaxed")
    tl.store(dk + own, (for_k * scale).to(keys.dtype))
    tl.store(dv + own, for_v.to(keys.dtype))


@triton.jit
def expert_layer(a: tensor, b: tensor, up: tensor, routing: tensor, slots: tensor, experts: tensor,
                 d: tensor, M: tensor, N: tensor, K: tensor, BM: constexpr, BN: constexpr,
                 BK: constexpr, DIES: constexpr, SLOTS: constexpr, TOP_K: constexpr,
                 MANY_TRIPS: constexpr) -> None:  # fmt: skip
    """With `up`, SwiGLU of each slot's token. With `routing`, each slot is added to its token."""
    tl.assume(K > (3 * BK if MANY_TRIPS else 0))
    row, column = tile_origin(M * TOP_K, N, BM, BN, DIES)
    expert = tl.load(experts + row // SLOTS)
    if expert < 0:
        return
    slot, n, k = (
        tl.load(slots + row + tl.arange(0, BM)),
        column + tl.arange(0, BN),
        tl.arange(0, BK),
    )
    used = (slot < M * TOP_K)[:, None]
    a_at = (slot if up is None else slot // TOP_K)[:, None] * K + k[None, :]
    b_at = (expert * N + n)[None, :] * K + k[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    acc_up = acc
    for first in range(0, K, BK):
        x = tl.load(a + first + a_at, used, 0.0)
        acc = tl.dot(x, tl.load(b + first + b_at), acc)
        if up is not None:
            acc_up = tl.dot(x, tl.load(up + first + b_at), acc_up)
    if up is None:
        acc *= tl.load(routing + slot[:, None], used, 0.0)
        tl.atomic_add(d + (slot // TOP_K)[:, None] * N + n[None, :], acc, used, sem="relaxed")
    else:
        acc = libdevice.fast_dividef(acc, 1 + tl.exp2(acc * -LOG2_E)) * acc_up
        tl.store(d + slot[:, None] * N + n[None, :], acc.to(d.dtype.element_ty), used)


@triton.jit
def rms_norm(x: tensor, gain: tensor, y: tensor, N: constexpr, BM: constexpr) -> None:
    """BM whole rows, which stay in registers."""
    n = tl.arange(0, N)[None, :]
    at = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * N + n
    rows = tl.load(x + at).to(tl.float32)
    factor = tl.rsqrt(tl.sum(rows * rows, 1) / N + 1e-5)[:, None]
    tl.store(y + at, (rows * factor * tl.load(gain + n).to(tl.float32)).to(y.dtype.element_ty))


@triton.jit
def append(x: tensor, slots: tensor, y: tensor, N: constexpr, BM: constexpr) -> None:
    """Each row goes to its slot, unless that is negative."""
    m, n = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None], tl.arange(0, N)[None, :]
    slot = tl.load(slots + m)
    tl.store(y + slot * N + n, tl.load(x + m * N + n), slot >= 0)


@triton.jit
def quantise(x: tensor, y: tensor, scales: tensor, N: constexpr, BM: constexpr) -> None:
    """MXFP4 of BM rows. The scale rounds up, so nothing is clipped."""
    BLOCKS: constexpr = BM * N // 32
    block = tl.program_id(0) * BLOCKS + tl.arange(0, BLOCKS)
    values = tl.load(x + block[:, None] * 32 + tl.arange(0, 32)[None, :]).to(tl.float32)
    exponent = ((tl.max(tl.abs(values), 1) / 6).to(tl.int32, bitcast=True) + 0x7FFFFF) >> 23
    size = tl.abs(values) * ((254 - exponent) << 23).to(tl.float32, bitcast=True)[:, None]
    bits = size.to(tl.int32, bitcast=True)
    normal = ((bits + 0x1FFFFF + (bits >> 22 & 1)) >> 22) - 252
    subnormal = (size + 2.0**22).to(tl.int32, bitcast=True) & 7
    codes = tl.where(size < 1, subnormal, normal) | values.to(tl.int32, bitcast=True) >> 28 & 8
    even, odd = tl.split(codes.reshape(BLOCKS, 16, 2))
    tl.store(y + block[:, None] * 16 + tl.arange(0, 16)[None, :], (even | odd << 4).to(tl.uint8))
    tl.store(scales + block, exponent.to(tl.uint8))
