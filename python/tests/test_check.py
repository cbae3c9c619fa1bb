import pytest

import xdplane


def test_a_sound_program_is_accepted():
    report = xdplane.check("block", linux="6.1")
    assert (report.ok, bool(report), report.linux, report.diagnostics) == (True, True, "6.1", [])
    [program] = report.programs
    assert "bpf_map_lookup_elem" in program.helpers
    assert 0 < program.verified_instructions < 1_000_000
    assert report.oldest_linux == "5.15"


def test_a_read_past_the_check_is_refused(programs):
    report = xdplane.check(programs / "careless.c", kernel=False)
    assert not report
    found = report.diagnostics[0]
    assert (found.level, found.code, found.line) == ("refused", "packet-bounds", 7)
    assert found.file.endswith("careless.c")
    assert "careless.c:7" in repr(report)


def test_an_engine_is_verified_with_all_its_programs(programs):
    xdplane.Engine("count", programs / "firewall.c").verify("6.12")
    with pytest.raises(xdplane.RefusedError, match=r"careless\.c:7: Linux 6\.12 would refuse"):
        xdplane.Engine("count", programs / "careless.c").verify("6.12")


def test_a_version_must_be_one_whose_rules_are_known():
    with pytest.raises(ValueError, match=r"5\.15"):
        xdplane.check("pass", linux="4.19")
