"""Seeded inputs for each problem, and its right results from NumPy in float64."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from problems import EXPERTS, TOP_K, Problem

Inputs = dict[str, np.ndarray]
# For each output, its values and the absolute error to allow.
Results = dict[str, tuple[np.ndarray, float]]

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
EPSILON = {"f32": 2**-23, "f16": 2**-10, "bf16": 2**-7, "i32": 0.0, "u8": 0.0}
# The relative error of one product, in the modes that drop bits of their f32 inputs.
PRODUCT_ERROR = {"tf32": 2**-9, "bf16x3": 2**-16}


def spread(a: np.ndarray, b: np.ndarray) -> float:
    """The largest RMS error in `a @ b` per unit of relative noise in its products."""
    return float(np.sqrt((a * a @ (b * b)).max()))


def outputs(problem: Problem) -> tuple[str, ...]:
    named = {"backward": ("dq", "dk", "dv"), "quantise": ("y", "scales")}
    return named.get(problem.kind, ("d", "o", "y"))


def reference(problem: Problem, inputs: Inputs) -> Results:
    if problem.kind in ("attn", "causal", "paged", "latent"):
        return {"o": attention(problem, inputs)}
    if problem.kind == "backward":
        return backward(problem, inputs)
    if problem.kind.startswith("experts"):
        return {"d": experts(problem, inputs)}
    return {"d": product(problem, inputs)} if problem.size[2] else row_wise(problem, inputs)


def attention(problem: Problem, inputs: Inputs) -> tuple[np.ndarray, float]:
    (m, n, d), (h, g), e = problem.size, problem.heads, problem.value_size
    q = inputs["q"].reshape(-1, m, h, g, d).transpose(0, 2, 3, 1, 4)

    def of_keys(name: str) -> np.ndarray:
        x = inputs[name]
        if "table" in inputs:
            x = x.reshape(inputs["table"].size, -1)[inputs["table"]]
        return x.reshape(problem.batch, n, h, 1, -1).transpose(0, 2, 3, 1, 4)

    v = of_keys("v" if "v" in inputs else "k")[..., :e]
    weights = np.exp(q @ of_keys("k").swapaxes(3, 4) * d**-0.5)
    weights = weights if problem.kind == "attn" else np.tril(weights, n - m)
    weights /= weights.sum(4, keepdims=True)
    # The weights are rounded for the second product.
    return (weights @ v).transpose(0, 3, 1, 2, 4), EPSILON[problem.dtype] / 2 * spread(weights, v)


def backward(problem: Problem, inputs: Inputs) -> Results:
    d, heads = problem.size[2], problem.batch
    q, k, v, d_o = (inputs[name].reshape(heads, -1, d) for name in ("q", "k", "v", "d_o"))
    log_total, delta = (inputs[name].reshape(heads, -1, 1) for name in ("log_total", "delta"))
    weights = np.exp(q @ k.swapaxes(1, 2) * d**-0.5 - log_total)
    d_scores = weights * (d_o @ v.swapaxes(1, 2) - delta) * d**-0.5
    factors = {
        "dq": (d_scores, k),
        "dk": (d_scores.swapaxes(1, 2), q),
        "dv": (weights.swapaxes(1, 2), d_o),
    }
    return {
        name: (a @ b, EPSILON[problem.dtype] * spread(a, b)) for name, (a, b) in factors.items()
    }


def experts(problem: Problem, inputs: Inputs) -> tuple[np.ndarray, float]:
    (m, n, k), slots = problem.size, inputs["slots"]
    a = inputs["a"].reshape(-1, k)[slots // TOP_K if "up" in inputs else slots]

    def times(name: str) -> np.ndarray:
        """A row for each slot, in the order of the slots' numbers."""
        rows = a @ inputs[name].reshape(EXPERTS, n, k)[inputs["experts"]].swapaxes(1, 2)
        return np.asarray(rows.reshape(-1, n)[np.argsort(slots.ravel())])

    x, atol = times("b"), k**1.5 * 2**-21
    if "up" in inputs:
        return x / (1 + np.exp(-x)) * times("up"), atol
    return (x * inputs["routing"][:, None]).reshape(m, TOP_K, n).sum(1), atol


def row_wise(problem: Problem, inputs: Inputs) -> Results:
    x = inputs["x"].reshape(problem.size[:2])
    if problem.kind == "rms-norm":
        return {"y": (x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * inputs["gain"], 0)}
    if problem.kind == "append":
        cache = np.full((2 * len(x), x.shape[1]), np.nan)
        cache[inputs["slots"]] = x
        return {"y": (cache, 0)}
    blocks = x.reshape(-1, 32)
    exponents = np.ceil(np.log2(np.abs(blocks).max(1, keepdims=True) / 6))
    codes = (blocks / 2**exponents).astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    return {"y": (codes[:, ::2] | codes[:, 1::2] << 4, 0), "scales": (exponents + 127, 0)}


def product(problem: Problem, inputs: Inputs) -> tuple[np.ndarray, float]:
    (m, n, k), batch = problem.size, problem.batch
    if problem.kind == "int4":
        zeros, scales = (inputs[name].repeat(128) for name in ("b_zeros", "b_scales"))
        b = ((inputs["b"] - zeros) * scales).astype(np.float16).astype(np.float64)
        inputs = {"a": inputs["a"], "b": b}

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


def draw(
    rng: np.random.Generator, problem: Problem, name: str, dtype: str, count: int
) -> tuple[bytes, np.ndarray]:
    """A buffer's bytes, and their values. Plain bytes hold scales, zero points or pairs of nibbles."""
    if dtype != "u8":
        drawn = rng.integers(-128, 128, count) if dtype == "i8" else rng.standard_normal(count)
        values = drawn.astype(NUMPY[dtype])
        return values.tobytes(), values.astype(np.float64)
    if name.endswith("_scales"):
        codes = rng.integers(124, 130, count, np.uint8)
        return codes.tobytes(), codes.view(ml_dtypes.float8_e8m0fnu).astype(np.float64)
    if name.endswith("_zeros"):
        codes = rng.integers(0, 16, count, np.uint8)
        return codes.tobytes(), codes.astype(np.float64)
    codes = rng.integers(0, 256, count, np.uint8)
    nibbles = np.stack([codes & 15, codes >> 4], 1).ravel()
    form = np.uint8 if problem.kind == "int4" else ml_dtypes.float4_e2m1fn
    return codes.tobytes(), nibbles.view(form).astype(np.float64)
