"""Pillar trees in git, and secrets encrypted with gpg."""

import json
import tempfile
from pathlib import Path

from programs import run, write

TOP = "base: {'*': [main]}\n"


def commit(repository, files):
    """To the branch `main`. Gives the commit."""
    git = ["git", "-C", write(repository, files), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", "--all")
    run(*git, "commit", "--message=next")
    return run(*git, "rev-parse", "HEAD")


def encrypted_sls(plaintext):
    """A file whose key `secret` decrypts to that, and the armoured secret key."""
    with tempfile.TemporaryDirectory() as home:
        gpg = ["gpg", "--homedir", Path(home), "--batch", "--passphrase=", "--armor"]
        run(*gpg, "--quick-generate-key", "test", "future-default")
        message = run(*gpg, "--recipient=test", "--encrypt", input=plaintext)
        return f"#!yaml|gpg\nsecret: {json.dumps(message)}\n", run(*gpg, "--export-secret-keys")
