"""Grains as pillard is told of them."""

import json
from collections.abc import Mapping
from typing import Any

# Salt gives every host these. They are missing where it loads no grains, as under `salt-call --skip-grains`.
ALWAYS_THERE = ("saltversion", "os")

# It is new for each `salt-call`, which would make each a report of its own.
LEFT_OUT = ("pid",)


def report(grains: Mapping[str, Any]) -> str | None:
    """`None` for a part of the grains, which would pass for all of them."""
    return as_json(grains) if are_whole(grains) else None


def as_json(grains: Mapping[str, Any]) -> str:
    """The order stays, since templates see it."""
    return json.dumps(reported(grains), ensure_ascii=False)


def are_whole(grains: Mapping[str, Any]) -> bool:
    return all(name in grains for name in ALWAYS_THERE)


def reported(grains: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in _plain(grains).items() if name not in LEFT_OUT}


def _plain(value: Any) -> Any:
    match value:
        case None | bool() | int() | float() | str():
            return value
        case bytes():
            return value.decode(errors="replace")
        case Mapping():
            return {_key(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case set() | frozenset():
            return sorted(map(_plain, value), key=str)
    return str(value)


def _key(key: Any) -> str:
    plain = _plain(key)
    return plain if isinstance(plain, str) else json.dumps(plain)
