#!/usr/bin/env python3
"""Print our kernels beside Triton's best, and any other peers', on the same timing model.

Needs requirements.txt, cargo and LLVM 22; no GPU. Triton's kernels, every peer's modelled time and
our tuned options are kept in --cache, so a second run only models and checks our side.
"""

from __future__ import annotations

import argparse
import fnmatch
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import table
from ours import Ours
from problems import PROBLEMS, TARGETS
from timings import ROOT, Program, Refused, Timing, find_peers, model_peers, unmatched

PAGE = ROOT / "docs/performance.md"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--peers", type=Path, action="append", default=[], metavar="DIR", help="other kernels")
    add("--only", default="*", metavar="GLOB", help="cases to take, as in 'gfx950/*8192'")
    add("--retune", action="store_true", help="search our options again")
    add("--no-tune", action="store_true", help="take our default options as the tuned ones")
    add("--no-check", action="store_true", help="do not run our kernels on the simulator")
    add("--verbose", action="store_true", help="list every configuration's cycles")
    add("--write", action="store_true", help="update the table and the chart in docs/")
    add("--cache", type=Path, default=ROOT / "target/peers", metavar="DIR")
    add("--program", type=Path, metavar="FILE", help="a kernel-dsl program, to skip building one")
    args = parser.parse_args()
    if args.write and (args.only != "*" or args.no_tune or args.no_check):
        parser.error("--write needs every case, tuned and checked")
    for folder in args.peers:
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    return args


def our_timings(ours: Ours, args: argparse.Namespace) -> tuple[Timing | None, Timing | None]:
    """With default options and tuned. A kernel that is refused or wrong gets no time."""
    try:
        best = default = ours.model()
        if not args.no_tune:
            tuned = ours.tuned(args.cache / "tuned", args.retune)
            best = min(default, tuned, key=lambda timing: timing.cycles)
        for options in () if args.no_check else {default.config, best.config}:
            ours.check(options)
    except Refused as error:
        print(f"{ours.target}/{ours.problem.name}: {error}", file=sys.stderr)
        return None, None
    return default, best


def list_configurations(row: table.Row) -> None:
    timings = [(peer, timing) for peer, each in row.peers.items() for timing in each]
    timings += [("ours", timing) for timing in {row.default, row.tuned} if timing]
    for peer, timing in sorted(timings, key=lambda pair: pair[1].cycles):
        figures = f"{timing.cycles:9.0f} cycles, loop {timing.loop or 0:6.1%}"
        print(f"{row.target}/{row.problem}: {figures}, {peer} {timing.config or 'default'}")


def main() -> int:
    args = arguments()
    cases = [(target, problem) for target in TARGETS for problem in PROBLEMS]
    cases = [(t, p) for t, p in cases if fnmatch.fnmatch(f"{t}/{p.name}", args.only)]
    if not cases:
        raise Refused(f"no case matches {args.only}")
    if not args.program:
        subprocess.run(["cargo", "build", "--release", "-p", "kernel-dsl"], cwd=ROOT, check=True)
    program = Program((args.program or ROOT / "target/release/kernel-dsl").resolve())

    import sweep  # loads Triton, which --help should not wait for

    peers = [peer for folder in args.peers for peer in find_peers(folder)]
    known = {(target, problem.name) for target in TARGETS for problem in PROBLEMS}
    if stray := next((peer for peer in peers if (peer.target, peer.problem) not in known), None):
        raise Refused(f"{stray.folder}: {stray.target}/{stray.problem} is not in problems.py")
    rows = []
    for index, (target, problem) in enumerate(cases):
        print(f"[{index + 1}/{len(cases)}] {target}/{problem.name}", file=sys.stderr)
        folders = sweep.build(target, problem, args.cache / "triton")
        rivals = [peer for folder in folders for peer in find_peers(folder)]
        rivals += [peer for peer in peers if (peer.target, peer.problem) == (target, problem.name)]
        timings = defaultdict(list)
        for peer, timing in model_peers(program, rivals, args.cache / "timings"):
            timings[peer.name].append(timing)
        ours = our_timings(Ours(program, target, problem), args)
        rows.append(table.Row(target, problem.name, timings, *ours))
        if args.verbose:
            list_configurations(rows[-1])

    print(text := table.markdown(rows))
    for folder in args.peers:
        print(*unmatched(program, folder, peers), sep="\n")
    if args.write:
        marked = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)
        page = marked.sub(lambda _: text + "\n", PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(page, encoding="utf-8")
        PAGE.with_suffix(".svg").write_text(table.chart(rows), encoding="utf-8")
    return int(not all(row.tuned for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Refused, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
