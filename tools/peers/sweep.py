"""The Triton configurations that are tried on each problem, compiled once and kept as captures.

They start from the tuned configurations in ROCm/aiter, and vary what a Triton user would: the tile,
warps, stages, occupancy, MFMA size, `kpack`, LLVM's scheduler, and a split K with a second launch.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from captures import compile_launch, write_capture
from launches import DTYPES, ILP, NO_AGPRS, Config, launches
from problems import RDNA, Problem, Size

# With fewer workgroups than these, a split is tried too. With more, a split is not.
FEW, MANY = 200, 1300


def large(target: str, problem: Problem) -> Iterator[Config]:
    """For products that fill the chip. `deep` elements make a 128-byte row."""
    deep = 128 // DTYPES[problem.dtype_on(target)][0]
    wide = 128 if problem.kind in ("swiglu", "experts-up") else 256  # they have two accumulators
    big, half = Config((256, wide, deep), 8), Config((256, wide // 2, deep), 8)
    mid = Config((128, wide // 2, deep))
    if target == "gfx942":
        yield from (big, replace(big, tile=(256, wide, deep // 2)))
        half, mid = replace(half, kpack=2), replace(mid, kpack=2)
        yield from (half, mid)
        yield replace(mid, tile=(256, wide // 2, deep // 2))
    else:
        big, half = replace(big, llvm_fn_attrs=NO_AGPRS), replace(half, llvm_fn_attrs=NO_AGPRS)
        yield from (big, replace(big, tile=(256, wide, deep // 2), num_stages=3))
        yield replace(half, num_stages=3)
        yield replace(mid, llvm_fn_attrs=ILP)
    for config in (big, mid):
        yield replace(config, matrix_instr_nonkdim=32)
    if problem.kind == "bf16x3":  # its three products need the registers of a lone wave
        yield Config((256, wide // 2, deep), 4, waves_per_eu=1, matrix_instr_nonkdim=32)
    if problem.size[2] % 16:  # narrow loads take a register for each element
        yield from (replace(mid, tile=(128, 128, 32)), replace(mid, num_warps=8))


def splits(problem: Problem, tile: Size) -> list[int]:
    """The splits of K that fill the chip about once and twice, with at least four trips in each."""
    (m, n, k), (bm, bn, bk) = problem.size, tile
    tiles, fitting = -(-m // bm) * -(-n // bn), [1 << log for log in range(8)]
    fitting = [split for split in fitting if k % (split * bk) == 0 and k >= 4 * split * bk]
    return [split for split in fitting if FEW <= tiles * split <= MANY][:2] or fitting[:1]


def skinny(target: str, problem: Problem) -> Iterator[Config]:
    """For products with too few large tiles to fill the chip."""
    m = problem.size[0]
    if m <= 32:
        across = ((16, 512), (32, 256), (64, 256), (64, 128), (128, 128))
        tiles = [(max(m, 16), bn, bk) for bn, bk in across]
    else:
        tiles = [(64, 64, 128), (64, 64, 256), (128, 64, 128), (128, 128, 64), (128, 128, 128)]
    if problem.kind in ("block-scaled", "int4"):
        tiles = list(dict.fromkeys((bm, bn, 128) for bm, bn, _ in tiles))
    if problem.kind == "mx":
        tiles = list(dict.fromkeys((bm, max(bn, 32), 2 * bk) for bm, bn, bk in tiles))
    for tile in tiles:
        for split in splits(problem, tile):
            config = Config(tile, 4, 2, 0, kpack=kpack(target), split_k=split)
            yield config
            if target == "gfx950":  # only its asynchronous copies gain from a third stage
                yield replace(config, num_stages=3)


def quantised(target: str, problem: Problem) -> Iterator[Config]:
    """For large products with scales."""
    depths = {"block-scaled": (128,), "int4": (64, 128), "mx": (128, 256)}[problem.kind]
    shapes = ((256, 256, 8), (256, 128, 8), (128, 256, 8), (128, 128, 4))
    for (bm, bn, warps), bk, size in product(shapes, depths, (16, 32)):
        if size == 16 or bk == depths[0]:
            yield Config((bm, bn, bk), warps, 2, 2, size, kpack(target))
    yield Config((128, 128, depths[0]), 4, 1, 2, 16, kpack(target))


def kpack(target: str) -> int:
    return 2 if target == "gfx942" else 1


def batched(target: str) -> Iterator[Config]:
    tiles = [
        (128, 128, 32),
        (128, 128, 64),
        (128, 128, 128),
        (128, 64, 64),
        (64, 64, 64),
        (64, 64, 128),
    ]
    for tile, stages in product(tiles, (1, 2)):
        yield Config(tile, 4, stages, 0, kpack=kpack(target))


def attention(target: str, head: int) -> Iterator[Config]:
    for (rows, warps), keys in product(((128, 4), (256, 8)), (32, 64)):
        config = Config((rows, keys, head), warps, matrix_instr_nonkdim=32, heads_first=True)
        if target == "gfx942":
            for stages, attributes in ((1, ILP), (2, ILP)):
                yield replace(config, num_stages=stages, kpack=2, llvm_fn_attrs=attributes)
        else:
            for stages, attributes in ((2, NO_AGPRS), (4, NO_AGPRS), (2, ILP)):
                yield replace(config, num_stages=stages, llvm_fn_attrs=attributes)


def decode(target: str, problem: Problem) -> Iterator[Config]:
    """For attention with one query a sequence, whose keys are split to fill the chip."""
    (_, n, d), (h, g) = problem.size, problem.heads
    shapes = {4: ((16, 2), (16, 4)), 16: ((16, 4), (16, 8)), 128: ((32, 4), (64, 8))}[g]
    depths = (64, 128) if d == 128 else (32, 64) if target == "gfx950" else (16, 32)
    for (rows, warps), keys, stages in product(shapes, depths, (1, 2)):
        groups = problem.batch * h * -(-g // rows)
        for split in [split for split in (1, 2, 4, 32, 64) if FEW <= groups * split <= MANY][:2]:
            assert n % (split * keys) == 0
            yield Config((rows, keys, d), warps, stages, 0, 16, kpack(target), split_k=split)


def backward(target: str) -> Iterator[Config]:
    shapes = ((16, 128, 4), (32, 128, 4), (64, 64, 4), (32, 256, 8), (64, 128, 8))
    for (rows, keys, warps), stages, size in product(shapes, (1, 2), (16, 32)):
        if size <= rows:
            yield Config((rows, keys, 128), warps, stages, 1, size, kpack(target))


def rdna(problem: Problem) -> Iterator[Config]:
    if problem.kind != "gemm":
        shapes = (((64, 32), 4), ((64, 64), 4), ((128, 32), 8), ((128, 64), 8), ((128, 32), 4))
        return (Config((*tile, 128), warps, 1, 0, heads_first=True) for tile, warps in shapes)
    tiles = [((128, 128, 32), 4), ((128, 128, 64), 8), ((128, 64, 64), 4), ((256, 128, 32), 8)]
    if problem.size[0] <= 16:
        tiles = [((16, 32, 256), 2), ((16, 64, 128), 4), ((16, 64, 256), 4), ((16, 128, 128), 4)]
    return (Config(tile, warps, stages, 0) for (tile, warps), stages in product(tiles, (1, 2)))


def configs(target: str, problem: Problem) -> Iterator[Config]:
    (m, n, k), kind = problem.size, problem.kind
    if target in RDNA:
        return rdna(problem)
    if k == 0:
        return (Config((rows, n, 0), warps, 1, 0) for rows, warps in product((1, 2, 4), (4, 8)))
    if kind in ("paged", "latent") and m == 1:
        return decode(target, problem)
    if kind in ("attn", "causal", "paged"):
        return attention(target, k)
    if kind == "backward":
        return backward(target)
    if problem.batch > 1:
        return batched(target)
    if m <= 256:
        return skinny(target, problem)
    return (quantised if kind in ("mx", "block-scaled", "int4") else large)(target, problem)


def build(target: str, problem: Problem, cache: Path) -> Iterator[Path]:
    """The folder of each configuration, compiled unless `cache` has it already."""
    os.environ.update(TRITON_CACHE_DIR=str(cache / ".compiled"), TRITON_DISABLE_LINE_INFO="1")
    for config in configs(target, problem):
        folder = cache / target / problem.name / config.name
        if (folder / "peer.json").exists():
            yield folder
            continue
        notes = {"peer": "Triton", "problem": problem.name, "target": target}
        for index, launch in enumerate(launches(target, problem, config)):
            compiled = compile_launch(target, launch)
            if compiled.metadata.shared > (160 if target == "gfx950" else 64) << 10:
                notes["skipped"] = f"needs {compiled.metadata.shared} bytes of LDS"
                break
            write_capture(target, launch, compiled, folder / str(index))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "peer.json").write_text(json.dumps(notes) + "\n")
        yield folder
