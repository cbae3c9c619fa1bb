"""The pytest plugin: the `xdp` fixture, the trace of a failed test's last packet, and coverage."""

from __future__ import annotations

import functools
import os
import warnings
import weakref
from collections import deque
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pytest

from . import _check, _engine
from ._coverage import Coverage
from ._engine import Engine
from ._errors import Error, NotFoundError
from ._options import File, Options, Program, Programs, open_all

if TYPE_CHECKING:
    from typing_extensions import Unpack

# pytest then shows an error at the caller's line.
__tracebackhide__ = True

#: In each test, an engine records this many packets for the trace. The rest run at full speed.
_RECORDED_PACKETS = 200
#: A report shows this many engines, and this many lines from each end of a long trace.
_SHOWN_ENGINES = 4
_SHOWN_LINES = 150


class Loader:
    """The type of the `xdp` fixture. Calling it makes an engine."""

    def __init__(self, config: pytest.Config, folder: Path, cache: dict[Any, Program]) -> None:
        self._config = config
        self._folder = folder
        self._cache = cache

    def __call__(
        self, *programs: Programs, verify: bool = True, **options: Unpack[Options]
    ) -> Engine:
        """As `Engine`, followed by `Engine.verify` unless `verify` is false.

        A function that the test later puts into a program array is verified then.

        A file is looked for next to the test, and then in the current directory. Each program is
        read or compiled once for the whole session.
        """
        given: dict[str, Any] = {"backend": self._config.getoption("xdplane_backend"), **options}
        for option in given.keys() & {"load_maps", "routes", "conntrack", "btf"}:
            given[option] = self._near(given[option])
        if isinstance(given.get("maps"), dict):
            given["maps"] = {name: self._near(it) for name, it in given["maps"].items()}
        engine = Engine(open_all(programs, self._open), **cast("Options", given))
        if verify:
            linux = self._config.getoption("xdplane_linux")
            engine.verify(linux)
            engine.maps._checks.append(functools.partial(_check.verify, engine._native, linux))
        return engine

    def _near(self, value: object) -> object:
        is_near = isinstance(value, (str, os.PathLike)) and (self._folder / value).exists()
        return self._folder / cast("File", value) if is_near else value

    def _open(self, name: File) -> Program:
        try:
            return self._open_in(self._folder, name)
        except NotFoundError as error:
            try:
                return self._open_in(Path.cwd(), name)
            except NotFoundError:
                raise error from None

    def _open_in(self, folder: Path, name: File) -> Program:
        known = self._cache.get((folder, name))
        # A test may write the file itself, and then write it again.
        if not known or known.is_stale():
            known = self._cache[folder, name] = Program(name, folder)
        return known


class _Session:
    """Follows every engine of the session, whether or not the fixture has made it."""

    def __init__(self, config: pytest.Config) -> None:
        self.programs: dict[Any, Program] = {}
        self._config = config
        self._shows_traces = not config.getoption("xdplane_no_trace")
        lcov = config.getoption("xdplane_lcov")
        self._lcov: Path | None = config.invocation_params.dir / lcov if lcov else None
        self._coverage = Coverage()
        self._summary = ""
        #: For each engine, how many packets it had run when the test began.
        self._marks: weakref.WeakKeyDictionary[Engine, int] = weakref.WeakKeyDictionary()
        #: Keeps an engine for the report even if the test does not keep it.
        self._newest: deque[Engine] = deque(maxlen=_SHOWN_ENGINES)

    def observe(self, engine: Engine) -> None:
        self._newest.append(engine)
        self._mark(engine)
        if self._lcov:
            try:
                self._coverage.watch(engine)
            except Error as error:
                warnings.warn(f"{engine} is left out of the coverage: {error}", stacklevel=3)

    def _mark(self, engine: Engine) -> None:
        self._marks[engine] = engine.packets
        if self._shows_traces:
            engine.record(_RECORDED_PACKETS)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._newest.clear()
        for engine in list(self._marks):
            self._mark(engine)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report: pytest.TestReport = (yield).get_result()
        if report.failed and self._shows_traces:
            used = [engine for engine, mark in list(self._marks.items()) if engine.packets > mark]
            for engine in used[-_SHOWN_ENGINES:]:
                report.sections.append((f"Last packet of {engine}", _short_trace(engine)))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Takes the counts of one of pytest-xdist's workers."""
        self._coverage._merge(getattr(node, "workeroutput", {}).get("xdplane_coverage", []))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._lcov:
            return
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output["xdplane_coverage"] = self._coverage._counts()
            return
        try:
            self._lcov.parent.mkdir(parents=True, exist_ok=True)
            self._coverage.write_lcov(self._lcov)
            ending = f"written to {self._lcov}"
        except OSError as error:
            ending = f"error: cannot write {self._lcov}: {error.strerror}"
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        self._summary = f"{self._coverage.summary() or 'no program has run'}\n{ending}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary:
            terminalreporter.write_sep("-", "xdplane coverage")
            terminalreporter.write_line(self._summary)


def _short_trace(engine: Engine) -> str:
    try:
        lines = engine.last_trace().splitlines()
    except (Error, OSError) as error:
        return f"it cannot be traced: {error}"
    if (hidden := len(lines) - 2 * _SHOWN_LINES) > 1:
        lines[_SHOWN_LINES:-_SHOWN_LINES] = [f"  ... {hidden:,} lines, which last_trace() shows"]
    return "\n".join(lines)


_SESSION = pytest.StashKey[_Session]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("xdplane", "XDP and tc programs")
    group.addoption(
        "--xdplane-lcov", metavar="FILE", help="Write the programs' coverage in lcov's format"
    )
    group.addoption(
        "--xdplane-linux",
        metavar="VERSION",
        help="Whose verifier rules the xdp fixture applies (default: the running kernel's)",
    )
    group.addoption(
        "--xdplane-backend",
        choices=("jit", "interp", "kernel"),
        help="Where the xdp fixture runs programs; kernel needs root (default: jit)",
    )
    group.addoption(
        "--xdplane-no-trace",
        action="store_true",
        help="Do not record packets, or show the last one's trace when a test fails",
    )


def pytest_configure(config: pytest.Config) -> None:
    session = config.stash[_SESSION] = _Session(config)
    config.pluginmanager.register(session)
    _engine.observers.append(session.observe)
    config.add_cleanup(lambda: _engine.observers.remove(session.observe))


@pytest.fixture
def xdp(request: pytest.FixtureRequest) -> Loader:
    """Loads XDP and tc programs, as in `engine = xdp("filter.c", set={"port": 53})`."""
    return Loader(request.config, request.path.parent, request.config.stash[_SESSION].programs)
