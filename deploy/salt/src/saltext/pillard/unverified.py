"""Logs a warning when pillard answers from its mirror of a git remote that it cannot reach.

pillard marks such a response with the header `Pillar-Unverified`. Every response may have it during an outage
of the remote, so the daemons log the warning at most once a minute.
"""

import contextlib
import logging
import time
from pathlib import Path

from .settings import Options

log = logging.getLogger(__name__)

WARNING_INTERVAL_SECONDS = 60


def warn(opts: Options, minion: str, age: str) -> None:
    """`age` is the value of the header `Pillar-Unverified`, which is the mirror's age in seconds."""
    if not age.isdecimal() or not _should_warn(opts):
        return
    log.warning(
        "The pillar of %r may be outdated (Pillar-Unverified): pillard cannot reach a git remote, "
        "and its mirror is %s s old; pillard's /status has the cause",
        minion,
        age,
    )


def _should_warn(opts: Options) -> bool:
    """Whether to log the warning now. If so, a daemon's process also records that it has.

    Each job and each master worker is a separate process, so the time of the last warning is kept as the
    mtime of a file.
    """
    # These commands always warn, because they write to the terminal of somebody who has not seen the daemon's
    # log.
    if opts.get("__cli") in ("salt-call", "salt-run", "salt-ssh"):
        return True
    marker_file = Path(opts["cachedir"], "pillard-unverified")
    with contextlib.suppress(OSError):
        if 0 <= time.time() - marker_file.stat().st_mtime < WARNING_INTERVAL_SECONDS:
            return False
    with contextlib.suppress(OSError):
        marker_file.touch()
    return True
