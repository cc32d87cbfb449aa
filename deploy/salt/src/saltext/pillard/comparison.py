"""Implements `salt-run pillard.compare`, which compiles pillars with Salt and with pillard and compares them.

Both sides compile from the grains in the master's cache, so no minion is contacted. pillard is asked for a
preview, which stores nothing. Salt compiles in this process with the site's own pillar settings, which are
read from the configuration files again if the master has been cut over. The result names the keys that differ
and never contains a value.
"""

import itertools
import logging
from typing import Any

import salt.loader
import salt.pillar
from salt.exceptions import SaltException

from . import cached_grains, grains, shadow, site_config
from .client import Client
from .connection import SaltVersionMismatchError, ServerUnavailableError
from .settings import CUT_OVER_OPTION, Options, PillardError, has_pillard_entry, is_shadow_mode

log = logging.getLogger(__name__)

MAX_DIFFERENCES_PER_MINION = 100


def compare(opts: Options, minions: list[str], config: str | None, environments: Options) -> dict[str, Any]:
    """Returns the runner's result.

    `environments` has the `saltenv` and `pillarenv` to compile with, if given.
    """
    salt_options = {**_load_salt_options(opts, config), **environments}
    pillard_options = {**opts, **environments}
    _fetch_git_remotes(salt_options)
    equal: list[str] = []
    different: dict[str, dict[str, str]] = {}
    # Minions without an accepted key are skipped by the loop below, and so keep this reason.
    not_compared = dict.fromkeys(minions, "its key is not accepted")
    fatal_error = None
    for minion, _, minion_grains in cached_grains.for_accepted_minions(opts, minions):
        if fatal_error:
            not_compared[minion] = fatal_error
            continue
        try:
            # Salt's git remotes were just fetched, so pillard has to fetch its own too. It is asked to do so
            # until one comparison has succeeded.
            verify = not (equal or different)
            differences = _compare_minion(pillard_options, salt_options, minion, minion_grains, verify)
        except PillardError as error:
            not_compared[minion] = str(error)
            # These errors would recur for every remaining minion, and with pillard down each would wait for
            # its own timeout.
            if isinstance(error, ServerUnavailableError | SaltVersionMismatchError):
                fatal_error = str(error)
            continue
        del not_compared[minion]
        if differences:
            different[minion] = differences
        else:
            equal.append(minion)
    return {
        "equal": equal,
        "different": different,
        "not_compared": not_compared,
        "summary": f"{len(equal)} equal, {len(different)} different, {len(not_compared)} not compared",
        "retcode": int(len(equal) < len(minions)),
    }


def _load_salt_options(opts: Options, config: str | None) -> dict[str, Any]:
    """Returns the options with which Salt would compile the pillar if there were no pillard."""
    if config or opts.get(CUT_OVER_OPTION):
        site_options = site_config.load(config or opts["conf_file"])
    elif has_pillard_entry(opts, "ext_pillar") and not is_shadow_mode(opts):
        raise PillardError(
            "this master has no pillar settings of its own; name pillard's file with `config=PATH`"
        )
    else:
        site_options = dict(opts)
    return site_options | {
        "ext_pillar": [entry for entry in site_options["ext_pillar"] or [] if "pillard" not in entry],
        # A configuration file that only pillard reads may lack the master's folders and user, so these are
        # taken from the running master's options.
        **{name: opts[name] for name in ("cachedir", "pki_dir", "sock_dir", "user")},
    }


def _fetch_git_remotes(options: Options) -> None:
    """Updates git_pillar, which the master fetches only periodically, and not at all after the cut-over."""
    if not any("git" in entry for entry in options["ext_pillar"]):
        return
    try:
        salt.loader.runner(options)["git_pillar.update"]()
    except SaltException as error:
        raise PillardError(
            f"Salt cannot use its git_pillar remotes: {error}; it has logged the cause"
        ) from None


def _compare_minion(
    pillard_options: Options, salt_options: Options, minion: str, minion_grains: dict[str, Any], verify: bool
) -> dict[str, str]:
    """Returns a description of each difference, by key path. It is empty if the pillars are equal."""
    if not grains.are_complete(minion_grains):
        raise PillardError(cached_grains.NOT_CACHED_MESSAGE)
    pillard_pillar = (
        Client.for_master(pillard_options, minion).preview(grains.as_json(minion_grains), verify).pillar()
    )
    salt_pillar = _compile_with_salt(salt_options, minion, minion_grains)
    if salt_options.get("pillar_opts"):
        # `pillar_opts` adds the key `master` with the options of the compiling process, which always differ
        # between the two sides.
        salt_pillar.pop("master", None)
        pillard_pillar.pop("master", None)
    differences = itertools.islice(
        shadow.differences(salt_pillar, pillard_pillar), MAX_DIFFERENCES_PER_MINION
    )
    return {shadow.format_key_path(path) or "(top level)": description for path, description in differences}


def _compile_with_salt(options: Options, minion: str, minion_grains: dict[str, Any]) -> dict[Any, Any]:
    # Salt's errors are logged but not returned, because their text can contain pillar values and a runner's
    # return is stored.
    failure = "pillard compiles it and Salt does not; Salt has logged the cause"
    try:
        compiler = salt.pillar.Pillar(
            dict(options), minion_grains, minion, options["saltenv"], pillarenv=options["pillarenv"]
        )
        pillar = dict(compiler.compile_pillar())
    except Exception:
        log.exception("Salt cannot compile the pillar of %r", minion)
        raise PillardError(failure) from None
    if "_errors" in pillar:
        raise PillardError(failure)
    return pillar
