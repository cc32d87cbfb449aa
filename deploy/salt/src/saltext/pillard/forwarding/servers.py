"""The requests to `/masters/NAME/cache` on one server, and what their outcomes mean for its state."""

import base64
import contextlib
import dataclasses
import json
import logging
import time
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import SplitResult, quote

from .. import tokens
from ..connection import Connection
from ..settings import Options, PillardError, Settings
from .entries import Changes
from .state import ServerState

log = logging.getLogger(__name__)

# Other writes wait for the lock during a request, so it has less time than the read of a pillar.
MAX_TIMEOUT_SECONDS = 5

# A request that takes this long to fail counts as timed out, and that server is then passed over for a pause.
# One that fails faster holds nobody up, so it is simply tried again, and finds a restarted server at once.
SLOW_FAILURE_SECONDS = 1
PAUSE_SECONDS = 15


@dataclass(frozen=True)
class Answer:
    epoch: str
    is_complete: bool
    # Only a `GET` has these.
    digests: dict[str, str]


class Server:
    def __init__(self, url: SplitResult, settings: Settings, opts: Options) -> None:
        self.url = url.geturl()
        self.master_name = settings.name
        self._split_url = url
        self._settings = dataclasses.replace(settings, timeout=min(settings.timeout, MAX_TIMEOUT_SECONDS))
        self._opts = opts
        self._last_duration = 0.0

    @classmethod
    def all(cls, opts: Options) -> list["Server"]:
        settings = Settings.read(opts)
        return [cls(url, settings, opts) for url in settings.urls]

    def get(self) -> Answer:
        return self._request("GET", None)

    def patch(self, changes: Changes, complete_in: str | None = None) -> Answer:
        """Without changes, this is a cheap way to ask whether the copy is complete."""
        written = {
            name: {"written": int(entry.written * 1000), "data": base64.b64encode(entry.data).decode()}
            for name, entry in changes.items()
            if entry
        }
        deleted = [name for name in changes if name not in written]
        body = {"entries": written, "deleted": deleted, "complete_in": complete_in}
        return self._request("PATCH", json.dumps(body).encode())

    def record(self, state: ServerState, outcome: Answer | PillardError) -> None:
        """Notes how the last request to this server ended."""
        if isinstance(outcome, Answer):
            state.epoch = outcome.epoch
            state.is_complete = outcome.is_complete
            state.is_failing = False
            state.timed_out_at = 0
            return
        if not state.is_failing:
            log.warning("The mine cannot be sent: %s", outcome)
        state.is_failing = True
        if self._last_duration >= SLOW_FAILURE_SECONDS:
            state.timed_out_at = time.time()

    def _request(self, method: str, body: bytes | None) -> Answer:
        path = f"/masters/{quote(self.master_name, safe='')}/cache"
        started = time.monotonic()
        try:
            token = tokens.get_token(self._settings, self._opts)
            with contextlib.closing(Connection(self._split_url, self._settings, token)) as connection:
                response = connection.send(method, path, {"Content-Type": "application/json"}, body)
            if response.status == HTTPStatus.OK:
                with contextlib.suppress(KeyError, TypeError, ValueError):
                    fields: dict[str, Any] = json.loads(response.body)
                    return Answer(fields["epoch"], fields["complete"], fields.get("digests", {}))
            raise response.error()
        except PillardError as error:
            raise type(error)(f"pillard at {self.url}: {error}") from None
        finally:
            self._last_duration = time.monotonic() - started


def is_paused(state: ServerState) -> bool:
    return 0 <= time.time() - state.timed_out_at < PAUSE_SECONDS
