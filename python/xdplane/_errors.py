"""The exceptions. The native module finds them by name."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._outcome import Outcome


class Error(Exception):
    """The base of all of xdplane's exceptions."""

    def __str__(self) -> str:
        # KeyError would put the message in quotes.
        return str(self.args[0]) if self.args else ""

    def __reduce__(self) -> tuple[object, ...]:
        # An outcome cannot be sent to another process.
        return type(self), self.args, {k: v for k, v in vars(self).items() if k != "outcome"}


class NotFoundError(Error, KeyError):
    """There is no such program, function, map or global."""


class InvalidValueError(Error, ValueError):
    """A key, a value, a packet or an option is not valid."""


class LimitError(Error):
    """A map is full, or something is larger than one of xdplane's limits."""


class HostError(Error, OSError):
    """A file cannot be read, or the system has refused an operation."""


class LoadError(Error):
    """A file is damaged or does not compile, or the engine cannot run the program."""


class RefusedError(LoadError):
    """Linux would not load the program."""

    def __init__(self, message: str, verifier_log: str | None = None) -> None:
        super().__init__(message)
        #: All that Linux's verifier wrote, if the kernel itself was asked.
        self.verifier_log = verifier_log


class Fault(Error):
    """The program made a mistake at run time, such as a read past the end of the packet."""

    def __init__(self, message: str, line: int | None = None, source: str | None = None) -> None:
        super().__init__(message)
        place = re.match(rf"(.+?):{line}\b", message)
        #: The name of the source file, if the object was built with `-g`.
        self.file: str | None = place[1] if place else None
        #: The number of the line.
        self.line = line
        #: The text of the line.
        self.source = source
        #: What became of the packet. It is `None` if the fault came from moving the clock.
        self.outcome: Outcome | None = None

    def __str__(self) -> str:
        return super().__str__() + (f"\n    {self.line} | {self.source}" if self.source else "")


class UnknownResult(Error):
    """The result depends on something that the engine lacks, such as the host's routes."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        #: What became of the packet, with a placeholder for what was missing.
        self.outcome: Outcome | None = None
