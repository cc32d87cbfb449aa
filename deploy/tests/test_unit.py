"""deploy/pillard.service under a real systemd, in a container."""

import re

import pytest

from containers import OTHERS, PILLARD, docker
from programs import PROJECT, eventually, request, write
from sites import TOP, commit, encrypted_sls

CAP_LEASE = 28


@pytest.fixture
def host(network, tmp_path):
    sls, gpg_key = encrypted_sls("decrypted")
    commit(tmp_path / "etc/salt/pillar.git", {"top.sls": TOP, "main.sls": sls})
    probes = "can: {{ salt['cmd.shell']('cat /etc/salt/pki/master/master.pem 2>&-; touch /etc/salt/x 2>&- && echo write') }}"
    files = {
        "etc/salt/master": "ext_pillar: [git: [main file:///etc/salt/pillar.git]]\ngit_pillar_base: main",
        "etc/salt/pki/master/master.pem": "read",
        "etc/salt/key.asc": gpg_key,
        "etc/default/pillard": "PILLARD_LISTEN=0.0.0.0:8476\nPILLARD_AUTH=none",
        "etc/systemd/system/pillard.service": (PROJECT / "deploy/pillard.service").read_text(),
        "srv/pillar/top.sls": TOP,
        "srv/pillar/main.sls": probes,
    }
    (write(tmp_path, files) / "usr/local/bin").mkdir(parents=True)
    docker("cp", f"{network.start(PILLARD, '--version')}:/usr/local/bin/pillard", tmp_path / "usr/local/bin")
    set_up = """
        cp -r /host/* / && useradd --create-home salt && mkdir -m 700 /etc/salt/gpgkeys && chown -R salt: /etc/salt
        runuser -u salt -- gpg --homedir /etc/salt/gpgkeys --batch --import /etc/salt/key.asc
        runuser -u salt -- gpgconf --homedir /etc/salt/gpgkeys --kill all
        mount -o remount,rw /sys/fs/cgroup
        for hierarchy in /sys/fs/cgroup/*/; do ! mountpoint -q $hierarchy || mount -o remount,bind,rw $hierarchy; done
        exec /lib/systemd/systemd --unit=basic.target
    """
    # systemd makes mounts for the unit's sandbox. It gets no device, and no writable /proc/sys.
    rights = ["--cap-add=SYS_ADMIN", "--security-opt=apparmor=unconfined", "--cgroupns=private"]
    # It can grant only a capability that it has, and Docker leaves this one out.
    rights.append("--cap-add=LEASE")
    options = ["--tmpfs=/run", "--env=container=docker", f"--volume={tmp_path}:/host:ro"]
    host = network.start(*rights, *options, OTHERS, "sh", "-ec", set_up)
    eventually(
        lambda: not docker("exec", host, "systemctl", "is-active", "basic.target", check=False).returncode,
        network.logs,
    )
    return host


def test_the_unit_serves_git_and_gpg_from_its_sandbox_and_comes_back_after_a_crash(network, host):
    def systemctl(*words):
        done = docker("exec", host, "systemctl", *words, "pillard", check=False)
        assert done.returncode == 0, docker("exec", host, "journalctl", "--unit=pillard")
        return done.stdout.strip()

    url = f"http://{network.address_of(host)}:8476/minions/web1/pillar"
    systemctl("start")
    assert request(url).json() == {"can": None, "secret": "decrypted"}
    main_process = systemctl("show", "--property=MainPID", "--value")
    status = docker("exec", host, "cat", f"/proc/{main_process}/status")
    assert f"CapEff:\t{1 << CAP_LEASE:016x}" in status
    assert request(url.replace("web1/pillar", "db1/grains"), method="PUT", body={}).status == 204
    checked = docker("exec", host, "pillard", "check", "--config", "/etc/salt/master", check=False)
    assert "1 minion checked" in checked.stdout, checked
    systemctl("kill", "--signal=KILL")
    eventually(
        lambda: systemctl("show", "--property=NRestarts") == "NRestarts=1" and request(url).status == 200
    )
    systemctl("stop")
    assert systemctl("show", "--property=Result") == "Result=success"

    complaints = docker("exec", host, "systemd-analyze", "verify", "pillard.service", check=False)
    assert (complaints.returncode, complaints.stderr) == (0, "")
    review = docker("exec", host, "systemd-analyze", "security", "--offline=true", "pillard.service")
    assert float(re.findall(r"exposure level for pillard.service: (\S+)", review)[0]) <= 2, review
