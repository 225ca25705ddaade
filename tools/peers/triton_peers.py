#!/usr/bin/env python3
"""Compile Triton kernels for six AMD targets, without a GPU, as small captures with real data.

They are the simulator's outside witnesses: `kernel-dsl run OUT_DIR/*` must give NumPy's answers.
Needs requirements.txt and llvm-mc-22. Inputs are seeded; expected outputs come from float64.
"""

from __future__ import annotations

import argparse
import fnmatch
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from launches import ILP, NO_AGPRS, Config, compile_launch, launches, write_capture
from problems import Problem

NUMPY: dict[str, Any] = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "i8": np.int8,
    "u8": np.uint8,
    "i32": np.int32,
}
EPSILON = {"f32": 2**-23, "f16": 2**-10, "bf16": 2**-7, "i32": 0.0}
# The relative error of one product, in the modes that drop bits of their f32 inputs.
PRODUCT_ERROR = {"tf32": 2**-9, "bf16x3": 2**-16}

BIG = Config((256, 256, 64), num_warps=8)
MID = Config((128, 128, 64), kpack=2)
SMALL = replace(MID, tile=(64, 64, 64), waves_per_eu=4)
ATTN = Config((128, 64, 128), 4, 1, 2, 32, kpack=2, llvm_fn_attrs=ILP)
CDNA4 = replace(BIG, matrix_instr_nonkdim=32, llvm_fn_attrs=NO_AGPRS)
WMMA = Config((128, 128, 32), waves_per_eu=0)
# Scaled products and conversions of 4-bit floats. With B packed along N, its reads transpose.
MX = [(formats, "mx") for formats in ("e2m1.e2m1", "e4m3.e2m1", "bf16.e2m1", "bf16.e4m3")]
MX += [("e4m3.e2m1", "mx-nn")]
# Target, dtype, variant and configuration.
PEERS = [
    *(("gfx942", dtype, "gemm", c) for dtype in ("bf16", "f16") for c in (BIG, MID, SMALL)),
    ("gfx942", "bf16", "nn", BIG),
    ("gfx942", "bf16", "ragged", MID),
    ("gfx942", "bf16", "gelu", BIG),
    *(("gfx942", "bf16", variant, MID) for variant in ("km", "batch", "swiglu")),
    *(("gfx942", dtype, "gemm", BIG) for dtype in ("f8e4m3fnuz", "i8")),
    ("gfx942", "f32", "tf32", replace(MID, tile=(128, 128, 32))),
    ("gfx942", "f32", "bf16x3", Config((256, 128, 32), waves_per_eu=1, matrix_instr_nonkdim=32)),
    ("gfx942", "f16", "attn", replace(ATTN, num_stages=2)),
    ("gfx942", "f16", "causal", ATTN),
    ("gfx942", "bf16", "causal", replace(ATTN, heads_first=True)),
    ("gfx950", "bf16", "gemm", replace(CDNA4, matrix_instr_nonkdim=16)),
    ("gfx950", "bf16", "gemm", replace(CDNA4, tile=(256, 256, 32), num_stages=3)),  # ping-pong
    ("gfx950", "bf16", "gemm", Config((128, 128, 64), llvm_fn_attrs=ILP)),
    # The hazard check flags this one: its epilogue reads an MFMA's result after 19 wait states,
    # where 20 are due (llvm/llvm-project PR 222040).
    ("gfx950", "f8e4m3", "gemm", replace(CDNA4, tile=(256, 256, 128))),
    ("gfx950", "f32", "bf16x3", replace(CDNA4, tile=(128, 128, 32), num_warps=4)),
    ("gfx950", "f16", "attn", replace(CDNA4, tile=(128, 64, 128), num_warps=4)),
    ("gfx950", "f16", "attn", replace(CDNA4, tile=(256, 64, 128), num_stages=4)),
    ("gfx90a", "f16", "gemm", replace(MID, matrix_instr_nonkdim=32)),
    *((target, "f16", "gemm", WMMA) for target in ("gfx1100", "gfx1201")),
    *(("gfx1250", "bf16", kind, replace(WMMA, tile=(128, 128, 64))) for kind in ("gemm", "tdm")),
    ("gfx942", "fp8", "block-scaled", replace(MID, tile=(128, 128, 128))),
    *(
        (target, formats, variant, Config((64, 64, 256), num_stages=1, waves_per_eu=0))
        for target in ("gfx950", "gfx1250")
        for formats, variant in MX
    ),
]


def witnesses() -> Iterator[tuple[str, Problem, Config]]:
    """Each peer, on a problem of a few tiles."""
    for target, dtype, variant, config in PEERS:
        bm, bn, bk = config.tile
        name = f"{target}_{dtype}_{variant}_{bm}x{bn}x{bk}"
        plain = Problem(name, (2 * bm, 2 * bn, 8 * bk), dtype)
        special = {
            "nn": replace(plain, layout="mk,kn"),
            "mx": Problem(name, (2 * bm, bn, 2 * bk), dtype, "mx"),
            "mx-nn": Problem(name, (bm, 2 * bn, 2 * bk), dtype, "mx", "mk,kn"),
            "km": replace(plain, layout="km,nk"),
            "ragged": replace(plain, size=(bm + 37, bn + 21, 5 * bk + 11)),
            "batch": replace(plain, size=(bm, bn, 2 * bk), batch=3),
            "attn": Problem(name, (2 * bm, 8 * bn, bk), dtype, variant, batch=2),
            "causal": Problem(name, (2 * bm, 2 * bm, bk), dtype, variant, batch=2),
        }
        yield target, special.get(variant, replace(plain, kind=variant)), config


