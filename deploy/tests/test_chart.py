"""The Helm chart: what it refuses, what an API server makes of it, and whether its pods work."""

import contextlib
import os
import shutil
import ssl

import pytest
import yaml

from containers import OTHERS, docker, log_of
from kubernetes import ApiServer, Kubelet, Namespace
from manual import steps_of
from programs import PROJECT, eventually, need, request, run, write
from servers import POSTGRES_PASSWORD, Servers
from sites import TOP, commit, encrypted_sls

CHART = PROJECT / "helm"
EXAMPLES = sorted(path.name.removesuffix("-values.yaml") for path in CHART.glob("ci/*-values.yaml"))
SAFE = "auth.existingSecret=auth,tls.existingSecret=tls,pillar.configMap.name=pillar"
OPEN = "auth.none=true,pillar.configMap.name=pillar"


def values(example):
    return f"--values={CHART}/ci/{example}-values.yaml"


@pytest.fixture(scope="module")
def api_server(tmp_path_factory):
    need("helm", "etcd", "kube-apiserver")
    with contextlib.ExitStack() as stack:
        server = ApiServer(tmp_path_factory.mktemp("cluster"), stack)
        server.add_kind("monitoring.coreos.com", "ServiceMonitor")
        yield server


@pytest.mark.parametrize("example", [None, *EXAMPLES])
def test_it_passes_a_strict_lint(example):
    need("helm")
    assert "0 chart(s) failed" in run(
        "helm", "lint", "--strict", CHART, *([values(example)] if example else [])
    )


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        (f"{SAFE},replicaCount=2", "valkey.enabled"),
        (f"{SAFE},autoscaling.enabled=true", "valkey.enabled"),
        (f"{SAFE},valkey.enabled=true", "valkey.existingSecret"),
        (f"{SAFE},valkey.enabled=true,valkey.external.existingSecret=other", "two Valkeys"),
        ("pillar.configMap.name=pillar", "auth.existingSecret"),
        (f"{SAFE},auth.none=true", "remove one"),
        (f"{OPEN},service.type=NodePort", "would publish"),
        (f"{OPEN},ingress.enabled=true", "would publish"),
        (f"{SAFE},ingress.enabled=true,ingress.host=a", "ingress.tlsSecret"),
        (f"{SAFE},ingress.enabled=true,ingress.tlsSecret=a", "ingress.host"),
        ("auth.existingSecret=auth,pillar.configMap.name=pillar", "tls.none"),
        (f"{SAFE},tls.none=true", "remove one"),
        ("auth.existingSecret=auth,tls.none=true", "there is no pillar"),
        (f"{SAFE},pillar.volume.nfs.path=/", "keep one"),
        (f"{SAFE},pillar.git.url=https://a:b@git.example.com/c", "configSecret"),
        (f"{SAFE},config.git_pillar_password=a", "configSecret"),
        (f"{SAFE},config.ext_pillar[0].git[0]=main https://a:b@git.example.com/c", "configSecret"),
        (f"{SAFE},autoscaling.minReplicas=9", "lower it"),
        (f"{SAFE},config.pillard.auth=none", "move its keys"),
        (f"{SAFE},extraVolumeMounts[0].subPath=a,extraVolumeMounts[0].mountPath=/srv/pillar/a", "subPath"),
        (f"{SAFE},pillard.token_secret=a", "token_secret"),
        (f"{SAFE},replicas=2", "replicas"),
        (f"{SAFE},config.vault.auth.token=a", "vault.existingSecret"),
        (f"{SAFE},config.vault.auth.secret_id=a", "vault.existingSecret"),
        (f"{SAFE},config.postgres.pass=1234", "postgres.existingSecret"),
        (f"{SAFE},vault.caSecret=ca", "config.vault, which is empty"),
        (f"{SAFE},vault.caSecret=ca,config.vault.verify=false", "keep one"),
        (f"{SAFE},vault.caSecret=ca,config.vault.server.verify=false", "keep one"),
        (f"{SAFE},postgres.caSecret=ca", "config.postgres, which is empty"),
        (f"{SAFE},postgres.caSecret=ca,config.postgres.sslrootcert=system", "keep one"),
        (f"{SAFE},pillard.vault_token_file=a", "vault_token_file"),
        (f"{SAFE},pillard.mine_masters[0]=salt:4506", "mine_masters"),
    ],
)
def test_it_refuses_an_unsafe_or_mistyped_setting(settings, cure):
    need("helm")
    done = run("helm", "template", CHART, "--set", settings, check=False)
    assert done.returncode == 1 and cure in done.stderr, done.stderr


def test_plain_http_has_to_be_asked_for():
    need("helm")
    settings = "auth.existingSecret=auth,tls.none=true,pillar.configMap.name=pillar"
    assert "tls: none" in run("helm", "template", CHART, "--set", settings)


