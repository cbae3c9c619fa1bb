"""Times one packet from Python: through the package, through a pipe, and through a new process.

Usage: python bench/python.py [XDPLANE]

It needs the installed wheel. XDPLANE is the command, for the last rows.
"""

from __future__ import annotations

import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Callable

import xdplane

TARGET_MICROSECONDS = 5
FRAME = bytes.fromhex(
    "020000000002 020000000001 080045000032 00000000 40110000 0a010203 c000020104d2 0035 001e 0000"
).ljust(64, b"\0")
PCAP_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
PCAP_RECORD = struct.pack("<IIII", 0, 0, len(FRAME), len(FRAME)) + FRAME


def report(name: str, work: Callable[[], object], calls: int) -> float:
    """Prints and returns the median of nine samples, in microseconds for each call."""
    samples = []
    for _ in range(9):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        samples.append((time.perf_counter() - start) / calls * 1e6)
    median = statistics.median(samples)
    print(f"{name:52}{median:10.2f} µs  ({min(samples):.2f} to {max(samples):.2f})")
    return median


def time_engine(name: str, engine: xdplane.Engine, verdict: xdplane.Verdict) -> float:
    def work() -> None:
        outcome = engine.run(FRAME)
        assert outcome.verdict == verdict
        assert len(outcome.data) == len(FRAME)

    return report(f"Engine.run, {name}", work, 50_000)


def time_pipe(command: list[str], workers: int) -> None:
    pipe, command = subprocess.PIPE, [*command, "--workers", str(workers)]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:

        def work() -> None:
            assert child.stdin
            assert child.stdout
            child.stdin.write(PCAP_RECORD)
            child.stdin.flush()
            assert b"PASS" in child.stdout.readline()

        assert child.stdin
        child.stdin.write(PCAP_HEADER)
        report(f"A round trip through --packets -, --workers {workers}", work, 200)


def time_process(command: list[str]) -> None:
    def work() -> None:
        subprocess.run(command, input=PCAP_HEADER + PCAP_RECORD, capture_output=True, check=True)

    report("A process for each packet", work, 5)


def main() -> None:
    blocking = xdplane.Engine("block", maps={"blocked": ["10.0.0.0/8"]})
    slowest = max(
        time_engine("pass", xdplane.Engine("pass"), xdplane.Verdict.PASS),
        time_engine("bounce", xdplane.Engine("bounce"), xdplane.Verdict.TX),
        time_engine("block, with an event for each packet", blocking, xdplane.Verdict.DROP),
    )
    blocking.record(10**9)
    report("The same while it is recorded for a trace", lambda: blocking.run(FRAME), 2000)
    if len(sys.argv) > 1:
        command = [sys.argv[1], "run", "block", "-r", "-", "--packets", "-"]
        time_pipe(command, 1)
        time_pipe(command, 2)
        time_process(command)
    print(f"Under {TARGET_MICROSECONDS} µs: {'yes' if slowest < TARGET_MICROSECONDS else 'NO'}")


if __name__ == "__main__":
    main()
