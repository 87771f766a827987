"""A real single-node Kubernetes cluster, started once and shared by every worker.

python -m tests.support.cluster up FOLDER      # keeps one between runs
HARNESS_TEST_CLUSTER=FOLDER pytest tests/kubernetes
python -m tests.support.cluster down FOLDER
"""

import base64
import json
import os
import re
import secrets
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
import requests
import yaml

from tests.support.cli import eventually
from tests.support.cluster_programs import programs
from tests.support.cluster_settings import NODE, kubeconfig
from tests.support.images import connect
from tests.support.registry import Registry
from tests.support.sharing import ROOT, alone

ACCOUNT = "harness"  # the shipped service account, and the name of its namespace
GPU = "nvidia.com/gpu"


@pytest.fixture(scope="session")
def cluster(engine, shared_folder):
    if kept := os.environ.get("HARNESS_TEST_CLUSTER"):
        return Cluster(Path(kept, "cluster"))
    return start(shared_folder, owner=os.getppid() if os.environ.get("PYTEST_XDIST_WORKER") else os.getpid())


@pytest.fixture
def namespace(cluster):
    with cluster.namespace() as made:
        yield made


@pytest.fixture(scope="module")
def module_namespace(cluster):
    with cluster.namespace() as made:
        yield made


class Cluster:
    """Acts as the cluster's admin. `registry` is open, and `private_registry` serves the same with a password."""

    node = NODE

    def __init__(self, folder):
        self.folder = folder
        self.token = json.loads((folder / "settings.json").read_text())["token"]
        ports = json.loads((folder / "ports.json").read_text())
        self.port, self.server = ports["api"], f"https://127.0.0.1:{ports['api']}"
        self.certificate = folder / "tls.crt"
        self.registry = f"127.0.0.1:{ports['open']}"
        self.private_registry = Registry(f"127.0.0.1:{ports['private']}")
        self.kubeconfig = folder / "admin.kubeconfig"
        self._http = requests.Session()
        self._http.trust_env, self._http.verify = False, str(self.certificate)

    def request(self, method, path, body=None, token=None, **query):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        return self._http.request(method, self.server + path, json=body, params=query, headers=headers, timeout=120)

    def api(self, method, path, body=None, **query):
        """The answer to a request that must succeed. PATCH is a merge patch."""
        answer = self.request(method, path, body, **query)
        assert answer.ok, f"{method} {path}: {answer.text}"
        return answer.json()

    def stream(self, path, **query):
        headers = {"Authorization": f"Bearer {self.token}"}
        return self._http.get(self.server + path, params=query, headers=headers, stream=True)

    def apply(self, document):
        """Creates the object, or brings the one of that name up to date."""
        version, metadata = document["apiVersion"], document["metadata"]
        inside = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
        plural = re.sub("ys$", "ies", document["kind"].lower() + ("es" if document["kind"].endswith("s") else "s"))
        path = f"/{'apis' if '/' in version else 'api'}/{version}{inside}/{plural}"
        if (answer := self.request("POST", path, document, fieldValidation="Strict")).status_code == 409:
            return self.api("PATCH", f"{path}/{metadata['name']}", document)
        assert answer.ok, answer.text
        return answer.json()

    def shipped(self, file, namespace):
        """The objects of deploy/FILE, as someone would edit them for another namespace."""
        text = (ROOT / "deploy" / file).read_text().replace(f"namespace: {ACCOUNT}\n", f"namespace: {namespace}\n")
        documents = list(yaml.safe_load_all(text))
        for document in documents:
            if document["kind"] in ("Namespace", "ClusterRoleBinding"):
                document["metadata"]["name"] = namespace
        return documents

    @contextmanager
    def namespace(self, labels=None):
        """A new namespace with the shipped RBAC."""
        made = Namespace(self, f"t-{secrets.token_hex(4)}")
        try:
            for document in self.shipped("rbac.yaml", made.name):
                if document["kind"] == "Namespace" and labels:
                    document["metadata"].setdefault("labels", {}).update(labels)
                self.apply(document)
            eventually(lambda: self.request("GET", f"{made.path}/serviceaccounts/default").ok)
            yield made
        finally:
            self.request("DELETE", f"{made.path}/pods", gracePeriodSeconds=0)
            self.request("DELETE", made.path)
            self.request("DELETE", f"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{made.name}")
            (self.folder / f"{made.name}.kubeconfig").unlink(missing_ok=True)

    def write_kubeconfig(self, path, **contexts):
        """Each context is a Namespace, as its service account, or a (Namespace, server) that goes elsewhere."""
        pairs = {name: to if isinstance(to, tuple) else (to, self.server) for name, to in contexts.items()}
        entries = {name: (server, self.certificate, to.token, to.name) for name, (to, server) in pairs.items()}
        path.write_text(json.dumps(kubeconfig(entries)))
        return path

    def push(self, image, private=False):
        """Puts an image of the engine in the registry, and returns `ADDRESS/images@sha256:...`.

        The same is there as `ADDRESS/images:TAG`, where TAG is `cluster.tag(image)`.
        """
        repository, tag = f"{self.registry}/images", self.tag(image)
        with alone(self.folder, "push"):
            if not (digest := self._digest(tag)):
                (client := connect()).api.tag(image, repository, tag)
                try:
                    said = list(client.api.push(repository, tag, stream=True, decode=True))
                finally:
                    client.api.remove_image(f"{repository}:{tag}", noprune=True)
                digest = self._digest(tag)
                assert digest, said[-3:]
        return f"{self.private_registry.address if private else self.registry}/images@{digest}"

    def tag(self, image):
        return connect().api.inspect_image(image)["Id"][7:19]

    def _digest(self, tag):
        accept = {"Accept": "application/vnd.docker.distribution.manifest.v2+json"}
        answer = self._http.head(f"http://{self.registry}/v2/images/manifests/{tag}", headers=accept, timeout=120)
        return answer.headers["Docker-Content-Digest"] if answer.ok else None

    @contextmanager
    def gpus(self, count, resource=GPU):
        """The node offers GPUs, which only the scheduler believes in. One test at a time has them."""

        def offer(amount):
            status = {"capacity": {resource: amount}, "allocatable": {resource: amount}}
            self.api("PATCH", f"/api/v1/nodes/{NODE}/status", {"status": status})

        with alone(self.folder, "node"):
            offer(str(count))
            try:
                yield
            finally:
                offer(None)


