"""Looks one sdb address up with Salt. Standard input has the request, and standard output gets the reply."""

import functools
import json
import logging
import os
import sys
from typing import Any

from pillard_guards import Refusal, enter, master_options, sdb_get


def look_up(request: dict[str, Any]) -> Any:
    try:
        import salt.config
        import salt.utils.sdb
    except ImportError as error:
        raise Refusal(f"{error}; point `python` at a Python that has Salt") from None

    salt.utils.sdb.sdb_get = functools.partial(sdb_get, salt.utils.sdb.sdb_get)
    written = request["options"]
    enter(request["folder"], request["scratch"], written)
    options = master_options({**written, "extension_modules": request["extension_modules"]})
    profile = request["address"].split("/")[2]
    salt.config.apply_sdb(options, options[profile])
    return salt.utils.sdb.sdb_get(request["address"], options)


def main() -> None:
    request = json.load(sys.stdin)
    # A driver may print, which must not end up in the reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.path[:] = filter(None, sys.path)
    logging.disable(logging.CRITICAL)
    try:
        reply = json.dumps({"value": look_up(request)}, default=bytes.decode)
    except Refusal as refusal:
        reply = json.dumps({"refusal": str(refusal)})
    except Exception as error:  # noqa: BLE001  (its text could hold a secret)
        hint = "check the profile's settings, and run `salt-run sdb.get ADDRESS` for the driver's own message"
        reply = json.dumps({"refusal": f"its driver raised {type(error).__name__}; {hint}"})
    with replies:
        replies.write(reply)


if __name__ == "__main__":
    main()
