"""Reads and validates `pillard_client`, the extension's section in the configuration of a master or a minion.

Settings come from Salt's options alone, and not from `config.get`, so that neither a pillar nor a grain can
redirect the client to another server. `Settings.read` rejects any mistake with a message that says how to
correct it. `is_shadow_mode` and `is_exempt` read their keys without that validation, because they must work
even when the rest of the section is wrong.
"""

import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeGuard
from urllib.parse import SplitResult, urlsplit

KNOWN_KEYS = (
    "url",
    "ca_file",
    "timeout",
    "token",
    "token_file",
    "shadow",
    "on_error",
    "wait",
    "exempt",
    "name",
)

# The functions for finding a minion, killing its jobs and repairing it must work even while pillard is down
# or the pillar is broken.
DEFAULT_EXEMPT = ["test.*", "saltutil.*", "grains.*", "sys.*"]

# This is how long the engine's long poll lasts. Many proxies give up on a request after a minute.
DEFAULT_WAIT_SECONDS = 50

# The file that `salt-run pillard.cut_over` writes sets this option, to the version of its format.
CUT_OVER_OPTION = "pillard_cut_over"

Options = Mapping[str, Any]


class PillardError(Exception):
    """An error whose message says what is wrong and what to do.

    The message never contains a pillar value or a token, so it is safe to log and to return from a job.
    """


@dataclass(frozen=True)
class Settings:
    # The servers, in the order in which they are tried.
    urls: tuple[SplitResult, ...]
    ca_file: Path | None
    timeout: float
    token: str | None = field(repr=False)
    token_file: Path | None
    allows_stale: bool
    wait: int
    # The master's name in pillard's `mine_masters`.
    name: str

    @classmethod
    def read(cls, opts: Options) -> "Settings":
        """Returns the validated settings, or raises a `PillardError` that names the first mistake."""
        section = opts.get("pillard_client")
        if not isinstance(section, Mapping) or not section.get("url"):
            raise PillardError(
                "`pillard_client` has no `url`; add `pillard_client: {url: ...}` to the configuration"
            )

        def setting_error(key: str, cause: str) -> PillardError:
            return PillardError(f"`{key}` in `pillard_client` {cause}")

        def typed_value(key: str, default: Any, allowed_types: tuple[type, ...], expected: str) -> Any:
            # The exact type is compared, because `isinstance` would accept a boolean as an integer.
            if key in section and type(section[key]) not in allowed_types:
                raise setting_error(key, f"is of the wrong type; give {expected}")
            return section.get(key, default)

        def resolved_path(key: str) -> Path | None:
            name = typed_value(key, None, (str,), "a path")
            return Path(opts["conf_file"]).parent / name if name else None

        for key in section:
            if key not in KNOWN_KEYS:
                raise setting_error(key, f"is unknown; the keys are {', '.join(KNOWN_KEYS)}")
        if "token" in section and "token_file" in section:
            raise setting_error("token", "stands beside `token_file`; remove one")
        if section.get("on_error", "refuse") not in ("refuse", "stale"):
            raise setting_error("on_error", "is neither `refuse` nor `stale`; choose one")
        timeout = typed_value("timeout", 15, (int, float), "a number of seconds")
        if not 0 < timeout <= 3600:
            raise setting_error("timeout", "is out of range; give more than 0 and at most 3600 seconds")
        wait = typed_value("wait", DEFAULT_WAIT_SECONDS, (int,), "whole seconds")
        if not 1 <= wait <= 300:
            raise setting_error("wait", "is out of range; give from 1 to 300 seconds")
        if not _is_list_of_strings(section.get("exempt", [])):
            raise setting_error("exempt", "is of the wrong type; give a list such as ['test.*', 'cmd.run']")
        name = typed_value("name", socket.gethostname().partition(".")[0], (str,), "a name in quotes")
        if "name" in section and (not name or ":" in name or "/" in name):
            raise setting_error("name", "is empty or holds `:` or `/`; give one of pillard's `mine_masters`")
        # Only the type is checked here. `is_shadow_mode` reads the value.
        typed_value("shadow", False, (bool,), "true or false")
        try:
            urls = _ordered_urls(section["url"], opts)
        except ValueError:
            raise setting_error(
                "url",
                "is not valid; give one such as https://salt.example.com:8476, a list, or one for each master",
            ) from None
        return cls(
            urls=urls,
            ca_file=resolved_path("ca_file"),
            timeout=timeout,
            token=typed_value("token", None, (str,), "the output of `pillard token`"),
            token_file=resolved_path("token_file"),
            allows_stale=section.get("on_error") == "stale",
            wait=wait,
            name=name,
        )


def is_shadow_mode(opts: Options) -> bool:
    """Whether Salt compiles the pillar itself, and pillard's is only compared with it.

    The other settings are not validated here, because in shadow mode a mistake in them must not affect the
    pillar.
    """
    return bool(_client_section(opts).get("shadow")) and not opts.get(CUT_OVER_OPTION)


def sends_mine(opts: Options) -> bool:
    """Whether these are the options of a master that has the cache driver `pillard`."""
    return opts.get("__role") == "master" and opts.get("cache") == "pillard"


def is_exempt(opts: Options, function: str) -> bool:
    """Whether the function runs without the executor's check.

    An invalid `exempt` falls back to the default, because the exempt functions are needed to repair it.
    """
    patterns = _client_section(opts).get("exempt")
    if not _is_list_of_strings(patterns):
        patterns = DEFAULT_EXEMPT
    return any(fnmatchcase(function, pattern) for pattern in patterns)


def has_pillard_entry(opts: Options, option: str) -> bool:
    """Whether the list in `option`, which is `ext_pillar` or `engines`, has an entry `pillard`."""
    return any(
        "pillard" in (entry if isinstance(entry, Mapping) else [entry]) for entry in opts.get(option) or []
    )


def require_pillar_cache_off(opts: Options) -> None:
    if opts.get("pillar_cache"):
        raise PillardError(
            "`pillar_cache` is on, which keeps pillars stale; remove it from the configuration"
        )


def _client_section(opts: Options) -> Options:
    section = opts.get("pillard_client")
    return section if isinstance(section, Mapping) else {}


def _is_list_of_strings(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _ordered_urls(configured: object, opts: Options) -> tuple[SplitResult, ...]:
    """Parses `url`, which is one URL, a list, or a mapping from masters to either. Duplicates are dropped.

    On a minion, the pillard of the master in `opts` comes first, because another master's pillard may not
    have that master's edits yet. Without a mapping, a URL belongs to the master with the same host.
    """
    master_addresses = (opts.get("master"), opts.get("master_ip"))
    if isinstance(configured, Mapping):
        urls_by_master = [
            (name, _parse_url(text)) for name, texts in configured.items() for text in _as_list(texts)
        ]
    else:
        urls_by_master = [(url.hostname, url) for url in map(_parse_url, _as_list(configured))]
    if not urls_by_master:
        raise ValueError
    if opts.get("__role") == "minion":
        urls_by_master.sort(key=lambda pair: pair[0] not in master_addresses)
    return tuple(dict.fromkeys(url for _, url in urls_by_master))


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _parse_url(text: object) -> SplitResult:
    url = urlsplit(str(text))
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or url.username or url.query:
        raise ValueError
    return url
