"""An HTTP connection to one pillard server, and the errors that a request can end in.

It uses `http.client`, which a job has already imported, so the check before each job needs no further HTTP
library. Network failures and pillard's error responses both become a `PillardError`. Its subclass tells the
caller whether another server is worth trying.
"""

import contextlib
import http.client
import json
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import SplitResult

from .settings import PillardError, Settings

# Connecting has a short timeout of its own, so that a server that is down leaves time to try the next.
CONNECT_TIMEOUT_SECONDS = 3

# With these TCP keepalive options, a long poll on a connection that the network has dropped fails after 20 s:
# 5 s of idle time, and then 3 probes that are 5 s apart.
KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}

CONNECTION_CLOSED_ERRORS = (BrokenPipeError, ConnectionAbortedError, ConnectionResetError, ssl.SSLEOFError)


class ServerUnavailableError(PillardError):
    """The server cannot be reached, answered with a 5xx status, or is not pillard. Another may work."""


class TlsError(ServerUnavailableError):
    """The TLS handshake failed."""


class ConnectionClosedError(ServerUnavailableError):
    """The peer closed the connection before it responded, or a proxy answered a long poll with 504."""


class SaltVersionMismatchError(PillardError):
    """pillard's `salt_version` is not the Salt release that the master runs."""


class GrainsIncompleteError(PillardError):
    """The grains lack one of pillard's `required_grains`."""


@dataclass(frozen=True)
class HttpResponse:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def problem_details(self) -> dict[str, Any]:
        """Returns the JSON body of one of pillard's error responses, or `{}` if the body is anything else."""
        try:
            parsed = json.loads(self.body)
        except ValueError:
            return {}
        return parsed if isinstance(parsed, dict) and {"code", "detail"} <= parsed.keys() else {}

    def error(self) -> PillardError:
        """Returns the exception to raise for a response that the caller did not expect."""
        if not (problem := self.problem_details()):
            return ServerUnavailableError(
                f"the answer, with status {self.status}, is not pillard's; check `url` and any proxy"
            )
        message = f"{problem['code']}: {problem['detail']}"
        if problem["code"] == "grains-incomplete":
            return GrainsIncompleteError(message)
        if problem["code"] == "salt-version-mismatch":
            return SaltVersionMismatchError(message)
        return PillardError(message) if self.status < 500 else ServerUnavailableError(message)


class Connection:
    def __init__(self, url: SplitResult, settings: Settings, token: str | None) -> None:
        self._path_prefix = url.path.rstrip("/")
        self._timeout = settings.timeout
        self._is_aborted = False
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        connect_timeout = min(settings.timeout, CONNECT_TIMEOUT_SECONDS)
        self._http = (
            http.client.HTTPSConnection(
                url.netloc, timeout=connect_timeout, context=_create_ssl_context(settings)
            )
            if url.scheme == "https"
            else http.client.HTTPConnection(url.netloc, timeout=connect_timeout)
        )

    def send(
        self, method: str, path: str, headers: dict[str, str], body: bytes | None = None, wait: int = 0
    ) -> HttpResponse:
        """Sends a request. For a long poll, `wait` is the seconds for which the server may hold it."""
        try:
            return self._send_once(method, path, headers, body, wait)
        except ConnectionClosedError:
            # The caller handles an interrupted long poll, by shortening the next ones.
            if wait:
                raise
            # A load balancer may close a connection just as a request is sent. All requests of this extension
            # are idempotent, so it is safe to retry once.
            return self._send_once(method, path, headers, body, wait)

    def certificate(self) -> dict[str, Any] | None:
        """Returns the server's certificate, if the connection is open and uses TLS."""
        return self._http.sock.getpeercert() if isinstance(self._http.sock, ssl.SSLSocket) else None

    def open(self) -> None:
        with self._translate_errors():
            self._connect()

    def abort(self) -> None:
        """Interrupts a request that another thread is waiting on, and makes all later requests fail."""
        self._is_aborted = True
        if sock := self._http.sock:
            with contextlib.suppress(OSError):
                # The base class's method is called because `SSLSocket.shutdown` would also discard the TLS
                # state that the other thread is still using.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def close(self) -> None:
        self._http.close()

    def _send_once(
        self, method: str, path: str, headers: dict[str, str], body: bytes | None, wait: int
    ) -> HttpResponse:
        with self._translate_errors():
            if self._http.sock is None:
                self._connect()
            if self._is_aborted:
                raise PillardError("the request was cancelled")
            self._http.sock.settimeout(self._timeout + wait)
            self._http.request(method, self._path_prefix + path, body, self._headers | headers)
            raw_response = self._http.getresponse()
            response = HttpResponse(raw_response.status, raw_response.headers, raw_response.read())
        if wait and response.status == HTTPStatus.GATEWAY_TIMEOUT:
            raise ConnectionClosedError("a proxy gave up on the wait; shorten `wait`")
        return response

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, http.client.HTTPException) as error:
            self._http.close()
            is_closed = isinstance(error, CONNECTION_CLOSED_ERRORS)
            if isinstance(error, ssl.SSLError) and not is_closed:
                raise TlsError(f"{error}; check `url` and `ca_file`") from None
            error_type = ConnectionClosedError if is_closed else ServerUnavailableError
            raise error_type(
                f"it cannot be reached: {error}; check `url`, that pillard runs there, "
                "and that it has been restarted since `listen` was set"
            ) from None

    def _connect(self) -> None:
        self._http.connect()
        self._http.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in KEEPALIVE_OPTIONS.items():
            if hasattr(socket, name):
                self._http.sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _create_ssl_context(settings: Settings) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise PillardError(f"{settings.ca_file} is unusable: {error}; correct `ca_file`") from None
