"""The problems on which kernels are compared."""

from __future__ import annotations

from dataclasses import dataclass

Size = tuple[int, int, int]


@dataclass(frozen=True)
class Problem:
    name: str
    size: Size  # M, N, K; for attention: queries, keys, head size
    dtype: str = "bf16"  # for mx: the formats of A and B, as in bf16.e2m1
    kind: str = "gemm"  # or gelu, swiglu, tf32, bf16x3, tdm, attn, causal, mx, block-scaled
    layout: str = "mk,nk"  # the dimensions of A and B, the contiguous one last
    batch: int = 1  # for attention: heads

    @property
    def k_contiguous(self) -> tuple[bool, bool]:
        return self.layout[1] == "k", self.layout[4] == "k"

    def dtype_on(self, target: str) -> str:
        """Each chip has its own flavour of fp8."""
        if self.dtype == "fp8":
            return "f8e4m3fnuz" if target == "gfx942" else "f8e4m3"
        return self.dtype


CUBE = (4096, 4096, 4096)
TARGETS = ("gfx942", "gfx950")
PROBLEMS = [
    Problem("4096x4096x4096", CUBE),
    Problem("8192x8192x8192", (8192, 8192, 8192)),
    Problem("4096x4096x512", (4096, 4096, 512)),
    *(Problem(f"{m}x8192x8192", (m, 8192, 8192)) for m in (1, 16, 128)),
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
    Problem("attention", (8192, 8192, 128), kind="attn", batch=32),
    Problem("causal", (8192, 8192, 128), kind="causal", batch=32),
]
