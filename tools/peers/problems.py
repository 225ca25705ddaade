"""The problems on which kernels are compared."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

Size = tuple[int, int, int]
CDNA, RDNA = ("gfx942", "gfx950"), ("gfx1100", "gfx1201")
# Experts, and how many of them each token takes.
EXPERTS, TOP_K = 8, 2


@dataclass(frozen=True)
class Problem:
    """`kind` is one of:

    products   gemm, gelu, swiglu, tf32, bf16x3, tdm, mx, block-scaled, int4, experts-up, experts-down
    attention  attn, causal, backward, paged, latent
    rows       rms-norm, append, quantise
    """

    name: str
    size: Size  # M, N, K; for attention: queries, keys, head size; for rows: M, N, 0
    dtype: str = "bf16"  # for mx: the formats of A and B, as in bf16.e2m1
    kind: str = "gemm"
    layout: str = "mk,nk"  # the dimensions of A and B, the contiguous one last
    batch: int = 1  # for attention without pages: heads
    heads: tuple[int, int] = (1, 1)  # with pages: key heads, and query heads to each
    targets: tuple[str, ...] = CDNA

    @property
    def k_contiguous(self) -> tuple[bool, bool]:
        return self.layout[1] == "k", self.layout[4] == "k"

    @property
    def value_size(self) -> int:
        """A head's largest power of two. The rest of it is rotary, and is no part of the values."""
        return 1 << self.size[2].bit_length() >> 1

    @property
    def page(self) -> int:
        return 1 if self.kind == "latent" else 16

    @property
    def slots(self) -> int:
        """The rows of a block, all of which go to one expert."""
        return min(256, self.size[0] * TOP_K // EXPERTS)

    def dtype_on(self, target: str) -> str:
        """Each chip has its own flavour of fp8."""
        if self.dtype == "fp8":
            return "f8e4m3fnuz" if target == "gfx942" else "f8e4m3"
        return self.dtype

    def tables(self) -> dict[str, np.ndarray]:
        """The integer tensors that steer every side's kernel: shuffled, and with no padding."""
        (m, n, _), shuffled = self.size, np.random.default_rng(0).permutation
        if self.kind in ("paged", "latent"):
            table = shuffled(self.batch * n // self.page).reshape(self.batch, -1)
            return {"table": table, "lengths": np.full(self.batch, n)}
        if self.kind.startswith("experts"):
            slots = shuffled(m * TOP_K).reshape(-1, self.slots)
            return {"slots": slots, "experts": np.arange(len(slots)) * EXPERTS // len(slots)}
        return {"slots": shuffled(2 * m)[:m]} if self.kind == "append" else {}


def projections(name: str, n: int, k: int, dtype: str, kind: str) -> Iterator[Problem]:
    return (Problem(f"{name}-{m}", (m, n, k), dtype, kind) for m in (1, 32, 256, 2048, 8192))


CUBE = (4096, 4096, 4096)
SQUARE = Problem("4096x4096x4096", CUBE)
THIN = Problem("16x8192x8192", (16, 8192, 8192))
ATTENTION = Problem("attention", (8192, 8192, 128), kind="attn", batch=32)
CAUSAL = replace(ATTENTION, name="causal", kind="causal")
SECTIONS = {
    "Dense products": [
        SQUARE,
        Problem("8192x8192x8192", (8192, 8192, 8192)),
        Problem("4096x4096x512", (4096, 4096, 512)),
        Problem("1x8192x8192", (1, 8192, 8192)),
        THIN,
        Problem("128x8192x8192", (128, 8192, 8192)),
        Problem("256x256x65536", (256, 256, 65536)),
        Problem("4097x4095x4099", (4097, 4095, 4099)),
        Problem("batch", (128, 128, 128), batch=1024),
        Problem("mk-kn", CUBE, layout="mk,kn"),
        Problem("km-nk", CUBE, layout="km,nk"),
        Problem("km-kn", CUBE, layout="km,kn"),
        Problem("fp8", CUBE, "fp8"),
        Problem("i8", CUBE, "i8"),
        Problem("bf16x3", CUBE, "f32", "bf16x3"),
        Problem("bias-gelu", CUBE, kind="gelu"),
        Problem("swiglu", CUBE, kind="swiglu"),
    ],
    "Projections of models": [
        *projections("llama-qkv", 6144, 4096, "bf16", "gemm"),
        *projections("llama-down", 4096, 14336, "bf16", "gemm"),
        *projections("deepseek-out", 7168, 16384, "fp8", "block-scaled"),
    ],
    "Attention": [
        ATTENTION,
        CAUSAL,
        *(replace(ATTENTION, name=f"head-{d}", size=(8192, 8192, d)) for d in (64, 192, 256)),
        replace(ATTENTION, name="backward", kind="backward"),
    ],
    "Quantised": [
        Problem("block-scaled", CUBE, "fp8", "block-scaled"),
        Problem("mxfp4", CUBE, "e2m1.e2m1", "mx", targets=("gfx950",)),
        Problem("mxfp4-weights-4096", CUBE, "bf16.e2m1", "mx"),
        Problem("mxfp4-weights-16", THIN.size, "bf16.e2m1", "mx"),
        Problem("int4-weights-4096", CUBE, "f16", "int4"),
        Problem("int4-weights-16", THIN.size, "f16", "int4"),
        Problem("quantise", (8192, 8192, 0), kind="quantise"),
    ],
    "Indexed": [
        Problem("paged-prefill", (8192, 8192, 128), kind="paged", heads=(8, 4)),
        Problem("paged-decode-64", (1, 4096, 128), kind="paged", batch=64, heads=(8, 4)),
        Problem("paged-decode-1", (1, 32768, 128), kind="paged", heads=(8, 4)),
        Problem("latent-128", (1, 4096, 576), kind="latent", batch=128, heads=(1, 128)),
        Problem("latent-16", (1, 4096, 576), kind="latent", batch=128, heads=(1, 16)),
        Problem("experts-up", (4096, 14336, 4096), kind="experts-up"),
        Problem("experts-down", (4096, 4096, 14336), kind="experts-down"),
        Problem("rms-norm", (8192, 8192, 0), kind="rms-norm"),
        Problem("append", (32768, 1024, 0), kind="append"),
    ],
    "RDNA": [replace(problem, targets=RDNA) for problem in (SQUARE, THIN, ATTENTION, CAUSAL)],
}
# Section, target and problem.
CASES = [
    (section, target, problem)
    for section, problems in SECTIONS.items()
    for problem in problems
    for target in problem.targets
]
