"""A loaded program with its maps and its clock."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Optional, SupportsBytes, SupportsIndex, Union

from . import _native
from ._check import verify
from ._errors import Error, UnknownResult
from ._globals import Globals
from ._maps import Maps, fill
from ._options import (
    File,
    Options,
    Programs,
    Seconds,
    moment,
    nanoseconds,
    native_options,
    on_clock,
    open_all,
)
from ._outcome import Outcome, TimerRun, timer_run

if TYPE_CHECKING:
    from typing_extensions import Unpack

# pytest then shows an error at the caller's line.
__tracebackhide__ = True

Packet = Union[bytes, bytearray, memoryview, SupportsBytes, Iterable[SupportsIndex]]
Direction = Optional[Literal["ingress", "egress"]]

#: Each is called with every new engine. The pytest plugin finds engines through this.
observers: list[Callable[[Engine], None]] = []


class Engine:
    """A loaded program with its maps, ready for packets.

    A program is anything that the command line takes as a PROG, such as `"block"`, `"filter.o"`,
    `"filter.c"` or `"filter.o:function"`. Several form a chain, or with tc programs a pipeline.
    `Options` lists the keyword arguments.
    """

    def __init__(self, *programs: Programs, **options: Unpack[Options]) -> None:
        self.programs = open_all(programs)
        self._options = native_options(self.programs, options)
        self._native = _native.Engine(self._options)
        self._maps = Maps(self._native)
        self._globals = Globals(self._native)
        #: How many packets have run.
        self.packets = 0
        #: Packets are recorded for `last_trace` until this many have run.
        self._record_until = 0
        self._recording: _native.Recording | None = None
        self._last: tuple[bytes, Direction, int] | None = None
        for name, contents in (options.get("maps") or {}).items():
            fill(self.maps[name], contents)
        for observer in observers:
            observer(self)

    @property
    def maps(self) -> Maps:
        """The maps by name."""
        return self._maps

    @property
    def globals(self) -> Globals:
        """The global variables by name."""
        return self._globals

    @property
    def notes(self) -> list[str]:
        """What is worth knowing about how the program runs here, such as a guessed map size."""
        return self._native.notes()

    def run(
        self, packet: Packet, direction: Direction = None, *, cpu: int = 0, check: bool = True
    ) -> Outcome:
        """Runs one Ethernet frame, which is anything that `bytes()` takes, such as a scapy packet.

        It is incoming, unless `direction` says otherwise or all the programs are for egress. `cpu`
        chooses among the engine's `workers`. Unless `check` is false, a fault raises `Fault`, and a
        result that a live host might not share raises `UnknownResult`.
        """
        frame = packet if type(packet) is bytes else _frame(packet)
        if self.packets < self._record_until:
            ran, self._recording = self._native.record(frame, direction, cpu, False)
        else:
            ran, self._recording = self._native.run(frame, direction, cpu), None
        self.packets += 1
        self._last = (frame, direction, cpu)
        code, data, is_troubled, rest = ran
        outcome = Outcome(code, data, rest)
        if is_troubled and check:
            _raise_trouble([outcome, *outcome.timers], outcome)
        return outcome

    def trace(
        self,
        packet: Packet,
        direction: Direction = None,
        *,
        cpu: int = 0,
        instructions: bool = False,
    ) -> str:
        """Runs a frame as `run` does, and returns what `xdplane trace` would print for it.

        A fault is part of the text, and raises nothing.
        """
        frame = _frame(packet)
        _, self._recording = self._native.record(frame, direction, cpu, instructions)
        self.packets += 1
        self._last = (frame, direction, cpu)
        return self._native.trace(self._recording, self.packets)

    def verify(self, linux: str | None = None) -> None:
        """Raises `RefusedError` unless Linux would load all the programs, as they are set up here.

        `linux` is a version such as `"6.1"`. The default is the running kernel's.
        """
        verify(self._native, linux)

    def record(self, packets: int) -> None:
        """Runs this many further packets in the interpreter, so that `last_trace` is exact."""
        self._record_until = 0 if self._native.is_in_kernel else self.packets + packets

    def last_trace(self) -> str:
        """The trace of the latest packet.

        Unless that packet was recorded, it runs again on a copy of the maps as they are now, and
        the text says so. The engine is not changed.
        """
        if self._recording:
            return self._native.trace(self._recording, self.packets)
        if not self._last:
            raise Error("no packet has run")
        changes = {"copied_maps": self._native.dump_maps().decode(), "backend": "interp"}
        copy = _native.Engine(self._options | changes)
        # The `set` option has just undone any changes to its variables.
        for name, _ in self._options["set"]:
            with contextlib.suppress(Error):
                Globals(copy)[name] = self.globals[name]
        copy.set_time(self.time_ns)
        _, recording = copy.record(*self._last, False)
        return (
            "note: this is a second run of the packet, on a copy of the maps as they are now,"
            f" so it may differ from the first\n{copy.trace(recording, self.packets)}"
        )

    @property
    def time(self) -> float:
        """What the program's clock reads, in seconds. It starts at zero, and moves only if told to.

        Setting it fires the timers that expire by then.
        """
        return self.time_ns / 10**9

    @time.setter
    def time(self, time: datetime | Seconds) -> None:
        self._set_time(moment(time))

    @property
    def time_ns(self) -> int:
        """The same clock in nanoseconds, as `bpf_ktime_get_ns` returns it."""
        return self._native.time_ns

    @time_ns.setter
    def time_ns(self, time_ns: int) -> None:
        self._set_time(time_ns)

    def advance(self, time: Seconds, *, check: bool = True) -> list[TimerRun]:
        """Moves the clock on, and returns the timers that fire. `check` is as in `run`."""
        return self._set_time(self.time_ns + nanoseconds(time), check=check)

    def dump_maps(self, path: File) -> None:
        """Saves all maps and globals in a file that `load_maps` and `--load-maps` read."""
        Path(path).write_bytes(self._native.dump_maps())

    def save_snapshot(self, path: File) -> None:
        """Saves the programs, settings, maps and clock in a file that is itself a PROG."""
        contents = self._native.snapshot()
        # As with `xdplane snapshot`, only its owner may read a new file.
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(contents)

    def __repr__(self) -> str:
        return f"Engine({', '.join(repr(program.name) for program in self.programs)})"

    def _set_time(self, time_ns: int, *, check: bool = True) -> list[TimerRun]:
        fired = [timer_run(timer) for timer in self._native.set_time(on_clock(time_ns))]
        if check:
            _raise_trouble(fired, None)
        return fired


def _frame(packet: Packet) -> bytes:
    if type(packet).__module__.startswith("scapy.") and type(packet).__name__ in ("IP", "IPv6"):
        advice = "the program expects an Ethernet frame, so put Ether() before this IP packet"
        warnings.warn(advice, stacklevel=3)
    return bytes(packet)


def _raise_trouble(runs: Iterable[Outcome | TimerRun], outcome: Outcome | None) -> None:
    runs = list(runs)
    faults = (run.fault for run in runs if run.fault)
    unknowns = (UnknownResult(why) for run in runs for why in run.unknowns)
    if error := next(faults, None) or next(unknowns, None):
        error.outcome = outcome
        raise error
