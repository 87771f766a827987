"""The verdict of `entrypoint`."""

from harness.checks.base import Context, Outcome
from harness.checks.workload.entrypoint.keys import EntrypointKeys
from harness.checks.workload.entrypoint.launch import Launch, Step
from harness.model.report import Finding, Status
from harness.model.units import listing


class EntrypointCheck(EntrypointKeys):
    def run(self, context: Context) -> Outcome:
        if (config := context.config) is None:
            hint = "run this check on a target that boots the image"
            return Outcome(Status.SKIPPED, "this target has no image, so no entrypoint", hint=hint)
        steps = [Step([program], "named in `programs`") for program in self.programs]
        if any(argv := (*config.entrypoint, *config.cmd)):
            # Jobs mostly replace a CMD, and it often comes from the base.
            own = any(config.entrypoint)
            steps.insert(0, Step(argv if own else config.cmd, "the ENTRYPOINT" if own else "the CMD", not own))
        findings, files = [] if steps else [_NOTHING], []
        for step in steps:
            launch = Launch(context.session, config, self.limit)
            findings += launch.follow(step)
            files += [path for path in dict.fromkeys(launch.files) if path not in files]
        return self.verdict(
            findings, f"{listing(files)}: in place, and fit to run; not started by this check", facts={"files": files}
        )


_NOTHING = Finding(
    code="entrypoint.none",
    subject="CMD",
    summary="the image has no ENTRYPOINT and no CMD",
    expected="something to start",
    found="neither",
    fix="add one in the final stage, or name what jobs start in `programs`",
)
