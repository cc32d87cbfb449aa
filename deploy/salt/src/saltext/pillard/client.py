"""The client for pillard's HTTP API, for one minion's pillar and grains.

Each operation tries the configured URLs in order, with a new connection for each. It moves on to the next URL
only if a server is unavailable. Any other error, such as a refused token or a pillar that does not compile,
is final.

A `grains_report` is the minion's grains as JSON (see `grains.py`). A read names the report by its SHA-256 in
the `Grains-Digest` header, so the executor and the engine upload the grains only if pillard answers 409
Conflict. If `grains_report` is `None`, pillard uses the latest report that it has.
"""

import contextlib
import hashlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgpack

from . import releases, tokens, unverified
from .connection import (
    Connection,
    ConnectionClosedError,
    GrainsIncompleteError,
    HttpResponse,
    ServerUnavailableError,
)
from .settings import Options, PillardError, Settings
from .wait_time import LongPollTimeout

log = logging.getLogger(__name__)

T = TypeVar("T")

# MessagePack keeps the types of mapping keys, whereas JSON would turn the 80 of `{80: http}` into a string.
ACCEPT_HEADER = {"Accept": "application/msgpack"}
NO_CACHE_HEADER = {"Cache-Control": "no-cache"}
SALT_VERSION_HEADER = {"Salt-Version": releases.VERSION}


@dataclass(frozen=True)
class PillarResponse:
    """A pillar as pillard sent it. The body is left out of `repr`, because a pillar contains secrets."""

    etag: str
    body: bytes = field(repr=False)
    # Whether the pillar depends on inputs such as commands or the time, so that each read may differ.
    is_volatile: bool = field(default=False, compare=False)

    def pillar(self) -> dict[Any, Any]:
        return dict(msgpack.unpackb(self.body, strict_map_key=False))


