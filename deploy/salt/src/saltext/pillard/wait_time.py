"""Adapts the duration of the engine's long polls to any proxy between the minion and pillard.

A long poll has to end before the proxy's timeout, which the extension cannot know. So the duration starts at
the setting `wait`, and is halved whenever a proxy ends a poll early.
"""

import logging
import time

log = logging.getLogger(__name__)

# A long poll can also be cut off by a proxy's restart, so the configured duration is tried again after this
# long.
SHORTENED_FOR_SECONDS = 3600


class LongPollTimeout:
    def __init__(self, configured_seconds: int) -> None:
        self._configured_seconds = configured_seconds
        self._shortened_seconds = configured_seconds
        self._shortened_until = 0.0

    def seconds(self) -> int:
        return (
            self._shortened_seconds if time.monotonic() < self._shortened_until else self._configured_seconds
        )

    def shorten(self) -> None:
        self._shortened_seconds = max(self.seconds() // 2, 1)
        self._shortened_until = time.monotonic() + SHORTENED_FOR_SECONDS
        log.info(
            "A proxy has ended a wait for the pillar, so the next ones last %d s", self._shortened_seconds
        )
