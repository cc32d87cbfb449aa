"""`pillard_client`, in the configuration of a master or a minion."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

KEYS = ("url", "ca_file", "timeout", "token", "token_file", "shadow", "on_error")

Options = Mapping[str, Any]


class PillardError(Exception):
    """Says what is wrong and what to do. It holds no value and no token."""


@dataclass(frozen=True)
class Settings:
    urls: list[SplitResult]
    ca_file: Path | None
    timeout: float
    token: str | None = field(repr=False)
    token_file: Path | None
    is_shadow: bool
    may_be_stale: bool

    @classmethod
    def read(cls, opts: Options) -> "Settings":
        """From the options alone: a pillar or a grain must not be able to redirect the client."""
        own = opts.get("pillard_client")
        if not isinstance(own, Mapping) or not own.get("url"):
            raise PillardError(
                "`pillard_client` has no `url`; add `pillard_client: {url: ...}` to the configuration"
            )

        def mistake(key: str, cause: str) -> PillardError:
            return PillardError(f"`{key}` in `pillard_client` {cause}")

        def value(key: str, default: Any, kinds: tuple[type, ...], wanted: str) -> Any:
            if key in own and type(own[key]) not in kinds:
                raise mistake(key, f"is of the wrong type; give {wanted}")
            return own.get(key, default)

        def path(key: str) -> Path | None:
            name = value(key, None, (str,), "a path")
            return Path(opts["conf_file"]).parent / name if name else None

        for key in own:
            if key not in KEYS:
                raise mistake(key, f"is unknown; the keys are {', '.join(KEYS)}")
        if "token" in own and "token_file" in own:
            raise mistake("token", "stands beside `token_file`; remove one")
        if own.get("on_error", "refuse") not in ("refuse", "stale"):
            raise mistake("on_error", "is neither `refuse` nor `stale`; choose one")
        if not 0 < (timeout := value("timeout", 15, (int, float), "a number of seconds")) <= 3600:
            raise mistake("timeout", "is out of range; give more than 0 and at most 3600 seconds")
        try:
            urls = [_url(text) for text in (own["url"] if isinstance(own["url"], list) else [own["url"]])]
        except ValueError:
            raise mistake(
                "url", "is not valid; give one such as https://salt.example.com:8476, or a list"
            ) from None
        return cls(
            urls=urls,
            ca_file=path("ca_file"),
            timeout=timeout,
            token=value("token", None, (str,), "the output of `pillard token`"),
            token_file=path("token_file"),
            is_shadow=value("shadow", False, (bool,), "true or false"),
            may_be_stale=own.get("on_error") == "stale",
        )


def refuse_pillar_cache(opts: Options) -> None:
    if opts.get("pillar_cache"):
        raise PillardError(
            "`pillar_cache` is on, which keeps pillars stale; remove it from the configuration"
        )


def _url(text: object) -> SplitResult:
    url = urlsplit(str(text))
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or url.username or url.query:
        raise ValueError
    return url
