"""The external pillar, which takes each minion's pillar from pillard: `ext_pillar: [{pillard: {}}]`.

It returns pillard's pillar with the ETag added under the key `_pillard`, which lets the minion check later
whether its copy is current. In shadow mode it only compares pillard's pillar with Salt's and logs the
differences.

If pillard cannot answer, the result depends on who is asking:

- A job that passed through the executor sends its `on_error` setting. With `refuse`, the request fails. With
  `stale`, the job gets the master's last copy of the pillar, and the request fails if there is none.
- For salt-ssh, the request fails.
- Any other request gets `_errors`. A minion that asks for its own pillar also gets the last copy, if there is
  one, so that it keeps its schedules.
"""

import logging
from collections.abc import Mapping
from typing import Any, NoReturn

from saltext.pillard import shadow
from saltext.pillard.client import PillarResponse
from saltext.pillard.dunders import __grains__, __opts__
from saltext.pillard.last_copies import LastCopy
from saltext.pillard.pillar_request import PillarRequest
from saltext.pillard.protocol import ETAG_KEY, FETCH_ID_KEY, ON_ERROR_OPTION, SHADOW_KEY
from saltext.pillard.settings import Options, PillardError, is_shadow_mode, require_pillar_cache_off

log = logging.getLogger(__name__)


class _FailingPillar(dict[Any, Any]):
    """A result that makes the whole pillar compilation fail.

    Salt catches an exception from `ext_pillar`, and only adds it to `_errors`. But it then tests the result
    with `if ext:` outside of that `try`, so an exception from `__bool__` gets through.
    """

    def __init__(self, error: PillardError) -> None:
        self._error = error

    def __bool__(self) -> NoReturn:
        raise self._error


def ext_pillar(
    minion_id: str,
    pillar: Mapping[Any, Any],
    nothing: None = None,
    extra_minion_data: Options | None = None,
    **kwargs: Any,
) -> dict[Any, Any]:
    """Returns the minion's pillar from pillard.

    The `ext_pillar` entry takes no arguments. For an entry that is written `- pillard:`, Salt passes `None`
    as a positional argument, which the parameter `nothing` receives.
    """
    opts = __opts__.value()
    request = PillarRequest(opts, minion_id, __grains__.value(), extra_minion_data)
    fetch_id = request.extra_minion_data.get(FETCH_ID_KEY)
    if is_shadow_mode(opts):
        shadow.compare(opts, request, pillar)
        return {FETCH_ID_KEY: fetch_id, SHADOW_KEY: True} if fetch_id else {}
    try:
        require_pillar_cache_off(opts)
        if nothing or kwargs:
            raise PillardError(
                "the entry `pillard` of `ext_pillar` takes nothing; move it to `pillard_client`"
            )
        response = request.read()
    except PillardError as error:
        log.error("The pillar of %r is refused: %s", minion_id, error)
        return _result_for_error(opts, request, error)
    if last_copy := _last_copy(opts, request):
        last_copy.save(response)
    if fetch_id:
        return _pillar_with_etag(response) | {FETCH_ID_KEY: fetch_id}
    return _pillar_with_etag(response)


def _result_for_error(opts: Options, request: PillarRequest, error: PillardError) -> dict[Any, Any]:
    on_error = request.extra_minion_data.get(ON_ERROR_OPTION)
    # salt-ssh has no executor to stop the job, and would run it despite `_errors`.
    if request.is_salt_ssh or on_error == "refuse":
        return _FailingPillar(error)
    last_copy = _last_copy(opts, request)
    last_response = last_copy.get() if last_copy else None
    if on_error is None:
        pillar = _pillar_with_etag(last_response) if last_response else {}
        return pillar | {"_errors": [str(error)]}
    if last_response is None:
        return _FailingPillar(error)
    log.warning("%r gets its last pillar, as its `on_error: stale` allows", request.minion)
    return _pillar_with_etag(last_response)


def _last_copy(opts: Options, request: PillarRequest) -> LastCopy | None:
    """Returns the minion's last copy, or `None` if this request must neither read nor write it.

    Only the minion's own requests to its master may, and only those have a `key`.
    """
    # An operator who turns `minion_data_cache` off does not want pillars stored on the master's disk.
    if request.key is None or not opts.get("minion_data_cache"):
        return None
    return LastCopy(opts, request.minion, request.key)


def _pillar_with_etag(response: PillarResponse) -> dict[Any, Any]:
    return response.pillar() | {ETAG_KEY: response.etag}
