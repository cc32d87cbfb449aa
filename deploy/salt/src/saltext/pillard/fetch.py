"""Fetches a minion's pillar from its master, from within a job.

The request carries a random id, which pillard's external pillar on the master copies into the result. Getting
that id back proves that the pillar was compiled for this request, and did not come from the master's
`pillar_cache`.
"""

import uuid
from dataclasses import dataclass, field
from typing import Any

import salt.pillar
from salt.exceptions import SaltClientError

from .protocol import FETCH_ID_KEY, SHADOW_KEY
from .settings import Options, PillardError

NOT_FROM_PILLARD_MESSAGE = (
    "the master does not take it from pillard; there, install the extension, put `pillard` into `ext_pillar`, "
    "remove `pillar_cache`, and run `salt-run pillard.doctor`"
)


@dataclass(frozen=True)
class FetchedPillar:
    pillar: dict[Any, Any] = field(repr=False)
    master_uri: str | None
    # Whether pillard's external pillar ran on the master for this very request.
    is_uncached: bool
    # Whether the master is in shadow mode, in which a pillar that Salt compiled itself is expected.
    is_shadow_mode: bool

    def raise_for_errors(self) -> "FetchedPillar":
        """Raises an error if the pillar has `_errors`, and otherwise returns `self`."""
        if "_errors" in self.pillar:
            errors = "; ".join(map(str, self.pillar["_errors"]))
            raise PillardError(f"the master's answer, new or from its `pillar_cache`, has errors: {errors}")
        return self


def from_master(opts: Options) -> FetchedPillar:
    fetch_id = uuid.uuid4().hex
    try:
        pillar_client = salt.pillar.get_pillar(
            opts,
            opts["grains"],
            opts["id"],
            opts["saltenv"],
            pillarenv=opts["pillarenv"],
            extra_minion_data={FETCH_ID_KEY: fetch_id},
        )
        try:
            pillar: dict[Any, Any] = pillar_client.compile_pillar()
        finally:
            pillar_client.destroy()
    except SaltClientError as error:
        raise PillardError(f"the master did not send the current one: {error}") from None
    is_uncached = pillar.pop(FETCH_ID_KEY, None) == fetch_id
    is_shadow_mode = bool(pillar.pop(SHADOW_KEY, False)) and is_uncached
    return FetchedPillar(pillar, opts.get("master_uri"), is_uncached, is_shadow_mode)
