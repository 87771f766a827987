"""A scenario's `container` as the options of `apptainer exec`, and what has no option there."""

import csv
import io
import os
import pwd
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.model.container import Container
from harness.model.errors import InputError
from harness.model.image import ImageConfig
from harness.targets.protocol import shell_words

Bind = tuple[str, str, bool]  # a source, a target, and whether it is read-only
_EMPTY = ("/tmp", "/var/tmp")


@dataclass(frozen=True)
class Settings:
    image: Path
    config: ImageConfig | None
    container: Container
    gpu_option: str | None = None
    gpu_env: Mapping[str, str] = field(default_factory=dict)  # which of the node's GPUs it is to see
    binds: tuple[Bind, ...] = ()  # the harness's own
    covers_nothing: bool = False  # not even /tmp and HOME
    has_writable_root: bool = False

    @property
    def home(self) -> str:
        with suppress(KeyError):
            return self.container.env.get("HOME") or pwd.getpwuid(os.geteuid()).pw_dir
        return os.environ.get("HOME") or "/home/user"

    @property
    def entrypoint(self) -> tuple[str, ...]:
        return self.config.command(args=()) if self.config and self.container.entrypoint == "keep" else ()

    @property
    def covered(self) -> tuple[str, ...]:
        """The paths at which the image's own files are not seen."""
        own = () if self.covers_nothing else (*_EMPTY, self.home)
        return (*own, *(mount.target for mount in self.container.mounts))

    @property
    def variables(self) -> dict[str, str]:
        """For Apptainer's own environment, so that no value stands in a list of processes."""
        env = {**self.gpu_env, **self.container.env}
        return {f"APPTAINERENV_{name}": value for name, value in env.items() if name != "HOME"}

    def folders(self, work: str) -> list[str]:
        """The empty ones that `options` counts on."""
        numbered = (f"{work}/{place}" for place, mount in enumerate(self.container.mounts) if not mount.source)
        return [work, f"{work}/own-home", *numbered]

    def options(self, work: str, hosts: str) -> list[str]:
        """Nothing of the host comes in: not the folders that the site binds, nor the one that the caller is in."""
        own = self.container
        unmounted = ["bind-paths", "hostfs", "cwd", *(["home", "tmp"] if self.covers_nothing else [])]
        words = ["--contain", "--pid", "--no-init", "--cleanenv", "--no-eval", "--no-umask"]
        words += ["--no-mount", ",".join(unmounted), "--workdir", work, "--home", f"{work}/own-home:{self.home}"]
        words += ["--userns"] * (os.geteuid() == 0)  # or the image's code would have root's powers over the host
        words += ["--writable-tmpfs"] * self.has_writable_root
        words += ["--ipc"] * (own.ipc != "host") + ["--net", "--network", "none"] * (own.network == "none")
        words += [*filter(None, [self.gpu_option]), "--pwd", self.config.workdir if self.config else "/"]
        for bind in ((hosts, "/etc/hosts", True), *self._asked_for(work), *self.binds):
            words += ["--mount", _mount(*bind)]
        return words

    def _asked_for(self, work: str) -> Iterator[Bind]:
        for place, mount in enumerate(self.container.mounts):
            yield str(mount.source or f"{work}/{place}"), mount.target, mount.read_only
        for source, *rest in (device.split(":") for device in self.container.devices):
            yield source, rest[0] if rest and rest[0].startswith("/") else source, False

    def command_line(self, prefix: Sequence[str], argv: Sequence[str], env: Mapping[str, str | None]) -> str:
        """For a user's shell. It does the same, with fewer words."""
        own = self.container
        words = ["--containall", "--no-eval", *["--net", "--network", "none"] * (own.network == "none")]
        words += [*filter(None, [self.gpu_option]), "--pwd", self.config.workdir if self.config else "/"]
        words += ["--writable-tmpfs"] * self.has_writable_root
        line = shlex.join(["apptainer", "exec", *words])
        for source, target, read_only in self._asked_for("\0"):
            if source.startswith("\0"):
                line += f' --bind "$(mktemp -d)":{shlex.quote(target)}'
            else:
                line += f" --mount {shlex.quote(_mount(source, target, read_only))}"
        inside = [*self.entrypoint, *shell_words(argv, {**own.env, **env})]
        line += f' --workdir "$(mktemp -d)" {shlex.join([str(self.image), *inside])}'
        return shlex.join([*prefix, "sh", "-c", line]) if prefix else line  # the folders must be made on the node


def _mount(source: str, target: str, read_only: bool) -> str:
    fields = ["type=bind", f"source={source}", f"destination={target}", *["ro"] * read_only]
    csv.writer(text := io.StringIO()).writerow(fields)
    return text.getvalue().removesuffix("\r\n")


def require_sources(container: Container) -> None:
    for mount in container.mounts:
        if mount.source and not mount.source.exists():
            raise InputError(f"the mount's source {mount.source} does not exist")


def unmet(container: Container) -> list[str]:
    """With any of these, the run can give no verdict."""
    volumes = (mount for mount in container.mounts if isinstance(mount.volume, str))
    found = [f"the Docker volume {mount.volume} at {mount.target}" for mount in volumes]
    found += [f"`ipc: {container.ipc}`"] * (container.ipc not in (None, "host", "private", "shareable"))
    return found + [f"`network: {container.network}`"] * container.network.startswith("container:")


def differences(settings: Settings, has_limits: bool) -> Iterator[str]:
    own, config = settings.container, settings.config
    if config and config.workdir != "/":
        yield f"Apptainer ignores WORKDIR: the checks ran with --pwd {config.workdir}, which a job must give too"
    if settings.has_writable_root:
        yield "`read_only: false` stands as --writable-tmpfs, which a job must give too"
    for mount in own.mounts:
        if not mount.source:
            yield f"{mount.target} is an empty folder on disk, as a job would --bind one"
    if own.network != "none":
        yield f"`network: {own.network}` stands as the host's network, the only one that Apptainer gives a user"
    ignored = ["user", "shm_size", "cap_add", *([] if has_limits else ["cpus", "memory"])]
    if given := [f"container.{key}" for key in ignored if getattr(own, key)]:
        yield f"not applied under Apptainer: {', '.join(given)}"
