"""Runs the converted image for each purpose, on one node, with whatever Python it has and the node's GPUs."""

import hashlib
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.model.container import Container, Mount
from harness.model.errors import HarnessError, ImageFault
from harness.model.report import Contents
from harness.model.units import last_lines
from harness.targets import devices, own_python
from harness.targets.answers import Vendor
from harness.targets.apptainer import settings as rules
from harness.targets.apptainer import store
from harness.targets.apptainer.node import GPU_VARIABLES, Node
from harness.targets.apptainer.sessions import ApptainerSession, Place
from harness.targets.apptainer.settings import Settings
from harness.targets.apptainer.sources import Source
from harness.targets.channel import ChannelLost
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
from harness.targets.queries import Entries, Hardware
from harness.targets.started import Command, OnOutput, Started

if TYPE_CHECKING:
    from harness.image.waste import Waste

_GPU_OPTIONS = {"cuda": "--nv", "rocm": "--rocm"}
_SEARCH_SECONDS = 300
# All that the probe imports to read files and run commands.
_PROBE_MODULES = (
    "__future__ _socket binascii ctypes encodings.ascii encodings.latin_1 encodings.utf_16 encodings.utf_8 fnmatch "
    "functools grp hashlib importlib.machinery os pwd re resource select shutil signal subprocess threading"
)


