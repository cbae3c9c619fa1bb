"""An engine's global variables, as a mapping."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from . import _native
from ._errors import InvalidValueError, NotFoundError
from ._values import as_bytes, decode, text_of

# pytest then shows an error at the caller's line.
__tracebackhide__ = True

#: A section of globals is an array with one entry.
_ONLY_KEY = bytes(4)


class Globals(Mapping[str, Any]):
    """The global variables by name. A name may select a part, as in `config.ports[2]`.

    A `const volatile` variable can be read here, but only the engine's `set` option changes it.
    """

    def __init__(self, engine: _native.Engine) -> None:
        self._engine = engine

    def __getitem__(self, name: str) -> Any:
        section, offset, layout, path = self._find(name)
        value = decode(layout, _contents(section)[offset : offset + layout.size])
        try:
            for member, index in re.findall(r"\.(\w+)|\[(\d+)\]", path):
                value = value[member or int(index)]
        except (LookupError, TypeError):
            raise NotFoundError(f"there is no global `{name}`") from None
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        section, offset, layout, path = self._find(name)
        contents, place = bytearray(_contents(section)), slice(offset, offset + layout.size)
        new = as_bytes(value)
        if new is None or path or len(new) != layout.size:
            try:
                new = layout.write(bytes(contents[place]), path, text_of(value, layout, path))
            except InvalidValueError as error:
                raise InvalidValueError(f"global `{name}`: {error}") from None
        contents[place] = new
        try:
            section.insert(_ONLY_KEY, bytes(contents))
        except InvalidValueError as error:
            raise InvalidValueError(f"global `{name}`: {error}") from None

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(self._engine.globals()))

    def __len__(self) -> int:
        return len(set(self._engine.globals()))

    def __repr__(self) -> str:
        return f"<Globals {', '.join(self)}>"

    def _find(self, name: str) -> tuple[_native.Map, int, _native.Layout, str]:
        """A static variable in a function has a dot in its own name, so the longest name wins."""
        ends = [step.start() for step in re.finditer(r"[.\[]", name)]
        errors = []
        for end in [len(name), *reversed(ends)]:
            try:
                return (*self._engine.variable(name[:end]), name[end:])
            except NotFoundError as error:
                errors.append(error)
        raise errors[0]


def _contents(section: _native.Map) -> bytes:
    return b"".join(section.get(_ONLY_KEY) or [])
