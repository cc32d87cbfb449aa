"""What the tests of the page share."""

import os
import subprocess
from pathlib import Path

PROJECT = Path(__file__).parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target"))
BINARY, SECRET = TARGET / "debug/pillard", {"PILLARD_TOKEN_SECRET": "0123456789abcdef" * 2}
HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;#%+"


def token(*role):
    command = [BINARY, "token", *role]
    return subprocess.run(command, env=SECRET, capture_output=True, text=True, check=True).stdout.strip()
