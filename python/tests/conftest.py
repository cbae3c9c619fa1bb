import os
import shutil
from pathlib import Path

import pytest

import xdplane

pytest_plugins = ["pytester"]


@pytest.fixture(scope="session")
def programs() -> Path:
    """The folder of C programs, for tests that need clang."""
    if not any(map(shutil.which, ["clang", "clang-19"])):
        if "XDPLANE_NO_SKIP" in os.environ:
            pytest.fail("nothing may be skipped here, but clang is missing")
        pytest.skip("it needs clang and libbpf's headers")
    return Path(__file__).with_name("programs")


@pytest.fixture(scope="session")
def maps_program(programs: Path) -> xdplane.Program:
    return xdplane.Program(programs / "maps.c")


@pytest.fixture
def engine(maps_program: xdplane.Program) -> xdplane.Engine:
    return xdplane.Engine(maps_program)
