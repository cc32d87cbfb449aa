"""The two targets of deploy/Dockerfile."""

import pytest

from containers import PILLARD, WITH_SALT, docker, log_of
from programs import eventually, request, run, write
from sites import TOP, commit, encrypted_sls

RESTRICTED = ["--read-only", "--cap-drop=ALL", "--tmpfs=/tmp", "--volume=/var/cache/pillard"]


def serve(network, site, *options):
    container = network.start(
        *RESTRICTED, f"--volume={site}:/etc/salt:ro", "--env=PILLARD_AUTH=none", *options
    )
    url = f"http://{network.address_of(container)}:8476"
    eventually(lambda: request(f"{url}/readyz").status == 200, network.logs)
    return container, url


@pytest.mark.parametrize("image", [PILLARD, WITH_SALT])
def test_it_is_not_root_and_has_no_compiler(images, image):
    script = "id -u; for program in cc rustc python3; do command -v $program || true; done"
    found = docker("run", "--rm", "--entrypoint=sh", image, "-c", script).split()
    assert found == ["10001", "/usr/bin/python3"][: 1 + (image == WITH_SALT)]


def test_it_refuses_to_serve_without_a_word_on_authentication(images, tmp_path):
    site = write(tmp_path, {"top.sls": TOP})
    done = docker("run", "--rm", f"--volume={site}:/site:ro", PILLARD, "serve", "--root=/site", check=False)
    assert done.returncode == 1 and "auth: none" in done.stderr


def test_git_over_ssh_and_gpg_work_under_a_uid_that_has_no_account(network, tmp_path):
    sls, gpg_key = encrypted_sls("decrypted")
    commit(tmp_path / "forge/pillar.git", {"top.sls": TOP, "main.sls": sls})
    ssh_key, known_host = network.start_git_host(tmp_path / "forge", "forge")
    remote = "{'main git@forge:pillar.git': [env: base, privkey: key]}"
    site = write(
        tmp_path / "site", {"master": f"ext_pillar: [git: [{remote}]]", "key": ssh_key, "hosts": known_host}
    )
    (site / "gpgkeys").mkdir()
    run("gpg", "--homedir", site / "gpgkeys", "--batch", "--import", input=gpg_key)
    run("gpgconf", "--homedir", site / "gpgkeys", "--kill", "all")
    write(site, {})
    container, url = serve(
        network, site, "--user=123456:654321", f"--volume={site}/hosts:/etc/ssh/ssh_known_hosts:ro", PILLARD
    )
    assert request(f"{url}/minions/web1/pillar").json() == {"secret": "decrypted"}
    docker("stop", container)
    assert docker("inspect", "--format={{.State.ExitCode}}", container) == "0", log_of(container)


def test_the_second_target_runs_python_through_salt(network, tmp_path):
    sls = "#!py\ndef run():\n    return {'id': __salt__['test.echo'](__grains__['id'])}\n"
    config = "pillar_roots: {base: [pillar]}"
    site = write(tmp_path, {"master": config, "pillar/top.sls": TOP, "pillar/main.sls": sls})
    _, url = serve(network, site, "--user=123456", WITH_SALT)
    assert request(f"{url}/minions/web1/grains", "PUT", {}).status == 204
    assert request(f"{url}/minions/web1/pillar").json() == {"id": "web1"}
