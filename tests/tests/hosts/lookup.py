"""Launches kernels/lookup.rs through the Python host, with its 4-bit codes given as bytes."""

import struct
import sys
from pathlib import Path

from dlpack import Tensor
from launch import Hip, Kernel

hip = Hip()
lookup = Kernel(hip, Path(sys.argv[1]))
codes = Tensor(hip.upload(b"\x21" * 32 + b"\x53" * 32), (2, 32), (32, 1), "u8")
scales = Tensor(hip.upload(bytes([127, 128, 126, 129])), (2, 2), (2, 1), "e8m0")
rows = Tensor(hip.upload(struct.pack("<2i", 1, -1)), (2,), (1,), "i32")
y = Tensor(hip.upload(b"\xff" * 512), (2, 64), (64, 1), "f32")
lookup(codes=codes, scales=scales, rows=rows, repeats=2, y=y)
values = struct.unpack("<128f", hip.download(y.address, 512))
print(*values[31:34], values[64])
odd = Tensor(codes.address, (2, 64), (65, 1), "u4")
short = Tensor(scales.address, (2, 1), (2, 1), "e8m0")
for given, factors in [(odd, scales), (codes, short)]:
    try:
        lookup(codes=given, scales=factors, rows=rows, repeats=2, y=y)
    except ValueError as refusal:
        print(refusal)
