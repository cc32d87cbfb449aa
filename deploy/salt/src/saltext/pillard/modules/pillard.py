"""For scheduled jobs, which pass no executor."""

from typing import Any

import salt.utils.args
from salt.exceptions import SaltInvocationError

from saltext.pillard import daemon
from saltext.pillard.dunders import __opts__, __salt__
from saltext.pillard.freshness import revalidate


def call(function: str, *args: Any, **kwargs: Any) -> Any:
    """
    Revalidate the pillar, and then run a function.

    CLI Example:

    .. code-block:: bash

        salt '*' schedule.add backup function=pillard.call job_args='[cmd.run, backup]' hours=1
    """
    # This is the loader that honours `whitelist_modules`, which `__salt__` does not.
    functions = __salt__.loader()
    if function not in functions:
        raise SaltInvocationError(functions.missing_fun_string(function))
    revalidate(__opts__.value(), function, functions, kwargs)
    takes_the_jobs_details = salt.utils.args.get_function_argspec(functions[function]).keywords
    return functions[function](
        *args, **(kwargs if takes_the_jobs_details else salt.utils.args.clean_kwargs(**kwargs))
    )


def describe_copy() -> None:
    """Tell the engine which pillar and grains the daemon has. The engine runs this itself."""
    daemon.describe(__opts__.value())
