import doctest
import os
import pickle
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from packets import udp
from scapy.layers.inet import IP
from scapy.layers.l2 import Ether

import xdplane
from xdplane import Engine, Verdict


def test_the_example_in_the_package():
    assert doctest.testmod(xdplane) == (0, 6)


@pytest.mark.parametrize("backend", ["jit", "interp"])
@pytest.mark.parametrize("recorded", [0, 100])
def test_a_blocked_source_is_dropped(backend, recorded):
    engine = Engine("block", set={"rate": 10}, backend=backend)
    engine.record(recorded)
    engine.maps["blocked"]["10.0.0.0/8"] = 1
    outcome = engine.run(udp())
    assert outcome.verdict == Verdict.DROP
    assert outcome.data == bytes(udp())
    assert [(it.kind, it.map) for it in outcome.events] == [("ringbuf", "drops")]
    assert outcome.events[0].value == {"source": "10.1.2.3", "reason": "BLOCKED", "bytes": 42}
    assert engine.run(udp("11.0.0.1")).verdict == Verdict.PASS


@pytest.mark.parametrize("form", [bytes, bytearray, lambda it: memoryview(bytes(it)), list])
def test_a_packet_is_anything_that_bytes_takes(form):
    assert Ether(Engine("bounce").run(form(bytes(udp()))).data).dst == udp().src


def test_a_packet_without_an_ethernet_header_gets_a_warning():
    with pytest.warns(UserWarning, match=r"put Ether\(\) before"):
        Engine("pass").run(udp()[IP])


def test_the_clock_refills_a_token_bucket():
    engine = Engine("block", set={"rate": 10})
    engine.time = 100
    assert [engine.run(udp()).verdict for _ in range(11)] == [Verdict.PASS] * 10 + [Verdict.DROP]
    engine.advance(0.1)
    assert [engine.run(udp()).verdict for _ in range(2)] == [Verdict.PASS, Verdict.DROP]
    engine.advance(timedelta(milliseconds=1))
    assert engine.time_ns == 100_101_000_000
    engine.time = datetime(2025, 1, 31, tzinfo=timezone.utc)
    assert engine.time == 1_738_281_600
    for bad in (-1, float("nan"), 1e30):
        with pytest.raises(ValueError, match="time"):
            engine.time = bad


def test_a_chain_runs_by_priority():
    assert Engine("drop", "bounce").run(udp()).verdict == Verdict.DROP
    assert Engine(["drop", "bounce"], priority={"2": 1}).run(udp()).verdict == Verdict.TX
    engine = Engine("count", "bounce", chain_on={"count": Verdict.DROP})
    assert engine.run(udp()).verdict == Verdict.TX
    assert engine.maps["count:protocols"][17] == engine.maps["protocols"][17] == 1


def test_a_program_is_a_file_or_one_function_of_it(programs, tmp_path, monkeypatch):
    assert Engine(f"{programs}/maps.c:bounce").run(udp()).verdict == Verdict.TX
    monkeypatch.chdir(tmp_path)
    clang = shutil.which("clang-19") or "clang"
    include = f"-I/usr/include/{os.uname().machine}-linux-gnu"
    command = [clang, "-target", "bpf", "-O2", "-g", include, "-c", programs / "maps.c"]
    subprocess.run([*command, "-o", "drop"], check=True)
    assert Engine("drop").run(udp()).verdict == Verdict.DROP
    assert Engine(Path("drop")).run(udp()).verdict == Verdict.PASS


def test_an_expression_is_a_program():
    engine = Engine("drop:udp port 53", "bounce")
    assert [engine.run(udp(dport=it)).verdict for it in (53, 54)] == [Verdict.DROP, Verdict.TX]
    assert "verdict: TX" in engine.trace(udp(dport=54))


def test_a_snapshot_has_the_settings_the_maps_and_the_clock(tmp_path):
    path, first = tmp_path / "saved.xdp", Engine("block", set={"rate": 1})
    first.maps["blocked"]["11.0.0.0/8"] = 1
    first.time = 100
    assert first.run(udp()).verdict == Verdict.PASS
    first.save_snapshot(path)
    for engine in (Engine(path), Engine("block", load_maps=path)):
        engine.record(0)
        assert (engine.time, engine.maps["blocked"]) == (100, {"11.0.0.0/8": 1})
        assert engine.run(udp()).events[0].value.reason == "OVER_RATE"
        assert engine.last_trace().endswith("verdict: DROP\n")
        engine.advance(1)
        assert engine.run(udp()).verdict == Verdict.PASS


def test_a_checksum_that_the_program_breaks_is_named(programs):
    assert Engine("bounce").run(udp()).bad_checksums == []
    outcome = Engine(programs / "nat.c").run(udp(dst="192.0.2.1"))
    right, found = (
        Ether(it).payload.payload.chksum for it in (bytes(udp(dst="192.0.2.2")), outcome.data)
    )
    assert outcome.bad_checksums == [f"udp.checksum: expected {right:#06x}, found {found:#06x}"]


