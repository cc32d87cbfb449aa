"""One connection to one server, with the standard library alone, which a job has loaded already."""

import http.client
import json
import socket
import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import SplitResult

from .settings import PillardError, Settings

# A server that is down must leave time to try the next.
CONNECT_SECONDS = 3

# A wait on a connection that the network has lost ends after 20 s.
PROBES = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


class Unavailable(PillardError):
    """Another server may do better."""


class GrainsIncomplete(PillardError):
    """The grains lack one of pillard's `required_grains`."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def problem(self) -> dict[str, Any]:
        try:
            found = json.loads(self.body)
        except ValueError:
            return {}
        return found if isinstance(found, dict) and {"code", "detail"} <= found.keys() else {}

    def error(self) -> PillardError:
        if not (problem := self.problem()):
            return Unavailable(
                f"the answer, with status {self.status}, is not pillard's; check `url` and any proxy"
            )
        message = f"{problem['code']}: {problem['detail']}"
        if problem["code"] == "grains-incomplete":
            return GrainsIncomplete(message)
        return PillardError(message) if self.status < 500 else Unavailable(message)


class Connection:
    def __init__(self, url: SplitResult, settings: Settings, token: str | None) -> None:
        self._prefix, self._timeout = url.path.rstrip("/"), settings.timeout
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        patience = min(settings.timeout, CONNECT_SECONDS)
        self._http = (
            http.client.HTTPSConnection(url.netloc, timeout=patience, context=_trust(settings))
            if url.scheme == "https"
            else http.client.HTTPConnection(url.netloc, timeout=patience)
        )

    def send(
        self, method: str, path: str, headers: dict[str, str], body: bytes | None = None, wait: int = 0
    ) -> Reply:
        try:
            if self._http.sock is None:
                self._connect()
            self._http.sock.settimeout(self._timeout + wait)
            self._http.request(method, self._prefix + path, body, self._headers | headers)
            response = self._http.getresponse()
            return Reply(response.status, response.headers, response.read())
        except ssl.SSLError as error:
            raise Unavailable(f"{error}; check `url` and `ca_file`") from None
        except (OSError, http.client.HTTPException) as error:
            raise Unavailable(
                f"it cannot be reached: {error}; check `url`, and that pillard runs there"
            ) from None

    def close(self) -> None:
        self._http.close()

    def _connect(self) -> None:
        self._http.connect()
        self._http.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in PROBES.items():
            if hasattr(socket, name):
                self._http.sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _trust(settings: Settings) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise PillardError(f"{settings.ca_file} is unusable: {error}; correct `ca_file`") from None
