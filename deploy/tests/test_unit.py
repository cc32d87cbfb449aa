"""deploy/pillard.service under a real systemd, in a container with the file modes of Salt's packages."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import pytest

from containers import OTHERS, PILLARD, Network, docker
from programs import PROJECT, Reply, eventually, request, run, write
from servers import POSTGRES_PASSWORD, VAULT_TOKEN, Servers
from sites import TOP, commit, encrypted_sls
from systemd_container import boot_container

CAP_DAC_READ_SEARCH, CAP_LEASE = 2, 28
PKI, CACHE = "/etc/salt/pki/master", "/var/cache/salt/master"

# The owners and modes are those of pkg/rpm/salt.spec and pkg/debian in Salt's source.
PACKAGES = {
    "rpm": f"""
        install -d /etc/salt/master.d /etc/salt/pki /var/cache/salt
        install -m 640 /host/master /etc/salt/master
        install -d -m 750 -o salt -g salt {PKI} {PKI}/minions {CACHE} {CACHE}/jobs
    """,
    "deb": f"""
        install -d /etc/salt/pki /var/cache/salt
        install -m 644 /host/master /etc/salt/master
        install -d -o salt -g salt /etc/salt/master.d {PKI} {PKI}/minions {CACHE} {CACHE}/jobs
    """,
}

# What an operator adds, as root.
SITE = """
    install /host/pillard /usr/local/bin
    install -m 644 /host/pillard.service /etc/systemd/system
    install -m 644 /host/variables /etc/default/pillard
    install -m 644 /host/known_hosts /etc/ssh/ssh_known_hosts
    install -m 600 -o salt /host/deploy_key /etc/salt/pillar_key
    install -m 600 /host/pillard.conf /host/pillard-secrets /host/webhook_secret /etc/salt
    install -m 600 /host/git.conf /etc/salt/master.d
    install -D -m 644 -t /srv/pillar /host/top.sls /host/main.sls
    install -d -m 700 -o salt -g salt /etc/salt/gpgkeys
    runuser -u salt -- gpg --homedir /etc/salt/gpgkeys --batch --import /host/key.asc
    runuser -u salt -- gpgconf --homedir /etc/salt/gpgkeys --kill all
"""

# What Salt 3008 writes once its master starts, which is after pillard has.
MASTER_STARTS = f"""
    install -d -m 700 -o salt -g salt {PKI} {CACHE} {CACHE}/jobs {CACHE}/pillar /run/salt/master
    for file in {PKI}/host.pem {CACHE}/.root_key {CACHE}/jobs/load.p {CACHE}/pillar/db1.p /run/salt/master/socket; do
        echo private | install -m 600 -o salt -g salt /dev/stdin $file
    done
    ln -sf {PKI}/host.pem {PKI}/master.pem