def rendered(kind, *options):
    need("helm")
    documents = yaml.safe_load_all(run("helm", "template", CHART, *options))
    [found] = [it for it in documents if it and it["kind"] == kind]
    return found


@pytest.mark.parametrize(("given", "mode"), [("", "verify-full"), ("verify-ca", "verify-ca")])
def test_a_ca_for_postgresql_turns_verification_on_unless_a_mode_is_given(given, mode):
    config = rendered("ConfigMap", values("sources"), f"--set=config.postgres.sslmode={given}")
    assert yaml.safe_load(config["data"]["master.yaml"])["postgres"]["sslmode"] == mode


def test_only_the_certificate_of_a_cas_secret_is_mounted():
    secrets = [it.get("secret", {}) for it in pod_of(rendered("Deployment", values("sources")))["volumes"]]
    mounted = [it["items"] for it in secrets if it.get("secretName") == "private-ca"]
    assert mounted == [[{"key": "ca.crt", "path": "ca.crt"}]] * 2


def test_an_sdb_address_may_stand_for_a_credential():
    config = rendered("ConfigMap", f"--set={SAFE},config.vault.auth.token=sdb://variables/VAULT_TOKEN")
    assert "token: sdb://variables/VAULT_TOKEN" in config["data"]["master.yaml"]


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_restricted_namespace_takes_each_example_and_its_pods(api_server, example):
    namespace = Namespace(api_server)
    namespace.helm("install", "site", CHART, values(example))
    pods = [
        pod_of(workload) for kind in ["deployments", "statefulsets"] for workload in namespace.workloads(kind)
    ]
    pods.append(yaml.safe_load(namespace.helm("get", "hooks", "site"))["spec"])
    assert [namespace.admit(pod).status for pod in pods] == [201] * (3 if example == "git" else 2)
    namespace.helm("upgrade", "site", CHART, values(example), "--set=logFormat=text")
    assert "violates PodSecurity" in namespace.admit(pods[0] | {"securityContext": {}}).text


def pod_of(workload):
    """As its controller would make it. A folder stands in for a claim."""
    pod = workload["spec"]["template"]["spec"]
    claims = workload["spec"].get("volumeClaimTemplates", [])
    return pod | {
        "volumes": pod["volumes"] + [{"name": it["metadata"]["name"], "emptyDir": {}} for it in claims]
    }


