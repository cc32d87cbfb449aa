"""The doctor's checks of the master, and the report that combines them with the minions' findings.

These run in `salt-run`, so they see the configuration as it is in the files, which the running master may not
have loaded yet. To detect that, each minion is told where its pillar should come from according to the files,
and compares that with what the running master sends.
"""

from collections.abc import Iterator
from typing import Any

import salt.client
import salt.loader
from salt.exceptions import SaltException

from .. import cut_over, shadow
from ..settings import (
    CUT_OVER_OPTION,
    Options,
    PillardError,
    has_pillard_entry,
    is_shadow_mode,
    require_pillar_cache_off,
)
from . import findings, mine_checks, server_checks
from .findings import OK, PROBLEM, WARNING, Finding
from .minion_checks import FROM_PILLARD, FROM_SALT, FROM_SALT_IN_SHADOW_MODE


def build_report(opts: Options, minions: list[str], timeout: int) -> dict[str, Any]:
    master_findings = list(run(opts))
    if not minions:
        master_findings.append(Finding("minions", PROBLEM, "the target matches none; give another"))
    findings_by_minion = _diagnose_minions(opts, minions, timeout) if minions else {}
    levels = [
        finding.level
        for host_findings in (master_findings, *findings_by_minion.values())
        for finding in host_findings
    ]
    return {
        "master": [finding.line() for finding in master_findings],
        "minions": {
            minion: _format_findings(host_findings, len(minions) == 1)
            for minion, host_findings in findings_by_minion.items()
        },
        "summary": f"problems: {levels.count(PROBLEM)}, warnings: {levels.count(WARNING)}, minions: {len(minions)}",
        "retcode": int(PROBLEM in levels),
    }


def run(opts: Options) -> Iterator[Finding]:
    """Checks this master alone, without contacting any minion."""
    yield findings.check_release()
    yield findings.check_plugin_loads("external pillar", salt.loader.pillars(opts, {}), "pillard")
    yield _check_mode(opts)
    yield from server_checks.run(opts)
    yield from mine_checks.run(opts)


def _configured_pillar_source(opts: Options) -> str:
    if not has_pillard_entry(opts, "ext_pillar"):
        return FROM_SALT
    return FROM_SALT_IN_SHADOW_MODE if is_shadow_mode(opts) else FROM_PILLARD


def _check_mode(opts: Options) -> Finding:
    """Checks that the master is correctly set up for either shadow mode or the cut-over."""
    source = _configured_pillar_source(opts)
    if source == FROM_SALT:
        return Finding("mode", PROBLEM, "pillard is not in `ext_pillar`; put `- pillard: {}` last in it")
    if "pillard" in (opts.get("exclude_ext_pillar") or []):
        return Finding("mode", PROBLEM, "`exclude_ext_pillar` names pillard; remove it there")
    if source == FROM_SALT_IN_SHADOW_MODE:
        try:
            shadow.require_pillard_runs_last(opts)
        except PillardError as error:
            return Finding("mode", WARNING, f"shadow mode cannot compare: {error}")
        return Finding("mode", OK, "shadow mode; Salt compiles")
    if opts.get(CUT_OVER_OPTION):
        return findings.check_succeeds("mode", lambda: cut_over.check(opts), "cut over, and the guard works")
    try:
        require_pillar_cache_off(opts)
    except PillardError as error:
        return Finding("mode", PROBLEM, str(error))
    text = "cut over by hand, so a missing extension would give empty pillars; move to `pillard.cut_over`"
    return Finding("mode", WARNING, text)


def _diagnose_minions(opts: Options, minions: list[str], timeout: int) -> dict[str, list[Finding]]:
    try:
        with salt.client.get_local_client(mopts=dict(opts)) as client:
            # The job bypasses pillard's executor. On a minion where that is configured but not installed,
            # every job that uses it fails.
            job_returns = client.cmd(
                minions,
                "pillard.diagnose",
                [_configured_pillar_source(opts)],
                timeout=timeout,
                tgt_type="list",
                module_executors=["direct_call"],
            )
    except SaltException as error:
        failure = Finding("job", PROBLEM, f"it could not be sent: {error}; start the master")
        return {minion: [failure] for minion in minions}
    return {minion: _parse_job_return(job_returns.get(minion)) for minion in minions}


def _parse_job_return(job_return: object) -> list[Finding]:
    """Converts a minion's return from `pillard.diagnose` into findings."""
    if not job_return or str(job_return).startswith("Minion did not return"):
        return [Finding("job", PROBLEM, "the minion did not answer; start it, or raise `timeout`")]
    if isinstance(job_return, list) and all(
        isinstance(item, dict) and item.keys() == {"check", "level", "text"} for item in job_return
    ):
        return [Finding(**item) for item in job_return]
    # Any other return is taken to be an error message, such as that the function is not available. Only its
    # end is shown, on one line.
    cause = " ".join(str(job_return).split())[-300:]
    remedy = (
        "install or upgrade saltext.pillard there, let `whitelist_modules` allow `pillard`, and restart the minion. "
        "If it refuses every job, reach it with `salt --module-executors='[direct_call]'`"
    )
    return [Finding("extension", PROBLEM, f"{cause} - {remedy}")]


def _format_findings(host_findings: list[Finding], include_passed: bool) -> list[str]:
    """Formats one minion's findings. A report on several omits passed checks, so that the rest stand out."""
    return [finding.line() for finding in host_findings if include_passed or finding.level != OK] or [OK]
