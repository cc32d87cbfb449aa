"""Warns when pillard answers from the mirror of a git remote that it cannot reach."""

import contextlib
import logging
import time
from pathlib import Path

from .settings import Options

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 60


def warn(opts: Options, minion: str, age: str) -> None:
    """`age` is the value of the header `Pillar-Unverified`."""
    if not age.isdecimal() or not _is_due(opts):
        return
    log.warning(
        "The pillar of %r may be outdated (Pillar-Unverified): pillard cannot reach a git remote, "
        "and its mirror is %s s old; pillard's /status has the cause",
        minion,
        age,
    )


def _is_due(opts: Options) -> bool:
    """Each job and each master worker is a process of its own, so a file keeps the time of the last warning."""
    # These write to the terminal of somebody who has not seen the daemon's log.
    if opts.get("__cli") in ("salt-call", "salt-run", "salt-ssh"):
        return True
    marker = Path(opts["cachedir"], "pillard-unverified")
    with contextlib.suppress(OSError):
        if 0 <= time.time() - marker.stat().st_mtime < INTERVAL_SECONDS:
            return False
    with contextlib.suppress(OSError):
        marker.touch()
    return True
