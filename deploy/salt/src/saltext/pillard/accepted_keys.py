"""The minion keys that the master has accepted.

An id can pass to another machine, and a key cannot. So grains and last copies belong to a key.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import salt.cache
from salt.exceptions import SaltCacheError

from .settings import Options, PillardError


@dataclass(frozen=True)
class AcceptedKey:
    # The value of the header `Minion-Key`.
    digest: str
    # In whole seconds since the epoch, as Salt's cache tells the time. Some key stores cannot tell.
    accepted_at: int | None

    def was_accepted_by(self, time: int | None) -> bool:
        """Whether something that was cached for the id at `time` came from this key's machine."""
        return time is not None and self.accepted_at is not None and self.accepted_at <= time


class AcceptedKeys:
    def __init__(self, opts: Options) -> None:
        self._store = salt.cache.Cache(opts, driver=opts["keys.cache_driver"])

    def get(self, minion: str) -> AcceptedKey | None:
        try:
            key = self._store.fetch("keys", minion)
            if not key or key["state"] != "accepted":
                return None
            without_whitespace = b"".join(key["pub"].encode().split())
            return AcceptedKey(hashlib.sha256(without_whitespace).hexdigest(), self._accepted_at(minion))
        except (OSError, SaltCacheError) as error:
            raise PillardError(
                f"the key of {minion!r} cannot be read: {error}; let Salt's user read `pki_dir`"
            ) from None

    def _accepted_at(self, minion: str) -> int | None:
        if self._store.driver != "localfs_key":
            updated: int | None = self._store.updated("keys", minion)
            return updated
        # Salt would give the modification time, which a key that was made earlier keeps when it is moved in.
        return int(Path(self._store.kwargs["cachedir"], "minions", minion).stat().st_ctime)
