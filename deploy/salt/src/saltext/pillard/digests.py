"""Computes a digest of each top-level value of a pillar.

The engine compares these digests to learn which keys have changed, so pillar values never have to be sent
over the event bus. The daemon's scheduler modifies the pillar's `schedule` in place, so that value is
normalized first, or the scheduler's own bookkeeping would look like a change.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from . import releases
from .protocol import ETAG_KEY

# Salt's scheduler writes these fields, and others that start with `_`, into each job in the daemon's pillar.
SCHEDULER_INTERNAL_FIELDS = ("name", "run", "func")
# The scheduler fills in these defaults. They are added to every job before it is hashed, so that the digest
# is the same before and after the scheduler has done so.
SCHEDULER_DEFAULTS = {
    "jid_include": True,
    "maxrunning": 1,
    "run_explicit": [],
    "splay": None,
    "skip_during_range": None,
}


def top_level_digests(pillar: Mapping[Any, Any]) -> dict[str, str]:
    values = {
        key: value for key, value in releases.unmasked(pillar).items() if key not in (ETAG_KEY, "_errors")
    }
    # The daemon adds an empty `schedule` to a pillar that has none, so an empty one counts as absent.
    if schedule := values.pop("schedule", None):
        values["schedule"] = _normalize_schedule(schedule)
    # `repr` distinguishes `1` from `True` and reflects the order of a mapping's keys, which `==` does not.
    return {str(key): hashlib.sha256(repr(value).encode()).hexdigest() for key, value in values.items()}


def changed_keys(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Returns the keys that were added, removed or changed."""
    return sorted(key for key in {*old, *new} if old.get(key) != new.get(key))


def _normalize_schedule(schedule: Any) -> Any:
    if not isinstance(schedule, Mapping):
        return schedule
    return sorted((str(name), repr(_normalize_job(job))) for name, job in schedule.items())


def _normalize_job(job: Any) -> Any:
    if not isinstance(job, Mapping):
        return job
    fields = SCHEDULER_DEFAULTS | dict(job)
    return {
        name: value
        for name, value in fields.items()
        if name not in SCHEDULER_INTERNAL_FIELDS and not str(name).startswith("_")
    }
