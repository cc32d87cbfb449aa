"""Hides the differences between Salt 3006, 3007 and 3008 from the rest of the extension.

The extension depends on parts of Salt that are not public, such as the request context, the key store, the
layout of the master's cache and the loader's copies of the options. Every branch on Salt's release is in this
module, so that supporting a new release starts here.
"""

import contextlib
import importlib
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import salt.cache
import salt.utils.ctx
import salt.version

from .settings import Options, PillardError

VERSION: str = salt.version.__version__
MAJOR: int = salt.version.__version_info__[0]
SUPPORTED = (3006, 3007, 3008)

# Before 3008, a pillar refresh reloads the minion's modules before it fetches the pillar, and beacons are
# configured from those modules. Changed beacons therefore take effect only after another module refresh.
BEACONS_NEED_MODULE_REFRESH = MAJOR < 3008

# Before 3008, each minion has a bank of its own in the master's cache, and one key there holds its grains and
# its pillar.
GRAINS_ARE_CACHED_WITH_PILLAR = MAJOR < 3008


def current_minion_request() -> Mapping[str, Any]:
    """Returns the minion's request that this master worker is serving. It is empty in a runner."""
    context = salt.utils.ctx.RequestContext.current if MAJOR < 3007 else salt.utils.ctx.get_request_context()
    request: Mapping[str, Any] = context.get("data", {})
    return request


class KeyStore:
    """The master's store of minion keys. On 3008, opening it starts a loader, so callers should reuse it."""

    def __init__(self, opts: Options) -> None:
        self._opts = opts
        self._cache = salt.cache.Cache(opts, driver=opts["keys.cache_driver"]) if MAJOR >= 3008 else None

    def accepted(self, minion: str) -> tuple[str, float | None] | None:
        """Returns the minion's accepted public key, if any, and when it was put in place, if known."""
        if self._cache is None:
            file = accepted_keys_folder(self._opts) / minion
            return (file.read_text(), _key_file_time(file)) if file.is_file() else None
        key = self._cache.fetch("keys", minion)
        if not key or key["state"] != "accepted":
            return None
        if self._cache.driver == "localfs_key":
            return key["pub"], _key_file_time(Path(self._cache.kwargs["cachedir"], "minions", minion))
        return key["pub"], self._cache.updated("keys", minion)


def accepted_keys_folder(opts: Options) -> Path:
    if MAJOR >= 3008 and opts["keys.cache_driver"] != "localfs_key":
        raise PillardError("`cache: pillard` reads the keys from `pki_dir`; remove `keys.cache_driver`")
    return Path(opts["cluster_pki_dir"] if opts.get("cluster_id") else opts["pki_dir"], "minions")


def _key_file_time(file: Path) -> float:
    """Returns when the key file was put in place.

    This is the file's ctime, because a key that was generated earlier keeps its mtime when it is moved in.
    """
    return file.stat().st_ctime


def minion_data_entry(kind: str, minion: str) -> tuple[str, str]:
    """Returns the bank and key of a minion's `mine` or `grains` in the master's cache."""
    if MAJOR >= 3008:
        return kind, minion
    return f"minions/{minion}", "mine" if kind == "mine" else "data"


def minion_listing_bank(kind: str) -> str:
    """Returns the bank whose listing names the minions that may have a `mine`, or `grains`."""
    return kind if MAJOR >= 3008 else "minions"


def bank_holds_mine_or_grains(bank: str) -> bool:
    return bank.partition("/")[0] in (minion_listing_bank("mine"), minion_listing_bank("grains"))


def cached_grains(cache: salt.cache.Cache, minion: str) -> tuple[dict[str, Any], float | None]:
    """Returns the minion's grains from the master's cache, and the time at which they were stored."""
    bank, key = minion_data_entry("grains", minion)
    if not (stored := cache.fetch(bank, key)):
        return {}, None
    grains = stored.get("grains") if GRAINS_ARE_CACHED_WITH_PILLAR else stored
    return grains or {}, stored_at(cache, bank, key)


def stored_at(cache: salt.cache.Cache, bank: str, key: str) -> float | None:
    """Returns when a cache entry was written.

    `Cache.updated` gives whole seconds, which is too coarse to compare with the time of a key. So the file's
    mtime is used where the cache is in files.
    """
    if cache.driver in ("localfs", "pillard"):
        with contextlib.suppress(OSError):
            return Path(cache.cachedir, bank, f"{key}.p").stat().st_mtime
    seconds: int | None = cache.updated(bank, key)
    return seconds


def minion_cache_entry(minion: str, name: str) -> tuple[str, str]:
    """Returns a bank and key in the master's cache that `salt-key -d` deletes along with the minion's key."""
    return (f"minions/{minion}", name) if MAJOR < 3008 else ("pillar", f"{minion}:{name}")


def list_minion_cache_entries(cache: salt.cache.Cache, prefix: str) -> list[tuple[str, str]]:
    """Returns the bank and key of every minion's `minion_cache_entry` whose name starts with `prefix`."""
    if MAJOR >= 3008:
        return [("pillar", key) for key in cache.list("pillar") if f":{prefix}" in key]
    banks = (f"minions/{minion}" for minion in cache.list("minions"))
    return [(bank, key) for bank in banks for key in cache.list(bank) if key.startswith(prefix)]


def loader_options_mappings(loader: Any) -> list[Any]:
    """Returns each mapping that the loader's modules see as `__opts__`, or will see once they are loaded."""
    copies = [loader.opts, loader.pack["__opts__"]]
    if MAJOR < 3008:
        # These releases give each module its own copy of the options when they load it.
        modules = [
            module for name, module in list(sys.modules.items()) if name.startswith(loader.loaded_base_name)
        ]
        copies += [module.__opts__ for module in modules if type(getattr(module, "__opts__", None)) is dict]
    return copies


def unmasked(pillar: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Returns the pillar with its real values. Salt 3008.4 wraps them in types that print as asterisks."""
    if MAJOR < 3008:
        return pillar
    exposed: Mapping[Any, Any] = importlib.import_module("salt.utils.secret").expose(pillar)
    return exposed


def mine_update_blocks_daemon() -> bool:
    """Whether the minion daemon hangs while it sends mine data to a master that is down, as before 3008.7."""
    # This is imported here because it is slow to import, and only the engine needs it.
    import salt.minion

    return not inspect.iscoroutinefunction(salt.minion.Minion._mine_send)
