"""What the master knows of each server's copy, and the locks that its processes share.

The state is a JSON file in `cachedir`. Whenever it is in doubt, as when it is missing or of another version,
it starts anew, with every server in need of a sync.
"""

import contextlib
import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..settings import Options, PillardError
from . import entries

FORMAT_VERSION = 1

LOCK_TIMEOUT_SECONDS = 10
LOCK_POLL_SECONDS = 0.002


class LockTimeoutError(PillardError):
    """Another of the master's processes holds the lock."""


@dataclass
class ServerState:
    epoch: str | None = None
    is_complete: bool = False
    # This is a count, so that a sync can take off those that it has repaired and leave any later ones.
    missed_writes: int = 1
    # Whether the last request failed, so that an outage is logged only once.
    is_failing: bool = False
    # These three are in seconds since 1970.
    timed_out_at: float = 0
    synced_at: float = 0
    sync_failed_at: float = 0

    def needs_sync(self) -> bool:
        return self.missed_writes > 0 or not self.is_complete


@dataclass
class State:
    servers: dict[str, ServerState] = field(default_factory=dict)
    # The digest of the entry `keys` as it was last sent.
    keys_digest: str | None = None
    minion_folders: int = 0
    # This is saved before a write, so it stays set if the process dies between pillard's copy and the file.
    is_writing: bool = False

    def of(self, url: str) -> ServerState:
        return self.servers.setdefault(url, ServerState())

    def require_sync(self) -> None:
        for server in self.servers.values():
            server.missed_writes += 1


@contextlib.contextmanager
def locked(opts: Options) -> Iterator[State]:
    """Holds the lock that orders the writes, and saves the state afterwards if it has changed."""
    with lock(opts, "write", LOCK_TIMEOUT_SECONDS):
        state = _load(opts)
        before = asdict(state)
        marker = _path(opts, "unsent")
        has_marker = marker.exists()
        minion_folders = entries.count_minion_folders(opts)
        if has_marker or state.is_writing or minion_folders < state.minion_folders:
            state.require_sync()
            state.is_writing = False
        state.minion_folders = minion_folders
        if has_marker:
            save(opts, state)
            marker.unlink()
        try:
            yield state
        finally:
            if asdict(state) != before:
                save(opts, state)


@contextlib.contextmanager
def writing(opts: Options, state: State) -> Iterator[None]:
    """Unless the block ends normally, every server gets a sync. The caller holds the lock."""
    state.is_writing = True
    save(opts, state)
    yield
    state.is_writing = False
    state.minion_folders = max(state.minion_folders, entries.count_minion_folders(opts))
    save(opts, state)


def mark_unsent(opts: Options) -> None:
    """Records that the files have changed and no server was told. This needs no lock."""
    _path(opts, "unsent").touch()


@contextlib.contextmanager
def lock(opts: Options, name: str, timeout: float) -> Iterator[None]:
    # This is imported here because Windows lacks it, and a minion there loads the external pillar too.
    import fcntl

    deadline = time.monotonic() + timeout
    with _path(opts, f"{name}.lock").open("a") as file:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() >= deadline:
                raise LockTimeoutError(f"{file.name} stays locked; check that pillard answers quickly")
            time.sleep(LOCK_POLL_SECONDS)
        try:
            yield
        finally:
            # Closing the file would not release the lock if another thread has forked meanwhile.
            fcntl.flock(file, fcntl.LOCK_UN)


def save(opts: Options, state: State) -> None:
    temporary_file = _path(opts, "tmp")
    temporary_file.write_text(json.dumps({"version": FORMAT_VERSION} | asdict(state)))
    temporary_file.replace(_path(opts, "json"))


def _load(opts: Options) -> State:
    with contextlib.suppress(OSError, AttributeError, KeyError, TypeError, ValueError):
        stored = json.loads(_path(opts, "json").read_bytes())
        if stored.pop("version") == FORMAT_VERSION:
            servers = {url: ServerState(**fields) for url, fields in stored.pop("servers").items()}
            return State(servers, **stored)
    return State()


def _path(opts: Options, suffix: str) -> Path:
    return Path(opts["cachedir"], f"pillard-cache.{suffix}")