"""
MASTERS_OWN = [
    f"{PKI}/master.pem",
    f"{PKI}/host.pem",
    f"{CACHE}/.root_key",
    f"{CACHE}/jobs/load.p",
    f"{CACHE}/pillar/db1.p",
    "/run/salt/master/socket",
    f"/run/pillard-hidden{PKI}/host.pem",
    f"/run/pillard-hidden{CACHE}/.root_key",
]
ROOTS_OWN = ["/etc/salt/pillard-secrets", "/etc/salt/master.d/git.conf", "/etc/shadow"]

MAIN = """
has_module: {{ 'site.greet' in salt }}
option: {{ opts.get('site_option', 0) }}
"""

LOOKUPS = """
word: {{ salt['vault.read_secret']('secret/site', 'word') }}
mine: {{ salt['saltutil.runner']('mine.get', tgt='*', fun='address') | json }}
"""


class Host:
    """A container in which systemd runs."""

    def __init__(self, network: Network, container: str) -> None:
        self.container = container
        self.url = f"http://{network.address_of(container)}:8476"
        self.token = self.shell("pillard token --operator test")

    def shell(self, script: str) -> str:
        return docker("exec", self.container, "sh", "-ec", script)

    def systemctl(self, *words: str) -> str:
        done = docker("exec", self.container, "systemctl", *words, "pillard", check=False)
        assert done.returncode == 0, self.shell("journalctl --unit=pillard")
        return done.stdout.strip()

    def write(self, path: str, text: str, options: str) -> None:
        """Replaces the file in one step. `options` give `install` its owner and mode."""
        script = f"install {options} /dev/stdin {path}.new && mv {path}.new {path}"
        docker("exec", "--interactive", self.container, "sh", "-ec", script, input=text)

    def ask(self, path: str, method: str = "GET", body: object = None) -> Reply:
        return request(self.url + path, method, body, {"Authorization": f"Bearer {self.token}"})

    def pillar(self) -> dict[str, object]:
        return self.ask("/minions/web1/pillar").json()

    def sync_module(self) -> None:
        self.shell(f"install -d -m 700 -o salt -g salt {CACHE} {CACHE}/extmods {CACHE}/extmods/modules")
        self.write(f"{CACHE}/extmods/modules/site.py", "def greet():\n    return 1\n", "-m 600 -o salt")

    def write_mine(self, minion: str, address: str) -> None:
        """Writes the mine as Salt 3008 does, in MessagePack. It also accepts the minion's key."""
        self.shell(f"install -d -m 700 -o salt -g salt {CACHE}/mine")
        self.write(f"{PKI}/minions/{minion}", "key", "-m 600 -o salt")
        packed = rf"\201\247address\{0xA0 + len(address):o}{address}"
        new = f"{CACHE}/mine/tmp"
        self.shell(
            f"printf '{packed}' | install -m 600 -o salt /dev/stdin {new} && mv {new} {CACHE}/mine/{minion}.p"
        )

    def readable_by_templates(self, paths: list[str]) -> list[str]:
        """A template can read a file with a command, or within pillard's process."""
        self.shell(" && ".join(f"test -s {path}" for path in paths if "pillard-hidden" not in path))
        readable = []
        for path in paths:
            for call in [f"salt['file.read']('{path}')", f"salt['cmd.shell']('cat {path} 2>&-')"]:
                self.write("/srv/pillar/main.sls", f"length: {{{{ {call} | length }}}}", "-m 644")
                reply = self.ask("/minions/web1/pillar")
                assert reply.status == 200 or "Permission denied" in reply.text, reply
                if reply.status == 200 and reply.json()["length"]:
                    readable.append(path)
        self.write("/srv/pillar/main.sls", MAIN, "-m 644")
        return readable


