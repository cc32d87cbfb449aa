"""The engine's main loop, which keeps the minion daemon's copies of the pillar current.

Each iteration has three steps:

1. Ask the daemon which pillar it holds for each master, and which grains it has (`daemon.py`).
2. Start threads that long-poll pillard until one of those copies is outdated (`watch.py`).
3. After a random delay, fire the event that makes the daemon fetch its pillar from all of its masters.

Salt does not say whether a refresh worked. So the loop starts again at step 1 after every refresh, whether
the engine or something else caused it. Step 1 is also where changes are noticed for the mine and for the
event `pillard/changed`.

If a copy is still outdated after a refresh, the next refresh is delayed with exponential backoff, so that a
broken master or a pillar that changes on every read does not cause a flood of requests.
"""

import dataclasses
import random
import time
from collections import ChainMap, defaultdict
from collections.abc import MutableMapping
from typing import Any, NoReturn
from urllib.parse import urlsplit

from . import grains, releases
from .backoff import Backoff
from .change_events import ChangeNotifier
from .client import Client, PillarResponse
from .daemon import DaemonState, MinionDaemon, PillarCopy
from .mine import MineUpdater
from .settings import Settings
from .watch import PillarWatcher, ServerState

# The loop checks its watchers this often, and waits for the daemon's events in between.
POLL_INTERVAL_SECONDS = 0.25

# If the daemon did not reply to a query for its state, it is asked again after this long.
QUERY_RETRY_SECONDS = 50