def spread(a: np.ndarray, b: np.ndarray) -> float:
    """The largest RMS error in `a @ b` per unit of relative noise in its products."""
    return float(np.sqrt((a * a @ (b * b)).max()))


def reference(problem: Problem, inputs: dict[str, np.ndarray]) -> tuple[np.ndarray, float]:
    """The right result, and the absolute error to allow."""
    (m, n, k), batch = problem.size, problem.batch
    if problem.kind in ("attn", "causal"):
        q, keys, v = (inputs[name].reshape(batch, -1, k) for name in "qkv")
        weights = np.exp(q @ keys.swapaxes(1, 2) * k**-0.5)
        weights = np.tril(weights) if problem.kind == "causal" else weights
        weights /= weights.sum(2, keepdims=True)
        # The weights are rounded for the second product.
        rounding = EPSILON[problem.dtype] / 2
        return weights @ v, rounding * spread(weights, v)

    def with_k_last(name: str, rows: int, k_contiguous: bool) -> np.ndarray:
        x = inputs[name]
        x = x.reshape(batch, rows, k) if k_contiguous else x.reshape(batch, k, rows).swapaxes(1, 2)
        if (scales := inputs.get(f"{name}_scales")) is None:
            return x
        scales = scales.reshape(-1, k // (32 if problem.kind == "mx" else 128))
        scales = scales.repeat(rows // len(scales), 0).repeat(k // scales.shape[1], 1)
        return np.asarray(x * scales)

    a = with_k_last("a", m, problem.k_contiguous[0])
    b = with_k_last("b", n, problem.k_contiguous[1]).swapaxes(1, 2)
    # f32 sums reach a few times sqrt(k), and their rounding errors add up to sqrt(k) times that.
    x, atol = a @ b, k * 2**-21 + 2 * PRODUCT_ERROR.get(problem.kind, 0) * spread(a, b)
    if "b_scales" in inputs:
        return x, k * 2**-23 * spread(a, b)
    if problem.kind == "gelu":
        x += inputs["bias"]
        return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))), atol
    if problem.kind == "swiglu":
        up = a @ with_k_last("up", n, True).swapaxes(1, 2) + inputs["bias"]
        return x / (1 + np.exp(-x)) * up, atol * k**0.5
    return x, 0.0 if problem.dtype == "i8" else atol


def draw(rng: np.random.Generator, name: str, dtype: str, count: int) -> tuple[bytes, np.ndarray]:
    """A buffer's bytes, and their values. Plain bytes hold E8M0 scales, or pairs of 4-bit floats."""
    if dtype != "u8":
        drawn = rng.integers(-128, 128, count) if dtype == "i8" else rng.standard_normal(count)
        values = drawn.astype(NUMPY[dtype])
        return values.tobytes(), values.astype(np.float64)
    if name.endswith("_scales"):
        codes = rng.integers(124, 130, count, np.uint8)
        return codes.tobytes(), codes.view(ml_dtypes.float8_e8m0fnu).astype(np.float64)
    codes = rng.integers(0, 256, count, np.uint8)
    nibbles = np.stack([codes & 15, codes >> 4], 1).ravel()
    return codes.tobytes(), nibbles.view(ml_dtypes.float4_e2m1fn).astype(np.float64)


def build(target: str, problem: Problem, config: Config, folder: Path) -> float:
    """Write one capture. Returns the compile's seconds."""
    (launch,) = launches(target, problem, config)
    start = time.perf_counter()
    compiled = compile_launch(target, launch)
    seconds = time.perf_counter() - start
    write_capture(target, launch, compiled, folder)

    rng, inputs = np.random.default_rng(0), {}
    *operands, (output, (out_dtype, _)) = launch.buffers.items()
    for name, (dtype, count) in operands:
        data, inputs[name] = draw(rng, name, dtype, count)
        (folder / f"{name}.bin").write_bytes(data)
    want, atol = reference(problem, inputs)
    data = want.astype(NUMPY[out_dtype]).tobytes()
    (folder / "expect.bin").write_bytes(data)
    (folder / f"{output}.bin").write_bytes(b"\xff" * len(data))  # NaN, so a missing store shows
    manifest = json.loads((folder / "launch.json").read_text())
    ulp = EPSILON[out_dtype]
    manifest["buffers"][-1]["expect"] = {"file": "expect.bin", "rtol": ulp, "atol": atol}
    (folder / "launch.json").write_text(json.dumps(manifest, indent=2) + "\n")
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path, metavar="OUT_DIR")
    parser.add_argument("--only", default="*", metavar="GLOB", help="the kernels to take, by name")
    args = parser.parse_args()
    if not (peers := [peer for peer in witnesses() if fnmatch.fnmatch(peer[1].name, args.only)]):
        parser.error(f"no kernel matches {args.only}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TRITON_CACHE_DIR=cache, TRITON_DISABLE_LINE_INFO="1")
        # The first compile also hashes Triton's installation and loads LLVM. Keep that untimed.
        compile_launch("gfx942", launches("gfx942", Problem("", (64, 64, 64)), SMALL)[0])
        for target, problem, config in peers:
            seconds = build(target, problem, config, args.out_dir / problem.name)
            print(f"{problem.name}: compiled in {seconds:.2f} s")
    return 0


if __name__ == "__main__":
    sys.exit(main())
