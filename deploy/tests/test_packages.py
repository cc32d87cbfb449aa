"""What tools/package builds, on a clean Debian beside a Salt master. The tutorial is followed there too."""

import hashlib
import os
import platform
import re
import tarfile
import zipfile

import pytest

from containers import SALT_HOST, docker
from manual import steps_of
from programs import PROJECT, eventually, need, run
from systemd_container import boot_container

SYSROOT = "sysroot_linux-64" if platform.machine() == "x86_64" else f"sysroot_linux-{platform.machine()}"

# For each format: how to install or upgrade from a directory, and how to remove.
FORMATS = {
    "deb": ("apt-get install --yes --no-install-recommends {}/pillard_*.deb", "apt-get remove --yes pillard"),
    # Debian's rpm does not know that glibc is installed.
    "rpm": ("rpm --upgrade --nodeps {}/pillard-*.rpm", "rpm --erase pillard"),
}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """Two revisions, in `1/` and `2/`, so that one can be upgraded to the other."""
    folder = tmp_path_factory.mktemp("packages")
    for revision in ["1", "2"]:
        run(PROJECT / "tools/package", folder / revision, env=os.environ | {"REVISION": revision})
    return folder


@pytest.fixture(scope="module")
def unpacked(packages):
    """The tarball's directory."""
    [file] = packages.glob("1/*.tar.gz")
    with tarfile.open(file) as archive:
        archive.extractall(packages, filter="data")
    return packages / file.name.removesuffix(".tar.gz")


