"""Turns a Triton configuration and a problem into launches, and each launch into a capture."""

from __future__ import annotations

import json
import re
import struct
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import triton_kernels as kernels
from problems import Problem, Size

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
    buffers: dict[str, tuple[str, int]]  # name -> (dtype, elements); the output is last
    scalars: dict[str, int | float]
    constants: dict[str, Any]


def launches(target: str, problem: Problem, config: Config) -> list[Launch]:
    """The launches that solve a problem. Kernels are specialised on whether tiles are whole."""
    if problem.kind in ("attn", "causal"):
        return [attention(problem, config)]
    if problem.kind in ("mx", "block-scaled"):
        return [scaled(target, problem, config)]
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
    optional = ("up", "bias", "a_batch", "b_batch")
    constants |= {name: None for name in optional if name not in buffers and name not in scalars}
    constants |= {
        "A_K_CONTIGUOUS": a_contiguous,
        "B_K_CONTIGUOUS": b_contiguous,
        "PRECISION": problem.kind if problem.kind in ("tf32", "bf16x3") else "ieee",
        "EDGE_MN": bool(m % bm or n % bn),
        "EDGE_K": bool(k % bk),
    }
    buffers["d"] = ("f32", split * m * n) if split > 1 else (out, batch * m * n)
    product = Launch(kernels.gemm, config, grid, buffers, scalars, constants)
    if split == 1:
        return [product]
    block = max(64, min(4096 // split, triton.next_power_of_2(m * n // 256)))
    total = Launch(
        kernels.add_slices,
        Config((1, block, 1), waves_per_eu=0),
        (m * n // block, 1, 1),
        {"slices": buffers["d"], "d": (out, m * n)},
        {},
        {"COUNT": split, "SIZE": m * n, "BLOCK": block},
    )
    return [product, total]


def dies(target: str) -> int:
    return 8 if target in ("gfx942", "gfx950", "gfx1250") else 1


def scaled(target: str, problem: Problem, config: Config) -> Launch:
    (m, n, k), (bm, bn, bk) = problem.size, config.tile
    if m % bm or n % bn or k % bk:
        raise ValueError("a scaled product needs whole tiles")
    constants: dict[str, Any] = {"BM": bm, "BN": bn, "BK": bk, "DIES": dies(target)}
    constants["MANY_TRIPS"] = k > 3 * bk
    if problem.kind == "block-scaled":
        kernel, dtype = kernels.gemm_block_scaled, problem.dtype_on(target)
        buffers = {"a": (dtype, m * k), "a_scales": ("f32", m * k // 128)}
        buffers |= {"b": (dtype, n * k), "b_scales": ("f32", n * k // 128**2)}
    else:
        kernel, buffers = kernels.gemm_scaled, {}
        constants["B_K_CONTIGUOUS"] = problem.k_contiguous[1]
        for name, rows, form in zip("ab", (m, n), problem.dtype.split(".")):
            constants[name.upper()], (dtype, packed) = form, MX_STORAGE[form]
            buffers[name] = (dtype, rows * k // packed)
            if form == "bf16":
                constants[f"{name}_scales"] = None
            else:
                buffers[f"{name}_scales"] = ("u8", rows * k // 32)
    buffers["d"] = ("bf16", m * n)
    grid = (m // bm * (n // bn), 1, 1)
    return Launch(kernel, config, grid, buffers, {"M": m, "N": n, "K": k}, constants)


def attention(problem: Problem, config: Config) -> Launch:
    (m, n, d), (bm, bn, _), heads = problem.size, config.tile, problem.batch
    causal = problem.kind == "causal"
    if m % bm or n % bn or (causal and (m != n or bm % bn)):
        raise ValueError("attention needs whole tiles, and M = N if it is causal")
    constants = {"BM": bm, "BN": bn, "D": d, "CAUSAL": causal, "MANY_TRIPS": n > 3 * bn}
    return Launch(
        kernels.attention,
        config,
        (heads, m // bm, 1) if config.heads_first else (m // bm, heads, 1),
        {name: (problem.dtype, heads * rows * d) for name, rows in zip("qkvo", (m, n, n, m))},
        {"M": m, "N": n, "scale": d**-0.5},
        constants | {"HEADS_FIRST": config.heads_first},
    )


def lanes(target: str) -> int:
    return 64 if target.startswith("gfx9") else 32


def compile_launch(target: str, launch: Launch) -> Any:
    """Compile with the specialisations that Triton's launcher would infer from these arguments."""
    signature, hints, aligned = {}, {}, [["tt.divisibility", 16]]
    for index, name in enumerate(launch.kernel.arg_names):
        if name in launch.buffers:
            signature[name] = "*" + DTYPES[launch.buffers[name][0]][1]
            hints[(index,)] = [*aligned, ["tt.pointer_range", 32]]
        elif isinstance(value := launch.scalars.get(name), int):
            signature[name], hints[(index,)] = "i32", aligned if value % 16 == 0 else []
        else:
            signature[name] = "constexpr" if name in launch.constants else "fp32"
    return triton.compile(
        ASTSource(launch.kernel, signature, launch.constants, hints),
        target=GPUTarget("hip", target, lanes(target)),
        options=asdict(launch.config) | {"enable_fp_fusion": True},  # it ignores unknown fields
    )


def for_llvm_22(asm: str, target: str) -> str:
    """Respell what Triton's newer LLVM wrote, and check that LLVM 22 assembles it."""
    asm = re.sub(r"amdgpu[\d.a-z]+-amd-amdhsa-\w*-", "amdgcn-amd-amdhsa--", asm)
    asm = re.sub(r".*\.amdhsa_inst_pref_size.*\n", "", asm)  # only a prefetch hint
    command = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", f"-mcpu={target}", "-filetype=obj"]
    command += ["-mattr=+real-true16"] * bool(re.search(r"\bv\d+\.[lh]\b", asm))
    done = subprocess.run(command, input=asm.encode(), capture_output=True, check=False)
    if done.returncode:
        raise ValueError(done.stderr.decode()[:400])
    return asm


def lay_out_arguments(asm: str, launch: Launch, block: Size) -> tuple[bytes, dict[str, int]]:
    """The kernel-argument segment with null pointers, and the offset of each argument in it."""
    names = [name for name in launch.kernel.arg_names if name not in launch.constants]
    names += ["global_scratch", "profile_scratch"]  # Triton appends these; they go unused here
    values = launch.scalars | {"hidden_grid_dims": 3}
    for axis, groups, items in zip("xyz", launch.grid, block):
        values |= {f"hidden_block_count_{axis}": groups, f"hidden_group_size_{axis}": items}
    segment = bytearray(int(re.findall(r"\.kernarg_segment_size: +(\d+)", asm)[0]))
    offsets = {}
    fields = re.findall(r"offset: +(\d+)\s+\.size: +(\d+)\s+\.value_kind: +(\w+)", asm)
    for at, width, kind in fields:
        name = kind if kind.startswith("hidden_") else names.pop(0)
        offsets[name], value = int(at), values.get(name, 0)
        code = "<f" if isinstance(value, float) else {"2": "<H", "4": "<I", "8": "<Q"}[width]
        struct.pack_into(code, segment, int(at), value)
    assert not names
    return bytes(segment), offsets


def write_capture(target: str, launch: Launch, compiled: Any, folder: Path) -> None:
    """Write a capture whose buffers are sparse files of zeros."""
    asm = for_llvm_22(compiled.asm["amdgcn"], target)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernel.s").write_text(asm)

    assert not compiled.metadata.global_scratch_size and not compiled.metadata.profile_scratch_size
    block = (launch.config.num_warps * lanes(target), 1, 1)
    kernarg, offset = lay_out_arguments(asm, launch, block)
    buffers = []
    for name, (dtype, elements) in launch.buffers.items():
        with (folder / f"{name}.bin").open("wb") as file:
            file.truncate(elements * DTYPES[dtype][0])
        buffers.append(
            {"name": name, "dtype": dtype, "file": f"{name}.bin", "kernarg_offset": offset[name]}
        )
    manifest = {
        "format": 1,
        "target": target,
        "asm": "kernel.s",
        "symbol": compiled.metadata.name,
        "grid": launch.grid,
        "block": block,
        "dynamic_lds": compiled.metadata.shared,
        "kernarg": kernarg.hex(),
        "buffers": buffers,
    }
    (folder / "launch.json").write_text(json.dumps(manifest, indent=2) + "\n")
