"""The master's cache driver, which also sends the mine to pillard: `cache: pillard`.

Salt's own `localfs` does all the reading and writing, so the files are the same, and a master can change
between the two drivers at any restart. `saltext.pillard.forwarding` explains what is sent, and when.
"""

from functools import partial
from pathlib import Path
from typing import Any

from salt.cache import localfs
from salt.exceptions import SaltCacheError

from saltext.pillard import releases
from saltext.pillard.dunders import __opts__
from saltext.pillard.forwarding import entries, writes
from saltext.pillard.settings import PillardError

__func_alias__ = {"list_": "list"}

# These programs run as the master's user. Any other that lists the cache, such as `salt`, could leave a state
# file that the master cannot read.
MASTER_PROGRAMS = ("salt-master", "salt-key", "salt-run")


def init_kwargs(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {"cachedir": kwargs.get("cachedir") or __opts__["cachedir"]}


def store(bank: str, key: str, data: Any, cachedir: str) -> None:
    write_file = partial(localfs.store, bank, key, data, cachedir)
    name = entries.name_at(bank, key) if _is_masters_cache(cachedir) else None
    if name is None:
        write_file()
        return
    try:
        writes.write(__opts__.value(), name, entries.serialize(name, data), write_file)
    except PillardError as error:
        raise SaltCacheError(f"{name} is not sent: {error}") from None


def flush(bank: str, key: str | None = None, cachedir: str | None = None) -> Any:
    cachedir = cachedir or __opts__["cachedir"]
    delete_files = partial(localfs.flush, bank, key, cachedir)
    if not _is_masters_cache(cachedir):
        return delete_files()
    if key is None:
        existed = delete_files()
        if existed and releases.bank_holds_mine_or_grains(bank):
            writes.send_all(__opts__.value())
        return existed
    name = entries.name_at(bank, key)
    if name is None:
        return delete_files()
    try:
        return writes.write(__opts__.value(), name, None, delete_files)
    except PillardError as error:
        raise SaltCacheError(f"the deletion of {name} is not sent: {error}") from None


def list_(bank: str, cachedir: str) -> Any:
    # `salt-key` lists this bank after it has deleted or rejected a key, and that may be all that it asks of
    # the driver.
    is_from_master = __opts__.get("__cli") in MASTER_PROGRAMS and _is_masters_cache(cachedir)
    if is_from_master and bank == releases.minion_listing_bank("grains"):
        writes.send_pending(__opts__.value())
    return localfs.list_(bank, cachedir)


def fetch(bank: str, key: str, cachedir: str) -> Any:
    return localfs.fetch(bank, key, cachedir)


def updated(bank: str, key: str, cachedir: str) -> Any:
    return localfs.updated(bank, key, cachedir)


def contains(bank: str, key: str | None, cachedir: str) -> Any:
    return localfs.contains(bank, key, cachedir)


def _is_masters_cache(cachedir: str) -> bool:
    """Salt also uses the configured driver for caches in other folders, such as SPM's."""
    return __opts__.get("__role") == "master" and Path(cachedir) == Path(__opts__["cachedir"])
