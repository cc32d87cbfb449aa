"""The full sync, which makes one server's copy equal to the master's files.

Reading a large fleet's files takes seconds, so the comparison runs without the lock that orders the writes.
Writes go on meanwhile, and reach the server themselves. Each entry that differed is then read again under
the lock, so the sync never replaces a newer write with what it saw earlier.
"""

import contextlib
import time

from ..settings import Options, PillardError
from . import entries, state
from .entries import Changes
from .servers import Answer, Server, is_paused

MAX_BATCH_ENTRIES = 500
# In Base64, a batch usually stays below the 1 MiB that many proxies allow for a request.
BATCH_BYTES = 512 << 10

# A sync that has failed halfway is not repeated sooner, since each one reads every file.
RETRY_SECONDS = 5


def check(opts: Options, server: Server) -> bool:
    """Asks the server whether its copy is complete, and records the answer. Returns whether there was one."""
    outcome: Answer | PillardError
    try:
        outcome = server.patch({})
    except PillardError as error:
        outcome = error
    with state.locked(opts) as current:
        server.record(current.of(server.url), outcome)
    return isinstance(outcome, Answer)


def run_if_needed(opts: Options, server: Server, wait: float, is_due: bool = False) -> None:
    """Syncs a server that needs it, or any with `is_due`. A failure of the server is only recorded.

    It waits up to `wait` seconds for another process's sync to end.
    """
    with contextlib.suppress(state.LockTimeoutError), state.lock(opts, "sync", wait):
        with state.locked(opts) as current:
            before = current.of(server.url)
        has_just_failed = 0 <= time.time() - before.sync_failed_at < RETRY_SECONDS
        if not (is_due or before.needs_sync()) or is_paused(before) or has_just_failed:
            return
        held = None
        try:
            held = server.get()
            _send_differences(opts, server, held, before.missed_writes)
        except PillardError as error:
            with state.locked(opts) as current:
                server.record(current.of(server.url), error)
                if held:
                    current.of(server.url).sync_failed_at = time.time()


def _send_differences(opts: Options, server: Server, held: Answer, missed_writes: int) -> None:
    with state.locked(opts) as current:
        server.record(current.of(server.url), held)
    names = {*entries.names(opts), *held.digests}
    differing = [name for name in names if _digest(opts, name) != held.digests.get(name)]
    while True:
        with state.locked(opts) as current:
            server_state = current.of(server.url)
            batch = _take_batch(opts, differing)
            answer = server.patch(batch, complete_in=None if differing else held.epoch)
            server.record(server_state, answer)
            if not differing:
                server_state.missed_writes = max(0, server_state.missed_writes - missed_writes)
                server_state.synced_at = time.time()
                return
        # Waiting writes poll for the lock, and would never find it free without this.
        time.sleep(2 * state.LOCK_POLL_SECONDS)


def _digest(opts: Options, name: str) -> str | None:
    entry = entries.read(opts, name)
    return entry.digest() if entry else None


def _take_batch(opts: Options, names: list[str]) -> Changes:
    """Removes as many names from the list as fit into one request, and returns their entries."""
    batch: Changes = {}
    size = 0
    while names and len(batch) < MAX_BATCH_ENTRIES and size < BATCH_BYTES:
        name = names.pop()
        batch[name] = entry = entries.read(opts, name)
        size += len(entry.data) if entry else 0
    return batch
