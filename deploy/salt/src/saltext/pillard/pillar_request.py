"""Works out on whose behalf Salt is compiling a pillar, and reads it from pillard accordingly.

Salt calls an external pillar in the same way for a minion's own request as for a runner that passes made-up
grains. The difference matters because pillard stores reported grains, and uses them for the minion's other
clients, such as `pillard agent`. So grains are reported only when there is evidence that they come from the
minion itself. Every other request gets a preview, for which pillard stores nothing.
"""

import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from . import grains, protocol
from .accepted_keys import AcceptedKey, AcceptedKeys
from .client import Client, PillarResponse
from .connection import GrainsIncompleteError, ServerUnavailableError
from .forwarding import writes
from .releases import current_minion_request
from .settings import Options, sends_mine


class PillarRequest:
    """One call of the external pillar."""

    def __init__(
        self, opts: Options, minion: str, given_grains: Mapping[str, Any], extra_minion_data: Options | None
    ) -> None:
        self.minion = minion
        self.extra_minion_data = extra_minion_data or {}
        self.is_salt_ssh = "__master_opts__" in opts
        self._opts = opts
        self.grains = given_grains

    def read(self) -> PillarResponse:
        if self.is_salt_ssh or not sends_mine(self._opts):
            return self._read_once()
        started_at = time.time()
        # Salt does not tell the cache driver when it accepts a key, and this may be that minion's first pillar.
        writes.send_pending(self._opts)
        try:
            return self._read_once()
        except ServerUnavailableError:
            # A pillard that has just started refuses a pillar that reads the mine, until it has been sent that.
            if not writes.restore_lost_copies(self._opts, since=started_at):
                raise
            return self._read_once()

    def _read_once(self) -> PillarResponse:
        key_digest = self.key.digest if self.key else None
        client = Client.for_master(self._opts, self.minion, key_digest)
        if self.is_from_minion:
            return client.read(
                grains.build_report(self.grains), recompute_volatile=not self._is_from_executor_or_engine()
            )
        try:
            return client.preview(grains.as_json(self.grains))
        except GrainsIncompleteError:
            # Orchestration compiles a pillar with the master's own id and grains, which may lack pillard's
            # `required_grains`. That pillar is then read without sending any grains.
            if self.minion != self._opts["id"]:
                raise
            return client.read(None, recompute_volatile=True)

    @cached_property
    def is_from_minion(self) -> bool:
        """Whether the grains are the minion's own, and may therefore be reported."""
        if self.is_salt_ssh:
            # A roster can use the id of an accepted minion, but that does not prove that the host has this
            # minion's key. Its grains must then not replace the minion's.
            return self.grains.get("id") == self.minion and not AcceptedKeys(self._opts).get(self.minion)
        # A masterless minion runs the external pillar itself.
        if self._opts.get("__role") == "minion":
            return bool(self._opts["id"] == self.minion)
        return self.key is not None

    @cached_property
    def key(self) -> AcceptedKey | None:
        """The minion's accepted key if a master worker is serving this minion's own request, else `None`."""
        minion_request = current_minion_request()
        if minion_request.get("cmd") != "_pillar" or minion_request.get("id") != self.minion:
            return None
        # A template or another external pillar can start a runner during the minion's request, and that
        # runner can compile a pillar for the same id with other grains.
        if grains.as_json(minion_request["grains"]) != grains.as_json(self.grains):
            return None
        return AcceptedKeys(self._opts).get(self.minion)

    def _is_from_executor_or_engine(self) -> bool:
        """Whether the executor or the engine is fetching a change that pillard has just told it about.

        Volatile inputs are not computed again for such a request, or a job and its daemon would end up with
        different values.
        """
        return (
            protocol.FETCH_ID_KEY in self.extra_minion_data
            or current_minion_request().get("clean_cache") == protocol.REFRESH_EVENT_DATA["clean_cache"]
        )
