"""The master's last good copy of each pillar, for a minion that refreshes while pillard cannot answer.

Such a minion takes whatever comes, and would lose its schedules. Salt empties its own cache before it asks.
"""

import hashlib
import json
import logging
from typing import Any

import salt.cache
from salt.exceptions import SaltCacheError, SaltDeserializationError

from .client import Answer
from .settings import Options

log = logging.getLogger(__name__)

BANK = "pillard/v1"


class LastCopy:
    def __init__(self, opts: Options, minion: str) -> None:
        # An operator who turns that off wants no pillar on the master's disk.
        self._cache = (
            salt.cache.factory(opts, driver=opts.get("pillar.cache_driver"))
            if opts.get("minion_data_cache")
            else None
        )
        # States ask for `base` where the daemon asks for none.
        asked = [minion, opts.get("pillarenv"), opts.get("saltenv") or "base"]
        # A hash, since the minion chooses the environments, which must not lead to another's copy.
        self._key = hashlib.sha256(json.dumps(asked).encode()).hexdigest()

    def get(self) -> Answer | None:
        try:
            stored: dict[str, Any] = self._cache.fetch(BANK, self._key) if self._cache else {}
            return Answer(stored["etag"], bytes.fromhex(stored["body"]))
        except (KeyError, TypeError, ValueError, SaltCacheError, SaltDeserializationError):
            return None

    def keep(self, answer: Answer) -> None:
        try:
            if self._cache and self.get() != answer:
                # Salt's cache would turn bytes into text.
                self._cache.store(BANK, self._key, {"etag": answer.etag, "body": answer.body.hex()})
        except (OSError, SaltCacheError) as error:
            log.warning("A pillar's last copy cannot be kept: %s", error)
