"""GPUs under dynamic resource allocation: a driver lists them in ResourceSlices, and a pod gets them by a claim."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from harness.cluster.connection import Cluster, ClusterError, Object
from harness.cluster.fitness import Obstacle
from harness.model.errors import HarnessError
from harness.model.kubernetes import PodSettings

GROUP = "resource.k8s.io"
REQUEST = "gpus"  # the claim's name inside a pod
DRIVERS = {"cuda": "gpu.nvidia.com", "rocm": "gpu.amd.com"}  # each installs a device class of its own name
MIG_CLASS = "mig.nvidia.com"
UNSEEN = (
    "this account may not list resourceslices, so GPUs under dynamic resource allocation could not be seen;"
    " apply deploy/rbac.yaml again"
)
_VERSIONS = ("v1", "v1beta2", "v1beta1")  # since Kubernetes 1.34, 1.33 and 1.32
_TYPES = {DRIVERS["cuda"]: "gpu", MIG_CLASS: "mig"}  # what a class selects, by a device's attribute `type`
_FOR_VIRTUAL_MACHINES = "vfio"


@dataclass(frozen=True)
class Claim:
    version: str
    driver: str
    device_class: str
    count: int = 1

    def spec(self) -> Object:
        """AMD's class also holds devices that no container can compute on."""
        attributes = f'device.attributes["{self.driver}"]'
        usable = f'!("type" in {attributes}) || {attributes}["type"] != "{_FOR_VIRTUAL_MACHINES}"'
        asked = {
            "deviceClassName": self.device_class,
            "count": self.count,
            "selectors": [{"cel": {"expression": usable}}],
        }
        request = asked if self.version == "v1beta1" else {"exactly": asked}
        return {"devices": {"requests": [{"name": REQUEST, **request}]}}

    def path(self, cluster: Cluster) -> str:
        return cluster.path("resourceclaims", api=f"/apis/{GROUP}/{self.version}")

    def by_node(self, cluster: Cluster) -> Counter[str] | None:
        """The devices that the class may hold, in use or not. None where they may not be listed.

        A class's own selectors are CEL, which only the scheduler evaluates.
        """
        wanted = _TYPES.get(self.device_class)
        pools: dict[str, tuple[int, Counter[str]]] = {}
        try:
            for found in cluster.items(
                f"/apis/{GROUP}/{self.version}/resourceslices", "", f"spec.driver={self.driver}"
            ):
                name, generation = (found["spec"]["pool"].get(key, 0) for key in ("name", "generation"))
                if name not in pools or generation > pools[name][0]:  # a driver replaces its slices one by one
                    pools[name] = generation, Counter()
                if generation == pools[name][0]:
                    pools[name][1].update(
                        node
                        for node, kind in _devices(found["spec"])
                        if (kind == wanted if wanted else kind != _FOR_VIRTUAL_MACHINES)
                    )
        except ClusterError as error:
            if error.status != 403:
                raise
            return None
        total: Counter[str] = Counter()
        for _, counts in pools.values():
            total.update(counts)
        return total

    def shortage(self, offered: int) -> Obstacle | None:
        if offered >= self.count:
            return None
        fix = "ask for fewer with `gpus`" if offered else f"check that the driver {self.driver} runs there"
        reason = f"has {offered or 'no'} allocatable {self.device_class}, and the pod claims {self.count}"
        return Obstacle(reason, f"{fix}, or select other nodes", True)


def _devices(spec: Object) -> Iterator[tuple[str, str | None]]:
    """Each one's node and type. Both vendors' drivers tie a device to one node."""
    for device in spec.get("devices") or ():
        fields = device.get("basic", device)
        attributes = fields.get("attributes") or {}
        kind = attributes.get("type") or attributes.get(f"{spec['driver']}/type") or {}
        if node := spec.get("nodeName") or fields.get("nodeName"):
            yield node, kind.get("string")


def possible(cluster: Cluster, settings: PodSettings) -> Mapping[str, Claim]:
    """By accelerator, the claim for one GPU that this cluster would understand."""
    named = settings.device_class
    if settings.gpu_resource and not named:
        return {}
    try:
        served = {one["version"] for one in (cluster.find(f"/apis/{GROUP}") or {}).get("versions", ())}
    except ClusterError as error:
        if error.status != 403:
            raise
        served = set(_VERSIONS)  # a gateway that hides the API hides its slices too, and that is reported
    if not (version := next((one for one in _VERSIONS if one in served), None)):
        if named:
            message = f"`device_class` needs dynamic resource allocation, and the cluster '{cluster.context}' has none"
            raise HarnessError(message, f"drop it, or enable the API {GROUP}")
        return {}
    own = {kind: driver for kind, driver in DRIVERS.items() if named and named.endswith(driver.removeprefix("gpu"))}
    return {kind: Claim(version, driver, named or driver) for kind, driver in (own or DRIVERS).items()}
