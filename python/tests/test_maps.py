import copy
import ctypes
import enum
import random
from collections import namedtuple
from collections.abc import MutableMapping
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

import pytest
from packets import udp

import xdplane
from xdplane import Engine, Struct, Verdict

Flow = namedtuple("Flow", "dport saddr")


@dataclass
class Totals:
    packets: int
    bytes: int


def test_a_map_behaves_as_a_dict():
    blocked, model, rng = Engine("block").maps["blocked"], {}, random.Random(1)
    assert isinstance(blocked, MutableMapping)
    prefixes = ["10.0.0.0/8", "10.1.0.0/16", "10.1.2.3/32", "0.0.0.0/0", "2001:db8::/32", "::1/128"]
    operations = [
        lambda it, key, value: it.__setitem__(key, value),
        lambda it, key, value: it.setdefault(key, value),
        lambda it, key, value: it.pop(key, value),
        lambda it, key, value: it.get(key, value),
        lambda it, key, _: it[key],
        lambda it, key, _: it.__delitem__(key),
        lambda it, key, _: key in it,
    ]
    for _ in range(500):
        operation, arguments = rng.choice(operations), (rng.choice(prefixes), rng.randrange(256))
        results = []
        for mapping in (blocked, model):
            try:
                results.append(operation(mapping, *arguments))
            except KeyError as error:
                results.append(error.args)
        assert results[0] == results[1]
        assert (dict(blocked), len(blocked), bool(blocked)) == (model, len(model), bool(model))
    blocked.update(dict.fromkeys(prefixes, 1))
    blocked.clear()
    assert blocked == {}


def test_a_trie_takes_ipaddress_objects_and_finds_the_longest_prefix():
    blocked = Engine("block", maps={"blocked": [ip_network("10.0.0.0/8")]}).maps["blocked"]
    blocked[ip_address("2001:db8::1")] = 2
    assert list(blocked.items()) == [("10.0.0.0/8", 1), ("2001:db8::1/128", 2)]
    assert blocked == {ip_network("10.0.0.0/8"): 1, "2001:db8::1": 2}
    assert blocked != {"10.0.0.0/8": 1, "10.0.0.1/8": 1}
    assert "10.1.2.3" not in blocked
    assert blocked.longest_match(ip_address("10.1.2.3")) == ("10.0.0.0/8", 1)
    assert blocked.longest_match("11.0.0.1") is None
    assert repr(blocked) == "<Map blocked: {'10.0.0.0/8': 1, '2001:db8::1/128': 2}>"


def test_a_struct_key_has_the_byte_order_of_the_program(engine):
    engine.run(udp())
    flows = engine.maps["flows"]
    [key] = flows
    assert key == {"saddr": "10.1.2.3", "dport": 53}
    raw = bytes([10, 1, 2, 3, 0, 53, 0, 0])
    named = Flow(dport=53, saddr=ip_address("10.1.2.3"))
    for form in (key, dict(key), ("10.1.2.3", 53), named, "saddr=10.1.2.3 dport=53", raw):
        assert flows[form] == {"packets": 1, "bytes": 42}
    assert dict(flows) == {Struct(saddr="10.1.2.3", dport=53): Struct(packets=1, bytes=42)}


def test_a_struct_is_a_copy_that_refuses_changes(engine):
    flows, key = engine.maps["flows"], ("10.1.2.3", 53)
    flows[key] = Totals(packets=5, bytes=100)
    with pytest.raises(TypeError, match="set_fields"):
        flows[key].packets = 6
    with pytest.raises(TypeError, match="set_fields"):
        flows[key]["packets"] = 6
    with pytest.raises(AttributeError, match="the fields are packets, bytes"):
        _ = flows[key].pakets
    flows.set_fields(key, packets=6)
    engine.run(udp())
    assert (flows[key].packets, copy.deepcopy(flows[key]).bytes) == (7, 142)


