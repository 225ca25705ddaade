"""Launches a kernel that `kernel-dsl export` wrote, through HIP and ctypes alone.

Run as `python3 launch.py matmul.gfx942.json`, it multiplies two bf16 matrices of ones.
"""

import ctypes
import json
import operator
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OPERATORS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.floordiv,
    "min": min,
    "max": max,
}


@dataclass
class Tensor:
    """Device memory. For PyTorch: `Tensor(t.data_ptr(), t.shape, t.stride())`."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Hip:
    """The HIP runtime, with its error codes turned into exceptions."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libamdhip64.so")

    def __call__(self, function: str, *arguments: object) -> None:
        if code := getattr(self.library, function)(*arguments):
            raise RuntimeError(f"{function} failed with error {code}")

    def upload(self, data: bytes) -> int:
        pointer, size = ctypes.c_void_p(), ctypes.c_size_t(len(data))
        self("hipMalloc", ctypes.byref(pointer), size)
        self("hipMemcpyAsync", pointer, data, size, 1, None)
        self("hipDeviceSynchronize")
        return pointer.value or 0

    def download(self, address: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        self(
            "hipMemcpyAsync",
            data,
            ctypes.c_void_p(address),
            ctypes.c_size_t(size),
            2,
            None,
        )
        self("hipDeviceSynchronize")
        return data.raw


class Kernel:
    """Any exported kernel. Tensors are passed as `Tensor`, and scalars as their bytes."""

    def __init__(self, hip: Hip, description: Path) -> None:
        self.hip = hip
        self.layout = json.loads(description.read_text())
        module, self.function = ctypes.c_void_p(), ctypes.c_void_p()
        code = description.with_suffix(".hsaco").read_bytes()
        symbol = self.layout["symbol"].encode()
        hip("hipModuleLoadData", ctypes.byref(module), code)
        hip("hipModuleGetFunction", ctypes.byref(self.function), module, symbol)

    def sizes(self, arguments: dict[str, Any]) -> dict[tuple[str, ...], int]:
        """The extents and strides that formulas name."""
        known: dict[tuple[str, ...], int] = {}
        for parameter in self.layout["parameters"]:
            name, dims = parameter["name"], parameter["dimensions"]
            if not dims:
                continue
            tensor = arguments[name]
            if tensor.shape[-1] > 1 and tensor.strides[-1] != 1:
                raise ValueError(f"the last dimension of `{name}` must be contiguous")
            for dim, extent, stride in zip(
                dims, tensor.shape, tensor.strides, strict=True
            ):
                known["stride", name, dim] = stride
                if known.setdefault(("extent", dim), extent) != extent:
                    raise ValueError(
                        f"`{name}` disagrees with an earlier tensor about {dim}"
                    )
        return known

    def __call__(self, **arguments: Any) -> None:
        """Launches, and waits. A real host would keep the workspaces, and not wait."""
        known = self.sizes(arguments)

        def value(formula: Any) -> int:
            if isinstance(formula, int):
                return formula
            if formula[0] in OPERATORS:
                return OPERATORS[formula[0]](value(formula[1]), value(formula[2]))
            return known[tuple(formula)]

        for limit in self.layout["limits"]:
            if value(limit["formula"]) > limit["max"]:
                raise ValueError(
                    f"{limit['what']} is over {limit['max']}; {limit['advice']}"
                )
        grid = [value(axis) for axis in self.layout["grid"]]
        if 0 in grid:
            return
        kernarg = ctypes.create_string_buffer(self.layout["kernarg_bytes"])
        workspaces = []
        for field in self.layout["arguments"]:
            if "pointer" in field:
                bits = arguments[field["pointer"]].address
            elif "scalar" in field:
                bits = int.from_bytes(arguments[field["scalar"]], "little")
            elif "workspace" in field:
                bits = self.hip.upload(bytes(value(field["workspace"]["bytes"])))
                workspaces.append(bits)
            else:
                bits = value(field["formula"])
            struct.pack_into(
                f"{field['bytes']}s", kernarg, field["offset"], struct.pack("<Q", bits)
            )
        size = ctypes.c_size_t(len(kernarg))
        extra = (ctypes.c_void_p * 5)(
            1, ctypes.addressof(kernarg), 2, ctypes.addressof(size), 3
        )
        shape = [*grid, *self.layout["block"]]
        self.hip("hipModuleLaunchKernel", self.function, *shape, 0, None, None, extra)
        self.hip("hipDeviceSynchronize")
        for address in workspaces:
            self.hip("hipFree", ctypes.c_void_p(address))


def main() -> None:
    hip, (m, n, k), one = Hip(), (70, 50, 96), b"\x80\x3f"
    a, b, d = (
        Tensor(hip.upload(one * rows * columns), (rows, columns), (columns, 1))
        for rows, columns in [(m, k), (n, k), (m, n)]
    )
    Kernel(hip, Path(sys.argv[1]))(a=a, b=b, d=d)
    last = hip.download(d.address, 2 * m * n)[-2:]
    print(struct.unpack("<f", b"\0\0" + last)[0])


if __name__ == "__main__":
    main()
