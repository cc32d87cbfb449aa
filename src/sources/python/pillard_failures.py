"""Notices the failures that Salt's own code would hide, so that the worker can refuse the pillar instead.

Salt gives a runner's traceback as the runner's result, and its Vault modules take an outage for a missing secret.
A module may catch any exception, so each failure is also kept, and fails the request afterwards.
"""

import contextlib
import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from pillard_guards import Refusal

# This is short enough for a 503 to reach a minion before it stops waiting.
VAULT_TIMEOUT_SECONDS = 5

# The modules with Vault's `read_kv`: that of the extension, and that of Salt 3007.
VAULT_UTILS = ("saltext.vault.utils.vault", "salt.utils.vault")

# What Vault has answered about a secret, and not about itself.
VAULT_ANSWERS = ("VaultNotFoundError", "VaultPermissionDeniedError", "VaultInvocationError")


class VaultUnavailable(Refusal):
    """Vault cannot be used, which pillard answers with a 503."""


class RunnerFailed(Exception):
    """Its text is the runner's own, and so may hold a secret."""


class HiddenFailures:
    def __init__(self) -> None:
        import salt.client.mixins

        self.first: Exception | None = None
        self.vault_url = ""
        client = salt.client.mixins.SyncClientMixin
        client.low = self._checked_runner(client.low)

    def watch_vault(self, options: dict[str, Any]) -> None:
        """Starts to watch the requests to the Vault that `options` name, if any."""
        settings = options.get("vault")
        if not isinstance(settings, dict):
            return
        server = settings.get("server")
        url = settings.get("url") or (server.get("url") if isinstance(server, Mapping) else None)
        if not isinstance(url, str):
            return
        if not self.vault_url:
            self._wrap_vault()
        self.vault_url = url
        # With its retries, Salt's client would outlast the call's time limit, and pillard could not say why.
        settings["client"] = {**(settings.get("client") or {}), "max_retries": 0}

    def _wrap_vault(self) -> None:
        import requests

        requests.Session.send = self._checked_request(requests.Session.send)  # type: ignore[method-assign]
        for name in VAULT_UTILS:
            with contextlib.suppress(ImportError, AttributeError):
                module = importlib.import_module(name)
                for function in ("read_kv", "list_kv"):
                    setattr(module, function, self._checked_read(getattr(module, function)))

    def _fail(self, failure: Exception) -> Exception:
        self.first = self.first or failure
        return self.first

    def _vault_failure(self, problem: str) -> Exception:
        url = urlsplit(self.vault_url)
        return self._fail(
            VaultUnavailable(f"Vault at {url.scheme}://{url.netloc.rpartition('@')[2]} {problem}")
        )

    def _checked_request(self, send: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(send)
        def checked(session: Any, request: Any, **named: Any) -> Any:
            if not request.url.startswith(self.vault_url):
                return send(session, request, **named)
            if isinstance(self.first, VaultUnavailable):
                raise self.first
            try:
                response = send(session, request, **{**named, "timeout": VAULT_TIMEOUT_SECONDS})
            except OSError as error:
                problem = f"cannot be reached ({type(error).__name__}); check it and `vault:server`"
                raise self._vault_failure(problem) from None
            # `sys/health` tells the state of a sound Vault by such codes.
            if (
                response.status_code >= 500 or response.status_code == 429
            ) and "/sys/health" not in request.url:
                raise self._vault_failure(f"answered {response.status_code}; unseal it, or see its log")
            return response

        return checked

    def _checked_read(self, read: Callable[..., Any]) -> Callable[..., Any]:
        """Covers what fails before a secret is asked for, such as the master's login."""

        @functools.wraps(read)
        def checked(*positional: Any, **named: Any) -> Any:
            try:
                return read(*positional, **named)
            except Exception as error:
                if type(error).__name__ in VAULT_ANSWERS or "No policies matched" in str(error):
                    raise
                raise self._vault_failure(
                    f"gives no token for this minion ({type(error).__name__}); check that it is unsealed, the "
                    "master's login, and that Python can read the master's key"
                ) from None

        return checked

    def _checked_runner(self, run: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(run)
        def checked(
            client: Any, name: str, low: Any, print_event: bool = True, full_return: bool = False
        ) -> Any:
            job = run(client, name, low, print_event=print_event, full_return=True)
            result = job["return"]
            if isinstance(result, str) and result.startswith("\nPassed invalid arguments"):
                raise self._fail(RunnerFailed(f"{name}: {result.strip().splitlines()[0]}"))
            # Salt sets this only if the runner has raised an exception.
            if job.get("retcode") and isinstance(result, str):
                raise self._fail(RunnerFailed(f"{name}: {(result.strip().splitlines() or [''])[-1]}"))
            return job if full_return else result

        return checked
