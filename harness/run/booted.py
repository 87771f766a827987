"""A booted image. `qualify`, `init` and the pytest plugin all get their container here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TYPE_CHECKING

from harness.checks.base import Context
from harness.model.image import ImageConfig
from harness.model.interrupts import uninterrupted
from harness.model.journal import Journal
from harness.model.report import Accelerator
from harness.model.request import Request
from harness.model.secrets import Secrets, options_in
from harness.model.units import count
from harness.run import accelerator, selection
from harness.targets.base import Target
from harness.targets.protocol import Backend, Purpose, Session

if TYPE_CHECKING:
    from harness.run.discovery.plan import Plan


@dataclass(frozen=True)
class Run:
    request: Request
    target: Target
    backend: Backend
    journal: Journal
    context: Context  # its session is the first, in which nothing has run

    def discover(self, given: Accelerator | None) -> "Plan":
        from harness.run.discovery.plan import discover

        with self.journal.step("discover") as step:
            plan = discover(
                self.backend, self.context.session, self.request.accelerator or given, self.request.no_start
            )
            self.journal.secrets.add_named(plan.environment)
            step.text = plan.summary
        return plan

    def with_gpus(self, given: Accelerator | None) -> "Run":
        """Every session that runs code from now on has them, if this runner has any for the image."""
        request, config = self.request, self.backend.config
        wanted = request.accelerator or given or accelerator.of_image(config.env if config else ())
        if request.gpu == "off" or wanted == "none":
            because = "--gpu is off" if request.gpu == "off" else "the accelerator is `none`"
        elif found := accelerator.passthrough_for(wanted, self.backend.hardware(self.context.session)):
            chosen = replace(selection.narrowed(found, request.gpus), route=request.passthrough)
            with self.journal.step("passthrough") as step:
                step.text = f"{chosen.accelerator}, {count(len(chosen.gpus), 'GPU')}"
                step.text += f" ({self.target.attach(self.backend, chosen)})"
            context = replace(self.context, accelerator=chosen.accelerator, has_gpu=True)
            if chosen.accelerator == "cuda" and self.backend.has_container_toolkit:
                from harness.checks.gpu.stack.admission import admit

                for note in admit(context, self.target.runner, self.backend):
                    self.journal.note(note)
            return replace(self, context=context)
        else:
            because = f"this runner has no {f'{wanted} ' if wanted else ''}GPU"
            if request.gpu == "require" and (why := self.backend.why_gpus_are_missed):
                because += f" that the run could use: {'; '.join(why)}"
        return replace(self, context=replace(self.context, accelerator=wanted or "none", no_gpu_because=because))

    @property
    def gaps(self) -> list[str]:
        """What was asked of the runner, and could not be had."""
        lacks_gpus = (self.request.gpus.count or self.request.gpus.names) and not self.context.has_gpu
        return [f"--gpus asks for GPUs, but {self.context.no_gpu_because}"] if lacks_gpus else []

    def working_session(self) -> Session:
        return self.context.session if self.backend.inspection_can_work() else self.backend.open(Purpose.WORK)


@contextmanager
def boot(request: Request, target: Target, journal: Journal) -> Iterator[Run]:
    """On any way out, removes all that the run created. If that fails too, the first cause stands."""
    backend, has_ended_well = target.connect(), False
    try:
        if config := backend.config:
            journal.secrets.add_named({**config.labels, **config.env})
            _learn_secrets_of_the_command(config, journal.secrets)
        with journal.step("boot") as step:
            session = backend.open(Purpose.INSPECT)
            journal.secrets.add_named(session.identity.env)
            step.text = f"as {session.identity.name}" + (f" on {node}" if (node := target.runner.node) else "")
            step.earlier = backend.early_seconds
        for note in backend.notes:
            journal.note(note)
        context = Context(
            session, config, backend.search_roots, open_restricted=backend.open_restricted, history=backend.history
        )
        context = replace(context, start=backend.start, progress=journal.progress)
        yield Run(request, target, backend, journal, context)
        has_ended_well = True
    finally:
        try:
            with uninterrupted(), journal.step("cleanup"):
                backend.close()
        except Exception as error:
            if has_ended_well:
                raise
            journal.note(journal.secrets.problem(error).summary)


def _learn_secrets_of_the_command(config: ImageConfig, secrets: Secrets) -> None:
    """A `start` quotes the command, and a server may log its arguments."""
    argv = (*config.command(), *(config.health_check.argv if config.health_check else ()))
    if " " in (text := " ".join(argv)[: 1 << 16]):
        from harness.checks.files.credentials import signs

        secrets.add_named(options_in(argv))
        for sign in islice(chain(signs.by_shape(text), signs.in_command(text)), 100):
            secrets.add(sign.value)
