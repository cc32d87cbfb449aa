"""Sends the event `pillard/changed` to the masters, so that a reactor can apply a state after a change.

Changes are detected in the pillar copies that the minion daemon holds, not in pillard's responses. The event
is thus sent only once the minion really has the new pillar. Only digests of the top-level values are
compared, and the event contains the names of the changed keys but no values.
"""

import time

from . import digests
from .daemon import MinionDaemon, PillarCopy

EVENT_TAG = "pillard/changed"

# A volatile key changes with each job, so this event and the job that a reactor starts for it would trigger
# each other forever. An event that names only keys of the previous event is therefore delayed this long,
# unless pillard confirms that the pillar is current.
REPEAT_INTERVAL_SECONDS = 300


class ChangeNotifier:
    def __init__(self, daemon: MinionDaemon) -> None:
        self._daemon = daemon
        # The digests of each master's copy when it was last recorded, by master URI.
        self._digests_by_master: dict[str, dict[str, str]] = {}
        # The digests of the copy that changed most recently.
        self._latest_digests: dict[str, str] = {}
        # The digests at the time of the last event, or at the start. `None` until `record` is first called.
        self._notified_digests: dict[str, str] | None = None
        self._last_event_keys: set[str] = set()
        self._last_event_time = 0.0

    def record(self, copies: list[PillarCopy]) -> None:
        """Records the copies that the daemon holds now. `notify_if_changed` sends the event later."""
        for copy in copies:
            if copy.digests is not None and copy.digests != self._digests_by_master.get(copy.master_uri):
                self._digests_by_master[copy.master_uri] = copy.digests
                self._latest_digests = copy.digests
        # The pillar that the daemon started with is the baseline, and does not count as a change.
        if self._notified_digests is None:
            self._notified_digests = self._latest_digests

    def notify_if_changed(self, is_current: bool) -> None:
        """Sends the event if the pillar has changed since the last one.

        `is_current` says that pillard has confirmed one of the daemon's copies as current.
        """
        if self._notified_digests is None or self._notified_digests == self._latest_digests:
            return
        keys = digests.changed_keys(self._notified_digests, self._latest_digests)
        is_repetition = (
            self._last_event_keys.issuperset(keys)
            and time.monotonic() < self._last_event_time + REPEAT_INTERVAL_SECONDS
        )
        if is_repetition and not is_current:
            return
        self._daemon.send_to_masters(EVENT_TAG, {"keys": keys})
        self._notified_digests = self._latest_digests
        self._last_event_keys = set(keys)
        self._last_event_time = time.monotonic()
