"""Tells pillard of the fleet, from the grains in the master's cache."""

import fnmatch
import json
from collections.abc import Iterator
from typing import Any

import salt.cache
import salt.key
import salt.utils.atomicfile
import salt.utils.files
import salt.utils.yaml

from saltext.pillard import grains
from saltext.pillard.accepted_keys import AcceptedKey, AcceptedKeys
from saltext.pillard.client import Client
from saltext.pillard.dunders import __opts__
from saltext.pillard.settings import PillardError

NOT_CACHED = (
    "the master has no grains of it that are newer than its key; "
    "run `saltutil.refresh_pillar` on it, with `minion_data_cache` on"
)


def report_grains(tgt: str = "*") -> dict[str, Any]:
    """
    Report the cached grains of each accepted minion whose id matches a glob.

    CLI Example:

    .. code-block:: bash

        salt-run pillard.report_grains
    """
    reported, skipped, failed = 0, {}, {}
    for minion, key, cached in _cached_grains(tgt):
        try:
            if report := grains.report(cached):
                Client(__opts__.value(), minion, key.digest).report(report)
                reported += 1
            else:
                skipped[minion] = NOT_CACHED
        except PillardError as error:
            failed[minion] = str(error)
            # With pillard down, each would take its time-out.
            if len(failed) == 10 and not reported:
                break
    return {"reported": reported, "skipped": skipped, "failed": failed, "retcode": int(bool(failed))}


def inventory(path: str, tgt: str = "*", only: list[str] | str | None = None) -> dict[str, Any]:
    """
    Write the cached grains as an inventory: JSON if the name ends in `.json`, else YAML. A new file is private.

    `only` names the grains to keep. The values are the minions' own claims.

    CLI Example:

    .. code-block:: bash

        salt-run pillard.inventory /srv/ci/inventory.json only=os_family,role
    """
    wanted = only.split(",") if isinstance(only, str) else only
    minions, skipped = {}, {}
    for minion, _, cached in _cached_grains(tgt):
        if grains.are_whole(cached):
            minions[minion] = {
                name: it for name, it in grains.reported(cached).items() if not wanted or name in wanted
            }
        else:
            skipped[minion] = NOT_CACHED
    with salt.utils.files.set_umask(0o077), salt.utils.atomicfile.atomic_open(path, "w") as file:
        if path.endswith(".json"):
            json.dump(minions, file, indent=1)
        else:
            salt.utils.yaml.safe_dump(minions, file, default_flow_style=False, sort_keys=False)
    return {"written": len(minions), "skipped": skipped}


def _cached_grains(pattern: str) -> Iterator[tuple[str, AcceptedKey, dict[str, Any]]]:
    """Each accepted minion, with its key and the grains that it last sent with that key, or none."""
    opts = __opts__.value()
    # `salt.cache.factory` may add a cache in memory, whose grains `pillar.show_pillar` changes in place.
    cache = salt.cache.Cache(opts)
    accepted_keys = AcceptedKeys(opts)
    with salt.key.get_key(opts) as keys:
        accepted = keys.list_status("accepted")["minions"]
    for minion in fnmatch.filter(accepted, str(pattern)):
        key = accepted_keys.get(minion)
        if key is None:
            continue
        cached = cache.fetch("grains", minion)
        # An earlier machine's grains stay in the cache unless `salt-key` has deleted them with its key.
        is_own = cached and key.was_accepted_by(cache.updated("grains", minion))
        yield minion, key, cached if is_own else {}