def test_each_sort_of_field_reads_back(engine):
    backends = engine.maps["backends"]
    backend = {
        "mac": "02:00:00:00:00:0a",
        "port": 443,
        "address6": "2001:db8::1",
        "name": "a, b={}",
        "mode": "ENFORCE",
        "is_up": True,
        "weight": -3,
        "slots": [1, 2, 3],
        "secret": bytes(range(10)),
        "totals": {"packets": 2**64 - 1, "bytes": 0},
    }
    backends["192.0.2.1"] = backend
    assert backends == {"192.0.2.1": backend}
    assert backends["192.0.2.1"] == backend
    assert backends.raw("192.0.2.1")[:8] == bytes([2, 0, 0, 0, 0, 10, 1, 187])

    mode = enum.IntEnum("mode", ["WATCH", "ENFORCE"])
    other = {"mac": bytes([2, 0, 0, 0, 0, 10]), "address6": ip_address("2001:db8::1")}
    other |= {"mode": mode.ENFORCE, "name": b"a, b={}", "totals": (2**64 - 1, 0)}
    backends["192.0.2.2"] = backend | other
    assert backends["192.0.2.2"] == backend


@pytest.mark.parametrize("name", ["eth0", "", " a b ", 'say "a"', "0x41", "1,2", "é", b"\xff\1"])
def test_text_stays_text(engine, name):
    names = engine.maps["names"]
    names[name] = 1
    assert names[name.encode() if isinstance(name, str) else name] == 1
    [key] = names
    assert names[key] == 1


def test_a_map_without_types_holds_bytes(maps_program):
    untyped = Engine(maps_program).maps["untyped"]
    untyped[10] = ctypes.c_uint64(2)
    assert dict(untyped) == {bytes([10, 0, 0, 0]): (2).to_bytes(8, "little")}
    types = {"untyped.key": "ipv4", "untyped.value": "u64"}
    typed = Engine(maps_program, map_type=types, maps={"untyped": {bytes([10, 0, 0, 1]): 2}})
    assert dict(typed.maps["untyped"]) == {"10.0.0.1": 2}


def test_a_per_cpu_array_adds_up_its_copies(maps_program):
    engine = Engine(maps_program, workers=3)
    by_ttl = engine.maps["by_ttl"]
    for cpu in (0, 2, 2):
        engine.run(udp(), cpu=cpu)
    assert (by_ttl[64], by_ttl.per_cpu(64)) == (3, [1, 0, 2])
    by_ttl.set_per_cpu(1, [4, 5, 6])
    assert {ttl: count for ttl, count in by_ttl.items() if count} == {1: 15, 64: 3}
    assert (len(by_ttl), 255 in by_ttl, 256 in by_ttl) == (256, True, False)
    with pytest.raises(ValueError, match="give 3 values"):
        by_ttl.set_per_cpu(1, [4])
    with pytest.raises(TypeError, match="cannot be removed"):
        del by_ttl[1]
    by_ttl.clear()
    assert not any(by_ttl.values())


def test_a_program_array_holds_functions(engine):
    jumps = engine.maps["jumps"]
    jumps[2] = "bounce"
    assert jumps == {2: "bounce"}
    assert engine.run(udp(ttl=2)).verdict == Verdict.TX
    del jumps[2]
    assert (engine.run(udp(ttl=2)).verdict, len(jumps)) == (Verdict.PASS, 0)


def test_a_map_of_maps_holds_maps(engine):
    tenants = engine.maps["tenants"]
    tenants[9] = {9: Verdict.DROP}
    tenants.setdefault(8)[8] = Verdict.TX
    assert [engine.run(udp(ttl=ttl)).verdict for ttl in (8, 9)] == [Verdict.TX, Verdict.DROP]
    assert tenants == {8: {8: 3}, 9: {9: 1}}
    assert engine.maps["tenants[9]"] == {9: 1}
    del tenants[9]
    assert list(tenants) == [8]