def test_a_pipeline_runs_in_both_directions_with_timers(programs):
    engine = Engine(programs / "firewall.c", event_type={"expiries": "expiry"})
    reply = udp(src="198.51.100.7")
    refused = engine.run(reply)
    assert (refused.verdict, refused.events[0].value) == (Verdict.DROP, "refused ttl 64")

    sent = engine.run(udp(dst="198.51.100.7"), "egress")
    assert (sent.verdict, sent.code, sent.mark) == (Verdict.PASS, 0, 7)
    assert engine.run(bytes(20), direction="egress").code == 2
    assert engine.advance(9) == []
    assert engine.run(reply).verdict == Verdict.PASS

    [timer] = engine.advance(5)
    assert (timer.function, timer.map, timer.time_ns) == ("expire", "peers", 10**10)
    assert timer.events[0].value == {"address": "198.51.100.7", "seconds": 10}
    assert engine.run(reply).verdict == Verdict.DROP


def test_a_tc_program_clones_and_redirects(programs):
    engine = Engine(f"{programs}/firewall.c:mirror", hook={"mirror": "tc-egress"})
    outcome = engine.run(udp())
    assert outcome.verdict == Verdict.REDIRECT
    assert (outcome.redirect.kind, outcome.redirect.ifindex) == ("ingress", 6)
    assert [(it.redirect.ifindex, it.data) for it in outcome.clones] == [(5, bytes(udp()))]
    assert (outcome.tunnel.id, outcome.tunnel.remote) == (42, "192.0.2.9")


def test_a_fault_is_an_exception_with_the_source_line(programs):
    engine = Engine(programs / "careless.c")
    with pytest.raises(
        xdplane.Fault, match=r"(?s)careless\.c:7: read of 1 byte.*7 \| return"
    ) as it:
        engine.run(udp())
    fault = it.value
    assert (fault.file, fault.line) == ("careless.c", 7)
    assert fault.source == "return ((__u8 *)(h + 1))[3] ? XDP_DROP : XDP_PASS;"
    assert fault.outcome.verdict == Verdict.ABORTED
    assert str(pickle.loads(pickle.dumps(fault))) == str(fault)
    assert engine.run(udp(), check=False).fault.line == 7
    assert engine.run(udp() / b"1234").verdict == Verdict.DROP


def test_an_unknown_result_is_an_exception(programs):
    engine = Engine(programs / "router.c")
    with pytest.raises(xdplane.UnknownResult, match=r"router\.c:8: .*`routes="):
        engine.run(udp())
    assert len(engine.run(udp(), check=False).unknowns) == 1


def test_a_trace_shows_lines_calls_and_changes(engine):
    text = engine.trace(udp(ttl=9))
    assert text.startswith("packet 1, 42 bytes\n")
    assert "= seen: 0 -> 1" in text
    assert "bpf_map_lookup_elem(by_ttl, 9)" in text
    assert text.endswith("verdict: PASS\n")
    assert " r0=" in engine.trace(udp(), instructions=True)


def test_the_last_trace_is_exact_if_the_packet_was_recorded(maps_program):
    engine = Engine(maps_program, set={"seen": 10})
    engine.record(1)
    engine.run(udp())
    assert engine.last_trace().startswith("packet 1, ")
    engine.run(udp())
    again = engine.last_trace()
    assert again.startswith("note: this is a second run")
    assert "12 -> 13" in again
    assert engine.globals["seen"] == 12


def test_threads_can_share_an_engine():
    engine, frame = Engine("count"), bytes(udp())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(engine.run, [frame] * 2000))
    assert engine.maps["protocols"][17] == 2000


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: Engine("absent.o"), xdplane.NotFoundError, "^absent.o: no such file"),
        (lambda: Engine("block:absent"), xdplane.NotFoundError, "absent"),
        (lambda: Engine(__file__), xdplane.LoadError, "test_engine.py"),
        (lambda: Engine(), ValueError, "at least one program"),
        (lambda: Engine(b"\x7fELF"), TypeError, "a name or a path"),
        (lambda: Engine("block", set={"rat": 1}), KeyError, "did you mean `rate`"),
        (lambda: Engine("block", set={"rate": "fast"}), ValueError, "rate"),
        (lambda: Engine("block", set="rate=1"), TypeError, "takes a dict"),
        (lambda: Engine("block", rate=1), TypeError, "no option `rate`"),
        (lambda: Engine("block", backend="llvm"), ValueError, "jit, interp or kernel"),
        (lambda: Engine("block", workers=-1), ValueError, "`workers` must be"),
        (lambda: Engine("block", routes="absent.txt"), OSError, "absent.txt"),
        (lambda: Engine("pass").run(b"short"), ValueError, "a frame of 5 bytes"),
        (lambda: Engine("pass").run(udp(), cpu=1), ValueError, "no CPU 1"),
        (lambda: Engine("pass").run(udp(), "out"), ValueError, "ingress or egress"),
        (lambda: Engine("pass").run(udp(), "egress"), ValueError, '{FUNCTION: "tc-egress"}'),
        (lambda: Engine("pass").last_trace(), xdplane.Error, "no packet has run"),
    ],
)
def test_a_mistake_is_explained(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()
