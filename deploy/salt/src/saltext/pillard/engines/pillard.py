"""Refreshes the daemon's pillar when it changes: `engines: [{pillard: {}}]`."""

import logging
import threading
from typing import Any

from saltext.pillard.dunders import __opts__
from saltext.pillard.follower import Follower
from saltext.pillard.settings import PillardError

log = logging.getLogger(__name__)


def start(splay: float = 5, **unknown: Any) -> None:
    """Each refresh comes after a random pause of up to `splay` seconds, to spread the fleet's calls."""
    try:
        if unknown or type(splay) not in (int, float) or splay < 0:
            raise PillardError("it takes only `splay`, a number of seconds; correct it in `engines`")
        Follower(__opts__.value(), splay).run()
    except PillardError as error:
        log.error("The engine `pillard` does nothing until the minion is restarted: %s", error)
        # Salt would start it again at once.
        threading.Event().wait()
