"""Makes a job's copy of the pillar current, or says why it cannot be."""

import copy
import logging
import uuid
from collections import ChainMap
from collections.abc import Mapping, MutableMapping
from typing import Any

import salt.pillar
import salt.utils.event
from salt.exceptions import CommandExecutionError, SaltClientError

from . import grains
from .client import Client
from .protocol import FETCH_ID, ON_ERROR_OPTION, REFRESH_EVENT, TAG_KEY
from .settings import Options, PillardError, Settings, refuse_pillar_cache

log = logging.getLogger(__name__)


def tag_of(pillar: Mapping[str, Any]) -> str | None:
    """`None` unless it is whole, and from pillard."""
    return None if "_errors" in pillar else pillar.get(TAG_KEY)


def revalidate(opts: MutableMapping[str, Any], function: str, functions: Any, kwargs: Options) -> None:
    """`functions` is the loader that is about to run `function`."""
    if _compiles_its_own(opts):
        return
    may_be_stale = False
    try:
        refuse_pillar_cache(opts)
        may_be_stale = Settings.read(opts).may_be_stale
        if (fresh := _fresh_pillar(opts)) is not None:
            _set_pillar(fresh, opts, functions)
            _refresh_daemon(opts)
        # The master would refuse it too, but cannot say why.
        if kwargs.get("pillarenv"):
            asking = ChainMap({"pillarenv": kwargs["pillarenv"]}, opts)
            Client(asking, opts["id"]).read_if_changed(grains.report(opts["grains"]), "*")
    except PillardError as error:
        if not (may_be_stale and TAG_KEY in opts["pillar"]):
            raise CommandExecutionError(
                f"{function} is not run, since its pillar may be stale: {error}"
            ) from None
        log.warning(
            "%s runs on the last copy of the pillar, as `on_error: stale` allows: %s", function, error
        )
        # A copy keeps the pillar's type, by which some releases of Salt mask it in logs.
        last = copy.deepcopy(opts["pillar"])
        last.pop("_errors", None)
        _set_pillar(last, opts, functions)
    # States and `pillarenv=` ask the master anew, and most of them take no notice of `_errors`.
    passed = dict.fromkeys([*(opts.get("pass_to_ext_pillars") or []), ON_ERROR_OPTION])
    _set_option("pass_to_ext_pillars", list(passed), opts, functions)
    _set_option(ON_ERROR_OPTION, "stale" if may_be_stale else "refuse", opts, functions)


def _refresh_daemon(opts: Options) -> None:
    """A job is a fork, so the daemon has to fetch its own."""
    if opts.get("__cli") != "salt-call":
        with salt.utils.event.get_event("minion", opts=opts, listen=False) as bus:
            bus.fire_event(dict(REFRESH_EVENT), "pillar_refresh")


def _compiles_its_own(opts: Options) -> bool:
    """As `salt-call --local` does, from files that pillard knows nothing of."""
    is_local = opts["file_client"] == "local" and not opts.get("use_master_when_local")
    has_no_master = is_local or opts.get("master_type") == "disable"
    return has_no_master and not any("pillard" in entry for entry in opts.get("ext_pillar", []))


def _fresh_pillar(opts: Options) -> Mapping[str, Any] | None:
    """`None` if the copy in hand is current."""
    client = Client(opts, opts["id"])
    report = grains.report(opts["grains"])
    held = tag_of(opts["pillar"])
    changed = client.read_if_changed(report, held)
    if changed is None:
        return None
    fetch_id = uuid.uuid4().hex
    # pillard's own answer would lack the keys of the master's other external pillars.
    pillar = _from_master(opts, fetch_id)
    is_uncached = pillar.pop(FETCH_ID, None) == fetch_id
    if "_errors" in pillar:
        raise PillardError(
            f"the master's answer, new or from its `pillar_cache`, has errors: {'; '.join(map(str, pillar['_errors']))}"
        )
    if TAG_KEY not in pillar:
        raise PillardError(
            "the master does not take it from pillard; there, install the extension, set "
            "`ext_pillar: [{pillard: {}}]`, and remove `shadow` and `pillar_cache`"
        )
    # A volatile pillar can come out as the held one for the master, and differently for the next read.
    if changed.is_volatile and is_uncached:
        return pillar
    if pillar[TAG_KEY] == held and client.read_if_changed(report, held):
        raise PillardError(
            "the master gave the outdated copy again; there, remove `pillar_cache`, `pillarenv` and `saltenv`, "
            "and check that it asks the same pillard"
        )
    return pillar


def _from_master(opts: Options, fetch_id: str) -> dict[str, Any]:
    try:
        source = salt.pillar.get_pillar(
            opts,
            opts["grains"],
            opts["id"],
            opts["saltenv"],
            pillarenv=opts["pillarenv"],
            extra_minion_data={FETCH_ID: fetch_id},
        )
        try:
            pillar: dict[str, Any] = source.compile_pillar()
        finally:
            source.destroy()
    except SaltClientError as error:
        raise PillardError(f"it has changed, and the master did not send it: {error}") from None
    return pillar


def _set_pillar(pillar: Mapping[str, Any], opts: MutableMapping[str, Any], functions: Any) -> None:
    _set_option("pillar", pillar, opts, functions)
    for loader in _loaders(functions):
        loader.pack["__pillar__"] = pillar


def _set_option(name: str, value: object, opts: MutableMapping[str, Any], functions: Any) -> None:
    """Each loader has a copy-on-write view of the options, so changing the old value in place would miss some."""
    opts[name] = value
    for loader in _loaders(functions):
        loader.opts[name] = loader.pack["__opts__"][name] = value


def _loaders(functions: Any) -> list[Any]:
    found = (functions, functions.pack.get("__salt__"), functions.pack.get("__utils__"))
    return [loader for loader in found if hasattr(loader, "pack")]
