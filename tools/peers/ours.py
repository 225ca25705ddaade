"""Our kernel for each problem: modelled with no options, checked, and on request tuned."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from problems import EXPERTS, TOP_K, Problem
from timings import ROOT, Program, Timing

EXAMPLES, OWN = ROOT / "examples/src", Path(__file__).with_name("kernels.rs")
# For a kind of problem, the example's file and function.
KERNELS = {
    "attn": ("attention.rs", "attention"),
    "causal": ("causal.rs", "causal_attention"),
    "backward": ("backward.rs", "attention_backward"),
    "gelu": ("linear.rs", "linear_gelu"),
    "swiglu": ("fused.rs", "swiglu"),
    "bf16x3": ("sub_iterations.rs", "sgemm_bf16x3"),
    "block-scaled": ("quantised.rs", "block_scaled"),
    "mx": ("quantised.rs", "mxfp4"),
    "int4": ("quantised.rs", "int4_weights"),
    "quantise": ("quantised.rs", "quantise"),
    "paged": ("serving.rs", "paged_prefill"),
    "latent": ("serving.rs", "latent_decode"),
    "experts-up": ("serving.rs", "experts_up"),
    "experts-down": ("serving.rs", "experts_down"),
    "rms-norm": ("serving.rs", "rms_norm"),
    "append": ("serving.rs", "append"),
}


def source(target: str, problem: Problem) -> tuple[Path, str]:
    """The file and the function. Any options in its attribute are dropped."""
    if problem.kind in KERNELS:
        file, function = KERNELS[problem.kind]
        if problem.dtype == "bf16.e2m1":
            function = "mxfp4_weights"
        if problem.kind == "paged" and problem.size[0] == 1:
            function = "paged_decode"
        return EXAMPLES / file, function
    if problem.batch > 1:
        return OWN, "batch"
    if problem.layout != "mk,nk":
        return OWN, problem.layout.replace(",", "_")
    by_dtype = {"fp8": (OWN, f"fp8_{target}"), "i8": (OWN, "bytes")}
    return by_dtype.get(problem.dtype, (EXAMPLES / "matmul.rs", "matmul"))


def extents(function: str, problem: Problem) -> str:
    (m, n, k), (h, g), batch = problem.size, problem.heads, problem.batch
    heads = f"D={k},E={problem.value_size},scale=0.1275"
    pages = f"B={batch},N={n},P={batch * n // problem.page}"
    if function.startswith("experts"):
        blocks = f"G={m * TOP_K // problem.slots},M={problem.slots}"
        return f"Q={m},S={m * TOP_K},X={EXPERTS},{blocks},N={n},K={k},top_k={TOP_K}"
    return {
        "attention": f"H={batch},M={m},N={n},{heads}",
        "causal_attention": f"H={batch},M={m},N={n},{heads}",
        "attention_backward": f"H={batch},G=1,M={m},N={n},{heads}",
        "paged_decode": f"{pages},S=16,H={h},G={g},{heads}",
        "paged_prefill": f"{pages},S=16,H={h},G={g},{heads},Q={batch * m},C={batch + 1},M={m},window={n}",
        "latent_decode": f"{pages},H={g},C=512,R=64,scale=0.06",
        "rms_norm": f"M={m},N={n},epsilon=0.00001",
        "append": f"Q={m},P={2 * m},D={n}",
        "quantise": f"M={m},K={n}",
    }.get(function, f"B={batch}," * (batch > 1) + f"M={m},N={n},K={k}")


def small(problem: Problem) -> Problem:
    """A size that can be simulated whole, with the same ragged edges."""
    (m, n, k), group = problem.size, problem.heads[1]
    m, n = (min(x, 256 + x % 256) for x in (m, n))
    if problem.kind in ("attn", "causal", "backward", "paged", "latent"):
        return replace(problem, size=(m, n, k), batch=1, heads=(1, group if m == 1 else 1))
    k = min(k, max(k // 64, 512) // 256 * 256 + k % 256)
    return replace(problem, size=(m, n, k), batch=min(problem.batch, 2))


@functools.cache
def check(program: Program, *arguments: str) -> None:
    """Many problems share a member and a small size."""
    program.run("check", *arguments)


@dataclass(frozen=True)
class Ours:
    program: Program
    target: str
    problem: Problem
    cache: Path

    def arguments(self, problem: Problem, options: str = "") -> list[str]:
        file, function = source(self.target, problem)
        arguments = [str(file), "--kernel", function, "--target", self.target, "--fresh"]
        arguments += ["--size", extents(function, problem)]
        if problem.kind == "attn":
            arguments += ["--set", f"tile(D = {problem.size[2]}, E = {problem.value_size})"]
        tables = problem.tables()
        if function == "paged_prefill":
            tables["starts"] = np.arange(problem.batch + 1) * problem.size[0]
        self.cache.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            np.save(path := self.cache / f"{self.target}-{problem.name}-{name}.npy", table)
            arguments += ["--data", f"{name}={path}"]
        return arguments + (["--set", options] if options else [])

    def model(self, options: str = "") -> Timing:
        (entry,) = self.program.model(*self.arguments(self.problem, options))
        return Timing.of(entry["options"], [entry])

    def check(self, timing: Timing) -> None:
        """Raises unless the member that was timed is right, with no finding, on the simulator."""
        check(self.program, *self.arguments(small(self.problem), timing.config))

    def tuned(self) -> Timing:
        (tuning,) = json.loads(self.program.run("tune", "--json", *self.arguments(self.problem)))
        return self.model(tuning["best"]["options"])
