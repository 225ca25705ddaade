"""The comparison as a Markdown table and as an SVG chart."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from statistics import geometric_mean

from timings import Timing

TRITON = "Triton"


@dataclass(frozen=True)
class Row:
    target: str
    problem: str
    peers: dict[str, list[Timing]]  # every configuration of each peer
    default: Timing | None
    tuned: Timing | None

    def best(self, peer: str) -> Timing:
        return min(self.peers[peer], key=lambda timing: timing.cycles)

    def best_other(self) -> str | None:
        others = [peer for peer in self.peers if peer != TRITON]
        return min(others, key=lambda peer: self.best(peer).cycles, default=None)

    def speedup(self, timing: Timing) -> float:
        return self.best(TRITON).cycles / timing.cycles

    def lead(self, timing: Timing) -> float:
        """The speedup over the best of all peers."""
        return min(self.best(peer).cycles for peer in self.peers) / timing.cycles


def cell(timing: Timing | None) -> str:
    if not timing:
        return "refused"
    return f"{timing.microseconds:.1f}" + (f" ({timing.loop:.1%})" if timing.loop else "")


def ratio(value: float) -> str:
    return f"**{value:.2f}**" if round(value, 2) < 1 else f"{value:.2f}"


def markdown(rows: list[Row]) -> str:
    lines = []
    for target in dict.fromkeys(row.target for row in rows):
        lines += [
            f"### {target}\n",
            "| Problem | Default | Tuned | Triton | Other peer | × Triton | × best | LDS | L2 |",
            "|---|--:|--:|--:|--:|--:|--:|--:|--:|",
        ]
        for row in (row for row in rows if row.target == target):
            triton, other, ours = row.best(TRITON), row.best_other(), row.tuned
            cells = [row.problem, cell(row.default), cell(ours), cell(triton)]
            name = escape(other or "").replace("|", "&#124;")
            cells.append(f"{name} {cell(row.best(other))}" if other else "")
            if ours:
                cells += [ratio(row.speedup(ours)), ratio(row.lead(ours))]
                cells.append(f"{ours.lds_bytes / max(triton.lds_bytes, 1):.2f}")
                cells.append(f"{ours.l2_bytes / triton.l2_bytes:.2f}")
            lines.append(f"| {' | '.join(cells + [''] * (9 - len(cells)))} |")
        lines.append("")
    return "\n".join([*lines, summary(rows)])


def summary(rows: list[Row]) -> str:
    tuned = [(row, row.tuned) for row in rows if row.tuned]
    default = [row.speedup(row.default) for row in rows if row.default]
    if not tuned or not default:
        return "None of our kernels compiled."
    losses = sum(round(row.lead(ours), 2) < 1 for row, ours in tuned)
    conflicts = sum(ours.conflicts > 0 for _, ours in tuned)
    configs = sum(len(row.peers[TRITON]) for row in rows)
    return (
        f"Geometric mean over {len(tuned)} of {len(rows)} cases, against the best of {configs} "
        f"Triton configurations in all:\n"
        f"**{geometric_mean(row.speedup(ours) for row, ours in tuned):.2f}×** tuned, and "
        f"{geometric_mean(default):.2f}× with default options. Against the best peer of each case it "
        f"is {geometric_mean(row.lead(ours) for row, ours in tuned):.2f}×.\n"
        f"Cases lost to a peer: {losses}. Tuned loops with bank conflicts: {conflicts}."
    )


def chart(rows: list[Row]) -> str:
    """Bars of speed relative to Triton's best, one panel for each target."""
    targets = list(dict.fromkeys(row.target for row in rows))
    problems = list(dict.fromkeys(row.problem for row in rows))
    left, top, panel, pitch = 130, 74, 380, 24
    most = max([2.0, *(row.speedup(row.tuned) for row in rows if row.tuned)])
    unit, bottom = (panel - 70) / most, top + pitch * len(problems)
    width, height = left + panel * len(targets), bottom + 26
    blue, pale, orange = "#2f6fde", "#a9c3f2", "#e08a00"
    parts = []

    def text(x: float, y: float, words: str, style: str = "") -> None:
        parts.append(f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>')

    def box(x: float, y: float, w: float, h: float, colour: str) -> None:
        parts.append(f'<rect x="{x:.1f}" y="{y}" width="{w:.1f}" height="{h}" fill="{colour}"/>')

    box(0, 0, width, height, "#fff")
    text(
        10,
        22,
        "Modelled speed, as a multiple of tuned Triton's",
        'font-size="15" font-weight="600"',
    )
    legend = [(blue, "tuned"), (pale, "default options"), (orange, "best other peer")]
    for x, (colour, name) in zip((10, 80, 210), legend):
        box(x, 33, 10, 10, colour)
        text(x + 15, 42, name)
    for index, problem in enumerate(problems):
        text(left - 8, top + pitch * index + 13, problem, 'text-anchor="end"')
    for index, target in enumerate(targets):
        text(left + panel * index, top - 10, target, 'font-weight="600"')
        for tick in range(0, int(most) + 1, 1 + int(most) // 8):
            box(left + panel * index + tick * unit, top - 4, 1, bottom - top + 4, "#c4cad4")
            text(
                left + panel * index + tick * unit, bottom + 14, f"{tick}×", 'text-anchor="middle"'
            )
    for row in rows:
        x, y = left + panel * targets.index(row.target), top + pitch * problems.index(row.problem)
        other = row.best_other()
        bars = [
            (row.tuned, 0, 9),
            (row.default, 10, 4),
            (row.best(other) if other else None, 15, 4),
        ]
        for (timing, down, thick), (colour, _) in zip(bars, legend):
            if timing:
                box(x, y + down, min(row.speedup(timing), most) * unit, thick, colour)
        if row.tuned:
            text(x + row.speedup(row.tuned) * unit + 4, y + 9, f"{row.speedup(row.tuned):.2f}")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'font-family="sans-serif" font-size="12" fill="#1c2430">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