@dataclass
class Namespace:
    cluster: Cluster
    name: str

    @property
    def path(self):
        return f"/api/v1/namespaces/{self.name}"

    @cached_property
    def token(self):
        asked = {"spec": {"expirationSeconds": 86400}}
        return self.cluster.api("POST", f"{self.path}/serviceaccounts/{ACCOUNT}/token", asked)["status"]["token"]

    @cached_property
    def kubeconfig(self):
        """Its one context, `test`, is the shipped service account in this namespace."""
        return self.cluster.write_kubeconfig(self.cluster.folder / f"{self.name}.kubeconfig", test=self)

    @property
    def env(self):
        return {"KUBECONFIG": str(self.kubeconfig)}

    def create(self, kind, name, labels=None, version="v1", **fields):
        metadata = {"name": name, "namespace": self.name, "labels": labels or {}}
        return self.cluster.apply({"apiVersion": version, "kind": kind, "metadata": metadata, **fields})

    def pods(self):
        return self.cluster.api("GET", f"{self.path}/pods")["items"]

    def quota(self, hard, name="quota", **spec):
        """Returns once the quota is in force."""
        self.create("ResourceQuota", name, spec={"hard": hard, **spec})
        eventually(lambda: self.cluster.api("GET", f"{self.path}/resourcequotas/{name}")["status"].get("used"))

    def pull_secret(self, name="registry"):
        config = base64.b64encode(self.cluster.private_registry.docker_config().encode()).decode()
        self.create("Secret", name, type="kubernetes.io/dockerconfigjson", data={".dockerconfigjson": config})
        return name


def start(shared_folder, owner):
    """The cluster of this folder. It ends when the process `owner` does, however that ends."""
    folder = shared_folder / "cluster"
    with alone(shared_folder, "cluster"):
        if not (folder / "ready.json").exists():
            assert not (folder / "keeper.log").exists(), f"the cluster has ended:\n{_last_words(folder)}"
            settings = {"programs": programs(), "token": secrets.token_hex(16), "owner": owner}
            folder.mkdir(mode=0o700)
            (folder / "settings.json").write_text(json.dumps(settings))
            with (folder / "keeper.log").open("w") as log:
                argv = [sys.executable, "-m", "tests.support.keeper", folder, "tests.support.cluster_node"]
                argv += ["api", "open", "private"]
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                keeper = subprocess.Popen(argv, cwd=ROOT, start_new_session=True, **streams)
            try:
                _wait_until_ready(folder, keeper)
            except BaseException:
                keeper.terminate()
                raise
            (folder / "ready.json").write_text(json.dumps({"keeper": keeper.pid}))
    return Cluster(folder)


def _wait_until_ready(folder, keeper):
    def wait(condition):
        def holds():
            assert keeper.poll() is None, "it ended"
            with suppress(requests.ConnectionError):
                return condition()

        try:
            eventually(holds, 400)
        except AssertionError as error:
            raise AssertionError(f"the cluster did not start: {error}\n{_last_words(folder)}") from None

    def node_is_ready():
        answer = started.request("GET", f"/api/v1/nodes/{NODE}")
        conditions = answer.json()["status"].get("conditions", []) if answer.ok else []
        return any((condition["type"], condition["status"]) == ("Ready", "True") for condition in conditions)

    wait((folder / "ports.json").exists)
    started = Cluster(folder)
    wait(node_is_ready)
    wait(lambda: started.request("GET", "/api/v1/namespaces/default/serviceaccounts/default").ok)
    admin = (started.server, started.certificate, started.token, "default")
    started.kubeconfig.write_text(json.dumps(kubeconfig({"admin": admin})))


def _last_words(folder):
    return "\n".join(f"--- {log}\n{log.read_text(errors='replace')[-800:]}" for log in sorted(folder.glob("*.log")))


def stop(shared_folder):
    """Returns when nothing is left of the folder's cluster, if it has one, but its logs."""
    with suppress(FileNotFoundError, ProcessLookupError):
        keeper = json.loads((shared_folder / "cluster/ready.json").read_text())["keeper"]
        handle = os.pidfd_open(keeper)
        if str(shared_folder / "cluster") in Path(f"/proc/{keeper}/cmdline").read_text():
            signal.pidfd_send_signal(handle, signal.SIGTERM)
            select.select([handle], [], [], 120)


if __name__ == "__main__":
    import shutil

    verb, place = sys.argv[1], Path(sys.argv[2]).resolve()
    place.mkdir(parents=True, exist_ok=True)
    if verb == "down":
        stop(place)
    if not (place / "cluster/ready.json").exists():
        shutil.rmtree(place / "cluster", ignore_errors=True)
    if verb == "up":
        sys.stdout.write(f"export HARNESS_TEST_CLUSTER={place}\n# as its admin: {start(place, None).kubeconfig}\n")
