"""Containers in which systemd runs."""

from containers import Network, docker
from programs import eventually

START = """
    mount -o remount,rw /sys/fs/cgroup
    for hierarchy in /sys/fs/cgroup/*/; do ! mountpoint -q $hierarchy || mount -o remount,bind,rw $hierarchy; done
    exec /lib/systemd/systemd --unit=basic.target
"""

OPTIONS = [
    # systemd makes mounts for the unit's sandbox. It gets no device, and no writable /proc/sys.
    *["--cap-add=SYS_ADMIN", "--security-opt=apparmor=unconfined", "--cgroupns=private"],
    # It can grant only a capability that it has, and Docker leaves these out.
    *["--cap-add=LEASE", "--cap-add=DAC_READ_SEARCH"],
    *["--tmpfs=/run", "--env=container=docker"],
]


def boot_container(network: Network, image: str, set_up: str, *options: str) -> str:
    """Runs the shell script `set_up` and then systemd, and returns the container once units can be started."""
    container = network.start(*OPTIONS, *options, image, "sh", "-ec", f"{set_up}\n{START}")
    is_up = ["exec", container, "systemctl", "is-active", "basic.target"]
    eventually(lambda: not docker(*is_up, check=False).returncode, network.logs)
    return container
