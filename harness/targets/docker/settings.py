"""One description of a container, as an Engine API request and as `docker run` flags."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.image.pin import Pinned
from harness.model.container import Container, Mount
from harness.targets.docker import lease
from harness.targets.docker.nvidia import ALL_GPUS, NvidiaRequest
from harness.targets.docker.plain import plain_request
from harness.targets.protocol import shell_words
from harness.targets.restriction import LOW_PORTS_CAPABILITY, LOW_PORTS_SYSCTL, image_volumes
from harness.targets.started import Command


@dataclass(frozen=True)
class Imitation:
    """What another runtime's rules need beyond a scenario's `container`."""

    on_disk: tuple[str, ...]  # tmpfs mounts that are empty volumes instead, except in a rerun command
    files: Mapping[str, str]  # by path, a file of the engine's host
    by_hand: tuple[str, ...]  # in front of a rerun command


@dataclass(frozen=True)
class Settings:
    image: Pinned
    container: Container
    run_id: str
    cuda: bool = False
    groups: tuple[str, ...] = ()
    nvidia: NvidiaRequest = ALL_GPUS  # which, and by which route, if `cuda`
    client: str = "docker"  # the command that reaches this engine
    is_workload: bool = False  # it runs the image's own command: with no stdin, and is kept when that ends
    most_processes: int | None = None
    imitation: Imitation | None = None

    @property
    def user(self) -> str:
        return self.container.user or self.image.config.user

    @property
    def entrypoint(self) -> tuple[str, ...]:
        return self.image.config.entrypoint if self.container.entrypoint == "keep" else ()

    @property
    def _sysctls(self) -> dict[str, str]:
        shares_a_network = self.container.network.partition(":")[0] in ("host", "container")
        return LOW_PORTS_SYSCTL if self.imitation and not shares_a_network else {}

    @property
    def _hostname(self) -> str | None:
        """With no network a container's own name does not resolve, and many servers look it up."""
        return "localhost" if self.is_workload and self.container.network == "none" else None

    def request(self, argv: Sequence[str], user: str | None = None) -> dict[str, Any]:
        plain = plain_request(self.image.id, [*self.entrypoint, *argv], user or self.user, self.run_id)
        return {
            **plain,
            "Env": [name if value is None else f"{name}={value}" for name, value in self.container.env.items()],
            **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin"), not self.is_workload),
            **({"Hostname": self._hostname} if self._hostname else {}),
            "HostConfig": {
                **plain["HostConfig"],
                "AutoRemove": not self.is_workload,
                **{key: value for key, value in self._host_config().items() if value},
            },
        }

    def _host_config(self) -> dict[str, Any]:
        spec = self.container
        # The image's own VOLUMEs are declared here so that they carry the label too.
        implied = [Mount(target=path, volume=True) for path in image_volumes(self.image.config, spec)]
        mounts = [self._mount(mount) for mount in (*spec.mounts, *implied) if not self._in_memory(mount)]
        for path, source in self.imitation.files.items() if self.imitation else ():
            mounts.append({"Type": "bind", "Source": source, "Target": path, "ReadOnly": True})
        return {
            "NetworkMode": spec.network,
            "ReadonlyRootfs": spec.read_only,
            "Mounts": mounts,
            "Tmpfs": {mount.target: _tmpfs_options(mount) for mount in spec.mounts if self._in_memory(mount)},
            "ShmSize": spec.shm_size or 0,
            "Devices": [_device(device) for device in spec.devices],
            **(self.nvidia.host_config if self.cuda else {}),
            "GroupAdd": list(self.groups),
            "Ulimits": [{"Name": name, "Soft": u.soft, "Hard": u.hard} for name, u in spec.ulimits.items()],
            "IpcMode": spec.ipc or "",
            "CapAdd": list(spec.cap_add),
            "NanoCpus": round((spec.cpus or 0) * 1e9),
            "Memory": spec.memory or 0,
            "MemorySwap": spec.memory or 0,
            "PidsLimit": self.most_processes,
            "SecurityOpt": ["no-new-privileges"] if self.imitation else [],
            "CapDrop": [LOW_PORTS_CAPABILITY] if self.imitation else [],
            "Sysctls": self._sysctls,
        }

    def _in_memory(self, mount: Mount) -> bool:
        return bool(mount.tmpfs) and not (self.imitation and mount.target in self.imitation.on_disk)

    def _mount(self, mount: Mount) -> dict[str, Any]:
        common = {"Target": mount.target, "ReadOnly": mount.read_only}
        if mount.source:
            return {**common, "Type": "bind", "Source": str(mount.source)}
        # The engine labels a named volume only if it has to create it, so the user's own is never removed.
        name = mount.volume if isinstance(mount.volume, str) else ""
        return {
            **common,
            "Type": "volume",
            "Source": name,
            "VolumeOptions": {"Labels": lease.labels(self.run_id), **({"NoCopy": True} if mount.tmpfs else {})},
        }

    def command_line(self, argv: Sequence[str], env: Mapping[str, str | None], as_root: bool) -> str:
        words = [self.client, "run", "--rm", *self._flags()]
        if user := "0" if as_root else self.container.user:
            words += ["--user", user]
        changes = {name: value for name, value in env.items() if value is not None or name in self._variables}
        if not self.entrypoint and None not in changes.values():
            merged, changes = {**self.container.env, **changes}, {}
        else:
            merged = {**self.container.env}
        words += [word for name, value in merged.items() for word in ("-e", f"{name}={value}")]
        if self.image.config.entrypoint and not self.entrypoint:
            words.append("--entrypoint=")
        in_front = self.imitation.by_hand if self.imitation and not as_root else ()
        return shlex.join([*words, self.image.id[:19], *in_front, *shell_words(argv, changes)])

    def command_line_as_shipped(self, command: Command) -> str:
        words = [self.client, "run", "--rm", *self._flags()]
        words += ["--user", self.container.user] if self.container.user else []
        words += [word for name, value in self.container.env.items() for word in ("-e", f"{name}={value}")]
        if command.entrypoint is None and command.args != ():
            return shlex.join([*words, self.image.id[:19], *(command.args or ())])
        argv = self.image.config.command(command.entrypoint, command.args)
        return shlex.join([*words, "--entrypoint=", self.image.id[:19], *argv])

    @property
    def _variables(self) -> set[str]:
        return {*self.image.config.env, *self.container.env}

    def _flags(self) -> Iterator[str]:
        spec = self.container
        values: dict[str, Sequence[object]] = {
            "--network": [spec.network],
            "--hostname": [self._hostname],
            "--device": spec.devices,
            "--group-add": self.groups,
            "--cap-add": spec.cap_add,
            "--ulimit": [f"{name}={limit.soft}:{limit.hard}" for name, limit in spec.ulimits.items()],
            "--tmpfs": [f"{mount.target}:{_tmpfs_options(mount)}" for mount in spec.mounts if mount.tmpfs],
            "-v": [_volume_flag(mount) for mount in spec.mounts if not mount.tmpfs],
            "--shm-size": [spec.shm_size],
            "--ipc": [spec.ipc],
            "--cpus": [spec.cpus],
            "--memory": [spec.memory],
            "--pids-limit": [self.most_processes],
            "--security-opt": ["no-new-privileges"] if self.imitation else [],
            "--cap-drop": [LOW_PORTS_CAPABILITY] if self.imitation else [],
            "--sysctl": [f"{name}={value}" for name, value in self._sysctls.items()],
        }
        for flag, items in values.items():
            yield from (word for item in items if item for word in (flag, str(item)))
        if self.cuda:
            yield from self.nvidia.flags
        if spec.read_only:
            yield "--read-only"


def changed(settings: Settings, **changes: object) -> Settings:
    return replace(settings, container=settings.container.model_copy(update=changes))


def _tmpfs_options(mount: Mount) -> str:
    size = "" if mount.tmpfs is True else f",size={mount.tmpfs}"
    return f"{'ro' if mount.read_only else 'rw'},exec,mode=1777{size}"  # Docker's default, noexec, breaks a venv


def _volume_flag(mount: Mount) -> str:
    source = mount.source or (mount.volume if isinstance(mount.volume, str) else None)
    return ":".join(filter(None, (source and str(source), mount.target, "ro" if mount.read_only else None)))


def _device(text: str) -> dict[str, str]:
    host, *rest = text.split(":")
    inside = rest.pop(0) if rest and rest[0].startswith("/") else host
    return {"PathOnHost": host, "PathInContainer": inside, "CgroupPermissions": rest[0] if rest else "rwm"}
