"""The minion's daemon, as the engine sees it over the local event bus."""

import re
import time
from dataclasses import dataclass
from typing import Any

import salt.utils.event
from salt.defaults.events import MINION_PILLAR_REFRESH_COMPLETE as REFRESHED

from . import grains
from .freshness import tag_of
from .protocol import REFRESH_EVENT
from .settings import Options

DESCRIBED = "pillard/described"

# After either, the daemon may have other grains or another pillar.
RELOADED = f"{re.escape(REFRESHED)}|module_refresh"

# Salt hides a job of such a name, and runs it whatever `whitelist_modules` says.
JOB = "__pillard"

ANSWER_SECONDS = 10
REFRESH_SECONDS = 60


@dataclass(frozen=True)
class Copy:
    etag: str | None
    report: str | None


def describe(opts: Options) -> None:
    with salt.utils.event.get_event("minion", opts=opts, listen=False) as bus:
        bus.fire_event({"etag": tag_of(opts["pillar"]), "report": grains.report(opts["grains"])}, DESCRIBED)


class Daemon:
    def __init__(self, opts: Options) -> None:
        self._has_mine = opts["mine_enabled"]
        self._bus = salt.utils.event.get_event("minion", opts=opts, listen=True)
        self._bus.subscribe(RELOADED, match_type="regex")

    def await_start(self) -> None:
        """It changes its schedule once it has a pillar. Until then it drops events, with a warning."""
        self._hear("/salt/minion/minion_schedule_")

    def copy(self) -> Copy | None:
        """An engine keeps the grains that it started with and has no pillar, so a job of the daemon has to look.

        That job does not run in a blackout.
        """
        while self.reloads_within(0.01):
            pass
        self._schedule("add", schedule={JOB: {"function": "pillard.describe_copy", "return_job": False}})
        said = None
        # Each step waits for the last, so that none depends on the order in which the daemon takes events.
        if self._hears_job_added():
            self._schedule("run_job", name=JOB)
            said = self._hear(DESCRIBED)
        self._schedule("delete", name=JOB)
        self._hear("/salt/minion/minion_schedule_delete_complete")
        return Copy(said["etag"], said["report"]) if said else None

    def refresh(self) -> None:
        """Salt says that it is complete even if it failed."""
        self._bus.fire_event(dict(REFRESH_EVENT), "pillar_refresh")
        self._hear(REFRESHED, REFRESH_SECONDS)

    def reloads_within(self, seconds: float) -> bool:
        end = time.monotonic() + seconds
        # To Salt, a wait of 0 is for ever.
        if self._bus.get_event(
            wait=max(seconds, 0.01), tag=RELOADED, match_type="regex", auto_reconnect=True
        ):
            return True
        # It returns at once while the bus is down.
        time.sleep(max(end - time.monotonic(), 0))
        return False

    def update_mine(self) -> None:
        if self._has_mine:
            self._schedule("run_job", name="__mine_interval")

    def _hears_job_added(self) -> bool:
        """The daemon fires the same event for other jobs, such as those that it adds as it starts."""
        while added := self._hear("/salt/minion/minion_schedule_add_complete"):
            if JOB in added["schedule"]:
                return True
        return False

    def _hear(self, tag: str, seconds: float = ANSWER_SECONDS) -> Any:
        return self._bus.get_event(wait=seconds, tag=tag, auto_reconnect=True)

    def _schedule(self, action: str, **details: object) -> None:
        self._bus.fire_event({"func": action, "persist": False, **details}, "manage_schedule")
