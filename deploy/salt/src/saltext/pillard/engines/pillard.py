"""The engine: `engines: [{pillard: {}}]`. This module validates the settings and starts one of two loops.

On a minion, `RefreshLoop` makes the daemon refresh its pillar when it changes. Schedules, beacons, pillar
targeting and the mine use the daemon's own copy of the pillar, and do not pass through the executor.

On a master that has `cache: pillard`, `sync_loop` sends the mine again whenever pillard lacks some of it.
"""

import logging
import threading
from typing import Any

import salt.utils.platform

from saltext.pillard.dunders import __opts__
from saltext.pillard.forwarding import sync_loop
from saltext.pillard.refresh_loop import RefreshLoop
from saltext.pillard.settings import PillardError, Settings, sends_mine

log = logging.getLogger(__name__)


def start(splay: float = 5, **unknown: Any) -> None:
    """Each refresh comes after a random pause of up to `splay` seconds, to spread the masters' load."""
    opts = __opts__.value()
    try:
        if unknown or type(splay) not in (int, float) or splay < 0:
            raise PillardError("it takes only `splay`, a number of seconds; correct it in `engines`")
        Settings.read(opts)
        if opts["__role"] == "master" and not sends_mine(opts):
            raise PillardError("on a master it only sends the mine; set `cache: pillard`")
    except PillardError as error:
        log.error("The engine `pillard` does nothing until the %s is restarted: %s", opts["__role"], error)
        # If the engine returned, Salt would restart it immediately, so it blocks forever instead.
        threading.Event().wait()
    if sends_mine(opts):
        sync_loop.run(opts)
    if salt.utils.platform.spawning_platform():
        # Salt does not fork on Windows and macOS, so there is no detached worker. The first master's engine,
        # which Salt marks as `beacons_leader`, does the work itself, and the others stay idle.
        if not opts.get("beacons_leader", True):
            threading.Event().wait()
        RefreshLoop(opts, splay).run()
    # This is imported here because it needs `fcntl`, which Windows lacks.
    from saltext.pillard import engine_process

    engine_process.keep_running(opts, lambda: RefreshLoop(opts, splay).run())
