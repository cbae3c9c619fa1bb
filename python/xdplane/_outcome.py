"""What became of a packet."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import Fault
from ._values import decode

if TYPE_CHECKING:
    from ._native import _Timer


class Verdict(enum.IntEnum):
    """What an XDP program returned, or the verdict with the effect of a tc program's code."""

    ABORTED = 0
    DROP = 1
    PASS = 2
    TX = 3
    REDIRECT = 4

    def __str__(self) -> str:
        return self.name


_VERDICTS = tuple(Verdict)


@dataclass(frozen=True)
class Event:
    """A record or a line of text that a program emitted."""

    #: `ringbuf`, `perf` or `printk`.
    kind: str
    #: The map that the record went to.
    map: str | None
    data: bytes
    #: The decoded record if its map has a type, or the text of `bpf_printk`. Otherwise `None`.
    value: Any


@dataclass(frozen=True)
class Redirect:
    """Where a packet goes."""

    #: `interface`, `broadcast`, `cpu`, `socket` or `nowhere`. A tc program may also give
    #: `ingress`, `peer` or `neighbour`, and the kernel backend `unreported`.
    kind: str
    #: The index of the interface, if there is exactly one.
    ifindex: int | None
    #: The indices of all the interfaces that get the packet.
    interfaces: list[int]
    cpu: int | None
    #: The queue of an AF_XDP socket.
    queue: int | None
    next_hop: str | None


@dataclass(frozen=True)
class Clone:
    """A copy of the packet that a tc program sent with `bpf_clone_redirect`."""

    redirect: Redirect
    data: bytes


@dataclass(frozen=True)
class Tunnel:
    """What a tc program gave to `bpf_skb_set_tunnel_key` and `bpf_skb_set_tunnel_opt`."""

    id: int
    remote: str
    local: str | None
    tos: int
    ttl: int
    label: int
    flags: int
    options: bytes


@dataclass(frozen=True)
class TimerRun:
    """One run of the callback of a `bpf_timer`."""

    function: str
    #: The map that holds the timer, and the bytes of its entry's key.
    map: str
    key: bytes
    #: What the clock read.
    time_ns: int
    events: list[Event]
    fault: Fault | None
    unknowns: list[str]


class Outcome:
    """What a program did with one packet. `bytes(outcome)` is its `data`."""

    __slots__ = ("_code", "_rest", "data", "verdict")

    def __init__(self, code: int, data: bytes, rest: _native.Outcome) -> None:
        #: Linux treats a return code that it does not know as ABORTED.
        self.verdict = _VERDICTS[code if code < len(_VERDICTS) else 0]
        #: The packet as the program left it.
        self.data = data
        self._code = code
        self._rest = rest

    @property
    def code(self) -> int:
        """The signed return value of the last tc program that ran, or else the XDP code."""
        code = self._rest.code()
        return self._code if code is None else code

    @property
    def bad_checksums(self) -> list[str]:
        """The checksums and lengths in `data` that a receiver would reject, tunnels included."""
        return self._rest.bad_checksums()

    @property
    def events(self) -> list[Event]:
        """What the program emitted, in order."""
        return [_event(*event) for event in self._rest.events()]

    @property
    def redirect(self) -> Redirect | None:
        """Where the packet goes, if the verdict is REDIRECT."""
        target = self._rest.redirect()
        return Redirect(**target) if target else None

    @property
    def mark(self) -> int:
        """The `skb->mark` that a tc or `cgroup_skb` program left."""
        return self._rest.skb()[0]

    @property
    def priority(self) -> int:
        """The `skb->priority` that a tc or `cgroup_skb` program left."""
        return self._rest.skb()[1]

    @property
    def tstamp(self) -> int:
        """The `skb->tstamp` that a tc program left."""
        return self._rest.skb()[2]

    @property
    def congestion(self) -> bool:
        """Whether a `cgroup_skb` egress program asked the sender to slow down."""
        return self._rest.congestion()

    @property
    def clones(self) -> list[Clone]:
        """The copies that tc programs sent, in order."""
        return [Clone(Redirect(**target), data) for target, data in self._rest.clones()]

    @property
    def tunnel(self) -> Tunnel | None:
        """The tunnel that a tc program chose."""
        tunnel = self._rest.tunnel()
        return Tunnel(**tunnel) if tunnel else None

    @property
    def timers(self) -> list[TimerRun]:
        """The timers that the packet made fire at once."""
        return [timer_run(timer) for timer in self._rest.timers()]

    @property
    def fault(self) -> Fault | None:
        """The fault that ended the run."""
        fault = self._rest.fault()
        return Fault(*fault) if fault else None

    @property
    def unknowns(self) -> list[str]:
        """What the result depended on and the engine lacked."""
        return self._rest.unknowns()

    def __bytes__(self) -> bytes:
        return self.data

    def __repr__(self) -> str:
        return f"<Outcome {self.verdict.name}, {len(self.data)} bytes>"


def timer_run(timer: _Timer) -> TimerRun:
    return TimerRun(
        function=timer["function"],
        map=timer["map"],
        key=timer["key"],
        time_ns=timer["time_ns"],
        events=[_event(*event) for event in timer["events"]],
        fault=Fault(*timer["fault"]) if timer["fault"] else None,
        unknowns=timer["unknowns"],
    )


def _event(kind: str, map_name: str | None, data: bytes, layout: _native.Layout | None) -> Event:
    value = None
    if kind == "printk":
        value = data.decode(errors="replace")
    elif layout and len(data) >= layout.size:
        value = decode(layout, data[: layout.size])
    return Event(kind, map_name, data, value)
