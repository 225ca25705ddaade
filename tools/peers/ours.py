"""Our kernel for each problem: modelled with default options and tuned, and checked."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from problems import Problem
from timings import ROOT, Program, Refused, Timing

EXAMPLES, OWN = ROOT / "examples/src", Path(__file__).with_name("kernels.rs")


def source(target: str, problem: Problem) -> tuple[Path, str]:
    """The file and the function. Any options in its attribute are dropped."""
    by_kind = {
        "attn": (EXAMPLES / "attention.rs", "attention"),
        "causal": (EXAMPLES / "causal.rs", "causal_attention"),
        "gelu": (EXAMPLES / "linear.rs", "linear_gelu"),
        "swiglu": (EXAMPLES / "fused.rs", "swiglu"),
        "bf16x3": (EXAMPLES / "sub_iterations.rs", "sgemm_bf16x3"),
    }
    if problem.kind in by_kind:
        return by_kind[problem.kind]
    if problem.batch > 1:
        return OWN, "batch"
    if problem.layout != "mk,nk":
        return OWN, problem.layout.replace(",", "_")
    by_dtype = {"fp8": (OWN, f"fp8_{target}"), "i8": (OWN, "bytes")}
    return by_dtype.get(problem.dtype, (EXAMPLES / "matmul.rs", "matmul"))


def extents(problem: Problem, small: bool = False) -> str:
    """The problem's extents. Small ones can be simulated whole, and keep the ragged edges."""
    (m, n, k), batch = problem.size, problem.batch
    if small:
        m, n = (min(x, 256 + x % 256) for x in (m, n))
        k, batch = min(k, max(k // 32, 512) // 256 * 256 + k % 256), min(batch, 2)
    if problem.kind in ("attn", "causal"):
        m, n = (2 * m, 2 * n) if small else (m, n)
        return f"H={batch},M={m},N={n},D={k},E={k},scale=0.1275"
    return f"B={batch}," * (batch > 1) + f"M={m},N={n},K={k}"


@dataclass(frozen=True)
class Ours:
    program: Program
    target: str
    problem: Problem

    def arguments(self, options: str, small: bool = False) -> list[str]:
        file, kernel = source(self.target, self.problem)
        chosen = ["--kernel", kernel, "--target", self.target, "--fresh"]
        size = ["--size", extents(self.problem, small)]
        return [str(file), *chosen, *size, *(["--set", options] if options else [])]

    def model(self, options: str = "") -> Timing:
        (entry,) = self.program.model(*self.arguments(options))
        return Timing.of(options, [entry])

    def check(self, options: str) -> None:
        """Raises unless the kernel is right, with no finding, on the simulator."""
        self.program.run("check", *self.arguments(options, small=True))

    def tuned(self, cache: Path, retune: bool) -> Timing:
        """Options found earlier are modelled again, unless they no longer compile."""
        saved = cache / f"{self.target}-{self.problem.name}.txt"
        if saved.exists() and not retune:
            try:
                return self.model(saved.read_text())
            except Refused:
                pass
        (tuning,) = json.loads(self.program.run("tune", "--json", *self.arguments("")))
        cache.mkdir(parents=True, exist_ok=True)
        saved.write_text(tuning["best"]["options"])
        return self.model(tuning["best"]["options"])
