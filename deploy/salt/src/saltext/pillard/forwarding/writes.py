"""Sends the cache driver's writes, and any change of the accepted keys, to the servers."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from ..settings import Options, PillardError, is_shadow_mode
from . import entries, state, sync
from .entries import Changes
from .servers import Server, is_paused
from .state import State

log = logging.getLogger(__name__)

T = TypeVar("T")


def write(opts: Options, name: str, data: bytes | None, change_file: Callable[[], T]) -> T:
    """Sends an entry, or its deletion if `data` is `None`, and then changes its file.

    The file changes even if no server takes the entry, which is then sent later: a minion does not repeat a
    write that has failed. For a mine write this then raises a `PillardError`, so that Salt acknowledges only
    what pillard has. It raises none in shadow mode, nor for grains, where that would fail a pillar request.
    """
    must_be_sent = entries.is_mine(name) and not is_shadow_mode(opts)
    if must_be_sent and data and len(data) > entries.MAX_ENTRY_BYTES:
        raise PillardError("it is larger than 20 MiB, and not stored; put less into this minion's mine")
    with contextlib.ExitStack() as held:
        try:
            servers = Server.all(opts)
            current = held.enter_context(state.locked(opts))
            # An unchanged entry is sent too, since pillard uses the one that any master has written last.
            changes = _changed_keys(opts, current) | {name: entries.sendable(name, data, time.time())}
        except (PillardError, OSError) as error:
            result = change_file()
            state.mark_unsent(opts)
            if must_be_sent:
                raise PillardError(f"pillard gets it later: {error}") from None
            log.warning("pillard gets %s later: %s", name, error)
            return result
        with state.writing(opts, current):
            takers, causes = _send(servers, current, changes)
            result = change_file()
    if must_be_sent and not takers:
        raise PillardError(f"pillard gets it later: {'. '.join(causes)}")
    with _errors_logged():
        _sync(opts, takers, current, wait=0)
    return result


def send_pending(opts: Options) -> None:
    """Sends changed keys and whatever a server has missed. If there is neither, it makes no request."""
    with _errors_logged():
        servers = Server.all(opts)
        with state.locked(opts) as current:
            if keys := _changed_keys(opts, current):
                _send(servers, current, keys)
        _sync(opts, servers, current, wait=state.LOCK_TIMEOUT_SECONDS)


def send_all(opts: Options) -> None:
    """Gives every server a full sync, for when it is not known which files have changed."""
    state.mark_unsent(opts)
    send_pending(opts)


def restore_lost_copies(opts: Options, since: float) -> bool:
    """Syncs each server that has lost its copy. Returns whether any process has ended a sync after `since`."""
    with _errors_logged():
        with state.locked(opts) as current:
            servers = [server for server in Server.all(opts) if not is_paused(current.of(server.url))]
        for server in servers:
            if sync.check(opts, server):
                sync.run_if_needed(opts, server, wait=state.LOCK_TIMEOUT_SECONDS)
        with state.locked(opts) as current:
            return any(current.of(server.url).synced_at >= since for server in servers)
    return False


def _changed_keys(opts: Options, current: State) -> Changes:
    keys = entries.read_keys(opts)
    return {entries.KEYS: keys} if keys.digest() != current.keys_digest else {}


def _send(servers: list[Server], current: State, changes: Changes) -> tuple[list[Server], list[str]]:
    """Returns the servers that have taken the changes, and why each of the others has not."""
    takers: list[Server] = []
    causes = []
    for server in servers:
        server_state = current.of(server.url)
        if any(current.of(taker.url).epoch == server_state.epoch for taker in takers):
            continue
        if is_paused(server_state):
            server_state.missed_writes += 1
            causes.append(f"pillard at {server.url} has just timed out; check that it runs")
            continue
        try:
            server.record(server_state, server.patch(changes))
            takers.append(server)
        except PillardError as error:
            server.record(server_state, error)
            server_state.missed_writes += 1
            causes.append(str(error))
    if keys := changes.get(entries.KEYS):
        current.keys_digest = keys.digest()
    return takers, causes


def _sync(opts: Options, servers: list[Server], last_state: State, wait: float) -> None:
    for server in servers:
        server_state = last_state.of(server.url)
        if server_state.needs_sync() and not is_paused(server_state):
            sync.run_if_needed(opts, server, wait)


@contextlib.contextmanager
def _errors_logged() -> Iterator[None]:
    """What cannot be sent now is sent later, so it must not fail Salt's own operation."""
    try:
        yield
    except (PillardError, OSError) as error:
        log.warning("pillard's copy of the mine is not brought up to date: %s", error)
