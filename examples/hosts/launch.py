"""Launches a kernel that `kernel-dsl export` wrote, through HIP and ctypes alone.

With PyTorch:

    matmul = Kernel(Hip(), Path("matmul.gfx942.json"))
    matmul(a=a, b=b, d=d, stream=torch.cuda.current_stream().cuda_stream)

Run as `python3 launch.py matmul.gfx942.json`, it multiplies two bf16 matrices of ones.
"""

import ctypes
import json
import operator
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dlpack
from dlpack import Tensor

OPERATORS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.floordiv,
    "min": min,
    "max": max,
}
SCALARS = {"f16": "e", "f32": "f", "f64": "d", "i32": "i", "u32": "I", "i64": "q"}
CAPTURE_RELAXED = 2

Known = dict[tuple[Any, ...], int]


class Hip:
    """The HIP runtime, with its error codes turned into exceptions."""

    def __init__(self) -> None:
        # PyTorch brings its own copy, and its streams mean nothing to a second one.
        mapped = Path("/proc/self/maps").read_text().splitlines()
        loaded = (line[line.index("/") :] for line in mapped if "libamdhip64" in line)
        self.library = ctypes.CDLL(next(loaded, "libamdhip64.so"))

    def __call__(self, function: str, *arguments: object) -> None:
        if code := getattr(self.library, function)(*arguments):
            raise RuntimeError(f"{function} failed with error {code}")

    def while_capturing(self, function: str, *arguments: object) -> None:
        """Makes a call that a graph capture would otherwise forbid."""
        mode = ctypes.c_int(CAPTURE_RELAXED)
        self("hipThreadExchangeStreamCaptureMode", ctypes.byref(mode))
        try:
            self(function, *arguments)
        finally:
            self("hipThreadExchangeStreamCaptureMode", ctypes.byref(mode))

    def allocate(self, size: int) -> ctypes.c_void_p:
        pointer = ctypes.c_void_p()
        self.while_capturing("hipMalloc", ctypes.byref(pointer), ctypes.c_size_t(size))
        return pointer

    def upload(self, data: bytes) -> int:
        pointer = self.allocate(len(data))
        self("hipMemcpyAsync", pointer, data, ctypes.c_size_t(len(data)), 1, None)
        self("hipDeviceSynchronize")
        return pointer.value or 0

    def download(self, address: int, size: int) -> bytes:
        data, source = ctypes.create_string_buffer(size), ctypes.c_void_p(address)
        self("hipDeviceSynchronize")
        self("hipMemcpyAsync", data, source, ctypes.c_size_t(size), 2, None)
        self("hipDeviceSynchronize")
        return data.raw


def value(formula: Any, known: Known) -> int:
    if isinstance(formula, int):
        return formula
    if formula[0] in OPERATORS:
        return OPERATORS[formula[0]](value(formula[1], known), value(formula[2], known))
    return known[tuple(formula)]


def scalar_bits(name: str, dtype: str, number: Any) -> int:
    if isinstance(number, bytes):
        return int.from_bytes(number, "little")
    try:
        bits = struct.pack("<" + SCALARS.get(dtype, "f"), number)
    except (struct.error, OverflowError) as cause:
        raise TypeError(f"`{name}` must be a scalar of {dtype}: {cause}") from None
    whole = int.from_bytes(bits, "little")
    return (whole + 0x7FFF + (whole >> 16 & 1)) >> 16 if dtype == "bf16" else whole


