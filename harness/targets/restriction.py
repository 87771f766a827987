"""What a `Restriction` comes to in a container, on Docker and in a pod alike."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.model.container import Container, Mount
from harness.model.errors import ImageFault
from harness.model.image import ImageConfig
from harness.targets.answers import Identity
from harness.targets.channel import Unanswered
from harness.targets.protocol import NotImitated, Restriction
from harness.targets.queries import Query

LOW_PORTS_CAPABILITY = "NET_BIND_SERVICE"
LOW_PORTS_SYSCTL = {"net.ipv4.ip_unprivileged_port_start": "1024"}  # Linux's default, which engines lower to 0
_SHM = "/dev/shm"
_OF_AN_OWNER = "-all,+dac_override,+fowner"


@dataclass(frozen=True)
class BecomeCaller(Query[Identity]):
    operation, returns = "process.caller.become", Identity
    uid: int
    gid: int
    empty: tuple[str, ...]
    home: str | None


def empty_folders(own: Container, restriction: Restriction) -> tuple[str, ...]:
    """The scenario's own mounts outrank the restriction's."""
    taken = {mount.target for mount in own.mounts}
    home = _home(own, restriction) if restriction.owns_files else None
    return tuple(path for path in dict.fromkeys([*restriction.writable, home]) if path and path not in {"/", *taken})


def _home(own: Container, restriction: Restriction) -> str | None:
    return own.env.get("HOME") or restriction.home


def restricted(own: Container, restriction: Restriction, empty: Callable[[str], Mount]) -> Container:
    """All but the user, which is root at first where the caller owns the files."""
    mounts = [*own.mounts, *map(empty, empty_folders(own, restriction))]
    if restriction.owns_files and not (own.shm_size or own.ipc or any(mount.target == _SHM for mount in mounts)):
        mounts.append(Mount(target=_SHM, tmpfs=True))  # as large as a host's
    env = {"HOME": restriction.home, **own.env} if restriction.home else own.env
    changes = {"mounts": tuple(mounts), "env": env, "read_only": restriction.read_only or own.read_only}
    return own.model_copy(update={**changes, "entrypoint": "ignore"})


def image_volumes(config: ImageConfig, own: Container) -> list[str]:
    """The image's own VOLUMEs that no mount replaces."""
    taken = {"/", *(mount.target for mount in own.mounts)}
    return [path for path in dict.fromkeys("/" + each.strip("/") for each in config.volumes) if path not in taken]


def account_files(own: Container, restriction: Restriction) -> dict[str, str]:
    taken = {mount.target for mount in own.mounts}
    return {path: text for path, text in restriction.accounts.items() if not taken & {path, "/etc"}}


def become_caller(ask: Callable[[BecomeCaller], Identity], own: Container, restriction: Restriction) -> Identity:
    """Asked of a probe that has started as root."""
    try:
        return ask(BecomeCaller(*_numbers(restriction), empty_folders(own, restriction), _home(own, restriction)))
    except Unanswered as error:
        raise NotImitated(f"the image's files cannot be given to the caller: {error.cause}") from None


def by_hand(restriction: Restriction) -> tuple[str, ...]:
    """The words in front of a rerun command. It has no passwd entry, so it gets the name that getpass reads first."""
    named = ("env", "LOGNAME=caller") if restriction.accounts else ()
    uid, gid = _numbers(restriction)
    if not (restriction.owns_files and uid):
        return named
    rights = ("--securebits=+no_setuid_fixup", f"--inh-caps={_OF_AN_OWNER}", f"--ambient-caps={_OF_AN_OWNER}")
    return (*named, "setpriv", f"--reuid={uid}", f"--regid={gid}", "--keep-groups", *rights)


def no_python(python: str) -> ImageFault:
    fix = "install Python outside HOME and /tmp, for any uid to read and run"
    return ImageFault(f"{python} does not start", "a Python that starts", fix, code="python.broken", subject=python)


def _numbers(restriction: Restriction) -> tuple[int, int]:
    uid, _, gid = (restriction.user or "0").partition(":")
    return int(uid), int(gid or 0)
