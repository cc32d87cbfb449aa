"""Revalidates the pillar before each job: `module_executors: [pillard, direct_call]`."""

from collections.abc import MutableMapping
from typing import Any

from saltext.pillard.dunders import __salt__
from saltext.pillard.freshness import revalidate

# What finds a minion, ends its jobs and repairs it must work while pillard is down.
EXEMPT = ("test.", "saltutil.")


def execute(opts: MutableMapping[str, Any], data: dict[str, Any], func: Any, args: Any, kwargs: Any) -> None:
    """Returns nothing, so that the next executor runs the job."""
    # `data["fun"]` is a list in a compound job, and under salt-call an argument can replace it.
    name, functions = (func, __salt__.value()) if isinstance(func, str) else (func.name, func.loader)
    # `pillard.call` revalidates for itself.
    if not name.startswith((*EXEMPT, "pillard.")):
        revalidate(opts, name, functions, kwargs)
