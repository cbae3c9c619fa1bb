"""How often each line and branch of the programs has run."""

from __future__ import annotations

import itertools
import os
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Optional

from . import _native
from ._engine import Engine
from ._options import File

#: A line's number, its runs if it has instructions, and the runs of both ways of each branch.
Line = tuple[int, Optional[int], Sequence[Sequence[int]]]
#: Plain data, which another process can be sent.
Counts = list[tuple[str, list[Line]]]


class Coverage:
    """The counts of any number of engines, by source file."""

    def __init__(self) -> None:
        self._native = _native.Coverage()
        self._engines: weakref.WeakSet[Engine] = weakref.WeakSet()
        self._folders = {Path.cwd()}
        self._merged: Counts = []

    def watch(self, engine: Engine) -> None:
        """Counts all that an engine runs from now on, which it then does in the interpreter."""
        if engine in self._engines:
            return
        self._native.watch(engine._native)
        self._engines.add(engine)
        self._folders.update(it.path.absolute().parent for it in engine.programs if it.path)
        weakref.finalize(engine, self._native.collect, engine._native)

    def lines(self) -> dict[str, dict[int, int]]:
        """For each file, the runs of each line that has instructions."""
        return {
            name: {number: runs for number, runs, _ in lines if runs is not None}
            for name, lines in self._counts()
        }

    def lcov(self) -> str:
        """The counts as a tracefile for `genhtml` and other tools."""
        return "".join(f"{it}\n" for file in self._counts() for it in _lcov_record(*file))

    def write_lcov(self, path: File) -> None:
        """Writes that tracefile."""
        Path(path).write_text(self.lcov(), encoding="utf-8")

    def summary(self) -> str:
        """A line for each file, with how many of its lines and branches have run."""
        return "\n".join(
            f"{name}: {_share(_line_runs(lines))} lines, {_share(_branch_runs(lines))} branches"
            for name, lines in self._counts()
        )

    def _counts(self) -> Counts:
        for engine in list(self._engines):
            self._native.collect(engine._native)
            self._native.watch(engine._native)
        files: dict[str, dict[int, Line]] = {}
        for name, lines in self._native.files(sorted(self._folders)) + self._merged:
            known = files.setdefault(os.path.abspath(name) if os.path.exists(name) else name, {})
            for line in lines:
                known[line[0]] = _add(known[line[0]], line) if line[0] in known else line
        return [(name, [it[n] for n in sorted(it)]) for name, it in sorted(files.items())]

    def _merge(self, counts: Counts) -> None:
        self._merged += counts


def _add(one: Line, other: Line) -> Line:
    runs = None if one[1] is None and other[1] is None else (one[1] or 0) + (other[1] or 0)
    pairs = itertools.zip_longest(one[2], other[2], fillvalue=(0, 0))
    return one[0], runs, [(a[0] + b[0], a[1] + b[1]) for a, b in pairs]


def _line_runs(lines: list[Line]) -> list[int]:
    return [runs for _, runs, _ in lines if runs is not None]


def _branch_runs(lines: list[Line]) -> list[int]:
    return [runs for _, _, branches in lines for ways in branches for runs in ways]


def _hit(runs: list[int]) -> int:
    return sum(map(bool, runs))


def _share(runs: list[int]) -> str:
    return f"{_hit(runs)} of {len(runs)}"


def _lcov_record(name: str, lines: list[Line]) -> Iterable[str]:
    # The format has no escapes, and a line end would start another record.
    yield from ("TN:", "SF:" + "".join(it if it.isprintable() else "?" for it in name))
    for number, _, branches in lines:
        for block, ways in enumerate(branches):
            for way, taken in enumerate(ways):
                yield f"BRDA:{number},{block},{way},{taken if any(ways) else '-'}"
    yield from (f"BRF:{len(_branch_runs(lines))}", f"BRH:{_hit(_branch_runs(lines))}")
    yield from (f"DA:{number},{runs}" for number, runs, _ in lines if runs is not None)
    yield from (f"LF:{len(_line_runs(lines))}", f"LH:{_hit(_line_runs(lines))}", "end_of_record")
