"""The engine's watcher threads, each of which long-polls pillard until a copy of the pillar is outdated.

A long poll blocks, and the engine has to listen to the daemon's events at the same time, so polling happens
in threads. A watcher only observes: it sets attributes that `RefreshLoop` reads, and the loop decides when to
refresh. It retries after errors, and ends when it has found a change or is cancelled.
"""

import logging
import threading

from . import masters
from .backoff import Backoff
from .client import Client, PillarResponse
from .daemon import PillarCopy
from .settings import PillardError
from .wait_time import LongPollTimeout

log = logging.getLogger(__name__)


class ServerState:
    """The poll timeout, backoff and last failure for one list of pillard URLs, which outlive each watcher."""

    def __init__(self, wait_seconds: int) -> None:
        self.poll_timeout = LongPollTimeout(wait_seconds)
        self.backoff = Backoff(1, 10)
        self._last_failure: str | None = None

    def record_failure(self, cause: str) -> None:
        """Logs the failure unless it repeats the last one, so that an outage does not flood the log."""
        if cause != self._last_failure:
            log.warning("The pillar is not followed for now, and the minion keeps its copy: %s", cause)
        self._last_failure = cause

    def record_success(self) -> None:
        if self._last_failure:
            log.info("The pillar is followed again")
        self._last_failure = None
        self.backoff.reset()


class PillarWatcher(threading.Thread):
    def __init__(
        self,
        client: Client,
        server_state: ServerState,
        copies: list[PillarCopy],
        grains_report: str | None,
        has_several_masters: bool,
    ) -> None:
        """`copies` all hold the same pillar.

        With several masters, pillard is asked only while the master of at least one of the copies is
        reachable.
        """
        # A daemon thread does not hold up the engine's exit.
        super().__init__(daemon=True)
        self.copies = copies
        # Whether the copies were current at any time since this watcher started. It stays true after a
        # change.
        self.was_current = False
        # pillard's response, which is set once it differs from the copies and a refresh could fetch it.
        self.changed_response: PillarResponse | None = None
        self.is_master_down = False
        self._etag = copies[0].etag
        self._client = client
        self._server_state = server_state
        self._grains_report = grains_report
        self._has_several_masters = has_several_masters
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()
        self._client.abort()

    def run(self) -> None:
        while not (self._cancelled.is_set() or self.changed_response):
            try:
                self._wait_for_change()
            except Exception as error:  # noqa: BLE001
                if self._cancelled.is_set():
                    return
                # For an unexpected error only the type is logged, because its message could contain a pillar
                # value.
                is_pillard_error = isinstance(error, PillardError)
                self._server_state.record_failure(
                    str(error) if is_pillard_error else f"a bug: {type(error).__name__}"
                )
                self._cancelled.wait(self._server_state.backoff.delay())
                self._server_state.backoff.increase()

    def _wait_for_change(self) -> None:
        # Sending the ETag of a copy that cannot be refreshed would make the minion count as behind in a
        # rollout, although no job gets that copy while its master is down.
        if self._pause_if_master_is_down():
            return
        response = self._client.read_if_changed(self._grains_report, self._etag)
        if response and self._etag is None and self._can_adopt_etag(response):
            self._etag = response.etag
            response = None
        self._server_state.record_success()
        while response is None:
            self.was_current = True
            response = self._client.wait_for_change(
                self._grains_report, self._etag, self._server_state.poll_timeout
            )
        # A refresh goes to all masters, so requesting one for a master that is down would only load the
        # others.
        if not self._pause_if_master_is_down():
            self.changed_response = response

    def _pause_if_master_is_down(self) -> bool:
        self.is_master_down = self._has_several_masters and not any(
            masters.is_reachable(copy.master_uri) for copy in self.copies
        )
        if self.is_master_down:
            self._cancelled.wait(masters.PROBE_INTERVAL_SECONDS)
        return self.is_master_down

    def _can_adopt_etag(self, response: PillarResponse) -> bool:
        """Whether to treat the ETag of `response` as that of the copies, which have none.

        A pillar that Salt compiled, as in shadow mode, has no ETag to poll with. It is assumed to match
        pillard's first response, unless that is volatile.
        """
        copy = self.copies[0]
        # If the copy is empty although pillard has data, the master has lost its external pillar. That copy
        # is left outdated, so that the engine keeps refreshing it until the master is repaired.
        has_lost_ext_pillar = not copy.digests and response.pillar()
        return copy.is_compiled_by_salt and not (has_lost_ext_pillar or response.is_volatile)
