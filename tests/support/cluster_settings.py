"""The command line and settings of each part of the test node."""

import json
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.certificates import issue
from tests.support.registry import _HASHED, USER

NODE = "test-node"
ADDRESS = "10.200.0.1"
# The node holds this address itself, so that in-cluster credentials work with no kube-proxy.
API_SERVICE, API_PORT = "10.96.0.1", 443
RUNTIME = "/run/containerd/containerd.sock"  # in the node's own /run
OLD_NAME = "old.test"  # under this name the API server shows a certificate like an old EKS cluster's
PAUSE = "localhost/pause:1"
_CONTROLLERS = (
    "cronjob-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "resourceclaim-controller",
    "resourcequota-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
    "ttl-after-finished-controller",
)


def kubeconfig(contexts):
    """`contexts` gives each name its server, certificate file, token and namespace. The first is the current one."""
    config = {"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []}
    for name, (server, certificate, token, namespace) in contexts.items():
        config.setdefault("current-context", name)
        config["clusters"] += [{"name": name, "cluster": {"server": server, "certificate-authority": str(certificate)}}]
        config["users"] += [{"name": name, "user": {"token": token}}]
        config["contexts"] += [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}]
    return config


def _certify(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, NODE)])
    addresses = [x509.IPAddress(ip_address(address)) for address in ("127.0.0.1", ADDRESS, API_SERVICE)]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(addresses), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, layout = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    (folder / "tls.crt").write_bytes(certificate.public_bytes(pem))
    (folder / "tls.key").write_bytes(key.private_bytes(pem, layout, serialization.NoEncryption()))
    return folder / "tls.crt", folder / "tls.key"


def _certify_as_of_old(folder):
    """As the API server's option takes it. Its authority is in old-ca.crt."""
    authority = issue("kubernetes")
    served = issue("kube-apiserver", authority, OLD_NAME)
    for name, content in {"old-ca.crt": authority.pem, "old.crt": served.pem, "old.key": served.secret}.items():
        (folder / name).write_bytes(content)
    return f"{folder / 'old.crt'},{folder / 'old.key'}"


def commands(folder, programs, token, ports):
    def written(name, content):
        (path := folder / name).parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def registry(name, **more):
        storage = {"filesystem": {"rootdirectory": "/var/lib/registry"}}
        config = {"version": 0.1, "storage": storage, "http": {"addr": f"127.0.0.1:{ports[name]}"}, **more}
        return [programs["docker-registry"], "serve", written(f"{name}.yml", config)]

    certificate, key = _certify(folder)
    admin = kubeconfig({"admin": (f"https://127.0.0.1:{API_PORT}", certificate, token, "default")})
    as_admin = f"--kubeconfig={written('inside.kubeconfig', admin)}"
    controller = (as_admin, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500")
    addresses = {"type": "host-local", "subnet": "10.244.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]}
    written(
        "cni/10-pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}
    )
    containerd = f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        stats_collect_period = 60
        cni = {{ bin_dir = "{Path(programs["ptp"]).parent}", conf_dir = "{folder / "cni"}" }}
    """
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{RUNTIME}",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "address": "127.0.0.1",  # out of the pods' reach
        "tlsCertFile": str(certificate),
        "tlsPrivateKeyFile": str(key),
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": 0,
        "resolvConf": "",
        "evictionHard": {"memory.available": "1Mi"},  # however full the host's disk is
        "imageGCHighThresholdPercent": 100,
        "registryPullQPS": 0,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    }
    return {
        "etcd": [programs["etcd"], "--data-dir=/run/etcd", "--heartbeat-interval=50", "--election-timeout=250"],
        "containerd": ["containerd", "--config", written("containerd.toml", containerd)],
        "open": registry("open"),
        "private": registry(
            "private", auth={"htpasswd": {"realm": "tests", "path": str(written("users", f"{USER}:{_HASHED}"))}}
        ),
        "kube-apiserver": [
            programs["kube-apiserver"],
            "--etcd-servers=http://127.0.0.1:2379",
            f"--secure-port={API_PORT}",
            f"--advertise-address={ADDRESS}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--tls-sni-cert-key={_certify_as_of_old(folder)}",
            f"--token-auth-file={written('tokens.csv', f'{token},admin,admin,system:masters')}",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--kubelet-preferred-address-types=Hostname",
            "--disable-admission-plugins=TaintNodesByCondition",  # no controller here would lift the taint
            "--enable-admission-plugins=ExtendedResourceToleration",  # as on GKE and EKS
            "--runtime-config=resource.k8s.io/v1beta1=true",  # as Kubernetes 1.32 serves it
            "--enable-priority-and-fairness=false",
            "--endpoint-reconciler-type=none",
        ],
        "kube-scheduler": [programs["kube-scheduler"], *controller],
        "kube-controller-manager": [
            programs["kube-controller-manager"],
            *controller,
            f"--controllers={','.join(_CONTROLLERS)}",
            f"--root-ca-file={certificate}",
        ],
        "kubelet": [
            programs["kubelet"],
            as_admin,
            f"--config={written('kubelet.json', kubelet)}",
            f"--node-ip={ADDRESS}",
            "--housekeeping-interval=30s",
        ],
    }
