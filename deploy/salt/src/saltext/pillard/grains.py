"""Converts a minion's grains into the JSON that is sent to pillard.

A grains report is that JSON when it is uploaded as the minion's own grains, which pillard stores. A read
refers to a report by its hash, so equal grains have to give equal text. Custom grains can be any Python
value, so values that JSON lacks are converted instead of rejected.
"""

import json
from collections.abc import Mapping
from typing import Any

# Salt sets these grains on every host. They are missing only if it has not loaded the grains, as under
# `salt-call --skip-grains`.
CORE_GRAINS = ("saltversion", "os")

# `pid` differs for each `salt-call`, so including it would make every call upload a new report.
EXCLUDED_GRAINS = ("pid",)


def build_report(grains: Mapping[str, Any]) -> str | None:
    """Returns the grains as JSON, or `None` for partial grains, which pillard would mistake for all."""
    return as_json(grains) if are_complete(grains) else None


def as_json(grains: Mapping[str, Any]) -> str:
    """Serializes the grains without sorting their keys, because templates can see the order."""
    return json.dumps(normalize(grains), ensure_ascii=False)


def are_complete(grains: Mapping[str, Any]) -> bool:
    return all(name in grains for name in CORE_GRAINS)


def normalize(grains: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the grains with JSON's types only, and without `EXCLUDED_GRAINS`."""
    return {name: value for name, value in _to_json_value(grains).items() if name not in EXCLUDED_GRAINS}


def _to_json_value(value: Any) -> Any:
    match value:
        case None | bool() | int() | float() | str():
            return value
        case bytes():
            return value.decode(errors="replace")
        case Mapping():
            return {_to_json_key(key): _to_json_value(item) for key, item in value.items()}
        case list() | tuple():
            return [_to_json_value(item) for item in value]
        case set() | frozenset():
            return sorted(map(_to_json_value, value), key=str)
    return str(value)


def _to_json_key(key: Any) -> str:
    converted = _to_json_value(key)
    return converted if isinstance(converted, str) else json.dumps(converted)
