"""The checks of how an image starts and what it asks of its deployment. Only what is certain fails."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from harness.checks.base import Check
from harness.checks.code import Runtime
from harness.checks.deployment.device_groups import DeviceGroupsCheck
from harness.checks.deployment.restricted import RestrictedCheck
from harness.checks.deployment.user import UserCheck
from harness.checks.files.credentials.check import CredentialsCheck
from harness.checks.python.imports.check import ImportsCheck
from harness.checks.workload.entrypoint import words
from harness.checks.workload.entrypoint.check import EntrypointCheck
from harness.checks.workload.start import wrapper
from harness.checks.workload.start.discovered import DiscoveredStart
from harness.model.errors import ImageFault
from harness.model.image import ImageConfig
from harness.model.report import Accelerator, Finding
from harness.run.discovery.environments import Environment
from harness.run.discovery.workloads import Workload
from harness.targets.answers import FoundProject, Identity
from harness.targets.protocol import Backend, Session
from harness.targets.queries import Which, as_env


def of_the_image(config: ImageConfig | None, session: Session, accelerator: Accelerator | None) -> Iterator[Check]:
    if config is None:
        return
    if any((*config.entrypoint, *config.cmd)):
        yield EntrypointCheck(id="entrypoint", suspicious="warning")
    yield CredentialsCheck(id="credentials", suspicious="warning")
    if session.identity.uid or session.runs_as_the_caller:
        yield UserCheck(id="user", severity="warning")
        if accelerator == "rocm" and not session.runs_as_the_caller:
            yield DeviceGroupsCheck(id="device-groups", severity="warning")


def of_the_command(backend: Backend, identity: Identity, no_start: bool) -> Iterator[Check]:
    if (config := backend.config) and not wrapper.is_bare(config.command()):
        has_own_user = config.user.partition(":")[0] not in ("", "0", "root")
        paths = ("PYTHONPATH", "LD_LIBRARY_PATH", *config.env.keys() & {"PATH"})
        lacks = backend.has_mounts or any(identity.env.get(name) != config.env.get(name) for name in paths)
        yield DiscoveredStart(id="start", is_off=no_start, has_own_user=has_own_user, lacks_what_jobs_have=lacks)


def of_the_jobs(
    config: ImageConfig | None, session: Session, workloads: Sequence[Workload], planned: Sequence[Check]
) -> Iterator[Check]:
    """A sync writes to its cache, so only what is shipped ready to run is tried on a read-only root.

    An image that runs as root shows no wish to be restricted, and its owner would not act on the answer.
    """
    imports = {check.python: check.id for check in planned if isinstance(check, ImportsCheck)}
    for workload in workloads if config and session.identity.uid and not session.runs_as_the_caller else ():
        if python := workload.where.get("python"):
            name, needs = f"restricted{workload.suffix}", (imports[python],)
            yield RestrictedCheck(id=name, python=python, needs=needs, caches=False, severity="warning")


def only_behind_the_entrypoint(
    config: ImageConfig, session: Session, environments: Sequence[Environment], wrapped: Mapping[str, str]
) -> Finding | None:
    """`docker exec`, and a pod's own `command`, do not go through the ENTRYPOINT."""
    sites = {site.path for found in environments for site in found.sites}

    def finds_packages(env: Mapping[str, str]) -> bool:
        with suppress(ImageFault):
            python = session.ask(Which(("python", "python3"), as_env(env)))
            return bool(python and sites.intersection(Runtime(session, python, env).layout().real_sites))
        return False

    if not (wrapped and sites) or finds_packages({}) or not finds_packages(wrapped):
        return None
    name = "PYTHONPATH" if "PYTHONPATH" in wrapped and not finds_packages({"PATH": wrapped.get("PATH", "")}) else "PATH"
    first = wrapped.get(name, "").partition(":")[0]
    return Finding(
        code="discovery.needs-entrypoint",
        subject=name,
        summary="without the ENTRYPOINT, as under `docker exec` or a pod's own `command`, `python` finds no package",
        expected=f"{first} on the image's own {name}",
        found=f"only {config.entrypoint[0]} puts it there",
        fix=f"also set ENV {name}={first}{':$PATH' if name == 'PATH' else ''} in the final stage",
    )


def venv_off_path(
    config: ImageConfig, session: Session, environments: Sequence[Environment], projects: Sequence[FoundProject]
) -> Finding | None:
    """All packages are in venvs, and neither PATH, nor the command, nor `uv run` leads to one."""
    env = session.identity.env
    venvs = [found for found in environments if not found.is_a_tool(env)]
    if not venvs or not all(site.is_venv for found in venvs for site in found.sites):
        return None
    argv = (*config.entrypoint, *config.cmd)
    leads = " ".join([*argv, *(env.get(name, "") for name in ("PATH", "PYTHONPATH", "BASH_ENV"))])
    if any(posixpath.basename(found.prefix) + "/" in leads for found in venvs):
        return None
    started = words.first_command(text) if argv and (text := words.shell_text(argv)) is not None else argv
    if not (started and words.PYTHON.fullmatch(started[0])):
        by_uv = {env.get("UV_PROJECT_ENVIRONMENT", "").rstrip("/"), *(f"{found.path}/.venv" for found in projects)}
        is_plain_shell = len(argv) <= 1 and all(words.name_of(word) in words.SHELLS for word in argv)
        if not is_plain_shell or any(found.prefix in by_uv for found in venvs):  # a script may activate it
            return None
    folder, default = f"{venvs[0].prefix}/bin", session.ask(Which(("python", "python3")))
    return Finding(
        code="discovery.venv-off-path",
        subject=folder,
        summary=f"{folder} is not on PATH, so `python` does not see its packages",
        expected=f"{folder} first on PATH",
        found=f"`python` is {default}" if default else "no `python` on PATH",
        fix=f"set ENV PATH={folder}:$PATH in the final stage; a builder's ENV stays there",
    )
