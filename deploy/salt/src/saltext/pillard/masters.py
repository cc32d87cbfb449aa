"""Finds the masters of a minion that has several, and checks whether they are reachable.

With several active masters, the minion daemon has one `Minion` object for each, with its own options and its
own copy of the pillar. A published job gets the copy of the master that sent it. The scheduler is shared, and
has the copy of whichever master answered first. Each event on the local bus is handled once by each `Minion`
object.
"""

import gc
import socket
import sys
from urllib.parse import urlsplit

from .connection import CONNECT_TIMEOUT_SECONDS
from .settings import Options

PROBE_INTERVAL_SECONDS = 5


def options_of_each_master(opts: Options) -> list[Options]:
    """Returns the daemon's options for each master that has sent it a pillar.

    It must be called in a job, with the job's `opts`. Unless there are several such masters, it returns
    `[opts]`.
    """
    # Salt gives a job no reference to the other `Minion` objects. But a job is a fork of the daemon and has a
    # copy of its memory, so the garbage collector can list them.
    minion_class = getattr(sys.modules.get("salt.minion"), "Minion", None)
    minions = [minion for minion in gc.get_objects() if type(minion) is minion_class]
    options_by_master_uri = {
        minion.opts.get("master_uri"): minion.opts
        for minion in minions
        if minion.ready and "pillar" in minion.opts
    }
    return list(options_by_master_uri.values()) if len(options_by_master_uri) > 1 else [opts]


def options_of_reachable_master(opts: Options) -> Options:
    """Returns `opts`, or another master's options if the master in `opts` is down and that one is up."""
    all_options = options_of_each_master(opts)
    if len(all_options) == 1 or is_reachable(opts["master_uri"]):
        return opts
    return next((other for other in all_options if is_reachable(other["master_uri"])), opts)


def is_reachable(master_uri: str) -> bool:
    """Tries a plain TCP connection, because a request through Salt would take minutes to fail."""
    address = urlsplit(master_uri)
    try:
        socket.create_connection((address.hostname, address.port or 0), CONNECT_TIMEOUT_SECONDS).close()
    except OSError:
        return False
    return True
