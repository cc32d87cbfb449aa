"""The `salt-run pillard.*` commands, which check a site, compare pillars, cut over, and export cached grains.

Most commands report a failure as a result with a `retcode`, because some releases of `salt-run` exit with 0
after an exception. `doctor`, `compare` and `cut_over` accept unknown arguments and reject them themselves,
for a similar reason: Salt would print the function's help and exit with 0.
"""

import json
from collections.abc import Iterable
from typing import Any

import salt.utils.atomicfile
import salt.utils.files
import salt.utils.yaml

from saltext.pillard import cached_grains, comparison, grains, last_copies
from saltext.pillard import cut_over as cut_over_file
from saltext.pillard.accepted_keys import AcceptedKey
from saltext.pillard.cached_grains import NOT_CACHED_MESSAGE
from saltext.pillard.client import Client
from saltext.pillard.doctor import master_checks
from saltext.pillard.doctor.findings import PROBLEM
from saltext.pillard.dunders import __opts__
from saltext.pillard.settings import PillardError


def doctor(tgt: str = "*", tgt_type: str = "glob", timeout: int = 30, **others: object) -> dict[str, Any]:
    """
    Check the whole chain on this master and the targeted minions, and say what to do. Exits 1 on a problem.

    CLI Example:

    .. code-block:: bash

        salt-run pillard.doctor 'web*'
    """
    if failure := _check_unknown_arguments(others):
        return failure
    opts = __opts__.value()
    return master_checks.build_report(opts, cached_grains.targeted_minions(opts, tgt, tgt_type), timeout)


def compare(
    tgt: str = "*",
    tgt_type: str = "glob",
    saltenv: str | None = None,
    pillarenv: str | None = None,
    config: str | None = None,
    **others: object,
) -> dict[str, Any]:
    """
    Compile each targeted minion's pillar with Salt and with pillard. Exits 0 only if all are equal.

    Give `saltenv` or `pillarenv` for minions that set them. `config` names the file that has the pillar
    settings, if the master's own configuration does not.

    CLI Example:

    .. code-block:: bash

        salt-run pillard.compare 'web*'
    """
    if failure := _check_unknown_arguments(others):
        return failure
    opts = __opts__.value()
    if not (minions := cached_grains.targeted_minions(opts, tgt, tgt_type)):
        return _failure("nothing is compared, since no minion matches the target")
    environments = {"saltenv": saltenv, "pillarenv": pillarenv}
    try:
        return comparison.compare(
            opts, minions, config, {name: str(value) for name, value in environments.items() if value}
        )
    except PillardError as error:
        return _failure(f"nothing is compared: {error}")


def cut_over(*positional: object, **others: object) -> dict[str, Any]:
    """
    Write the file with which this master takes each pillar from pillard after its next restart.

    CLI Example:

    .. code-block:: bash

        salt-run pillard.cut_over
    """
    if failure := _check_unknown_arguments([*map(str, positional), *others]):
        return failure
    opts = __opts__.value()
    # A problem with the mode is not a reason to stop, since this command may be what repairs it.
    # `cut_over_file.write` checks its own preconditions.
    problems = [
        finding.line()
        for finding in master_checks.run(opts)
        if finding.level == PROBLEM and finding.check != "mode"
    ]
    if problems:
        return _failure("nothing is written, since `pillard.doctor` finds problems") | {"master": problems}
    try:
        file = cut_over_file.write(opts)
    except PillardError as error:
        return _failure(f"the master is not cut over: {error}")
    return {
        "written": str(file),
        "next": "restart the master; to go back, delete the file and restart it again",
    }


def delete_last_copies() -> dict[str, int]:
    """
    Delete the copies of pillars that this master keeps for an outage of pillard.

    CLI Example:

    .. code-block:: bash

        salt-run pillard.delete_last_copies
    """
    return {"deleted": last_copies.delete_all(__opts__.value())}


def report_grains(tgt: str = "*") -> dict[str, Any]:
    """
    Report the cached grains of each accepted minion whose id matches a glob.

    CLI Example:

    .. code-block:: bash

        salt-run pillard.report_grains
    """
    reported = 0
    skipped = {}
    failed = {}
    try:
        matching = _cached_grains_matching(tgt)
    except PillardError as error:
        return _failure(f"nothing is reported: {error}")
    for minion, key, minion_grains in matching:
        try:
            if report := grains.build_report(minion_grains):
                Client.for_master(__opts__.value(), minion, key.digest).report_grains(report)
                reported += 1
            else:
                skipped[minion] = NOT_CACHED_MESSAGE
        except PillardError as error:
            failed[minion] = str(error)
            # Ten failures without a success suggest that pillard is down, in which case every remaining
            # minion would wait for its own timeout.
            if len(failed) == 10 and not reported:
                break
    return {"reported": reported, "skipped": skipped, "failed": failed, "retcode": int(bool(failed))}


def inventory(path: str, tgt: str = "*", only: list[str] | str | None = None) -> dict[str, Any]:
    """
    Write the cached grains as an inventory: JSON if the name ends in `.json`, else YAML. A new file is private.

    `only` names the grains to keep. The values are the minions' own claims.

    CLI Example:

    .. code-block:: bash

        salt-run pillard.inventory /srv/ci/inventory.json only=os_family,role
    """
    wanted_grains = only.split(",") if isinstance(only, str) else only
    minions = {}
    skipped = {}
    try:
        matching = _cached_grains_matching(tgt)
    except PillardError as error:
        return _failure(f"nothing is written: {error}")
    for minion, _, minion_grains in matching:
        if grains.are_complete(minion_grains):
            minions[minion] = {
                name: value
                for name, value in grains.normalize(minion_grains).items()
                if not wanted_grains or name in wanted_grains
            }
        else:
            skipped[minion] = NOT_CACHED_MESSAGE
    with salt.utils.files.set_umask(0o077), salt.utils.atomicfile.atomic_open(path, "w") as file:
        if path.endswith(".json"):
            json.dump(minions, file, indent=1)
        else:
            salt.utils.yaml.safe_dump(minions, file, default_flow_style=False, sort_keys=False)
    return {"written": len(minions), "skipped": skipped}


def _cached_grains_matching(pattern: str) -> list[tuple[str, AcceptedKey, dict[str, Any]]]:
    opts = __opts__.value()
    minions = cached_grains.targeted_minions(opts, pattern, "glob")
    return list(cached_grains.for_accepted_minions(opts, minions))


def _check_unknown_arguments(names: Iterable[str]) -> dict[str, Any] | None:
    """Returns a failure result if `names` has any argument besides Salt's own, which start with `__`."""
    unknown = [name for name in names if not name.startswith("__")]
    return _failure(f"`{unknown[0]}` is not an argument; see `salt-run --doc pillard`") if unknown else None


def _failure(cause: str) -> dict[str, Any]:
    """Returns a result that makes `salt-run` exit with status 1."""
    return {"error": cause, "retcode": 1}