class RefreshLoop:
    def __init__(self, opts: MutableMapping[str, Any], splay: float) -> None:
        self._opts = opts
        self._splay = splay
        self._daemon = MinionDaemon(opts)
        self._mine_updater = MineUpdater(opts, self._daemon)
        self._change_notifier = ChangeNotifier(self._daemon)
        # Watchers are replaced in each iteration, so what must outlive them is kept here, by list of URLs.
        self._server_states: defaultdict[object, ServerState] = defaultdict(
            lambda: ServerState(Settings.read(opts).wait)
        )
        # This placeholder is used until the daemon first replies. Without an ETag, it counts as outdated.
        self._state = DaemonState([PillarCopy("", "", etag=None)], grains.build_report(opts["grains"]))
        self._has_queried_state = False
        # The response from pillard that caused the engine's last refresh.
        self._expected_response: PillarResponse | None = None
        # The ETag that each master's copy had before that refresh, by master URI.
        self._etags_before_refresh: dict[str, str | None] = {}
        self._failure_backoff = Backoff(1, 10)
        # A refresh goes to all masters, so a retry for one that fails also loads the others. With several
        # masters, retries are therefore less frequent.
        self._multi_master_failure_backoff = Backoff(10, 300)
        # A volatile pillar, such as one that contains the time, is outdated again as soon as it arrives.
        # Without a backoff it would keep the master busy.
        self._volatile_backoff = Backoff(1, 300)

    def run(self) -> NoReturn:
        self._daemon.wait_until_started()
        while True:
            retry_query_at = self._update_state()
            watchers = self._start_watchers()
            try:
                due_watcher = self._wait_until_refresh_due(watchers, retry_query_at)
            finally:
                for watcher in watchers:
                    watcher.cancel()
            if due_watcher:
                self._refresh(due_watcher)

    def _update_state(self) -> float | None:
        """Queries the daemon's state, and passes it on to the change notifier and the mine updater.

        Returns the `time.monotonic()` at which to query again, or `None` if no retry is needed.
        """
        state = self._daemon.query_state()
        if state is None:
            return self._assume_refresh_succeeded()
        beacons_changed = self._has_queried_state and _beacon_digests(state) != _beacon_digests(self._state)
        if beacons_changed and releases.BEACONS_NEED_MODULE_REFRESH:
            self._daemon.refresh_modules()
        self._state = state
        self._has_queried_state = True
        self._change_notifier.record(state.copies)
        self._mine_updater.update_if_changed(state.copies)
        return None

    def _assume_refresh_succeeded(self) -> float | None:
        """Handles a daemon that did not reply, by assuming that the engine's last refresh worked.

        Returns the time at which to query the daemon again, or `None` if a retry is pointless.
        """
        expected = self._expected_response
        etag = expected.etag if expected else None
        copies = [
            dataclasses.replace(copy, etag=etag, is_compiled_by_salt=False) for copy in self._state.copies
        ]
        self._state = dataclasses.replace(self._state, copies=copies)
        # Under `minion_blackout` the daemon does not run the query's job, and only another refresh can end
        # the blackout.
        is_blacked_out = expected and expected.pillar().get("minion_blackout")
        return None if is_blacked_out else time.monotonic() + QUERY_RETRY_SECONDS

    def _start_watchers(self) -> list[PillarWatcher]:
        """Starts the watchers. Masters that use the same pillard URLs and sent the same pillar share one."""
        groups = defaultdict(list)
        for copy in self._state.copies:
            urls = self._client_for(copy).settings.urls
            groups[urls, copy.etag, copy.is_compiled_by_salt].append(copy)
        watchers = [
            PillarWatcher(
                self._client_for(copies[0]),
                self._server_states[urls],
                copies,
                self._state.grains_report,
                self._has_several_masters(),
            )
            for (urls, *_), copies in groups.items()
        ]
        for watcher in watchers:
            watcher.start()
        return watchers

    def _wait_until_refresh_due(
        self, watchers: list[PillarWatcher], retry_query_at: float | None
    ) -> PillarWatcher | None:
        """Waits until a watcher has found a change and its delay has passed, and returns that watcher.

        Returns `None` if the daemon's state has to be queried again first, because the daemon has reloaded or
        `retry_query_at` has come.
        """
        due_at: dict[PillarWatcher, float] = {}
        while not self._daemon.wait_for_reload(POLL_INTERVAL_SECONDS):
            now = time.monotonic()
            self._change_notifier.notify_if_changed(
                is_current=any(watcher.was_current for watcher in watchers)
            )
            self._reset_backoffs(watchers)
            for watcher in watchers:
                if watcher.changed_response and watcher not in due_at:
                    due_at[watcher] = now + self._delay_before_refresh(watcher)
                if watcher in due_at and due_at[watcher] <= now:
                    return watcher
            if retry_query_at and retry_query_at <= now and not due_at:
                break
        return None

    def _reset_backoffs(self, watchers: list[PillarWatcher]) -> None:
        if any(watcher.was_current for watcher in watchers):
            self._volatile_backoff.reset()
        if all(watcher.was_current or watcher.is_master_down for watcher in watchers):
            self._failure_backoff.reset()
            self._multi_master_failure_backoff.reset()

    def _delay_before_refresh(self, watcher: PillarWatcher) -> float:
        backoff = self._backoff_for(watcher)
        return random.uniform(0, self._splay) + (backoff.delay() if backoff else 0)

    def _backoff_for(self, watcher: PillarWatcher) -> Backoff | None:
        """Returns the backoff that delays this watcher's refresh, or `None` if the change is a new one."""
        if watcher.was_current:
            return None
        is_volatile = watcher.changed_response is not None and watcher.changed_response.is_volatile
        if any(map(self._changed_since_last_refresh, watcher.copies)):
            # The last refresh worked, and the pillar has changed again since.
            return self._volatile_backoff if is_volatile else None
        # A copy that Salt compiled has no ETag, so the check above cannot tell that its refresh worked.
        if is_volatile and watcher.copies[0].is_compiled_by_salt:
            return self._volatile_backoff
        # The copy was never current and has not changed, so the last refresh is taken to have failed.
        if self._has_several_masters():
            return self._multi_master_failure_backoff
        return self._failure_backoff

    def _refresh(self, watcher: PillarWatcher) -> None:
        if backoff := self._backoff_for(watcher):
            backoff.increase()
        self._expected_response = watcher.changed_response
        self._etags_before_refresh = {copy.master_uri: copy.etag for copy in self._state.copies}
        self._daemon.refresh_pillar()

    def _changed_since_last_refresh(self, copy: PillarCopy) -> bool:
        """Whether the copy has an ETag, and a different one than before the engine's last refresh."""
        return copy.etag not in (None, self._etags_before_refresh.get(copy.master_uri))

    def _has_several_masters(self) -> bool:
        return len(self._state.copies) > 1

    def _client_for(self, copy: PillarCopy) -> Client:
        """Returns a client that tries the pillard of this copy's master first."""
        master = {"master": copy.master, "master_ip": urlsplit(copy.master_uri).hostname}
        return Client(ChainMap(master, self._opts), self._opts["id"])


def _beacon_digests(state: DaemonState) -> set[str | None]:
    return {copy.digests.get("beacons") for copy in state.copies if copy.digests is not None}
