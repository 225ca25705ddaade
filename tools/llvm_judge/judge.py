#!/usr/bin/env python3
"""Runs LLVM's own wait and hazard passes over kernels' assembly, and prints what they add.

The exit status is 1 if they add or tighten anything. XNACK is on wherever a chip has it. The lifted
code has no memory operands, so LLVM cannot judge barriers, fences or waits for copies to LDS.
"""

import argparse
import re
import sys
from pathlib import Path

from lift import CannotJudge, lift, run

PASSES = "si-insert-waitcnts,post-RA-hazard-rec,amdgpu-wait-sgpr-hazards"
WAIT = re.compile(r"(S_WAIT\w+) (?:\$\w+, )?(-?\d+).*debug-instr-number (\d+)")
# Bits of s_waitcnt_depctr that mean nothing, and that LLVM and its assembler set differently.
UNUSED_DEPCTR_BITS = 0x60

Waits = dict[int, tuple[str, int]]


def additions(after: str, waits: Waits) -> list[tuple[int, str]]:
    """What is new in the passes' output, each with the line of assembly that it precedes."""
    found: list[tuple[int, str]] = []
    untagged: list[str] = []
    for line in after.partition("body:")[2].splitlines():
        _, is_tagged, tag = line.partition("debug-instr-number ")
        if not is_tagged:
            if re.match(r"\s+(\$\S+ = )?[A-Z]", line):
                untagged.append(line.strip().removesuffix(" implicit $exec"))
            elif line.startswith("  bb.") and untagged[-1:] == ["S_WAIT_DSCNT 0"]:
                # For speed, LLVM drains LDS before a loop, rather than in its first iteration.
                untagged.pop()
            continue
        number = int(tag.split()[0].rstrip(","))
        found += [(number, text) for text in untagged]
        untagged = []
        if wait := WAIT.search(line):
            unused = UNUSED_DEPCTR_BITS if "DEPCTR" in wait[1] else 0
            if (waits[number][1] ^ int(wait[2])) & 0xFFFF & ~unused:
                found.append((number, f"tightened to {wait[1]} {int(wait[2]):#x}"))
    return found


def is_needless(number: int, text: str, lines: list[str], waits: Waits) -> bool:
    """Whether an addition does nothing for correctness, or only respells a wait that is there."""
    line = lines[number - 1].strip()
    # LLVM releases VGPRs early, and sets the mode that the kernel sets itself.
    if "S_SETREG" in text or line.startswith("s_endpgm") and re.match("S_NOP|S_SENDMSG", text):
        return True
    nearby = [waits.get(other) for other in range(number - 8, number + 4)]
    if pair := re.match(r"S_WAIT_(LOAD|STORE)CNT_DSCNT (\d+)", text):
        halves = [(f"S_WAIT_{pair[1]}CNT", int(pair[2]) >> 8), ("S_WAIT_DSCNT", int(pair[2]) & 255)]
        return all(half in nearby for half in halves)
    single = re.fullmatch(r"(S_WAIT_\w+) (\d+)", text)
    return bool(single and line.startswith("s_wait") and (single[1], int(single[2])) in nearby[5:])


def judge(assembly: str) -> list[str]:
    target = re.search(r"amdhsa--(gfx\w+)", assembly)
    if not target:
        raise CannotJudge("it has no .amdgcn_target")
    cpu, lines = target[1], assembly.split("\n")
    before = lift(assembly, cpu)
    features = "-real-true16" + ",+xnack" * cpu.startswith("gfx9")
    command = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={cpu}", f"-mattr={features}"]
    after = run([*command, "-x", "mir", f"-run-pass={PASSES}", "-o", "-"], before)
    waits = {int(number): (name, int(count)) for name, count, number in WAIT.findall(before)}
    return [
        f"{number}: {text}, at `{lines[number - 1].partition(';')[0].strip()}`"
        for number, text in additions(after, waits)
        if not is_needless(number, text, lines, waits)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    status = 0
    for file in parser.parse_args().files:
        try:
            found = judge(file.read_text())
        except (CannotJudge, OSError) as cause:
            found = [f" cannot be judged: {cause}"]
        for line in found:
            print(f"{file}:{line}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
