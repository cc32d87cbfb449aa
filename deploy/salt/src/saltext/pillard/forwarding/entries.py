"""Reads the master's files as the entries that pillard holds: `mine/ID`, `grains/ID` and `keys`.

An entry's data is Salt's MessagePack. Before 3008, a minion's grains share a file with its pillar, and only
the grains are taken from it.
"""

import functools
import hashlib
import logging
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import salt.payload
from salt.exceptions import SaltDeserializationError

from .. import releases
from ..settings import Options

log = logging.getLogger(__name__)

KEYS = "keys"
KINDS = ("mine", "grains")

# In Base64, an entry of this size still fits into the 32 MiB that pillard takes in one request.
MAX_ENTRY_BYTES = 20 << 20

# Two changes of a folder within one tick of the file system's clock give it the same mtime. So a listing is
# reused only if the folder's last change is at least this old.
MTIME_RESOLUTION_SECONDS = 2


@dataclass(frozen=True)
class Entry:
    data: bytes = field(repr=False)
    # When it was written, in seconds since 1970.
    written: float

    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


# Entries by their names. `None` stands for one that is deleted.
Changes = dict[str, Entry | None]


def name_at(bank: str, key: str) -> str | None:
    """Returns the name of the entry that Salt keeps at this place in its cache, if it is one that is sent."""
    for kind in KINDS:
        for minion in (key, bank.partition("/")[2]):
            if minion and releases.minion_data_entry(kind, minion) == (bank, key):
                return f"{kind}/{minion}"
    return None


def is_mine(name: str) -> bool:
    return name.startswith("mine/")


def serialize(name: str, stored: Any) -> bytes | None:
    """Returns an entry's data, given what Salt stores in its file. That may be a pillar without grains."""
    if not is_mine(name) and releases.GRAINS_ARE_CACHED_WITH_PILLAR:
        stored = stored.get("grains") if isinstance(stored, dict) else None
        if stored is None:
            return None
    return bytes(salt.payload.dumps(stored, use_bin_type=True))


def names(opts: Options) -> Iterator[str]:
    """Yields the name of each entry that the master may have."""
    yield KEYS
    for kind in KINDS:
        for file in _listing(Path(opts["cachedir"], releases.minion_listing_bank(kind))):
            minion = file if releases.GRAINS_ARE_CACHED_WITH_PILLAR else file.removesuffix(".p")
            yield f"{kind}/{minion}"


def read(opts: Options, name: str) -> Entry | None:
    if name == KEYS:
        return read_keys(opts)
    kind, _, minion = name.partition("/")
    bank, key = releases.minion_data_entry(kind, minion)
    try:
        with Path(opts["cachedir"], bank, f"{key}.p").open("rb") as file:
            written = os.fstat(file.fileno()).st_mtime
            data: bytes | None = file.read()
        if kind == "grains" and releases.GRAINS_ARE_CACHED_WITH_PILLAR:
            data = serialize(name, salt.payload.loads(data, encoding="utf-8"))
    except (FileNotFoundError, NotADirectoryError, SaltDeserializationError):
        return None
    return sendable(name, data, written)


def sendable(name: str, data: bytes | None, written: float) -> Entry | None:
    """An entry that is too large is left out, since it would keep pillard's copy from ever being complete."""
    if data and len(data) > MAX_ENTRY_BYTES:
        log.warning("pillard does not get %s, which is larger than 20 MiB; make it smaller", name)
        return None
    return Entry(data, written) if data else None


def read_keys(opts: Options) -> Entry:
    accepted = _listing(releases.accepted_keys_folder(opts))
    return Entry(salt.payload.dumps(accepted, use_bin_type=True), time.time())


def count_minion_folders(opts: Options) -> int:
    """Before 3008, `salt-key` deletes a minion's folder without the driver, and only this count shows it."""
    return len(_listing(Path(opts["cachedir"], "minions"))) if releases.GRAINS_ARE_CACHED_WITH_PILLAR else 0


def _listing(folder: Path) -> tuple[str, ...]:
    """Returns the sorted names in a folder, without hidden ones. Each write needs this, so it is cached."""
    try:
        status = folder.stat()
        if time.time() - status.st_mtime < MTIME_RESOLUTION_SECONDS:
            return _read_listing(folder)
        return _cached_listing(folder, status.st_ino, status.st_ctime_ns)
    except FileNotFoundError:
        return ()


@functools.lru_cache(maxsize=4)
def _cached_listing(folder: Path, *version: int) -> tuple[str, ...]:
    return _read_listing(folder)


def _read_listing(folder: Path) -> tuple[str, ...]:
    return tuple(sorted(name for name in os.listdir(folder) if not name.startswith(".")))
