"""Reads one minion's pillar, from the first server that is available."""

import contextlib
import hashlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgpack

from . import tokens, unverified
from .connection import Connection, GrainsIncomplete, Reply, Unavailable
from .settings import Options, PillardError, Settings

log = logging.getLogger(__name__)

T = TypeVar("T")

# JSON would turn the key of `{80: http}` into text.
ACCEPT = {"Accept": "application/msgpack"}
NO_CACHE = {"Cache-Control": "no-cache"}


@dataclass(frozen=True)
class Answer:
    etag: str
    body: bytes = field(repr=False)
    is_volatile: bool = field(default=False, compare=False)

    def pillar(self) -> dict[Any, Any]:
        return dict(msgpack.unpackb(self.body, strict_map_key=False))


class Client:
    def __init__(self, opts: Options, minion: str, key_digest: str | None = None) -> None:
        """A master gives `key_digest`, so that pillard uses no grains of an earlier machine with this id."""
        self.settings = Settings.read(opts)
        self._opts = opts
        self._minion = minion
        self._path = f"/minions/{quote(minion, safe='')}"
        self._key_header = {"Minion-Key": key_digest} if key_digest else {}

    def read(self, report: str | None, anew: bool) -> Answer:
        """Reports first, so that grains which go back to what they were become the latest again.

        With `anew`, pillard computes volatile results again whatever its `volatile_ttl`.
        """
        headers = NO_CACHE if anew else {}
        return self._ask_any(lambda server: _answer(self._get(server, self._put(server, report), headers)))

    def read_if_changed(self, report: str | None, etag: str | None, wait: int = 0) -> Answer | None:
        headers = {"If-None-Match": etag} if etag else {}

        def ask(server: Connection) -> Answer | None:
            reply = self._get(server, report, headers, wait)
            if reply.status == HTTPStatus.CONFLICT and report:
                reply = self._get(server, self._put(server, report), headers, wait)
            return None if etag and reply.status == HTTPStatus.NOT_MODIFIED else _answer(reply)

        return self._ask_any(ask)

    def preview(self, grains: str) -> Answer:
        """The pillar that the minion would have with these grains. pillard does not store them."""

        def ask(server: Connection) -> Answer:
            path = f"{self._path}/preview?{self._query()}"
            reply = server.send("POST", path, ACCEPT | NO_CACHE, _bytes(grains))
            self._warn_if_unverified(reply)
            return _answer(reply)

        return self._ask_any(ask)

    def report(self, report: str) -> None:
        if not self._ask_any(lambda server: self._put(server, report)):
            raise PillardError("the grains lack one of pillard's `required_grains`")

    def _ask_any(self, ask: Callable[[Connection], T]) -> T:
        token = tokens.token(self.settings, self._opts)
        causes = []
        kind = PillardError
        for url in self.settings.urls:
            try:
                with contextlib.closing(Connection(url, self.settings, token)) as server:
                    return ask(server)
            except PillardError as error:
                causes.append(f"pillard at {url.geturl()}: {error}")
                kind = type(error)
                if not isinstance(error, Unavailable):
                    break
        raise kind(". ".join(causes))

    def _get(self, server: Connection, report: str | None, headers: dict[str, str], wait: int = 0) -> Reply:
        headers = ACCEPT | self._key_header | headers
        # Without this header, pillard may compile from its inventory alone.
        headers["Grains-Digest"] = hashlib.sha256(_bytes(report)).hexdigest() if report else "latest"
        reply = server.send("GET", f"{self._path}/pillar?{self._query(wait)}", headers, wait=wait)
        self._warn_if_unverified(reply)
        return reply

    def _put(self, server: Connection, report: str | None) -> str | None:
        """The report, if it is now in force. Otherwise the last one that pillard took stays."""
        if report is None:
            return None
        reply = server.send("PUT", f"{self._path}/grains", self._key_header, _bytes(report))
        if reply.status == HTTPStatus.NO_CONTENT:
            return report
        error = reply.error()
        if not isinstance(error, GrainsIncomplete):
            raise error
        log.warning("pillard did not take the grains of %r: %s", self._minion, error)
        return None

    def _query(self, wait: int = 0) -> str:
        query = {name: self._opts.get(name) for name in ("pillarenv", "saltenv")} | {"wait": wait}
        return urlencode({name: value for name, value in query.items() if value})

    def _warn_if_unverified(self, reply: Reply) -> None:
        if age := reply.headers["Pillar-Unverified"]:
            unverified.warn(self._opts, self._minion, age)


def _answer(reply: Reply) -> Answer:
    # A proxy's own page may have an ETag too.
    if reply.status != HTTPStatus.OK or not (reply.headers["ETag"] and reply.headers["Pillar-Revision"]):
        raise reply.error()
    # A proxy that compresses marks the tag as weak.
    return Answer(reply.headers["ETag"].removeprefix("W/"), reply.body, "Pillar-Volatile" in reply.headers)


def _bytes(report: str) -> bytes:
    return report.encode(errors="replace")