class ApptainerBackend(Backend):
    def __init__(
        self,
        place: Place,
        source: Source,
        image: Path,
        container: Container,
        note: Callable[[str], None],
        held: ExitStack,
    ) -> None:
        """`held` is closed with it."""
        self.config = source.config
        self._place, self._node, self._source, self._note, self._held = place, place.node, source, note, held
        is_writable = "read_only" in container.model_fields_set and not container.read_only
        self._plain = self._with_gpus = Settings(image, source.config, container, has_writable_root=is_writable)
        self.has_mounts = bool(container.mounts) or any(map(place.inventory.may_have_files_in, self._plain.covered))
        self.notes = list(rules.differences(self._plain, self._node.has_limits))
        self._python: str | ImageFault | None = None
        self._own_python: Path | None = None
        self._sessions: list[ApptainerSession] = []
        unmet = rules.unmet(container)
        self.shortfall = f"Apptainer cannot give {', '.join(unmet)}" if unmet else None

    def open(self, purpose: Purpose) -> Session:
        if purpose is Purpose.INSPECT:
            return self._boot(_changed(self._plain, entrypoint="ignore"))
        if purpose is Purpose.UNMOUNTED:
            bare = replace(_changed(self._plain, entrypoint="ignore", mounts=()), covers_nothing=True)
            if isinstance(self._python, str):
                with suppress(ChannelLost):  # Python itself may come from a mount
                    return self._session(bare, self._python)
            return self._with_own_python(bare, no_python())
        return self._boot(self._with_gpus)  # on the host's network, a sync gets a seccomp filter

    def open_restricted(self, restriction: Restriction) -> Session | None:
        if restriction.like != ApptainerSession.like:
            raise NotImitated("Apptainer has its own rules, which `like: apptainer` asks for")
        own = self._with_gpus.container
        more = [path for path in dict.fromkeys(restriction.writable) if path not in self._with_gpus.covered]
        mounts = (*own.mounts, *(Mount(target=path, tmpfs=True) for path in more))
        settings = _changed(self._with_gpus, entrypoint="ignore", mounts=mounts)
        return self._boot(replace(settings, has_writable_root=not (restriction.read_only or own.read_only)))

    def start(self, command: Command, on_output: OnOutput) -> Started:
        from harness.targets.apptainer.started import StartedCommand

        if command.is_isolated or not self.config:
            return super().start(command, on_output)
        if command.user:
            self._note("not applied under Apptainer: the `user` of a `start` check")
        env = {**self._plain.container.env, **command.env}
        session = self._boot(_changed(self._with_gpus, entrypoint="ignore", env=env))
        argv = self.config.command(command.entrypoint, command.args)
        return StartedCommand(session, argv, self.config.stop_signal, on_output)

    def history(self) -> Sequence[str] | None:
        return self._source.history()

    def layers(self) -> Contents | None:
        return self._source.layers()

    def waste(self, timeout: float) -> "Waste | None":
        return self._source.waste(timeout)

    def hardware(self, inspection: Session) -> dict[str, Vendor]:
        """A container sees the node's GPUs in /proc and /sys, but which of them are the job's only with --nv."""
        root = os.environ.get(HOST_ROOT_VARIABLE) or "/"
        if not (self._node.has_gpus and os.path.isdir(root)):
            return {}
        plain, found = _changed(self._plain, entrypoint="ignore", env={}), {}
        with ExitStack() as stack:
            if root != "/":
                plain = replace(plain, binds=((root, root, True),))
                inspection = stack.enter_context(closing(self._boot(plain)))
            for name, vendor in inspection.ask(Hardware(root)).items():
                if not (vendor.gpus or vendor.driver):
                    found[name] = vendor
                    continue
                session = stack.enter_context(closing(self._boot(self._given(plain, name))))
                if ours := devices.of_the_job(session, root).get(name):
                    found[name] = ours
        return found

    def attach(self, passthrough: Passthrough) -> str:
        settings = self._given(self._plain, passthrough.accelerator)
        narrowing = devices.narrowing(passthrough, settings.gpu_env)
        settings = replace(settings, gpu_env={**settings.gpu_env, **narrowing})
        if passthrough.accelerator == "cuda":
            with closing(self._boot(_changed(settings, entrypoint="ignore"))) as session:
                if not session.ask(Entries("/.singularity.d/libs/libcuda.so*")):
                    fix = "see that ldconfig -p lists libcuda.so.1 on that machine, or use --gpu off"
                    raise HarnessError("apptainer --nv found none of the NVIDIA driver's libraries", fix)
        self._with_gpus = settings
        return str(settings.gpu_option)

    def _given(self, settings: Settings, accelerator: str) -> Settings:
        """Slurm sets every vendor's variable unless told otherwise, and HIP would apply two of them in turn."""
        env = {name: value for name, value in self._node.facts.items() if name in GPU_VARIABLES}
        if accelerator == "rocm" and "SLURM_JOB_ID" in self._node.facts and "ROCR_VISIBLE_DEVICES" in env:
            env = {"ROCR_VISIBLE_DEVICES": env["ROCR_VISIBLE_DEVICES"]}
        return replace(settings, gpu_option=_GPU_OPTIONS[accelerator], gpu_env=env)

    def inspection_can_work(self) -> bool:
        return not (self._with_gpus.gpu_option or self._plain.entrypoint)

    def doubt(self) -> str | None:
        try:
            self._node.require_well(thoroughly=True)
            self._source.require_unchanged()
        except HarnessError as error:
            return error.message
        return None

    def close(self) -> None:
        with self._held:
            for session in self._sessions:
                session.hang_up()
            for session in self._sessions:
                session.close()
            self._node.require_well()
            self._source.require_unchanged()

    def _boot(self, settings: Settings) -> ApptainerSession:
        if self._python is None:
            return self._first_boot(settings)
        if isinstance(self._python, ImageFault):
            return self._with_own_python(settings, self._python)
        try:
            return self._session(settings, self._python)
        except ChannelLost as lost:
            raise _died(self._node, settings, lost) from None

    def _first_boot(self, settings: Settings) -> ApptainerSession:
        with suppress(ChannelLost):
            session = self._session(settings, "python3")
            self._python = session.identity.python or "python3"
            return session
        from harness.targets.docker.interpreters import likeliest

        spare = self._with_own_python(settings, why := no_python())
        named = spare.ask(Entries("/**/bin/python*", timeout=_SEARCH_SECONDS))
        programs = [entry.path for entry in named if entry.type == "file" and entry.mode & stat.S_IXUSR]
        for python in likeliest(sorted((path for path in programs if own_python.FOLDER not in path), key=len)):
            with suppress(ChannelLost):
                session, self._python = self._session(settings, python), python
                spare.close()
                return session
        self._python = why
        self._note(f"{why.message}: the harness's own reads its files and runs its commands")
        return spare

    def _with_own_python(self, settings: Settings, why: ImageFault) -> ApptainerSession:
        if not self._own_python:
            name = hashlib.sha256(f"{sys.version} {sys.base_prefix} {_PROBE_MODULES}".encode()).hexdigest()[:16]
            entry = self._held.enter_context(closing(store.Entry(f"python-{name}")))
            files = own_python.files(*_PROBE_MODULES.split())

            def copy(folder: Path) -> None:
                for place, file in files.items():
                    (folder / place).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(file, folder / place)

            entry.obtain(lambda folder: all((folder / place).exists() for place in files), copy, lambda: None)
            self._own_python = entry.path
        settings = replace(settings, binds=(*settings.binds, (str(self._own_python), own_python.FOLDER, True)))
        try:
            return self._keep(ApptainerSession(self._place, settings, own_python.command(), why))
        except ChannelLost as lost:
            raise _died(self._node, settings, lost) from None

    def _session(self, settings: Settings, python: str) -> ApptainerSession:
        return self._keep(ApptainerSession(self._place, settings, [python]))

    def _keep(self, session: ApptainerSession) -> ApptainerSession:
        self._sessions.append(session)
        session.shortfall = self.shortfall
        for name, why in session.refused.items():
            self._note(f"the ulimit {name} that the scenario asks for cannot be had: {why}")
        return session


def _changed(settings: Settings, **changes: object) -> Settings:
    return replace(settings, container=settings.container.model_copy(update=changes))


def _died(node: Node, settings: Settings, lost: ChannelLost) -> HarnessError:
    said = last_lines(lost.detail)
    if node.failed_to_launch(said):
        return HarnessError("Slurm did not start a step of the job", "run it again", said)
    if "network namespace" in said.lower():
        fix = "ask the site to allow them, or set `container.network: host`; a sync is still kept off the network"
        return HarnessError("this machine gives Apptainer no network namespace", fix, said)
    if settings.entrypoint and not re.search(r"FATAL: |ERROR  : ", said):
        return swallowed_by(settings.entrypoint, said)
    return HarnessError("Apptainer could not start the image", "try apptainer exec on it, on that machine", said)
