"""Updates the Salt mine after a change of the pillar, which may define mine functions or be read by them.

The engine does not have the pillar, so it has the daemon run the job `pillard.update_mine`. The daemon starts
that job once for each active master, but one update is enough. So the engine first creates a request file,
and only the job that succeeds in deleting it runs `mine.update`.
"""

from collections.abc import Callable
from pathlib import Path

from . import masters, releases
from .daemon import MinionDaemon, PillarCopy
from .settings import Options


class MineUpdater:
    def __init__(self, opts: Options, daemon: MinionDaemon) -> None:
        self._opts = opts
        self._daemon = daemon
        # The ETag of each master's copy at the last mine update, by master URI.
        self._etags: dict[str, str | None] = {}

    def update_if_changed(self, copies: list[PillarCopy]) -> None:
        etags = {copy.master_uri: copy.etag for copy in copies}
        # The daemon fills the mine itself when it starts, and when another active master first answers. So a
        # master's first ETag needs no update, except after a failover.
        if not self._etags or len(copies) > 1:
            self._etags = etags | self._etags
        changed_etags = {etag for uri, etag in etags.items() if etag and etag != self._etags.get(uri)}
        if changed_etags and self._opts["mine_enabled"] and _masters_are_ready(copies, changed_etags):
            self._etags = etags
            _request_file(self._opts).touch()
            self._daemon.run_job("pillard.update_mine")


def update_if_requested(opts: Options, update: Callable[[], object]) -> None:
    """Calls `update` if this job is the one that deletes the request file."""
    try:
        _request_file(opts).unlink()
    except FileNotFoundError:
        return
    update()


def _masters_are_ready(copies: list[PillarCopy], changed_etags: set[str]) -> bool:
    """Whether a mine update can run now without waiting for a master that does not respond.

    With several masters, each reachable one must have sent a changed pillar, which shows that it responds. On
    releases where an update blocks the daemon, all masters must also be reachable.
    """
    if len(copies) == 1:
        return True
    reachable = [copy for copy in copies if masters.is_reachable(copy.master_uri)]
    if len(reachable) < len(copies) and releases.mine_update_blocks_daemon():
        return False
    return all(copy.etag in changed_etags for copy in reachable)


def _request_file(opts: Options) -> Path:
    return Path(opts["cachedir"], "pillard-update-mine")
