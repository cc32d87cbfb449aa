"""The doctor's checks of a master that sends its mine to pillard."""

from collections.abc import Iterator

import salt.loader

from .. import releases
from ..forwarding.servers import Server
from ..settings import Options, PillardError, has_pillard_entry, sends_mine
from . import findings
from .findings import OK, PROBLEM, WARNING, Finding


def run(opts: Options) -> Iterator[Finding]:
    has_engine = has_pillard_entry(opts, "engines")
    if not sends_mine(opts):
        if has_engine:
            text = "on a master it only sends the mine; set `cache: pillard`, or remove it from `engines`"
            yield Finding("engine", WARNING, text)
        return
    yield findings.check_plugin_loads("cache driver", salt.loader.cache(opts), "pillard.store")
    if not has_engine:
        text = "without it a restarted pillard may wait long for the mine; add `- pillard: {}` to `engines`"
        yield Finding("engine", PROBLEM, f"`cache: pillard` needs it, since {text}")
    try:
        releases.accepted_keys_folder(opts)
        servers = Server.all(opts)
    except PillardError as error:
        yield Finding("mine", PROBLEM, str(error))
        return
    yield from _check_copies(servers)


def _check_copies(servers: list[Server]) -> Iterator[Finding]:
    causes = []
    for server in servers:
        subject = f"the copy of {server.master_name!r} at {server.url}"
        try:
            is_complete = server.patch({}).is_complete
        except PillardError as error:
            causes.append(f"it cannot be sent as {server.master_name!r}: {error}")
            continue
        if is_complete:
            yield Finding("mine", OK, f"{subject} is complete")
        else:
            remedy = "restart the master if `cache` or `engines` is new, or look for the cause in its log"
            yield Finding("mine", PROBLEM, f"{subject} is not complete; {remedy}")
    # One server is enough for a write. Another may belong to another master, and take only that one's mine.
    level = PROBLEM if len(causes) == len(servers) else WARNING
    for cause in causes:
        yield Finding("mine", level, cause)
