"""The engine's work: wait until the daemon's own copy is outdated, have it refreshed, and look again."""

import logging
import random
import threading
from concurrent.futures import Future
from typing import NoReturn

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
        self._copy: Copy | None = None
        self._must_look = True
        # Whether the last refresh brought another pillar, and whether pillard has confirmed the copy since.
        self._has_moved = self._is_confirmed = False
        self._failure: str | None = None
        # A pillar with the time in it is outdated as soon as it has come, and so seems that of a daemon in a
        # blackout. Neither must keep the master busy.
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
                self._must_look |= self._daemon.reloads_within(self._while_failing.next_pause())

    def _round(self) -> None:
        if self._must_look:
            self._look()
        if (copy := self._copy) is None:
            return
        reading = self._read(copy, WAIT_SECONDS if self._is_confirmed else 0)
        while not reading.done():
            # Its grains may have changed too, so this read is of no more use.
            if self._daemon.reloads_within(0.25):
                self._must_look = True
                return
        answer = reading.result()
        if self._failure:
            log.info("The pillar is followed again")
            self._failure = None
        if answer is None:
            self._is_confirmed = True
            self._while_failing.reset()
            self._while_restless.reset()
        else:
            self._refresh()

    def _look(self) -> None:
        last, found = self._copy, self._daemon.copy()
        self._copy, self._must_look, self._is_confirmed = found or last, found is None, False
        self._has_moved = bool(last and found and found.etag and found.etag != last.etag)
        if self._has_moved:
            self._daemon.update_mine()

    def _refresh(self) -> None:
        pause = random.uniform(0, self._splay)
        if not self._is_confirmed:
            is_restless = self._has_moved or self._must_look
            pause += (self._while_restless if is_restless else self._while_failing).next_pause()
        # A job may be first.
        if not self._daemon.reloads_within(pause):
            self._daemon.refresh()
        self._must_look = True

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
