"""Shadow mode, in which the master compares Salt's pillar with pillard's and logs the differences.

pillard's external pillar is the last in `ext_pillar`, so Salt passes it the pillar as compiled so far. That
is compared with pillard's as a minion would receive it, including types and the order of keys. Pillars
contain secrets, so a difference is described by its key path and its kind, and never by a value.

`salt-run pillard.compare` uses the same comparison, through `differences`.
"""

import itertools
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from . import grains
from .pillar_request import PillarRequest
from .releases import current_minion_request
from .settings import Options, PillardError

log = logging.getLogger(__name__)

MAX_LOGGED_DIFFERENCES = 100

# The mapping keys and list indexes that lead from the top of a pillar to a value.
KeyPath = tuple[Any, ...]


def compare(opts: Options, request: PillarRequest, salt_pillar: Mapping[Any, Any]) -> None:
    """Logs how pillard's pillar differs from Salt's. Errors are logged too, and never raised."""
    minion = request.minion
    try:
        require_pillard_runs_last(opts)
        if request.is_from_minion and not grains.are_complete(request.grains):
            raise PillardError("Salt compiled it without the minion's grains")
        all_differences = differences(salt_pillar, request.read().pillar())
        real_differences = (
            (path, description)
            for path, description in all_differences
            if not _is_expected_difference(opts, salt_pillar, path)
        )
        to_log = list(itertools.islice(real_differences, MAX_LOGGED_DIFFERENCES))
    except PillardError as error:
        log.warning("pillard shadow: %r is not compared: %s", minion, error)
    except Exception as error:  # noqa: BLE001
        # Only the error's type is logged, because its message could contain a pillar value.
        log.error("pillard shadow: %r is not compared, because of a bug: %s", minion, type(error).__name__)
    else:
        for path, description in to_log:
            log.warning("pillard shadow: %r differs at %r: %s", minion, format_key_path(path), description)
        if not to_log:
            log.info("pillard shadow: %r is equal", minion)


def require_pillard_runs_last(opts: Options) -> None:
    """Raises an error unless pillard's entry runs last, since it sees only what was compiled before it."""
    if opts.get("ext_pillar_first"):
        raise PillardError(
            "`ext_pillar_first` hides the SLS files from shadow mode; use `salt-run pillard.compare`"
        )
    if "pillard" not in opts["ext_pillar"][-1]:
        raise PillardError("Salt's pillar is not whole at this point; put `pillard` last in `ext_pillar`")


def format_key_path(path: KeyPath) -> str:
    return ":".join(map(str, path))


def differences(salt_value: Any, pillard_value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Yields the path and a description of each difference between the two values."""
    salt_value = _as_minion_receives(salt_value)
    if isinstance(salt_value, Mapping) and isinstance(pillard_value, Mapping):
        salt_value = {_as_minion_receives(key): value for key, value in salt_value.items()}
        for key, value in salt_value.items():
            if key in pillard_value:
                yield from differences(value, pillard_value[key], (*path, key))
            else:
                yield (*path, key), "only Salt has it"
        for key in pillard_value:
            if key not in salt_value:
                yield (*path, key), "only pillard has it"
        salt_order = [key for key in salt_value if key in pillard_value]
        pillard_order = [key for key in pillard_value if key in salt_value]
        if salt_order != pillard_order:
            yield path, "the keys are in a different order"
    elif isinstance(salt_value, list) and isinstance(pillard_value, list):
        if len(salt_value) != len(pillard_value):
            yield path, "the lists differ in length"
        else:
            for index, (salt_item, pillard_item) in enumerate(zip(salt_value, pillard_value, strict=True)):
                yield from differences(salt_item, pillard_item, (*path, index))
    elif not isinstance(salt_value, type(pillard_value)) or isinstance(salt_value, bool) != isinstance(
        pillard_value, bool
    ):
        yield path, "the types differ"
    # `repr` is compared too, because NaN is not equal to itself.
    elif salt_value != pillard_value and repr(salt_value) != repr(pillard_value):
        yield path, "the values differ"


def _as_minion_receives(value: Any) -> Any:
    """Converts a value as Salt's MessagePack transport does on the way to the minion. It does not recurse."""
    if isinstance(value, tuple | set):
        return list(value)
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return str(value)
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value


def _is_expected_difference(opts: Options, salt_pillar: Any, path: KeyPath) -> bool:
    """Whether the difference at `path` is only due to the point at which shadow mode sees Salt's pillar.

    Salt has already merged in the job's `pillar=`, which pillard does not get. It has not yet added the key
    `master` for `pillar_opts` or applied `decrypt_pillar`, which pillard has.
    """
    pillar_override = current_minion_request().get("pillar_override") or {}
    # An empty path means that the top-level keys are in another order, which `pillar=` can cause.
    if not path and pillar_override:
        return True
    if path and path[0] in pillar_override:
        return True
    if opts.get("pillar_opts") and path[:1] == ("master",):
        return True
    return bool(opts.get("decrypt_pillar")) and _is_encrypted_at(salt_pillar, path)


def _is_encrypted_at(value: Any, path: KeyPath) -> bool:
    """The path is of the pillar as a minion receives it, so it may not lead anywhere in Salt's own objects."""
    for step in path:
        if isinstance(value, Mapping):
            value = value.get(step)
        elif isinstance(value, (list, tuple)) and step in range(len(value)):
            value = value[step]
        else:
            return False
    return isinstance(value, str) and "-----BEGIN PGP MESSAGE-----" in value
