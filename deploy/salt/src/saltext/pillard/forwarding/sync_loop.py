"""The engine's work on a master: it finds the copies that need a sync, even while nothing is written."""

import logging
import time
from typing import NoReturn

from ..settings import Options, PillardError
from . import state, sync, writes
from .servers import Server

log = logging.getLogger(__name__)

CHECK_INTERVAL_SECONDS = 2

# Files can change without the driver, as when somebody deletes one, so all are compared at this interval.
FULL_SYNC_INTERVAL_SECONDS = 600


def run(opts: Options) -> NoReturn:
    servers = Server.all(opts)
    # The first comparison is at the start, since the master may have run with another driver until now.
    next_full_sync = {server.url: time.monotonic() for server in servers}
    while True:
        try:
            # A server is asked even during its pause. That prolongs or ends the pause, so that no worker has
            # to wait for a timeout to find out.
            for server in servers:
                if sync.check(opts, server) and time.monotonic() >= next_full_sync[server.url]:
                    sync.run_if_needed(opts, server, wait=state.LOCK_TIMEOUT_SECONDS, is_due=True)
                    next_full_sync[server.url] = time.monotonic() + FULL_SYNC_INTERVAL_SECONDS
            writes.send_pending(opts)
        except (PillardError, OSError) as error:
            log.error("The engine `pillard` cannot send the mine: %s", error)
        time.sleep(CHECK_INTERVAL_SECONDS)
