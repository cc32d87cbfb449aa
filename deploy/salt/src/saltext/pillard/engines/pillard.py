"""Refreshes the daemon's pillar when it changes: `engines: [{pillard: {}}]`."""

from saltext.pillard.dunders import __opts__
from saltext.pillard.follower import Follower


def start(splay: float = 5) -> None:
    """Each refresh comes after a random pause of up to `splay` seconds, to spread the fleet's calls."""
    if isinstance(splay, bool) or not isinstance(splay, int | float) or splay < 0:
        raise ValueError("`splay` of the engine `pillard` is not a number of seconds; correct it")
    Follower(__opts__.value(), splay).run()