def test_a_devmap_gives_the_target_of_a_redirect(engine):
    engine.maps["ports"][1] = 7
    assert engine.maps["ports"] == {1: 7}
    outcome = engine.run(udp(ttl=1))
    assert (outcome.verdict, outcome.redirect.ifindex) == (Verdict.REDIRECT, 7)


def test_a_queue_has_values_and_no_keys(maps_program):
    engine = Engine(maps_program, maps={"verdicts": [Verdict.TX]})
    verdicts = engine.maps["verdicts"]
    verdicts.push(99)
    assert (verdicts.pending(), len(verdicts)) == ([3, 99], 2)
    outcomes = [engine.run(udp()) for _ in range(2)]
    assert [(it.verdict, it.code) for it in outcomes] == [(Verdict.TX, 3), (Verdict.ABORTED, 99)]
    with pytest.raises(TypeError, match="has no keys"):
        list(verdicts)


def test_globals_are_read_and_written_by_name(maps_program):
    engine = Engine(maps_program, set={"closed_port": 53, "config.sizes": [1, 2]})
    assert engine.run(udp()).verdict == Verdict.DROP
    engine.globals["seen"] += 10
    engine.globals["config.sizes[1]"] = 9
    expected = {"closed_port": 53, "config": {"limit": 7, "sizes": [1, 9]}, "seen": 11}
    assert {name: engine.globals[name] for name in expected} == expected
    assert set(expected) <= set(engine.globals)
    assert engine.globals["config.sizes[1]"] == 9
    assert "config.absent" not in engine.globals
    with pytest.raises(ValueError, match=r"`closed_port`.*constant once loaded; set it with `set="):
        engine.globals["closed_port"] = 80


def test_maps_come_from_lists_and_map_files(tmp_path):
    (tmp_path / "feed.csv").write_text("seen,network\n2025,10.0.0.0/8\n2025,192.0.2.0/24\n")
    (tmp_path / "office.txt").write_text("10.9.0.0/16 # the office\n")
    engine = Engine("block", maps={"allowed": tmp_path / "office.txt"})
    assert engine.maps["blocked"].load(tmp_path / "feed.csv", field="network") == 2
    engine.dump_maps(tmp_path / "maps.json")
    restored = Engine("block", load_maps=tmp_path / "maps.json")
    assert list(restored.maps["blocked"]) == ["10.0.0.0/8", "192.0.2.0/24"]
    assert restored.maps["allowed"] == {"10.9.0.0/16": 1}
    assert sorted(restored.maps) == ["allowed", "blocked", "buckets", "drops", "reasons"]


@pytest.mark.parametrize(
    ("name", "key", "value", "error", "message"),
    [
        ("flow", 1, 1, KeyError, "^there is no map `flow`; choose from"),
        ("backends", "10.0.0.300", {}, ValueError, "not an IPv4 address"),
        ("backends", b"abc", {}, ValueError, "4 bytes, not 3"),
        ("backends", "10.0.0.1", {"prot": 1}, ValueError, "did you mean `port`"),
        ("backends", "10.0.0.1", {"port": 65536}, ValueError, "65536"),
        ("backends", "10.0.0.1", {"port": b"ab"}, TypeError, "give an int"),
        ("backends", "10.0.0.1", {"mac": b"ab"}, ValueError, "6 bytes"),
        ("backends", "10.0.0.1", None, TypeError, "NoneType"),
        ("flows", ("10.0.0.1",), {}, ValueError, "`dport` is missing"),
        ("by_ttl", 1, "", ValueError, "empty"),
        ("by_ttl", 1, 0.5, ValueError, "0.5"),
        ("by_ttl", 256, 1, xdplane.LimitError, "max_entries is 256; `map_size=` raises"),
        ("jumps", 0, "absent", KeyError, "absent"),
    ],
)
def test_a_bad_entry_is_explained_and_changes_nothing(engine, name, key, value, error, message):
    with pytest.raises(error, match=message):
        engine.maps[name][key] = value
    assert not any(engine.maps.get(name, {}).values())
