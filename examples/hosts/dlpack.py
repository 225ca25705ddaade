"""Reads the address, type and layout of any tensor that speaks DLPack, with ctypes alone."""

import ctypes
from dataclasses import dataclass
from typing import Any

ROCM = 10

# DLPack's code and bits for each type. Two 4-bit elements may also share a `u8`.
TYPES = {
    "i4": (0, 4),
    "i8": (0, 8),
    "i32": (0, 32),
    "i64": (0, 64),
    "u4": (1, 4),
    "u8": (1, 8),
    "u32": (1, 32),
    "f16": (2, 16),
    "f32": (2, 32),
    "f64": (2, 64),
    "bf16": (4, 16),
    "f8e4m3": (10, 8),
    "f8e4m3fnuz": (11, 8),
    "f8e5m2": (12, 8),
    "f8e5m2fnuz": (13, 8),
    "e8m0": (14, 8),
    "f4e2m1": (17, 4),
}


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


@dataclass
class Tensor:
    """GPU memory. Strides count elements. Without a `dtype`, its type is not checked."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str | None = None
    device: int | None = None


def read(name: str, source: Any, stream: int) -> Tensor:
    """The tensor behind `source`, whose owner orders its pending work before `stream`."""
    if isinstance(source, Tensor):
        return source
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"`{name}` must be a tensor, not {type(source).__name__}")
    if source.__dlpack_device__()[0] != ROCM:
        raise ValueError(f"`{name}` is not in the memory of an AMD GPU")
    # The capsule is never marked as used, so its owner releases it.
    capsule = source.__dlpack__(stream=stream)
    unwrap = ctypes.PYFUNCTYPE(
        ctypes.POINTER(DLTensor), ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    raw = unwrap(capsule, b"dltensor").contents
    shape = raw.shape[: raw.ndim]
    strides = raw.strides[: raw.ndim] if raw.strides else dense(shape)
    if raw.lanes != 1:
        shape[-1] *= raw.lanes
        strides[:-1] = [stride * raw.lanes for stride in strides[:-1]]
    known = (dtype for dtype, kind in TYPES.items() if kind == (raw.code, raw.bits))
    dtype = next(known, f"DLPack's code {raw.code} with {raw.bits} bits")
    address = raw.data + raw.byte_offset
    return Tensor(address, tuple(shape), tuple(strides), dtype, raw.device_id)


def dense(shape: list[int]) -> list[int]:
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * shape[axis + 1]
    return strides
