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

from . import tokens
from .connection import Connection, Reply, Unavailable
from .settings import Options, PillardError, Settings

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Answer:
    etag: str
    body: bytes = field(repr=False)
    is_volatile: bool = field(default=False, compare=False)

    def pillar(self) -> dict[Any, Any]:
        return dict(msgpack.unpackb(self.body, strict_map_key=False))


class Client:
    def __init__(self, opts: Options, minion: str) -> None:
        self.settings, self._opts, self._minion = Settings.read(opts), opts, minion
        self._path = f"/minions/{quote(minion, safe='')}"

    def read(self, report: str | None) -> Answer:
        """Reports first, so that grains which go back to what they were become the latest again."""
        return self._ask_any(lambda server: _answer(self._get(server, self._put(server, report))))

    def read_if_changed(self, report: str | None, etag: str | None, wait: int = 0) -> Answer | None:
        def ask(server: Connection) -> Answer | None:
            reply = self._get(server, report, etag, wait)
            if reply.status == HTTPStatus.CONFLICT and report:
                reply = self._get(server, self._put(server, report), etag, wait)
            return None if etag and reply.status == HTTPStatus.NOT_MODIFIED else _answer(reply)

        return self._ask_any(ask)

    def report(self, report: str) -> None:
        if not self._ask_any(lambda server: self._put(server, report)):
            raise PillardError("the grains lack one of pillard's `required_grains`")

    def _ask_any(self, ask: Callable[[Connection], T]) -> T:
        token, causes = tokens.token(self.settings, self._opts), []
        for url in self.settings.urls:
            try:
                with contextlib.closing(Connection(url, self.settings, token)) as server:
                    return ask(server)
            except PillardError as error:
                causes.append(f"pillard at {url.geturl()}: {error}")
                if not isinstance(error, Unavailable):
                    break
        raise PillardError(". ".join(causes))

    def _get(self, server: Connection, report: str | None, etag: str | None = None, wait: int = 0) -> Reply:
        query = {name: self._opts.get(name) for name in ("pillarenv", "saltenv")} | {"wait": wait}
        # JSON would turn the key of `{80: http}` into text.
        headers = {"Accept": "application/msgpack"}
        if report:
            headers["Grains-Digest"] = hashlib.sha256(_bytes(report)).hexdigest()
        if etag:
            headers["If-None-Match"] = etag
        given = urlencode({name: value for name, value in query.items() if value})
        return server.send("GET", f"{self._path}/pillar?{given}", headers, wait=wait)

    def _put(self, server: Connection, report: str | None) -> str | None:
        """The report, if it is now in force. Otherwise the last one that pillard took stays."""
        if report is None:
            return None
        reply = server.send("PUT", f"{self._path}/grains", {}, _bytes(report))
        if reply.status == HTTPStatus.NO_CONTENT:
            return report
        if reply.problem().get("code") != "grains-incomplete":
            raise reply.error()
        log.warning("pillard did not take the grains of %r: %s", self._minion, reply.error())
        return None


def _answer(reply: Reply) -> Answer:
    # A proxy's own page may have an ETag too.
    if reply.status != HTTPStatus.OK or not (reply.headers["ETag"] and reply.headers["Pillar-Revision"]):
        raise reply.error()
    # A proxy that compresses marks the tag as weak.
    return Answer(reply.headers["ETag"].removeprefix("W/"), reply.body, "Pillar-Volatile" in reply.headers)


def _bytes(report: str) -> bytes:
    return report.encode(errors="replace")
