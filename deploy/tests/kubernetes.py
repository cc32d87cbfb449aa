"""A real API server, and as much of a kubelet as it takes to run the chart's pods in Docker."""

import base64
import contextlib
import json
import os
import ssl
import subprocess
import uuid

from containers import OTHERS, PILLARD, docker
from programs import eventually, free_port, request, run, write

IMAGES = {"pillard:0.1.0": PILLARD, "valkey/valkey:8": OTHERS}


class ApiServer:
    def __init__(self, folder, stack):
        client, peer, port = (f"127.0.0.1:{free_port()}" for _ in range(3))
        self.url, self.token, self.config = f"https://{port}", uuid.uuid4().hex, folder / "kubeconfig"
        (folder / "tokens").write_text(f"{self.token},admin,1,system:masters\n")
        run("openssl", "genrsa", "-out", folder / "key", "2048")
        etcd = [f"--listen-client-urls=http://{client}", f"--advertise-client-urls=http://{client}"]
        apiserver = [
            f"--etcd-servers=http://{client}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port.split(':')[1]}",
            "--cert-dir=certs",
            "--token-auth-file=tokens",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=test",
            "--service-account-key-file=key",
            "--service-account-signing-key-file=key",
            # No controller makes a namespace's default account.
            "--disable-admission-plugins=ServiceAccount",
        ]
        log = stack.enter_context((folder / "log").open("w"))
        for command in [["etcd", *etcd, f"--listen-peer-urls=http://{peer}"], ["kube-apiserver", *apiserver]]:
            stack.callback(
                stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)).kill
            )
        self.tls = ssl.create_default_context()
        self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE
        eventually(
            lambda: self.request("/readyz").status == 200, lambda: (folder / "log").read_text()[-4000:]
        )
        document = {
            "clusters": [{"name": "test", "cluster": {"server": self.url, "insecure-skip-tls-verify": True}}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.config.write_text(json.dumps(document))

    def request(self, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}"}
        return request(self.url + path, "GET" if body is None else "POST", body, headers, self.tls)

    def add_kind(self, group, kind):
        """As an operator would, but with any fields."""
        plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        }
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        self.request(path, {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}).json()
        eventually(lambda: self.request(f"/apis/{group}/v1/{plural}").status == 200)


class Namespace:
    """It enforces the pod security level `restricted`."""

    def __init__(self, server):
        self.server, self.name = server, f"test-{uuid.uuid4().hex[:8]}"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ["enforce", "warn"]}
        server.request("/api/v1/namespaces", {"metadata": {"name": self.name, "labels": labels}}).json()

    def request(self, path, body=None, group="api/v1"):
        return self.server.request(f"/{group}/namespaces/{self.name}/{path}", body)

    def helm(self, *words):
        done = run("helm", "--kubeconfig", self.server.config, "--namespace", self.name, *words, check=False)
        assert done.returncode == 0 and "violate" not in done.stderr, done.stderr
        return done.stdout

    def add_secret(self, name, files):
        self.request("secrets", {"metadata": {"name": name}, "stringData": files}).json()

    def workloads(self, kind):
        return self.request(kind, group="apis/apps/v1").json()["items"]

    def admit(self, pod):
        return self.request("pods?dryRun=All", {"metadata": {"name": "pod"}, "spec": pod})


class Kubelet:
    def __init__(self, namespace, network, folder):
        self.namespace, self.network, self.folder = namespace, network, folder
        self.claims = {}

    def start(self, pod, alias):
        """Runs the init containers, and gives the main one."""
        assert self.namespace.admit(pod).status == 201, self.namespace.admit(pod)
        volumes = {volume["name"]: self.make_volume(volume, pod) for volume in pod.get("volumes", [])}
        for container in pod.get("initContainers", []):
            docker("run", "--rm", "--network=none", *arguments(pod, container, volumes))
        [container] = pod["containers"]
        return self.network.start(f"--network-alias={alias}", *arguments(pod, container, volumes))

    def make_volume(self, volume, pod):
        if claim := volume.get("persistentVolumeClaim"):
            return self.claims[claim["claimName"]]
        folder, group = self.folder / uuid.uuid4().hex[:8], pod["securityContext"]["fsGroup"]
        folder.mkdir()
        if source := volume.get("configMap"):
            stored = self.namespace.request(f"configmaps/{source['name']}").json()
            project(folder, stored.get("data", {}) | decoded(stored.get("binaryData", {})), source)
        elif source := volume.get("secret"):
            data = self.namespace.request(f"secrets/{source['secretName']}").json()["data"]
            project(folder, decoded(data), source)
        else:
            assert "emptyDir" in volume
            folder.chmod(0o2777)
        run("chgrp", "-R", group, folder)
        return folder


def decoded(data):
    return {key: base64.b64decode(text or "").decode() for key, text in data.items()}


def project(folder, data, source):
    """Lays files out as the kubelet does: in a dated folder, behind the link `..data`."""
    files = {item["path"]: data[item["key"]] for item in source.get("items", [])} or data
    dated = write(folder / "..2026_01_01", files)
    os.symlink(dated.name, folder / "..data")
    for name in files:
        (dated / name).chmod(source["defaultMode"])
        with contextlib.suppress(FileExistsError):
            os.symlink(f"..data/{name.split('/')[0]}", folder / name.split("/")[0])


def arguments(pod, container, volumes):
    of_pod, own = pod["securityContext"], container["securityContext"]
    program, *command = container.get("command", [None])
    return [
        f"--user={of_pod['runAsUser']}:{of_pod['runAsGroup']}",
        f"--group-add={of_pod['fsGroup']}",
        f"--read-only={own['readOnlyRootFilesystem']}",
        f"--security-opt=no-new-privileges={not own['allowPrivilegeEscalation']}",
        *[f"--cap-drop={name}" for name in own["capabilities"]["drop"]],
        *[f"--env={variable['name']}={variable['value']}" for variable in container.get("env", [])],
        *[
            f"--volume={volumes[mount['name']]}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}"
            for mount in container.get("volumeMounts", [])
        ],
        *([f"--entrypoint={program}"] if program else []),
        IMAGES[container["image"]],
        *command,
        *container.get("args", []),
    ]
