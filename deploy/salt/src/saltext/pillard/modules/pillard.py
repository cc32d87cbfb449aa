"""The execution module `pillard`.

Scheduled jobs do not pass through executors, so `pillard.call` gives them the executor's check. The other
functions are the jobs that the engine and `salt-run pillard.doctor` run on a minion.
"""

import dataclasses
from typing import Any

import salt.utils.args
from salt.exceptions import SaltInvocationError

from saltext.pillard import daemon, masters, mine
from saltext.pillard.doctor import minion_checks
from saltext.pillard.dunders import __opts__, __salt__
from saltext.pillard.freshness import job_refused_error, revalidate
from saltext.pillard.settings import PillardError


def call(function: str, *args: Any, **kwargs: Any) -> Any:
    """
    Revalidate the pillar, and then run a function.

    CLI Example:

    .. code-block:: bash

        salt '*' schedule.add backup function=pillard.call job_args='[cmd.run, backup]' hours=1
    """
    # This loader honours `whitelist_modules`, whereas looking a function up in `__salt__` does not.
    functions = __salt__.loader()
    if function not in functions:
        raise SaltInvocationError(functions.missing_fun_string(function))
    opts = __opts__.value()
    try:
        # The scheduler keeps the options of the first master that answered, even while that master is down.
        # So the pillar is fetched from any master that is reachable.
        revalidate(opts, function, functions, kwargs, masters.options_of_reachable_master)
    except PillardError as error:
        raise job_refused_error(opts, function, error, "call it without `pillard.call`, and ") from None
    # Salt has added the job's `__pub_*` details to `kwargs`. Only a function with `**kwargs` can take them.
    accepts_any_kwargs = salt.utils.args.get_function_argspec(functions[function]).keywords
    if not accepts_any_kwargs:
        kwargs = salt.utils.args.clean_kwargs(**kwargs)
    return functions[function](*args, **kwargs)


def diagnose(expected_source: str | None = None) -> list[dict[str, str]]:
    """
    Check this minion's part of the chain. `salt-run pillard.doctor` runs this on each minion.

    CLI Example:

    .. code-block:: bash

        salt-call pillard.diagnose
    """
    return [
        dataclasses.asdict(finding)
        for finding in minion_checks.run(__opts__.value(), __salt__.value(), expected_source)
    ]


def describe_copies(request_id: str) -> None:
    """Tell the engine which pillars and grains the daemon has. The engine runs this itself."""
    daemon.publish_state(__opts__.value(), request_id)


def update_mine() -> None:
    """Update the mine, if the engine has asked for that. The engine runs this itself."""
    mine.update_if_requested(__opts__.value(), __salt__["mine.update"])
