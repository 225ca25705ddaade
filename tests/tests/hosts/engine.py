"""Drives the Python host as an engine would: DLPack tensors, a stream, and a graph."""

import ctypes
import struct
import sys
from pathlib import Path
from typing import Any

from dlpack import ROCM, DLTensor
from launch import Hip, Kernel

hip = Hip()


class Matrix:
    """A DLPack producer whose elements are all bf16 ones."""

    def __init__(self, rows: int, columns: int, code: int = 4, device: int = ROCM):
        self.shape = (ctypes.c_int64 * 2)(rows, columns)
        address = hip.upload(b"\x80\x3f" * rows * columns)
        self.raw = DLTensor(address, device, 0, 2, code, 16, 1, self.shape, None, 0)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.raw.device_type, 0

    def __dlpack__(self, stream: int) -> Any:
        assert stream == 1
        new = ctypes.pythonapi.PyCapsule_New
        new.restype = ctypes.py_object
        return new(ctypes.byref(self.raw), b"dltensor", None)

    def first(self) -> float:
        return float(struct.unpack("<f", b"\0\0" + hip.download(self.raw.data, 2))[0])


matmul = Kernel(hip, Path(sys.argv[1]))
a, b, d = Matrix(3, 8192), Matrix(16, 8192), Matrix(3, 16)
graph = ctypes.c_void_p()
# The stand-in fails any call that waits while a stream is being captured.
hip("hipStreamBeginCapture", 1, 0)
matmul(a=a, b=b, d=d, stream=1)
hip("hipStreamEndCapture", 1, ctypes.byref(graph))
print(d.first())
hip("hipGraphLaunch", graph, 1)
print(d.first(), *matmul.functions, len(matmul.workspaces))
for wrong in [Matrix(3, 8192, code=2), Matrix(3, 8192, device=1), Matrix(3, 8), 1.0]:
    try:
        matmul(a=wrong, b=b, d=d, stream=1)
    except (TypeError, ValueError) as refusal:
        print(refusal)
