"""Runs `kernel-dsl model` on folders of other people's kernels."""

from __future__ import annotations

import hashlib
import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
Entry = dict[str, Any]


class Refused(Exception):
    """`kernel-dsl` refused a kernel, or found it at fault."""


@dataclass(frozen=True)
class Program:
    path: Path

    def run(self, *arguments: str) -> str:
        done = subprocess.run([self.path, *arguments], capture_output=True, text=True, check=False)
        if done.returncode and not done.stdout.startswith("["):
            raise Refused((done.stdout + done.stderr).strip())
        return done.stdout

    def model(self, *arguments: str) -> list[Entry]:
        entries: list[Entry] = json.loads(self.run("model", "--json", *arguments))
        for entry in entries:
            if "error" in entry:
                raise Refused(entry["error"])
        return entries


@dataclass(frozen=True)
class Timing:
    """One solution of a problem. Several launches add up."""

    config: str
    microseconds: float
    loop: float | None  # the matrix pipe's use in the first launch's steady loop

    @staticmethod
    def of(config: str, launches: list[Entry]) -> Timing:
        steady = launches[0]["steady"] or {}
        microseconds = sum(launch["microseconds"] for launch in launches)
        return Timing(config, microseconds, steady.get("matrix_use"))


@dataclass(frozen=True)
class Peer:
    """A folder with a peer.json, and a capture in it or in each of its subfolders."""

    folder: Path
    name: str
    target: str
    problem: str

    @property
    def captures(self) -> list[Path]:
        return sorted(path.parent for path in self.folder.rglob("launch.json"))


def find_peers(folder: Path) -> Iterator[Peer]:
    for path in sorted(folder.rglob("peer.json")):
        try:
            notes = json.loads(path.read_bytes())
            if "problem" not in notes:
                continue
            peer = Peer(path.parent, notes["peer"], notes["target"], notes["problem"])
        except (ValueError, KeyError, TypeError) as error:
            raise Refused(f"{path} needs the fields peer, target and problem: {error}") from error
        if "skipped" not in notes and peer.captures:
            yield peer


def model_peers(program: Program, peers: list[Peer], cache: Path) -> list[tuple[Peer, Timing]]:
    """Results are kept until the capture or the timing model's source changes."""
    model = hashlib.sha256()
    for path in sorted((ROOT / "kernel-dsl/sim/src/timing").glob("*.rs")):
        model.update(path.read_bytes())
    cache.mkdir(parents=True, exist_ok=True)

    def one(peer: Peer) -> tuple[Peer, Timing] | None:
        key = model.copy()
        for capture in peer.captures:
            for file in sorted(capture.iterdir()):
                key.update(f"{file.resolve()} {file.stat().st_mtime_ns}".encode())
        saved = cache / f"{key.hexdigest()}.json"
        if not saved.exists():
            try:
                entries = program.model(*map(str, peer.captures))
            except Refused as error:
                print(f"{peer.folder} is left out: {error}", file=sys.stderr)
                return None
            saved.write_text(json.dumps(vars(Timing.of(peer.folder.name, entries))))
        return peer, Timing(**json.loads(saved.read_text()))

    return [result for result in map(one, peers) if result]


def unmatched(program: Program, folder: Path, peers: list[Peer]) -> Iterator[str]:
    """A line for each capture that names no problem, and for each kernel without a launch."""
    matched = {capture for peer in peers for capture in peer.captures}
    for path in sorted(folder.rglob("*")):
        is_capture = (path / "launch.json").exists() and path not in matched
        is_kernel = path.suffix in (".s", ".co", ".hsaco")
        if is_capture or (is_kernel and not path.with_name("launch.json").exists()):
            try:
                (entry,) = program.model(str(path))
            except Refused as error:
                yield f"{path}: {error}"
                continue
            figures = [f"{entry['microseconds']:.1f} µs"] if is_capture else []
            if steady := entry["steady"]:
                figures.append(f"{steady['matrix_use']:.1%} busy in the loop")
            yield f"{path}: {', '.join(figures)}"