class Host:
    def __init__(self, network, name, packages):
        options = [f"--hostname={name}", f"--network-alias={name}", f"--volume={packages}:/packages:ro"]
        self.container = boot_container(network, SALT_HOST, "", *options)

    def attempt(self, script):
        """Runs a script that may fail. Its standard error is merged into the result's `stdout`."""
        command = ["timeout", "1200", "bash", "-ec", f"exec 2>&1\n{script}"]
        return docker("exec", "--workdir=/root", self.container, *command, check=False)

    def shell(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, f"{script}\n{done.stdout}\n{self.journal()}"
        return done.stdout.strip()

    def journal(self):
        return self.attempt("journalctl --lines=60").stdout

    def unit(self, name):
        return self.shell(f"systemctl show --property={name} --value pillard")


@pytest.fixture
def master(salt_host_image, network, packages):
    host = Host(network, "salt", packages)
    # apt has to reach Debian's archive.
    docker("network", "connect", "bridge", host.container)
    # Other tests keep the cores busy, so a job may need more than Salt's usual 5 s.
    host.shell("echo 'timeout: 20' > /etc/salt/master.d/timeout.conf && systemctl start salt-master")
    return host


def test_each_file_has_its_checksum(packages):
    listed = dict(line.split()[::-1] for line in (packages / "1/SHA256SUMS").read_text().splitlines())
    files = [file for file in (packages / "1").iterdir() if file.name != "SHA256SUMS"]
    assert listed == {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    assert sorted(file.suffix for file in files) == [".deb", ".gz", ".rpm", ".whl"]


def test_the_wheel_has_the_whole_extension(packages):
    source = PROJECT / "deploy/salt/src"
    [wheel] = packages.glob("1/*.whl")
    assert {str(file.relative_to(source)) for file in source.rglob("*.py")} == {
        name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".py")
    }


def test_the_tarballs_unit_starts_the_binary_below_usr_local(unpacked):
    assert (
        "ExecStart=/usr/local/bin/pillard " in (unpacked / "lib/systemd/system/pillard.service").read_text()
    )
    assert (unpacked / "share/man/man1/pillard-serve.1.gz").exists()


def test_the_binary_runs_on_the_glibc_of_rhel_7(unpacked, tmp_path):
    need("micromamba")
    run(
        "micromamba",
        "create",
        "--yes",
        "--prefix",
        tmp_path / "old",
        "--channel=conda-forge",
        f"{SYSROOT}=2.17",
    )
    [libraries] = tmp_path.glob("old/*/sysroot/lib64")
    [loader] = libraries.glob("ld-linux*")
    on_old_glibc = [loader, "--inhibit-cache", "--library-path", libraries, unpacked / "bin/pillard"]
    loaded = re.findall(r"=> (\S+)", run(loader, "--list", *on_old_glibc[1:]))
    assert loaded and all(path.startswith(str(libraries)) for path in loaded)
    config = PROJECT / "examples/master.yaml"
    assert run(*on_old_glibc, "compile", "--config", config, "--key=nginx:port", "web1") == "80"


def test_the_packaged_binary_gives_salts_recorded_answers(unpacked):
    variables = os.environ | {"CONFORMANCE_PROGRAM": str(unpacked / "bin/pillard")}
    report = run("cargo", "test", "--locked", "--test=conformance", cwd=PROJECT, env=variables)
    assert int(re.findall(r"test result: ok. (\d+) passed", report)[0]) > 900


@pytest.mark.parametrize("kind", FORMATS)
def test_a_package_installs_serves_upgrades_and_is_removed(master, kind):
    install, remove = FORMATS[kind]
    if kind == "rpm":
        master.shell("apt-get install --yes --no-install-recommends rpm")
    read = "pillard get --server http://localhost:8476 web1 port"
    master.shell(f"""
        mkdir /srv/pillar && echo "base: {{'*': [app]}}" > /srv/pillar/top.sls && echo 'port: 80' > /srv/pillar/app.sls
        {install.format("/packages/1")}
        cd /usr/share
        test -s man/man1/pillard.1.gz -a -s man/man1/pillard-serve.1.gz -a -s doc/pillard/docs/tutorial.md
        test -s bash-completion/completions/pillard -a -s fish/vendor_completions.d/pillard.fish -a -s zsh/*/_pillard
    """)
    assert (master.unit("ActiveState"), master.unit("UnitFileState")) == ("inactive", "disabled")

    master.shell("echo PILLARD_LOG_FORMAT=json >> /etc/default/pillard && systemctl enable --now pillard")
    assert master.shell(read) == "80"
    assert master.shell(f"echo 'port: 443' > /srv/pillar/app.sls && {read}") == "443"
    master.shell(f"""
        echo '{{"role": "web"}}' > grains.json && {read} --grains grains.json
        echo 'port: {{{{ grains.role }}}}' > /srv/pillar/app.sls
    """)

    # The upgrade restarts the service, which still has the edited variables and the stored grains.
    before = master.unit("MainPID")
    master.shell(install.format("/packages/2"))
    assert master.unit("MainPID") not in [before, "0"] and master.unit("UnitFileState") == "enabled"
    assert "PILLARD_LOG_FORMAT=json" in master.shell(f"cat /proc/{master.unit('MainPID')}/environ")
    assert master.shell(read) == '"web"'

    master.shell(remove)
    assert (master.unit("ActiveState"), master.unit("LoadState")) == ("inactive", "not-found")
    left = master.shell("find /etc /lib/ /usr /var/cache -name '*pillard*' -prune").split()
    variables = {"deb": "/etc/default/pillard", "rpm": "/etc/default/pillard.rpmsave"}[kind]
    assert left == [variables, "/var/cache/pillard"]
    assert master.shell("systemctl is-active salt-master") == "active"


def test_an_upgrade_leaves_a_stopped_service_stopped_and_a_purge_leaves_nothing(master):
    install, _ = FORMATS["deb"]
    master.shell(f"{install.format('/packages/1')} && systemctl start pillard && systemctl stop pillard")
    master.shell(install.format("/packages/2"))
    assert master.unit("ActiveState") == "inactive"
    master.shell("test -d /var/cache/pillard && apt-get purge --yes pillard")
    assert master.shell("find /etc /lib/ /usr /var/cache -name '*pillard*'") == ""


def test_the_tutorials_commands_give_what_it_shows(master, network, packages):
    minion = Host(network, "web1", packages)
    minion.shell("systemctl start salt-minion")
    eventually(lambda: "accepted" in master.attempt("salt-key --yes --accept web1").stdout, master.journal)
    eventually(lambda: "True" in master.attempt("salt web1 test.ping").stdout, minion.journal)
    master.shell("cp /packages/1/*.deb /packages/1/*.whl .")

    steps = steps_of(PROJECT / "docs/tutorial.md")
    assert sum(shown is not None for _, shown in steps) >= 6
    # All steps run in one shell, as the reader's do. Where the page shows a step's output, only that is checked and
    # not the exit status, because some steps are meant to fail.
    marker = "== the step has ended =="
    scripts = [f"set {'+e' if shown else '-e'}\n{script}echo {marker}\n" for script, shown in steps]
    outputs = master.shell("".join(scripts)).split(marker)[:-1]
    for (script, shown), printed in zip(steps, outputs, strict=True):
        assert " ".join((shown or "").split()) in " ".join(printed.split()), f"{script}\n{printed}"
