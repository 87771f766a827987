"""Which modules `imports` loads."""

from dataclasses import replace

from harness.checks.base import Context, Outcome, failed
from harness.checks.python.imports import auto, bytecode
from harness.checks.python.imports.keys import ImportsKeys
from harness.checks.python.imports.loading import Loader
from harness.checks.python.imports.pure import Others
from harness.checks.python.imports.verdict import Judge, damaged
from harness.checks.python.installed import Installation
from harness.model.report import Status


class ImportsCheck(ImportsKeys):
    @property
    def names_modules(self) -> bool:
        return self.modules not in (("auto",), ("all",))

    def run(self, context: Context) -> Outcome:
        session, runtime = context.session, self.runtime(context)
        python, loader = runtime.interpreter(), Loader(runtime, self.limit)
        installation = others = None
        choice = auto.Choice(self.modules, frozenset())
        if not self.names_modules:
            installation = Installation.of(runtime, self.limit)
            if unreadable := [found for found in installation.chosen if found.unreadable]:
                rerun = runtime.reproduce(["ls", "-lL", str(unreadable[0].unreadable)])
                return failed(damaged(unreadable, session.identity.name), rerun=rerun)
            choice = auto.choose(installation.chosen, only_native=self.modules == ("all",))
            others = Others(installation, choice) if self.modules == ("all",) else None
        wanted = [*choice.modules, *(others.owners if others else ())]
        if not wanted:
            hint = "name the environment with `venv_from` or `python`, or list the `modules`"
            return Outcome(Status.SKIPPED, f"{python} has no third-party module to import", hint=hint)
        imported = loader.load([*self.preload, *wanted])
        if others:
            imported = loader.apart(imported, self.preload, [*self.preload, *choice.modules])
        judge = Judge(loader, imported, choice, installation, others, context.has_gpu, self.abi_warnings)
        outcome = judge.outcome()
        rerun = runtime.reproduce(
            [python, "-X", "faulthandler", "-c", "import " + ", ".join(judge.to_repeat(self.preload))]
        )
        # A synced venv is compiled anew by each job, whichever step does it.
        if outcome.status is Status.PASSED and not context.venv:
            outcome = replace(outcome, hint=bytecode.advice(imported.compiled, imported.seconds, python))
        facts = {"python": python, **outcome.facts, "bytecode": bytecode.facts(imported.compiled)}
        return replace(outcome, rerun=rerun, facts=facts)
