"""Looks up the minion keys that the master has accepted.

A minion id can be reused by another machine, which then has another key. Reported grains and the master's
last copy of a pillar are therefore tied to the key, so that a new machine never gets the data of an earlier
one with the same id.
"""

import hashlib
from dataclasses import dataclass

from salt.exceptions import SaltCacheError

from . import releases
from .settings import Options, PillardError


@dataclass(frozen=True)
class AcceptedKey:
    # The SHA-256 of the public key's PEM without whitespace, which is sent in the `Minion-Key` header.
    digest: str
    # When the key was put in place, in seconds since the epoch. `None` if the key store cannot tell.
    accepted_at: float | None

    def was_accepted_at_or_before(self, timestamp: float | None) -> bool:
        """Whether data that was cached for the minion id at `timestamp` can be attributed to this key.

        Older data may be from another machine. If either time is unknown, the answer is no.
        """
        return timestamp is not None and self.accepted_at is not None and self.accepted_at <= timestamp


class AcceptedKeys:
    def __init__(self, opts: Options) -> None:
        self._store = releases.KeyStore(opts)

    def get(self, minion: str) -> AcceptedKey | None:
        try:
            stored_key = self._store.accepted(minion)
        except (OSError, SaltCacheError) as error:
            raise PillardError(
                f"the key of {minion!r} cannot be read: {error}; let Salt's user read `pki_dir`"
            ) from None
        if stored_key is None:
            return None
        pem, accepted_at = stored_key
        without_whitespace = b"".join(pem.encode().split())
        return AcceptedKey(hashlib.sha256(without_whitespace).hexdigest(), accepted_at)
