"""Lets the engine query and control the minion daemon, over the minion's local event bus.

An engine is a separate process. It keeps the grains that it was started with and has no pillar, so it cannot
see what the daemon holds now. A job can, because each job is a new fork of the daemon. The engine therefore
has the daemon's scheduler run the hidden job `pillard.describe_copies`, which calls `publish_state` to send
the daemon's state back as an event. That event contains ETags, digests and grains, but no pillar values.

`MinionDaemon` is the engine's side of this exchange. It also fires the events that make the daemon refresh
its pillar, reload its modules or forward an event to the masters.
"""

import dataclasses
import re
import time
import uuid
from typing import Any

import salt.utils.event
from salt.defaults.events import MINION_PILLAR_REFRESH_COMPLETE as PILLAR_REFRESHED_TAG

from . import digests, grains, masters
from .freshness import etag_of, is_compiled_by_salt
from .protocol import ETAG_KEY, REFRESH_EVENT_DATA
from .settings import Options

STATE_TAG_PREFIX = "pillard/described"

# These events mean that the daemon is switching to another master. A pillar refresh that it had sent to the
# old one will never be answered.
FAILOVER_TAG_PATTERN = "__master_disconnected|__master_failback"

# After any of these events, the daemon may have different grains, a different pillar or a different master.
RELOAD_TAG_PATTERN = f"{re.escape(PILLAR_REFRESHED_TAG)}|module_refresh|{FAILOVER_TAG_PATTERN}"

# The daemon fires an event with this prefix after each change to its schedule.
SCHEDULE_TAG_PREFIX = "/salt/minion/minion_schedule_"

# Salt hides a scheduled job whose name starts with two underscores. Salt 3008 also runs such a job regardless
# of `whitelist_modules`.
JOB_NAME = "__pillard"

EVENT_TIMEOUT_SECONDS = 10
REFRESH_TIMEOUT_SECONDS = 60


@dataclasses.dataclass(frozen=True)
class PillarCopy:
    """A summary of the pillar that the daemon holds for one master."""

    master: str
    master_uri: str
    # `None` if the pillar has errors or did not come from pillard.
    etag: str | None
    is_compiled_by_salt: bool = False
    # A digest of each top-level value. `None` if the pillar has errors, except when those came with the
    # master's last good copy, whose values are real.
    digests: dict[str, str] | None = None

    @classmethod
    def from_options(cls, opts: Options) -> "PillarCopy":
        pillar = opts.get("pillar") or {}
        has_real_values = ETAG_KEY in pillar or is_compiled_by_salt(pillar)
        return cls(
            master=str(opts["master"]),
            master_uri=opts.get("master_uri", ""),
            etag=etag_of(pillar),
            is_compiled_by_salt=is_compiled_by_salt(pillar),
            digests=digests.top_level_digests(pillar) if has_real_values else None,
        )


@dataclasses.dataclass(frozen=True)
class DaemonState:
    """The daemon's pillar copy for each master, and its grains as JSON (`None` if they are incomplete)."""

    copies: list[PillarCopy]
    grains_report: str | None


def publish_state(opts: Options, request_id: str) -> None:
    """Sends the reply to `MinionDaemon.query_state`. It runs in a job, whose `opts` are the daemon's."""
    copies = [
        dataclasses.asdict(PillarCopy.from_options(master_opts))
        for master_opts in masters.options_of_each_master(opts)
    ]
    state = {"copies": copies, "report": grains.build_report(opts["grains"])}
    with salt.utils.event.get_event("minion", opts=opts, listen=False) as bus:
        bus.fire_event(state, f"{STATE_TAG_PREFIX}/{request_id}")


