"""Reads the master's configuration as the site wrote it, leaving out the cut-over file.

After the cut-over, the master's options no longer contain the site's pillar settings, and `pillard.compare`
needs those to compile with Salt. Salt's `master_config` cannot skip one included file, so `load` repeats its
steps. `cut_over.py` uses the other functions to inspect what the main file includes.
"""

import glob
import os
from pathlib import Path
from typing import Any

import salt.config
import salt.utils.data
from salt.exceptions import SaltConfigurationError

from .settings import CUT_OVER_OPTION, Options, PillardError

# The value of `include` or `default_include`.
Include = str | list[str] | None


def load(main_file: str) -> dict[str, Any]:
    """Returns the master options as Salt would load them if there were no cut-over file."""
    raw_options = read_main_file(main_file)
    drop_ins = raw_options.get("default_include", salt.config.DEFAULT_MASTER_OPTS["default_include"])
    for patterns in (drop_ins, raw_options.get("include")):
        files = [glob.escape(file) for file in included_files(patterns, main_file)]
        raw_options.update(salt.config.include_config(files, main_file, verbose=False))
    opts: dict[str, Any] = salt.config.apply_master_config(raw_options)
    opts["nodegroups"] = _nodegroups_as_mapping(opts.get("nodegroups"))
    salt.config.apply_sdb(opts)
    return opts


def read_main_file(file: str) -> dict[str, Any]:
    default = salt.config.DEFAULT_MASTER_OPTS["conf_file"]
    return _read_config_file(file, salt.config.load_config, file, "SALT_MASTER_CONFIG", default)


def include_patterns(patterns: Include, main_file: str) -> list[Path]:
    pattern_list = [patterns] if isinstance(patterns, str) else patterns or []
    return [Path(main_file).parent / os.path.expanduser(pattern) for pattern in pattern_list]


def included_files(patterns: Include, main_file: str) -> dict[str, Options]:
    """Returns the options in each file that the patterns match, by path, except for the cut-over file."""
    files = [
        file for pattern in include_patterns(patterns, main_file) for file in sorted(glob.glob(str(pattern)))
    ]
    options_by_file = {
        file: _read_config_file(file, salt.config.include_config, glob.escape(file), main_file, False)
        for file in files
    }
    return {file: options for file, options in options_by_file.items() if CUT_OVER_OPTION not in options}


def _read_config_file(file: str, reader: Any, *args: object) -> dict[str, Any]:
    # Access is checked first, because Salt would either skip an unreadable file or exit the process.
    if not os.access(file, os.R_OK):
        raise PillardError(
            f"{file} cannot be read; `salt-run` runs as the master's `user`, so let that user's group read it"
        )
    try:
        options: dict[str, Any] = reader(*args)
    except SaltConfigurationError:
        raise PillardError(f"{file} is not valid; Salt has logged the line") from None
    return options


def _nodegroups_as_mapping(nodegroups: Any) -> Any:
    return salt.utils.data.repack_dictlist(nodegroups) if isinstance(nodegroups, list) else nodegroups or {}
