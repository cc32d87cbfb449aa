"""The doctor's checks of a minion, which run there in the job `pillard.diagnose`.

They cover the Salt release, the executor, the engine, the minion's access to pillard, and the pillar that its
master sends.
"""

from collections.abc import Iterator
from typing import Any

import salt.loader
import salt.utils.platform

from .. import fetch
from ..protocol import ETAG_KEY
from ..settings import Options, PillardError, has_pillard_entry, require_pillar_cache_off
from . import findings, server_checks
from .findings import OK, PROBLEM, WARNING, Finding

# Where a master takes its pillars from. The master passes one of these strings to `pillard.diagnose`, and
# they also appear in messages.
FROM_PILLARD = "pillard"
FROM_SALT_IN_SHADOW_MODE = "Salt in shadow mode"
FROM_SALT = "Salt"


def run(opts: Options, functions: Any, expected_source: str | None) -> Iterator[Finding]:
    """`expected_source` is where the master's configuration files say that pillars come from, if known."""
    yield findings.check_release()
    executors = opts.get("module_executors") or []
    has_executor = "pillard" in executors
    yield findings.check_plugin_loads("executor", salt.loader.executors(opts, functions), "pillard.execute")
    if not has_executor:
        text = "it is off, so jobs may see an old pillar; set `module_executors: [pillard, direct_call]`"
        yield Finding("executor", WARNING, text)
    elif "direct_call" not in executors[executors.index("pillard") :] and "direct_call" in executors:
        yield Finding("executor", PROBLEM, "`direct_call` runs jobs before it; put `pillard` first")
    elif executors[-1] == "pillard":
        yield Finding("executor", PROBLEM, "nothing runs the job after it; put `direct_call` last")
    yield from _check_engine(opts, functions)
    if has_executor:
        yield findings.check_succeeds(
            "settings", lambda: require_pillar_cache_off(opts), "`pillar_cache` is off"
        )
    if has_executor or has_pillard_entry(opts, "engines") or "pillard_client" in opts:
        yield from server_checks.run(opts)
    yield _check_pillar(opts, has_executor, expected_source)


def _check_engine(opts: Options, functions: Any) -> Iterator[Finding]:
    load_finding = findings.check_plugin_loads(
        "engine", salt.loader.engines(opts, functions, [], {}), "pillard.start"
    )
    yield load_finding
    if not has_pillard_entry(opts, "engines"):
        text = "it is off, so schedules and targets may see an old pillar; set `engines: [{pillard: {}}]`"
        yield Finding("engine", WARNING, text)
    elif load_finding.level == OK and not salt.utils.platform.spawning_platform():
        # This is imported here because it needs `fcntl`, and the rest of this file must also load on Windows.
        from .. import engine_process

        if not engine_process.is_running(opts):
            yield Finding(
                "engine", PROBLEM, "it is not running; see the minion's log, and restart the minion"
            )


def _check_pillar(opts: Options, has_executor: bool, expected_source: str | None) -> Finding:
    """Fetches the pillar from the running master, which may have older settings than its files."""
    try:
        fetched = fetch.from_master(opts).raise_for_errors()
    except PillardError as error:
        return Finding("pillar", PROBLEM, str(error))
    if fetched.is_shadow_mode:
        source = FROM_SALT_IN_SHADOW_MODE
    else:
        source = FROM_PILLARD if ETAG_KEY in fetched.pillar else FROM_SALT
    if expected_source and source != expected_source:
        text = f"it comes from {source}, but the master's files say {expected_source}; restart the master"
        return Finding("pillar", PROBLEM, text)
    if source == FROM_SALT and has_executor:
        return Finding("pillar", PROBLEM, fetch.NOT_FROM_PILLARD_MESSAGE)
    return Finding("pillar", OK, f"it comes from {source}")