@pytest.fixture
def boot(network: Network, tmp_path: Path) -> Callable[[str], Host]:
    sls, gpg_key = encrypted_sls("decrypted")
    commit(tmp_path / "git/pillar.git", {"top.sls": TOP, "main.sls": sls})
    deploy_key, known_host = network.start_git_host(tmp_path / "git", "git")
    remote = {"main git@git:pillar.git": [{"privkey": "/etc/salt/pillar_key"}, {"passphrase": "open sesame"}]}
    own_keys = {
        "token_secret_file": "pillard-secrets",
        "webhook_secret_file": "webhook_secret",
        "minion_keys": "pki/master/minions",
    }
    files = {
        "master": "include: pillard*.conf\n",
        "pillard.conf": json.dumps({"pillard": own_keys}),
        "git.conf": json.dumps({"ext_pillar": [{"git": [remote]}], "git_pillar_base": "main"}),
        "pillard-secrets": "0123456789abcdef" * 4,
        "webhook_secret": "hook-secret",
        "deploy_key": deploy_key,
        "known_hosts": known_host,
        "key.asc": gpg_key,
        "variables": "PILLARD_LISTEN=0.0.0.0:8476\nPILLARD_TLS=none\nPILLARD_SHUTDOWN_DELAY=0s\n",
        "pillard.service": (PROJECT / "deploy/pillard.service").read_text(),
        "top.sls": TOP,
        "main.sls": MAIN,
    }
    folder = write(tmp_path / "host", files)
    (folder / "deploy_key").chmod(0o600)
    run("ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "open sesame", "-f", folder / "deploy_key")
    run("openssl", "genrsa", "-out", folder / "minion.pem", "2048")
    run("openssl", "rsa", "-in", folder / "minion.pem", "-pubout", "-out", folder / "minion.pub")
    docker("cp", f"{network.start(PILLARD, '--version')}:/usr/local/bin/pillard", folder)

    def boot(installation: str) -> Host:
        set_up = f"useradd --system --home-dir /opt/saltstack/salt salt\n{installation}"
        host = Host(network, boot_container(network, OTHERS, set_up, f"--volume={folder}:/host:ro"))
        host.systemctl("start")
        host.shell(MASTER_STARTS)
        return host

    return boot


@pytest.mark.parametrize("package", PACKAGES)
def test_the_unit_follows_the_masters_files_and_keeps_them_from_templates(
    boot: Callable[[str], Host], package: str
) -> None:
    host = boot(PACKAGES[package] + SITE)
    assert host.pillar() == {"has_module": False, "option": 0, "secret": "decrypted"}
    hook = request(f"{host.url}/hooks/plain", "POST", headers={"Authorization": "Bearer hook-secret"})
    assert hook.json()["matched"] == ["git@git:pillar.git"]

    host.write("/etc/salt/master", "include: pillard*.conf\nsite_option: 1\n", "-m 640")
    assert host.pillar()["option"] == 1
    host.write("/etc/salt/master.d/later.conf", "site_option: 2\n", "-m 600")
    assert host.pillar()["option"] == 2

    for deleted in [f"{CACHE}/extmods", CACHE]:
        host.sync_module()
        assert host.pillar()["has_module"] is True
        host.shell(f"rm -r {deleted}")
        assert host.pillar()["has_module"] is False
    host.sync_module()
    assert host.pillar()["has_module"] is True

    as_minion = (
        "pillard get --server http://localhost:8476 --minion-key /host/minion.pem web1 secret 2>&1 || true"
    )
    host.shell(f"install -m 600 -o salt -g salt /host/minion.pub {PKI}/minions/web1")
    assert host.shell(as_minion) == '"decrypted"'
    host.shell(f"mv {PKI}/minions {PKI}/old && install -d -o salt -g salt {PKI}/minions")
    assert "unauthenticated" in host.shell(as_minion)

    host.shell(MASTER_STARTS)
    public = "/etc/ssh/ssh_known_hosts"
    assert host.readable_by_templates([*MASTERS_OWN, *ROOTS_OWN, public]) == [public, public]


def test_the_unit_reads_credentials_and_the_mine_that_templates_cannot(
    boot: Callable[[str], Host], network: Network, tmp_path: Path
) -> None:
    servers, host = Servers(network, tmp_path / "servers"), boot(PACKAGES["rpm"] + SITE)
    token_file, password_file, ca = "/etc/salt/vault-token", "/etc/salt/postgres-password", "/etc/salt/ca.crt"
    options = {
        "vault": {"server": {"url": "https://vault.example.com:8200", "verify": ca}},
        "postgres": {"host": "db.example.com", "db": "postgres", "sslmode": "verify-full", "sslrootcert": ca},
        "ext_pillar": [{"postgres": ["SELECT 'user', current_user::text"]}],
    }
    host.write("/etc/salt/master.d/git.conf", json.dumps(options), "-m 600")
    host.write(ca, servers.ca, "-m 644")
    host.write(token_file, "expired", "-m 600")
    host.write(password_file, POSTGRES_PASSWORD, "-m 600")
    host.write("/srv/pillar/main.sls", LOOKUPS, "-m 644")
    host.write_mine("db1", "10.0.0.1")

    def restart_with(*settings: str) -> None:
        drop_ins = "/etc/systemd/system/pillard.service.d"
        host.shell(f"mkdir -p {drop_ins}")
        host.write(f"{drop_ins}/credentials.conf", "\n".join(["[Service]", *settings]), "-m 644")
        host.shell("systemctl daemon-reload")
        host.systemctl("restart")

    of_postgres = f"Environment=PILLARD_POSTGRES_PASSWORD_FILE={password_file}"
    restart_with(of_postgres, f"Environment=PILLARD_VAULT_TOKEN_FILE={token_file}")
    assert "refuses the master's token" in host.ask("/minions/web1/pillar").text
    host.write(token_file, VAULT_TOKEN, "-m 600")
    assert host.pillar() == {"word": "hello", "mine": {"db1": "10.0.0.1"}, "user": "salt"}
    host.write_mine("db1", "10.0.0.2")
    host.write_mine("db2", "10.0.0.3")
    assert host.pillar()["mine"] == {"db1": "10.0.0.2", "db2": "10.0.0.3"}

    shown = host.ask("/status").text + host.ask("/metrics").text
    assert all(f'pillard_source_up{{kind="{kind}"' in shown for kind in ["vault", "postgres", "mine"])
    assert [it for it in [VAULT_TOKEN, POSTGRES_PASSWORD, "hello", "10.0.0.2"] if it in shown] == []
    assert host.readable_by_templates([token_file, password_file, f"{CACHE}/mine/db1.p"]) == []

    # systemd needs this to pass credentials to a unit. It does it itself on a host, but not in a container.
    host.shell("mount --make-shared /run")
    restart_with(
        of_postgres, f"LoadCredential=token:{token_file}", "Environment=PILLARD_VAULT_TOKEN_FILE=%d/token"
    )
    host.write("/srv/pillar/main.sls", LOOKUPS, "-m 644")
    assert host.pillar()["word"] == "hello"
    copy = "/run/credentials/pillard.service/token"
    assert host.readable_by_templates([copy]) == [copy, copy]


def test_the_unit_keeps_its_sandbox_for_root_and_comes_back_after_a_crash(
    boot: Callable[[str], Host],
) -> None:
    as_root = """
        mkdir /etc/systemd/system/pillard.service.d
        printf '[Service]\\nUser=root\\nGroup=root\\n' > /etc/systemd/system/pillard.service.d/root.conf
    """
    host = boot(PACKAGES["rpm"] + SITE.replace("-o salt", "").replace("runuser -u salt --", "") + as_root)
    host.sync_module()
    assert host.pillar() == {"has_module": True, "option": 0, "secret": "decrypted"}
    assert host.readable_by_templates(MASTERS_OWN) == []
    host.write("/srv/pillar/main.sls", "wrote: {{ salt['cmd.retcode']('touch /etc/salt/x') == 0 }}", "-m 644")
    assert host.pillar()["wrote"] is False

    status = host.shell(f"cat /proc/{host.systemctl('show', '--property=MainPID', '--value')}/status")
    assert f"CapEff:\t{1 << CAP_LEASE:016x}" in status
    assert f"CapPrm:\t{1 << CAP_LEASE | 1 << CAP_DAC_READ_SEARCH:016x}" in status
    assert host.ask("/minions/db1/grains", "PUT", {}).status == 204
    assert "1 minion checked" in host.shell("pillard check --config /etc/salt/master || true")
    host.systemctl("kill", "--signal=KILL")
    eventually(
        lambda: (
            host.systemctl("show", "--property=NRestarts") == "NRestarts=1"
            and host.ask("/minions/web1/pillar").status == 200
        )
    )
    host.systemctl("stop")
    assert host.systemctl("show", "--property=Result") == "Result=success"

    host.shell("rm -r /etc/systemd/system/pillard.service.d")
    assert host.shell("systemd-analyze verify pillard.service 2>&1") == ""
    review = host.shell("systemd-analyze security --offline=true pillard.service")
    assert float(re.findall(r"exposure level for pillard.service: (\S+)", review)[0]) <= 2, review
