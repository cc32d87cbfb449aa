"""Resolves a target to minion ids and reads their grains from the master's minion data cache.

The runners use this so that they can compile pillars and report grains without contacting the minions.
"""

from collections.abc import Iterator
from typing import Any

import salt.cache
import salt.utils.minions

from . import releases
from .accepted_keys import AcceptedKey, AcceptedKeys
from .settings import Options

NOT_CACHED_MESSAGE = (
    "the master has not cached this minion's grains since its key was accepted; "
    "run `saltutil.refresh_pillar` on it, with `minion_data_cache` on"
)


def targeted_minions(opts: Options, target: str | list[str], target_type: str) -> list[str]:
    """Returns the ids of the minions from which the `salt` command would expect a return for this target."""
    # Salt reads an argument as YAML, so an id such as `1001` arrives as a number.
    expression = list(map(str, target)) if isinstance(target, list) else str(target)
    matched = salt.utils.minions.CkMinions(opts).check_minions(expression, target_type)
    return sorted({*matched["minions"], *matched["missing"]})


def for_accepted_minions(
    opts: Options, minions: list[str]
) -> Iterator[tuple[str, AcceptedKey, dict[str, Any]]]:
    """Yields the id, key and cached grains of each of `minions` that has an accepted key.

    The grains are empty if the cache has none, or if they may be older than the key.
    """
    # `salt.cache.factory` is avoided because it may add an in-memory cache, whose grains `pillar.show_pillar`
    # modifies in place.
    cache = salt.cache.Cache(opts)
    keys = AcceptedKeys(opts)
    for minion in minions:
        if key := keys.get(minion):
            grains, stored_at = releases.cached_grains(cache, minion)
            # The grains of an earlier machine with this id stay in the cache, unless `salt-key` deleted them
            # along with its key.
            if not key.was_accepted_at_or_before(stored_at):
                grains = {}
            yield minion, key, grains
