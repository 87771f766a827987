"""Writes down what discovery would check, as a scenario to keep and to add to."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.checks.base import Check, Outcome
from harness.checks.code import CodeCheck
from harness.checks.workload.start.findings import main_port
from harness.checks.workload.start.watch import SERVING
from harness.model.image import ImageConfig
from harness.model.journal import Journal, Listener
from harness.model.request import Request
from harness.model.secrets import Secrets
from harness.run.booted import boot
from harness.run.discovery.plan import Plan
from harness.run.preparation import prepare
from harness.scenario.descriptions import of_kind
from harness.scenario.writing import Part, write
from harness.targets.kinds import Start

# Other variables may hold secrets, and most change from one build to the next.
_KEPT_VARIABLES = ("UV_CACHE_DIR", "UV_PROJECT_ENVIRONMENT", "VIRTUAL_ENV")


def first_scenario(
    reference: str, tell: Callable[[str], None], target: str = "docker", srun_args: Sequence[str] = ()
) -> str:
    """`tell` gets what the user should hear now, and not only when they read the file."""
    request, known = Request(image=reference, discover=True, gpu="off", target=target, srun_args=srun_args), Secrets()
    journal = Journal(_Pulls(reference, tell), known)
    with boot(request, prepare(request, known).open(Start(), journal), journal) as run:
        plan, config = run.discover(None), run.backend.config
        starts = [check.run(run.context) for check in plan.checks if check.kind == "start"]
    proven = (
        plan.nothing_to_prove
        if any(each.facts.get("state") in SERVING and not each.not_checked for each in starts)
        else None
    )
    checks, left_out = [], set[str]()
    doubts = [f"No check below covers this, which {each.status}: {each.summary}" for each in plan.findings.values()]
    doubts += [f"This scenario proves less than it might, since {gap}" for gap in plan.gaps if gap != proven]
    doubts += (doubt for each in starts for doubt in _doubts_of(each))
    started = [_start(each, config) for each in starts if config and not each.not_checked]
    for part in (*([_config(config, plan, known)] if config else []), *_discovered(plan), *started):
        needs = {*part.keys.get("needs", ()), part.keys.get("venv_from")}
        if known.mask_all(dict(part.keys)) == part.keys and not needs & left_out:
            checks.append(part)
        else:
            left_out.add(part.keys["id"])
            doubts.append(f"A `{part.keys['kind']}` check was left out, since it would have held a secret")
    for doubt in doubts:
        tell(known.mask(doubt))
    heading = [f"Written by harness init, which found: {plan.summary}.", *plan.notes, *doubts]
    top = {
        "image": reference,
        "accelerator": plan.accelerator,
        "container": plan.environment and {"entrypoint": "keep"},
    }
    top = {key: value for key, value in top.items() if value}
    command = shlex.join(["harness", "qualify", *["--target", target] * (target != "docker")])
    return write([*map(known.mask, heading), f"Save it as harness.yaml, and run: {command}"], [Part(top)], checks)


@dataclass
class _Pulls(Listener):
    reference: str
    tell: Callable[[str], None]

    def begin(self, doing: str) -> None:
        if doing == "pull":
            self.tell(f"pulling {self.reference}")
        elif doing == "queue":
            self.tell("waiting for a Slurm job")


def _config(config: ImageConfig, plan: Plan, known: Secrets) -> Part:
    env = {name: config.env[name] for name in _KEPT_VARIABLES if name in config.env}
    keys = {
        "id": "image-config" if any(check.id == "config" for check in plan.checks) else "config",
        "kind": "config",
        "user": config.user or "root",
        "workdir": config.workdir if config.workdir.startswith("/") and config.workdir != "/" else None,
        "env": {name: value for name, value in env.items() if known.mask(value) == value},
    }
    return Part({key: value for key, value in keys.items() if value}, [of_kind("config")])


def _discovered(plan: Plan) -> Iterator[Part]:
    explained: set[str] = set()
    for check in (check for check in plan.checks if check.kind != "start"):
        check = check.model_copy(update={"env": {}}) if plan.environment and isinstance(check, CodeCheck) else check
        yield Part(_keys(check), [] if check.kind in explained else [of_kind(check.kind)])
        explained.add(check.kind)


def _doubts_of(start: Outcome) -> Iterator[str]:
    if withheld := start.not_checked:
        yield f"No check below starts the image: {withheld.summary}; {withheld.fix}"
    elif start.facts["ready_seconds"] is None:
        yield f"The `start` check below does not pass yet: {start.summary}"
    elif start.problems:
        yield f"No check below covers this, which {start.status}: {start.summary}"


def _start(seen: Outcome, config: ImageConfig) -> Part:
    """It asks for what the command was seen to do."""
    state, port = seen.facts["state"], main_port(config, seen.facts["ports"])
    ready = {"healthy": {"healthy": True}, "listening": {"port": port}}.get(state)
    keys = {
        "id": "start",
        "kind": "start",
        "ready": {"exit": 0} if seen.facts["exit_code"] == 0 else ready,
        "restart": seen.facts.get("restarts"),
        "stop_within": "30s" if seen.facts.get("stop_seconds") else None,  # as long as Kubernetes waits
    }
    return Part({key: value for key, value in keys.items() if value}, [of_kind("start")])


def _keys(check: Check) -> dict[str, object]:
    """Its own keys come before those that every check has."""
    written = check.as_written()
    own = {key: value for key, value in written.items() if key not in Check.model_fields}
    return {"id": check.id, "kind": check.kind, **own, **written}
