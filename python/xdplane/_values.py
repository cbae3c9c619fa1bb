"""Converts between Python's values and C's.

The library reads text and writes JSON by a value's C type and by the program's byte order, so this
module only has to produce that text and interpret that JSON.
"""

from __future__ import annotations

import dataclasses
import enum
import json
import operator
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, SupportsIndex

from . import _native
from ._errors import InvalidValueError

# pytest then shows an error at the caller's line.
__tracebackhide__ = True


class Struct(Mapping[str, Any]):
    """A copy of a C struct or union, which cannot be changed.

    Its fields are both items and attributes. It equals a `dict` with the same items.
    """

    __slots__ = ("__fields",)
    __fields: dict[str, Any]

    def __init__(self, fields: Mapping[str, Any] | None = None, /, **more: object) -> None:
        object.__setattr__(self, "_Struct__fields", {**(fields or {}), **more})

    def __getitem__(self, name: str) -> Any:
        return self.__fields[name]

    def __getattr__(self, name: str) -> Any:
        if name not in self.__fields:
            raise AttributeError(f"there is no field `{name}`; the fields are {', '.join(self)}")
        return self.__fields[name]

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise TypeError(
            f"a Struct is a copy; use `map.set_fields(key, {name}=...)` to change a map's entry,"
            f' or `globals["NAME.{name}"] = ...` to change a global'
        )

    __setitem__ = __setattr__

    def __iter__(self) -> Iterator[str]:
        return iter(self.__fields)

    def __len__(self) -> int:
        return len(self.__fields)

    def __hash__(self) -> int:
        return hash(frozenset(self.__fields.items()))

    def __reduce__(self) -> tuple[type[Struct], tuple[dict[str, Any]]]:
        return Struct, (self.__fields,)

    def __repr__(self) -> str:
        fields = (f"{name}={value!r}" for name, value in self.__fields.items())
        return f"Struct({', '.join(fields)})"


def decode(layout: _native.Layout, copies: bytes, *, hashable: bool = False) -> Any:
    """The value of some bytes, or the total of several per-CPU copies."""

    def convert(value: object, path: str) -> Any:
        if isinstance(value, dict):
            return Struct({name: convert(it, f"{path}.{name}") for name, it in value.items()})
        if isinstance(value, list):
            elements = [convert(it, f"{path}[0]") for it in value]
            return tuple(elements) if hashable else elements
        if not isinstance(value, str):
            return value
        form, size = layout.form(path) or ("", 0)
        if form == "number" and value.startswith("0x"):
            return int(value, 16)
        # Anything that has no better text is shown as all its bytes.
        if form == "bytes" or (value.startswith("0x") and len(value) == 2 + 2 * size):
            return bytes.fromhex(value.removeprefix("0x").replace(":", ""))
        return value

    return convert(json.loads(layout.json(copies)), "")


def as_bytes(value: object) -> bytes | None:
    """The contents of anything that has a buffer, such as `bytes` or a `ctypes.Structure`."""
    # NumPy's integers have buffers too.
    if isinstance(value, (str, SupportsIndex)):
        return None
    try:
        return memoryview(value).tobytes()  # type: ignore[arg-type]
    except TypeError:
        return None


def text_of(value: object, layout: _native.Layout | None = None, path: str = "") -> str:
    """Text for a whole value, or the part at `path`. A string is in the command line's syntax."""
    form, _ = (layout and layout.form(path)) or ("", 0)
    if isinstance(value, str) and not isinstance(value, enum.Enum) and form != "text":
        if not value.strip():
            raise InvalidValueError("an empty string is not a value")
        return value
    return _part_text(value, layout, path)


def _part_text(value: object, layout: _native.Layout | None, path: str) -> str:
    form, size = (layout and layout.form(path)) or ("", 0)
    if isinstance(value, enum.Enum):
        value = value.value
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()

    if isinstance(value, Mapping):
        fields = (
            f"{name}={_part_text(it, layout, f'{path}.{name}')}" for name, it in value.items()
        )
        return "{" + ", ".join(fields) + "}"
    if isinstance(value, (list, tuple)):
        if layout and form == "struct":
            columns = dict(enumerate(layout.columns(path)))
            paths = [f"{path}.{columns.get(index, '?')}" for index in range(len(value))]
            return "{" + ", ".join(map(_part_text, value, [layout] * len(value), paths)) + "}"
        return "[" + ", ".join(_part_text(it, layout, f"{path}[0]") for it in value) + "]"
    if isinstance(value, SupportsIndex):
        # Without the sign, digits could also be bytes in hex.
        return format(operator.index(value), "+d" if form == "bytes" else "d")
    if isinstance(value, float):
        return repr(value)
    if (raw := as_bytes(value)) is not None:
        return _bytes_text(raw, form, size)
    if value is None or isinstance(value, (set, frozenset, Iterator)):
        raise TypeError(f"a {type(value).__name__} cannot be converted to a C value")
    # Addresses and prefixes, from `ipaddress` or any other module, have the usual text.
    return '"' + str(value).replace('"', '""') + '"'


def _bytes_text(raw: bytes, form: str, size: int) -> str:
    if form in ("text", "bytes") and len(raw) < size:
        raw = raw.ljust(size, b"\0")
    if form and len(raw) != size:
        raise InvalidValueError(f"{raw!r} is for a field of {size} bytes, but has {len(raw)}")
    if form == "number" and size > 1:
        raise TypeError(f"{raw!r} is for a number, which has a byte order; give an int")
    if form in ("text", "struct", "array") or len(raw) == 1:
        return f"0x{raw.hex()}"
    return raw.hex(":")