class MinionDaemon:
    def __init__(self, opts: Options) -> None:
        self._bus = salt.utils.event.get_event("minion", opts=opts, listen=True)
        # Salt discards events that arrive during a wait for another tag, unless they are subscribed to.
        self._bus.subscribe(RELOAD_TAG_PATTERN, match_type="regex")

    def wait_until_started(self) -> None:
        """Waits until the daemon has its first pillar, for `EVENT_TIMEOUT_SECONDS` at most.

        Until then, the daemon drops events with a warning. It changes its schedule as soon as a master has
        sent it a pillar, so the first schedule event shows that it is ready.
        """
        self._wait_for_event(SCHEDULE_TAG_PREFIX)

    def query_state(self) -> DaemonState | None:
        """Asks the daemon for its pillar copies and grains. Returns `None` if it does not reply.

        It does not reply under `minion_blackout`, for example, because that blocks the job.
        """
        # Pending reload events are discarded, since the reply will already reflect those reloads.
        while self.wait_for_reload(0.01):
            pass
        request_id = uuid.uuid4().hex
        reply_tag = f"{STATE_TAG_PREFIX}/{request_id}"
        self._bus.subscribe(reply_tag)
        is_started = self.run_job("pillard.describe_copies", request_id)
        event = self._wait_for_event(reply_tag) if is_started else None
        self._bus.unsubscribe(reply_tag)
        if not event:
            return None
        return DaemonState([PillarCopy(**copy) for copy in event["copies"]], event["report"])

    def run_job(self, function: str, *args: str) -> bool:
        """Has the daemon start `function` once for each active master. Returns whether it accepted the job.

        The job is added to the daemon's schedule, run once, and deleted again.
        """
        # With `jid_include` off, the scheduler starts this job even if an earlier one is still running.
        job = {"function": function, "args": args, "return_job": False, "jid_include": False}
        self._manage_schedule("add", schedule={JOB_NAME: job})
        # The addition and the deletion are both awaited, so that nothing depends on the order in which the
        # daemon handles events.
        is_added = self._wait_for_job_added(function, args)
        if is_added:
            self._manage_schedule("run_job", name=JOB_NAME)
        self._manage_schedule("delete", name=JOB_NAME)
        self._wait_for_event(f"{SCHEDULE_TAG_PREFIX}delete_complete")
        return is_added

    def refresh_pillar(self) -> None:
        """Makes the daemon refresh its pillar, and waits until the first master has answered.

        The wait also ends on a failover or after `REFRESH_TIMEOUT_SECONDS`. Salt reports a refresh as
        complete even if it failed, so only `query_state` can tell the outcome.
        """
        self._bus.fire_event(dict(REFRESH_EVENT_DATA), "pillar_refresh")
        end_tag_pattern = f"{re.escape(PILLAR_REFRESHED_TAG)}|{FAILOVER_TAG_PATTERN}"
        self._bus.get_event(
            wait=REFRESH_TIMEOUT_SECONDS, tag=end_tag_pattern, match_type="regex", auto_reconnect=True
        )

    def refresh_modules(self) -> None:
        self._bus.fire_event({}, "module_refresh")

    def wait_for_reload(self, seconds: float) -> bool:
        """Waits up to `seconds` for an event in `RELOAD_TAG_PATTERN`, and returns whether one came."""
        deadline = time.monotonic() + seconds
        # Salt takes `wait=0` to mean that there is no timeout.
        if self._bus.get_event(
            wait=max(seconds, 0.01), tag=RELOAD_TAG_PATTERN, match_type="regex", auto_reconnect=True
        ):
            return True
        # `get_event` returns immediately while the event bus is down. Sleeping for the remaining time keeps
        # the caller from spinning.
        time.sleep(max(deadline - time.monotonic(), 0))
        return False

    def send_to_masters(self, tag: str, data: dict[str, Any]) -> None:
        """Has the daemon forward an event in the background, so a master that is down delays nothing here."""
        self._bus.fire_event({"tag": tag, "data": data, "events": None, "pretag": None}, "fire_master")

    def _wait_for_job_added(self, function: str, args: tuple[str, ...]) -> bool:
        """Waits until the daemon confirms that it has added this very job, and returns whether it did.

        The daemon fires the same event for other jobs, such as those that it adds when it starts.
        """
        while event := self._wait_for_event(f"{SCHEDULE_TAG_PREFIX}add_complete"):
            job = event["schedule"].get(JOB_NAME)
            if job and (job["function"], tuple(job["args"])) == (function, args):
                return True
        return False

    def _wait_for_event(self, tag: str) -> Any:
        return self._bus.get_event(wait=EVENT_TIMEOUT_SECONDS, tag=tag, auto_reconnect=True)

    def _manage_schedule(self, action: str, **details: object) -> None:
        self._bus.fire_event({"func": action, "persist": False, **details}, "manage_schedule")
