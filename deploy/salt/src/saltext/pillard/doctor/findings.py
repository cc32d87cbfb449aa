"""The result of one of the doctor's checks, and the simple checks that masters and minions share."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from .. import releases
from ..settings import PillardError

OK = "ok"
WARNING = "WARNING"
PROBLEM = "PROBLEM"


@dataclass(frozen=True)
class Finding:
    check: str
    level: str
    # For a warning or a problem, the text ends with what the operator should do.
    text: str

    def line(self) -> str:
        return f"{self.level}: {self.check}: {self.text}"


def check_succeeds(check: str, action: Callable[[], object], success_text: str) -> Finding:
    """Runs `action`, and reports a problem if it raises a `PillardError`."""
    try:
        action()
    except PillardError as error:
        return Finding(check, PROBLEM, str(error))
    return Finding(check, OK, success_text)


def check_release() -> Finding:
    if releases.MAJOR in releases.SUPPORTED:
        return Finding("release", OK, f"Salt {releases.VERSION}")
    supported = ", ".join(map(str, releases.SUPPORTED))
    return Finding(
        "release", PROBLEM, f"Salt {releases.VERSION} is not supported; install one of {supported}"
    )


def check_plugin_loads(check: str, loader: Container[str], function: str) -> Finding:
    if function in loader:
        return Finding(check, OK, "it loads")
    return Finding(
        check,
        PROBLEM,
        "it does not load; install saltext.pillard again, and look for the cause in Salt's log",
    )
