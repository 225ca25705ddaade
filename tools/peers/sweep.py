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

from launches import DTYPES, ILP, NO_AGPRS, Config, compile_launch, launches, write_capture
from problems import Problem

LDS_BYTES = {"gfx942": 64 << 10, "gfx950": 160 << 10}


def large(target: str, problem: Problem) -> Iterator[Config]:
    """For products that fill the chip. `deep` elements make a 128-byte row."""
    deep = 128 // DTYPES[problem.dtype_on(target)][0]
    wide = 128 if problem.kind == "swiglu" else 256  # two accumulators share the registers
    big, half = Config((256, wide, deep), 8), Config((256, wide // 2, deep), 8)
    mid = Config((128, wide // 2, deep))
    if target == "gfx942":
        yield from (big, replace(big, kpack=2), replace(big, tile=(256, wide, deep // 2)))
        half, mid = replace(half, kpack=2), replace(mid, kpack=2)
        yield from (half, replace(half, tile=(128, wide, deep)), mid)
        yield replace(mid, tile=(256, wide // 2, deep // 2))
    else:
        big, half = replace(big, llvm_fn_attrs=NO_AGPRS), replace(half, llvm_fn_attrs=NO_AGPRS)
        yield from (big, replace(big, tile=(256, wide, deep // 2), num_stages=3), half)
        yield replace(big, tile=(256, wide, deep // 2), num_stages=3, matrix_instr_nonkdim=32)
        yield replace(half, num_stages=3)
        yield replace(mid, llvm_fn_attrs=ILP)
    for config in (big, mid):
        yield replace(config, matrix_instr_nonkdim=32)
    yield replace(big, matrix_instr_nonkdim=32, llvm_fn_attrs=ILP)
    yield Config((256, wide // 2, deep), 4, waves_per_eu=1, matrix_instr_nonkdim=32)
    if problem.size[2] % 16:  # narrow loads take a register for each element
        yield from (replace(mid, tile=(128, 128, 32)), replace(mid, num_warps=8))


def skinny(target: str, problem: Problem) -> Iterator[Config]:
    """For products with too few tiles to fill the chip."""
    m, n, _ = problem.size
    if m <= 16:
        shapes = [((16, 16, 512), 1), ((16, 32, 256), 1), ((16, 32, 512), 1), ((16, 64, 128), 2)]
        shapes += [((16, 64, 256), 2), ((16, 64, 128), 4), ((16, 128, 128), 4), ((16, 128, 64), 8)]
    elif n > m:
        shapes = [((128, 32, 128), 1), ((64, 64, 128), 1), ((64, 64, 256), 1), ((128, 64, 128), 2)]
        shapes += [
            ((128, 64, 64), 4),
            ((128, 128, 64), 4),
            ((128, 128, 128), 4),
            ((128, 128, 64), 8),
        ]
    else:
        shapes = [
            ((64, 64, 128), 16),
            ((64, 64, 256), 16),
            ((64, 64, 64), 32),
            ((128, 64, 128), 32),
        ]
        shapes += [((128, 128, 64), 64), ((128, 128, 128), 64), ((128, 128, 64), 128)]
    for (tile, split), stages in product(shapes, (2, 3)):
        yield Config(tile, 4, stages, 0, kpack=2 if target == "gfx942" else 1, split_k=split)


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
        yield Config(tile, 4, stages, 0, kpack=2 if target == "gfx942" else 1)


def attention(target: str) -> Iterator[Config]:
    for (rows, warps), keys in product(((128, 4), (256, 8)), (32, 64)):
        config = Config((rows, keys, 128), warps, matrix_instr_nonkdim=32, heads_first=True)
        if target == "gfx942":
            for stages, attributes in ((1, ILP), (2, ILP), (1, "")):
                yield replace(config, num_stages=stages, kpack=2, llvm_fn_attrs=attributes)
        else:
            for stages, attributes in ((2, NO_AGPRS), (4, NO_AGPRS), (2, ILP)):
                yield replace(config, num_stages=stages, llvm_fn_attrs=attributes)


def configs(target: str, problem: Problem) -> Iterator[Config]:
    if problem.kind in ("attn", "causal"):
        return attention(target)
    if problem.batch > 1:
        return batched(target)
    return skinny(target, problem) if problem.size[0] <= 256 else large(target, problem)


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
            if compiled.metadata.shared > LDS_BYTES[target]:
                notes["skipped"] = f"needs {compiled.metadata.shared} bytes of LDS"
                break
            write_capture(target, launch, compiled, folder / str(index))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "peer.json").write_text(json.dumps(notes) + "\n")
        yield folder
