"""The executor, which makes sure before each job that its pillar is current.

It is enabled with `module_executors: [pillard, direct_call]`. Salt calls executors in order until one returns
something other than `None`. This one never runs the job: it either lets the next executor do so, or raises an
error that fails the job. The check itself is in `freshness.py`.
"""

from collections.abc import MutableMapping
from typing import Any

from saltext.pillard.dunders import __salt__
from saltext.pillard.freshness import job_refused_error, revalidate
from saltext.pillard.settings import PillardError, is_exempt


def execute(opts: MutableMapping[str, Any], data: dict[str, Any], func: Any, args: Any, kwargs: Any) -> None:
    """Revalidates the pillar, and returns `None` so that the next executor runs the job."""
    # The function's name is taken from `func`, because `data["fun"]` is a list in a compound job, and under
    # salt-call an argument can overwrite it.
    if isinstance(func, str):
        name = func
        functions = __salt__.value()
    else:
        name = func.name
        functions = func.loader
    # The extension's own functions are not checked. `pillard.call` revalidates the pillar itself, and the
    # others inspect or maintain the minion as it is.
    if name.startswith("pillard.") or is_exempt(opts, name):
        return
    try:
        revalidate(opts, name, functions, kwargs)
    except PillardError as error:
        raise job_refused_error(opts, name, error) from None