class Client:
    def __init__(self, opts: Options, minion: str, headers: dict[str, str] | None = None) -> None:
        self.settings = Settings.read(opts)
        self._opts = opts
        self._minion = minion
        self._path = f"/minions/{quote(minion, safe='')}"
        self._headers = headers or {}
        self._connection: Connection | None = None
        self._is_aborted = False

    @classmethod
    def for_master(cls, opts: Options, minion: str, key_digest: str | None = None) -> "Client":
        """Creates a client for the master's requests.

        It sends this Salt's version, so that pillard refuses if it is set up for another release. With
        `key_digest`, pillard ignores the grains of any earlier machine that had this minion id.
        """
        headers = dict(SALT_VERSION_HEADER)
        if key_digest:
            headers["Minion-Key"] = key_digest
        return cls(opts, minion, headers)

    def read(self, grains_report: str | None, recompute_volatile: bool) -> PillarResponse:
        """Uploads the grains, and then reads the pillar.

        The grains are uploaded even if pillard already has them. Otherwise grains that return to an earlier
        value would not become the minion's latest report again.

        With `recompute_volatile`, pillard computes volatile inputs again regardless of its `volatile_ttl`.
        """
        headers = NO_CACHE_HEADER if recompute_volatile else {}

        def send_request(connection: Connection) -> PillarResponse:
            accepted_report = self._put_grains(connection, grains_report)
            return _to_pillar_response(self._get_pillar(connection, accepted_report, headers))

        return self._with_failover(send_request)

    def read_if_changed(self, grains_report: str | None, etag: str | None) -> PillarResponse | None:
        """Returns the pillar, or `None` if `etag` is still current."""
        return self._with_failover(lambda connection: self._get_if_changed(connection, grains_report, etag))

    def wait_for_change(
        self, grains_report: str | None, etag: str | None, poll_timeout: LongPollTimeout
    ) -> PillarResponse | None:
        """Long-polls for a change. Returns the new pillar, or `None` if the poll ends without one."""

        def send_request(connection: Connection) -> PillarResponse | None:
            try:
                return self._get_if_changed(connection, grains_report, etag, poll_timeout.seconds())
            except ConnectionClosedError:
                # Either pillard went down or a proxy ended the long poll. If an ordinary request succeeds,
                # the proxy is taken to be the cause, and later polls are shortened.
                response = self._get_if_changed(connection, grains_report, etag)
                poll_timeout.shorten()
                return response

        return self._with_failover(send_request)

    def preview(self, grains_json: str, verify: bool = False) -> PillarResponse:
        """Returns the pillar that the minion would have with these grains. pillard does not store the grains.

        With `verify`, pillard fetches its git remotes first.
        """
        return self._with_failover(
            lambda connection: _to_pillar_response(self.send_preview(connection, grains_json, verify))
        )

    def send_preview(self, connection: Connection, grains_json: str, verify: bool = False) -> HttpResponse:
        path = f"{self._path}/preview?{self._query_string(verify=int(verify))}"
        response = connection.send(
            "POST", path, ACCEPT_HEADER | NO_CACHE_HEADER | self._headers, _encode(grains_json)
        )
        self._warn_if_unverified(response)
        return response

    def abort(self) -> None:
        """Interrupts a request that another thread is waiting on, and makes all later requests fail."""
        self._is_aborted = True
        if self._connection:
            self._connection.abort()

    def report_grains(self, grains_report: str) -> None:
        accepted_report = self._with_failover(lambda connection: self._put_grains(connection, grains_report))
        if not accepted_report:
            raise PillardError("the grains lack one of pillard's `required_grains`")

    def _with_failover(self, send_request: Callable[[Connection], T]) -> T:
        """Calls `send_request` with a connection to each server in turn, until one is available.

        On failure, the error has the type of the last server's error and the messages of all that were tried.
        """
        token = tokens.get_token(self.settings, self._opts)
        causes = []
        error_type = PillardError
        for url in self.settings.urls:
            try:
                self._connection = Connection(url, self.settings, token)
                # `abort` may have been called before this connection existed.
                if self._is_aborted:
                    self._connection.abort()
                with contextlib.closing(self._connection) as connection:
                    return send_request(connection)
            except PillardError as error:
                causes.append(f"pillard at {url.geturl()}: {error}")
                error_type = type(error)
                if not isinstance(error, ServerUnavailableError):
                    break
        raise error_type(". ".join(causes))

    def _get_if_changed(
        self, connection: Connection, grains_report: str | None, etag: str | None, wait: int = 0
    ) -> PillarResponse | None:
        headers = {"If-None-Match": etag} if etag else {}
        response = self._get_pillar(connection, grains_report, headers, wait)
        if response.status == HTTPStatus.CONFLICT and grains_report:
            # pillard answers 409 if it does not know the grains that the request names.
            accepted_report = self._put_grains(connection, grains_report)
            response = self._get_pillar(connection, accepted_report, headers, wait)
        if etag and response.status == HTTPStatus.NOT_MODIFIED:
            return None
        return _to_pillar_response(response)

    def _get_pillar(
        self, connection: Connection, grains_report: str | None, headers: dict[str, str], wait: int = 0
    ) -> HttpResponse:
        headers = ACCEPT_HEADER | self._headers | headers
        # The header is sent even without a report, since pillard may otherwise compile from its inventory
        # alone.
        headers["Grains-Digest"] = (
            hashlib.sha256(_encode(grains_report)).hexdigest() if grains_report else "latest"
        )
        response = connection.send(
            "GET", f"{self._path}/pillar?{self._query_string(wait=wait)}", headers, wait=wait
        )
        self._warn_if_unverified(response)
        return response

    def _put_grains(self, connection: Connection, grains_report: str | None) -> str | None:
        """Uploads the report, and returns it if pillard accepted it.

        Returns `None` if there is no report or it lacks one of pillard's `required_grains`. pillard then
        keeps the last report that it accepted.
        """
        if grains_report is None:
            return None
        response = connection.send("PUT", f"{self._path}/grains", self._headers, _encode(grains_report))
        if response.status == HTTPStatus.NO_CONTENT:
            return grains_report
        error = response.error()
        if not isinstance(error, GrainsIncompleteError):
            raise error
        log.warning("pillard did not take the grains of %r: %s", self._minion, error)
        return None

    def _query_string(self, **extra_parameters: int) -> str:
        query = {name: self._opts.get(name) for name in ("pillarenv", "saltenv")} | extra_parameters
        return urlencode({name: value for name, value in query.items() if value})

    def _warn_if_unverified(self, response: HttpResponse) -> None:
        if age := response.headers["Pillar-Unverified"]:
            unverified.warn(self._opts, self._minion, age)


def _to_pillar_response(response: HttpResponse) -> PillarResponse:
    # A page that a proxy serves itself may have an ETag too, so pillard's own header is also required.
    if response.status != HTTPStatus.OK or not (
        response.headers["ETag"] and response.headers["Pillar-Revision"]
    ):
        raise response.error()
    # A proxy that compresses the body marks the ETag as weak, with the prefix `W/`.
    return PillarResponse(
        response.headers["ETag"].removeprefix("W/"), response.body, "Pillar-Volatile" in response.headers
    )


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")
