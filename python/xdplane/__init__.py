"""Run unmodified XDP and tc programs on packets from Python, without root.

>>> import xdplane
>>> engine = xdplane.Engine("block", set={"rate": 10})
>>> engine.maps["blocked"]["10.0.0.0/8"] = 1
>>> ethernet = bytes.fromhex("020000000002 020000000001 0800")
>>> ipv4 = bytes.fromhex("4500001400000000 40110000 0a010203 c0000201")
>>> engine.run(ethernet + ipv4).verdict
<Verdict.DROP: 1>
"""

from . import _native
from ._check import Diagnostic, ProgramReport, Report, check
from ._coverage import Coverage
from ._engine import Engine
from ._errors import (
    Error,
    Fault,
    HostError,
    InvalidValueError,
    LimitError,
    LoadError,
    NotFoundError,
    RefusedError,
    UnknownResult,
)
from ._globals import Globals
from ._maps import Map, Maps
from ._options import Options, Program
from ._outcome import Clone, Event, Outcome, Redirect, TimerRun, Tunnel, Verdict
from ._values import Struct

__version__ = _native.VERSION

__all__ = [
    "Clone",
    "Coverage",
    "Diagnostic",
    "Engine",
    "Error",
    "Event",
    "Fault",
    "Globals",
    "HostError",
    "InvalidValueError",
    "LimitError",
    "LoadError",
    "Map",
    "Maps",
    "NotFoundError",
    "Options",
    "Outcome",
    "Program",
    "ProgramReport",
    "Redirect",
    "RefusedError",
    "Report",
    "Struct",
    "TimerRun",
    "Tunnel",
    "UnknownResult",
    "Verdict",
    "check",
]

# Tracebacks then show `xdplane.Fault`, and not the name of a private module.
for _name in __all__:
    globals()[_name].__module__ = __name__
