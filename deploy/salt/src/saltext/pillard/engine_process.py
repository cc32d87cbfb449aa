"""Runs the engine's work in exactly one worker process per minion, for as long as the minion daemon lives.

Salt starts one engine for each active master. If that master does not answer while the minion starts, Salt
permanently ends its engine and all of that engine's child processes, even though the minion connects to the
master later. So the work is done in a worker that is detached by a double fork, and is no engine's child.

The worker holds a lock file. Each engine only tries that lock once a second, and starts a new worker if it is
free. Salt does not know of the worker, so the worker watches the daemon and exits when the daemon does.
"""

import fcntl
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, NoReturn

import psutil

from .settings import Options

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 1


def keep_running(opts: Options, work: Callable[[], NoReturn]) -> NoReturn:
    """Starts a worker that runs `work` whenever there is none, until the daemon exits."""
    daemon = psutil.Process(os.getppid())
    while _is_alive(daemon):
        with _open_lock_file(opts) as lock_file:
            if _try_lock(lock_file):
                # The worker inherits the open file, and so keeps the lock after this process closes it.
                _start_detached(work, daemon)
        time.sleep(POLL_INTERVAL_SECONDS)
    os._exit(0)


def is_running(opts: Options) -> bool:
    """Returns whether a worker holds the lock."""
    with _open_lock_file(opts) as lock_file:
        return not _try_lock(lock_file)


def _open_lock_file(opts: Options) -> IO[str]:
    return Path(opts["cachedir"], "pillard-engine.lock").open("a")


def _try_lock(lock_file: IO[str]) -> bool:
    """Takes the lock if it is free. It is held until every process that has the open file has closed it."""
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _start_detached(work: Callable[[], NoReturn], daemon: psutil.Process) -> None:
    """Runs `work` in a grandchild process. The child exits at once, which detaches the grandchild."""
    if child_pid := os.fork():
        os.waitpid(child_pid, 0)
        return
    try:
        if os.fork() == 0:
            # The inherited signal handlers are meant for a process that Salt manages, which this one is not.
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(signal_number, signal.SIG_DFL)
            threading.Thread(target=_exit_when_daemon_exits, args=(daemon,), daemon=True).start()
            _run_with_restarts(work)
    finally:
        os._exit(0)


def _run_with_restarts(work: Callable[[], NoReturn]) -> NoReturn:
    while True:
        try:
            work()
        except Exception:
            log.exception("The engine `pillard` has failed, and starts again")
            time.sleep(10)


def _exit_when_daemon_exits(daemon: psutil.Process) -> NoReturn:
    while _is_alive(daemon):
        time.sleep(POLL_INTERVAL_SECONDS)
    os._exit(0)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
