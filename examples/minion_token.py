"""Prints a token for pillard that is signed with a minion's own Salt key, and lasts five minutes.

/opt/saltstack/salt/bin/python3 minion_token.py web1 /etc/salt/pki/minion/minion.pem
"""

import base64
import json
import sys
import time
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa


def encoded(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def main() -> None:
    minion, key_file = sys.argv[1:]
    key = serialization.load_pem_private_key(Path(key_file).read_bytes(), password=None)
    if not isinstance(key, rsa.RSAPrivateKey):
        sys.exit(f"{key_file} is not an RSA key; give the minion's minion.pem")
    claims = {"v": 1, "aud": "pillard", "sub": minion, "exp": int(time.time()) + 300}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims))
    print((signed + b"." + encoded(key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))).decode())


if __name__ == "__main__":
    main()
