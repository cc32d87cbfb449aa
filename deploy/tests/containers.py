"""Images that need no registry, and containers that are removed after a test."""

import fcntl
import os
import shutil
import ssl
import subprocess
import tempfile
import uuid
from pathlib import Path

from programs import PROJECT, TARGET, copy_compiled_dependencies, eventually, leave_out, need, run, write

BASE, BUILDER, OTHERS = "pillard-test-base", "pillard-test-builder", "pillard-test-others"
PILLARD, WITH_SALT, SALT_HOST = "pillard-test", "pillard-test:salt", "pillard-test-salt-host"
# The tests need no speed, and the optimiser would take most of their time.
BUILD_ARGUMENTS = {"BUILD_IMAGE": BUILDER, "BASE_IMAGE": BASE, "PROFILE": "dev"}
CARGO_HOME = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))

# This stands in for Rust's image, and includes the dependencies that this machine has already compiled. Cargo reuses them
# only if CARGO_HOME is the same path as here. The image's build then compiles only pillard itself.
BUILDER_FILE = f"""
FROM {BASE}
RUN apt-get update && apt-get install --yes --no-install-recommends gcc g++ libc6-dev make
COPY . /
ENV CARGO_HOME={CARGO_HOME} CARGO_INCREMENTAL=0
"""

# Stands in for the images of Valkey and HAProxy, and is the git server and the host with systemd.
OTHERS_FILE = f"""
FROM {BASE}
RUN apt-get update \\
    && apt-get install --yes --no-install-recommends git gpg gpg-agent haproxy openssh-server redis-server systemd \\
    && rm /etc/systemd/system/multi-user.target.wants/* \\
    && git config --system safe.directory '*' \\
    && ln -s redis-server /usr/bin/valkey-server \\
    && useradd valkey && install --directory --owner valkey /data \\
    && useradd --password '*' git && mkdir -p /run/sshd
"""


def docker(*words, **options):
    return run("docker", *words, **options)


def build_images():
    need("docker", "debootstrap")
    if docker("info", check=False).returncode or os.geteuid():
        leave_out("this needs root, and a Docker daemon")
    # Tests that run side by side take turns, and all but the first find the layers in Docker's cache.
    with (TARGET / "images.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        build_each_image()


def build_each_image():
    with tempfile.TemporaryDirectory() as folder:
        for image, make in [(BASE, make_base), (BUILDER, make_builder), (OTHERS, make_others)]:
            if docker("image", "inspect", image, check=False).returncode:
                make(Path(folder) / image)
    arguments = [f"--build-arg={name}={value}" for name, value in BUILD_ARGUMENTS.items()]
    for options in [["--tag", WITH_SALT, "--target", "salt"], ["--tag", PILLARD]]:
        docker("build", "--file", PROJECT / "deploy/Dockerfile", *arguments, *options, PROJECT)


def make_base(root):
    run("debootstrap", "--variant=minbase", "bookworm", root)
    run("chroot", root, "apt-get", "clean")
    # pip and cargo trust what this machine does.
    shutil.copy(
        ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt", root / "etc/host.crt"
    )
    trust = "--change=ENV PIP_CERT=/etc/host.crt CARGO_HTTP_CAINFO=/etc/host.crt"
    with subprocess.Popen(["tar", "-C", root, "-c", "."], stdout=subprocess.PIPE) as archive:
        docker("import", trust, "-", BASE, stdin=archive.stdout)


def make_builder(folder):
    toolchain = Path(run("rustc", "--print", "sysroot"))
    shutil.copytree(toolchain / "lib", write(folder, {"Dockerfile": BUILDER_FILE}) / "usr/local/lib")
    (folder / "usr/local/bin").mkdir()
    for program in ["cargo", "rustc"]:
        shutil.copy(toolchain / "bin" / program, folder / "usr/local/bin")
    copy_compiled_dependencies(folder / "build/target")
    docker("build", "--tag", BUILDER, folder)


def make_others(folder):
    docker("build", "--tag", OTHERS, write(folder, {"Dockerfile": OTHERS_FILE}))


def address_of(container, network):
    return docker(
        "inspect", f'--format={{{{(index .NetworkSettings.Networks "{network}").IPAddress}}}}', container
    )


def log_of(container):
    done = docker("logs", "--tail=40", container, check=False)
    return done.stdout + done.stderr


class Network:
    """A private network, and the containers that were started on it."""

    def __init__(self):
        self.name, self.containers = f"pillard-test-{uuid.uuid4().hex[:8]}", []
        docker("network", "create", "--internal", self.name)

    def start(self, *words):
        self.containers.append(docker("run", "--detach", "--network", self.name, *words))
        return self.containers[-1]

    def address_of(self, container):
        return address_of(container, self.name)

    def logs(self):
        return "\n".join(map(log_of, self.containers))

    def start_git_host(self, repositories, name):
        """Serves the repositories in that folder by ssh. Gives a private key, and a line for known_hosts."""
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", repositories / "key")
        key = (repositories / "key").read_text()
        write(repositories, {})
        sshd = "exec /usr/sbin/sshd -D -e -o AuthorizedKeysFile=/home/git/key.pub -o StrictModes=no"
        host = self.start(
            "--network-alias", name, f"--volume={repositories}:/home/git", OTHERS, "sh", "-c", sshd
        )
        eventually(lambda: "Server listening" in log_of(host), self.logs)
        return key, f"{name} {docker('exec', host, 'cat', '/etc/ssh/ssh_host_ed25519_key.pub')}\n"

    def remove(self):
        if self.containers:
            docker("rm", "--force", "--volumes", *self.containers)
        docker("network", "rm", self.name)
