"""An engine's maps, as mappings."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

from . import _native
from ._values import as_bytes, decode, text_of

# pytest then shows an error at the caller's line.
__tracebackhide__ = True


class Map(MutableMapping[Any, Any]):
    """A BPF map, with keys and values converted by their C types.

    The keys of an LPM trie are prefixes, and match exactly: see `longest_match`. Reading a per-CPU
    value gives the total of its copies, and writing one sets each copy: see `per_cpu`.
    """

    def __init__(self, engine: _native.Engine, native: _native.Map, name: str) -> None:
        self._engine = engine
        self._native = native
        self._key_layout, self._value_layout = native.layouts()
        self.name = name
        #: Its type as `bpftool` names it, such as `hash` or `percpu_array`.
        self.type = native.type_name
        self.max_entries = native.max_entries

    def __getitem__(self, key: Any) -> Any:
        return decode(self._value_layout, b"".join(self._copies(key)))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._native.insert(self._key(key), self._value(value))

    def __delitem__(self, key: Any) -> None:
        if not self._native.remove(self._key(key)):
            raise KeyError(key)

    def __iter__(self) -> Iterator[Any]:
        return map(self._decode_key, self._native.keys_in_use())

    def __len__(self) -> int:
        return self._native.count()

    def __eq__(self, other: object) -> bool:
        """The other mapping may write its keys and values in any form that this one accepts."""
        if not isinstance(other, Mapping):
            return NotImplemented
        if not len(self) == len(other) == len({self._key(key) for key in other}):
            return False
        return all(key in self and self[key] == self._normal(it) for key, it in other.items())

    def __repr__(self) -> str:
        return f"<Map {self.name}: {self._summary()}>"

    def clear(self) -> None:
        """Removes every entry. In an array, it sets them to zero."""
        for key in self._shown_keys():
            self._native.remove(key)

    def set_fields(self, key: Any, /, **fields: Any) -> None:
        """Changes some fields of a struct. The others stay as they are, or start as zero."""
        self._native.set_fields(self._key(key), text_of(fields, self._value_layout))

    def longest_match(self, key: Any) -> tuple[Any, Any] | None:
        """The prefix and the value that a program finds when it looks `key` up in an LPM trie."""
        if self.type != "lpm_trie":
            raise TypeError(f"map `{self.name}` is a {self.type}, not an lpm_trie")
        prefix = self._native.matched_prefix(self._key(key))
        return None if prefix is None else (self._decode_key(prefix), self[prefix])

    def per_cpu(self, key: Any) -> list[Any]:
        """The copies of a value: one for each worker in a per-CPU map, and otherwise one."""
        return [decode(self._value_layout, copy) for copy in self._copies(key)]

    def set_per_cpu(self, key: Any, values: Iterable[Any]) -> None:
        """Gives each copy of a per-CPU value a value of its own."""
        self._native.insert_copies(self._key(key), [self._value(value) for value in values])

    def raw(self, key: Any, cpu: int = 0) -> bytes:
        """The bytes of a value, as the program sees them."""
        return self._copies(key)[cpu]

    def load(self, path: str | os.PathLike[str], field: str | int | None = None) -> int:
        """Adds the entries of a list in text, CSV or JSON, and returns how many it has.

        `field` is the column or JSON member that holds the keys.
        """
        entries, notes = self._native.load(path, [] if field is None else [str(field)])
        for note in notes:
            logging.getLogger("xdplane").warning("%s", note)
        return entries

    def push(self, value: Any) -> None:
        """Adds a value to a queue, a stack, a Bloom filter or a user ring buffer."""
        self._native.push(self._value(value))

    def pending(self) -> list[Any]:
        """The values in a queue, a stack or a user ring buffer, the oldest first."""
        layout = self._value_layout
        return [decode(layout, it) if len(it) == layout.size else it for it in self._native.items()]

    def _key(self, key: object) -> bytes:
        raw = _exact_bytes(key, self._key_layout)
        return self._native.parse_key(text_of(key, self._key_layout)) if raw is None else raw

    def _value(self, value: object) -> bytes:
        raw = _exact_bytes(value, self._value_layout)
        return self._native.parse_value(text_of(value, self._value_layout)) if raw is None else raw

    def _decode_key(self, key: bytes) -> Any:
        return decode(self._key_layout, key, hashable=True)

    def _normal(self, value: object) -> object:
        """The value as it would be read back."""
        return decode(self._value_layout, self._value(value))

    def _copies(self, key: object) -> list[bytes]:
        raw = self._key(key)
        copies = self._native.get(raw)
        if copies is None:
            raise KeyError(key)
        # A trie answers with any prefix that holds the key.
        if (prefix := self._native.matched_prefix(raw)) not in (None, raw):
            error = KeyError(key)
            if sys.version_info >= (3, 11) and prefix:
                error.add_note(f"longest_match() finds {self._native.key_text(prefix)}")
            raise error
        return copies

    def _shown_keys(self) -> list[bytes]:
        return self._native.keys_in_use()

    def _summary(self) -> str:
        most, keys = 10, self._shown_keys()
        entries = [f"{self._decode_key(key)!r}: {self[key]!r}" for key in keys[:most]]
        return "{" + ", ".join(entries + ["..."] * (len(keys) > most)) + "}"


class _Array(Map):
    """It has an entry for every index, so none can be removed."""

    def __delitem__(self, key: Any) -> None:
        raise TypeError(f"map `{self.name}` is an array, whose entries cannot be removed")

    def __iter__(self) -> Iterator[Any]:
        return (self._decode_key(it.to_bytes(4, sys.byteorder)) for it in range(len(self)))

    def __len__(self) -> int:
        return self.max_entries

    def clear(self) -> None:
        for key in self._native.keys_in_use():
            self._native.insert(key, bytes(self._value_layout.size))


class _References(Map):
    """Its entries refer to programs or to maps, and have no bytes."""

    def __iter__(self) -> Iterator[Any]:
        return map(self._decode_key, self._shown_keys())

    def _normal(self, value: object) -> object:
        return value

    def _shown_keys(self) -> list[bytes]:
        return sorted(self._native.keys(), key=lambda key: int.from_bytes(key, sys.byteorder))


class _ProgramArray(_References):
    """Its values are the names of the object's functions."""

    checks: Iterable[Callable[[], None]] = ()

    def __getitem__(self, key: Any) -> Any:
        function = self._engine.program_in(self.name, self._key(key))
        if function is None:
            raise KeyError(key)
        return function

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(value, str):
            raise TypeError(f"map `{self.name}` holds programs; give the name of a function")
        index = int.from_bytes(self._key(key), sys.byteorder)
        self._engine.insert_program(self.name, index, value)
        for check in self.checks:
            check()


