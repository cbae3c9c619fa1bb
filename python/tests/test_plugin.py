"""Each test runs pytest on a small project, as a user would."""

import re
import shutil
from pathlib import Path

import pytest


@pytest.fixture
def project(pytester, programs):
    shutil.copytree(programs, pytester.path / "tests")

    def run(source, *arguments):
        start = (
            "import pytest, xdplane\nFRAME = bytes(12) + bytes([8, 0, 0x45]) + bytes([9] * 27)\n"
        )
        (pytester.path / "tests/test_it.py").write_text(start + source)
        return pytester.runpytest_subprocess(*arguments)

    return run


def test_a_failure_shows_the_last_packet_of_each_engine_that_the_test_used(project):
    result = project("""
@pytest.fixture(scope="module")
def shared():
    return xdplane.Engine("count")

def test_passes(shared):
    shared.run(FRAME)

def test_fails(xdp, shared):
    engine = xdp("maps.c")
    engine.run(FRAME)
    assert engine.run(FRAME).verdict == xdplane.Verdict.DROP

def test_fails_without_the_fixture():
    assert xdplane.Engine("bounce").run(FRAME).verdict == xdplane.Verdict.DROP

def test_fails_after_many_packets(shared):
    for _ in range(1500):
        shared.run(FRAME)
    assert False
""")
    result.assert_outcomes(passed=1, failed=3)
    headings = re.findall(r"- Last packet of Engine\('(.*)'\) -+\n(.{12})", result.stdout.str())
    expected = [("maps.c", "packet 2, 42"), ("bounce", "packet 1, 42"), ("count", "note: this i")]
    assert headings == expected
    result.stdout.fnmatch_lines(["*maps.c:*seen++;", "*seen* 1 -> 2", "verdict: PASS"])


def test_the_fixture_refuses_what_linux_would(project):
    result = project(
        """
def test_verified(xdp):
    xdp("careless.c")

def test_unverified(xdp):
    assert xdp("careless.c", verify=False).run(FRAME + b"1234").verdict == xdplane.Verdict.DROP
""",
        "--xdplane-linux=6.1",
    )
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["E *xdplane.RefusedError: careless.c:7: Linux 6.1 would refuse*"])


def test_the_fixture_verifies_what_a_test_puts_into_a_program_array(project, pytester):
    (pytester.path / "tests/jumps.c").write_text("""#include "careless.c"
MAP(jumps, PROG_ARRAY, __u32, __u32, 1);
SEC("xdp") int careful(void *ctx) { return XDP_DROP; }
SEC("xdp") int first(void *ctx) { bpf_tail_call(ctx, &jumps, 0); return XDP_PASS; }
""")
    result = project("""
def test_it(xdp):
    xdp("jumps.c:first", verify=False).maps["jumps"][0] = "careless"
    jumps = xdp("jumps.c:first").maps["jumps"]
    jumps[0] = "careful"
    with pytest.raises(xdplane.RefusedError, match="refuse `careless`"):
        jumps[0] = "careless"
""")
    result.assert_outcomes(passed=1)


def test_the_fixture_finds_files_and_notices_when_one_changes(project, pytester):
    (pytester.path / "tests/list.txt").write_text("9.0.0.0/8\n")
    result = project("""
def test_files(xdp, tmp_path):
    assert xdp("block", maps={"blocked": "list.txt"}).run(FRAME).verdict == xdplane.Verdict.DROP
    assert xdp("tests/maps.c:bounce").run(FRAME).verdict == xdplane.Verdict.TX
    for code in ("1", "1 + 1"):
        source = f'__attribute__((section("xdp"))) int f(void *c) {{ return {code}; }}'
        (tmp_path / "made.c").write_text(source)
        assert xdp(tmp_path / "made.c").run(FRAME).code == eval(code)
""")
    result.assert_outcomes(passed=1)


@pytest.mark.parametrize("arguments", [[], ["--xdplane-no-trace"], ["-n", "2"]])
def test_lcov_counts_every_packet_of_the_session(project, programs, arguments):
    source = """
KEPT = []

@pytest.mark.parametrize("packets", [1, 2, 1100])
def test_runs(xdp, packets):
    engine = xdp("maps.c")
    KEPT.extend([engine] * (packets == 2))
    for _ in range(packets):
        engine.run(FRAME)
"""
    result = project(source, "--xdplane-lcov=out/lcov.info", *arguments)
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["*/tests/maps.c: * of * lines, * of * branches"])
    lcov = Path("out/lcov.info").read_text().splitlines()
    lines = (programs / "maps.c").read_text().splitlines()
    assert [it for it in lcov if it.startswith("SF:")] == [f"SF:{Path('tests/maps.c').absolute()}"]
    assert f"DA:{lines.index(chr(9) + 'seen++;') + 1},1103" in lcov
    assert f"DA:{lines.index(chr(9) + 'return XDP_TX;') + 1},0" in lcov
    assert any(re.fullmatch(r"BRDA:\d+,0,[01],1103", it) for it in lcov)


def test_a_report_that_cannot_be_written_fails_the_run(project):
    result = project("def test_nothing(xdp): xdp('pass')", "--xdplane-lcov=tests")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stdout.fnmatch_lines(["error: cannot write */tests: Is a directory"])
