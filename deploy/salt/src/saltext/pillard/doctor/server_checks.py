"""The doctor's checks of this host's access to each configured pillard: route, certificate, clock and token.

They run on both masters and minions, with that host's own settings and credentials. Each URL is checked
separately and without failover, so that a working server does not hide a broken one.
"""

import base64
import contextlib
import json
import ssl
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import SplitResult

from .. import releases, tokens
from ..client import Client
from ..connection import Connection, HttpResponse, SaltVersionMismatchError, TlsError
from ..settings import Options, PillardError
from .findings import OK, PROBLEM, WARNING, Finding

SECONDS_PER_DAY = 86_400
EXPIRY_WARNING_DAYS = 30
CLOCK_WARNING_SECONDS = 60


def run(opts: Options) -> Iterator[Finding]:
    is_master = opts["__role"] == "master"
    try:
        client = Client.for_master(opts, opts["id"]) if is_master else Client(opts, opts["id"])
    except PillardError as error:
        yield Finding("settings", PROBLEM, str(error))
        return
    try:
        token = tokens.get_token(client.settings, opts)
    except PillardError as error:
        yield Finding("token", PROBLEM, str(error))
        return
    # Only a configured token can run out. One that the minion signs itself is renewed automatically.
    if token and (client.settings.token or client.settings.token_file):
        yield _check_token(token, is_master)
    for url in client.settings.urls:
        yield from _check_server(client, url, token, is_master)


def _check_server(client: Client, url: SplitResult, token: str | None, is_master: bool) -> Iterator[Finding]:
    server_url = url.geturl()
    try:
        with contextlib.closing(Connection(url, client.settings, token)) as connection:
            connection.open()
            certificate = connection.certificate()
            # A preview is subject to the same access checks as a read, but makes pillard store nothing.
            response = client.send_preview(connection, "{}")
            # If `url` has a wrong path, pillard may refuse the token before it reports an unknown route.
            # `/healthz` needs no token, so it tells a wrong path from a bad token.
            is_refused = response.status in (
                HTTPStatus.UNAUTHORIZED,
                HTTPStatus.FORBIDDEN,
                HTTPStatus.NOT_FOUND,
            )
            if is_refused and url.path.strip("/"):
                health = connection.send("GET", "/healthz", {})
                if health.status != HTTPStatus.OK:
                    raise PillardError(f"pillard is not at the path {url.path}; correct `url`")
    except PillardError as error:
        yield Finding(
            "certificate" if isinstance(error, TlsError) else "route", PROBLEM, f"{server_url}: {error}"
        )
        return
    if not (response.headers["Pillar-Revision"] or response.problem_details()):
        yield Finding("route", PROBLEM, f"{server_url}: {response.error()}")
        return
    yield Finding("route", OK, f"pillard answers at {server_url}")
    if certificate:
        expires_at = ssl.cert_time_to_seconds(certificate["notAfter"])
        yield _check_expiry("certificate", f"that of {server_url}", expires_at, "renew it")
    if response.headers["Date"]:
        yield _check_clock(server_url, parsedate_to_datetime(response.headers["Date"]).timestamp())
    yield from _check_access(server_url, response, is_master)


def _check_access(server_url: str, response: HttpResponse, is_master: bool) -> Iterator[Finding]:
    if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        yield Finding("token", PROBLEM, f"{server_url} refuses it: {response.error()}")
    elif response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        yield Finding("pillard", PROBLEM, f"{server_url}: {response.error()}")
    else:
        # Other errors still show that the token was accepted. The preview was sent without grains, so it is
        # no problem if the pillar does not compile.
        yield Finding("token", OK, f"{server_url} accepts this host's credentials")
        if isinstance(error := response.error(), SaltVersionMismatchError):
            yield Finding("release", PROBLEM, f"{server_url}: {error}")
        elif is_master:
            yield Finding("release", OK, f"{server_url} is set to Salt {releases.MAJOR} too")


def _check_token(token: str, is_master: bool) -> Finding:
    """Checks the role and expiry that a configured token claims. Only pillard can verify its signature."""
    remedy = f"get a new one from `pillard token --{'master' if is_master else 'minion'}`"
    try:
        claims: dict[str, Any] = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        expires_at = float(claims["exp"])
    except (IndexError, KeyError, TypeError, ValueError):
        return Finding("token", PROBLEM, f"it is not one of pillard's; {remedy}")
    if is_master and claims.get("role", "minion") == "minion":
        return Finding("token", PROBLEM, f"it is a minion's; {remedy}")
    return _check_expiry("token", "it", expires_at, remedy)


def _check_expiry(check: str, subject: str, expires_at: float, remedy: str) -> Finding:
    date = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(expires_at))
    days_left = (expires_at - time.time()) / SECONDS_PER_DAY
    if days_left <= 0:
        return Finding(check, PROBLEM, f"{subject} expired on {date}; {remedy}")
    text = f"{subject} expires on {date}, in {int(days_left)} days"
    if days_left < EXPIRY_WARNING_DAYS:
        return Finding(check, WARNING, f"{text}; {remedy}")
    return Finding(check, OK, text)


def _check_clock(server_url: str, server_time: float) -> Finding:
    seconds_ahead = time.time() - server_time
    if abs(seconds_ahead) <= CLOCK_WARNING_SECONDS:
        return Finding("clock", OK, f"this host and {server_url} agree to within {CLOCK_WARNING_SECONDS} s")
    # A token that a minion signs may be valid for as little as one period, so with a clock that is this far
    # off it can be expired on arrival.
    level = PROBLEM if abs(seconds_ahead) >= tokens.PERIOD_SECONDS else WARNING
    offset = f"{abs(seconds_ahead):.0f} s {'ahead of' if seconds_ahead > 0 else 'behind'}"
    return Finding("clock", level, f"it is {offset} that of {server_url}; set both by NTP")
