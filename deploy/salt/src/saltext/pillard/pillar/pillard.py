"""Takes each minion's pillar from pillard: `ext_pillar: [{pillard: {}}]`."""

import logging
from collections.abc import Mapping
from typing import Any, NoReturn

from saltext.pillard import grains, shadow
from saltext.pillard.client import Answer, Client
from saltext.pillard.dunders import __grains__, __opts__
from saltext.pillard.freshness import ON_ERROR_OPTION, TAG_KEY
from saltext.pillard.last_copies import LastCopy
from saltext.pillard.settings import Options, PillardError, refuse_pillar_cache

log = logging.getLogger(__name__)


class _Refusal(dict[Any, Any]):
    """Fails the whole compile when Salt looks at it. An exception from `ext_pillar` would only be noted."""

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
    """Salt passes `nothing` for an entry that is written `- pillard:`."""
    opts, own_grains = __opts__.value(), __grains__.value()
    # Even a mistake in the other settings must not touch Salt's pillar.
    if isinstance(own := opts.get("pillard_client"), Mapping) and own.get("shadow"):
        shadow.compare(opts, minion_id, own_grains, pillar)
        return {}
    is_salt_ssh = "__master_opts__" in opts
    try:
        refuse_pillar_cache(opts)
        if nothing or kwargs:
            raise PillardError(
                "the entry `pillard` of `ext_pillar` takes nothing; move it to `pillard_client`"
            )
        answer = Client(opts, minion_id).read(grains.report(own_grains))
    except PillardError as error:
        log.error("The pillar of %r is refused: %s", minion_id, error)
        # salt-ssh has no executor, and would go on with `_errors`.
        choice = "refuse" if is_salt_ssh else (extra_minion_data or {}).get(ON_ERROR_OPTION)
        last = None if choice == "refuse" else LastCopy(opts, minion_id).get()
        if choice is None:
            return (_tagged(last) if last else {}) | {"_errors": [str(error)]}
        if last is None:
            return _Refusal(error)
        log.warning("%r gets its last pillar, as its `on_error: stale` allows", minion_id)
        return _tagged(last)
    if not is_salt_ssh:
        LastCopy(opts, minion_id).keep(answer)
    return _tagged(answer)


def _tagged(answer: Answer) -> dict[Any, Any]:
    return answer.pillar() | {TAG_KEY: answer.etag}
