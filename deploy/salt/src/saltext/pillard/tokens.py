"""Provides the bearer token for requests to pillard.

A token from `token_file` or `token` is used if one is configured. Otherwise a minion signs a short-lived JSON
Web Token with its own Salt key, which pillard verifies with the public key that the master has accepted. A
minion thus needs no further secret.
"""

import base64
import json
import time
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from .settings import Options, PillardError, Settings

# A signed token expires at the end of the next period of this length. All tokens that a minion signs within
# one period are therefore identical, so that pillard verifies one signature for many jobs.
PERIOD_SECONDS = 600


def get_token(settings: Settings, opts: Options) -> str | None:
    """Returns the token, or `None` if none is configured and there is no minion key to sign one with.

    Files are read on every call, so that they can be replaced without restarting Salt.
    """
    if settings.token_file:
        return _parse_token(
            _read_file(settings.token_file).decode("utf-8-sig", "replace"), str(settings.token_file)
        )
    if settings.token is not None:
        return _parse_token(settings.token, "`token` in `pillard_client`")
    key_file = Path(opts["pki_dir"], "minion.pem")
    if opts.get("__role") == "minion" and key_file.exists():
        return _sign_token(opts["id"], key_file)
    return None


def _parse_token(text: str, source: str) -> str:
    words = text.split()
    if len(words) != 1 or not (words[0].isascii() and words[0].isprintable()):
        raise PillardError(f"{source} does not hold one token; get one from `pillard token`")
    return words[0]


def _sign_token(minion: str, key_file: Path) -> str:
    try:
        # Validating the RSA key would add 50 ms to every job, and is needless for the minion's own key.
        key = serialization.load_pem_private_key(
            _read_file(key_file), None, unsafe_skip_rsa_key_validation=True
        )
    except (TypeError, ValueError):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey):
        raise PillardError(f"{key_file} is not a plain RSA key; set `token_file` in `pillard_client`")
    expires_at = (int(time.time()) // PERIOD_SECONDS + 2) * PERIOD_SECONDS
    header = {"alg": "RS256"}
    claims = {"v": 1, "aud": "pillard", "sub": minion, "exp": expires_at}
    signing_input = b".".join(_base64url(json.dumps(part).encode()) for part in (header, claims))
    signature = key.sign(signing_input, padding.PKCS1v15(), hashes.SHA256())
    return (signing_input + b"." + _base64url(signature)).decode()


def _base64url(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise PillardError(f"{path} cannot be read: {error.strerror}; let Salt's user read it") from None
