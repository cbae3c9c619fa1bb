"""Whether Linux would load a program."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from . import _native
from ._errors import RefusedError
from ._options import File, Options, Program, native_options, open_all

if TYPE_CHECKING:
    from typing_extensions import Unpack

# pytest then shows an error at the caller's line.
__tracebackhide__ = True


@dataclass(frozen=True)
class Diagnostic:
    """One thing that is wrong with a program."""

    #: `refused`, `undecided`, `unsupported` or `fault`.
    level: str
    #: A name for its sort, such as `packet-bounds`.
    code: str
    program: str
    message: str
    help: str | None
    #: Where it shows, if the object was built with `-g`.
    file: str | None
    line: int | None
    source: str | None
    #: All of the above in one line.
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class ProgramReport:
    """One of the object's programs."""

    name: str
    section: str
    instructions: int
    #: How many instructions the verifier visited, of the million that it allows.
    verified_instructions: int | None
    oldest_linux: str | None
    helpers: list[str]


@dataclass(frozen=True, repr=False)
class Report:
    """The answer of `xdplane check`. It is true if that would exit with 0."""

    ok: bool
    #: The version whose rules were applied, and the oldest that would load the object.
    linux: str
    oldest_linux: str | None
    diagnostics: list[Diagnostic]
    programs: list[ProgramReport]

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        answer = f"Linux {self.linux} would load it" if self.ok else "the check has failed"
        return "\n".join([answer, *map(str, self.diagnostics)])

    def __repr__(self) -> str:
        return f"<Report: {self.diagnostics[0] if self.diagnostics and not self.ok else self}>"


def check(
    program: File | Program,
    *,
    linux: str | None = None,
    kernel: bool = True,
    **options: Unpack[Options],
) -> Report:
    """Checks every program of an object, or the one that is named, as `xdplane check` does.

    `linux` is a version such as `"6.1"`; the default is the running kernel's. A process that may
    load programs also asks that kernel, unless `kernel` is false.
    """
    if "maps" in options:
        raise TypeError("check() fills no maps; to check the targets of tail calls, use verify()")
    report = _native.check(native_options(open_all([program]), options), linux, kernel)
    return Report(
        ok=report["ok"],
        linux=report["linux"],
        oldest_linux=report["oldest_linux"],
        diagnostics=[Diagnostic(**it) for it in report["diagnostics"]],
        programs=[ProgramReport(**it) for it in report["programs"]],
    )


def verify(engine: _native.Engine, linux: str | None) -> None:
    if refusals := _native.refusals(engine, linux):
        raise RefusedError("\n".join(Diagnostic(**it).text for it in refusals))
