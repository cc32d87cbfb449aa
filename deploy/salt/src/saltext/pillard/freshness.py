"""Makes sure that a job runs with a current pillar, or fails the job with the reason.

This is the check that the executor and `pillard.call` run. A job is a fork of the minion daemon, and starts
with the daemon's copy of the pillar. That copy contains its own ETag, so usually one conditional request to
pillard, answered with 304, confirms it.

If the pillar has changed, the job fetches the new one from the master, which may merge other external pillars
into it. The job then puts it in every place where Salt's modules look for the pillar, and tells the daemon to
refresh its own copy too.

If the pillar cannot be confirmed or fetched, the job fails. With `on_error: stale`, it runs on the copy that
it has instead.
"""

import contextlib
import copy
import logging
from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import salt.utils.event
from salt.exceptions import CommandExecutionError

from . import fetch, grains, releases
from .client import Client
from .protocol import ETAG_KEY, ON_ERROR_OPTION, REFRESH_EVENT_DATA
from .settings import Options, PillardError, Settings, has_pillard_entry, require_pillar_cache_off

log = logging.getLogger(__name__)


def etag_of(pillar: Mapping[str, Any]) -> str | None:
    """Returns the pillar's ETag, or `None` if the pillar has errors or did not come from pillard."""
    return None if "_errors" in pillar else pillar.get(ETAG_KEY)


def is_compiled_by_salt(pillar: Mapping[str, Any]) -> bool:
    """Whether Salt itself has compiled the pillar, without errors, as it does in shadow mode."""
    return ETAG_KEY not in pillar and "_errors" not in pillar


def revalidate(
    opts: MutableMapping[str, Any],
    function: str,
    functions: Any,
    kwargs: Options,
    choose_master: Callable[[Options], Options] = lambda opts: opts,
) -> None:
    """Makes the job's pillar current. Raises a `PillardError` on failure, unless `on_error` is `stale`.

    `functions` is the loader that is about to run `function`, and `kwargs` are the job's keyword arguments.
    If the pillar has to be fetched, `choose_master` returns the options for the master to ask.
    """
    if _compiles_pillar_locally(opts):
        return
    allows_stale = False
    try:
        require_pillar_cache_off(opts)
        allows_stale = Settings.read(opts).allows_stale
        if fetched := _fetch_if_outdated(opts, choose_master):
            _refresh_daemon(opts, fetched)
            _set_pillar(fetched.pillar, opts, functions)
            if fetched.is_shadow_mode:
                return
        # A job with `pillarenv=` will ask the master for that environment's pillar. If pillard refuses it,
        # the master does too but cannot tell the job why, so pillard is asked here first. The ETag `*`
        # matches any pillar, so none is transferred.
        if kwargs.get("pillarenv"):
            opts_with_pillarenv = ChainMap({"pillarenv": kwargs["pillarenv"]}, opts)
            Client(opts_with_pillarenv, opts["id"]).read_if_changed(grains.build_report(opts["grains"]), "*")
    except PillardError as error:
        if not (allows_stale and ETAG_KEY in opts["pillar"]):
            raise
        log.warning(
            "%s runs on the last copy of the pillar, as `on_error: stale` allows: %s", function, error
        )
        # `deepcopy` preserves the pillar's type, which some releases of Salt rely on to mask its values in
        # logs.
        last_copy = copy.deepcopy(opts["pillar"])
        last_copy.pop("_errors", None)
        _set_pillar(last_copy, opts, functions)
    # States and functions with `pillarenv=` fetch a pillar from the master again, and most of them ignore
    # `_errors`. These options send the `on_error` setting along with such a request, so that the master
    # either fails it or sends its last copy if pillard cannot answer.
    passed_options = dict.fromkeys([*(opts.get("pass_to_ext_pillars") or []), ON_ERROR_OPTION])
    _set_option("pass_to_ext_pillars", list(passed_options), opts, functions)
    _set_option(ON_ERROR_OPTION, "stale" if allows_stale else "refuse", opts, functions)


def job_refused_error(
    opts: Options, function: str, error: PillardError, first_step: str = ""
) -> CommandExecutionError:
    """Returns the error that fails a job, whose message says how to run the job without this check."""
    executors = opts.get("module_executors")
    other_executors = (
        [executor for executor in executors if executor != "pillard"] if isinstance(executors, list) else []
    )
    option = f"--module-executors='[{', '.join(other_executors or ['direct_call'])}]'"
    return CommandExecutionError(
        f"{function} is not run, since its pillar may be stale: {error}. To run it anyway on the minion's "
        f"last copy, {first_step}give `salt` or `salt-call` the option {option}"
    )