class _MapOfMaps(_References):
    """Assigning to a key makes a new inner map with those contents."""

    def __getitem__(self, key: Any) -> Any:
        raw = self._key(key)
        inner = self._engine.inner_map(self.name, raw)
        if inner is None:
            raise KeyError(key)
        return _wrap(self._engine, inner, f"{self.name}[{self._native.key_text(raw)}]")

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(value, (Iterable, os.PathLike)):
            raise TypeError(f"map `{self.name}` holds maps; give the contents of one, such as {{}}")
        contents = list(value.items()) if isinstance(value, Map) else None
        self._engine.insert_inner_map(self.name, self._key(key))
        if contents is None:
            fill(self[key], value)
        else:
            self[key].update(contents)

    def setdefault(self, key: Any, default: Any = ()) -> Any:
        # The caller needs the inner map itself, and not the contents that it was made from.
        super().setdefault(key, default)
        return self[key]


class _Keyless(Map):
    """A queue, a stack, a Bloom filter or a ring buffer."""

    def __iter__(self) -> Iterator[Any]:
        raise self._no_keys()

    def __len__(self) -> int:
        if self._native.holds == "events":
            raise self._no_keys()
        return len(self._native.items())

    def clear(self) -> None:
        raise self._no_keys()

    def _key(self, key: object) -> bytes:
        raise self._no_keys()

    def _summary(self) -> str:
        return self.type

    def _no_keys(self) -> TypeError:
        is_events = self._native.holds == "events"
        instead = "read `Outcome.events`" if is_events else "use `push()` and `pending()`"
        return TypeError(f"map `{self.name}` is a {self.type}, which has no keys; {instead}")


class Maps(Mapping[str, Map]):
    """An engine's maps by name. In a chain, write `PROGRAM:NAME` if the name alone is ambiguous."""

    def __init__(self, engine: _native.Engine) -> None:
        self._engine = engine
        self._known: dict[str, Map] = {}
        #: Each is called after a function is put into a program array.
        self._checks: list[Callable[[], None]] = []

    def __getitem__(self, name: str) -> Map:
        # An inner map, named as `OUTER[KEY]`, may have been replaced.
        if name not in self._known or name.endswith("]"):
            found = self._known[name] = _wrap(self._engine, self._engine.map(name), name)
            if isinstance(found, _ProgramArray):
                found.checks = self._checks
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        # The sections of globals are maps too, but `Engine.globals` shows those.
        return (it.name for it in self._engine.maps() if "." not in it.name.rpartition(":")[2])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<Maps {', '.join(self)}>"


def fill(target: Map, contents: Any) -> None:
    """Adds a mapping's entries, a list file's, or values. Keys without values get the value 1."""
    if isinstance(contents, (str, os.PathLike)):
        target.load(contents)
    elif isinstance(contents, Mapping):
        target.update(contents)
    elif isinstance(target, _Keyless):
        for value in contents:
            target.push(value)
    else:
        for key in contents:
            target[key] = target._native.parse_value("")


def _wrap(engine: _native.Engine, native: _native.Map, name: str) -> Map:
    classes = {"keyed": Map, "array": _Array, "programs": _ProgramArray, "maps": _MapOfMaps}
    return classes.get(native.holds, _Keyless)(engine, native, name)


def _exact_bytes(value: object, layout: _native.Layout) -> bytes | None:
    """Bytes are stored as they are. Those for a `char` array may be shorter, as a C string is."""
    raw = as_bytes(value)
    is_text = layout.form("") == ("text", layout.size)
    return raw.ljust(layout.size, b"\0") if raw is not None and is_text else raw
