#!/usr/bin/env python3
"""Print our kernels, with no options, beside Triton's best and any other peers', on one timing model.

Needs requirements.txt, cargo and LLVM 22; no GPU. Triton's kernels and every peer's modelled time
are kept in --cache, so a second run only models and checks our side.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from os import cpu_count
from pathlib import Path

import table
from ours import Ours
from problems import CASES, Problem
from timings import ROOT, Peer, Program, Refused, Timing, find_peers, model_peers, unmatched

PAGE = ROOT / "docs/performance.md"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--peers", type=Path, action="append", default=[], metavar="DIR", help="other kernels")
    add("--only", default="*", metavar="GLOB", help="cases to take, as in 'gfx950/*8192'")
    add("--tune", default="", metavar="GLOB", help="cases in which to tune our kernel too")
    add("--no-check", action="store_true", help="do not run our kernels on the simulator")
    add("--verbose", action="store_true", help="list every configuration's time")
    add("--write", action="store_true", help="update the tables and the chart in docs/")
    add("--cache", type=Path, default=ROOT / "target/peers", metavar="DIR")
    add("--program", type=Path, metavar="FILE", help="a kernel-dsl program, to skip building one")
    args = parser.parse_args()
    if args.write and (args.only != "*" or args.no_check):
        parser.error("--write needs every case, checked")
    for folder in args.peers:
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    return args


def our_timings(ours: Ours, args: argparse.Namespace) -> tuple[Timing | None, Timing | None]:
    """With no options, and tuned if asked. A kernel that is refused or wrong gets no time."""
    case = f"{ours.target}/{ours.problem.name}"
    try:
        default, tuned = ours.model(), ours.tuned() if fnmatch(case, args.tune) else None
        for timing in () if args.no_check else filter(None, {default, tuned}):
            ours.check(timing)
    except Refused as error:
        print(f"{case}: {error}", file=sys.stderr)
        return None, None
    return default, tuned


def list_configurations(row: table.Row) -> None:
    timings = [(peer, timing) for peer, each in row.peers.items() for timing in each]
    timings += [("ours", timing) for timing in {row.default, row.tuned} if timing]
    for peer, timing in sorted(timings, key=lambda pair: pair[1].microseconds):
        figures = f"{timing.microseconds:9.1f} µs, loop {timing.loop or 0:6.1%}"
        print(f"{row.target}/{row.problem}: {figures}, {peer} {timing.config}")


def main() -> int:
    args = arguments()
    cases = [case for case in CASES if fnmatch(f"{case[1]}/{case[2].name}", args.only)]
    if not cases:
        raise Refused(f"no case matches {args.only}")
    if not args.program:
        subprocess.run(["cargo", "build", "--release", "-p", "kernel-dsl"], cwd=ROOT, check=True)
    program = Program((args.program or ROOT / "target/release/kernel-dsl").resolve())

    import sweep  # loads Triton, which --help should not wait for

    peers = [peer for folder in args.peers for peer in find_peers(folder)]
    known = {(target, problem.name) for _, target, problem in CASES}
    if stray := next((peer for peer in peers if (peer.target, peer.problem) not in known), None):
        raise Refused(f"{stray.folder}: {stray.target}/{stray.problem} is not in problems.py")

    def compare(section: str, target: str, problem: Problem, rivals: list[Peer]) -> table.Row:
        timings = defaultdict(list)
        for peer, timing in model_peers(program, rivals, args.cache / "timings"):
            timings[peer.name].append(timing)
        ours = our_timings(Ours(program, target, problem, args.cache / "tables"), args)
        print(f"{target}/{problem.name} is done", file=sys.stderr)
        return table.Row(section, target, problem.name, timings, *ours)

    with ThreadPoolExecutor(cpu_count()) as pool:
        pending = []
        for section, target, problem in cases:
            folders = sweep.build(target, problem, args.cache / "triton")
            rivals = [peer for folder in folders for peer in find_peers(folder)]
            rivals += [p for p in peers if (p.target, p.problem) == (target, problem.name)]
            pending.append(pool.submit(compare, section, target, problem, rivals))
        rows = [each.result() for each in pending]

    for row in rows if args.verbose else ():
        list_configurations(row)
    print(text := table.markdown(rows))
    for folder in args.peers:
        print(*unmatched(program, folder, peers), sep="\n")
    if args.write:
        marked = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)
        page = marked.sub(lambda _: text + "\n", PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(page, encoding="utf-8")
        PAGE.with_suffix(".svg").write_text(table.chart(rows), encoding="utf-8")
    return int(not all(row.default for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Refused, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
