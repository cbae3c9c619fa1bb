"""Programs, and the options with which they are loaded."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, TypedDict, Union

from . import _native
from ._errors import InvalidValueError
from ._outcome import Verdict
from ._values import as_bytes, text_of

# pytest then shows an error at the caller's line.
__tracebackhide__ = True

File = Union[str, "os.PathLike[str]"]
Seconds = Union[float, Decimal, timedelta]
Hook = Literal["tc-ingress", "tc-egress"]


class Program:
    """A program that has been read or compiled once, from which many engines can be made.

    `name` is anything that the command line takes as a PROG. A relative path starts at `folder`.
    """

    def __init__(self, name: File, folder: File = "") -> None:
        # A path means the file, even if a built-in program has the same name.
        is_bare_path = isinstance(name, os.PathLike) and os.sep not in os.fspath(name)
        text = os.path.join(os.curdir, name) if is_bare_path else os.fspath(name)
        self.name = os.fspath(name)
        self._native = _native.Program(folder, text)
        #: The file that it came from.
        self.path: Path | None = self._native.path
        self._stamp = self._file_stamp()

    def is_stale(self) -> bool:
        """Whether its file has changed since it was read."""
        return self._stamp != self._file_stamp()

    def _file_stamp(self) -> tuple[int, int] | None:
        status = self.path.stat() if self.path and self.path.exists() else None
        return (status.st_mtime_ns, status.st_size) if status else None

    def __repr__(self) -> str:
        return f"Program({self.name!r})"


#: One program, or a list of them, which is a chain or a pipeline.
Programs = Union[File, Program, Iterable[Union[File, Program]]]


class Options(TypedDict, total=False):
    """The keyword arguments of `Engine`. Each is like the command-line option of its name."""

    #: Globals to set before the program is loaded, including `const volatile` ones.
    set: Mapping[str, Any]
    #: For each map: a mapping, the path of a list, or keys whose values are to be 1.
    maps: Mapping[str, Any]
    load_maps: File
    map_size: Mapping[str, int]
    map_type: Mapping[str, str]
    inner_size: Mapping[str, int]
    inner_map: Mapping[str, str]
    event_type: Mapping[str, str]
    hook: Mapping[str, Hook | Iterable[Hook]]
    priority: Mapping[str, int]
    chain_on: Mapping[str, Verdict | Iterable[Verdict]]
    backend: Literal["jit", "interp", "kernel"]
    workers: int
    seed: int
    fuel: int
    ifindex: int
    queue: int
    boot_time: datetime | Seconds
    routes: File
    conntrack: File
    no_sockets: bool
    btf: File


def open_all(
    programs: Iterable[Programs], open_one: Callable[[File], Program] = Program
) -> list[Program]:
    opened = []
    for program in programs:
        if isinstance(program, Program):
            opened.append(program)
        elif isinstance(program, (str, os.PathLike)):
            opened.append(open_one(program))
        elif isinstance(program, Iterable) and as_bytes(program) is None:
            opened += open_all(program, open_one)
        else:
            raise TypeError(f"a program is a name or a path, not a {type(program).__name__}")
    return opened


def native_options(programs: list[Program], options: Options) -> dict[str, Any]:
    """The options as the native module takes them, with every key present."""
    given: dict[str, Any] = {name: it for name, it in options.items() if it is not None}
    known = list(Options.__annotations__)
    for name in options.keys() - known:
        raise TypeError(f"there is no option `{name}`; choose from: {', '.join(known)}")

    def pairs(option: str) -> list[tuple[str, Any]]:
        if not isinstance(table := given.get(option, {}), Mapping):
            raise TypeError(f"`{option}` takes a dict, not a {type(table).__name__}")
        return [(str(name), value) for name, value in table.items()]

    pairs("maps")
    native = {name: given.get(name) for name in known}
    for option in ("map_type", "inner_map", "event_type"):
        native[option] = [(name, str(value)) for name, value in pairs(option)]
    for option, least in (("map_size", 1), ("inner_size", 1), ("priority", 0)):
        native[option] = [(name, _number(option, it, least)) for name, it in pairs(option)]
    for option, least in (("workers", 1), ("fuel", 1), ("ifindex", 1), ("queue", 0), ("seed", 0)):
        if option in given:
            native[option] = _number(option, given[option], least)
    if "boot_time" in given:
        native["boot_time"] = moment(given["boot_time"])
    return native | {
        "programs": [program._native for program in programs],
        "set": [(name, as_bytes(value) or text_of(value)) for name, value in pairs("set")],
        "hook": [(name, hook) for name, hooks in pairs("hook") for hook in _several(hooks)],
        "chain_on": [
            (name, [Verdict(it) for it in _several(on)]) for name, on in pairs("chain_on")
        ],
        "copied_maps": None,
        "no_sockets": bool(given.get("no_sockets")),
    }


def nanoseconds(time: Seconds) -> int:
    if isinstance(time, timedelta):
        return time // timedelta(microseconds=1) * 1000
    if not isinstance(time, (int, float, Decimal)):
        raise TypeError(f"give a number of seconds or a timedelta, not a {type(time).__name__}")
    # By way of its text, so that 0.1 is exactly 100 ms.
    seconds = Decimal(str(time))
    if not seconds.is_finite():
        raise InvalidValueError(f"{time} is not a time")
    return round(seconds * 10**9)


def moment(time: datetime | Seconds) -> int:
    """Nanoseconds since 1970."""
    return on_clock(nanoseconds(time.timestamp() if isinstance(time, datetime) else time))


def on_clock(time_ns: int) -> int:
    if not 0 <= time_ns < 2**64:
        raise InvalidValueError("a time must lie between 1970, which is zero, and 2554")
    return time_ns


def _number(option: str, value: object, least: int) -> int:
    most = 2**64 - 1 if option == "seed" else 2**32 - 1
    if not isinstance(value, int):
        raise TypeError(f"`{option}` takes an int, not a {type(value).__name__}")
    if not least <= value <= most:
        raise InvalidValueError(f"`{option}` must be from {least} to {most:,}, not {value}")
    return value


def _several(value: Any) -> Iterable[Any]:
    return [value] if isinstance(value, (str, int)) else value
