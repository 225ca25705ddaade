"""Compiles a launch of a Triton kernel, and writes it as a capture."""

from __future__ import annotations

import json
import re
import struct
from dataclasses import asdict
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from launches import DTYPES, Launch
from problems import Size


def lanes(target: str) -> int:
    return 64 if target.startswith("gfx9") else 32


def all_buffers(launch: Launch) -> dict[str, tuple[str, int]]:
    return {name: ("i32", table.size) for name, table in launch.tables.items()} | launch.buffers


def compile_launch(target: str, launch: Launch) -> Any:
    """Compile with the specialisations that Triton's launcher would infer from these arguments."""
    signature, hints, constants, aligned = {}, {}, {}, [["tt.divisibility", 16]]
    buffers = all_buffers(launch)
    for index, name in enumerate(launch.kernel.arg_names):
        if name in buffers:
            signature[name] = "*" + DTYPES[buffers[name][0]][1]
            hints[(index,)] = [*aligned, ["tt.pointer_range", 32]]
        elif isinstance(value := launch.scalars.get(name), int):
            signature[name], hints[(index,)] = "i32", aligned if value % 16 == 0 else []
        elif name in launch.scalars:
            signature[name] = "fp32"
        else:
            signature[name], constants[name] = "constexpr", launch.constants.get(name)
    return triton.compile(
        ASTSource(launch.kernel, signature, constants, hints),
        target=GPUTarget("hip", target, lanes(target)),
        options=asdict(launch.config) | {"enable_fp_fusion": True},  # it ignores unknown fields
    )


def for_llvm_22(asm: str) -> str:
    """Respell what Triton's newer LLVM wrote."""
    asm = re.sub(r"amdgpu[\d.a-z]+-amd-amdhsa-\w*-", "amdgcn-amd-amdhsa--", asm)
    return re.sub(r".*\.amdhsa_inst_pref_size.*\n", "", asm)  # only a prefetch hint


def lay_out_arguments(asm: str, launch: Launch, block: Size) -> tuple[bytes, dict[str, int]]:
    """The kernel-argument segment with null pointers, and the offset of each argument in it."""
    passed = all_buffers(launch).keys() | launch.scalars.keys()
    names = [name for name in launch.kernel.arg_names if name in passed]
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
    """Write a capture whose buffers are sparse files of zeros, but for its tables."""
    asm = for_llvm_22(compiled.asm["amdgcn"])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernel.s").write_text(asm)

    assert not compiled.metadata.global_scratch_size and not compiled.metadata.profile_scratch_size
    block = (launch.config.num_warps * lanes(target), 1, 1)
    kernarg, offset = lay_out_arguments(asm, launch, block)
    buffers = []
    for name, (dtype, elements) in all_buffers(launch).items():
        with (folder / f"{name}.bin").open("wb") as file:
            if name in launch.tables:
                file.write(launch.tables[name].astype("<i4").tobytes())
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
