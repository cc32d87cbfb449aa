"""Keeps the last good copy of each minion's pillar on the master, for use while pillard cannot answer.

A minion that refreshes its pillar accepts whatever the master sends. During an outage, it would get nothing
but `_errors` and lose the schedules in its pillar. The pillar in Salt's minion data cache cannot serve as the
fallback, because Salt overwrites it with whatever the minion was sent.

Each copy records the minion key that it was sent to, and is never sent to another key. It is stored beside
Salt's own cached data for that minion, so that `salt-key -d` deletes it along with the key.
"""

import hashlib
import json
import logging
from typing import Any

import salt.cache
from salt.exceptions import SaltCacheError, SaltDeserializationError

from . import releases
from .accepted_keys import AcceptedKey
from .client import PillarResponse
from .settings import Options

log = logging.getLogger(__name__)

NAME_PREFIX = "pillard-"
FORMAT_VERSION = 2

# Copies in format version 1 recorded neither the minion id nor its key, and had a cache bank of their own.
VERSION_1_BANK = "pillard/v1"

READ_ERRORS = (KeyError, TypeError, ValueError, OSError, SaltCacheError, SaltDeserializationError)


class LastCopy:
    """The cache entry for one minion and one combination of `pillarenv` and `saltenv`."""

    def __init__(self, opts: Options, minion: str, key: AcceptedKey) -> None:
        self._opts = opts
        self._key = key
        # `salt.cache.factory` is avoided because it may add an in-memory cache, with which one master worker
        # would miss a newer copy that another has stored.
        self._cache = salt.cache.Cache(opts)
        # States request the `saltenv` `base` where the daemon requests none, and both should find one copy.
        request_identity = [minion, opts.get("pillarenv"), opts.get("saltenv") or "base"]
        # The minion chooses the environment names. They are hashed so that no choice of names can address
        # another minion's cache entry.
        self._hash = hashlib.sha256(json.dumps(request_identity).encode()).hexdigest()
        self._entry = releases.minion_cache_entry(minion, NAME_PREFIX + self._hash)

    def get(self) -> PillarResponse | None:
        try:
            stored = self._cache.fetch(*self._entry) or self._migrate_version_1()
            if not stored or stored["version"] != FORMAT_VERSION:
                return None
            if stored["minion_key"] != self._key.digest:
                self._cache.flush(*self._entry)
                return None
            return PillarResponse(stored["etag"], bytes.fromhex(stored["body"]))
        except READ_ERRORS as error:
            # Only the error's type is logged, because its message could contain a pillar value.
            log.warning("A pillar's last copy cannot be read, and is passed over: %s", type(error).__name__)
            return None

    def save(self, response: PillarResponse) -> None:
        if self.get() == response:
            return
        try:
            # The body is stored as hex, because Salt's cache would decode bytes into a string.
            self._store(response.etag, response.body.hex())
        except (OSError, SaltCacheError) as error:
            log.warning("A pillar's last copy cannot be kept: %s", error)

    def _store(self, etag: str, body: str) -> dict[str, Any]:
        stored = {"version": FORMAT_VERSION, "minion_key": self._key.digest, "etag": etag, "body": body}
        self._cache.store(*self._entry, stored)
        return stored

    def _migrate_version_1(self) -> dict[str, Any] | None:
        """Converts a version 1 copy to the current format and returns it.

        A copy that may be older than the minion's key could be another machine's, and is only deleted.
        """
        old_cache = _version_1_cache(self._opts)
        old_copy = old_cache.fetch(VERSION_1_BANK, self._hash)
        if not old_copy:
            return None
        stored = None
        if self._key.was_accepted_at_or_before(releases.stored_at(old_cache, VERSION_1_BANK, self._hash)):
            stored = self._store(old_copy["etag"], old_copy["body"])
        old_cache.flush(VERSION_1_BANK, self._hash)
        return stored


def delete_all(opts: Options) -> int:
    """Deletes the copies of all minions, and returns how many there were in the current format."""
    cache = salt.cache.Cache(opts)
    entries = releases.list_minion_cache_entries(cache, NAME_PREFIX)
    for bank, key in entries:
        cache.flush(bank, key)
    _version_1_cache(opts).flush(VERSION_1_BANK)
    return len(entries)


def _version_1_cache(opts: Options) -> salt.cache.Cache:
    return salt.cache.Cache(opts, driver=opts.get("pillar.cache_driver"))