def _refresh_daemon(opts: Options, fetched: fetch.FetchedPillar) -> None:
    """Tells the daemon to refresh its pillar. A job is a fork, so what it fetched stays in the job."""
    # `salt-call` does not run under the daemon. And if the pillar came from another master, the job's own
    # master is down, so a refresh could not update the daemon's copy for it.
    if opts.get("__cli") == "salt-call" or fetched.master_uri != opts.get("master_uri"):
        return
    # In shadow mode every job fetches the pillar, so a refresh after each one would double Salt's work.
    if fetched.is_shadow_mode and is_compiled_by_salt(opts["pillar"]):
        return
    with salt.utils.event.get_event("minion", opts=opts, listen=False) as bus:
        bus.fire_event(dict(REFRESH_EVENT_DATA), "pillar_refresh")


def _compiles_pillar_locally(opts: Options) -> bool:
    """Whether the minion compiles its own pillar without pillard, as under `salt-call --local`."""
    is_local = opts["file_client"] == "local" and not opts.get("use_master_when_local")
    has_no_master = is_local or opts.get("master_type") == "disable"
    return has_no_master and not has_pillard_entry(opts, "ext_pillar")


def _fetch_if_outdated(
    opts: Options, choose_master: Callable[[Options], Options]
) -> fetch.FetchedPillar | None:
    """Returns the current pillar from the master, or `None` if the job's copy is already current."""
    # A pillar that Salt compiled itself has no ETag, so it is fetched again for every job. If the master is
    # in shadow mode, pillard is not asked at all. Jobs thus still run after a site has undone the cut-over
    # because pillard is down.
    if is_compiled_by_salt(opts["pillar"]):
        fetched = fetch.from_master(choose_master(opts))
        if fetched.is_shadow_mode:
            return fetched.raise_for_errors()
    client = Client(opts, opts["id"])
    grains_report = grains.build_report(opts["grains"])
    held_etag = etag_of(opts["pillar"])
    changed_response = client.read_if_changed(grains_report, held_etag)
    if changed_response is None:
        return None
    # The pillar in pillard's response is not used, because it lacks the keys of the master's other external
    # pillars.
    fetched = fetch.from_master(choose_master(opts)).raise_for_errors()
    if fetched.is_shadow_mode:
        return fetched
    if ETAG_KEY not in fetched.pillar:
        raise PillardError(fetch.NOT_FROM_PILLARD_MESSAGE)
    # The check below would be wrong for a volatile pillar, which can equal the job's copy when the master
    # reads it and differ again on the next read. It is enough that the master compiled it just now.
    if changed_response.is_volatile and fetched.is_uncached:
        return fetched
    # If the master sent the pillar that the job already had, either the change was reverted in the meantime
    # or the master's answer is stale. Asking pillard again tells which.
    if fetched.pillar[ETAG_KEY] == held_etag and client.read_if_changed(grains_report, held_etag):
        raise PillardError(
            "the master gave the outdated copy again; there, remove `pillar_cache`, `pillarenv` and `saltenv`, "
            "and check that it asks the same pillard"
        )
    # A rollout counts the minion as current only once it has sent the new ETag. The job does not depend on
    # that, and the pillar may have changed again meanwhile.
    if fetched.pillar[ETAG_KEY] != held_etag:
        with contextlib.suppress(PillardError):
            client.read_if_changed(grains_report, fetched.pillar[ETAG_KEY])
    return fetched


def _set_pillar(pillar: Mapping[str, Any], opts: MutableMapping[str, Any], functions: Any) -> None:
    _set_option("pillar", pillar, opts, functions)
    for loader in _loaders(functions):
        loader.pack["__pillar__"] = pillar


def _set_option(name: str, value: object, opts: MutableMapping[str, Any], functions: Any) -> None:
    """Sets an option in the job's `opts` and in every copy of them that Salt's loaders have.

    Each loader has a copy-on-write view of the options, so modifying the old value in place would miss some.
    """
    opts[name] = value
    for loader in _loaders(functions):
        for options in releases.loader_options_mappings(loader):
            options[name] = value


def _loaders(functions: Any) -> list[Any]:
    """Returns the job's loader, and those that its modules see as `__salt__` and `__utils__`."""
    candidates = (functions, functions.pack.get("__salt__"), functions.pack.get("__utils__"))
    return [loader for loader in candidates if hasattr(loader, "pack")]
