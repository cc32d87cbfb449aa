"""The token that a request carries: a configured one, or one signed with the minion's own Salt key."""

import base64
import json
import time
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from .settings import Options, PillardError, Settings

# The tokens of one period are equal, so that the server checks one signature for many jobs.
PERIOD_SECONDS = 600


def token(settings: Settings, opts: Options) -> str | None:
    """Read anew each time, so that a file can be replaced under a running daemon."""
    if settings.token_file:
        return _checked(_read(settings.token_file).decode("utf-8-sig", "replace"), str(settings.token_file))
    if settings.token is not None:
        return _checked(settings.token, "`token` in `pillard_client`")
    key_file = Path(opts["pki_dir"], "minion.pem")
    return _signed(opts["id"], key_file) if opts.get("__role") == "minion" and key_file.exists() else None


def _checked(text: str, place: str) -> str:
    words = text.split()
    if len(words) != 1 or not (words[0].isascii() and words[0].isprintable()):
        raise PillardError(f"{place} does not hold one token; get one from `pillard token`")
    return words[0]


def _signed(minion: str, key_file: Path) -> str:
    try:
        # Checking the minion's own key again would cost each job 50 ms.
        key = serialization.load_pem_private_key(_read(key_file), None, unsafe_skip_rsa_key_validation=True)
    except (TypeError, ValueError):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey):
        raise PillardError(f"{key_file} is not a plain RSA key; set `token_file` in `pillard_client`")
    end = (int(time.time()) // PERIOD_SECONDS + 2) * PERIOD_SECONDS
    parts = ({"alg": "RS256"}, {"v": 1, "aud": "pillard", "sub": minion, "exp": end})
    signed = b".".join(_encoded(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + _encoded(key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))).decode()


def _encoded(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise PillardError(f"{path} cannot be read: {error.strerror}; let Salt's user read it") from None
