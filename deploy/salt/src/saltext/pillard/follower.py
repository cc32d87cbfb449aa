"""The engine's work: wait until the daemon's own copy is outdated, have it refreshed, and look again."""

import logging
import random
import threading
from concurrent.futures import Future
from typing import NoReturn

from . import grains
from .client import Answer, Client
from .daemon import Copy, Daemon
from .settings import Options, PillardError

log = logging.getLogger(__name__)

# Less than the minute after which proxies give up.
WAIT_SECONDS = 50


class Backoff:
    def __init__(self, longest: float) -> None:
        self._longest, self._ceiling = longest, 1.0

    def next_pause(self) -> float:
        pause = random.uniform(self._ceiling / 2, self._ceiling)
        self._ceiling = min(self._ceiling * 2, self._longest)
        return pause

    def reset(self) -> None:
        self._ceiling = 1.0


class Follower:
    def __init__(self, opts: Options, splay: float) -> None:
        self._client, self._daemon, self._splay = Client(opts, opts["id"]), Daemon(opts), splay
        self._copy = Copy(None, grains.report(opts["grains"]))
        # What the daemon should have, if its last refresh was the engine's.
        self._expected: Answer | None = None
        self._must_look, self._has_looked = True, False
        # Whether pillard has called the copy current since the last look.
        self._is_confirmed = False
        self._failure: str | None = None
        # A pillar with the time in it is outdated as soon as it has come, and must not keep the master busy.
        self._while_failing, self._while_restless = Backoff(10), Backoff(300)

    def run(self) -> NoReturn:
        self._daemon.await_start()
        while True:
            try:
                self._round()
            except PillardError as error:
                if self._failure != str(error):
                    log.warning(
                        "The pillar is not followed for now, and the minion keeps its copy: %s", error
                    )
                self._failure, self._is_confirmed = str(error), False
                self._pause(self._while_failing.next_pause())

    def _round(self) -> None:
        has_moved = self._must_look and self._look()
        reading = self._read(self._copy, WAIT_SECONDS if self._is_confirmed else 0)
        while not reading.done():
            # Its grains may have changed too, so this read is of no more use.
            if self._pause(0.25):
                return
        answer = reading.result()
        if self._failure:
            log.info("The pillar is followed again")
            self._failure = None
        if answer is None:
            self._is_confirmed = True
            self._while_failing.reset()
            self._while_restless.reset()
            return
        pause = random.uniform(0, self._splay)
        if has_moved and answer.is_volatile:
            pause += self._while_restless.next_pause()
        elif not (has_moved or self._is_confirmed):
            pause += self._while_failing.next_pause()
        # A job may be first.
        if not self._pause(pause):
            self._daemon.refresh()
            self._expected, self._must_look, self._is_confirmed = answer, True, False

    def _pause(self, seconds: float) -> bool:
        """Ends early, and says so, if something else has reloaded the daemon."""
        if has_reloaded := self._daemon.reloads_within(seconds):
            self._expected, self._must_look, self._is_confirmed = None, True, False
        return has_reloaded

    def _look(self) -> bool:
        """Says whether the daemon has another good pillar than at the last look."""
        last, expected, found = self._copy, self._expected, self._daemon.copy()
        self._copy = found or Copy(expected.etag if expected else None, last.report)
        # In a blackout, it stays silent until the next refresh.
        self._must_look = not (found or (expected and expected.pillar().get("minion_blackout")))
        has_moved = self._copy.etag not in (None, last.etag)
        # The daemon fills the mine itself when it starts.
        if has_moved and found and self._has_looked:
            self._daemon.update_mine()
        self._has_looked = True
        return has_moved

    def _read(self, copy: Copy, wait: int) -> "Future[Answer | None]":
        """On a thread that does not hold up the engine's exit, as one of a pool would."""
        result: Future[Answer | None] = Future()

        def read() -> None:
            try:
                result.set_result(self._client.read_if_changed(copy.report, copy.etag, wait))
            except Exception as error:  # noqa: BLE001
                result.set_exception(error)

        threading.Thread(target=read, daemon=True).start()
        return result