def provide_for(example, kubelet, folder):
    """What the example expects to exist. The pillar of `web1` is to be {"greeting": "hello web1"}."""
    namespace, network = kubelet.namespace, kubelet.network
    tree = {"top.sls": TOP, "main.sls": "greeting: hello {{ grains.id }}"}
    namespace.add_secret("pillard-auth", {"token-secret": "0123456789abcdef" * 2})
    if example == "configmap":
        namespace.request("configmaps", {"metadata": {"name": "pillar"}, "data": tree}).json()
    elif example == "git":
        sls, gpg_key = encrypted_sls("hello web1")
        commit(folder / "ops/pillar.git", tree | {"main.sls": sls.replace("secret:", "greeting:")})
        ssh_key, known_host = network.start_git_host(folder, "git.example.com")
        namespace.add_secret("pillard-git", {"ssh-privatekey": ssh_key, "known_hosts": known_host})
        namespace.add_secret("pillard-gpg", {"key.asc": gpg_key})
        namespace.add_secret("pillard-webhook", {"webhook-secret": "hook"})
        namespace.add_secret("pillard-valkey", {"password": "a \"p@ss\\/$word' " * 3 + "é\n"})
    elif example == "volume":
        tree |= {"main.sls": "greeting: {{ opts.word }} {{ grains.id }}"}
        kubelet.claims["pillar"] = write(folder / "current", tree).parent
        namespace.add_secret("pillard-config", {"word.conf": "word: hello"})
        network.start("--network-alias=cache", OTHERS, "valkey-server", "--protected-mode", "no")
        namespace.add_secret("shared-valkey", {"url": "redis://cache"})
    elif example == "sources":
        tree |= {
            "main.sls": "greeting: {{ salt['vault.read_secret']('secret/site', 'word') }} {{ grains.id }}"
        }
        namespace.request("configmaps", {"metadata": {"name": "pillar"}, "data": tree}).json()
        servers = Servers(network, folder / "servers")
        namespace.add_secret("pillard-vault", {"secret-id": servers.add_approle("salt-master")})
        namespace.add_secret("pillard-postgres", {"password": POSTGRES_PASSWORD})
        namespace.add_secret("private-ca", {"ca.crt": servers.ca})
    folder.mkdir(exist_ok=True)
    pair = ["-keyout", folder / "tls.key", "-out", folder / "tls.crt"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=pillard", *pair)
    namespace.add_secret(
        "pillard-tls", {name: (folder / name).read_text() for name in ["tls.key", "tls.crt"]}
    )


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_pods_of_each_example_become_ready_and_pass_the_charts_test(
    api_server, network, tmp_path, example
):
    namespace = Namespace(api_server)
    kubelet = Kubelet(namespace, network, tmp_path)
    provide_for(example, kubelet, tmp_path / "provided")
    namespace.helm("install", "site", CHART, values(example))
    for workload in namespace.workloads("statefulsets"):
        kubelet.start(pod_of(workload), workload["metadata"]["name"])
    [deployment] = namespace.workloads("deployments")
    chart_test = yaml.safe_load(namespace.helm("get", "hooks", "site"))["spec"]
    assert docker("wait", kubelet.start(chart_test, "test")) != "0"

    container = kubelet.start(pod_of(deployment), deployment["metadata"]["name"])
    [spec], tls = pod_of(deployment)["containers"], ssl.create_default_context()
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    for probe in ["startupProbe", "readinessProbe", "livenessProbe"]:
        asked = spec[probe]["httpGet"]
        [port] = [it["containerPort"] for it in spec["ports"] if it["name"] == asked["port"]]
        url = f"{asked['scheme'].lower()}://{network.address_of(container)}:{port}"
        eventually(lambda path=url + asked["path"]: request(path, tls=tls).status == 200, network.logs)

    headers = {"Host": f"site-pillard.{namespace.name}.svc:8476"}
    if example != "files":
        command = ["pillard", "token", "--config", "/etc/pillard/master.yaml", "--operator", "test"]
        headers["Authorization"] = f"Bearer {docker('exec', container, *command)}"
    assert request(f"{url}/minions/web1/grains", "PUT", {}, headers, tls).status == 204, network.logs()
    assert request(f"{url}/minions/web1/pillar", headers=headers, tls=tls).json() == {
        "greeting": "hello web1"
    }
    assert request(f"{url}/status", headers=headers, tls=tls).json()["warnings"] == []
    test = kubelet.start(chart_test, "test")
    assert docker("wait", test) == "0", log_of(test)


def test_the_quick_start_serves_a_tree_with_subdirectories(api_server, network, tmp_path):
    need("kubectl")
    tree = {
        "top.sls": "base: {'*': [roles.web, users]}",
        "roles/web.sls": "{% import_text 'roles/message of the day.txt' as motd %}\nmotd: {{ motd | json }}",
        "roles/message of the day.txt": "größer 🚀",
        "shared/init.sls": "\ufeffusers:\r\n  - deploy\r\n",
        "empty.sls": "",
        "control-characters.txt": "\x1b\x7f\x85",
    }
    root = write(tmp_path / "pillar", tree)
    (root / "users").symlink_to("shared")
    commit(root, {})
    (tmp_path / "helm").symlink_to(CHART)
    namespace = Namespace(api_server)
    variables = os.environ | {"KUBECONFIG": shutil.copy(api_server.config, tmp_path), "HOME": str(tmp_path)}
    run("kubectl", "config", "set-context", "--current", f"--namespace={namespace.name}", env=variables)
    for script, _ in steps_of(PROJECT / "docs/guides/kubernetes.md"):
        script = script.replace("/srv/pillar", str(root)).replace("YOUR_REGISTRY/", "")
        run("bash", "-ec", script, cwd=tmp_path, env=variables)

    [deployment] = namespace.workloads("deployments")
    container = Kubelet(namespace, network, tmp_path).start(pod_of(deployment), "pillard")
    token = docker(
        "exec", container, "pillard", "token", "--config=/etc/pillard/master.yaml", "--operator=test"
    )
    tls = ssl.create_default_context(cafile=tmp_path / "pillard.crt")
    tls.check_hostname = False
    url = f"https://{network.address_of(container)}:8476"
    eventually(lambda: request(f"{url}/readyz", tls=tls).status == 200, network.logs)
    reply = request(f"{url}/minions/web1/pillar", headers={"Authorization": f"Bearer {token}"}, tls=tls)
    assert reply.json() == {"motd": "größer 🚀", "users": ["deploy"]}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.write_bytes(b"a: 1\nb: gr\xf6\xdfer"), "web.sls:2: the file is not UTF-8"),
        (lambda file: file.write_text("#" * (1 << 20) + "\n"), "web.sls, the tree has more than the 1 MiB"),
        (lambda file: file.symlink_to(file.parent), "web.sls is a link to a directory that contains it"),
        (lambda file: None, "has no files"),
        (lambda file: file.parent.rmdir(), "cannot be read: No such file"),
    ],
)
def test_a_tree_that_a_configmap_cannot_hold_is_refused(tmp_path, spoil, message):
    spoil(tmp_path / "web.sls")
    done = run(CHART / "pillar_values.py", tmp_path, check=False)
    assert (done.returncode, done.stdout) == (1, "") and message in done.stderr, done.stderr