class Kernel:
    """Any exported kernel, on the GPU that is current."""

    def __init__(self, hip: Hip, description: Path) -> None:
        self.hip, self.folder = hip, description.parent
        self.layout = json.loads(description.read_text())
        # A description without `members` is a family of one.
        only = self.layout | {"cost": 0, "file": description.with_suffix(".hsaco").name}
        self.members = self.layout.get("members", [only])
        self.functions: dict[str, ctypes.c_void_p] = {}
        self.workspaces: dict[tuple[int, int, str], tuple[int, int]] = {}
        device = ctypes.c_int()
        hip("hipGetDevice", ctypes.byref(device))
        self.device = device.value

    def tensor(self, parameter: Any, argument: Any, stream: int) -> Tensor:
        name, dtype = parameter["name"], parameter["dtype"]
        tensor = dlpack.read(name, argument, stream)
        *outer, last = tensor.shape or (0,)
        if len(tensor.shape) != len(parameter["dimensions"]):
            raise ValueError(
                f"`{name}` must have the dimensions {parameter['dimensions']}"
            )
        if last > 1 and tensor.strides[-1] != 1 or min(tensor.strides, default=0) < 0:
            raise ValueError(
                f"`{name}` must have contiguous rows and no negative stride"
            )
        if tensor.device not in (None, self.device):
            raise ValueError(f"`{name}` is on GPU {tensor.device}, not {self.device}")
        if tensor.dtype == "u8" and dlpack.TYPES[dtype][1] == 4:
            strides = (*(2 * stride for stride in tensor.strides[:-1]), 1)
            return Tensor(tensor.address, (*outer, 2 * last), strides)
        if tensor.dtype not in (None, dtype):
            raise TypeError(f"`{name}` is of {tensor.dtype}, but must be of {dtype}")
        return tensor

    def bind(
        self, arguments: dict[str, Any], stream: int
    ) -> tuple[dict[str, int], Known]:
        """The bits of each argument, and the extents and strides that formulas name."""
        names = [parameter["name"] for parameter in self.layout["parameters"]]
        if sorted(names) != sorted(arguments):
            raise TypeError(
                f"the kernel takes {names}, but was given {list(arguments)}"
            )
        bits: dict[str, int] = {}
        known: Known = {}
        for name, parameter in zip(names, self.layout["parameters"], strict=True):
            argument, dims = arguments[name], parameter["dimensions"]
            if parameter["kind"] == "scalar":
                bits[name] = scalar_bits(name, parameter["dtype"], argument)
                continue
            if parameter["kind"] == "extent":
                tensor = Tensor(operator.index(argument), (argument,), (0,))
            else:
                tensor = self.tensor(parameter, argument, stream)
            bits[name] = tensor.address
            for dim, extent, stride in zip(
                dims, tensor.shape, tensor.strides, strict=True
            ):
                known["stride", name, dim] = stride
                if known.setdefault(("extent", dim), extent) != extent:
                    raise ValueError(
                        f"`{name}` disagrees with an earlier argument about {dim}"
                    )
        blocks = self.layout.get("blocks", [])
        for per in sorted(
            blocks, key=lambda per: known["extent", per["name"]] * per["size"]
        ):
            entries, size = known["extent", per["name"]], per["size"]
            extent = known.setdefault(("extent", per["of"]), entries * size)
            if entries != -(-extent // size):
                raise ValueError(
                    f"{per['name']} is {entries}, but {per['of']} is {extent}"
                )
        return bits, known

    def choose(self, known: Known) -> Any:
        """The cheapest member whose limits hold."""
        for index, term in enumerate(self.layout.get("terms", [])):
            known["term", index] = value(term, known)
        refusals = []
        for member in sorted(self.members, key=lambda each: value(each["cost"], known)):
            limits = member["limits"]
            broken = [
                each for each in limits if value(each["formula"], known) > each["max"]
            ]
            if not broken:
                return member
            refusals.append(broken[0])
        limit = max(refusals, key=lambda each: each["max"])
        raise ValueError(f"{limit['what']} is over {limit['max']}; {limit['advice']}")

    def function(self, member: Any) -> ctypes.c_void_p:
        if member["file"] not in self.functions:
            module, function = ctypes.c_void_p(), ctypes.c_void_p()
            code, symbol = (self.folder / member["file"]).read_bytes(), member["symbol"]
            self.hip.while_capturing("hipModuleLoadData", ctypes.byref(module), code)
            self.hip(
                "hipModuleGetFunction", ctypes.byref(function), module, symbol.encode()
            )
            self.functions[member["file"]] = function
        return self.functions[member["file"]]

    def workspace(self, name: str, size: int, stream: int) -> int:
        """Each stream and each graph has its own. None is freed, as a launch may still use it."""
        queue, status, graph = (
            ctypes.c_void_p(stream),
            ctypes.c_int(),
            ctypes.c_ulonglong(),
        )
        self.hip(
            "hipStreamGetCaptureInfo", queue, ctypes.byref(status), ctypes.byref(graph)
        )
        key = (stream, graph.value if status.value else -1, name)
        address, room = self.workspaces.get(key, (0, 0))
        if room < size:
            room = 1 << (size - 1).bit_length()
            pointer = self.hip.allocate(room)
            self.hip("hipMemsetAsync", pointer, 0, ctypes.c_size_t(room), queue)
            address = pointer.value or 0
            self.workspaces[key] = (address, room)
        return address

    def __call__(self, /, stream: int = 0, **arguments: Any) -> None:
        """Queues a launch on a `hipStream_t`, and returns without waiting for it."""
        bits, known = self.bind(arguments, stream)
        member = self.choose(known)
        grid = [value(axis, known) for axis in member["grid"]]
        if 0 in grid:
            return
        kernarg = ctypes.create_string_buffer(member["kernarg_bytes"])
        for field in member["arguments"]:
            if "workspace" in field:
                needed = value(field["workspace"]["bytes"], known)
                word = self.workspace(field["name"], needed, stream)
            elif "formula" in field:
                word = value(field["formula"], known)
            else:
                word = bits[field.get("pointer") or field["scalar"]]
            struct.pack_into(
                f"{field['bytes']}s", kernarg, field["offset"], struct.pack("<Q", word)
            )
        size = ctypes.c_size_t(len(kernarg))
        extra = (ctypes.c_void_p * 5)(
            1, ctypes.addressof(kernarg), 2, ctypes.addressof(size), 3
        )
        shape, queue = [*grid, *member["block"]], ctypes.c_void_p(stream)
        self.hip(
            "hipModuleLaunchKernel",
            self.function(member),
            *shape,
            0,
            queue,
            None,
            extra,
        )


def main() -> None:
    hip, (m, n, k), one = Hip(), (70, 50, 96), b"\x80\x3f"
    a, b, d = (
        Tensor(hip.upload(one * rows * columns), (rows, columns), (columns, 1), "bf16")
        for rows, columns in [(m, k), (n, k), (m, n)]
    )
    Kernel(hip, Path(sys.argv[1]))(a=a, b=b, d=d)
    last = hip.download(d.address, 2 * m * n)[-2:]
    print(struct.unpack("<f", b"\0\0" + last)[0])


if __name__ == "__main__":
    main()
