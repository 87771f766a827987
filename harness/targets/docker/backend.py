"""Boots the pinned image for each purpose, with whatever Python it has and the runner's GPUs."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.image import sizes
from harness.image.engine import Engine
from harness.image.pin import Pinned
from harness.model.container import Container, Mount
from harness.model.errors import HarnessError, ImageFault, OutOfDisk, OutOfMemory, WrongPlatform
from harness.model.image import ImageConfig
from harness.model.report import Contents
from harness.model.units import last_lines
from harness.probe.gpu import hardware
from harness.targets.answers import Vendor
from harness.targets.channel import ChannelLost
from harness.targets.docker import interpreters, nvidia
from harness.targets.docker.containers import Containers, NotAProgram
from harness.targets.docker.early_start import EarlyStart
from harness.targets.docker.sessions import ArchiveSession, ProbeSession
from harness.targets.docker.settings import Settings, changed
from harness.targets.faults import no_python, swallowed_by
from harness.targets.protocol import (
    HOST_ROOT_VARIABLE,
    Backend,
    NotImitated,
    Passthrough,
    Purpose,
    Restriction,
    Session,
)
from harness.targets.queries import Access, Entries, Hardware, Run
from harness.targets.restriction import restricted
from harness.targets.started import Command, OnOutput, Started

if TYPE_CHECKING:
    from harness.image.waste import Waste

_AMD_TOPOLOGY = "/sys/class/kfd/kfd/topology"


class DockerBackend(Backend):
    has_container_toolkit = True

    def __init__(
        self, engine: Engine, image: Pinned, container: Container, run_id: str, early_start: EarlyStart | None = None
    ) -> None:
        self.config: ImageConfig | None = image.config
        self.has_mounts = bool(container.mounts)
        self.notes: list[str] = []
        if engine.is_podman and container.read_only:
            self.notes.append("Podman keeps /tmp, /var/tmp and /run writable under `container.read_only`")
        if engine.is_podman and container.user:
            self.notes.append("Podman adds `container.user` to /etc/passwd if the image lacks it")
        self._engine = engine
        self._host_root = os.environ.get(HOST_ROOT_VARIABLE, "").rstrip("/")
        self._plain = Settings(image, container, run_id, client="podman" if engine.is_podman else "docker")
        self._containers = Containers(engine, run_id, early_start)
        self._with_gpus: Settings | None = None
        self._python: tuple[str, bool] | ImageFault | None = None  # its path, and whether only root can start it

    def open(self, purpose: Purpose) -> Session:
        if purpose is Purpose.INSPECT:
            session = self._boot(changed(self._without_gpus(), entrypoint="ignore"))
            self.early_seconds = self._containers.early_seconds
            return session
        if purpose is Purpose.UNMOUNTED:
            return self._unmounted()
        self._containers.settle()  # the last venv leaves the disk before the next is made
        settings = self._with_gpus or self._without_gpus()
        return self._boot(changed(settings, network="none") if purpose is Purpose.SYNC else settings)

    def _unmounted(self) -> Session:
        # Podman mounts /tmp and /run on a read-only root.
        settings = changed(self._without_gpus(), entrypoint="ignore", mounts=(), read_only=False)
        if isinstance(self._python, tuple):
            with suppress(NotAProgram, ChannelLost):  # Python itself may come from a mount
                return ProbeSession(self._containers, settings, *self._python)
        return ArchiveSession(self._containers, settings, self._why_no_probe())

    def open_restricted(self, restriction: Restriction) -> Session | None:
        if self._engine.is_podman:  # it would supply the account and the /tmp whose lack is to be tried
            if restriction.like:
                raise NotImitated("Podman adds accounts and writable folders of its own")
            return None
        settings = self._with_gpus or self._without_gpus()
        own = settings.container
        if restriction.like:
            from harness.targets.docker import imitation

            settings = imitation.imitating(self._containers, settings, restriction)
            if restriction.owns_files:
                python = self._python[0] if isinstance(self._python, tuple) else None
                return imitation.as_caller(self._containers, settings, python, own, restriction)
        else:
            spec = restricted(own, restriction, lambda path: Mount(target=path, tmpfs=True))
            settings = changed(replace(settings, container=spec), user=restriction.user or own.user)
        if not isinstance(self._python, tuple):
            return self._boot(settings)
        with suppress(NotAProgram, ChannelLost):
            return ProbeSession(self._containers, settings, *self._python)
        # That this user cannot start Python is for the check to find, and to say.
        return ProbeSession(self._containers, settings, self._python[0], via_root=True)

    def start(self, command: Command, on_output: OnOutput) -> Started:
        from harness.targets.docker import workload

        python = self._python if isinstance(self._python, tuple) else None
        return workload.start(self._containers, self._with_gpus or self._without_gpus(), python, command, on_output)

    def history(self) -> list[str]:
        return sizes.history(self._engine, self._plain.image)

    def layers(self) -> Contents:
        return sizes.by_layer(self._engine, self._plain.image)

    def waste(self, timeout: float) -> "Waste":
        from harness.image.saved import waste_in_engine

        return waste_in_engine(self._engine, self._plain.image.id, timeout)

    def hardware(self, inspection: Session) -> dict[str, Vendor]:
        if os.environ.get(HOST_ROOT_VARIABLE) or not inspection.identity.python:
            return Hardware().parse(hardware.detect(self._host_root))
        found = inspection.ask(Hardware())
        if found["rocm"].gpus or not inspection.ask(Access(_AMD_TOPOLOGY)):
            return found
        # The kernel describes an AMD GPU only to a container that may use its render node.
        settings = changed(self._without_gpus(), entrypoint="ignore", devices=("/dev/dri",))
        with suppress(HarnessError), closing(self._boot(settings)) as session:
            return {**found, "rocm": session.ask(Hardware())["rocm"]}
        return found  # a GPU on the bus still makes this an error

    def attach(self, passthrough: Passthrough) -> str:
        """Boots with the GPUs at once: a runner that cannot pass them is broken even if no check would notice."""
        if passthrough.accelerator == "cuda":
            return self._attach_nvidia(passthrough)
        nodes = ["/dev/kfd", *(gpu.node for gpu in passthrough.gpus if gpu.node)]
        devices = [f"{self._host_root}{node}:{node}" if self._host_root else node for node in nodes]
        settings = changed(self._without_gpus(), devices=(*self._plain.container.devices, *devices))
        self._adopt(replace(settings, groups=self._groups_of(nodes, settings)))
        return "nodes"

    def _attach_nvidia(self, passthrough: Passthrough) -> str:
        refusals = []
        for request in nvidia.requests_for(passthrough, self._engine.info):
            settings = changed(self._plain, env={**self._plain.container.env, **request.env})
            try:
                self._adopt(replace(settings, cuda=True, nvidia=request))
            except (ImageFault, OutOfDisk, OutOfMemory):
                raise
            except HarnessError as error:
                said = error.detail or error.message
                nvidia.blame_the_image(said, passthrough.driver)  # CDI would start it, and hide that
                refusals.append(f"{request.route}: {said}")
            else:
                return request.route
        raise nvidia.no_route("\n".join(refusals))

    def _adopt(self, settings: Settings) -> None:
        with closing(self._boot(changed(settings, entrypoint="ignore"))) as session:
            if not session.identity.python:
                session.ask(Run(("true",)))  # only a start meets the devices; the program need not exist
            elif settings.cuda and not session.ask(Hardware())["cuda"].has_nodes:
                raise HarnessError("the engine took the request, but the container has no GPU (Podman's API does that)")
        self._with_gpus = settings

    def _groups_of(self, nodes: list[str], settings: Settings) -> tuple[str, ...]:
        """By number, as the engine's host has them: a name would be looked up inside the image."""
        session = self._boot(changed(settings, entrypoint="ignore"))
        try:
            if session.identity.python:
                gids = [entry.gid for node in nodes for entry in session.ask(Entries(node))]
            else:
                gids = [
                    os.stat(self._host_root + node).st_gid for node in nodes if os.path.exists(self._host_root + node)
                ]
        finally:
            session.close()
        return tuple(str(gid) for gid in sorted(set(gids) - {0}))

    def inspection_can_work(self) -> bool:
        return self._with_gpus is None and not self._plain.entrypoint

    def close(self) -> None:
        self._containers.close()

    def _without_gpus(self) -> Settings:
        if "nvidia" not in self._engine.info.get("DefaultRuntime", ""):
            return self._plain
        # That runtime gives every GPU to any image that asks for them in its environment.
        return changed(self._plain, env={**self._plain.container.env, nvidia.VISIBLE_DEVICES: "void"})

    def _boot(self, settings: Settings) -> Session:
        if self._python is None:
            return self._first_boot(settings)
        if isinstance(self._python, ImageFault):
            if settings.entrypoint:
                fix = "name the entrypoint in each command's `run` instead"
                raise HarnessError("`entrypoint: keep` needs Python, to prove that the command ran", fix)
            return ArchiveSession(self._containers, settings, self._python)
        try:
            return ProbeSession(self._containers, settings, *self._python)
        except (NotAProgram, ChannelLost) as error:
            said = last_lines(error.detail) if isinstance(error, ChannelLost) else str(error)
            if settings.entrypoint:
                raise swallowed_by(settings.entrypoint, said) from None
            raise HarnessError("the container died as it started", None, said) from None

    def _first_boot(self, settings: Settings) -> Session:
        def candidates() -> Iterator[tuple[str, bool]]:
            yield "python3", False
            if self._runs_here():
                found = interpreters.search(self._containers, settings)
                yield from ((python, via_root) for via_root in (False, True) for python in found)

        for python, via_root in candidates():
            try:
                session = ProbeSession(self._containers, settings, python, via_root and bool(settings.user))
            except (NotAProgram, ChannelLost):
                continue
            self._python = session.identity.python or python, via_root
            return session
        self._python = self._why_no_probe()
        self.notes.append(
            f"{self._python.message}: files are read through the engine, and each command has its own container"
        )
        return self._boot(settings)

    def _runs_here(self) -> bool:
        return self._plain.image.config.platform.split("/")[1:2] == [self._engine.architecture]

    def _why_no_probe(self) -> ImageFault:
        if not self._runs_here():
            here = f"linux/{self._engine.architecture}"
            message = f"the image is for {self._plain.image.config.platform} and cannot run on this {here} runner"
            return WrongPlatform(
                message,
                here,
                f"build it with --platform {here}, or qualify it on a matching runner",
                code="boot.platform",
                subject=here,
            )
        return no_python()
