"""The three ways to ask an engine for NVIDIA GPUs, as Engine API settings and as `docker run` flags."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness.model.errors import HarnessError, ImageFault
from harness.model.request import Route
from harness.targets.protocol import Passthrough

VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"
_CDI_KIND = "nvidia.com/gpu"


@dataclass(frozen=True)
class NvidiaRequest:
    route: Route
    devices: tuple[str, ...] = ()  # none means all
    by_count: bool = False

    @property
    def host_config(self) -> dict[str, Any]:
        if self.route == "runtime":
            return {"Runtime": "nvidia"}
        if self.route == "cdi":
            return {"DeviceRequests": [{"Driver": "cdi", "Count": 0, "DeviceIDs": self._cdi_names}]}
        named = self.devices and not self.by_count
        which = {"Count": 0, "DeviceIDs": list(self.devices)} if named else {"Count": len(self.devices) or -1}
        # The driver is named, since AMD's offers `gpu` too. Plain `gpu` keeps the image's own capabilities.
        return {"DeviceRequests": [{"Driver": "nvidia", **which, "Capabilities": [["gpu"]]}]}

    @property
    def env(self) -> dict[str, str]:
        """The runtime goes by this alone. Beside CDI, a default nvidia runtime must not add the other GPUs."""
        values = {"runtime": ",".join(self.devices) or "all", "cdi": "void"}
        return {VISIBLE_DEVICES: values[self.route]} if self.route in values else {}

    @property
    def flags(self) -> list[str]:
        if self.route == "runtime":
            return ["--runtime", "nvidia"]
        if self.route == "cdi":
            return [word for name in self._cdi_names for word in ("--device", name)]
        named = f'"device={",".join(self.devices)}"'  # the flag is read as CSV
        return ["--gpus", str(len(self.devices)) if self.by_count else named if self.devices else "all"]

    @property
    def _cdi_names(self) -> list[str]:
        return [f"{_CDI_KIND}={device}" for device in self.devices or ("all",)]


ALL_GPUS = NvidiaRequest("request")


def requests_for(passthrough: Passthrough, info: Mapping[str, Any]) -> list[NvidiaRequest]:
    """In the order to try them. The device request is first: before Docker 29.2, it obeys the NVIDIA variables."""
    offered: dict[Route, bool] = {
        "request": True,  # an engine does not say whether it has that driver
        "cdi": bool(info.get("CDISpecDirs")),
        "runtime": "nvidia" in (info.get("Runtimes") or ()),
    }
    routes = [passthrough.route] if passthrough.route else [route for route in offered if offered[route]]
    return [NvidiaRequest(route, passthrough.devices, passthrough.by_count) for route in routes]


def blame_the_image(refusal: str, driver: str | None) -> None:
    """For a container that did not start: raises if the image's own variables stopped it."""
    if condition := re.search(r"unsatisfied condition: ([^\s,]+)", refusal):
        raise ImageFault(
            f"the image's NVIDIA_REQUIRE_* asks for {condition[1]}, which driver {driver or 'here'} does not meet",
            "requirements that the fleet's driver meets",
            "build on an older CUDA base image, or update the fleet's driver",
            refusal,
            code="boot.nvidia-variables",
            subject="NVIDIA_REQUIRE_CUDA",
        )
    if re.search(r"requirement error: invalid expression|unsupported capabilities found", refusal):
        raise ImageFault(
            "NVIDIA's container toolkit cannot read the image's NVIDIA variables",
            "a valid NVIDIA_REQUIRE_* and NVIDIA_DRIVER_CAPABILITIES",
            "fix them in the final stage, like cuda>=12.4 and compute,utility",
            refusal,
            code="boot.nvidia-variables",
            subject="NVIDIA_REQUIRE_CUDA",
        )


def no_route(refusals: str) -> HarnessError:
    fix = "install the NVIDIA Container Toolkit and restart Docker (for CDI: nvidia-ctk cdi generate), or use --gpu off"
    return HarnessError("the engine cannot pass this runner's GPUs through", fix, refusals)
