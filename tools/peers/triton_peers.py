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
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from captures import compile_launch, write_capture
from launches import ILP, NO_AGPRS, Config, launches
from problems import Problem
from references import EPSILON, NUMPY, draw, outputs, reference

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
    ("gfx942", "f16", "int4", Config((16, 64, 128))),
    ("gfx942", "bf16", "attn", Config((64, 32, 192), num_stages=1)),
    ("gfx942", "bf16", "backward", Config((32, 64, 64), num_stages=1)),
    ("gfx942", "bf16", "latent", Config((16, 16, 576), num_stages=1, waves_per_eu=1)),
    *((target, "bf16", "paged", Config((32, 32, 64))) for target in ("gfx90a", "gfx950")),
    *(("gfx942", "bf16", kind, Config((32, 64, 64))) for kind in ("experts-up", "experts-down")),
    *(
        ("gfx950", "bf16", kind, Config((2, 1024, 0)))
        for kind in ("rms-norm", "append", "quantise")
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
            "backward": Problem(name, (4 * bm, 2 * bn, bk), dtype, variant, batch=2),
            "paged": Problem(name, (bm - 5, 4 * bn, bk), dtype, variant, batch=2, heads=(2, 2)),
            "latent": Problem(name, (1, 4 * bn, bk), dtype, variant, batch=2, heads=(1, bm)),
            "int4": Problem(name, (bm + 3, 2 * bn, 4 * bk), dtype, variant),
            "experts-up": Problem(name, (4 * bm, bn, 4 * bk), dtype, variant),
            "experts-down": Problem(name, (4 * bm, bn, 4 * bk), dtype, variant),
        }
        yield target, special.get(variant, replace(plain, kind=variant)), config


def assemble(asm: str, target: str) -> None:
    """Raises unless LLVM 22 takes the text."""
    command = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", f"-mcpu={target}", "-filetype=obj"]
    command += ["-mattr=+real-true16"] * bool(re.search(r"\bv\d+\.[lh]\b", asm))
    done = subprocess.run(command, input=asm.encode(), capture_output=True, check=False)
    if done.returncode:
        raise ValueError(done.stderr.decode()[:400])


def build(target: str, problem: Problem, config: Config, folder: Path) -> float:
    """Write one capture. Returns the compile's seconds."""
    (launch,) = launches(target, problem, config)
    start = time.perf_counter()
    compiled = compile_launch(target, launch)
    seconds = time.perf_counter() - start
    write_capture(target, launch, compiled, folder)
    assemble((folder / "kernel.s").read_text(), target)

    rng, inputs = np.random.default_rng(0), dict(launch.tables)
    for name, (dtype, count) in launch.buffers.items():
        if name not in outputs(problem):
            data, inputs[name] = draw(rng, problem, name, dtype, count)
            (folder / f"{name}.bin").write_bytes(data)
    manifest = json.loads((folder / "launch.json").read_text())
    for name, (want, atol) in reference(problem, inputs).items():
        (buffer,) = (buffer for buffer in manifest["buffers"] if buffer["name"] == name)
        data, file = want.astype(NUMPY[buffer["dtype"]]).tobytes(), f"{name}.expect.bin"
        (folder / file).write_bytes(data)
        if name != "dq" and problem.kind != "experts-down":  # which are added to
            (folder / f"{name}.bin").write_bytes(b"\xff" * len(data))  # NaN shows a missing store
        buffer["expect"] = {"file": file, "rtol": EPSILON[buffer["dtype"]], "atol": atol}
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
