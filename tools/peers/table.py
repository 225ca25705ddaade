"""The comparison as a Markdown table and as an SVG chart."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from itertools import groupby
from statistics import geometric_mean

from problems import CDNA
from timings import Timing

TRITON = "Triton"
# A smaller difference than this is no loss: the model cannot tell.
TIE = 0.97


@dataclass(frozen=True)
class Row:
    section: str
    target: str
    problem: str
    peers: dict[str, list[Timing]]  # every configuration of each peer
    default: Timing | None
    tuned: Timing | None

    def best(self, peer: str) -> Timing:
        return min(self.peers[peer], key=lambda timing: timing.microseconds)

    def best_other(self) -> str | None:
        others = [peer for peer in self.peers if peer != TRITON]
        return min(others, key=lambda peer: self.best(peer).microseconds, default=None)

    def speedup(self, timing: Timing) -> float:
        return self.best(TRITON).microseconds / timing.microseconds

    def lead(self, timing: Timing) -> float:
        """The speedup over the best of all peers."""
        return min(self.best(peer).microseconds for peer in self.peers) / timing.microseconds


def cell(timing: Timing) -> str:
    return f"{timing.microseconds:.1f}" + (f" ({timing.loop:.0%})" if timing.loop else "")


def ratio(value: float) -> str:
    return f"**{value:.2f}**" if round(value, 2) < TIE else f"{value:.2f}"


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def cells(row: Row) -> dict[str, str]:
    other, ours = row.best_other(), row.default
    name = escape(other or "").replace("|", "&#124;")
    return {
        "Problem": row.problem,
        "Chip": row.target,
        "Ours": cell(ours) if ours else "refused",
        "Tuned": cell(row.tuned) if row.tuned else "",
        "Triton": cell(row.best(TRITON)),
        "Other peer": f"{name} {cell(row.best(other))}" if other else "",
        "× Triton": ratio(row.speedup(ours)) if ours else "",
        "× best": ratio(row.lead(ours)) if ours else "",
    }


def grid(rows: list[dict[str, str]], names: int) -> list[str]:
    """A table without its empty columns. All but the first `names` hold numbers."""
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    rule = "|" + "---|" * names + "--:|" * (len(columns) - names)
    return [line(columns), rule, *(line(row[column] for column in columns) for row in rows)]


def summary(name: str, rows: list[Row]) -> dict[str, str]:
    timed = [(row, row.default) for row in rows if row.default]
    speedups, leads = ([of(row, ours) for row, ours in timed] for of in (Row.speedup, Row.lead))
    return {
        "Problems": name,
        "Cases": f"{len(timed)}" + f" of {len(rows)}" * (len(timed) < len(rows)),
        "× Triton": f"{geometric_mean(speedups):.2f}" if timed else "",
        "× best": f"{geometric_mean(leads):.2f}" if timed else "",
        "Losses": str(sum(round(lead, 2) < TIE for lead in leads)),
    }


def markdown(rows: list[Row]) -> str:
    sections = {name: list(group) for name, group in groupby(rows, lambda row: row.section)}
    means = [summary(name, group) for name, group in sections.items()]
    means.insert(0, summary("All on CDNA", [row for row in rows if row.target in CDNA]))
    lines = grid(means, 1)
    for name, group in sections.items():
        lines += ["", f"### {name}", "", *grid([cells(row) for row in group], 2)]
    return "\n".join(lines)


def chart(rows: list[Row]) -> str:
    """Bars of speed relative to Triton's best, one panel for each CDNA target."""
    rows = [row for row in rows if row.target in CDNA]
    targets = list(dict.fromkeys(row.target for row in rows))
    problems = list(dict.fromkeys(row.problem for row in rows))
    left, top, panel, pitch = 150, 74, 380, 19
    most = min(4.0, max([2.0, *(row.speedup(row.default) for row in rows if row.default)]))
    unit, bottom = (panel - 70) / most, top + pitch * len(problems)
    width, height = left + panel * len(targets), bottom + 26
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
    legend = [("#2f6fde", "ours, with no options"), ("#e08a00", "best other peer")]
    for x, (colour, name) in zip((10, 170), legend):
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
        bars = [(row.default, 2, 9), (row.best(other) if other else None, 12, 4)]
        for (timing, down, thick), (colour, _) in zip(bars, legend):
            if timing:
                box(x, y + down, min(row.speedup(timing), most) * unit, thick, colour)
        if row.default:
            speedup = row.speedup(row.default)
            text(x + min(speedup, most) * unit + 4, y + 11, f"{speedup:.2f}")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'font-family="sans-serif" font-size="12" fill="#1c2430">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
