"""Turns a Triton configuration and a problem into launches."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import triton

import serving_kernels
import triton_kernels as kernels
from problems import EXPERTS, TOP_K, Problem, Size

# Capture dtype -> (bytes, Triton type, a GEMM's output dtype).
DTYPES = {
    "f32": (4, "fp32", "f32"),
    "f16": (2, "fp16", "f16"),
    "bf16": (2, "bf16", "bf16"),
    "f8e4m3": (1, "fp8e4nv", "bf16"),
    "f8e4m3fnuz": (1, "fp8e4b8", "bf16"),
    "i8": (1, "i8", "i32"),
    "u8": (1, "u8", "i32"),
    "i32": (4, "i32", "i32"),
}
# An MX format -> its capture dtype, and the elements in one.
MX_STORAGE = {"bf16": ("bf16", 1), "e4m3": ("f8e4m3", 1), "e2m1": ("u8", 2)}
ILP, NO_AGPRS = "amdgpu-sched-strategy=iterative-ilp", "amdgpu-agpr-alloc=0"


@dataclass(frozen=True)
class Config:
    """What a Triton user tunes. Ping-pong and asynchronous copies are on wherever they apply."""

    tile: Size  # M, N, K; for attention: queries, keys, head size
    num_warps: int = 4
    num_stages: int = 2
    waves_per_eu: int = 2
    matrix_instr_nonkdim: int = 16
    kpack: int = 1
    llvm_fn_attrs: str = ""
    split_k: int = 1
    heads_first: bool = False

    @property
    def name(self) -> str:
        attributes = {"": "", ILP: "-ilp", NO_AGPRS: "-noagpr"}[self.llvm_fn_attrs]
        return (
            f"{'x'.join(map(str, self.tile))}-w{self.num_warps}-s{self.num_stages}"
            f"-o{self.waves_per_eu}-mfma{self.matrix_instr_nonkdim}-kpack{self.kpack}{attributes}"
            + f"-split{self.split_k}"
            * (self.split_k > 1)
        )


@dataclass(frozen=True)
class Launch:
    kernel: Any
    config: Config
    grid: Size
    buffers: dict[str, tuple[str, int]]  # name -> (dtype, elements)
    scalars: dict[str, int | float]
    constants: dict[str, Any]  # any parameter that is given nowhere is None
    tables: dict[str, np.ndarray] = field(default_factory=dict)  # i32 buffers, with their contents


def launches(target: str, problem: Problem, config: Config) -> list[Launch]:
    """The launches that solve a problem. Kernels are specialised on whether tiles are whole."""
    if problem.kind in ("attn", "causal"):
        return [attention(problem, config)]
    if problem.kind == "backward":
        return [backward(problem, config)]
    if problem.kind in ("paged", "latent"):
        return paged(problem, config)
    if problem.kind in ("mx", "block-scaled", "int4"):
        return quantised(target, problem, config)
    if problem.kind.startswith("experts"):
        return [experts(target, problem, config)]
    return dense(target, problem, config) if problem.size[2] else [row_wise(problem, config)]


def dense(target: str, problem: Problem, config: Config) -> list[Launch]:
    (m, n, k), (bm, bn, bk), split = problem.size, config.tile, config.split_k
    dtype, batch = problem.dtype_on(target), problem.batch
    (a_contiguous, b_contiguous), out = problem.k_contiguous, DTYPES[dtype][2]
    if split > 1 and (k % (split * bk) or problem.kind != "gemm" or problem.layout != "mk,nk"):
        raise ValueError("a split K needs a plain product of k-contiguous, whole slices")
    buffers = {"a": (dtype, batch * m * k), "b": (dtype, batch * n * k)}
    scalars: dict[str, int | float] = {"M": m, "N": n, "K": k // split, "ldd": n}
    scalars |= {"lda": k if a_contiguous else m, "ldb": k if b_contiguous else n}
    constants: dict[str, Any] = {"BM": bm, "BN": bn, "BK": bk, "MANY_TRIPS": k // split // bk > 3}
    constants["DIES"] = dies(target)
    grid = (triton.cdiv(m, bm) * triton.cdiv(n, bn), batch * split, 1)
    if problem.kind == "tdm":
        if k % 8 or n % 8:
            raise ValueError("tensor descriptors need rows that are multiples of 16 bytes")
        buffers["d"] = (out, m * n)
        return [Launch(kernels.gemm_tdm, config, grid, buffers, scalars, constants)]

    if problem.kind == "swiglu":
        buffers["up"] = buffers["b"]
    if problem.kind in ("gelu", "swiglu"):
        buffers["bias"] = ("f32", n)
    if batch > 1:
        scalars |= {"a_batch": m * k, "b_batch": n * k}
    elif split > 1:
        scalars |= {"a_batch": k // split, "b_batch": k // split}
    constants |= {
        "A_K_CONTIGUOUS": a_contiguous,
        "B_K_CONTIGUOUS": b_contiguous,
        "PRECISION": problem.kind if problem.kind in ("tf32", "bf16x3") else "ieee",
        "EDGE_MN": bool(m % bm or n % bn),
        "EDGE_K": bool(k % bk),
    }
    buffers["d"] = (out, batch * m * n)
    return with_sum(Launch(kernels.gemm, config, grid, buffers, scalars, constants))


def with_sum(product: Launch) -> list[Launch]:
    """A split product writes f32 slices, and a second launch adds them into `d`."""
    split, result = product.config.split_k, product.buffers["d"]
    if split == 1:
        return [product]
    size, slices = result[1], ("f32", split * result[1])
    block = max(64, min(4096 // split, triton.next_power_of_2(size // 256)))
    total = Launch(
        kernels.add_slices,
        Config((1, block, 1), waves_per_eu=0),
        (size // block, 1, 1),
        {"slices": slices, "d": result},
        {},
        {"COUNT": split, "SIZE": size, "BLOCK": block},
    )
    return [replace(product, buffers=product.buffers | {"d": slices}), total]


def dies(target: str) -> int:
    return 8 if target in ("gfx942", "gfx950", "gfx1250") else 1


def quantised(target: str, problem: Problem, config: Config) -> list[Launch]:
    (m, n, k), (bm, bn, bk), split = problem.size, config.tile, config.split_k
    if n % bn or k % (split * bk):
        raise ValueError("a quantised product needs whole tiles along N and K")
    constants: dict[str, Any] = {"BM": bm, "BN": bn, "BK": bk, "DIES": dies(target)}
    constants |= {"SPLITS": split, "MANY_TRIPS": k > 3 * bk * split, "EDGE_M": bool(m % bm)}
    if problem.kind == "int4":
        kernel, buffers = kernels.gemm_int4, {"a": ("f16", m * k), "b": ("u8", n * k // 2)}
        buffers |= {"b_zeros": ("u8", n * k // 128), "b_scales": ("f16", n * k // 128)}
    elif problem.kind == "block-scaled":
        kernel, dtype = kernels.gemm_block_scaled, problem.dtype_on(target)
        buffers = {"a": (dtype, m * k), "a_scales": ("f32", m * k // 128)}
        buffers |= {"b": (dtype, n * k), "b_scales": ("f32", n * k // 128**2)}
    else:
        kernel, buffers = kernels.gemm_scaled, {}
        constants["B_K_CONTIGUOUS"] = problem.k_contiguous[1]
        for name, rows, form in zip("ab", (m, n), problem.dtype.split(".")):
            constants[name.upper()], (dtype, packed) = form, MX_STORAGE[form]
            buffers[name] = (dtype, rows * k // packed)
            if form != "bf16":
                buffers[f"{name}_scales"] = ("u8", rows * k // 32)
    buffers["d"] = ("f16" if problem.kind == "int4" else "bf16", m * n)
    grid = (triton.cdiv(m, bm) * (n // bn), split, 1)
    return with_sum(Launch(kernel, config, grid, buffers, {"M": m, "N": n, "K": k}, constants))


def attention(problem: Problem, config: Config) -> Launch:
    (m, n, d), (bm, bn, _), heads = problem.size, config.tile, problem.batch
    causal, e = problem.kind == "causal", problem.value_size
    if m % bm or n % bn or (causal and (m != n or bm % bn)):
        raise ValueError("attention needs whole tiles, and M = N if it is causal")
    constants = {"BM": bm, "BN": bn, "D": d, "E": e, "CAUSAL": causal, "MANY_TRIPS": n > 3 * bn}
    sizes = {"q": m * d, "k": n * d, "v": n * e, "o": m * e}
    return Launch(
        kernels.attention,
        config,
        (heads, m // bm, 1) if config.heads_first else (m // bm, heads, 1),
        {name: (problem.dtype, heads * size) for name, size in sizes.items()},
        {"M": m, "N": n, "scale": d**-0.5},
        constants | {"HEADS_FIRST": config.heads_first},
    )


def backward(problem: Problem, config: Config) -> Launch:
    (m, n, d), (bm, bn, _), heads = problem.size, config.tile, problem.batch
    queries, keys = ((problem.dtype, heads * rows * d) for rows in (m, n))
    rows = ("f32", heads * m)
    buffers = {"q": queries, "k": keys, "v": keys, "d_o": queries, "log_total": rows, "delta": rows}
    buffers |= {"dq": ("f32", queries[1]), "dk": keys, "dv": keys}
    scalars, constants = {"M": m, "N": n, "scale": d**-0.5}, {"BM": bm, "BN": bn, "D": d}
    grid = (heads, n // bn, 1)
    return Launch(serving_kernels.attention_backward, config, grid, buffers, scalars, constants)


def paged(problem: Problem, config: Config) -> list[Launch]:
    (m, n, d), (bm, bn, _), (h, g) = problem.size, config.tile, problem.heads
    dtype, e, split = problem.dtype, problem.value_size, config.split_k
    rows, cache = problem.batch * m * h * g, (dtype, problem.batch * n * h * d)
    buffers = {"q": (dtype, rows * d), "k": cache, "v": cache, "o": (dtype, rows * e)}
    if problem.kind == "latent":
        del buffers["v"]
    parts = {"o": ("f32", rows * split * e), "log_totals": ("f32", rows * split)}
    constants = {"BM": bm, "BN": bn, "D": d, "E": e, "H": h, "G": g, "PAGE": problem.page}
    first = Launch(
        serving_kernels.paged_attention,
        config,
        (problem.batch * h, triton.cdiv(m * g, bm), split),
        buffers | parts if split > 1 else buffers,
        {"M": m, "N": n, "scale": d**-0.5},
        constants | {"SPLITS": split, "CAUSAL": m > 1},
        problem.tables(),
    )
    merged = {"parts": parts["o"], "log_totals": parts["log_totals"], "o": buffers["o"]}
    kernel, plain = serving_kernels.merge_splits, Config((1, e, 1), waves_per_eu=0)
    merge = Launch(kernel, plain, (rows, 1, 1), merged, {}, {"SPLITS": split, "E": e})
    return [first, merge] if split > 1 else [first]


def experts(target: str, problem: Problem, config: Config) -> Launch:
    (m, n, k), (bm, bn, bk), dtype = problem.size, config.tile, problem.dtype
    weights = (dtype, EXPERTS * n * k)
    if problem.kind == "experts-up":
        buffers = {"a": (dtype, m * k), "b": weights, "up": weights, "d": (dtype, m * TOP_K * n)}
    else:
        buffers = {"a": (dtype, m * TOP_K * k), "b": weights, "routing": ("f32", m * TOP_K)}
        buffers["d"] = ("f32", m * n)
    constants = {"BM": bm, "BN": bn, "BK": bk, "DIES": dies(target), "MANY_TRIPS": k > 3 * bk}
    constants |= {"SLOTS": problem.slots, "TOP_K": TOP_K}
    kernel, grid = serving_kernels.expert_layer, (m * TOP_K // bm * (n // bn), 1, 1)
    scalars: dict[str, int | float] = {"M": m, "N": n, "K": k}
    return Launch(kernel, config, grid, buffers, scalars, constants, problem.tables())


def row_wise(problem: Problem, config: Config) -> Launch:
    (m, n, _), bm, dtype = problem.size, config.tile[0], problem.dtype
    kernel, others = {
        "rms-norm": (serving_kernels.rms_norm, {"gain": (dtype, n), "y": (dtype, m * n)}),
        "append": (serving_kernels.append, {"y": (dtype, 2 * m * n)}),
        "quantise": (
            serving_kernels.quantise,
            {"y": ("u8", m * n // 2), "scales": ("u8", m * n // 32)},
        ),
    }[problem.kind]
    buffers, constants = {"x": (dtype, m * n)} | others, {"N": n, "BM": bm}
    return Launch(kernel, config, (m // bm, 1, 1), buffers, {}, constants, problem.tables())
