"""Vault and PostgreSQL in containers, with certificates from a private CA."""

import ssl

from containers import OTHERS, log_of
from programs import PROJECT, eventually, leave_out, request, run, write

# These builds bring their own libraries, so they run in a container that has their folder at the same path.
CONDA = (PROJECT / "target/conda").resolve()
POSTGRES_PASSWORD = "database-password"
VAULT_TOKEN = "vault-token"

START_POSTGRES = f"""
    PATH={CONDA}/bin:$PATH
    install -m 600 /tls/tls.key /tmp
    echo {POSTGRES_PASSWORD} > /tmp/password
    initdb --no-sync --auth=scram-sha-256 --username=salt --pwfile=/tmp/password /tmp/data
    echo 'CREATE TABLE settings (minion text, name text, value text)' | postgres --single -D /tmp/data postgres
    echo 'hostssl all all all scram-sha-256' > /tmp/data/pg_hba.conf
    exec postgres -D /tmp/data -h '*' -k /tmp --ssl=on --ssl_cert_file=/tls/tls.crt --ssl_key_file=/tmp/tls.key
"""

# The development mode's own listener has no TLS, so it is moved out of the way of the one in the configuration.
START_VAULT = f"""
    exec {CONDA}/bin/vault server -config=/tls/vault.hcl \\
        -dev -dev-no-store-token -dev-root-token-id={VAULT_TOKEN} -dev-listen-address=127.0.0.1:8100
"""

VAULT_CONFIG = """
listener "tcp" {
  address = "0.0.0.0:8200"
  tls_cert_file = "/tls/tls.crt"
  tls_key_file = "/tls/tls.key"
}
"""


class Servers:
    """They are vault.example.com and db.example.com. Every minion may read `word` in the secret `secret/site`."""

    def __init__(self, network, folder):
        if not all((CONDA / "bin" / name).exists() for name in ["vault", "postgres"]):
            leave_out("this needs vault and postgres from micromamba; see CONTRIBUTING.md")
        self.ca = make_certificates(write(folder, {"vault.hcl": VAULT_CONFIG}))
        options = ["--user=nobody", f"--volume={folder}:/tls:ro", f"--volume={CONDA}:{CONDA}:ro", OTHERS]
        database = network.start("--network-alias=db.example.com", *options, "sh", "-ec", START_POSTGRES)
        container = network.start("--network-alias=vault.example.com", *options, "sh", "-ec", START_VAULT)
        self.vault_url = f"https://{network.address_of(container)}:8200"
        self.tls = ssl.create_default_context(cadata=self.ca)
        self.tls.check_hostname = False

        secret = {"data": {"word": "hello"}}
        eventually(lambda: self.tell_vault("secret/data/site", secret).status == 200, network.logs)
        self.add_policy("saltstack/minions", 'path "secret/data/site" { capabilities = ["read"] }')
        eventually(lambda: "ready to accept connections" in log_of(database), network.logs)

    def tell_vault(self, path, body):
        return request(f"{self.vault_url}/v1/{path}", "POST", body, {"X-Vault-Token": VAULT_TOKEN}, self.tls)

    def add_policy(self, name, text):
        assert self.tell_vault(f"sys/policies/acl/{name}", {"policy": text}).status == 204

    def add_approle(self, role_id):
        """Gives the secret id of a role that may create the minions' tokens."""
        self.add_policy("master", 'path "auth/token/create" { capabilities = ["update", "sudo"] }')
        self.tell_vault("sys/auth/approle", {"type": "approle"})
        self.tell_vault("auth/approle/role/master", {"role_id": role_id, "token_policies": ["master"]})
        return self.tell_vault("auth/approle/role/master/secret-id", {}).json()["data"]["secret_id"]


def make_certificates(folder):
    """Writes tls.crt and tls.key for both servers, and gives the certificate of their CA."""
    new = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    run(*new, "-subj", "/CN=ca", "-keyout", "ca.key", "-out", "ca.crt", cwd=folder)
    run(
        *[*new, "-subj", "/CN=server", "-keyout", "tls.key", "-out", "tls.crt"],
        *["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"],
        *["-addext", "subjectAltName=DNS:vault.example.com,DNS:db.example.com"],
        cwd=folder,
    )
    (folder / "tls.key").chmod(0o644)
    return (folder / "ca.crt").read_text()
